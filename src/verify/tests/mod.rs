//! The real kernels, planner and arithmetic, on counters that count the kernels' work by the config
//! bits that AMD and Intel document. This shows that `verify` tells right from wrong, and says
//! nothing about silicon.

mod fakes;

use std::sync::Arc;
use std::time::Duration;

use super::checks::Work;
use super::energy::Power;
use super::kernel::widest_arithmetic;
use super::observation::Observation;
use super::*;
use crate::model::Cpu;
use crate::os::kernels;
use fakes::{ExtendedFiles, FakeCounters, FakeHardware, FakeLauncher, Fault};

/// Runs the `wanted` checks on a test machine. `profile` is YAML that a site has added, if any.
fn verify(
    machine: &str,
    settings: &str,
    profile: &str,
    wanted: fn(&Check) -> bool,
) -> Vec<Finding> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config"), settings).unwrap();
    let mut config = Config::load(&folder.path().join("config")).unwrap();
    config.path.profiles = Some(folder.path().into());
    if !profile.is_empty() {
        std::fs::write(folder.path().join("site.yaml"), profile).unwrap();
    }

    let platform = crate::simulate::platform(machine, &config, Default::default()).unwrap();
    verify_on(platform, &config, Fault::None, wanted)
}

/// Runs the `wanted` checks on a test machine with [`ExtendedFiles`], whose counters have a fault.
fn verify_with_fault(machine: &str, fault: Fault, wanted: fn(&Check) -> bool) -> Vec<Finding> {
    let (config, mut platform) = crate::testing::simulated(machine, "");
    platform.files = Arc::new(ExtendedFiles::new(&platform, fault));
    verify_on(platform, &config, fault, wanted)
}

fn verify_on(
    mut platform: Platform,
    config: &Config,
    fault: Fault,
    wanted: fn(&Check) -> bool,
) -> Vec<Finding> {
    let hardware = Arc::new(FakeHardware::new(&platform, fault));
    platform.counters = Arc::new(FakeCounters { hardware: Arc::clone(&hardware) });

    let checks: Vec<Check> = checks(&platform).into_iter().filter(wanted).collect();
    let launcher = FakeLauncher { hardware: Arc::clone(&hardware), check: checks.last().cloned() };
    let effort = Effort { duration: Duration::from_millis(10), min_buffer_bytes: 32 << 20 };
    let setup = Setup { platform: &platform, launcher: &launcher, effort };
    run(config, setup, &checks, &mut |check, rounds| {
        if rounds > 0 {
            hardware.record(check.clone(), rounds, None);
        }
    })
    .unwrap()
}

/// Each finding's kernel, its result, and its error to the nearest 10%.
fn outline(findings: &[Finding]) -> Vec<(&str, Verdict, i32)> {
    let mut rows = Vec::new();
    for finding in findings {
        let percent = (finding.error.unwrap_or(0.0) * 10.0).round() as i32 * 10;
        rows.push((finding.kernel.as_str(), finding.result, percent));
    }
    rows
}

const BY_PRECISION: &str = "measurements: {enable: [flops_by_precision]}";
const GENOA: &str = "title: Wrong\nextends: amd-zen4-server\n\
    match: [{vendor: AuthenticAMD, family: 0x19, models: [0x11]}]\n";
const GRANITE_RAPIDS: &str = "title: Wrong\nextends: intel-granite-rapids\n\
    match: [{vendor: GenuineIntel, family: 6, models: [0xad]}]\n";

/// A profile whose one source of `measurement` has these events, weights and labels.
fn wrong_profile(base: &str, measurement: &str, pmu: &str, terms: &[(&str, u32, &str)]) -> String {
    let mut entries = Vec::new();
    for (event, times, labels) in terms {
        entries.push(format!("{{event: '{event}', times: {times}, labels: {{{labels}}}}}"));
    }
    let count = entries.join(", ");
    format!(
        "{base}measurements: {{{measurement}: [{{pmu: [{pmu}], document: x, count: [{count}]}}]}}"
    )
}

const READ: &str = "memory: dram, direction: read";
const WRITE: &str = "memory: dram, direction: write";

fn first_sockets_streams(check: &Check) -> bool {
    matches!(check.work, Work::Read | Work::Write) && check.cpu.socket == 0
}

fn is_energy(check: &Check) -> bool {
    matches!(check.work, Work::Energy(_))
}

