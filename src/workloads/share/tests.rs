use proptest::prelude::*;

use super::*;
use crate::accounting::gains::{CpuTime, Owner};

const ROOT: Owner = Owner::Cgroup(ROOT_CGROUP);
const A: Owner = Owner::Cgroup(10);
const B: Owner = Owner::Cgroup(11);
const JOB_A: Party = Party::Workload(10);
const JOB_B: Party = Party::Workload(11);

/// One refresh of one second, on a socket of two cores with two threads each.
#[derive(Debug, Default)]
struct Case {
    gains: Gains,
    claims: HashMap<u32, Claim>,
    cgroup_seconds: Vec<(RunId, f64)>,
}

impl Case {
    fn gain(&mut self, family: Family, cpu: Option<u32>, amount: f64, by_owner: Vec<(Owner, f64)>) {
        let series = Series::new(family, &[("domain", "package"), ("precision", "mixed")]);
        self.gains.gains.push(Gain { series, socket: 0, cpu, amount, by_owner });
    }

    fn socket(mut self, family: Family, amount: f64) -> Case {
        self.gain(family, None, amount, Vec::new());
        self
    }

    fn unsampled(mut self, family: Family, cpu: u32, amount: f64) -> Case {
        self.gain(family, Some(cpu), amount, Vec::new());
        self
    }

    fn count(mut self, family: Family, cpu: u32, by_owner: &[(Owner, f64)]) -> Case {
        self.gain(family, Some(cpu), by_owner.iter().map(|it| it.1).sum(), by_owner.to_vec());
        self
    }

    /// The CPU is halted for the rest of the second, which samples put down to the root.
    fn time(mut self, cpu: u32, busy: &[(Owner, f64)]) -> Case {
        let active: f64 = busy.iter().map(|it| it.1).sum();
        let by_owner = busy.iter().copied().chain([(ROOT, 1.0 - active)]).collect();
        self.gains.cpu_times.push(CpuTime { cpu, seconds: 1.0, by_owner });
        self.unsampled(Family::ActiveSeconds, cpu, active)
    }

    /// With one cycle per busy second.
    fn cpu(self, cpu: u32, busy: &[(Owner, f64)]) -> Case {
        self.time(cpu, busy).count(Family::Cycles, cpu, busy)
    }

    fn idle(self, cpus: &[u32]) -> Case {
        cpus.iter().fold(self, |case, cpu| case.cpu(*cpu, &[]))
    }

    fn claim(mut self, cpu: u32, run: RunId, sampled: bool) -> Case {
        self.claims.insert(cpu, Claim { run, sampled });
        self
    }

    fn divide(&self) -> Shares {
        let cpus = [0, 1, 2, 3].map(|id| Cpu { id, socket: 0, core: id / 2 * 2, l3: 0 });
        let party_of =
            |id| if id < 10 { (Party::System, true) } else { (Party::Workload(id), false) };
        let node = Node {
            cpus: &cpus,
            elapsed: 1.0,
            sampling: !self.gains.cpu_times.is_empty(),
            party_of: &party_of,
            claims: &self.claims,
            cgroup_seconds: &self.cgroup_seconds,
        };
        divide(&node, &self.gains)
    }

    #[track_caller]
    fn check(&self, family: Family, expected: &[(Party, Method, f64)]) {
        let mut found = Vec::new();
        for (party, shares) in self.divide().by_party {
            let shares =
                shares.iter().filter(|it| it.quantity.family == family && it.amount > 1e-9);
            found.extend(shares.map(|it| (party, it.method, (it.amount * 1e6).round() / 1e6)));
        }
        found.sort_by_key(|(party, method, _)| (*party, *method));
        assert_eq!(found, expected);
    }
}

use Family::{
    CoreEnergy, Energy, Flops, MemoryFills, MemoryIo, WorkloadCpuSeconds, WorkloadEnergy,
    WorkloadFlops, WorkloadMemoryIo,
};
use Method::{Cpuset, Cycles, Sampled};
use Party::{Idle, System, Unattributed};

