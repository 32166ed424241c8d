//! One set of counters, and how the kernel multiplexes the groups that compete for it.

use std::collections::BTreeMap;

use super::unit::{EventId, Unit};
use super::world::World;

/// `PERF_COUNT_HW_CPU_CYCLES`, which the NMI watchdog counts.
const GENERIC_CYCLES: u64 = 0;

/// The counters that one unit has in one domain, such as a CPU or a socket.
pub struct Bank {
    /// The unit's position in [`World::units`].
    unit: usize,
    /// The open groups by id, which is also the order in which they were opened.
    groups: BTreeMap<u64, Competitor>,
    next_id: u64,
}

/// An open group, as the bank sees it. Times are in seconds.
struct Competitor {
    events: Vec<EventId>,
    /// The fraction of the time for which it has the counters at present.
    share: f64,
    /// When it got that share or was last read, whichever is later.
    share_since: f64,
    /// For how long it had the counters between its last read and `share_since`.
    earlier_seconds: f64,
    last_read: f64,
}

impl Competitor {
    fn seconds_since_read(&self, now: f64) -> f64 {
        self.earlier_seconds + self.share * (now - self.share_since)
    }
}

impl Bank {
    /// A bank with no open groups.
    pub fn new(unit: usize) -> Bank {
        Bank { unit, groups: BTreeMap::new(), next_id: 0 }
    }

    /// Opens a group, and returns its id.
    pub fn add(&mut self, world: &World, events: Vec<EventId>, now: f64) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        let group = Competitor {
            events,
            share: 0.0,
            share_since: now,
            earlier_seconds: 0.0,
            last_read: now,
        };
        self.groups.insert(id, group);
        self.reschedule(world, now);
        id
    }

    /// Closes a group, which leaves more time for the others.
    pub fn remove(&mut self, world: &World, id: u64, now: f64) {
        self.groups.remove(&id);
        self.reschedule(world, now);
    }

    /// The fraction of the time since the last call for which a group had the counters.
    pub fn take_share(&mut self, id: u64, now: f64) -> f64 {
        let Some(group) = self.groups.get_mut(&id) else { return 0.0 };
        let mut share = group.share;
        // Dividing only after a change keeps a share of 1 exact.
        if group.share_since > group.last_read {
            share = (group.seconds_since_read(now) / (now - group.last_read)).clamp(0.0, 1.0);
        }
        group.earlier_seconds = 0.0;
        group.share_since = now;
        group.last_read = now;
        share
    }

    fn reschedule(&mut self, world: &World, now: f64) {
        let unit = &world.units[self.unit];
        let mut pinned = Vec::new();
        if world.nmi_watchdog && unit.is_core() {
            pinned.push(unit.find_generic(GENERIC_CYCLES));
        }
        let groups: Vec<&[EventId]> = self.groups.values().map(|group| &group.events[..]).collect();
        let shares = shares(unit, &pinned, &groups);
        for (group, share) in self.groups.values_mut().zip(shares) {
            if share != group.share {
                group.earlier_seconds = group.seconds_since_read(now);
                group.share_since = now;
                group.share = share;
            }
        }
    }
}

/// Each group's share of the time. The kernel adds groups in order until one does not fit beside
/// the `pinned` events and the earlier groups, and at each tick it rotates the order.
fn shares(unit: &Unit, pinned: &[EventId], groups: &[&[EventId]]) -> Vec<f64> {
    if unit.is_dead() {
        return vec![0.0; groups.len()];
    }
    let mut turns = vec![0u32; groups.len()];
    for first in 0..groups.len() {
        let mut running = pinned.to_vec();
        for index in (first..groups.len()).chain(0..first) {
            running.extend(groups[index]);
            if !unit.fits(&running) {
                break;
            }
            turns[index] += 1;
        }
    }
    turns.iter().map(|turns| f64::from(*turns) / groups.len() as f64).collect()
}
