//! Pure: from raw readings to totals in base units that never fall, with their coverage.

mod account;
mod bursts;
mod export;
pub mod gains;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use account::Account;
pub use bursts::Bursts;
use gains::{CpuTime, Gain, Gains};
use tracker::{Health, Step, Tracker};

use crate::hardware::plan::{Feed, Input, Outcome};
use crate::model::{Family, Series};
use crate::sources::perf::Readout;

/// Series and accounts outlive the groups that feed them, through hotplug, pause and reload.
pub struct Totals {
    window: Duration,
    series: Vec<Total>,
    series_index: HashMap<Arc<Series>, usize>,
    accounts: Vec<Account>,
    groups: BTreeMap<u64, Tracked>,
    statuses: Vec<export::Status>,
    /// Time that no group was planned for is accounted for up to here.
    gaps_settled: Instant,
    /// How often something that was counting has stopped.
    pub setbacks: u64,
    /// Kept only while someone collects it.
    gains: Option<Gains>,
}

struct Total {
    series: Arc<Series>,
    rate: Option<Arc<Series>>,
    /// The sum of all gains, and its highest value: a difference of counters can dip.
    sum: f64,
    value: f64,
    since: SystemTime,
    has_counted: bool,
}

struct Tracked {
    tracker: Tracker,
    /// Each with its place in `series` and in `accounts`.
    feeds: Vec<(Feed, usize, usize)>,
    /// The CPU whose cgroup switches it samples.
    sampled_cpu: Option<u32>,
    has_rate: bool,
}

impl Tracked {
    /// What one of its feeds has lately gained each second.
    fn rate(&self, feed: &Feed) -> Option<f64> {
        let (seconds, value) = self.tracker.recent()?;
        Some(feed.amount(seconds, value) / seconds)
    }
}

impl Totals {
    pub fn new(now: Instant) -> Totals {
        let (window, series, series_index, accounts, groups, statuses) = Default::default();
        Totals {
            window,
            series,
            series_index,
            accounts,
            groups,
            statuses,
            gaps_settled: now,
            setbacks: 0,
            gains: None,
        }
    }

    /// `window` is the time that rates are a mean over.
    pub fn configure(&mut self, window: Duration, collect_gains: bool) {
        self.window = window;
        self.gains = collect_gains.then(|| self.gains.take().unwrap_or_default());
    }

    /// Takes a new plan's word on what is measured.
    pub fn expect(&mut self, outcomes: &[Outcome], now: Instant, wall: SystemTime) {
        self.tick(now);
        for account in &mut self.accounts {
            // A socket whose CPUs are all offline still draws power, unmeasured.
            let vanished = outcomes.iter().all(|outcome| outcome.socket != account.covered.socket);
            account.shown &= vanished;
            account.gap = f64::from(account.shown);
        }
        for outcome in outcomes.iter().filter(|outcome| outcome.has_coverage()) {
            let account = self.account(&outcome.measurement, outcome.socket, wall);
            let same =
                outcomes.iter().filter(|other| other.is_for(&outcome.measurement, outcome.socket));
            self.accounts[account].shown = true;
            self.accounts[account].gap =
                same.filter(|other| !other.is_ok()).fold(0.0, |gap, other| gap + other.share);
        }
        let by_measurement = outcomes.chunk_by(|a, b| a.measurement == b.measurement);
        let status = |(siblings, outcome): (usize, &Outcome)| {
            export::Status::new(
                outcome,
                self.find_account(&outcome.measurement, outcome.socket),
                siblings,
            )
        };
        self.statuses =
            by_measurement.flat_map(|same| same.iter().enumerate()).map(status).collect();
    }

    /// Starts following a group, or gives one already followed its new feeds.
    pub fn follow(
        &mut self,
        id: u64,
        feeds: Vec<Feed>,
        sampled_cpu: Option<u32>,
        since: Instant,
        wall: SystemTime,
    ) {
        let has_rate = feeds.iter().any(|feed| feed.series.family.rate().is_some());
        let bind = |feed: Feed| {
            let account = self.account(&feed.source.measurement, feed.source.socket, wall);
            let total = self.total(&feed.series, wall);
            (feed, total, account)
        };
        let feeds = feeds.into_iter().map(bind).collect();
        let tracker =
            self.groups.remove(&id).map_or_else(|| Tracker::new(since), |old| old.tracker);
        self.groups.insert(id, Tracked { tracker, feeds, sampled_cpu, has_rate });
    }

    /// The group's time since its last reading counts as missed.
    pub fn forget(&mut self, id: u64, now: Instant) {
        self.update(id, false, |tracker| Some(tracker.miss(now)));
        self.groups.remove(&id);
    }

    pub fn record(&mut self, id: u64, readout: Readout) {
        self.update(id, readout.timing.local, |tracker| tracker.advance(readout));
    }