#[test]
fn a_lone_small_job_does_not_pay_for_the_machine() {
    let case = Case::default().cpu(0, &[(A, 0.5)]).idle(&[1, 2, 3]).socket(Energy, 80.0);
    case.check(WorkloadEnergy, &[(JOB_A, Cycles, 10.0), (Idle, Cycles, 70.0)]);
    case.check(WorkloadCpuSeconds, &[(JOB_A, Sampled, 0.5), (Idle, Sampled, 3.5)]);
}

#[test]
fn core_energy_weighs_a_hot_core_more_and_a_resting_one_little() {
    let case = Case::default().cpu(0, &[(A, 1.0)]).cpu(1, &[(B, 0.5)]).cpu(2, &[(ROOT, 0.5)]);
    let case = case.idle(&[3]).unsampled(CoreEnergy, 0, 9.0).unsampled(CoreEnergy, 2, 2.0);
    // Half of the time is idle. The weights are 6 and 3 on one core, and 2 × 0.5 on the other.
    let by = Method::CoreEnergy;
    let expected = [(JOB_A, by, 30.0), (JOB_B, by, 15.0), (System, by, 5.0), (Idle, by, 50.0)];
    case.socket(Energy, 100.0).check(WorkloadEnergy, &expected);
}

#[test]
fn a_working_core_without_an_energy_reading_is_not_free() {
    let case = Case::default().cpu(0, &[(A, 1.0)]).cpu(2, &[(B, 1.0)]).idle(&[1, 3]);
    let case = case.unsampled(CoreEnergy, 0, 9.0).socket(Energy, 4.0);
    case.check(WorkloadEnergy, &[(JOB_A, Cycles, 1.0), (JOB_B, Cycles, 1.0), (Idle, Cycles, 2.0)]);
}

#[test]
fn without_cycles_energy_follows_cpu_time() {
    let case = (0..4).fold(Case::default(), |case, cpu| case.time(cpu, &[(A, 0.75), (B, 0.25)]));
    let expected = [(JOB_A, Method::CpuTime, 6.0), (JOB_B, Method::CpuTime, 2.0)];
    case.socket(Energy, 8.0).check(WorkloadEnergy, &expected);
}

#[test]
fn bytes_follow_fills_or_else_cycles() {
    let case =
        Case::default().cpu(0, &[(A, 0.5), (B, 0.5)]).idle(&[1, 2, 3]).socket(MemoryIo, 10.0);
    case.check(WorkloadMemoryIo, &[(JOB_A, Cycles, 5.0), (JOB_B, Cycles, 5.0)]);
    let case = case.count(MemoryFills, 0, &[(A, 900.0), (B, 100.0)]);
    case.check(WorkloadMemoryIo, &[(JOB_A, Method::Fills, 9.0), (JOB_B, Method::Fills, 1.0)]);
}

#[test]
fn what_unread_cpus_used_falls_on_no_workload() {
    let case = Case::default().cpu(0, &[(A, 1.0)]).idle(&[1]).socket(Energy, 4.0);
    let expected = [(JOB_A, Cycles, 1.0), (Idle, Cycles, 1.0), (Unattributed, Cycles, 2.0)];
    case.check(WorkloadEnergy, &expected);
}

#[test]
fn lost_samples_are_nobodys_and_an_unflushed_count_is_the_cpus_owners() {
    let owners = [(A, 0.25), (Owner::Lost, 0.25), (Owner::Unflushed, 0.5)];
    let case = Case::default().cpu(0, &owners).count(Flops, 0, &owners);
    case.check(WorkloadFlops, &[(JOB_A, Sampled, 0.25), (Unattributed, Sampled, 0.75)]);
    assert_eq!(case.divide().doubt, [(0, 0.75)].into());
    let expected = [(JOB_A, Sampled, 0.25), (JOB_A, Cpuset, 0.5), (Unattributed, Sampled, 0.25)];
    case.claim(0, 10, true).check(WorkloadFlops, &expected);
}

