//! One refresh of one second, on a socket of two cores with two threads each.

use proptest::prelude::*;

use super::*;
use crate::model::{Coverage, Meter, OwnerPart, ROOT_CGROUP};
use Family::{
    CoreEnergy, Energy, Flops, MemoryFills, MemoryIo, WorkloadCpuSeconds, WorkloadEnergy,
    WorkloadFlops, WorkloadMemoryIo,
};
use Method::{CpuTime, Cpuset, Cycles, Sampled, TimeShare};
use Party::{Idle, System, Unattributed};

const ROOT: Owner = Owner::Cgroup(ROOT_CGROUP);
const A: Owner = Owner::Cgroup(10);
const B: Owner = Owner::Cgroup(11);
const JOB_A: Party = Party::Workload(10);
const JOB_B: Party = Party::Workload(11);
const WHOLE: Coverage = Coverage { counted: 1.0, scaled: 0.0, missed: 0.0 };
const HALF_SCALED: Coverage = Coverage { counted: 0.5, scaled: 0.5, missed: 0.0 };
const MISSED: Coverage = Coverage { counted: 0.0, scaled: 0.0, missed: 1.0 };

#[derive(Debug, Default)]
struct Case {
    deltas: Vec<Delta>,
    claims: HashMap<u32, Claim>,
    cgroup_seconds: BTreeMap<WorkloadId, f64>,
}

fn part(owner: Owner, seconds: f64, amount: f64) -> OwnerPart {
    OwnerPart { owner, amount, seconds }
}

fn meter(family: Family, cpu: Option<u32>) -> Arc<Meter> {
    let measurement = match family {
        Family::Cycles => "cycles",
        Family::Instructions => "instructions",
        Family::ActiveSeconds => "active_time",
        Flops => "flops",
        MemoryIo => "memory_io",
        MemoryFills => "memory_fills",
        Energy => "package_energy",
        CoreEnergy => "core_energy",
        _ => "cgroup_sampling",
    };
    let series = Series::new(family, &[("domain", "package"), ("precision", "mixed")]);
    let scope = cpu.map_or(Scope::Socket(0), |cpu| Scope::Cpu { socket: 0, cpu });
    Arc::new(Meter { series, measurement: measurement.into(), scope, share: 1.0 })
}

impl Case {
    fn delta(
        mut self,
        meter: Arc<Meter>,
        amount: f64,
        coverage: Coverage,
        parts: &[OwnerPart],
    ) -> Case {
        self.deltas.push(Delta { meter, amount, coverage, by_owner: parts.to_vec() });
        self
    }

    fn socket(self, family: Family, amount: f64) -> Case {
        self.delta(meter(family, None), amount, WHOLE, &[])
    }

    fn unsampled(self, family: Family, cpu: u32, amount: f64) -> Case {
        self.delta(meter(family, Some(cpu)), amount, WHOLE, &[])
    }

    /// A sampled counter. The CPU is halted for the rest of the second, which goes to the root.
    fn count(self, family: Family, cpu: u32, parts: &[OwnerPart]) -> Case {
        let halted = 1.0 - parts.iter().map(|part| part.seconds).sum::<f64>();
        let amount = parts.iter().map(|part| part.amount).sum();
        let parts = [parts, &[part(ROOT, halted, 0.0)]].concat();
        self.delta(meter(family, Some(cpu)), amount, WHOLE, &parts)
    }

    /// A sampled counter that counts one for each busy second.
    fn count_seconds(self, family: Family, cpu: u32, busy: &[(Owner, f64)]) -> Case {
        let parts: Vec<_> =
            busy.iter().map(|&(owner, seconds)| part(owner, seconds, seconds)).collect();
        self.count(family, cpu, &parts)
    }

    /// A CPU of which only the time is known.
    fn time(self, cpu: u32, busy: &[(Owner, f64)]) -> Case {
        let active = busy.iter().map(|(_, seconds)| seconds).sum();
        self.count_seconds(WorkloadCpuSeconds, cpu, busy).unsampled(
            Family::ActiveSeconds,
            cpu,
            active,
        )
    }

