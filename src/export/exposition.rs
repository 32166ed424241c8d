//! A snapshot in Prometheus's two text formats.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::metrics::{Kind, Snapshot, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Classic,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Format::Classic => "text/plain; version=0.0.4; charset=utf-8",
            Format::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }

    pub fn encode(self, snapshot: &Arc<Snapshot>) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Families(Arc::clone(snapshot))));
        let mut page = String::new();
        let written = match self {
            Format::Classic => prometheus_text::encode(&mut page, &registry),
            Format::OpenMetrics => text::encode(&mut page, &registry),
        };
        written.expect("writing to a string cannot fail");
        page
    }
}

#[derive(Debug)]
struct Families(Arc<Snapshot>);

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (family, samples) in self.0.families() {
            let about = family.describe();
            let (name, kind) = match about.kind {
                // The encoder puts the suffix back, where each format wants it.
                Kind::Counter => (about.name.trim_end_matches("_total"), MetricType::Counter),
                Kind::Gauge => (about.name, MetricType::Gauge),
                Kind::Histogram => (about.name, MetricType::Histogram),
            };
            let mut encoder = encoder.encode_descriptor(name, about.help, None, kind)?;
            for sample in samples {
                let mut series = encoder.encode_family(&sample.series.labels)?;
                match &sample.value {
                    Value::Gauge(value) => series.encode_gauge(value)?,
                    Value::Total { value, .. } => {
                        series.encode_counter::<NoLabelSet, _, f64>(value, None)?
                    }
                    Value::Histogram { histogram, .. } => {
                        let bounds = histogram.bounds.iter().copied().chain([f64::INFINITY]);
                        let buckets: Vec<_> = bounds.zip(histogram.counts.clone()).collect();
                        let count = histogram.counts.iter().sum();
                        series.encode_histogram::<NoLabelSet>(
                            histogram.sum,
                            count,
                            &buckets,
                            None,
                        )?
                    }
                }
            }
        }
        Ok(())
    }
}
