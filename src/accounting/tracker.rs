//! One group's raw readings turned into what it counted, and over which time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::os::counters::Reading;
use crate::sources::perf::{Readout, Slices};

/// Less running time than this says too little about the rest to be scaled up.
const LEAST_RUNNING: Duration = Duration::from_millis(10);
const LEAST_RUNNING_SHARE: f64 = 0.02;
/// How long to wait for that much, before calling the time missed.
const PATIENCE: Duration = Duration::from_millis(500);
/// By how much the counters' clock and ours may differ over a short time.
const CLOCK_SLACK: Duration = Duration::from_millis(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Nothing is known yet.
    New,
    Counting,
    Starved,
    /// It must be opened again.
    Failed(String),
}

/// The time between two readings, of which `counted + scaled` is in the values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub counted: f64,
    pub scaled: f64,
    pub missed: f64,
    /// What the raw counts were multiplied by.
    pub scale: f64,
    /// The seconds that the values stand for.
    pub seconds: f64,
}

pub struct Tracker {
    pub health: Health,
    /// What the last step counted, already scaled, and who counted it.
    pub values: Vec<f64>,
    pub slices: Slices,
    /// Time is accounted for up to here.
    settled: Instant,
    baseline: Option<Reading>,
    /// Whether `slices` belongs to a step already taken.
    slices_spent: bool,
    /// Running sums of seconds and values, about one window's worth, the present last.
    history: VecDeque<(f64, Vec<f64>)>,
}

impl Tracker {
    /// The time from `since` to the first reading counts as missed.
    pub fn new(since: Instant) -> Tracker {
        let (values, slices, history) = Default::default();
        Tracker {
            health: Health::New,
            values,
            slices,
            settled: since,
            baseline: None,
            slices_spent: false,
            history,
        }
    }

    /// `None` while there is too little to go by. Nothing is lost: it comes with a later step.
    pub fn advance(&mut self, Readout { timing, reading, slices }: Readout) -> Option<Step> {
        if std::mem::take(&mut self.slices_spent) {
            self.slices.clear();
        }
        self.slices.extend(slices);
        let reading = match reading {
            Ok(reading) => reading,
            Err(error) => return Some(self.fail(error.to_string(), timing.after)),
        };
        let rose = |old: &&Reading| {
            let pairs = || reading.values.iter().zip(&old.values);
            (reading.enabled >= old.enabled && reading.running >= old.running)
                && (reading.values.len() == old.values.len()
                    && pairs().all(|(new, old)| new >= old))
        };
        let Some(old) = self.baseline.as_ref().filter(rose) else {
            self.baseline = Some(reading.clone());
            return Some(self.miss(timing.after));
        };

        let enabled = Duration::from_nanos(reading.enabled - old.enabled);
        let running = Duration::from_nanos(reading.running - old.running).min(enabled);
        let elapsed_at_least = timing.before.saturating_duration_since(self.settled);
        if enabled.is_zero() {
            // The kernel stops a group for good when its CPU goes offline, yet reads succeed.
            let stopped = "its clock stopped, as when a CPU goes offline";
            return (elapsed_at_least > CLOCK_SLACK)
                .then(|| self.fail(stopped.into(), timing.after));
        }
        let share = running.div_duration_f64(enabled);
        let enough =
            running == enabled || (running >= LEAST_RUNNING && share >= LEAST_RUNNING_SHARE);
        if !enough && enabled.max(elapsed_at_least) < PATIENCE {
            return None;
        }
        // The interval in which a starved group returns is no sample of the time before that.
        let scales = enough && (self.health != Health::Starved || running == enabled);
        self.health = if enough { Health::Counting } else { Health::Starved };

        let scale = if scales { 1.0 / share } else { 1.0 };
        self.values.clear();
        self.values.extend(
            reading.values.iter().zip(&old.values).map(|(new, old)| (new - old) as f64 * scale),
        );
        self.baseline = Some(reading.clone());
        self.slices_spent = true;

        // Some kernels' clock loses time while another program counts per cgroup, though no count
        // is lost. But a lone event, which cannot dissolve, shows only so that it stopped midway.
        let behind = |share: f64| enabled + CLOCK_SLACK < elapsed_at_least.mul_f64(share);
        let (span, alive) = match self.values.len() {
            1 if behind(0.8) => (enabled, enabled.div_duration_f64(elapsed_at_least)),
            _ if behind(0.99) => (elapsed_at_least, 1.0),
            _ => (enabled, 1.0),
        };
        let wall = self.settle(timing.after);
        let (counted, rest) = (wall * alive * share, wall * alive * (1.0 - share));
        let (scaled, unscaled) = if scales { (rest, 0.0) } else { (0.0, rest) };
        let (missed, seconds) =
            (unscaled + wall * (1.0 - alive), span.as_secs_f64() * share * scale);
        Some(Step { counted, scaled, missed, scale, seconds })
    }

    pub fn fail(&mut self, why: String, now: Instant) -> Step {
        self.health = Health::Failed(why);
        self.baseline = None;
        self.miss(now)
    }

    /// Gives up on the time until `now`.
    pub fn miss(&mut self, now: Instant) -> Step {
        self.values.clear();
        self.slices.clear();
        Step { missed: self.settle(now), ..Step::default() }
    }

    fn settle(&mut self, now: Instant) -> f64 {
        let elapsed = now.saturating_duration_since(self.settled);
        self.settled += elapsed;
        elapsed.as_secs_f64()
    }

    /// Keeps a step for [`Tracker::recent`], whose span stays as near to `window` as it can.
    pub fn remember(&mut self, step: Step, window: Duration) {
        let (history, window) = (&mut self.history, window.as_secs_f64());
        if step.missed > 0.0 || self.values.is_empty() {
            return history.clear();
        }
        if history.is_empty() {
            history.push_back((0.0, vec![0.0; self.values.len()]));
        }
        let last = history.len() - 1;
        // The present overwrites itself until it is worth keeping, which bounds the history.
        if last == 0 || history[last].0 - history[last - 1].0 >= window / 4.0 {
            history.push_back(history[last].clone());
        }
        let Some((seconds, sums)) = history.back_mut() else { return };
        *seconds += step.seconds;
        sums.iter_mut().zip(&self.values).for_each(|(sum, value)| *sum += value);
        let start = *seconds - window;
        while history.len() > 2 && (history[1].0 - start).abs() < (history[0].0 - start).abs() {
            history.pop_front();
        }
    }

    /// The seconds lately counted, and what an event counted in them.
    pub fn recent(&self) -> Option<(f64, impl Fn(usize) -> f64)> {
        let ((start, old), (end, new)) = (self.history.front()?, self.history.back()?);
        Some((end - start, move |index: usize| new[index] - old[index]))
    }
}
