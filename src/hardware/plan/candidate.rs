//! Where one source of a profile is on one socket: its units, and its events encoded for them.

use std::collections::BTreeSet;

use super::{Cause, Reason};
use crate::hardware::catalog::profile::{Scale, Scope, Source, Term};
use crate::hardware::host::{Cpu, FileMeter, Host, Pmu, Reach};
use crate::model::Family;
use crate::os::counters::Encoding;

/// One thing to open: a CPU's PMU, an uncore box, or a file.
#[derive(Clone, Copy)]
pub enum Unit<'a> {
    Pmu(&'a Pmu, &'a Cpu),
    Meter(&'a FileMeter),
    ProcStat(&'a Cpu),
}

impl<'a> Unit<'a> {
    /// The logical CPU that it alone counts for. `None` if it counts for more.
    pub fn own_cpu(self) -> Option<&'a Cpu> {
        match self {
            Unit::Pmu(Pmu { reach: Reach::Units(_), .. }, _) | Unit::Meter(_) => None,
            Unit::Pmu(_, cpu) | Unit::ProcStat(cpu) => Some(cpu),
        }
    }
}

/// A term with its weight in base units.
pub struct Counted<'a> {
    pub term: &'a Term,
    /// `None` for the time elapsed, and for files.
    pub encoding: Option<Encoding>,
    pub weight: f64,
}

pub fn units<'a>(host: &'a Host, source: &Source, socket: u32) -> Result<Vec<Unit<'a>>, Cause> {
    let named = |name: &str| source.pmu.iter().any(|wanted| wanted == name);
    let once = source.once_per_socket_on.contains(&host.cpu.vendor);
    let most = if once || source.scope == Scope::Socket { 1 } else { usize::MAX };
    let mut units = Vec::new();
    for pmu in host.pmus.iter().filter(|pmu| source.pmu.iter().any(|name| pmu.answers_to(name))) {
        let listed: Option<&BTreeSet<u32>> = match &pmu.reach {
            Reach::EveryCpu => None,
            Reach::Cpus(cpus) | Reach::Units(cpus) => Some(cpus),
            // A sum without one of its units would be wrong.
            Reach::Unreadable => {
                return Err(Cause::new(Reason::Failed, format!("{} lists no CPUs", pmu.name)));
            }
        };
        let cpus = host.cpus_of(socket).filter(|cpu| listed.is_none_or(|l| l.contains(&cpu.id)));
        units.extend(cpus.map(|cpu| Unit::Pmu(pmu, cpu)));
    }
    let meters = host.meters.iter().filter(|meter| meter.socket == socket && named(meter.source));
    let counted =
        |meter: &&FileMeter| source.count.iter().any(|t| t.event.word() == Some(meter.event));
    units.extend(meters.filter(counted).map(Unit::Meter));
    if named("procfs") {
        units.extend(host.cpus_of(socket).map(Unit::ProcStat));
    }
    units.truncate(most);
    if units.is_empty() { Err(absent(host, source)) } else { Ok(units) }
}

fn absent(host: &Host, source: &Source) -> Cause {
    let name = &source.pmu[0];
    let mut cause = Cause::new(Reason::Unsupported, format!("the kernel shows no {name} unit"));
    cause.remedy = source.advice.clone();
    if host.is_guest() {
        cause.detail += " (a virtual machine)";
        if name == "core" || name.starts_with("cpu") {
            return cause.remedy("give the guest a virtual PMU (QEMU: -cpu host,pmu=on)");
        }
    }
    cause
}

pub fn encode<'a>(
    host: &Host,
    source: &'a Source,
    family: Family,
    unit: Unit,
) -> Result<Vec<Counted<'a>>, Cause> {
    let mixed_cores = || host.pmus.iter().filter(|pmu| pmu.is_core()).count() > 1;
    let encode = |term: &'a Term| {
        let word = term.event.word();
        let (encoding, scale) = match unit {
            _ if term.is_elapsed() => (None, 1.0),
            Unit::Meter(meter) => (None, meter.scale),
            Unit::ProcStat(_) => (None, 1.0 / rustix::param::clock_ticks_per_second() as f64),
            Unit::Pmu(pmu, _) => {
                let encoding = pmu.encode(&term.event, pmu.is_core() && mixed_cores())?;
                let scale = match term.scale {
                    None => 1.0,
                    Some(Scale::Kernel) => pmu.scale(
                        word.unwrap_or_default(),
                        term.into.unwrap_or(family).describe().otlp_unit,
                    )?,
                    Some(Scale::Tsc) => 1.0 / host.tsc_hz.ok_or("the TSC's rate is unknown")?,
                };
                (Some(encoding), scale)
            }
        };
        Ok(Counted { term, encoding, weight: term.times * scale })
    };
    let applies = |term: &&Term| match unit {
        Unit::Meter(meter) => term.event.word() == Some(meter.event),
        _ => true,
    };
    let counted: Result<_, String> = source.count.iter().filter(applies).map(encode).collect();
    counted.map_err(|detail| Cause::new(Reason::Unsupported, detail))
}
