//! Packing events into the groups of one unit of a PMU.
//!
//! The kernel schedules a group whole or not at all. While it is being filled, a group is a bin.

use super::Feed;
use crate::hardware::catalog::profile::Source;
use crate::os::counters::Encoding;

/// The kernel refuses a group whose read would exceed 16 KiB; this stays far below.
const MAX_EVENTS: usize = 128;
/// The bin that is filled first, and that holds all events unless the unit multiplexes.
const MAIN_BIN: usize = 0;

/// An event, with the number of programmable counters that it occupies.
#[derive(Clone, Copy, PartialEq)]
pub struct SizedEvent {
    pub encoding: Encoding,
    pub counters: u32,
}

/// Where an event was put.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub bin: usize,
    /// Its index among the bin's events, and so among the values that the group reads.
    pub index: usize,
}

/// The events of one future group, and the series that they feed.
#[derive(Clone, Debug, Default)]
pub struct Bin {
    pub events: Vec<Encoding>,
    /// The programmable counters that its events occupy.
    pub counters: u32,
    pub feeds: Vec<Feed>,
    /// Whether it belongs to one source with `own_group`, so that nothing else may join it.
    pub closed: bool,
}

/// The bins of one unit.
#[derive(Clone, Debug)]
pub struct Layout {
    pub bins: Vec<Bin>,
    /// The programmable counters that we may use.
    pub capacity: u32,
    /// The programmable counters that the unit has beside the watchdog's. This is more than
    /// `capacity` while another program holds some.
    pub all_counters: u32,
    /// How many of them free-running events have replaced. These are left to other programs.
    pub freed: u32,
    /// Whether the profile made the unit multiplex without the config asking for it. Any further
    /// event would then take time from what must be counted.
    pub multiplexed_by_profile: bool,
}

/// The programmable counters that some distinct events occupy together.
pub fn total_counters(events: &[SizedEvent]) -> u32 {
    events.iter().map(|event| event.counters).sum()
}

impl Bin {
    /// The counters that these events would add. An event that is already here is shared.
    fn extra_counters(&self, events: &[SizedEvent]) -> u32 {
        let new = events.iter().filter(|event| !self.events.contains(&event.encoding));
        new.map(|event| event.counters).sum()
    }

    fn has_room_for(&self, events: &[SizedEvent], capacity: u32) -> bool {
        !self.closed
            && self.counters + self.extra_counters(events) <= capacity
            && self.events.len() < MAX_EVENTS
    }

    /// Adds an event unless it is already here, and returns its index.
    fn add(&mut self, event: SizedEvent) -> usize {
        if let Some(index) = self.events.iter().position(|present| *present == event.encoding) {
            return index;
        }
        self.events.push(event.encoding);
        self.counters += event.counters;
        self.events.len() - 1
    }
}

impl Layout {
    /// Starts the layout of a unit on which we may use `capacity` of `all_counters`.
    pub fn new(capacity: u32, all_counters: u32) -> Layout {
        let bins = vec![Bin::default()];
        Layout { bins, capacity, all_counters, freed: 0, multiplexed_by_profile: false }
    }

    fn used_counters(&self) -> u32 {
        self.bins.iter().map(|bin| bin.counters).sum()
    }

    /// The counters that other programs are left with.
    pub fn free(&self) -> u32 {
        self.all_counters.saturating_sub(self.used_counters())
    }

    /// The counters that a source's distinct events would add.
    pub fn extra_counters(&self, events: &[SizedEvent], source: &Source) -> u32 {
        if source.own_group {
            total_counters(events)
        } else {
            self.bins[MAIN_BIN].extra_counters(events)
        }
    }

    /// Whether the groups need more counters than the unit has. The kernel then rotates all of
    /// them, even one that has only fixed counters.
    pub fn is_multiplexed(&self) -> bool {
        self.used_counters() > self.capacity
    }

    /// Whether a source's distinct events can be added without making the unit multiplex any more,
    /// and without taking freed counters that are not meant for them.
    pub fn fits(&self, events: &[SizedEvent], source: &Source) -> bool {
        let extra = self.extra_counters(events, source);
        let kept_free = if source.takes_freed_counters { 0 } else { self.freed };
        let usable = self.capacity.min(self.all_counters.saturating_sub(kept_free));
        // Bins that overflowed because the config asked for them are not counted, so that enabling
        // one measurement does not push the default ones out of the main group.
        let mut occupied = 0;
        for (index, bin) in self.bins.iter().enumerate() {
            if index == MAIN_BIN || bin.closed || self.multiplexed_by_profile {
                occupied += bin.counters;
            }
        }
        extra == 0 || occupied + extra <= usable
    }

    /// Adds distinct events, none larger than the unit, and returns where each was put.
    pub fn add(&mut self, events: &[SizedEvent], source: &Source) -> Vec<Position> {
        let first_bin = if source.own_group {
            self.bins.len()
        } else if self.fits(events, source) || self.bins[MAIN_BIN].events.is_empty() {
            MAIN_BIN
        } else {
            // What does not fit the main group whole stays out of it, which leaves room there.
            MAIN_BIN + 1
        };
        // The events of one source stay together if they can, so that their ratio is exact.
        let together = total_counters(events) <= self.capacity;
        let batch_size = if together { events.len().max(1) } else { 1 };

        let mut positions = Vec::new();
        for batch in events.chunks(batch_size) {
            let bin = self.bin_for(batch, first_bin);
            for &event in batch {
                positions.push(Position { bin, index: self.bins[bin].add(event) });
            }
        }
        if source.own_group {
            for bin in &mut self.bins[first_bin..] {
                bin.closed = true;
            }
        }
        positions
    }

    /// Returns the first bin from `first_bin` on with room for these events, or else a new one.
    fn bin_for(&mut self, events: &[SizedEvent], first_bin: usize) -> usize {
        for index in first_bin..self.bins.len() {
            if self.bins[index].has_room_for(events, self.capacity) {
                return index;
            }
        }
        self.bins.push(Bin::default());
        self.bins.len() - 1
    }
}
