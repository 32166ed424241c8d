//! Choosing each measurement's source on each socket.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidate::{Candidate, EncodedTerm, Unit};
use super::groups::Groups;
use super::{Outcome, Plan, Refusals, Request, SourceId};
use crate::config::event::CustomEvent;
use crate::hardware::catalog::profile::{Source, Term};
use crate::hardware::host::Pmu;
use crate::model::measurement::{
    CGROUP_SAMPLING, ESSENTIAL, ESTIMATE_BESIDE_MEASURED, MEASUREMENTS, MEMORY_ESTIMATE,
    MEMORY_FILLS, MEMORY_IO,
};
use crate::model::{Cause, Cpu, Family, Reason};

/// The `source` label where there is none to name.
const NO_SOURCE: &str = "none";

/// Plans every measurement, whatever number of descriptors that takes.
pub fn plan(request: Request, refusals: &Refusals) -> Plan {
    plan_without(request, refusals, &|_| None)
}

/// Plans every measurement but those for whose name `refused` gives a cause.
pub fn plan_without(
    request: Request,
    refusals: &Refusals,
    refused: &dyn Fn(&str) -> Option<Cause>,
) -> Plan {
    let Request { profile, config, .. } = request;
    let mut planner =
        Planner { request, refusals, groups: Groups::new(request, refusals), outcomes: Vec::new() };
    let accounting = !config.workloads.kinds.is_empty();
    for measurement in MEASUREMENTS {
        if measurement.name == MEMORY_FILLS && !accounting {
            continue;
        }
        planner.plan_measurement(&Wanted {
            name: measurement.name.into(),
            family: measurement.families[0],
            sources: profile.sources(measurement.name),
            refused: refused(measurement.name),
        });
    }
    for event in &config.events {
        let name = format!("{}/{}/", event.pmu, event.name);
        planner.plan_measurement(&Wanted {
            name: name.as_str().into(),
            family: Family::Events,
            sources: &[custom_source(event)],
            refused: refused(&name),
        });
    }

    let Planner { groups, outcomes, .. } = planner;
    let free_counters = groups.free_core_counters();
    let mut plan = Plan { groups: groups.finish(), outcomes, constants: Vec::new(), free_counters };
    if accounting {
        super::sampling::add(&mut plan, request, refusals, refused(CGROUP_SAMPLING));
    }
    plan
}

/// Describes an event from the config as a source. It may multiplex, since the user asked for it.
fn custom_source(CustomEvent { pmu, name, event }: &CustomEvent) -> Source {
    let labels = [("event".to_owned(), name.clone())].into();
    let term = Term {
        event: event.clone(),
        from: None,
        times: 1.0,
        scalar: false,
        scale: None,
        counters: 1,
        into: None,
        labels,
    };
    Source { pmu: vec![pmu.clone()], multiplex: true, count: vec![term], ..Source::default() }
}

/// A measurement to plan.
struct Wanted<'s> {
    name: Arc<str>,
    /// The family that its terms count into, unless they name another.
    family: Family,
    /// Its sources, best first.
    sources: &'s [Source],
    /// Why it must be left out even where a source would work.
    refused: Option<Cause>,
}

impl<'s> Wanted<'s> {
    fn source_id(&self, socket: u32, rank: usize) -> SourceId {
        SourceId { measurement: self.name.clone(), socket, rank }
    }

    fn candidate(&self, socket: u32, rank: usize) -> Candidate<'s> {
        let id = self.source_id(socket, rank);
        Candidate { id, source: &self.sources[rank], family: self.family }
    }
}

/// One try of a measurement's source.
struct Attempt {
    rank: usize,
    may_multiplex: bool,
}

/// Why the source of some rank was not taken.
struct Failure {
    rank: usize,
    cause: Cause,
}

impl Failure {
    /// Whether the user should hear of this failure rather than of an earlier source's.
    ///
    /// Among equal reasons the best source's is told. `opt_in` is the exception, because a later
    /// source needs fewer counters.
    fn is_more_useful_than(&self, earlier: &Failure) -> bool {
        let (this, earlier) = (self.cause.reason, earlier.cause.reason);
        this > earlier || (this == Reason::OptIn && earlier == Reason::OptIn)
    }
}

