//! The values of all series at one moment: all that an exporter ever sees.

use std::sync::Arc;
use std::time::SystemTime;

use super::Family;

pub type Labels = Vec<(&'static str, String)>;

/// A family with label values. Made once and shared by every snapshot that holds it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Series {
    pub family: Family,
    pub labels: Labels,
    label_text: Box<str>,
}

impl Series {
    /// Keeps those labels that the family declares, in the family's order.
    pub fn new(family: Family, labels: &[(&str, &str)]) -> Arc<Series> {
        let value_of = |name: &'static str| {
            let (_, value) = labels.iter().find(|(given, _)| *given == name)?;
            Some((name, (*value).to_owned()))
        };
        let labels: Labels =
            family.describe().labels.iter().copied().filter_map(value_of).collect();
        let quoted = labels.iter().map(|(name, value)| {
            let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            format!("{name}=\"{value}\"")
        });
        let label_text = quoted.collect::<Vec<_>>().join(",").into();
        Arc::new(Series { family, labels, label_text })
    }

    /// The same labels in another family.
    pub fn in_family(&self, family: Family) -> Arc<Series> {
        Arc::new(Series { family, ..self.clone() })
    }

    /// What stands between the braces in Prometheus's text formats. It is escaped once, here,
    /// because doing that for every scrape would be most of a large scrape's cost.
    pub fn label_text(&self) -> &str {
        &self.label_text
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        let (_, value) = self.labels.iter().find(|(label, _)| *label == name)?;
        Some(value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    /// Inclusive upper bounds, rising.
    pub bounds: &'static [f64],
    /// Observations per bucket, not cumulative, with one more for those above every bound.
    pub counts: Vec<u64>,
    pub sum: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Gauge(f64),
    /// `since` is when the total was zero.
    Total {
        value: f64,
        since: SystemTime,
    },
    Histogram {
        histogram: Box<Histogram>,
        since: SystemTime,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub series: Arc<Series>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub taken: SystemTime,
    by_family: Vec<Vec<Sample>>,
}

impl Snapshot {
    pub fn new(taken: SystemTime) -> Snapshot {
        Snapshot { taken, by_family: vec![Vec::new(); Family::ALL.len()] }
    }

    pub fn push(&mut self, series: &Arc<Series>, value: Value) {
        let sample = Sample { series: Arc::clone(series), value };
        self.by_family[series.family as usize].push(sample);
    }

    pub fn samples(&self, family: Family) -> &[Sample] {
        &self.by_family[family as usize]
    }

    /// The families that have series, in the table's order.
    pub fn families(&self) -> impl Iterator<Item = (Family, &[Sample])> {
        let all = Family::ALL.iter().map(|&family| (family, self.samples(family)));
        all.filter(|(_, samples)| !samples.is_empty())
    }
}
