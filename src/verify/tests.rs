//! The real kernels, planner and arithmetic, on counters that count the kernels' work by the config
//! bits that AMD and Intel document. This shows that `verify` tells right from wrong, and says
//! nothing about silicon.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::checks::Work;
use super::judge::Observation;
use super::kernels::{Precision, SCALAR_INSTRUCTIONS_PER_ROUND};
use super::*;
use crate::hardware::host::Cpu;
use crate::os::counters::{Counters, Encoding, Group, Reading};

struct Silicon {
    host: Host,
    pmu_names: HashMap<u32, String>,
    controllers_per_socket: u64,
    /// Each batch that has run, with its rounds.
    done: Mutex<Vec<(Check, u64)>>,
}

impl Silicon {
    /// How far one round of a kernel moves an event that was opened on `cpu`.
    fn per_round(&self, cpu: &Cpu, event: &Encoding, check: &Check) -> f64 {
        let pmu = self.pmu_names.get(&event.pmu_type).map_or("", String::as_str);
        let (code, mask) = (event.config[0] & !0xff00, event.config[0] >> 8 & 0xff);
        let on_core = ["cpu", "cpu_core", "cpu_atom"].contains(&pmu) && cpu.id == check.cpu.id;
        let on_socket = cpu.socket == check.cpu.socket;
        let line = 1.0 / self.controllers_per_socket as f64;
        let has = |bits: u64| f64::from(mask & bits == bits);
        match (check.work, code) {
            (Work::Instructions(_), 0xc0) if on_core => SCALAR_INSTRUCTIONS_PER_ROUND as f64,
            (Work::Flops(kernel), 0x03 | 0xc7) if on_core => {
                let single = kernel.precision == Precision::Fp32;
                let lanes =
                    kernel.vector_bits.map_or(1, |bits| bits / if single { 32 } else { 64 });
                if code == 0xc7 {
                    // Intel counts instructions, an FMA twice, with a bit per width and precision.
                    let width = kernel.vector_bits.map_or(0, |bits| bits.ilog2() - 6);
                    return 16.0 * has(1 << (2 * width + u32::from(single)));
                }
                // AMD counts operations, by a bit per kind. Zen 5's top bits choose a type.
                let zen5_type = 2 + 2 * u64::from(!single) + u64::from(lanes > 1);
                let per_lane =
                    if kernel.operation == "mul+add" { has(1) + has(2) } else { 2.0 * has(8) };
                8.0 * lanes as f64 * per_lane * f64::from([0, zen5_type].contains(&(mask >> 5)))
            }
            (Work::Read, 0x0a) if on_socket && pmu.starts_with("amd_umc") && mask != 2 => line,
            (Work::Write, 0x0a) if on_socket && pmu.starts_with("amd_umc") && mask != 1 => line,
            // Granite Rapids has an event for each of a controller's two sub-channels.
            (Work::Read, 5 | 6) if on_socket && pmu.contains("imc") => has(0xcf) * line / 2.0,
            (Work::Write, 5 | 6) if on_socket && pmu.contains("imc") => has(0xf0) * line / 2.0,
            _ => 0.0,
        }
    }
}

struct SiliconCounters(Arc<Silicon>);

impl Counters for SiliconCounters {
    fn open(&self, cpu: u32, events: &[Encoding], _: Option<usize>) -> io::Result<Box<dyn Group>> {
        let cpu = *self.0.host.cpus.iter().find(|known| known.id == cpu).unwrap();
        Ok(Box::new(Open(Arc::clone(&self.0), cpu, events.to_vec(), Instant::now())))
    }
}

struct Open(Arc<Silicon>, Cpu, Vec<Encoding>, Instant);

