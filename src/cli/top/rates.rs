//! The rate of each total between two readings, and sums and ratios of those rates.

use std::collections::BTreeMap;

use super::figures::{Amount, Figure};
use super::reading::Reading;
use crate::model::quantity::Quantity;
use crate::model::workload::Method;
use crate::model::{Coverage, Family, Kind, Measured, Series};

/// Each total's rate and each gauge's value.
#[derive(Default)]
pub struct Rates<'a> {
    rows: Vec<Row<'a>>,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    series: &'a Series,
    /// This is `None` for a total that is new, or of which too little was covered.
    value: Option<f64>,
}

/// Two readings of the same agent.
pub struct Interval<'a> {
    before: &'a Reading,
    after: &'a Reading,
    has_restarted: bool,
    pub seconds: f64,
}

impl<'a> Interval<'a> {
    /// The time from one reading to a later one.
    pub fn new(before: &'a Reading, after: &'a Reading) -> Interval<'a> {
        // A node's totals fall only when the agent restarts, and then no difference means anything.
        let mut coverage = after.family(Family::Coverage);
        let has_restarted =
            coverage.any(|(series, now)| before.values.get(series).is_some_and(|old| now < *old));
        let mut interval = Interval { before, after, has_restarted, seconds: 0.0 };
        interval.seconds =
            interval.agent_seconds().unwrap_or((after.taken - before.taken).as_secs_f64());
        interval
    }

    /// Coverage adds up to the time between the agent's own reads, whatever delayed our requests.
    fn agent_seconds(&self) -> Option<f64> {
        let mut gains = Rates::default();
        for (series, _) in self.after.family(Family::Coverage) {
            gains.rows.push(Row { series, value: self.gain(series) });
        }
        let mut spans = Vec::new();
        for states in gains.by(&["measurement", "socket"]).values() {
            spans.extend(states.sum(Family::Coverage, &[]).map(|span| span.value));
        }
        spans.retain(|span| *span > 0.0);
        spans.sort_by(f64::total_cmp);
        spans.get(spans.len() / 2).copied()
    }

    fn gain(&self, series: &Series) -> Option<f64> {
        let gain = self.after.values.get(series)? - self.before.values.get(series)?;
        (gain >= 0.0 && !self.has_restarted).then_some(gain)
    }

    /// How much of the interval a total covers. Only a workload's says so by itself.
    fn coverage(&self, series: &Series) -> Option<Coverage> {
        let quantity = Quantity::of(series.family).filter(|it| it.workload == series.family);
        let Some(quantity) = quantity else { return Some(Coverage::counted(self.seconds)) };
        let measurement = ("measurement", quantity.component_shown_by(series).measurement);
        let missed = series.in_family(Family::WorkloadMissedSeconds, &[measurement]);
        let missed =
            if self.after.values.contains_key(&missed) { self.gain(&missed)? } else { 0.0 };
        Some(Coverage { counted: self.seconds - missed, scaled: 0.0, missed })
    }

    fn rate(&self, series: &Series) -> Option<f64> {
        let coverage = self.coverage(series).filter(|coverage| coverage.is_sufficient())?;
        Measured { amount: self.gain(series)?, coverage }.rate()
    }

    /// The rate or value of every series of the later reading.
    pub fn rates(&self) -> Rates<'a> {
        let mut rates = Rates::default();
        for (series, value) in &self.after.values {
            let is_total = series.family.describe().kind == Kind::Counter;
            rates.rows.push(Row {
                series,
                value: if is_total { self.rate(series) } else { Some(*value) },
            });
        }
        rates
    }
}

impl<'a> Rates<'a> {
    /// Groups the series that have all of these labels by their values.
    pub fn by(&self, labels: &[&str]) -> BTreeMap<Vec<&'a str>, Rates<'a>> {
        let mut groups: BTreeMap<_, Rates> = BTreeMap::new();
        for row in &self.rows {
            if let Some(key) = labels.iter().map(|name| row.series.label(name)).collect() {
                groups.entry(key).or_default().rows.push(*row);
            }
        }
        groups
    }

    /// The sum of a family's series with these labels. It is `None` unless each has a value, so
    /// that a part never passes for the whole.
    pub fn sum(&self, family: Family, labels: &[(&str, &str)]) -> Figure {
        let mut sum = None;
        for Row { series, value } in self.rows.iter().filter(|row| row.series.family == family) {
            if labels.iter().any(|(name, wanted)| series.label(name) != Some(wanted)) {
                continue;
            }
            let value = (*value)?;
            let estimated = family == Family::MemoryEstimatedIo;
            let sum = sum.get_or_insert(Amount { value: 0.0, estimated });
            sum.value += value;
            sum.estimated |= is_share(series) && value > 0.0;
        }
        sum
    }

    /// The sum of one family over that of another.
    pub fn ratio(&self, above: Family, below: Family) -> Figure {
        let (above, below) = (self.sum(above, &[])?, self.sum(below, &[])?);
        let estimated = above.estimated || below.estimated;
        (below.value > 0.0).then(|| Amount { value: above.value / below.value, estimated })
    }

    /// The first value that any series has for this label.
    pub fn label(&self, name: &str) -> Option<&'a str> {
        self.rows.iter().find_map(|row| row.series.label(name).filter(|value| !value.is_empty()))
    }
}

/// Whether a series is a workload's share of a larger count, and not its own count.
fn is_share(series: &Series) -> bool {
    let Some(label) = series.label("method") else { return false };
    Method::COUNTED.iter().all(|method| method.label() != label)
}
