//! From the raw readings of a plan's groups to deltas and statuses. It does no I/O.

mod channels;
mod group;
mod movement;
pub mod slices;
#[cfg(test)]
mod tests;
pub mod tracker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Report;
use crate::hardware::plan::{Device, Feed, Group, Outcome, SourceId};
use crate::model::{Cause, Coverage, Delta, Status};
use channels::{ChannelCounts, Channels};
use group::{OpenGroup, Output, PendingDelta, meter_of};
use movement::Movement;
use tracker::{Health, Readout, Step, Tracker};

/// A read that takes longer than this has failed.
pub const LONGEST_READ: Duration = Duration::from_secs(3);
/// What the status then says.
pub const NEVER_RETURNS: &str = "reading it does not return";

/// Tells one open group of a source from all others.
pub type GroupId = u64;

/// The groups that one source has open.
#[derive(Default)]
pub struct OpenGroups {
    groups: BTreeMap<GroupId, OpenGroup>,
    next_id: GroupId,
    movements: Vec<Movement>,
    /// What the plan expects to work.
    outcomes: Vec<PlannedOutcome>,
    /// The deltas that the next report takes.
    deltas: Vec<PendingDelta>,
    /// Whether something that was counting has stopped since the last report.
    has_stopped: bool,
}

/// A measurement that the plan takes on one socket, from one source.
struct PlannedOutcome {
    id: SourceId,
    label: Arc<str>,
}

/// What the groups of one outcome are doing.
#[derive(Clone, Default)]
struct Condition {
    some_count: bool,
    trouble: Option<Cause>,
}

impl OpenGroups {
    /// Takes a new plan's word on what is measured. Every group must then be given its feeds.
    pub fn expect(&mut self, outcomes: &[Outcome]) {
        self.outcomes.clear();
        for outcome in outcomes.iter().filter(|outcome| outcome.is_ok()) {
            let measurement = Arc::clone(&outcome.measurement);
            let id = SourceId { measurement, socket: outcome.socket, rank: outcome.rank };
            self.outcomes.push(PlannedOutcome { id, label: outcome.source.as_str().into() });
        }
    }

    /// Starts to follow a group that takes `turns` with others. The time from `since` to its first
    /// reading counts as missed.
    pub fn add(&mut self, planned: &Group, turns: u32, since: Option<Instant>) -> GroupId {
        let id = self.next_id;
        self.next_id += 1;
        let group = OpenGroup {
            device: planned.device.clone(),
            tracker: Tracker::new(since),
            outputs: Vec::new(),
            turns,
            has_reported: false,
            is_overdue: false,
            channels: Channels::default(),
        };
        self.groups.insert(id, group);
        self.keep(id, planned, turns);
        id
    }

    /// Gives a group that stays open the feeds that the new plan has for it.
    pub fn keep(&mut self, id: GroupId, planned: &Group, turns: u32) {
        let Some(mut group) = self.groups.remove(&id) else { return };
        let old_outputs = std::mem::take(&mut group.outputs);
        for feed in &planned.feeds {
            let meter = meter_of(feed, &group.device);
            // A meter that stays the same keeps its identity, and with that its recent rate.
            let same = old_outputs
                .iter()
                .find(|old| *old.meter == meter && old.feed.weights == feed.weights);
            group.outputs.push(Output {
                feed: feed.clone(),
                meter: same.map_or_else(|| Arc::new(meter), |old| Arc::clone(&old.meter)),
                movement: self.find_or_add_movement(feed),
                outcome: self.outcomes.iter().position(|outcome| outcome.id == feed.source),
            });
        }
        group.turns = turns;
        group.channels.follow(&planned.feeds);
        self.groups.insert(id, group);
    }

    fn find_or_add_movement(&mut self, feed: &Feed) -> usize {
        let SourceId { measurement, socket, .. } = &feed.source;
        for (index, movement) in self.movements.iter().enumerate() {
            if movement.socket == *socket && movement.measurement == *measurement {
                return index;
            }
        }
        self.movements.push(Movement::new(measurement, *socket));
        self.movements.len() - 1
    }

    /// Stops following a group. Its time since its last reading counts as missed.
    pub fn remove(&mut self, id: GroupId, now: Instant) {
        self.take_step(id, false, |tracker| Some(tracker.miss(now)));
        self.groups.remove(&id);
    }

