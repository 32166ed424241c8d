//! Collecting the chosen sources' events into groups, and naming the series that they feed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidate::{Counted, Unit};
use super::layout::{Layout, Load};
use super::{Device, Feed, Group, Input, PmuGroup, Refusals, Request, SourceId};
use crate::config::Detail;
use crate::hardware::catalog::profile::{Counters, Scope, Source, entry_for};
use crate::hardware::host::inventory::Inventory;
use crate::hardware::host::{Cpu, Pmu};
use crate::model::{Family, Series};

const USUAL_COUNTERS: u32 = 4;

pub struct Room {
    pub without_multiplexing: bool,
    pub at_all: bool,
    /// The unit's groups take turns even without these events.
    pub already_multiplexed: bool,
}

pub struct Groups<'a> {
    request: Request<'a>,
    refusals: &'a Refusals,
    /// By CPU and PMU name.
    layouts: BTreeMap<(u32, &'a str), (&'a Pmu, &'a Cpu, Layout)>,
    meters: Vec<Group>,
    proc_stat: (Vec<u32>, Vec<Feed>),
    /// So that hundreds of CPUs share one copy of their socket's series.
    series: BTreeSet<Arc<Series>>,
}

impl<'a> Groups<'a> {
    pub fn new(request: Request<'a>, refusals: &'a Refusals) -> Groups<'a> {
        let (layouts, meters, proc_stat, series) = Default::default();
        Groups { request, refusals, layouts, meters, proc_stat, series }
    }

    pub fn is_programmable(&self, pmu: &Pmu) -> bool {
        entry_for(&self.request.profile.counters, pmu) != Some(Counters::FreeRunning)
    }

    fn empty_layout(&self, pmu: &Pmu, cpu: &Cpu) -> Layout {
        let Request { host, profile, .. } = self.request;
        let mut counters = match entry_for(&profile.counters, pmu) {
            Some(Counters::Programmable(counters)) => counters,
            _ => USUAL_COUNTERS,
        };
        if pmu.name == "cpu" {
            // Some Intel cores have twice as many with SMT off.
            counters = counters.max(Inventory::of(&host.cpuid).core.unwrap_or(0));
        }
        counters -= u32::from(pmu.is_core() && host.nmi_watchdog);
        let free = self.refusals.free_counters.get(&(pmu.name.clone(), cpu.socket));
        Layout::new(free.map_or(counters, |&free| free.min(counters)))
    }

    /// The distinct events among some terms.
    fn loads(&self, pmu: &Pmu, counted: &[Counted]) -> Vec<Load> {
        let mut loads: Vec<Load> = Vec::new();
        for Counted { term, encoding, .. } in counted {
            if let Some(event) = encoding.filter(|event| loads.iter().all(|load| load.0 != *event))
            {
                loads.push((
                    event,
                    if self.is_programmable(pmu) { term.counters.into() } else { 0 },
                ));
            }
        }
        loads
    }

    /// How well `counted` fits on a unit that must keep room for the events of `reserved`.
    pub fn room(
        &self,
        pmu: &Pmu,
        cpu: &Cpu,
        counted: &[Counted],
        reserved: &[Counted],
        own_group: bool,
    ) -> Room {
        let loads = self.loads(pmu, counted);
        let mut with_reserved = self.loads(pmu, reserved);
        with_reserved.retain(|load| !loads.contains(load));
        with_reserved.extend(&loads);
        let sizes = loads.iter().map(|&(_, counters)| counters);
        // A group of its own stays whole, because its series may be differences of its events.
        let indivisible = if own_group { sizes.sum() } else { sizes.max().unwrap_or(0) };
        let judge = |layout: &Layout| Room {
            without_multiplexing: layout.fits(&with_reserved, own_group),
            at_all: indivisible <= layout.capacity,
            already_multiplexed: layout.is_multiplexed(),
        };
        match self.layouts.get(&(cpu.id, pmu.name.as_str())) {
            Some((_, _, layout)) => judge(layout),
            None => judge(&self.empty_layout(pmu, cpu)),
        }
    }

    /// Adds a source's terms on one unit, whose part in the socket's coverage is `share`.
    pub fn place(
        &mut self,
        id: &SourceId,
        family: Family,
        source: &Source,
        unit: Unit<'a>,
        counted: &[Counted],
        share: f64,
    ) {
        let (loads, places) = match unit {
            Unit::Pmu(pmu, cpu) => {
                let (loads, empty) = (self.loads(pmu, counted), self.empty_layout(pmu, cpu));
                let (.., layout) =
                    self.layouts.entry((cpu.id, &pmu.name)).or_insert((pmu, cpu, empty));
                layout.crowded |= source.multiplex && !layout.fits(&loads, source.own_group);
                let places = layout.add(&loads, source.own_group);
                (loads, places)
            }
            Unit::Meter(_) => (Vec::new(), vec![(0, 0)]),
            Unit::ProcStat(_) => (Vec::new(), vec![(0, self.proc_stat.0.len())]),
        };
        let cpu = match unit {
            Unit::Pmu(_, cpu) if source.scope == Scope::Core => Some(cpu),
            _ => unit.own_cpu(),
        };

        let mut feeds: Vec<(usize, Feed)> = Vec::new();
        for Counted { term, encoding, weight } in counted {
            let nth = loads.iter().position(|(event, _)| Some(*event) == *encoding);
            let (bin, place) = places.get(nth.unwrap_or(0)).copied().unwrap_or_default();
            let input = if term.is_elapsed() { Input::Elapsed } else { Input::Value(place) };
            let series = self.series(
                term.into.unwrap_or(family),
                id.socket,
                cpu,
                source,
                unit,
                &term.labels,
            );
            match feeds.iter_mut().find(|(at, feed)| *at == bin && feed.series == series) {
                Some((_, feed)) => feed.weights.push((input, *weight)),
                None => {
                    let (source, weights) = (id.clone(), vec![(input, *weight)]);
                    feeds.push((
                        bin,
                        Feed { source, series, cpu: cpu.map(|cpu| cpu.id), weights, share },
                    ));
                }
            }
        }

        let share = share / feeds.len() as f64;
        let feeds = feeds.into_iter().map(|(bin, feed)| (bin, Feed { share, ..feed }));
        match unit {
            Unit::Pmu(pmu, cpu) => {
                if let Some((.., layout)) = self.layouts.get_mut(&(cpu.id, pmu.name.as_str())) {
                    feeds.for_each(|(bin, feed)| layout.bins[bin].feeds.push(feed));
                }
            }
            Unit::Meter(meter) => {
                let feeds = feeds.map(|(_, feed)| feed).collect();
                self.meters.push(Group {
                    device: Device::Meter(meter.clone()),
                    feeds,
                    multiplexed: false,
                });
            }
            Unit::ProcStat(cpu) => {
                self.proc_stat.0.push(cpu.id);
                self.proc_stat.1.extend(feeds.map(|(_, feed)| feed));
            }
        }
    }

    fn series(
        &mut self,
        family: Family,
        socket: u32,
        cpu: Option<&Cpu>,
        source: &Source,
        unit: Unit,
        own_labels: &BTreeMap<String, String>,
    ) -> Arc<Series> {
        let mut labels = vec![("socket", socket.to_string())];
        labels.extend(["source", "pmu"].map(|label| (label, source.pmu[0].clone())));
        labels.extend(cpu.and_then(|cpu| match self.request.config.detail {
            Detail::Socket => None,
            Detail::L3 => Some(("l3", cpu.l3.to_string())),
            Detail::Cpu => Some(("cpu", cpu.id.to_string())),
        }));
        labels.extend(own_labels.iter().map(|(label, value)| match unit {
            // A custom event's name is its user's text, not a template.
            Unit::Pmu(pmu, _) if family != Family::Events => {
                (label.as_str(), value.replace("{unit}", &pmu.number().to_string()))
            }
            _ => (label.as_str(), value.clone()),
        }));
        let labels: Vec<_> = labels.iter().map(|(label, value)| (*label, value.as_str())).collect();
        let series = Series::new(family, &labels);
        self.series.get(&series).cloned().unwrap_or_else(|| {
            self.series.insert(series.clone());
            series
        })
    }

    /// With `by_cgroup`, each CPU's main core group samples cgroup switches, or else its software
    /// group does.
    pub fn finish(mut self, by_cgroup: bool) -> Vec<Group> {
        let mut layouts: Vec<_> = std::mem::take(&mut self.layouts).into_values().collect();
        layouts.retain(|(pmu, ..)| !(self.request.paused && self.is_programmable(pmu)));
        layouts.sort_by_key(|(pmu, cpu, _)| (cpu.id, !pmu.is_core()));
        let mut sampled = BTreeSet::new();
        let mut groups = Vec::new();
        for (pmu, cpu, layout) in layouts {
            let can_sample = by_cgroup && (pmu.is_core() || pmu.name == "software");
            let multiplexed = layout.is_multiplexed();
            for bin in layout.bins.into_iter().filter(|bin| !bin.events.is_empty()) {
                let device = Device::Pmu(PmuGroup {
                    pmu: pmu.name.clone(),
                    socket: cpu.socket,
                    cpu: cpu.id,
                    per_cpu: Unit::Pmu(pmu, cpu).own_cpu().is_some(),
                    events: bin.events,
                    counters: bin.counters,
                    by_cgroup: can_sample && !bin.closed && sampled.insert(cpu.id),
                });
                groups.push(Group { device, feeds: bin.feeds, multiplexed });
            }
        }
        groups.append(&mut self.meters);
        let (cpus, feeds) = self.proc_stat;
        groups.extend((!cpus.is_empty()).then_some(Group {
            device: Device::ProcStat(cpus),
            feeds,
            multiplexed: false,
        }));
        groups
    }
}