    /// A CPU with its time and its cycles.
    fn cpu(self, cpu: u32, busy: &[(Owner, f64)]) -> Case {
        self.time(cpu, busy).count_seconds(Family::Cycles, cpu, busy)
    }

    fn idle(mut self, cpus: &[u32]) -> Case {
        for cpu in cpus {
            self = self.cpu(*cpu, &[]);
        }
        self
    }

    fn claim(mut self, cpu: u32, workload: WorkloadId, is_sampled: bool) -> Case {
        self.claims.insert(cpu, Claim { workload, is_sampled });
        self
    }

    fn divide(&self) -> (Shares, CoverageMap) {
        let node = Node {
            cpus: &[0, 1, 2, 3].map(|id| Cpu { id, socket: 0, core: id / 2 * 2, l3: 0 }),
            owner_of: &|id| match id {
                ..10 => CgroupOwner { account: System.into(), may_hold_unsampled_jobs: true },
                _ => CgroupOwner {
                    account: Party::Workload(id).into(),
                    may_hold_unsampled_jobs: false,
                },
            },
            claims: &self.claims,
            cgroup_seconds: &self.cgroup_seconds,
        };
        divide(&node, &self.deltas)
    }

    fn shares_of(&self, family: Family) -> Vec<(Party, Method, f64)> {
        let (shares, _) = self.divide();
        let mut found = Vec::new();
        for (party, own) in &shares.by_party {
            for share in own.iter().filter(|it| shares.items[it.item].series.family == family) {
                found.push((*party, share.method, share.amount));
            }
        }
        found
    }

    #[track_caller]
    fn check(&self, family: Family, expected: &[(Party, Method, f64)]) {
        let mut found = self.shares_of(family);
        for (_, _, amount) in &mut found {
            *amount = rounded(*amount);
        }
        found.retain(|(_, _, amount)| *amount != 0.0);
        found.sort_by_key(|(party, method, _)| (*party, *method));
        assert_eq!(found, expected);
    }

