//! Choosing each measurement's source on each socket.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidate::{self, Counted, Unit};
use super::groups::Groups;
use super::{Cause, Outcome, Plan, Reason, Refusals, Request, SourceId};
use crate::config::event::CustomEvent;
use crate::hardware::catalog::profile::{Source, Term};
use crate::model::Family;
use crate::model::measurement::{
    CGROUP_SAMPLING, ESSENTIAL, MEASUREMENTS, MEMORY_ESTIMATE, MEMORY_FILLS, MEMORY_IO,
};

/// The `source` label where there is none to name.
const NO_SOURCE: &str = "none";

pub fn plan(request: Request, refusals: &Refusals) -> Plan {
    plan_without(request, refusals, &|_| None)
}

/// `refused` gives the cause for each measurement that must not be planned.
pub fn plan_without(
    request: Request,
    refusals: &Refusals,
    refused: &dyn Fn(&str) -> Option<Cause>,
) -> Plan {
    let Request { profile, config, host, .. } = request;
    let mut planner =
        Planner { request, refusals, groups: Groups::new(request, refusals), outcomes: Vec::new() };
    let accounting = !config.workloads.kinds.is_empty();
    for measurement in MEASUREMENTS.iter().filter(|m| accounting || m.name != MEMORY_FILLS) {
        let sources = profile.measurements.get(measurement.name).map_or(&[][..], Vec::as_slice);
        planner.measure(measurement.name, measurement.families[0], sources, refused);
    }
    for event in &config.events {
        let name = format!("{}/{}/", event.pmu, event.name);
        planner.measure(&name, Family::Events, &[custom_source(event)], refused);
    }
    let Planner { groups, mut outcomes, .. } = planner;
    let unsampled = refusals.cgroup_sampling.clone().or_else(|| refused(CGROUP_SAMPLING));
    let groups = groups.finish(accounting && unsampled.is_none());
    for socket in host.sockets().into_iter().filter(|_| accounting) {
        let mut on_socket = groups.iter().filter_map(|group| group.device.pmu_group());
        let cause = match on_socket.any(|group| group.by_cgroup && group.socket == socket) {
            true => Cause::ok(),
            false => unsampled
                .clone()
                .unwrap_or(Cause::new(Reason::Unsupported, "no CPU has a counter to sample")),
        };
        let (measurement, source) = (CGROUP_SAMPLING.into(), "software".to_owned());
        outcomes.push(Outcome { measurement, socket, source, rank: 0, cause, share: 0.0 });
    }
    Plan { groups, outcomes, constants: Vec::new() }
}

fn custom_source(CustomEvent { pmu, name, event }: &CustomEvent) -> Source {
    let labels = [("event".to_owned(), name.clone())].into();
    let term =
        Term { event: event.clone(), times: 1.0, scale: None, counters: 1, into: None, labels };
    Source { pmu: vec![pmu.clone()], multiplex: true, count: vec![term], ..Source::default() }
}

/// A unit with a source's terms. The units of one PMU share them.
type Encoded<'host, 'source> = (Unit<'host>, Arc<[Counted<'source>]>);

struct Planner<'a> {
    request: Request<'a>,
    refusals: &'a Refusals,
    groups: Groups<'a>,
    outcomes: Vec<Outcome>,
}

impl<'a> Planner<'a> {
    fn measure(
        &mut self,
        name: &str,
        family: Family,
        sources: &[Source],
        refused: &dyn Fn(&str) -> Option<Cause>,
    ) {
        let measurement: Arc<str> = name.into();
        if let ([], [problem, ..]) = (&self.request.host.cpus[..], &self.request.host.problems[..])
        {
            let id = SourceId { measurement: measurement.clone(), socket: 0, rank: 0 };
            self.report(&id, NO_SOURCE, Cause::new(Reason::Failed, problem), 0.0);
        }
        for socket in self.request.host.sockets() {
            let id = SourceId { measurement: measurement.clone(), socket, rank: 0 };
            let measured = |other: &Outcome| {
                other.is_for(MEMORY_IO, socket)
                    && matches!(other.cause.reason, Reason::Ok | Reason::Paused)
            };
            let cause = if self.request.config.measurements.disables(name) {
                Cause::new(Reason::Disabled, "the config disables it")
            } else if name == MEMORY_ESTIMATE && self.outcomes.iter().any(measured) {
                Cause::new(Reason::NotNeeded, "memory traffic is measured")
            } else if sources.is_empty() {
                let profile = &self.request.profile.name;
                Cause::new(
                    Reason::Unsupported,
                    format!("the {profile} profile has no source for it"),
                )
            } else {
                self.choose(id, family, sources, refused(name));
                continue;
            };
            self.report(&id, NO_SOURCE, cause, 1.0);
        }
    }

