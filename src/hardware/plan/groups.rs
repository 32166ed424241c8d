//! Collecting the chosen sources' events into groups.

use std::collections::BTreeMap;

use super::candidate::{Candidate, EncodedTerm, Unit};
use super::feeds::{FeedBuilder, PlacedFeed, PlacedTerm};
use super::layout::{Layout, Position, SizedEvent, total_counters};
use super::{Device, Feed, Group, PmuGroup, Refusals, Request};
use crate::hardware::catalog::profile::{Counters, Source, entry_for};
use crate::hardware::host::Pmu;
use crate::hardware::host::inventory::Inventory;
use crate::model::Cpu;

/// The programmable counters of a PMU for which the profile gives no number.
const USUAL_COUNTERS: u32 = 4;

/// How well some events would fit on one unit.
pub struct Room {
    /// They fit beside what the unit counts already, and beside the freed counters.
    pub beside_the_rest: bool,
    /// They fit without multiplexing if they take every counter that is free.
    pub in_free_counters: bool,
    /// They take none of the counters that `measurements.spare_counters` asks for.
    pub leaves_spare_counters: bool,
    /// The unit has enough counters for them, if they may take turns.
    pub at_all: bool,
    /// The unit's groups take turns even without them.
    pub already_multiplexed: bool,
}

/// One unit of a PMU, and the events that it has been given.
struct UnitLayout<'a> {
    pmu: &'a Pmu,
    cpu: &'a Cpu,
    layout: Layout,
}

/// The groups of a plan, while sources are still being added to them.
pub struct Groups<'a> {
    request: Request<'a>,
    refusals: &'a Refusals,
    /// The units that have events, by CPU and PMU name.
    layouts: BTreeMap<(u32, &'a str), UnitLayout<'a>>,
    /// One group for each file meter.
    meters: Vec<Group>,
    /// The CPUs whose time comes from `/proc/stat`. One read serves them all, as one group.
    proc_stat_cpus: Vec<u32>,
    proc_stat_feeds: Vec<Feed>,
    feed_builder: FeedBuilder,
}