/// A unit with a source's terms encoded for it. The units of one PMU share the terms.
struct EncodedUnit<'host, 's> {
    unit: Unit<'host>,
    terms: Arc<[EncodedTerm<'s>]>,
}

/// The CPUs of one socket for which a measurement has no source yet.
struct UncoveredCpus {
    cpus: BTreeSet<u32>,
    /// The number of all the socket's CPUs.
    total: usize,
}

impl UncoveredCpus {
    /// Whether a unit counts only for uncovered CPUs. An uncore unit counts for all of them.
    fn include(&self, unit: Unit) -> bool {
        match unit.own_cpu() {
            Some(cpu) => self.cpus.contains(&cpu.id),
            None => self.is_whole_socket(),
        }
    }

    fn cover(&mut self, unit: Unit) {
        match unit.own_cpu() {
            Some(cpu) => {
                self.cpus.remove(&cpu.id);
            }
            None => self.cpus.clear(),
        }
    }

    fn is_whole_socket(&self) -> bool {
        self.cpus.len() == self.total
    }
}

/// The state of planning: the groups and outcomes of the measurements so far.
struct Planner<'a> {
    request: Request<'a>,
    refusals: &'a Refusals,
    groups: Groups<'a>,
    outcomes: Vec<Outcome>,
}

impl<'a> Planner<'a> {
    fn plan_measurement(&mut self, wanted: &Wanted) {
        let host = self.request.host;
        // Without CPUs there is no socket to report on, but the status must still say why.
        if host.cpus.is_empty()
            && let Some(problem) = host.problems.first()
        {
            let cause = Cause::new(Reason::Failed, problem);
            self.report(&wanted.source_id(0, 0), NO_SOURCE, cause, 0.0);
        }
        for socket in host.sockets() {
            match self.cause_to_skip(wanted, socket) {
                Some(cause) => self.report(&wanted.source_id(socket, 0), NO_SOURCE, cause, 1.0),
                None => self.choose_sources(wanted, socket),
            }
        }
    }

    /// Says why none of a measurement's sources is even tried on a socket, if that is so.
    fn cause_to_skip(&self, wanted: &Wanted, socket: u32) -> Option<Cause> {
        if self.request.config.measurements.disables(&wanted.name) {
            Some(Cause::new(Reason::Disabled, "the config disables it"))
        } else if *wanted.name == *MEMORY_ESTIMATE
            && !self.request.config.measurements.enables(ESTIMATE_BESIDE_MEASURED)
            && self.measures_memory_traffic(socket)
        {
            Some(Cause::new(Reason::NotNeeded, "memory traffic is measured"))
        } else if wanted.sources.is_empty() {
            let detail = format!("the {} profile has no source for it", self.request.profile.name);
            Some(Cause::new(Reason::Unsupported, detail))
        } else {
            None
        }
    }

    fn measures_memory_traffic(&self, socket: u32) -> bool {
        self.outcomes.iter().any(|outcome| {
            outcome.is_for(MEMORY_IO, socket)
                && matches!(outcome.cause.reason, Reason::Ok | Reason::Paused)
        })
    }

    /// Lets each source take the CPUs, or the whole socket, that no better one took.
    fn choose_sources(&mut self, wanted: &Wanted, socket: u32) {
        let cpus: BTreeSet<u32> = self.request.host.cpus_of(socket).map(|cpu| cpu.id).collect();
        let mut uncovered = UncoveredCpus { total: cpus.len(), cpus };
        let mut to_tell: Option<Failure> = None;
        for Attempt { rank, may_multiplex } in self.attempts(wanted) {
            let candidate = wanted.candidate(socket, rank);
            let mut checked = self.check(&candidate, &uncovered, may_multiplex);
            if let (Ok(_), Some(cause)) = (&checked, &wanted.refused) {
                checked = Err(cause.clone());
            }
            match checked {
                Ok(units) => self.take(&candidate, &units, &mut uncovered),
                Err(cause) => {
                    let failure = Failure { rank, cause };
                    if to_tell.as_ref().is_none_or(|earlier| failure.is_more_useful_than(earlier)) {
                        to_tell = Some(failure);
                    }
                }
            }
            if uncovered.cpus.is_empty() {
                return;
            }
        }

        let share = uncovered.cpus.len() as f64 / uncovered.total as f64;
        match to_tell {
            Some(Failure { rank, cause })
                if uncovered.is_whole_socket() || cause.reason != Reason::Unsupported =>
            {
                let source = wanted.sources[rank].label();
                self.report(&wanted.source_id(socket, rank), source, cause, share);
            }
            _ => {
                let cause = Cause::new(Reason::Unsupported, "one type of core cannot count it");
                self.report(&wanted.source_id(socket, 0), NO_SOURCE, cause, share);
            }
        }
    }