    /// Lets each source take the CPUs, or the whole socket, that no better one took.
    fn choose(&mut self, id: SourceId, family: Family, sources: &[Source], refused: Option<Cause>) {
        let all: BTreeSet<u32> = self.request.host.cpus_of(id.socket).map(|cpu| cpu.id).collect();
        let mut untaken = all.clone();
        let mut failure: Option<(usize, Cause)> = None;
        let by_choice = sources.iter().enumerate().map(|(rank, source)| {
            let opt_in = source.opt_in.as_deref().unwrap_or(&id.measurement);
            (rank, source.multiplex || self.request.config.measurements.enables(opt_in))
        });
        let essential = ESSENTIAL.contains(&&*id.measurement);
        let last_resort =
            (0..sources.len()).filter(|&rank| essential && sources[rank].opt_in.is_none());
        let attempts: Vec<_> = by_choice.chain(last_resort.map(|rank| (rank, true))).collect();

        for (rank, may_multiplex) in attempts {
            let (id, source) = (SourceId { rank, ..id.clone() }, &sources[rank]);
            let free = |unit: &Unit| match unit.own_cpu() {
                Some(cpu) => untaken.contains(&cpu.id),
                None => untaken.len() == all.len(),
            };
            let units =
                candidate::units(self.request.host, source, id.socket).and_then(|mut units| {
                    units.retain(free);
                    self.check(&id, family, source, units, may_multiplex)
                });
            match units.and_then(|units| refused.clone().map_or(Ok(units), Err)) {
                Ok(units) => {
                    let per_cpu = units.iter().all(|(unit, _)| unit.own_cpu().is_some());
                    let share = 1.0 / if per_cpu { all.len() } else { units.len() } as f64;
                    for (unit, _) in &units {
                        match unit.own_cpu() {
                            Some(cpu) => _ = untaken.remove(&cpu.id),
                            None => untaken.clear(),
                        }
                    }
                    self.take(&id, family, source, units, share);
                }
                // Of equal reasons the first source's is told, unless a later one needs less.
                Err(cause) => {
                    let better = |(_, told): &(usize, Cause)| {
                        cause.reason > told.reason
                            || (cause.reason == Reason::OptIn && told.reason == Reason::OptIn)
                    };
                    if failure.as_ref().is_none_or(better) {
                        failure = Some((rank, cause));
                    }
                }
            }
            if untaken.is_empty() {
                return;
            }
        }
        let share = untaken.len() as f64 / all.len() as f64;
        match failure {
            Some((rank, cause)) if share == 1.0 || cause.reason != Reason::Unsupported => {
                self.report(&SourceId { rank, ..id }, &sources[rank].pmu[0], cause, share);
            }
            _ => {
                let cause = Cause::new(Reason::Unsupported, "one type of core cannot count it");
                self.report(&id, NO_SOURCE, cause, share);
            }
        }
    }