#[test]
fn the_built_in_profiles_pass() {
    thread::scope(|scope| {
        for (machine, settings, sockets) in
            [("genoa", "", 2), ("granite-ridge", BY_PRECISION, 1), ("granite-rapids", "", 2)]
        {
            scope.spawn(move || {
                let findings =
                    verify(machine, settings, "", |it| !it.runs_as_job() && !is_energy(it));
                assert_eq!(findings.len(), 1 + kernels::arithmetic().len() + 2 * sockets);
                assert_eq!(
                    Verdict::overall(&findings),
                    Verdict::Passed,
                    "{machine}: {findings:#?}"
                );
            });
        }
    });
}

#[test]
fn a_flop_mask_without_multiplies_fails() {
    let terms = [("event=0x03,umask=0x0d", 1, "precision: mixed")];
    let findings = verify("genoa", "", &wrong_profile(GENOA, "flops", "cpu", &terms), |check| {
        check.measurement() == "flops" && check.kernel().starts_with("fp64 scalar")
    });
    assert_eq!(outline(&findings)[0], ("fp64 scalar mul+add", Verdict::Failed, -50));
    assert!(findings[1..].iter().all(|fma| fma.result == Verdict::Passed));
    assert_eq!(Verdict::overall(&findings), Verdict::Failed);
}

#[test]
fn a_wrong_weight_and_a_wrong_precision_fail() {
    let terms = [
        ("event=0xc7,umask=0x04", 4, "precision: fp64"),
        ("event=0xc7,umask=0x08", 4, "precision: fp64"),
        ("event=0xc7,umask=0x02", 1, "precision: fp32"),
    ];
    let profile = wrong_profile(GRANITE_RAPIDS, "flops", "cpu", &terms);
    let findings =
        verify("granite-rapids", "", &profile, |c| c.kernel().ends_with("128-bit mul+add"));
    let expected = [
        ("fp64 128-bit mul+add", Verdict::Failed, 100),
        ("fp32 128-bit mul+add", Verdict::Failed, -100),
    ];
    assert_eq!(outline(&findings), expected);
}

#[test]
fn one_sub_channel_of_two_fails() {
    let terms = [("event=0x05,umask=0xcf", 64, READ), ("event=0x05,umask=0xf0", 64, WRITE)];
    let profile = wrong_profile(GRANITE_RAPIDS, "memory_io", "uncore_imc", &terms);
    let findings = verify("granite-rapids", "", &profile, first_sockets_streams);
    let expected =
        [("streaming read", Verdict::Failed, -50), ("streaming write", Verdict::Failed, -50)];
    assert_eq!(outline(&findings), expected);
}

#[test]
fn reads_that_also_count_as_writes_fail() {
    let terms = [("event=0x0a,rdwrmask=1", 64, READ), ("event=0x0a,rdwrmask=0", 64, WRITE)];
    let profile = wrong_profile(GENOA, "memory_io", "amd_umc", &terms);
    let findings = verify("genoa", "", &profile, first_sockets_streams);
    assert_eq!(outline(&findings)[0], ("streaming read", Verdict::Failed, 0));
}

#[test]
fn a_core_type_without_a_flop_event_keeps_the_machine_from_passing() {
    let findings = verify("raptor-lake", "", "", |check| check.kernel() == "fp64 scalar mul+add");
    let mut results: Vec<_> =
        findings.iter().map(|found| (found.result, found.measurement)).collect();
    results.sort();
    let passed = ["flops", "instructions", "instructions"].map(|name| (Verdict::Passed, name));
    assert_eq!(results, [&passed[..], &[(Verdict::NotMeasurable, "flops")]].concat());
    assert_eq!(Verdict::overall(&findings), Verdict::NotMeasurable);
    assert_eq!(Verdict::overall(&[]), Verdict::NotMeasurable);
}

#[test]
fn background_is_subtracted_but_never_trusted_far() {
    let cpu = Cpu { id: 0, socket: 0, core: 0, l3: 0 };
    let check =
        Check { work: Work::Read, cpu, may_run: true, numa_node: None, load_cpus: Vec::new() };
    // The amounts are percentages of the kernel's work.
    for (counted, background, multiplexed, verdict) in [
        (108.0, 8.0, false, Verdict::Passed),
        (108.0, 0.0, false, Verdict::Failed),
        (108.0, 0.0, true, Verdict::Passed),
        (89.0, 0.0, true, Verdict::Failed),
        (150.0, 50.0, false, Verdict::NotMeasurable),
        (90.0, 50.0, false, Verdict::Failed),
        (0.0, 0.0, false, Verdict::Failed),
        (f64::NAN, 0.0, false, Verdict::Failed),
    ] {
        let (counted, background) = (counted * 64.0, background * 64.0);
        let seen = Observation { counted, background, miscounted: 0.0, multiplexed };
        assert_eq!(Finding::judge(&check, 100, seen).result, verdict, "{seen:?}");
    }
}

