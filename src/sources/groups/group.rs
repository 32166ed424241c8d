//! One open group of a plan, and the deltas that its steps become.

use std::sync::Arc;

use super::NEVER_RETURNS;
use super::channels::Channels;
use super::movement::Movement;
use super::tracker::{Health, Step, Tracker};
use crate::hardware::plan::{Device, Feed, Input};
use crate::model::{Cause, Delta, Family, Meter, Owner, OwnerPart, Reason, Scope};

/// A group that ran for less than this part of its turns has had its counters taken by someone else.
const LEAST_PART_OF_TURNS: f64 = 0.75;
/// The kernel rotates groups every few milliseconds, so their running times are no more exact.
const ROTATION_SECONDS: f64 = 0.01;

/// A group with all that is needed to make deltas of its readings.
pub struct OpenGroup {
    pub device: Device,
    pub tracker: Tracker,
    pub outputs: Vec<Output>,
    /// How many of the plan's groups take turns on its counters, itself included.
    pub turns: u32,
    /// Whether it has made deltas since the last report.
    pub has_reported: bool,
    /// Whether its reader has long failed to answer. Its counts may still arrive, whole.
    pub is_overdue: bool,
    pub channels: Channels,
}

/// One feed of a group, as a meter.
pub struct Output {
    pub feed: Feed,
    pub meter: Arc<Meter>,
    /// The index of its measurement's [`Movement`].
    pub movement: usize,
    /// The index of the plan's outcome that it belongs to.
    pub outcome: Option<usize>,
}

/// A delta that holds only if its measurement is found to move, once all units have been read.
pub struct PendingDelta {
    pub delta: Delta,
    /// The index of its measurement's [`Movement`].
    pub movement: usize,
}

/// The meter that a feed of this device stands for.
pub fn meter_of(feed: &Feed, device: &Device) -> Meter {
    let socket = feed.source.socket;
    let is_per_cpu = device.pmu_group().is_none_or(|group| group.per_cpu);
    let scope = match feed.cpu {
        Some(cpu) if is_per_cpu => Scope::Cpu { socket, cpu },
        Some(first_cpu) => Scope::Core { socket, first_cpu },
        None => Scope::Socket(socket),
    };
    let measurement = Arc::clone(&feed.source.measurement);
    Meter { series: Arc::clone(&feed.series), measurement, scope, share: feed.share }
}

impl OpenGroup {
    /// Makes a delta of the step for each feed. `is_local` says that the reader was on its CPU.
    pub fn add_deltas(
        &mut self,
        step: Step,
        is_local: bool,
        movements: &mut [Movement],
        deltas: &mut Vec<PendingDelta>,
    ) {
        self.has_reported = true;
        let Some(scale) = step.scale else {
            for output in &self.outputs {
                let delta = Delta::without_amount(&output.meter, step.coverage);
                deltas.push(PendingDelta { delta, movement: output.movement });
            }
            return;
        };
        self.channels.note(&self.tracker.values, step.coverage.counted);
        // A reader on the group's own CPU has itself used cycles, so none means a dead group.
        let is_dead = is_local
            && self.outputs.iter().any(|Output { feed, .. }| {
                feed.series.family == Family::Cycles && !self.has_moved(feed)
            });
        // Free-running cycles prove nothing of the other counters, but the reader's arithmetic does.
        let counters_stand_still =
            is_local && step.coverage.scaled == 0.0 && self.flop_pmu_stands_still();
        for Output { feed, meter, movement, .. } in &self.outputs {
            let has_moved = self.has_moved(feed) && !counters_stand_still;
            movements[*movement].note(has_moved, feed.share * step.coverage.counted);
            let delta = if (is_dead || counters_stand_still) && !has_moved {
                Delta::without_amount(meter, step.coverage.keeping(0.0))
            } else {
                let amount = feed.amount(step.coverage.covered(), |at| self.tracker.values[at]);
                let by_owner = self.owner_parts(feed, step, amount / scale);
                Delta { meter: Arc::clone(meter), amount, coverage: step.coverage, by_owner }
            };
            deltas.push(PendingDelta { delta, movement: *movement });
        }
    }

    /// Whether the group mixes free-running events with FLOPs, and no event of the FLOPs' PMU moved.
    fn flop_pmu_stands_still(&self) -> bool {
        let Some(group) = self.device.pmu_group().filter(|it| it.mixes_pmus()) else {
            return false;
        };
        let mut feeds = self.outputs.iter().map(|output| &output.feed);
        let flops = feeds.find(|feed| feed.series.family == Family::Flops);
        let Some(&(Input::Value(index), _)) = flops.and_then(|feed| feed.weights.first()) else {
            return false;
        };
        let core_pmu = group.events[index].pmu_type;
        let mut counts = group.events.iter().zip(&self.tracker.values);
        counts.all(|(event, count)| event.pmu_type != core_pmu || *count == 0.0)
    }

    fn has_moved(&self, feed: &Feed) -> bool {
        feed.weights.iter().any(|(input, _)| match input {
            Input::Value(index) => self.tracker.values[*index] > 0.0,
            Input::Elapsed => false,
        })
    }

    /// Who caused a feed's counts, of which there were `raw_amount` before scaling.
    fn owner_parts(&self, feed: &Feed, step: Step, raw_amount: f64) -> Vec<OwnerPart> {
        let mut parts = Vec::new();
        for slice in self.tracker.slices.rows() {
            let seconds = slice.running as f64 / 1e9;
            let amount = feed.amount(seconds, |index| slice.values[index] as f64);
            parts.push(OwnerPart { owner: slice.owner, amount, seconds });
        }
        // Whoever took the counters may have done so only while it ran, so that the counts are no
        // fair sample of the CPU's time.
        let turn = step.coverage.total() / f64::from(self.turns);
        let seconds = step.coverage.counted;
        if parts.is_empty() && seconds + ROTATION_SECONDS < LEAST_PART_OF_TURNS * turn {
            parts.push(OwnerPart { owner: Owner::Unknown, amount: raw_amount, seconds });
        }
        parts
    }

    /// Why one of its feeds is not counting, if it is not.
    pub fn trouble(&self, output: &Output, movements: &[Movement]) -> Option<Cause> {
        match &self.tracker.health {
            Health::Failed(why) => Some(Cause::new(Reason::Failed, why)),
            _ if self.is_overdue => Some(Cause::new(Reason::Failed, NEVER_RETURNS)),
            Health::Starved => Some(Cause::starved()),
            Health::Unavailable => {
                Some(Cause::new(Reason::NotCounting, "the kernel calls a monitor unavailable"))
            }
            _ if movements[output.movement].is_still() => Some(Cause::not_counting()),
            Health::New | Health::Counting => None,
        }
    }

    /// Whether a new plan could do no better: it runs, and moves if it must.
    pub fn is_sound(&self, movements: &[Movement]) -> bool {
        matches!(self.tracker.health, Health::Counting | Health::New | Health::Unavailable)
            && !self.outputs.iter().any(|output| movements[output.movement].needs_trial())
    }
}
