//! Turning one group's raw readings into what it counted, and over which time.

use std::io;
use std::time::{Duration, Instant};

use super::slices::Slices;
use crate::model::Coverage;
use crate::os::counters::Reading;

/// Less running time than this says too little about the rest to be scaled up.
const LEAST_RUNNING: Duration = Duration::from_millis(10);
const LEAST_RUNNING_SHARE: f64 = 0.02;
/// After waiting this long for enough running time, the time counts as missed.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// The counters' clock and ours may differ by this much over a short time.
const CLOCK_SLACK: Duration = Duration::from_millis(2);

/// The read happened between these two moments, since a reader can be held up at any point.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub before: Instant,
    pub after: Instant,
    /// Whether the reader was running on the group's own CPU.
    pub is_local: bool,
}

/// One read of a group.
pub struct Readout<'a> {
    pub timing: Timing,
    pub reading: Result<&'a Reading, &'a io::Error>,
    /// What was counted since the last readout, by who was on the CPU.
    pub slices: &'a Slices,
}

/// How a group is doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Nothing is known yet.
    New,
    Counting,
    /// It gets too little time on the counters.
    Starved,
    /// The kernel has no figure for it at present, as resctrl says of a monitor without a counter.
    Unavailable,
    /// It must be opened again, for this reason.
    Failed(String),
}

/// The time between two readings. The counts are in the tracker.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub coverage: Coverage,
    /// What the raw counts were multiplied by, or `None` if the step has no counts.
    pub scale: Option<f64>,
}

/// Follows one open group.
pub struct Tracker {
    pub health: Health,
    /// What the last step counted, already scaled.
    pub values: Vec<f64>,
    /// Who caused the last step's counts.
    pub slices: Slices,
    /// The slices of readouts that no step has taken yet.
    waiting_slices: Slices,
    /// Time is accounted for up to here. Without it, time starts at the first reading.
    settled: Option<Instant>,
    /// By how much `settled` may lie after the moment at which the baseline was really read.
    uncertainty: Duration,
    baseline: Option<Reading>,
    last_fall: Option<Fall>,
}

/// A count that fell. If it rises by as much in one step, it was misread and not reset.
#[derive(Clone, Copy)]
struct Fall {
    index: usize,
    size: u64,
}

impl Tracker {
    /// The time from `since` to the first reading counts as missed.
    pub fn new(since: Option<Instant>) -> Tracker {
        Tracker {
            health: Health::New,
            values: Vec::new(),
            slices: Slices::default(),
            waiting_slices: Slices::default(),
            settled: since,
            uncertainty: Duration::ZERO,
            baseline: None,
            last_fall: None,
        }
    }

    /// Takes a readout. While there is too little to go by it returns `None`, and the counts come
    /// with a later step.
    pub fn advance(&mut self, Readout { timing, reading, slices }: Readout) -> Option<Step> {
        self.waiting_slices.extend(slices);
        let reading = match reading {
            Ok(reading) => reading,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                (self.health, self.baseline) = (Health::Unavailable, None);
                return Some(self.miss(timing.after));
            }
            Err(error) => return Some(self.fail(error.to_string(), timing.after)),
        };
        if self.falls_or_rebounds(reading) {
            self.baseline = None;
        }
        let Some(old) = self.baseline.as_ref().filter(|old| has_risen(old, reading)) else {
            self.baseline = Some(reading.clone());
            self.uncertainty = timing.after - timing.before;
            return Some(self.miss(timing.after));
        };

        let settled = self.settled.unwrap_or(timing.before);
        let enabled = Duration::from_nanos(reading.enabled - old.enabled);
        let running = Duration::from_nanos(reading.running - old.running).min(enabled);
        let elapsed_at_least = timing.before.saturating_duration_since(settled);
        if enabled.is_zero() {
            // The kernel stops a group for good when its CPU goes offline, yet reads succeed.
            let why = "its clock stopped, as when a CPU goes offline";
            return (elapsed_at_least > CLOCK_SLACK).then(|| self.fail(why.into(), timing.after));
        }
        let share = running.div_duration_f64(enabled);
        let has_run_enough =
            running == enabled || (running >= LEAST_RUNNING && share >= LEAST_RUNNING_SHARE);
        if !has_run_enough && enabled.max(elapsed_at_least) < LONGEST_WAIT {
            return None;
        }
        // The interval in which a starved group returns is no sample of the time before that.
        let is_scaled = has_run_enough && (self.health != Health::Starved || running == enabled);
        self.health = if has_run_enough { Health::Counting } else { Health::Starved };

        let scale = if is_scaled { 1.0 / share } else { 1.0 };
        self.values.clear();
        for (new, old) in reading.values.iter().zip(&old.values) {
            self.values.push((new - old) as f64 * scale);
        }
        self.baseline = Some(reading.clone());
        std::mem::swap(&mut self.slices, &mut self.waiting_slices);
        self.waiting_slices.clear();

        // The counters' own clock says best when the read happened, as far as ours allows.
        let read_at = (settled + enabled).clamp(timing.before, timing.after + self.uncertainty);
        let seconds = self.settle(read_at);
        let rest = seconds * (1.0 - share);
        let mut coverage = Coverage::counted(seconds * share);
        *(if is_scaled { &mut coverage.scaled } else { &mut coverage.missed }) = rest;
        // Some kernels' clock loses time while another program counts per cgroup, though no count
        // is lost. But a lone event, which cannot dissolve, shows only so that it stopped midway.
        if self.values.len() == 1 && enabled + CLOCK_SLACK < elapsed_at_least.mul_f64(0.8) {
            coverage = coverage.keeping(enabled.div_duration_f64(elapsed_at_least));
        }
        Some(Step { coverage, scale: Some(scale) })
    }

    /// Whether a count has fallen since the baseline, or has made up for its last fall at once.
    fn falls_or_rebounds(&mut self, reading: &Reading) -> bool {
        let Some(old) = &self.baseline else { return false };
        for (index, (&new, &old)) in reading.values.iter().zip(&old.values).enumerate() {
            if new < old {
                // A rebound from a fall smaller than an ordinary step could not be told from one.
                let usual = self.values.get(index).copied().unwrap_or(0.0);
                if (old - new) as f64 > usual {
                    self.last_fall = Some(Fall { index, size: old - new });
                }
                return true;
            }
            if self
                .last_fall
                .take_if(|fall| fall.index == index && new - old >= fall.size)
                .is_some()
            {
                return true;
            }
        }
        false
    }

    /// Notes that the group must be opened again, and gives up on the time until `now`.
    pub fn fail(&mut self, why: String, now: Instant) -> Step {
        self.health = Health::Failed(why);
        self.baseline = None;
        self.miss(now)
    }

    /// Gives up on the time until `now`.
    pub fn miss(&mut self, now: Instant) -> Step {
        self.waiting_slices.clear();
        Step { coverage: Coverage::missed(self.settle(now)), scale: None }
    }

    /// Returns the seconds until `now` that are not accounted for yet.
    fn settle(&mut self, now: Instant) -> f64 {
        let settled = self.settled.get_or_insert(now);
        let elapsed = now.saturating_duration_since(*settled);
        *settled += elapsed;
        elapsed.as_secs_f64()
    }
}

/// Whether no time has fallen. A group whose times have was reset, and its interval cannot be known.
fn has_risen(old: &Reading, new: &Reading) -> bool {
    new.enabled >= old.enabled && new.running >= old.running && new.values.len() == old.values.len()
}
