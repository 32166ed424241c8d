//! Who used one CPU in one refresh.

use super::{Method, Node, Part, Party, ROOT_CGROUP};
use crate::accounting::gains::{CpuTime, Gain, Owner};
use crate::model::Family;

#[derive(Default)]
pub struct CpuUse {
    /// Zero for a CPU that was not read.
    pub seconds: f64,
    /// Sums to `seconds`.
    pub time: Vec<Part>,
    pub cycles: Vec<Part>,
    /// Empty unless it is known whose they are.
    pub fills: Vec<Part>,
    /// Of the whole physical core, on its first CPU.
    pub core_joules: f64,
    active: Option<f64>,
}

impl CpuUse {
    pub fn note(&mut self, gain: &Gain, parts: Vec<Part>) {
        match gain.series.family {
            Family::Cycles => self.cycles.extend(parts),
            Family::MemoryFills if !gain.by_owner.is_empty() => self.fills.extend(parts),
            Family::CoreEnergy => self.core_joules += gain.amount,
            Family::ActiveSeconds => *self.active.get_or_insert(0.0) += gain.amount,
            _ => {}
        }
    }

    pub fn idle_fraction(&self) -> f64 {
        let idle = self.time.iter().filter(|part| part.0 == Party::Idle);
        (idle.map(|part| part.2).sum::<f64>() / self.seconds).min(1.0)
    }

    /// Samples put idle time down to the root cgroup, or to nobody. Active time tells how much.
    pub fn sampled_time(&mut self, node: &Node, time: &CpuTime) {
        let covered: f64 = time.by_owner.iter().map(|(_, seconds)| seconds).sum();
        let mut owners = time.by_owner.clone();
        // A group that is multiplexed misses switches.
        owners.push((Owner::Lost, (time.seconds - covered).max(0.0)));
        let mut idle = (time.seconds - self.active.unwrap_or(0.0)).max(0.0);
        // The agent itself may be in the root cgroup, and then no switch ends an idle spell.
        let surely = [Owner::Cgroup(ROOT_CGROUP), Owner::Agent];
        let perhaps = self.active.map(|_| [Owner::Unflushed, Owner::Lost]);
        for suspect in surely.into_iter().chain(perhaps.into_iter().flatten()) {
            for (_, seconds) in owners.iter_mut().filter(|(owner, _)| *owner == suspect) {
                let taken = seconds.min(idle);
                (*seconds, idle) = (*seconds - taken, idle - taken);
                self.time.push((Party::Idle, Method::Sampled, taken));
            }
        }
        let cpu = Some(time.cpu);
        self.time
            .extend(owners.into_iter().map(|(owner, seconds)| part(node, cpu, owner, seconds)));
        self.seconds += time.seconds;
    }

    pub fn unsampled_time(&mut self, node: &Node, cpu: u32) {
        let Some(active) = self.active else { return };
        self.seconds = node.elapsed.max(active);
        let idle = (Party::Idle, Method::Cpuset, self.seconds - active);
        self.time = vec![whole(node, Some(cpu), active), idle];
    }
}

/// What a core counter gained, by party.
pub fn parts(node: &Node, gain: &Gain) -> Vec<Part> {
    if gain.by_owner.is_empty() {
        return vec![whole(node, gain.cpu, gain.amount)];
    }
    gain.by_owner.iter().map(|&(owner, amount)| part(node, gain.cpu, owner, amount)).collect()
}

/// An amount of which only the CPU is known.
fn whole(node: &Node, cpu: Option<u32>, amount: f64) -> Part {
    let claim = cpu.and_then(|cpu| node.claims.get(&cpu));
    (claim.map_or(Party::Unattributed, |claim| Party::Workload(claim.run)), Method::Cpuset, amount)
}

fn part(node: &Node, cpu: Option<u32>, owner: Owner, amount: f64) -> Part {
    let (party, may_hide_job) = match owner {
        Owner::Cgroup(cgroup) => (node.party_of)(cgroup),
        Owner::Agent => (Party::System, false),
        Owner::Unflushed | Owner::Lost => (Party::Unattributed, true),
    };
    match cpu.and_then(|cpu| node.claims.get(&cpu)) {
        Some(claim) if owner == Owner::Unflushed || (may_hide_job && !claim.sampled) => {
            (Party::Workload(claim.run), Method::Cpuset, amount)
        }
        _ => (party, Method::Sampled, amount),
    }
}
