//! One source of a profile on one socket: the units that it would use, and its events encoded for
//! them.

use super::SourceId;
use crate::hardware::catalog::profile::{Scale, Scope, Source, Term};
use crate::hardware::host::{FileMeter, Host, Pmu, Reach};
use crate::model::{Cause, Cpu, Family, Reason};
use crate::os::counters::Encoding;

/// A source that the planner considers for one measurement on one socket.
pub struct Candidate<'a> {
    pub id: SourceId,
    pub source: &'a Source,
    /// The family that its terms count into, unless they name another.
    pub family: Family,
}

/// One thing to open or read.
#[derive(Clone, Copy)]
pub enum Unit<'a> {
    /// A CPU's own counters, or an uncore box and the CPU through which it is reached.
    Pmu(&'a Pmu, &'a Cpu),
    Meter(&'a FileMeter),
    /// A CPU's line in `/proc/stat`.
    ProcStat(&'a Cpu),
}

impl<'a> Unit<'a> {
    /// Returns the logical CPU that it alone counts for, or `None` if it counts for several.
    pub fn own_cpu(self) -> Option<&'a Cpu> {
        match self {
            Unit::Pmu(Pmu { reach: Reach::Units(_), .. }, _) | Unit::Meter(_) => None,
            Unit::Pmu(_, cpu) | Unit::ProcStat(cpu) => Some(cpu),
        }
    }
}

/// A source's term as one unit counts it.
pub struct EncodedTerm<'a> {
    pub term: &'a Term,
    /// The event to open. Files and the time elapsed need none.
    pub encoding: Option<Encoding>,
    /// What one count is in the family's base unit.
    pub weight: f64,
}

impl<'a> Candidate<'a> {
    /// Returns the units of the socket that the source counts on, or says why there are none.
    pub fn units<'host>(&self, host: &'host Host) -> Result<Vec<Unit<'host>>, Cause> {
        let source = self.source;
        let socket = self.id.socket;
        let mut units = Vec::new();
        for pmu in host.pmus.iter().filter(|pmu| source.uses(pmu)) {
            // A sum without one of its units would be wrong.
            if pmu.reach == Reach::Unreadable {
                return Err(Cause::new(Reason::Failed, format!("{} lists no CPUs", pmu.name)));
            }
            for cpu in host.cpus_of(socket) {
                if pmu.opens_on(cpu.id) {
                    units.push(Unit::Pmu(pmu, cpu));
                }
            }
        }
        for meter in &host.meters {
            if meter.socket == socket
                && source.pmu.iter().any(|name| name == meter.source)
                && source.count.iter().any(|term| reads_meter(term, meter))
            {
                units.push(Unit::Meter(meter));
            }
        }
        if source.pmu.iter().any(|name| name == "procfs") {
            units.extend(host.cpus_of(socket).map(Unit::ProcStat));
        }
        if source.scope == Scope::Socket || source.once_per_socket_on.contains(&host.cpu.vendor) {
            units.truncate(1);
        }
        if units.is_empty() { Err(self.cause_of_absence(host)) } else { Ok(units) }
    }

    fn cause_of_absence(&self, host: &Host) -> Cause {
        let name = self.source.label();
        let mut cause = Cause::new(Reason::Unsupported, format!("the kernel shows no {name} unit"));
        if !host.is_guest() {
            cause.remedy = self.source.advice.clone();
            return cause;
        }
        // A hypervisor can pass on the cores' counters, but no other unit. No module changes that.
        cause.detail += " (a virtual machine)";
        if name == "core" || name.starts_with("cpu") {
            return cause.remedy("give the guest a virtual PMU (QEMU: -cpu host,pmu=on)");
        }
        cause
    }

    /// Encodes the source's terms for one unit, or says why the unit cannot count one of them.
    pub fn encode(&self, host: &Host, unit: Unit) -> Result<Vec<EncodedTerm<'a>>, Cause> {
        let mut terms = Vec::new();
        for term in &self.source.count {
            // A meter counts one event, and the source's other terms are for other meters.
            if let Unit::Meter(meter) = unit
                && !reads_meter(term, meter)
            {
                continue;
            }
            let encoded = self.encode_term(host, unit, term);
            terms.push(encoded.map_err(|detail| Cause::new(Reason::Unsupported, detail))?);
        }
        Ok(terms)
    }

    fn encode_term(
        &self,
        host: &Host,
        unit: Unit,
        term: &'a Term,
    ) -> Result<EncodedTerm<'a>, String> {
        let mut encoding = None;
        let scale = match unit {
            _ if term.is_elapsed() => 1.0,
            Unit::Meter(meter) => meter.scale,
            Unit::ProcStat(_) => 1.0 / rustix::param::clock_ticks_per_second() as f64,
            Unit::Pmu(own_pmu, _) => {
                let pmu = match &term.from {
                    Some(name) => free_running_pmu(host, name)?,
                    None => own_pmu,
                };
                encoding = Some(pmu.encode(&term.event, pmu.is_core() && has_mixed_cores(host))?);
                self.scale_on_pmu(host, pmu, term)?
            }
        };
        Ok(EncodedTerm { term, encoding, weight: term.times * scale })
    }

    /// Returns the part of a term's weight that depends on the machine.
    fn scale_on_pmu(&self, host: &Host, pmu: &Pmu, term: &Term) -> Result<f64, String> {
        match term.scale {
            None => Ok(1.0),
            Some(Scale::Kernel) => {
                let alias = term.event.word().unwrap_or_default();
                pmu.scale(alias, self.family_of(term).describe().otlp_unit)
            }
            Some(Scale::Tsc) => Ok(1.0 / host.tsc_hz.ok_or("the TSC's rate is unknown")?),
        }
    }

    /// The family that one of its terms counts into.
    pub fn family_of(&self, term: &Term) -> Family {
        term.into.unwrap_or(self.family)
    }
}

/// Finds the PMU that a term takes its event from, in place of a programmable counter.
fn free_running_pmu<'host>(host: &'host Host, name: &str) -> Result<&'host Pmu, String> {
    // A virtual PMU can stop at any time, as after a migration. Its own cycles show that best.
    if host.is_guest() {
        return Err(format!("{name} is not used in a virtual machine"));
    }
    let found = host.pmus.iter().find(|pmu| pmu.name == name && pmu.reach == Reach::EveryCpu);
    found.ok_or_else(|| format!("the kernel shows no {name} unit on every CPU"))
}

fn reads_meter(term: &Term, meter: &FileMeter) -> bool {
    term.event.word() == Some(meter.event)
}

fn has_mixed_cores(host: &Host) -> bool {
    host.pmus.iter().filter(|pmu| pmu.is_core()).count() > 1
}
