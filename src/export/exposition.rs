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
                    // Whole numbers read better without a fraction, and are quicker to write.
                    Value::Gauge(value) if is_whole(*value) => {
                        series.encode_gauge(&(*value as i64))?
                    }
                    Value::Total { value, .. } if is_whole(*value) => {
                        series.encode_counter::<NoLabelSet, _, f64>(&(*value as u64), None)?
                    }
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

fn is_whole(value: f64) -> bool {
    value >= 0.0 && value < i64::MAX as f64 && value as i64 as f64 == value
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use expect_test::expect;

    use super::*;
    use crate::metrics::{Family, Histogram, Series};

    #[test]
    fn both_formats_hold_every_kind_and_keep_labels_as_text() {
        let (mut snapshot, since) = (Snapshot::new(UNIX_EPOCH), UNIX_EPOCH);
        let mut push =
            |family, labels: &[_], value| snapshot.push(&Series::new(family, labels), value);
        push(
            Family::Instructions,
            &[("socket", "0")],
            Value::Total { value: 9007199254740991.0, since },
        );
        push(Family::Instructions, &[("socket", "1")], Value::Total { value: 3e19, since });
        push(Family::Power, &[], Value::Gauge(0.25));
        push(Family::BuildInfo, &[("version", "a\"} 2\n\\")], Value::Gauge(1.0));
        let histogram =
            Box::new(Histogram { bounds: &[10.0, 20.0], counts: vec![1, 0, 2], sum: 65.5 });
        push(Family::PowerBursts, &[("socket", "0")], Value::Histogram { histogram, since });
        let page = |format: Format| {
            let page = format.encode(&Arc::new(snapshot.clone()));
            page.split_inclusive('\n')
                .filter(|line| !line.starts_with("# HELP"))
                .collect::<String>()
        };
        expect![[r##"
            # TYPE hwc_cpu_instructions_total counter
            hwc_cpu_instructions_total{socket="0"} 9007199254740991
            hwc_cpu_instructions_total{socket="1"} 30000000000000000000.0
            # TYPE hwc_power_watts gauge
            hwc_power_watts 0.25
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_bucket{socket="0",le="10"} 1
            hwc_package_power_burst_watts_bucket{socket="0",le="20"} 1
            hwc_package_power_burst_watts_bucket{socket="0",le="+Inf"} 3
            hwc_package_power_burst_watts_sum{socket="0"} 65.5
            hwc_package_power_burst_watts_count{socket="0"} 3
            # TYPE hwc_build_info gauge
            hwc_build_info{version="a\"} 2\n\\"} 1
        "##]]
        .assert_eq(&page(Format::Classic));
        expect![[r##"
            # TYPE hwc_cpu_instructions counter
            hwc_cpu_instructions_total{socket="0"} 9007199254740991
            hwc_cpu_instructions_total{socket="1"} 30000000000000000000.0
            # TYPE hwc_power_watts gauge
            hwc_power_watts 0.25
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_sum{socket="0"} 65.5
            hwc_package_power_burst_watts_count{socket="0"} 3
            hwc_package_power_burst_watts_bucket{le="10.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="20.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="+Inf",socket="0"} 3
            # TYPE hwc_build_info gauge
            hwc_build_info{version="a\"} 2\n\\"} 1
            # EOF
        "##]]
        .assert_eq(&page(Format::OpenMetrics));
    }

    /// The OpenMetrics encoder writes help as it is.
    #[test]
    fn no_help_needs_escaping() {
        assert!(
            Family::ALL.iter().all(|family| !family.describe().help.contains(['"', '\\', '\n']))
        );
    }
}