#[test]
fn a_job_that_perf_cannot_see_gets_what_its_cpus_did() {
    let owners = [(ROOT, 0.5), (Owner::Agent, 0.125)];
    let case = Case::default().cpu(0, &owners).count(Flops, 0, &owners).claim(0, 10, false);
    case.check(WorkloadFlops, &[(JOB_A, Cpuset, 0.5), (System, Sampled, 0.125)]);
    let expected = [(JOB_A, Cpuset, 0.5), (System, Sampled, 0.125), (Idle, Sampled, 0.375)];
    case.check(WorkloadCpuSeconds, &expected);
}

#[test]
fn a_kernel_that_cannot_sample_goes_by_cpusets_and_cgroup_time() {
    let on = |case: Case, cpu| {
        case.unsampled(Family::ActiveSeconds, cpu, 1.0).unsampled(Flops, cpu, 7.0)
    };
    let mut case = (0..2).fold(Case::default(), on).claim(0, 10, false);
    case.cgroup_seconds = vec![(11, 0.75)];
    case.check(WorkloadFlops, &[(JOB_A, Cpuset, 7.0), (Unattributed, Cpuset, 7.0)]);
    let expected =
        [(JOB_A, Cpuset, 1.0), (JOB_B, Method::Cgroup, 0.75), (Unattributed, Cpuset, 0.25)];
    case.check(WorkloadCpuSeconds, &expected);
}

fn any_case() -> impl Strategy<Value = Case> {
    let owner = prop::sample::select(vec![
        ROOT,
        Owner::Cgroup(2),
        A,
        B,
        Owner::Agent,
        Owner::Unflushed,
        Owner::Lost,
    ]);
    let owners = prop::collection::vec((owner, prop_oneof![Just(0.0), 0.0..0.25]), 0..4);
    let families = vec![
        Family::Cycles,
        Family::Instructions,
        Flops,
        MemoryFills,
        CoreEnergy,
        Family::ActiveSeconds,
        Energy,
        MemoryIo,
    ];
    // CPU 4 has just gone offline.
    let counts = prop::collection::vec(
        (prop::sample::select(families), 0..5u32, owners.clone(), any::<bool>()),
        0..30,
    );
    let times = prop::collection::vec((0..5u32, owners), 0..6);
    let claims = prop::collection::vec((0..4u32, 10..13u64, any::<bool>()), 0..3);
    (counts, times, claims).prop_map(|(counts, times, claims)| {
        let mut case = Case::default();
        for (family, cpu, owners, sampled) in counts {
            let amount = owners.iter().map(|it| it.1).sum();
            case = match family {
                Energy | MemoryIo => case.socket(family, amount),
                _ if sampled => case.count(family, cpu, &owners),
                _ => case.unsampled(family, cpu, amount),
            };
        }
        let time = |(cpu, by_owner)| CpuTime { cpu, seconds: 1.0, by_owner };
        case.gains.cpu_times = times.into_iter().map(time).collect();
        case.cgroup_seconds.extend((!case.gains.cpu_times.is_empty()).then_some((13, 0.0001)));
        claims.into_iter().fold(case, |case, (cpu, run, sampled)| case.claim(cpu, run, sampled))
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn workloads_and_remainders_gain_what_the_node_gains(case in any_case()) {
        let shares: Vec<Share> = case.divide().by_party.into_values().flatten().collect();
        prop_assert!(shares.iter().all(|share| share.amount >= 0.0));
        let shared = |family| -> f64 {
            shares.iter().filter(|it| it.quantity.family == family).map(|it| it.amount).sum()
        };
        for (node, workload) in [
            (Family::Cycles, Family::WorkloadCycles),
            (Family::Instructions, Family::WorkloadInstructions),
            (Flops, WorkloadFlops),
            (MemoryIo, WorkloadMemoryIo),
            (Energy, WorkloadEnergy),
        ] {
            let gains = case.gains.gains.iter().filter(|gain| gain.series.family == node);
            let gained: f64 = gains.map(|gain| gain.amount).sum();
            prop_assert!((shared(workload) - gained).abs() < 1e-9, "{node:?}");
        }
        // A cgroup's own account can only come out of time that no workload has.
        if case.claims.is_empty() && !case.gains.cpu_times.is_empty() {
            let seconds = case.gains.cpu_times.len() as f64;
            prop_assert!((shared(WorkloadCpuSeconds) - seconds).abs() < 1e-9);
        }
    }
}
