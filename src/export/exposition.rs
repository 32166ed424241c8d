//! A snapshot in Prometheus's two text formats.

use crate::model::{Histogram, Kind, Snapshot, Value};

const USUAL_LINE_BYTES: usize = 128;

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

    pub fn encode(self, snapshot: &Snapshot) -> String {
        let series: usize = snapshot.families().map(|(_, samples)| samples.len() + 2).sum();
        let mut page = String::with_capacity(series * USUAL_LINE_BYTES);
        for (family, samples) in snapshot.families() {
            let about = family.describe();
            let (name, kind) = match (about.kind, self) {
                (Kind::Counter, Format::Classic) => (about.name, "counter"),
                (Kind::Counter, _) => (about.name.trim_end_matches("_total"), "counter"),
                (Kind::Gauge, _) => (about.name, "gauge"),
                (Kind::Histogram, _) => (about.name, "histogram"),
            };
            page.extend(["# HELP ", name, " ", about.help, "\n# TYPE ", name, " ", kind, "\n"]);
            for sample in samples {
                let labels = sample.series.label_text();
                match &sample.value {
                    Value::Gauge(value) | Value::Total { value, .. } => {
                        write_line(&mut page, [about.name, "{", labels, "} "], *value);
                    }
                    Value::Histogram { histogram, .. } => {
                        write_histogram(&mut page, name, labels, histogram);
                    }
                }
            }
        }
        if self == Format::OpenMetrics {
            page += "# EOF\n";
        }
        page
    }
}

fn write_histogram(page: &mut String, name: &str, labels: &str, histogram: &Histogram) {
    let bounds = histogram.bounds.iter().map(|bound| format!("{bound:?}"));
    let mut count = 0.0;
    for (bound, observed) in bounds.chain(["+Inf".to_owned()]).zip(&histogram.counts) {
        count += *observed as f64;
        write_line(page, [name, "_bucket{", labels, ",le=\"", &bound, "\"} "], count);
    }
    write_line(page, [name, "_sum{", labels, "} "], histogram.sum);
    write_line(page, [name, "_count{", labels, "} "], count);
}

fn write_line<const N: usize>(page: &mut String, series: [&str; N], value: f64) {
    page.extend(series);
    let mut digits = zmij::Buffer::new();
    let digits = digits.format(value);
    page.extend([digits.strip_suffix(".0").unwrap_or(digits), "\n"]);
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use expect_test::expect;

    use super::*;
    use crate::model::{Family, Series};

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
        push(Family::Power, &[("socket", "0")], Value::Gauge(0.25));
        push(Family::BuildInfo, &[("version", "a\"} 2\n\\")], Value::Gauge(1.0));
        let histogram =
            Box::new(Histogram { bounds: &[10.0, 20.0], counts: vec![1, 0, 2], sum: 65.5 });
        push(Family::PowerBursts, &[("socket", "0")], Value::Histogram { histogram, since });
        let page = |format: Format| {
            let page = format.encode(&snapshot);
            page.split_inclusive('\n')
                .filter(|line| !line.starts_with("# HELP"))
                .collect::<String>()
        };
        expect![[r##"
            # TYPE hwc_cpu_instructions_total counter
            hwc_cpu_instructions_total{socket="0"} 9007199254740991
            hwc_cpu_instructions_total{socket="1"} 3e+19
            # TYPE hwc_power_watts gauge
            hwc_power_watts{socket="0"} 0.25
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_bucket{socket="0",le="10.0"} 1
            hwc_package_power_burst_watts_bucket{socket="0",le="20.0"} 1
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
            hwc_cpu_instructions_total{socket="1"} 3e+19
            # TYPE hwc_power_watts gauge
            hwc_power_watts{socket="0"} 0.25
            # TYPE hwc_package_power_burst_watts histogram
            hwc_package_power_burst_watts_bucket{socket="0",le="10.0"} 1
            hwc_package_power_burst_watts_bucket{socket="0",le="20.0"} 1
            hwc_package_power_burst_watts_bucket{socket="0",le="+Inf"} 3
            hwc_package_power_burst_watts_sum{socket="0"} 65.5
            hwc_package_power_burst_watts_count{socket="0"} 3
            # TYPE hwc_build_info gauge
            hwc_build_info{version="a\"} 2\n\\"} 1
            # EOF
        "##]]
        .assert_eq(&page(Format::OpenMetrics));
    }

    /// Help is written as it is.
    #[test]
    fn no_help_needs_escaping() {
        assert!(
            Family::ALL.iter().all(|family| !family.describe().help.contains(['"', '\\', '\n']))
        );
    }
}
