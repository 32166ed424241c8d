//! Reading the numbers out of the views that are written for people.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::measurement::Measurement;
use super::run::TopWindow;
use crate::cli::top::figures::Figures;
use crate::cli::top::reading::Reading;
use crate::model::record::Record;
use crate::reports::{jobs, summary};

/// How the table and the summary show one total of a record.
pub struct Shown {
    pub field: &'static str,
    /// The heading of its column in the table, and the title of its line in the summary.
    pub heading: &'static str,
    pub title: &'static str,
    /// They show multiples of this.
    pub unit: f64,
}

/// The totals that the table and the summary show.
pub const SHOWN: [Shown; 4] = [
    Shown { field: "cpu_seconds", heading: "CPU s", title: "CPU", unit: 1.0 },
    Shown { field: "flops", heading: "GFLOP/s", title: "FLOPs", unit: 1e9 },
    Shown { field: "memory_bytes", heading: "GB/s", title: "DRAM traffic", unit: 1e9 },
    Shown { field: "energy_joules", heading: "WATTS", title: "Energy", unit: 1.0 },
];

/// One measurement's amount in a record's JSON.
pub fn recorded_amount(record: &Record, measurement: Measurement) -> Option<f64> {
    amount_in_json(&serde_json::to_value(record).unwrap(), measurement)
}

/// The same, for a record that is JSON already.
pub fn amount_in_json(record: &serde_json::Value, measurement: Measurement) -> Option<f64> {
    let names = measurement.names();
    if names.domain.is_empty() {
        record[names.field].as_f64()
    } else {
        record["energy_joules_by_domain"][names.domain].as_f64()
    }
}

/// The rows that `jobs` prints, each as its cells by heading.
pub fn table_rows(records: &[Record]) -> Vec<BTreeMap<String, String>> {
    let table = jobs::table(records);
    let mut lines = table.lines();
    let headings = cells(lines.next().unwrap());
    lines.map(|line| headings.iter().cloned().zip(cells(line)).collect()).collect()
}

/// Columns are at least two spaces apart, and no cell before the last is empty.
fn cells(line: &str) -> Vec<String> {
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(str::to_owned).collect()
}

/// The number in a cell, or `None` for a dash.
pub fn number(cell: &str) -> Option<f64> {
    (cell != "-").then(|| cell.parse().unwrap())
}

/// The figures in one line of the epilog's summary.
pub struct SummaryLine {
    pub total: Option<f64>,
    pub rate: Option<f64>,
}

/// Reads a line such as `FLOPs   120 GFLOP, 30.0 GFLOP/s` or `FLOPs   not measured`.
pub fn summary_line(record: &Record, title: &str) -> SummaryLine {
    let text = summary::summary(record);
    let line = text.lines().find_map(|line| line.trim().strip_prefix(title)).unwrap();
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["not", "measured"] => SummaryLine { total: None, rate: None },
        [total, _unit, rate, ..] => SummaryLine { total: number(total), rate: number(rate) },
        _ => panic!("cannot read {line:?}"),
    }
}

/// What `top` makes of two scrapes.
pub fn top(window: &TopWindow) -> Figures {
    let start = Instant::now();
    let before = Reading::parse(&window.before.text, start).unwrap();
    let after = Reading::parse(
        &window.after.text,
        start + Duration::from_secs_f64(window.interval.seconds),
    )
    .unwrap();
    Figures::between(&before, &after, "a test")
}
