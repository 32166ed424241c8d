//! What happened between two readings. What was not measured is `None`, never zero.

use std::collections::{BTreeMap, BTreeSet};

use super::reading::Reading;
use crate::model::Family::{self, *};
use crate::model::Series;

/// The measurements that the socket table shows.
const SHOWN: [&str; 6] =
    ["memory_io", "package_energy", "flops", "cycles", "instructions", "active_time"];
/// The `method`s by which a workload's figure is its own count, and not a share of the node's.
const COUNTED: [&str; 3] = ["sampled", "cpuset", "cgroup"];
/// A smaller gap in coverage is not worth a note.
const NOTABLE_GAP: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    pub value: f64,
    pub estimated: bool,
}

/// In base units, per second where it is a rate.
pub type Figure = Option<Amount>;

pub struct Figures {
    pub source: String,
    pub machine: String,
    pub simulated: bool,
    pub seconds: f64,
    pub sockets: Vec<Socket>,
    pub gpus: Vec<Gpu>,
    /// The busiest first.
    pub workloads: Vec<Workload>,
    /// Why figures are absent or low.
    pub gaps: Vec<String>,
}

pub struct Socket {
    pub id: String,
    pub bandwidth: Figure,
    pub read: Figure,
    pub written: Figure,
    pub power: Figure,
    pub dram_power: Figure,
    pub flops: Figure,
    pub ipc: Figure,
    pub clock: Figure,
    pub busy: Figure,
}

pub struct Gpu {
    pub address: String,
    pub target: String,
    pub power: Figure,
    pub whole_socket: bool,
    pub busy: Figure,
}

pub struct Workload {
    pub kind: String,
    pub name: String,
    pub user: String,
    pub cpus: Figure,
    pub bandwidth: Figure,
    pub power: Figure,
    pub flops: Figure,
    pub ipc: Figure,
}

impl Workload {
    pub fn figures(&self) -> [Figure; 5] {
        [self.cpus, self.bandwidth, self.power, self.flops, self.ipc]
    }
}

impl Figures {
    pub fn between(before: &Reading, after: &Reading, source: &str) -> Figures {
        let (seconds, rates) = rates(before, after);
        let host = |name| {
            after.family(HostInfo).find_map(|(host, _)| host.label(name)).unwrap_or_default()
        };
        let cpus: f64 = after.family(OnlineCpus).map(|(_, count)| count).sum();
        let mut sockets: Vec<_> =
            rates.by(&["socket"]).iter().map(|(id, rates)| socket(id[0], rates)).collect();
        sockets.sort_by_key(|socket| socket.id.parse::<u32>().ok());
        let running =
            rates.by(&["kind", "workload"]).into_iter().filter(|(key, _)| key[0] != "idle");
        let mut workloads: Vec<_> =
            running.map(|(key, rates)| workload(key[0], key[1], &rates)).collect();
        workloads.retain(|workload| workload.figures().iter().any(Option::is_some));
        let load = |workload: &Workload| workload.cpus.map_or(-1.0, |cpus| cpus.value);
        workloads.sort_by(|a, b| load(b).total_cmp(&load(a)));
        Figures {
            source: source.to_owned(),
            machine: format!("{} {}, {cpus} CPUs", host("vendor"), host("profile")),
            simulated: host("simulated") == "true",
            seconds,
            sockets,
            gpus: rates
                .by(&["pci_address"])
                .iter()
                .map(|(key, rates)| gpu(key[0], rates))
                .collect(),
            workloads,
            gaps: gaps(&rates),
        }
    }
}

/// Each total's rate and each gauge's value. A total that is new has no rate yet.
#[derive(Default)]
struct Rates<'a>(Vec<(&'a Series, Option<f64>)>);

fn rates<'a>(before: &Reading, after: &'a Reading) -> (f64, Rates<'a>) {
    let is_total = |series: &Series| series.family.describe().kind == crate::model::Kind::Counter;
    let gain = |series: &Series, now: f64| Some(now - before.values.get(series)?);
    // A node's totals fall only when the agent restarts, and then no difference means anything.
    let restarted = after
        .family(Coverage)
        .any(|(series, now)| gain(series, now) < Some(0.0) && before.values.contains_key(series));
    let gain =
        |series: &Series, now: f64| gain(series, now).filter(|gain| *gain >= 0.0 && !restarted);

    // Coverage adds up to the time between the agent's own reads, whatever delayed our requests.
    let coverage =
        Rates(after.family(Coverage).map(|(series, now)| (series, gain(series, now))).collect());
    let spans = coverage
        .by(&["measurement", "socket"])
        .into_values()
        .filter_map(|states| states.sum(Coverage, &[]));
    let mut spans: Vec<f64> = spans.map(|span| span.value).filter(|span| *span > 0.0).collect();
    spans.sort_by(f64::total_cmp);
    let seconds =
        spans.get(spans.len() / 2).copied().unwrap_or((after.taken - before.taken).as_secs_f64());

    let rate = |series, now| {
        if is_total(series) { gain(series, now).map(|gain| gain / seconds) } else { Some(now) }
    };
    (
        seconds,
        Rates(after.values.iter().map(|(series, now)| (&**series, rate(series, *now))).collect()),
    )
}