    /// Encodes a source for each of its units. One unit that cannot have it fails them all, since
    /// a sum over the others would be too low.
    fn check<'s>(
        &self,
        id: &SourceId,
        family: Family,
        source: &'s Source,
        units: Vec<Unit<'a>>,
        may_multiplex: bool,
    ) -> Result<Vec<Encoded<'a, 's>>, Cause> {
        let mut checked: Vec<Encoded> = Vec::new();
        for unit in units {
            let counted = match (checked.last(), unit) {
                (Some((Unit::Pmu(last, _), counted)), Unit::Pmu(pmu, _))
                    if last.name == pmu.name =>
                {
                    counted.clone()
                }
                _ => candidate::encode(self.request.host, source, family, unit)?.into(),
            };
            if let Unit::Pmu(pmu, cpu) = unit {
                let reserved = self.reserved_for_fills(id, source, unit);
                let room = self.groups.room(pmu, cpu, &counted, &reserved, source.own_group);
                // Bills by scaled fills are much better than bills by cycles.
                let joins_rotation = *id.measurement == *MEMORY_FILLS && room.already_multiplexed;
                if !room.without_multiplexing && !may_multiplex && !joins_rotation {
                    let name = source.opt_in.as_deref().unwrap_or(&id.measurement);
                    return Err(Cause::new(
                        Reason::OptIn,
                        format!("{} would have to multiplex", pmu.kind()),
                    )
                    .remedy(format!("add {name} to measurements.enable")));
                }
                if let Some(cause) = self.refusals.pmus.get(&(pmu.name.clone(), id.socket)) {
                    return Err(cause.clone());
                }
                if !room.at_all {
                    return Err(Cause::starved());
                }
            }
            checked.push((unit, counted));
        }
        self.refusals.sources.get(id).cloned().map_or(Ok(checked), Err)
    }

    /// The events of memory fills on `unit`, if `source` must leave room for them.
    ///
    /// Bills need fills more than they need a finer split of a measurement. So a source with an
    /// `opt_in` name of its own, such as FLOPs by precision, gives way to a later, plainer one.
    fn reserved_for_fills(&self, id: &SourceId, source: &Source, unit: Unit) -> Vec<Counted<'a>> {
        let Request { host, profile, config, .. } = self.request;
        let wants_fills =
            !config.workloads.kinds.is_empty() && !config.measurements.disables(MEMORY_FILLS);
        let mut later_sources = profile.sources(&id.measurement).iter().skip(id.rank + 1);
        let can_give_way =
            source.opt_in.is_some() && later_sources.any(|later| later.opt_in.is_none());
        let Unit::Pmu(pmu, _) = unit else { return Vec::new() };
        if !wants_fills || !can_give_way {
            return Vec::new();
        }
        for (rank, fills) in profile.sources(MEMORY_FILLS).iter().enumerate() {
            let fills_id = SourceId { measurement: MEMORY_FILLS.into(), socket: id.socket, rank };
            if fills.pmu.iter().any(|name| pmu.answers_to(name))
                && !self.refusals.sources.contains_key(&fills_id)
                && let Ok(events) = candidate::encode(host, fills, Family::MemoryFills, unit)
            {
                return events;
            }
        }
        Vec::new()
    }

    fn take(
        &mut self,
        id: &SourceId,
        family: Family,
        source: &Source,
        units: Vec<Encoded<'a, '_>>,
        share: f64,
    ) {
        let Request { host, config, paused, .. } = self.request;
        for (unit, counted) in units {
            let cause = match unit {
                Unit::Pmu(_, cpu)
                    if host.isolated.contains(&cpu.id) && !config.sampling.read_isolated_cpus =>
                {
                    Cause::new(Reason::Isolated, "isolated CPUs are not read").remedy(
                        "set sampling.read_isolated_cpus, which interrupts them at every refresh",
                    )
                }
                Unit::Pmu(pmu, cpu) if paused && self.groups.is_programmable(pmu) => {
                    // Placed all the same, so that later measurements keep their reasons.
                    self.groups.place(id, family, source, Unit::Pmu(pmu, cpu), &counted, share);
                    Cause::new(Reason::Paused, "the counters are released")
                        .remedy("run `hwc-exporter resume`")
                }
                _ => {
                    self.groups.place(id, family, source, unit, &counted, share);
                    Cause::ok()
                }
            };
            self.report(id, &source.pmu[0], cause, share);
        }
    }

    fn report(&mut self, id: &SourceId, source: &str, cause: Cause, share: f64) {
        let SourceId { measurement, socket, rank } = id.clone();
        let recent = self.outcomes.iter_mut().rev().take_while(|o| o.is_for(&measurement, socket));
        match recent.into_iter().find(|outcome| outcome.rank == rank && outcome.cause == cause) {
            Some(outcome) => outcome.share += share,
            None => {
                let source = source.to_owned();
                self.outcomes.push(Outcome { measurement, socket, source, rank, cause, share });
            }
        }
    }
}
