//! Packing events into the groups of one unit of a PMU.

use super::Feed;
use crate::os::counters::Encoding;

/// An event and the programmable counters that it takes.
pub type Load = (Encoding, u32);

/// The kernel refuses a group whose read would exceed 16 KiB; this stays far below.
const MOST_EVENTS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Bin {
    pub events: Vec<Encoding>,
    pub counters: u32,
    pub feeds: Vec<Feed>,
    /// Nothing else may join it.
    pub closed: bool,
}

/// The first bin is the main group. The unit multiplexes once all bins exceed `capacity`.
#[derive(Clone, Debug)]
pub struct Layout {
    pub bins: Vec<Bin>,
    pub capacity: u32,
    /// It multiplexes unasked, so anything more would thin out what it must count.
    pub crowded: bool,
}

impl Bin {
    /// The counters that these events would add. An event already here is shared.
    fn extra(&self, loads: &[Load]) -> u32 {
        let new = loads.iter().filter(|(event, _)| !self.events.contains(event));
        new.map(|(_, counters)| counters).sum()
    }

    /// Returns the event's place in the group.
    fn add(&mut self, (event, counters): Load) -> usize {
        self.events.iter().position(|present| *present == event).unwrap_or_else(|| {
            self.events.push(event);
            self.counters += counters;
            self.events.len() - 1
        })
    }
}

impl Layout {
    pub fn new(capacity: u32) -> Layout {
        Layout { bins: vec![Bin::default()], capacity, crowded: false }
    }

    /// Whether the groups need more counters than the unit has. The kernel then rotates all of
    /// them, even one that has only fixed counters.
    pub fn is_multiplexed(&self) -> bool {
        self.bins.iter().map(|bin| bin.counters).sum::<u32>() > self.capacity
    }

    /// Whether these distinct events can be added without making the unit multiplex any more.
    pub fn fits(&self, loads: &[Load], own_group: bool) -> bool {
        let extra = if own_group { Bin::default().extra(loads) } else { self.bins[0].extra(loads) };
        let unshared = self
            .bins
            .iter()
            .enumerate()
            .filter(|(index, bin)| *index == 0 || bin.closed || self.crowded);
        extra == 0 || unshared.map(|(_, bin)| bin.counters).sum::<u32>() + extra <= self.capacity
    }

    /// Adds distinct events, none larger than the unit, and returns each one's bin and place.
    pub fn add(&mut self, loads: &[Load], own_group: bool) -> Vec<(usize, usize)> {
        // What does not fit the main group whole stays out of it, which leaves room there.
        let first = match own_group {
            true => self.bins.len(),
            false => usize::from(!self.fits(loads, false) && !self.bins[0].events.is_empty()),
        };
        let capacity = self.capacity;
        let takes = |bin: &Bin, loads: &[Load]| {
            !bin.closed
                && bin.counters + bin.extra(loads) <= capacity
                && bin.events.len() < MOST_EVENTS
        };
        // Events of one source stay together if they can, so that their ratio is exact.
        let together = loads.iter().map(|(_, counters)| counters).sum::<u32>() <= capacity;
        let mut places = Vec::new();
        for batch in loads.chunks(if together { loads.len().max(1) } else { 1 }) {
            let found = (first..self.bins.len()).find(|&index| takes(&self.bins[index], batch));
            let index = found.unwrap_or_else(|| {
                self.bins.push(Bin::default());
                self.bins.len() - 1
            });
            places.extend(batch.iter().map(|&load| (index, self.bins[index].add(load))));
        }
        self.bins.iter_mut().skip(first).for_each(|bin| bin.closed |= own_group);
        places
    }
}