impl<'a> Rates<'a> {
    /// Groups the series that have all these labels by their values.
    fn by(&self, labels: &[&str]) -> BTreeMap<Vec<&'a str>, Rates<'a>> {
        let mut groups: BTreeMap<_, Rates> = BTreeMap::new();
        for &(series, rate) in &self.0 {
            if let Some(key) = labels.iter().map(|name| series.label(name)).collect() {
                groups.entry(key).or_default().0.push((series, rate));
            }
        }
        groups
    }

    /// `None` unless every matching series has a rate, so that a part never passes for the whole.
    fn sum(&self, family: Family, labels: &[(&str, &str)]) -> Figure {
        let wanted = |series: &Series| {
            series.family == family
                && labels.iter().all(|(name, value)| series.label(name) == Some(value))
        };
        let mut matching = self.0.iter().filter(|(series, _)| wanted(series)).peekable();
        matching.peek()?;
        let mut sum = Amount { value: 0.0, estimated: family == MemoryEstimatedIo };
        for (series, rate) in matching {
            sum.value += (*rate)?;
            let shared = series.label("method").is_some_and(|method| !COUNTED.contains(&method));
            sum.estimated |= shared && *rate > Some(0.0);
        }
        Some(sum)
    }

    fn ratio(&self, above: Family, below: Family) -> Figure {
        let (above, below) = (self.sum(above, &[])?, self.sum(below, &[])?);
        let estimated = above.estimated || below.estimated;
        (below.value > 0.0).then(|| Amount { value: above.value / below.value, estimated })
    }

    fn label(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find_map(|(series, _)| series.label(name).filter(|value| !value.is_empty()))
    }
}

fn socket(id: &str, rates: &Rates) -> Socket {
    let traffic =
        |labels: &[_]| rates.sum(MemoryIo, labels).or(rates.sum(MemoryEstimatedIo, labels));
    Socket {
        id: id.to_owned(),
        bandwidth: traffic(&[]),
        read: traffic(&[("direction", "read")]),
        written: traffic(&[("direction", "write")]),
        power: rates.sum(Energy, &[("domain", "package")]),
        dram_power: rates.sum(Energy, &[("domain", "dram")]),
        flops: rates.sum(Flops, &[]),
        ipc: rates.ratio(Instructions, Cycles),
        clock: rates.ratio(Cycles, ActiveSeconds),
        busy: rates.ratio(ActiveSeconds, OnlineCpus),
    }
}

fn gpu(address: &str, rates: &Rates) -> Gpu {
    Gpu {
        address: address.to_owned(),
        target: rates.label("gfx_target").unwrap_or("-").to_owned(),
        power: rates.sum(GpuPower, &[]),
        whole_socket: rates.label("scope") == Some("socket"),
        busy: rates.sum(GpuActivity, &[("engine", "gfx")]),
    }
}

fn workload(kind: &str, id: &str, rates: &Rates) -> Workload {
    let name = match (rates.label("pod_namespace"), rates.label("pod_name"), rates.label("name")) {
        (Some(namespace), Some(pod), _) => format!("{namespace}/{pod}"),
        (_, _, Some(name)) if kind == "slurm" => format!("{id} {name}"),
        (_, _, name) => name.unwrap_or(id).to_owned(),
    };
    Workload {
        kind: kind.to_owned(),
        name,
        user: rates.label("user").unwrap_or("-").to_owned(),
        cpus: rates.sum(WorkloadCpuSeconds, &[]),
        bandwidth: rates.sum(WorkloadMemoryIo, &[]),
        power: rates.sum(WorkloadEnergy, &[]),
        flops: rates.sum(WorkloadFlops, &[]),
        ipc: rates.ratio(WorkloadInstructions, WorkloadCycles),
    }
}

fn gaps(rates: &Rates) -> Vec<String> {
    let mut causes: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (key, rates) in rates.by(&["measurement"]).iter().filter(|(key, _)| SHOWN.contains(&key[0]))
    {
        let missed = rates.sum(Coverage, &[("state", "missed")]).zip(rates.sum(Coverage, &[]));
        let missed = missed.map_or(0.0, |(missed, all)| missed.value / all.value);
        let reasons: Vec<_> = rates.by(&["reason"]).into_keys().map(|reason| reason[0]).collect();
        let cause = match reasons.contains(&"ok") {
            false if reasons.is_empty() => continue,
            false => format!("Not measured ({})", reasons.join(", ")),
            true if missed > NOTABLE_GAP => {
                format!("Too low, as {:.0}% was missed", missed * 100.0)
            }
            true => continue,
        };
        causes.entry(cause).or_default().insert(key[0]);
    }
    let note = |(cause, names)| format!("{cause}: {}", Vec::from_iter(names).join(", "));
    causes.into_iter().map(note).collect()
}
