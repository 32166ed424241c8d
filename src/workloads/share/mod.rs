//! Dividing one refresh's gains among workloads. Pure, and it neither makes nor loses anything:
//! the shares of each quantity sum to what the node gained.

mod cpu;
mod socket;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::accounting::gains::{Gain, Gains};
use crate::hardware::host::Cpu;
use crate::model::{Family, Series};
use cpu::CpuUse;

/// The id of every hierarchy's root, which holds the idle task.
pub const ROOT_CGROUP: u64 = 1;

pub type RunId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    Workload(RunId),
    System,
    Idle,
    Unattributed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Method {
    /// Counted between cgroup switches.
    Sampled,
    /// Counted on the CPUs that the workload owns.
    Cpuset,
    /// The kernel's own account of a cgroup's CPU time.
    Cgroup,
    // The rest say in proportion to what a socket's total was divided.
    CoreEnergy,
    Fills,
    Cycles,
    CpuTime,
}

impl Method {
    pub fn label(self) -> &'static str {
        match self {
            Method::Sampled => "sampled",
            Method::Cpuset => "cpuset",
            Method::Cgroup => "cgroup",
            Method::CoreEnergy => "core_energy",
            Method::Fills => "fills",
            Method::Cycles => "cycles",
            Method::CpuTime => "cpu_time",
        }
    }
}

/// A workload family with its own dimension, such as a precision, but no workload or method yet.
pub type Quantity = Arc<Series>;

#[derive(Clone, Debug)]
pub struct Share {
    pub quantity: Quantity,
    pub method: Method,
    pub amount: f64,
}

/// A CPU that one workload owns.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub run: RunId,
    /// Perf's samples name this workload, so it needs the claim only where there are none.
    pub sampled: bool,
}

pub struct Node<'a> {
    pub cpus: &'a [Cpu],
    /// Seconds since the last refresh.
    pub elapsed: f64,
    /// The kernel samples cgroup switches.
    pub sampling: bool,
    /// Whose a sampled cgroup is, and whether that may hide a job which perf cannot see.
    pub party_of: &'a dyn Fn(u64) -> (Party, bool),
    pub claims: &'a HashMap<u32, Claim>,
    /// CPU seconds from the cgroups of workloads that have neither samples nor CPUs of their own.
    pub cgroup_seconds: &'a [(RunId, f64)],
}

#[derive(Debug, Default)]
pub struct Shares {
    pub by_party: HashMap<Party, Vec<Share>>,
    /// Which workload ran on which CPU.
    pub ran: Vec<(RunId, u32)>,
    /// For each CPU that has any, the fraction of its time that has no known owner.
    pub doubt: HashMap<u32, f64>,
    quantities: Vec<Quantity>,
}

impl Shares {
    /// The same allocation for the same quantity, which makes comparing them quick.
    fn quantity(&mut self, family: Family, of: Option<&Series>) -> Quantity {
        let agrees =
            |(label, value): &(&str, String)| of.and_then(|of| of.label(label)) == Some(value);
        let known =
            self.quantities.iter().find(|it| it.family == family && it.labels.iter().all(agrees));
        known.cloned().unwrap_or_else(|| {
            let labels = of.iter().flat_map(|of| &of.labels).map(|(name, value)| (*name, &**value));
            let quantity = Series::new(family, &labels.collect::<Vec<_>>());
            self.quantities.push(Arc::clone(&quantity));
            quantity
        })
    }

    fn add(&mut self, quantity: &Quantity, (party, method, amount): Part) {
        if amount == 0.0 {
            return;
        }
        let shares = self.by_party.entry(party).or_default();
        let same = |it: &&mut Share| it.method == method && Arc::ptr_eq(&it.quantity, quantity);
        match shares.iter_mut().find(same) {
            Some(share) => share.amount += amount,
            None => shares.push(Share { quantity: Arc::clone(quantity), method, amount }),
        }
    }

    /// The kernel's account of a cgroup is time that was first put down to the remainders.
    fn move_cgroup_seconds(&mut self, time: &Quantity, moves: &[(RunId, f64)]) {
        let mut owed: f64 = moves.iter().map(|(_, seconds)| seconds).sum();
        for party in [Party::Unattributed, Party::System, Party::Idle] {
            let shares = self.by_party.get_mut(&party).into_iter().flatten();
            for share in shares.filter(|share| share.quantity == *time) {
                let taken = share.amount.min(owed);
                (share.amount, owed) = (share.amount - taken, owed - taken);
            }
        }
        for &(run, seconds) in moves {
            self.add(time, (Party::Workload(run), Method::Cgroup, seconds));
        }
    }
}

type Part = (Party, Method, f64);

pub fn divide(node: &Node, gains: &Gains) -> Shares {
    let mut shares = Shares::default();
    let mut uses: HashMap<u32, CpuUse> = HashMap::new();
    let mut by_socket: BTreeMap<u32, Vec<&Gain>> = BTreeMap::new();
    for gain in &gains.gains {
        let family = match gain.series.family {
            Family::Energy | Family::MemoryIo => {
                by_socket.entry(gain.socket).or_default().push(gain);
                continue;
            }
            Family::Cycles => Some(Family::WorkloadCycles),
            Family::Instructions => Some(Family::WorkloadInstructions),
            Family::Flops => Some(Family::WorkloadFlops),
            Family::Events if gain.series.label("pmu") == Some("software") => {
                (!gain.by_owner.is_empty()).then_some(Family::WorkloadEvents)
            }
            Family::ActiveSeconds | Family::CoreEnergy | Family::MemoryFills => None,
            _ => continue,
        };
        let parts = cpu::parts(node, gain);
        if let Some(family) = family {
            let quantity = shares.quantity(family, Some(&gain.series));
            parts.iter().for_each(|part| shares.add(&quantity, *part));
        }
        if let Some(cpu) = gain.cpu {
            uses.entry(cpu).or_default().note(gain, parts);
        }
    }

    for time in &gains.cpu_times {
        uses.entry(time.cpu).or_default().sampled_time(node, time);
    }
    let time = shares.quantity(Family::WorkloadCpuSeconds, None);
    for (&cpu, used) in &mut uses {
        if !node.sampling {
            used.unsampled_time(node, cpu);
        }
        for &(party, method, seconds) in used.time.iter().filter(|part| part.2 > 0.0) {
            shares.add(&time, (party, method, seconds));
            match party {
                Party::Workload(run) => shares.ran.push((run, cpu)),
                Party::Unattributed if node.sampling => {
                    *shares.doubt.entry(cpu).or_default() += seconds / used.seconds;
                }
                _ => {}
            }
        }
    }
    shares.move_cgroup_seconds(&time, node.cgroup_seconds);

    for (socket, gains) in by_socket {
        let cpus = node.cpus.iter().filter(|cpu| cpu.socket == socket);
        socket::divide(
            &cpus.map(|cpu| (cpu, uses.get(&cpu.id))).collect::<Vec<_>>(),
            &gains,
            &mut shares,
        );
    }
    shares
}
