//! Which totals can be shown now, with their rates, coverage and status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Health, Totals};
use crate::hardware::plan::{Cause, Outcome, Reason};
use crate::model::{Family, Series, Snapshot, Value};

/// A plan's outcome, which what happens later can overturn.
pub struct Status {
    outcome: Outcome,
    account: Option<usize>,
    series: Arc<Series>,
    /// How many of the same measurement come before it. Each gives up to two series.
    siblings: usize,
}

impl Status {
    pub fn new(outcome: &Outcome, account: Option<usize>, siblings: usize) -> Status {
        let series = status_series(outcome, outcome.cause.reason);
        Status { outcome: outcome.clone(), account, series, siblings }
    }
}

fn status_series(outcome: &Outcome, reason: Reason) -> Arc<Series> {
    let Outcome { measurement, source, .. } = outcome;
    Series::new(
        Family::Status,
        &[("measurement", measurement), ("source", source), ("reason", reason.label())],
    )
}

/// Unknown once one part is: a sum of the others would be too low.
fn sum(so_far: Option<f64>, part: Option<f64>) -> Option<f64> {
    Some(so_far? + part?)
}

#[derive(Clone, Copy)]
struct Shown {
    live: bool,
    rate: Option<f64>,
}

/// What the groups of one measurement and socket are doing.
#[derive(Clone, Default)]
struct Condition {
    some_count: bool,
    trouble: Option<Cause>,
}

impl Totals {
    pub fn export(&self, snapshot: &mut Snapshot) {
        let mut shown = vec![Shown { live: false, rate: Some(0.0) }; self.series.len()];
        for group in self.groups.values() {
            let health = &group.tracker.health;
            for (feed, total, account) in &group.feeds {
                let Shown { live, rate } = &mut shown[*total];
                *live |= matches!(health, Health::Counting | Health::New)
                    && !self.accounts[*account].is_still();
                *rate = sum(*rate, group.rate(feed));
            }
        }
        for (total, shown) in
            self.series.iter().zip(shown).filter(|(total, shown)| shown.live && total.has_counted)
        {
            snapshot.push(&total.series, Value::Total { value: total.value, since: total.since });
            if let Some((series, rate)) = total.rate.as_ref().zip(shown.rate) {
                snapshot.push(series, Value::Gauge(rate));
            }
        }

        for account in self.accounts.iter().filter(|account| account.shown) {
            let seconds = [account.covered.counted, account.covered.scaled, account.covered.missed];
            for (series, value) in account.series.iter().zip(seconds) {
                snapshot.push(series, Value::Total { value, since: account.since });
            }
        }

        // Sockets mostly agree, and then share a series. They are neighbours in the list.
        self.visit_statuses(|status, trouble| {
            let reason = trouble.unwrap_or(&status.outcome.cause).reason;
            let overturned = trouble.map(|_| status_series(&status.outcome, reason));
            let series = overturned.as_ref().unwrap_or(&status.series);
            let mut neighbours =
                snapshot.samples(Family::Status).iter().rev().take(2 * status.siblings);
            if !neighbours.any(|sample| sample.series.label_text() == series.label_text()) {
                snapshot.push(series, Value::Gauge(f64::from(reason == Reason::Ok)));
            }
        });
    }

    /// Each measurement that is going uncounted somewhere, with the cause.
    pub fn gaps(&self) -> BTreeSet<(Cause, Arc<str>)> {
        let mut gaps = BTreeSet::new();
        self.visit_statuses(|Status { outcome, .. }, trouble| {
            let cause = trouble.unwrap_or(&outcome.cause);
            gaps.extend(
                cause.reason.is_gap().then(|| (cause.clone(), outcome.measurement.clone())),
            );
        });
        gaps
    }

    /// A measurement of which some units count and others do not is visited for both.
    fn visit_statuses(&self, mut visit: impl FnMut(&Status, Option<&Cause>)) {
        let mut conditions = vec![Condition::default(); self.accounts.len()];
        for group in self.groups.values() {
            for (.., account) in &group.feeds {
                let Condition { some_count, trouble } = &mut conditions[*account];
                match &group.tracker.health {
                    Health::Failed(why) => {
                        _ = trouble.get_or_insert_with(|| Cause::new(Reason::Failed, why))
                    }
                    Health::Starved => _ = trouble.get_or_insert_with(Cause::starved),
                    _ if self.accounts[*account].is_still() => {
                        _ = trouble.get_or_insert_with(Cause::not_counting)
                    }
                    Health::New | Health::Counting => *some_count = true,
                }
            }
        }
        for status in &self.statuses {
            let condition =
                status.account.filter(|_| status.outcome.is_ok()).map(|at| &conditions[at]);
            let trouble = condition.and_then(|condition| condition.trouble.as_ref());
            if trouble.is_some() && condition.is_some_and(|condition| condition.some_count) {
                visit(status, None);
            }
            visit(status, trouble);
        }
    }

    /// The recent rate of each socket's totals in a family, where all their parts are known.
    pub(super) fn socket_rates(
        &self,
        wanted: impl Fn(&Series) -> bool,
    ) -> impl Iterator<Item = (u32, f64)> {
        let mut rates = BTreeMap::new();
        for group in self.groups.values() {
            for (feed, _, account) in group.feeds.iter().filter(|(feed, ..)| wanted(&feed.series)) {
                let part = group.rate(feed).filter(|_| !self.accounts[*account].is_still());
                let rate = rates.entry(feed.source.socket).or_insert(Some(0.0));
                *rate = sum(*rate, part);
            }
        }
        rates.into_iter().filter_map(|(socket, rate)| Some((socket, rate?)))
    }
}