    /// Lists the tries to make, in order.
    fn attempts(&self, wanted: &Wanted) -> Vec<Attempt> {
        let chosen = &self.request.config.measurements;
        let mut attempts = Vec::new();
        for (rank, source) in wanted.sources.iter().enumerate() {
            let may_multiplex =
                source.multiplex || chosen.enables(source.opt_in_name(&wanted.name));
            attempts.push(Attempt { rank, may_multiplex });
        }
        // As a last resort, an essential measurement multiplexes rather than go unmeasured.
        if ESSENTIAL.contains(&&*wanted.name) {
            for (rank, source) in wanted.sources.iter().enumerate() {
                if source.opt_in.is_none() {
                    attempts.push(Attempt { rank, may_multiplex: true });
                }
            }
        }
        attempts
    }

    /// Encodes a source for each of its units among the uncovered CPUs.
    ///
    /// One unit that cannot have it fails them all, since a sum over the others would be too low.
    fn check<'s>(
        &self,
        candidate: &Candidate<'s>,
        uncovered: &UncoveredCpus,
        may_multiplex: bool,
    ) -> Result<Vec<EncodedUnit<'a, 's>>, Cause> {
        let host = self.request.host;
        let mut checked: Vec<EncodedUnit> = Vec::new();
        for unit in candidate.units(host)? {
            if !uncovered.include(unit) {
                continue;
            }
            let terms = match checked.last() {
                Some(previous) if is_same_pmu(previous.unit, unit) => previous.terms.clone(),
                _ => candidate.encode(host, unit)?.into(),
            };
            if let Unit::Pmu(pmu, cpu) = unit {
                self.check_pmu(candidate, pmu, cpu, &terms, may_multiplex)?;
            }
            checked.push(EncodedUnit { unit, terms });
        }
        self.check_trust(candidate)?;
        let is_free_running = candidate.source.count.iter().any(|term| term.from.is_some());
        if is_free_running && self.refusals.free_running_events {
            return Err(Cause::new(Reason::Unsupported, "the core counters are in doubt"));
        }
        match self.refusals.sources.get(&candidate.id) {
            Some(cause) => Err(cause.clone()),
            None => Ok(checked),
        }
    }

    /// Checks that a source has no known fault on this host, or that the config accepts it.
    fn check_trust(&self, Candidate { id, source, .. }: &Candidate) -> Result<(), Cause> {
        let Request { host, config, .. } = self.request;
        let name = source.opt_in_name(&id.measurement);
        match &source.distrusted {
            Some(fault) if fault.applies_to(host.kernel) && !config.measurements.enables(name) => {
                Err(Cause::new(Reason::OptIn, &fault.why)
                    .remedy(format!("to use it anyway, add {name} to measurements.enable")))
            }
            _ => Ok(()),
        }
    }

    /// Checks that one unit of a PMU works, and has room for the terms.
    fn check_pmu(
        &self,
        candidate: &Candidate,
        pmu: &Pmu,
        cpu: &Cpu,
        terms: &[EncodedTerm],
        may_multiplex: bool,
    ) -> Result<(), Cause> {
        let Candidate { id, source, .. } = candidate;
        let reserved = self.reserved_for_fills(candidate, pmu, cpu);
        let room = self.groups.room(pmu, cpu, terms, &reserved, source);
        // Bills by scaled fills are much better than bills by cycles.
        let joins_rotation = *id.measurement == *MEMORY_FILLS && room.already_multiplexed;
        if !room.beside_the_rest && !may_multiplex && !joins_rotation {
            let detail = if room.in_free_counters {
                "it would take counters that are left to other programs".to_owned()
            } else {
                format!("{} would have to multiplex", pmu.kind())
            };
            let remedy =
                format!("add {} to measurements.enable", source.opt_in_name(&id.measurement));
            return Err(Cause::new(Reason::OptIn, detail).remedy(remedy));
        }
        // Where essential events take turns already, leaving the fills out would free no counter.
        let is_essential = ESSENTIAL.contains(&&*id.measurement) && !self.can_give_way(candidate);
        if !room.leaves_spare_counters && !is_essential && !joins_rotation {
            return Err(Cause::new(Reason::Disabled, "its counters are kept for other programs")
                .remedy("lower measurements.spare_counters"));
        }
        if let Some(cause) = self.refusals.pmus.get(&(pmu.name.clone(), id.socket)) {
            return Err(cause.clone());
        }
        if !room.at_all {
            return Err(Cause::starved());
        }
        Ok(())
    }

    /// Whether a source has an `opt_in` name of its own, as FLOPs by precision do, and a later,
    /// plainer source could take its place.
    fn can_give_way(&self, Candidate { id, source, .. }: &Candidate) -> bool {
        let name = &*id.measurement;
        let mut later_sources = self.request.profile.sources(name).iter().skip(id.rank + 1);
        source.opt_in.is_some() && later_sources.any(|later| later.opt_in_name(name) == name)
    }

    /// Returns the terms of memory fills on a unit, if the candidate must leave room for them.
    ///
    /// Bills need fills more than they need a finer split of a measurement.
    fn reserved_for_fills(
        &self,
        candidate: &Candidate,
        pmu: &Pmu,
        cpu: &Cpu,
    ) -> Vec<EncodedTerm<'a>> {
        let Request { host, profile, config, .. } = self.request;
        let id = &candidate.id;
        let wants_fills =
            !config.workloads.kinds.is_empty() && !config.measurements.disables(MEMORY_FILLS);
        if !wants_fills || !self.can_give_way(candidate) {
            return Vec::new();
        }
        for (rank, source) in profile.sources(MEMORY_FILLS).iter().enumerate() {
            let id = SourceId { measurement: MEMORY_FILLS.into(), socket: id.socket, rank };
            let fills = Candidate { id, source, family: Family::MemoryFills };
            if source.uses(pmu)
                && !self.refusals.sources.contains_key(&fills.id)
                && let Ok(terms) = fills.encode(host, Unit::Pmu(pmu, cpu))
            {
                return terms;
            }
        }
        Vec::new()
    }

    /// Adds a checked source to the groups, and reports what became of each of its units.
    fn take(
        &mut self,
        candidate: &Candidate,
        units: &[EncodedUnit<'a, '_>],
        uncovered: &mut UncoveredCpus,
    ) {
        // A CPU is one part among all the socket's, of which other sources may take some.
        let per_cpu = units.iter().all(|encoded| encoded.unit.own_cpu().is_some());
        let parts = if per_cpu { uncovered.total } else { units.len() };
        let share = 1.0 / parts as f64;
        for EncodedUnit { unit, terms } in units {
            uncovered.cover(*unit);
            let cause = self.cause_on(*unit);
            // A paused unit is placed all the same, so that later measurements keep their reasons.
            if cause.reason != Reason::Isolated {
                self.groups.place(candidate, *unit, terms, share);
            }
            self.report(&candidate.id, candidate.source.label(), cause, share);
        }
    }

    /// Says whether a unit that has room will be read, or else why not.
    fn cause_on(&self, unit: Unit) -> Cause {
        let Request { host, config, paused, .. } = self.request;
        let Unit::Pmu(pmu, cpu) = unit else { return Cause::ok() };
        let is_isolated = host.isolated.contains(&cpu.id) && !config.sampling.read_isolated_cpus;
        if is_isolated && host.other_readers(pmu, cpu).is_empty() {
            let detail = match unit.own_cpu() {
                Some(_) => "isolated CPUs are not read".to_owned(),
                None => format!("the kernel reads {} only on a CPU that is isolated", pmu.kind()),
            };
            Cause::new(Reason::Isolated, detail)
                .remedy("set sampling.read_isolated_cpus, which interrupts them at every refresh")
        } else if paused && self.groups.is_programmable(pmu) {
            Cause::new(Reason::Paused, "the counters are released")
                .remedy("run `hwc-exporter resume`")
        } else {
            Cause::ok()
        }
    }

    /// Records what became of `share` of a socket. Units that fare alike add up to one outcome.
    fn report(&mut self, id: &SourceId, source: &str, cause: Cause, share: f64) {
        let SourceId { measurement, socket, rank } = id.clone();
        // The outcomes of this measurement and socket are the last in the list.
        for outcome in self.outcomes.iter_mut().rev() {
            if !outcome.is_for(&measurement, socket) {
                break;
            }
            if outcome.rank == rank && outcome.cause == cause {
                outcome.share += share;
                return;
            }
        }
        let source = source.to_owned();
        self.outcomes.push(Outcome { measurement, socket, source, rank, cause, share });
    }
}

fn is_same_pmu(one: Unit, other: Unit) -> bool {
    matches!((one, other), (Unit::Pmu(one, _), Unit::Pmu(other, _)) if one.name == other.name)
}