impl<'a> Groups<'a> {
    pub fn new(request: Request<'a>, refusals: &'a Refusals) -> Groups<'a> {
        Groups {
            request,
            refusals,
            layouts: BTreeMap::new(),
            meters: Vec::new(),
            proc_stat_cpus: Vec::new(),
            proc_stat_feeds: Vec::new(),
            feed_builder: FeedBuilder::new(request.config),
        }
    }

    /// Whether a PMU's events occupy counters that other programs may want.
    pub fn is_programmable(&self, pmu: &Pmu) -> bool {
        entry_for(&self.request.profile.counters, pmu) != Some(Counters::FreeRunning)
    }

    /// The layout with which each of a PMU's units on one socket starts.
    fn empty_layout(&self, pmu: &Pmu, socket: u32) -> Layout {
        let Request { host, profile, .. } = self.request;
        let mut counters = match entry_for(&profile.counters, pmu) {
            Some(Counters::Programmable(counters)) => counters,
            _ => USUAL_COUNTERS,
        };
        if pmu.name == "cpu" {
            // Some Intel cores have twice as many with SMT off.
            counters = counters.max(Inventory::of(&host.cpuid).core.unwrap_or(0));
        }
        if pmu.is_core() && host.nmi_watchdog {
            counters -= 1;
        }
        match self.refusals.free_counters.get(&(pmu.name.clone(), socket)) {
            Some(&free) => Layout::new(counters.min(free), counters),
            None => Layout::new(counters, counters),
        }
    }

    /// The fewest programmable counters that any CPU has left for other programs, or `None` if no
    /// CPU's counters are used.
    pub fn free_core_counters(&self) -> Option<u32> {
        let cores = self.layouts.values().filter(|unit| unit.pmu.is_core());
        cores.map(|unit| unit.layout.free()).min()
    }

    /// Returns the events of some terms, each only once.
    fn distinct_events<'t>(
        &self,
        pmu: &Pmu,
        terms: impl IntoIterator<Item = &'t EncodedTerm<'t>>,
    ) -> Vec<SizedEvent> {
        let programmable = self.is_programmable(pmu);
        let mut events: Vec<SizedEvent> = Vec::new();
        for encoded in terms {
            if let Some(encoding) = encoded.encoding
                && !events.iter().any(|event| event.encoding == encoding)
            {
                let needs_counters = programmable && encoded.term.from.is_none();
                let counters = if needs_counters { encoded.term.counters.into() } else { 0 };
                events.push(SizedEvent { encoding, counters });
            }
        }
        events
    }

    /// Says how well `terms` fit on a unit that must keep room for the `reserved` terms.
    pub fn room(
        &self,
        pmu: &Pmu,
        cpu: &Cpu,
        terms: &[EncodedTerm],
        reserved: &[EncodedTerm],
        source: &Source,
    ) -> Room {
        let layout = match self.layouts.get(&(cpu.id, pmu.name.as_str())) {
            Some(unit) => &unit.layout,
            None => &self.empty_layout(pmu, cpu.socket),
        };
        let events = self.distinct_events(pmu, terms);
        let with_reserved = self.distinct_events(pmu, terms.iter().chain(reserved));
        // A group of its own stays whole, because its series may be differences of its events.
        let needed_at_once = if source.own_group {
            total_counters(&events)
        } else {
            events.iter().map(|event| event.counters).max().unwrap_or(0)
        };
        let extra = layout.extra_counters(&with_reserved, source);
        let spare = self.request.config.measurements.spare_counters;
        let takes_core_counters = pmu.is_core() && extra > 0;
        Room {
            beside_the_rest: layout.fits(&with_reserved, source),
            in_free_counters: extra <= layout.free() && layout.capacity == layout.all_counters,
            leaves_spare_counters: !takes_core_counters
                || layout.free().saturating_sub(extra) >= spare.into(),
            at_all: needed_at_once <= layout.capacity,
            already_multiplexed: layout.is_multiplexed(),
        }
    }

    /// Adds a source's terms on one unit, whose part in the socket's coverage is `share`.
    pub fn place(
        &mut self,
        candidate: &Candidate,
        unit: Unit<'a>,
        terms: &[EncodedTerm],
        share: f64,
    ) {
        match unit {
            Unit::Pmu(pmu, cpu) => self.place_on_pmu(candidate, pmu, cpu, terms, share),
            Unit::Meter(meter) => {
                let feeds = self.feeds_of_file(candidate, unit, terms, 0, share);
                let device = Device::Meter(meter.clone());
                self.meters.push(Group { device, feeds, multiplexed: false });
            }
            Unit::ProcStat(cpu) => {
                let index = self.proc_stat_cpus.len();
                let feeds = self.feeds_of_file(candidate, unit, terms, index, share);
                self.proc_stat_cpus.push(cpu.id);
                self.proc_stat_feeds.extend(feeds);
            }
        }
    }

    fn place_on_pmu(
        &mut self,
        candidate: &Candidate,
        pmu: &'a Pmu,
        cpu: &'a Cpu,
        terms: &[EncodedTerm],
        share: f64,
    ) {
        let source = candidate.source;
        let events = self.distinct_events(pmu, terms);
        let empty = UnitLayout { pmu, cpu, layout: self.empty_layout(pmu, cpu.socket) };
        let layout = &mut self.layouts.entry((cpu.id, &pmu.name)).or_insert(empty).layout;
        if source.multiplex && !layout.fits(&events, source) {
            layout.multiplexed_by_profile = true;
        }
        let positions = layout.add(&events, source);
        for EncodedTerm { term, .. } in terms.iter().filter(|it| it.term.from.is_some()) {
            layout.freed += u32::from(term.counters);
        }

        let mut placed = Vec::new();
        for encoded in terms {
            // The time elapsed has no event. It is taken from the group of the source's first.
            let event = events.iter().position(|event| Some(event.encoding) == encoded.encoding);
            let position = positions.get(event.unwrap_or(0)).copied().unwrap_or_default();
            placed.push(PlacedTerm { encoded, position });
        }
        let unit = Unit::Pmu(pmu, cpu);
        for PlacedFeed { bin, feed } in self.feed_builder.build(candidate, unit, &placed, share) {
            layout.bins[bin].feeds.push(feed);
        }
    }

    /// Makes the feeds of a unit that is one value of a file, the one at `index` in its group.
    fn feeds_of_file(
        &mut self,
        candidate: &Candidate,
        unit: Unit,
        terms: &[EncodedTerm],
        index: usize,
        share: f64,
    ) -> Vec<Feed> {
        let position = Position { bin: 0, index };
        let placed: Vec<_> = terms.iter().map(|encoded| PlacedTerm { encoded, position }).collect();
        let feeds = self.feed_builder.build(candidate, unit, &placed, share);
        feeds.into_iter().map(|placed| placed.feed).collect()
    }

    /// The groups that are to be opened.
    pub fn finish(mut self) -> Vec<Group> {
        let mut layouts: Vec<_> = std::mem::take(&mut self.layouts).into_values().collect();
        layouts.retain(|unit| !(self.request.paused && self.is_programmable(unit.pmu)));
        layouts.sort_by_key(|unit| (unit.cpu.id, !unit.pmu.is_core()));
        let mut groups = Vec::new();
        for UnitLayout { pmu, cpu, layout } in layouts {
            let multiplexed = layout.is_multiplexed();
            for bin in layout.bins.into_iter().filter(|bin| !bin.events.is_empty()) {
                let device = Device::Pmu(PmuGroup {
                    pmu: pmu.name.clone(),
                    socket: cpu.socket,
                    cpu: cpu.id,
                    per_cpu: Unit::Pmu(pmu, cpu).own_cpu().is_some(),
                    events: bin.events,
                    counters: bin.counters,
                    ring_bytes: None,
                });
                groups.push(Group { device, feeds: bin.feeds, multiplexed });
            }
        }
        groups.append(&mut self.meters);
        if !self.proc_stat_cpus.is_empty() {
            let device = Device::ProcStat(self.proc_stat_cpus);
            groups.push(Group { device, feeds: self.proc_stat_feeds, multiplexed: false });
        }
        groups
    }
}