#[test]
fn two_cgroups_pass_only_if_each_is_billed_for_its_own_work() {
    use Verdict::{Failed, Passed};
    for (fault, flops, bytes) in [
        (Fault::None, (Passed, 0), (Passed, 0)),
        (Fault::SwappedCgroups, (Failed, -100), (Failed, -100)),
        (Fault::FillsFollowArithmetic, (Passed, 0), (Failed, -50)),
    ] {
        let findings = verify_with_fault("granite-ridge", fault, Check::runs_as_job);
        let expected =
            [("arithmetic in a cgroup", flops.0, flops.1), ("reads in a cgroup", bytes.0, bytes.1)];
        assert_eq!(outline(&findings), expected, "{findings:#?}");
    }
}

#[test]
fn bytes_must_be_right_on_each_numa_node_and_show_on_its_socket() {
    use Verdict::{Failed, Passed};
    for (fault, expected) in [
        (Fault::None, [Passed; 4]),
        (Fault::HalfOfNodeOne, [Passed, Failed, Passed, Passed]),
        (Fault::SwappedSockets, [Failed; 4]),
    ] {
        let findings =
            verify_with_fault("granite-rapids", fault, |it| matches!(it.work, Work::Read));
        assert_eq!(findings.len(), expected.len());
        for (node, finding) in (0..).zip(&findings) {
            assert_eq!((finding.numa_node, finding.result), (Some(node), expected[node as usize]));
            assert!(finding.bytes_per_second > Some(0.0));
        }
    }
}

#[test]
fn energy_must_rise_under_load_and_stay_under_the_limit() {
    for (fault, verdict, words) in [
        (Fault::None, Verdict::Passed, "the limit is 400 W"),
        (Fault::EnergyIgnoresLoad, Verdict::Failed, "no rise"),
        (Fault::EnergyTooHigh, Verdict::Failed, "over the limit"),
    ] {
        let findings = verify_with_fault("granite-ridge", fault, is_energy);
        let has_reason = findings[0].reason.as_ref().unwrap().contains(words);
        assert!(findings[0].result == verdict && has_reason, "{findings:#?}");
    }
}

#[test]
fn a_busy_socket_excuses_a_missing_rise_but_not_a_dead_meter() {
    let cpu = Cpu { id: 0, socket: 0, core: 0, l3: 0 };
    let work = Work::Energy(widest_arithmetic());
    let check = Check { work, cpu, may_run: true, numa_node: None, load_cpus: vec![0] };
    for (watts, verdict) in [(200.0, Verdict::NotMeasurable), (0.0, Verdict::Failed)] {
        let power = Power {
            idle_watts: watts,
            loaded_watts: watts,
            joules: watts,
            limit_watts: None,
            added_load: 0.1,
        };
        assert_eq!(power.judge(&check, 1).result, verdict);
    }
}

#[test]
fn speed_is_known_work_over_time() {
    let cpu = Cpu { id: 0, socket: 0, core: 0, l3: 0 };
    let check =
        Check { work: Work::Read, cpu, may_run: true, numa_node: None, load_cpus: Vec::new() };
    let run = kernel::Run { rounds: 1_000_000, elapsed: Duration::from_millis(500) };
    let finding = Finding::not_measurable(&check, None, String::new()).with_rate(&check, run);
    assert_eq!((finding.bytes_per_second, finding.flops_per_second), (Some(128e6), None));
}

#[test]
fn a_jobs_bill_is_shown_as_it_is_and_may_hold_the_background() {
    let cpu = Cpu { id: 0, socket: 0, core: 0, l3: 0 };
    let check =
        Check { work: Work::JobRead, cpu, may_run: true, numa_node: None, load_cpus: Vec::new() };
    // The amounts are percentages of the kernel's work.
    for (billed, background, to_other, verdict) in [
        (100.0, 15.0, 0.0, Verdict::Passed),
        (120.0, 15.0, 0.0, Verdict::Passed),
        (120.0, 0.0, 0.0, Verdict::Failed),
        (100.0, 0.0, 15.0, Verdict::Failed),
        (300.0, 200.0, 0.0, Verdict::NotMeasurable),
    ] {
        let seen = Observation {
            counted: billed * 64.0,
            background: background * 64.0,
            miscounted: to_other * 64.0,
            multiplexed: false,
        };
        let finding = Finding::judge(&check, 100, seen);
        assert_eq!((finding.result, finding.measured), (verdict, Some(seen.counted)));
    }
}
