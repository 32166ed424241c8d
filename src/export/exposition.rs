//! Writes a snapshot in Prometheus's two text formats.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::model::{Histogram, Kind, Sample, Snapshot, Value};

const ALL_KINDS: &[Kind] = &[Kind::Counter, Kind::Gauge, Kind::Histogram];

/// A text format that scrapers read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Prometheus's own format, version 0.0.4.
    Classic,
    OpenMetrics,
}

impl Format {
    /// Returns the `Content-Type` of a page in this format.
    pub fn content_type(self) -> &'static str {
        match self {
            Format::Classic => prometheus_text::CONTENT_TYPE,
            Format::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }

    /// Writes every series of `snapshot` in this format.
    pub fn encode(self, snapshot: &Arc<Snapshot>) -> String {
        let mut page = String::new();
        let written = match self {
            Format::Classic => write_classic(&mut page, snapshot),
            Format::OpenMetrics => text::encode(&mut page, &registry(snapshot, ALL_KINDS)),
        };
        written.expect("writing to memory cannot fail");
        page
    }
}

/// Returns the page that a plain scrape of `snapshot` gets.
pub fn classic_text(snapshot: &Snapshot) -> String {
    Format::Classic.encode(&Arc::new(snapshot.clone()))
}

fn write_classic(page: &mut String, snapshot: &Arc<Snapshot>) -> fmt::Result {
    prometheus_text::encode(page, &registry(snapshot, &[Kind::Counter, Kind::Gauge]))?;
    // The classic encoder would spell `le="10.0"` as `le="10"`, which many back ends store as
    // another series. A histogram in OpenMetrics is valid classic text too.
    text::encode_registry(page, &registry(snapshot, &[Kind::Histogram]))
}

fn registry(snapshot: &Arc<Snapshot>, kinds: &'static [Kind]) -> Registry {
    let collector = SnapshotCollector { snapshot: Arc::clone(snapshot), kinds };
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector));
    registry
}

/// Hands a snapshot's families of the given kinds to prometheus-client's encoders.
#[derive(Debug)]
struct SnapshotCollector {
    snapshot: Arc<Snapshot>,
    kinds: &'static [Kind],
}

impl Collector for SnapshotCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (family, samples) in self.snapshot.families() {
            let about = family.describe();
            if !self.kinds.contains(&about.kind) {
                continue;
            }
            let (name, metric_type) = match about.kind {
                // The encoders add `_total` back where their format wants it.
                Kind::Counter => (about.name.trim_end_matches("_total"), MetricType::Counter),
                Kind::Gauge => (about.name, MetricType::Gauge),
                Kind::Histogram => (about.name, MetricType::Histogram),
            };
            let mut family = encoder.encode_descriptor(name, about.help, None, metric_type)?;
            for sample in samples {
                encode_sample(&mut family, about.kind, sample)?;
            }
        }
        Ok(())
    }
}

fn encode_sample(family: &mut MetricEncoder, kind: Kind, sample: &Sample) -> fmt::Result {
    let mut series = family.encode_family(&sample.series.labels)?;
    match &sample.value {
        Value::Histogram { histogram, .. } => encode_histogram(&mut series, histogram),
        Value::Gauge(value) | Value::Total { value, .. } if kind == Kind::Counter => {
            series.encode_counter::<NoLabelSet, f64, f64>(value, None)
        }
        Value::Gauge(value) | Value::Total { value, .. } => series.encode_gauge(value),
    }
}

fn encode_histogram(series: &mut MetricEncoder, histogram: &Histogram) -> fmt::Result {
    let upper_bounds = histogram.bounds.iter().copied().chain([f64::INFINITY]);
    let buckets: Vec<(f64, u64)> = upper_bounds.zip(histogram.counts.iter().copied()).collect();
    let count = histogram.counts.iter().sum();
    series.encode_histogram::<NoLabelSet>(histogram.sum, count, &buckets, None)
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use expect_test::expect;

    use super::*;
    use crate::model::{Family, Series};

    fn total(value: f64) -> Value {
        Value::Total { value, since: UNIX_EPOCH }
    }

    fn snapshot_of_every_kind() -> Arc<Snapshot> {
        let histogram =
            Box::new(Histogram { bounds: &[10.0, 20.0], counts: vec![1, 0, 2], sum: 65.5 });
        let mut snapshot = Snapshot::new(UNIX_EPOCH);
        for (family, label, value) in [
            (Family::Instructions, ("socket", "0"), total(9007199254740991.0)),
            (Family::Instructions, ("socket", "1"), total(3e19)),
            (Family::Power, ("socket", "0"), Value::Gauge(0.25)),
            (Family::BuildInfo, ("version", "a\"} 2\n\\"), Value::Gauge(1.0)),
            (
                Family::PowerBursts,
                ("socket", "0"),
                Value::Histogram { histogram, since: UNIX_EPOCH },
            ),
        ] {
            snapshot.push(&Series::new(family, &[label]), value);
        }
        Arc::new(snapshot)
    }

    fn page_without_help(format: Format) -> String {
        let page = format.encode(&snapshot_of_every_kind());
        page.split_inclusive('\n').filter(|line| !line.starts_with("# HELP")).collect()
    }

    #[test]
    fn both_formats_hold_every_kind_and_keep_labels_as_text() {
        expect![[r##"
            # TYPE hwc_cpu_instructions_total counter
            hwc_cpu_instructions_total{socket="0"} 9007199254740991.0
            hwc_cpu_instructions_total{socket="1"} 30000000000000000000.0
            # TYPE hwc_power_watts gauge
            hwc_power_watts{socket="0"} 0.25
            # TYPE hwc_build_info gauge
            hwc_build_info{version="a\"} 2\n\\"} 1.0
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_sum{socket="0"} 65.5
            hwc_package_power_burst_watts_count{socket="0"} 3
            hwc_package_power_burst_watts_bucket{le="10.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="20.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="+Inf",socket="0"} 3
        "##]]
        .assert_eq(&page_without_help(Format::Classic));
        expect![[r##"
            # TYPE hwc_cpu_instructions counter
            hwc_cpu_instructions_total{socket="0"} 9007199254740991.0
            hwc_cpu_instructions_total{socket="1"} 30000000000000000000.0
            # TYPE hwc_power_watts gauge
            hwc_power_watts{socket="0"} 0.25
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_sum{socket="0"} 65.5
            hwc_package_power_burst_watts_count{socket="0"} 3
            hwc_package_power_burst_watts_bucket{le="10.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="20.0",socket="0"} 1
            hwc_package_power_burst_watts_bucket{le="+Inf",socket="0"} 3
            # TYPE hwc_build_info gauge
            hwc_build_info{version="a\"} 2\n\\"} 1.0
            # EOF
        "##]]
        .assert_eq(&page_without_help(Format::OpenMetrics));
    }

    /// prometheus-client does not escape help in OpenMetrics.
    #[test]
    fn no_help_needs_escaping() {
        assert!(
            Family::ALL.iter().all(|family| !family.describe().help.contains(['"', '\\', '\n']))
        );
    }
}