    /// The counted, scaled and missed parts of a job's second.
    fn coverage(&self, measurement: &str, party: Party) -> [f64; 3] {
        let (_, coverage) = self.divide();
        let Party::Workload(id) = party else { panic!() };
        let own = coverage.of(measurement, party, &coverage.cpus_by_workload()[&id]);
        [own.counted, own.scaled, own.missed].map(rounded)
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

#[test]
fn a_lone_small_job_does_not_pay_for_the_machine() {
    let case = Case::default().cpu(0, &[(A, 0.5)]).idle(&[1, 2, 3]).socket(Energy, 80.0);
    case.check(WorkloadEnergy, &[(JOB_A, Cycles, 20.0), (Idle, Cycles, 60.0)]);
    case.check(WorkloadCpuSeconds, &[(JOB_A, Sampled, 0.5), (Idle, Sampled, 3.5)]);
}

#[test]
fn one_thread_on_every_core_pays_for_the_package_even_if_it_moves_between_siblings() {
    let case =
        Case::default().cpu(0, &[(A, 1.0)]).idle(&[1]).cpu(2, &[(A, 0.5)]).cpu(3, &[(A, 0.5)]);
    case.socket(Energy, 80.0).check(WorkloadEnergy, &[(JOB_A, Cycles, 80.0)]);
}

#[test]
fn a_core_costs_the_same_with_one_busy_thread_as_with_two() {
    let case =
        Case::default().cpu(0, &[(A, 1.0)]).idle(&[1]).cpu(2, &[(B, 1.0)]).cpu(3, &[(B, 1.0)]);
    let case = case.socket(Energy, 80.0).socket(MemoryIo, 9.0);
    case.check(WorkloadEnergy, &[(JOB_A, Cycles, 40.0), (JOB_B, Cycles, 40.0)]);
    case.check(WorkloadMemoryIo, &[(JOB_A, Cycles, 3.0), (JOB_B, Cycles, 6.0)]);
}

#[test]
fn core_energy_weighs_a_hot_core_more_and_a_resting_one_little() {
    let case = Case::default().cpu(0, &[(A, 1.0)]).cpu(1, &[(B, 0.5)]).cpu(2, &[(ROOT, 0.5)]);
    let case = case.idle(&[3]).unsampled(CoreEnergy, 0, 9.0).unsampled(CoreEnergy, 2, 2.0);
    // One core is idle for half of the time. The weights are 6 and 3, and 2 × 0.5 on that core.
    let by = Method::CoreEnergy;
    let expected = [(JOB_A, by, 45.0), (JOB_B, by, 22.5), (System, by, 7.5), (Idle, by, 25.0)];
    case.socket(Energy, 100.0).check(WorkloadEnergy, &expected);
}

#[test]
fn a_working_core_without_an_energy_reading_is_not_free() {
    let case = Case::default().cpu(0, &[(A, 1.0)]).cpu(2, &[(B, 1.0)]).idle(&[1, 3]);
    let case = case.unsampled(CoreEnergy, 0, 9.0).socket(Energy, 4.0);
    case.check(WorkloadEnergy, &[(JOB_A, Cycles, 2.0), (JOB_B, Cycles, 2.0)]);
}

#[test]
fn without_cycles_energy_follows_cpu_time() {
    let mut case = Case::default().socket(Energy, 8.0);
    for cpu in 0..4 {
        case = case.time(cpu, &[(A, 0.75), (B, 0.25)]);
    }
    case.check(WorkloadEnergy, &[(JOB_A, CpuTime, 6.0), (JOB_B, CpuTime, 2.0)]);
}

#[test]
fn bytes_follow_fills_or_else_cycles() {
    let case =
        Case::default().cpu(0, &[(A, 0.5), (B, 0.5)]).idle(&[1, 2, 3]).socket(MemoryIo, 10.0);
    case.check(WorkloadMemoryIo, &[(JOB_A, Cycles, 5.0), (JOB_B, Cycles, 5.0)]);
    let case = case.count(MemoryFills, 0, &[part(A, 0.5, 900.0), part(B, 0.5, 100.0)]);
    case.check(WorkloadMemoryIo, &[(JOB_A, Method::Fills, 9.0), (JOB_B, Method::Fills, 1.0)]);
}

#[test]
fn what_unread_cpus_used_falls_on_no_workload() {
    let case = Case::default().cpu(0, &[(A, 0.5)]).idle(&[1]).socket(Energy, 4.0);
    let expected = [(JOB_A, Cycles, 1.0), (Idle, Cycles, 1.0), (Unattributed, Cycles, 2.0)];
    case.check(WorkloadEnergy, &expected);
}

#[test]
fn lost_samples_are_nobodys_and_an_unflushed_count_is_the_cpus_owners() {
    let owners = [(A, 0.25), (Owner::Unknown, 0.25), (Owner::Unflushed, 0.5)];
    let case = Case::default().cpu(0, &owners).count_seconds(Flops, 0, &owners);
    case.check(WorkloadFlops, &[(JOB_A, Sampled, 0.25), (Unattributed, Sampled, 0.75)]);
    assert_eq!(case.coverage("flops", JOB_A), [0.25, 0.0, 0.75]);
    assert_eq!(case.coverage("cpu_time", JOB_A), [0.25, 0.0, 0.75]);
    let expected = [(JOB_A, Sampled, 0.25), (JOB_A, Cpuset, 0.5), (Unattributed, Sampled, 0.25)];
    case.claim(0, 10, true).check(WorkloadFlops, &expected);
}

#[test]
fn a_job_that_perf_cannot_see_gets_what_its_cpus_did() {
    let owners = [(ROOT, 0.5), (Owner::Agent, 0.125)];
    let case = Case::default().cpu(0, &owners).count_seconds(Flops, 0, &owners).claim(0, 10, false);
    case.check(WorkloadFlops, &[(JOB_A, Cpuset, 0.5), (System, Sampled, 0.125)]);
    let expected = [(JOB_A, Cpuset, 0.5), (System, Sampled, 0.125), (Idle, Sampled, 0.375)];
    case.check(WorkloadCpuSeconds, &expected);
    assert_eq!(case.coverage("flops", JOB_A), [1.0, 0.0, 0.0]);
}

#[test]
fn a_kernel_that_cannot_sample_goes_by_cpusets_and_cgroup_time() {
    let mut case = Case::default().claim(0, 10, false);
    for cpu in [0, 1] {
        case = case.unsampled(Family::ActiveSeconds, cpu, 1.0).unsampled(Flops, cpu, 7.0);
    }
    case.cgroup_seconds.insert(11, 0.75);
    case.check(WorkloadFlops, &[(JOB_A, Cpuset, 7.0), (Unattributed, Cpuset, 7.0)]);
    let expected =
        [(JOB_A, Cpuset, 1.0), (JOB_B, Method::Cgroup, 0.75), (Unattributed, Cpuset, 0.25)];
    case.check(WorkloadCpuSeconds, &expected);
    assert_eq!(case.coverage("flops", JOB_A), [1.0, 0.0, 0.0]);
}

#[test]
fn counts_of_groups_that_take_turns_follow_the_time_on_each_cpu() {
    let case = Case::default().time(0, &[(A, 0.3), (B, 0.1)]).time(1, &[(B, 1.0)]);
    let case = case.delta(meter(Flops, Some(0)), 8.0, HALF_SCALED, &[]);
    let case = case.delta(meter(Flops, Some(1)), 100.0, HALF_SCALED, &[]);
    case.check(WorkloadFlops, &[(JOB_A, TimeShare, 6.0), (JOB_B, TimeShare, 102.0)]);
    assert_eq!(case.coverage("flops", JOB_A), [0.5, 0.5, 0.0]);
    assert_eq!(case.coverage("cpu_time", JOB_A), [1.0, 0.0, 0.0]);
}

#[test]
fn a_job_that_takes_the_counters_pays_its_time_and_energy_and_gets_no_neighbours_flops() {
    // The counters run only for the half of CPU 0 that the neighbour has.
    let mut case = Case::default().time(0, &[(A, 0.5), (B, 0.5)]).cpu(2, &[(B, 1.0)]).idle(&[1, 3]);
    for family in [Flops, Family::Cycles] {
        let parts = [part(B, 0.25, 10.0), part(Owner::Unknown, 0.25, 10.0)];
        let parts =
            if family == Flops { parts } else { parts.map(|it| OwnerPart { amount: 0.25, ..it }) };
        case = case.delta(meter(family, Some(0)), 4.0 * parts[0].amount, HALF_SCALED, &parts);
    }
    let case = case.socket(Energy, 8.0);
    case.check(WorkloadFlops, &[(JOB_B, Sampled, 10.0), (Unattributed, Sampled, 30.0)]);
    case.check(WorkloadEnergy, &[(JOB_A, CpuTime, 2.0), (JOB_B, Cycles, 6.0)]);
    assert_eq!(case.coverage("flops", JOB_A), [0.0, 0.0, 1.0]);
    assert_eq!(case.coverage("package_energy", JOB_A), [1.0, 0.0, 0.0]);
}

#[test]
fn a_job_alone_on_its_cpu_keeps_its_flops_while_another_program_multiplexes_them() {
    let case = Case::default().time(0, &[(A, 0.99), (Owner::Agent, 0.01)]);
    let case =
        case.delta(meter(Flops, Some(0)), 100.0, HALF_SCALED, &[part(Owner::Unknown, 0.5, 50.0)]);
    case.check(WorkloadFlops, &[(JOB_A, TimeShare, 99.0), (Unattributed, Sampled, 1.0)]);
    assert_eq!(case.coverage("flops", JOB_A), [0.505051, 0.494949, 0.0]);
}

#[test]
fn coverage_is_that_of_the_cpus_that_a_job_used() {
    let case = Case::default().cpu(0, &[(A, 0.75)]).cpu(2, &[(A, 0.25), (B, 0.5)]);
    let case =
        case.count_seconds(Flops, 0, &[(A, 0.75)]).delta(meter(MemoryIo, None), 0.0, MISSED, &[]);
    assert_eq!(case.coverage("flops", JOB_A), [0.75, 0.0, 0.25]);
    assert_eq!(case.coverage("flops", JOB_B), [0.0, 0.0, 1.0]);
    assert_eq!(case.coverage("memory_io", JOB_B), [0.0, 0.0, 1.0]);
}

#[test]
fn counts_that_have_yet_to_arrive_are_not_missed() {
    let case = Case::default().cpu(0, &[(A, 1.0)]);
    let case = case.delta(meter(Flops, Some(0)), 0.0, Coverage::default(), &[]);
    assert_eq!(case.coverage("flops", JOB_A), [0.0; 3]);
}

fn any_case() -> impl Strategy<Value = Case> {
    let owners = vec![ROOT, Owner::Cgroup(2), A, B, Owner::Agent, Owner::Unflushed, Owner::Unknown];
    let owners = (prop::sample::select(owners), prop_oneof![Just(0.0), 0.0..0.16]);
    let owners = prop::collection::vec(owners, 0..4);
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
    let counts = (prop::sample::select(families), 0..5u32, owners.clone(), 0..3);
    let counts = prop::collection::vec(counts, 0..30);
    let times = prop::collection::vec((0..5u32, owners), 0..6);
    let claims = prop::collection::vec((0..4u32, 10..13u64, any::<bool>()), 0..3);
    (counts, times, claims).prop_map(|(counts, times, claims)| {
        let mut case = Case::default();
        for (family, cpu, owners, style) in counts {
            let parts: Vec<_> = owners.iter().map(|&(owner, it)| part(owner, it, it)).collect();
            let amount = parts.iter().map(|part| part.amount).sum();
            case = match (family, style) {
                (Energy | MemoryIo, _) => case.socket(family, amount),
                (_, 0) => case.count(family, cpu, &parts),
                (_, 1) => case.delta(meter(family, Some(cpu)), 2.0 * amount, HALF_SCALED, &parts),
                _ => case.unsampled(family, cpu, amount),
            };
        }
        for (cpu, owners) in times {
            case = case.count_seconds(WorkloadCpuSeconds, cpu, &owners);
            case.cgroup_seconds.insert(13, 0.0001);
        }
        for (cpu, workload, is_sampled) in claims {
            case = case.claim(cpu, workload, is_sampled);
        }
        case
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn workloads_and_remainders_gain_what_the_node_gains(case in any_case()) {
        for quantity in crate::model::quantity::QUANTITIES {
            let shares = case.shares_of(quantity.workload);
            prop_assert!(shares.iter().all(|(_, _, amount)| *amount >= 0.0));
            let shared: f64 = shares.iter().map(|(_, _, amount)| amount).sum();
            let family = quantity.node.unwrap_or(quantity.workload);
            let deltas = case.deltas.iter().filter(|delta| delta.meter.series.family == family);
            if quantity.node.is_some() {
                let gained: f64 = deltas.map(|delta| delta.amount).sum();
                prop_assert!((shared - gained).abs() < 1e-8, "{family:?}");
            } else if family == WorkloadCpuSeconds && case.claims.is_empty() && are_sampled(&case.deltas) {
                // A cgroup's own account can only come out of time that no workload has.
                prop_assert!((shared - deltas.count() as f64).abs() < 1e-9);
            }
        }
    }
}