    /// Takes one read of a group.
    pub fn record(&mut self, id: GroupId, readout: Readout) {
        self.take_step(id, readout.timing.is_local, |tracker| tracker.advance(readout));
    }

    /// Notes that a group cannot be opened or read.
    pub fn fail(&mut self, id: GroupId, why: String, now: Instant) {
        self.take_step(id, false, |tracker| Some(tracker.fail(why, now)));
    }

    /// Notes that a group's reader does not answer. That holds until its next reading.
    pub fn mark_overdue(&mut self, id: GroupId) {
        if let Some(group) = self.groups.get_mut(&id) {
            group.is_overdue = true;
        }
    }

    fn take_step(
        &mut self,
        id: GroupId,
        is_local: bool,
        make_step: impl FnOnce(&mut Tracker) -> Option<Step>,
    ) {
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.is_overdue = false;
        let was_counting = group.tracker.health == Health::Counting;
        let Some(step) = make_step(&mut group.tracker) else { return };
        group.add_deltas(step, is_local, &mut self.movements, &mut self.deltas);
        self.has_stopped |=
            was_counting && matches!(group.tracker.health, Health::Starved | Health::Failed(_));
    }

    /// The ids of all groups.
    pub fn ids(&self) -> Vec<GroupId> {
        self.groups.keys().copied().collect()
    }

    /// The groups that need not be opened again, by their ids.
    pub fn usable(&self) -> Vec<(GroupId, &Device)> {
        let mut usable = Vec::new();
        for (id, group) in &self.groups {
            match &group.tracker.health {
                Health::Failed(why) => tracing::trace!(why, "a group has failed"),
                _ => usable.push((*id, &group.device)),
            }
        }
        usable
    }

    /// The groups that are counting, and so need no trial.
    pub fn proven(&self) -> Vec<Device> {
        let sound = self.groups.values().filter(|group| group.is_sound(&self.movements));
        sound.map(|group| group.device.clone()).collect()
    }

    /// Reports all that was recorded since the last call, with a delta for every meter.
    pub fn report(&mut self, now: Instant, report: &mut Report) {
        for movement in &mut self.movements {
            self.has_stopped |= movement.finish_refresh();
        }
        for PendingDelta { mut delta, movement } in self.deltas.drain(..) {
            if self.movements[movement].is_still() {
                delta = Delta::without_amount(&delta.meter, delta.coverage.keeping(0.0));
            }
            report.deltas.push(delta);
        }
        let mut channels = ChannelCounts::default();
        for group in self.groups.values_mut() {
            channels.add(
                &group.channels,
                group.tracker.health == Health::Counting && !group.is_overdue,
            );
            if !std::mem::take(&mut group.has_reported) {
                let coverage = match group.tracker.health {
                    Health::Failed(_) => group.tracker.miss(now).coverage,
                    _ => Coverage::default(),
                };
                for output in &group.outputs {
                    report.deltas.push(Delta::without_amount(&output.meter, coverage));
                }
            }
            report.has_fault |= !group.is_sound(&self.movements);
        }
        report.has_stopped |= std::mem::take(&mut self.has_stopped);
        channels.report(&mut report.gauges);
        self.report_statuses(&mut report.statuses);
    }

    /// A measurement of which some units count and others do not has a status for both.
    fn report_statuses(&self, statuses: &mut Vec<Status>) {
        let mut conditions = vec![Condition::default(); self.outcomes.len()];
        for group in self.groups.values() {
            for output in &group.outputs {
                let Some(index) = output.outcome else { continue };
                let condition = &mut conditions[index];
                match group.trouble(output, &self.movements) {
                    Some(cause) => _ = condition.trouble.get_or_insert(cause),
                    None => condition.some_count = true,
                }
            }
        }
        for (outcome, Condition { some_count, trouble }) in self.outcomes.iter().zip(conditions) {
            for cause in [some_count.then(Cause::ok), trouble].into_iter().flatten() {
                let measurement = Arc::clone(&outcome.id.measurement);
                statuses.push(Status { measurement, source: Arc::clone(&outcome.label), cause });
            }
        }
    }
}