impl Group for Open {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let Open(silicon, cpu, events, opened) = self;
        let (done, age) = (silicon.done.lock(), opened.elapsed());
        let value = |event: &Encoding| {
            let work = done
                .iter()
                .map(|(check, rounds)| silicon.per_round(cpu, event, check) * *rounds as f64);
            // Other programs keep every counter moving, without which the agent distrusts it.
            let cycles_or_instructions = [0x3c, 0x76, 0xc0].contains(&event.config[0]);
            let background = if cycles_or_instructions { 4e5 } else { 500.0 };
            (work.sum::<f64>() + background * age.as_secs_f64()) as u64
        };
        let (time, values) = (age.as_nanos() as u64, events.iter().map(value).collect());
        *reading = Reading { enabled: time, running: time, values, switches: 0 };
        Ok(())
    }
}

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

    let mut platform = crate::simulate::platform(machine, &config, Default::default()).unwrap();
    let host = Host::read(&platform);
    let with_type = |pmu: &crate::hardware::host::Pmu| {
        let path = format!("/sys/bus/event_source/devices/{}/type", pmu.name);
        (platform.files.value(&path).unwrap(), pmu.name.clone())
    };
    let count = |kind| host.pmus.iter().filter(|pmu| pmu.kind() == kind).count() as u64;
    let silicon = Arc::new(Silicon {
        pmu_names: host.pmus.iter().map(with_type).collect(),
        controllers_per_socket: count("uncore_imc")
            + count("amd_umc") / host.sockets().len() as u64,
        done: Mutex::default(),
        host,
    });
    platform.counters = Arc::new(SiliconCounters(Arc::clone(&silicon)));

    let checks: Vec<Check> = checks(&platform).into_iter().filter(wanted).collect();
    let effort = Effort { duration: Duration::from_millis(10), least_buffer_bytes: 32 << 20 };
    let mut record = |check: &Check, rounds| silicon.done.lock().push((check.clone(), rounds));
    run(&config, &platform, &checks, effort, &mut record).unwrap()
}

/// Each finding's kernel, its result, and its error to the nearest 10%.
fn outline(findings: &[Finding]) -> Vec<(&str, Verdict, i32)> {
    let tens = |error: Option<f64>| (error.unwrap_or(0.0) * 10.0).round() as i32 * 10;
    findings.iter().map(|found| (&*found.kernel, found.result, tens(found.error))).collect()
}

const BY_PRECISION: &str = "measurements: {enable: [flops_by_precision]}";
const GENOA: &str = "title: Wrong\nextends: amd-zen4-server\n\
    match: [{vendor: AuthenticAMD, family: 0x19, models: [0x11]}]\n";
const GRANITE_RAPIDS: &str = "title: Wrong\nextends: intel-granite-rapids\n\
    match: [{vendor: GenuineIntel, family: 6, models: [0xad]}]\n";

/// A profile whose one source of `measurement` has these events, weights and labels.
fn wrong(base: &str, measurement: &str, pmu: &str, terms: &[(&str, u32, &str)]) -> String {
    let term = |(event, times, labels): &(&str, u32, &str)| {
        format!("{{event: '{event}', times: {times}, labels: {{{labels}}}}}")
    };
    let count = terms.iter().map(term).collect::<Vec<_>>().join(", ");
    format!(
        "{base}measurements: {{{measurement}: [{{pmu: [{pmu}], document: x, count: [{count}]}}]}}"
    )
}

const READ: &str = "memory: dram, direction: read";
const WRITE: &str = "memory: dram, direction: write";

fn first_sockets_streams(check: &Check) -> bool {
    check.measurement() == "memory_io" && check.cpu.socket == 0
}

#[test]
fn the_built_in_profiles_pass() {
    thread::scope(|scope| {
        for (machine, settings, sockets) in
            [("genoa", "", 2), ("granite-ridge", BY_PRECISION, 1), ("granite-rapids", "", 2)]
        {
            scope.spawn(move || {
                let findings = verify(machine, settings, "", |_| true);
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
    let findings = verify("genoa", "", &wrong(GENOA, "flops", "cpu", &terms), |check| {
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
    let profile = wrong(GRANITE_RAPIDS, "flops", "cpu", &terms);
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
    let profile = wrong(GRANITE_RAPIDS, "memory_io", "uncore_imc", &terms);
    let findings = verify("granite-rapids", "", &profile, first_sockets_streams);
    let expected =
        [("streaming read", Verdict::Failed, -50), ("streaming write", Verdict::Failed, -50)];
    assert_eq!(outline(&findings), expected);
}

#[test]
fn reads_that_also_count_as_writes_fail() {
    let terms = [("event=0x0a,rdwrmask=1", 64, READ), ("event=0x0a,rdwrmask=0", 64, WRITE)];
    let profile = wrong(GENOA, "memory_io", "amd_umc", &terms);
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
    let check = Check { work: Work::Read, cpu, may_run: true };
    // In hundredths of the work.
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
        let seen = Observation { counted, background, stray: 0.0, multiplexed };
        assert_eq!(Finding::judge(&check, 100, seen).result, verdict, "{seen:?}");
    }
}