    /// For a group that could not be opened.
    pub fn fail(&mut self, id: u64, why: String, now: Instant) {
        self.update(id, false, |tracker| Some(tracker.fail(why, now)));
    }

    /// Accounts for the time of all that no group is planned for.
    pub fn tick(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.gaps_settled);
        self.gaps_settled += elapsed;
        for account in &mut self.accounts {
            account.covered.missed += account.gap * elapsed.as_secs_f64();
        }
    }

    /// All that was added since the last call.
    pub fn take_gains(&mut self) -> Option<Gains> {
        let mut gains = std::mem::take(self.gains.as_mut()?);
        let shown = self.accounts.iter_mut().filter(|account| account.shown);
        gains.coverage.extend(shown.map(Account::take_news));
        Some(gains)
    }

    /// Why a group must be opened again, if it must.
    pub fn failure(&self, id: u64) -> Option<&str> {
        match &self.groups.get(&id)?.tracker.health {
            Health::Failed(why) => Some(why),
            _ => None,
        }
    }

    /// Whether a group runs, and moves if it must.
    pub fn is_sound(&self, id: u64) -> bool {
        self.groups.get(&id).is_some_and(|Tracked { tracker, feeds, .. }| {
            matches!(tracker.health, Health::Counting | Health::New)
                && !feeds.iter().any(|(.., account)| self.accounts[*account].needs_trial())
        })
    }

    fn update(&mut self, id: u64, local: bool, change: impl FnOnce(&mut Tracker) -> Option<Step>) {
        let Some(Tracked { tracker, feeds, sampled_cpu, has_rate }) = self.groups.get_mut(&id)
        else {
            return;
        };
        let was_counting = tracker.health == Health::Counting;
        let Some(step) = change(tracker) else { return };
        self.setbacks += u64::from(was_counting && tracker.health != Health::Counting);
        if *has_rate {
            tracker.remember(step, self.window);
        }
        let tracker = &*tracker;
        let rose = |at: usize| tracker.values.get(at).is_some_and(|value| *value > 0.0);
        let moved = |feed: &Feed| {
            feed.weights.iter().any(|(input, _)| matches!(input, Input::Value(at) if rose(*at)))
        };
        // A reader on the group's own CPU has itself used cycles, so none means a dead group.
        let no_cycles = |feed: &Feed| feed.series.family == Family::Cycles && !moved(feed);
        let dead = local && feeds.iter().any(|(feed, ..)| no_cycles(feed));
        for (feed, total, account) in &*feeds {
            let account = &mut self.accounts[*account];
            self.setbacks += u64::from(account.add(step, feed.share, moved(feed), dead));
            if tracker.values.is_empty() {
                continue;
            }
            let amount = feed.amount(step.seconds, |at| tracker.values[at]);
            let total = &mut self.series[*total];
            total.sum += amount;
            total.value = total.value.max(total.sum);
            total.has_counted |= tracker.health == Health::Counting;
            if let Some(gains) = &mut self.gains {
                let part = |(owner, running, values): (_, u64, &[u64])| {
                    (owner, step.scale * feed.amount(running as f64 / 1e9, |at| values[at] as f64))
                };
                let (series, by_owner) =
                    (feed.series.clone(), tracker.slices.rows().map(part).collect());
                gains.gains.push(Gain {
                    series,
                    socket: feed.source.socket,
                    cpu: feed.cpu,
                    amount,
                    by_owner,
                });
            }
        }
        if let (Some(gains), Some(cpu), false) =
            (&mut self.gains, *sampled_cpu, tracker.values.is_empty())
        {
            let by_owner =
                tracker.slices.rows().map(|(owner, running, _)| (owner, running as f64 / 1e9));
            let seconds = step.seconds + step.missed;
            gains.cpu_times.push(CpuTime { cpu, seconds, by_owner: by_owner.collect() });
        }
    }

    fn total(&mut self, series: &Arc<Series>, since: SystemTime) -> usize {
        *self.series_index.entry(series.clone()).or_insert_with(|| {
            let rate = series.family.rate().map(|family| series.in_family(family));
            self.series.push(Total {
                series: series.clone(),
                rate,
                sum: 0.0,
                value: 0.0,
                since,
                has_counted: false,
            });
            self.series.len() - 1
        })
    }

    fn find_account(&self, measurement: &str, socket: u32) -> Option<usize> {
        let is_it = |Account { covered, .. }: &Account| {
            covered.socket == socket && *covered.measurement == *measurement
        };
        self.accounts.iter().position(is_it)
    }

    fn account(&mut self, measurement: &Arc<str>, socket: u32, since: SystemTime) -> usize {
        self.find_account(measurement, socket).unwrap_or_else(|| {
            self.accounts.push(Account::new(measurement, socket, since));
            self.accounts.len() - 1
        })
    }
}
