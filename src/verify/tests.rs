//! The real kernels, planner and arithmetic, on counters that count the kernels' work by the config
//! bits that AMD and Intel document. This shows that `verify` tells right from wrong, and says
//! nothing about silicon.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::checks::Work;
use super::observation::Observation;
use super::*;
use crate::model::Cpu;
use crate::os::counters::{Counters, Encoding, Group, Reading};
use crate::os::kernels::{self, Arithmetic, Precision, SCALAR_INSTRUCTIONS_PER_ROUND};

/// A machine whose events count the work that the kernels report.
struct FakeHardware {
    host: Host,
    pmu_names: HashMap<u32, String>,
    controllers_per_socket: u64,
    batches: Mutex<Vec<Batch>>,
}

/// Some rounds that a check's kernel has done.
struct Batch {
    check: Check,
    rounds: u64,
}

impl FakeHardware {
    fn new(platform: &Platform) -> FakeHardware {
        let host = Host::read(platform);
        let mut pmu_names = HashMap::new();
        for pmu in &host.pmus {
            let path = format!("/sys/bus/event_source/devices/{}/type", pmu.name);
            pmu_names.insert(platform.files.value(&path).unwrap(), pmu.name.clone());
        }
        // One Intel PMU stands for a controller of every socket, while each AMD one has its own.
        let intel = host.pmus.iter().filter(|pmu| pmu.kind() == "uncore_imc").count();
        let amd = host.pmus.iter().filter(|pmu| pmu.kind() == "amd_umc").count();
        let controllers_per_socket = (intel + amd / host.sockets().len()) as u64;
        FakeHardware { host, pmu_names, controllers_per_socket, batches: Mutex::default() }
    }

    /// How far one round of a kernel moves an event that was opened on `cpu`.
    fn per_round(&self, cpu: &Cpu, event: &Encoding, check: &Check) -> f64 {
        let pmu = self.pmu_names.get(&event.pmu_type).map_or("", String::as_str);
        let code = event.config[0] & !0xff00;
        let mask = event.config[0] >> 8 & 0xff;
        let on_core = ["cpu", "cpu_core", "cpu_atom"].contains(&pmu) && cpu.id == check.cpu.id;
        let on_umc = cpu.socket == check.cpu.socket && pmu.starts_with("amd_umc");
        let on_imc = cpu.socket == check.cpu.socket && pmu.contains("imc");
        let per_controller = 1.0 / self.controllers_per_socket as f64;
        match (check.work, code) {
            (Work::Instructions(_), 0xc0) if on_core => SCALAR_INSTRUCTIONS_PER_ROUND as f64,
            (Work::Flops(kernel), 0xc7) if on_core => intel_flop_event(kernel, mask),
            (Work::Flops(kernel), 0x03) if on_core => amd_flop_event(kernel, mask),
            (Work::Read, 0x0a) if on_umc && mask != 2 => per_controller,
            (Work::Write, 0x0a) if on_umc && mask != 1 => per_controller,
            // Granite Rapids has an event for each of a controller's two sub-channels.
            (Work::Read, 5 | 6) if on_imc => selects(mask, 0xcf) * per_controller / 2.0,
            (Work::Write, 5 | 6) if on_imc => selects(mask, 0xf0) * per_controller / 2.0,
            _ => 0.0,
        }
    }

    /// The value of an event that has been open on `cpu` for `age`.
    fn value(&self, cpu: &Cpu, event: &Encoding, age: Duration) -> u64 {
        let mut work = 0.0;
        for batch in self.batches.lock().iter() {
            work += self.per_round(cpu, event, &batch.check) * batch.rounds as f64;
        }
        // Other programs keep every counter moving, without which the agent distrusts it.
        let is_cycles_or_instructions = [0x3c, 0x76, 0xc0].contains(&event.config[0]);
        let background_rate = if is_cycles_or_instructions { 4e5 } else { 500.0 };
        (work + background_rate * age.as_secs_f64()) as u64
    }
}

/// 1 if a unit mask has all of `bits`, and otherwise 0.
fn selects(mask: u64, bits: u64) -> f64 {
    f64::from(mask & bits == bits)
}

/// Intel counts instructions, and an FMA twice. Each width and precision has a bit of the mask.
fn intel_flop_event(kernel: Arithmetic, mask: u64) -> f64 {
    let is_single = kernel.precision == Precision::Fp32;
    let width_index = kernel.vector_bits.map_or(0, |bits| bits.ilog2() - 6);
    16.0 * selects(mask, 1 << (2 * width_index + u32::from(is_single)))
}

/// AMD counts operations, with a bit of the mask for each kind. Zen 5's top bits choose a data type.
fn amd_flop_event(kernel: Arithmetic, mask: u64) -> f64 {
    let is_single = kernel.precision == Precision::Fp32;
    let lanes = kernel.vector_bits.map_or(1, |bits| bits / if is_single { 32 } else { 64 });
    let own_type = 2 + 2 * u64::from(!is_single) + u64::from(lanes > 1);
    let chosen_type = mask >> 5;
    if chosen_type != 0 && chosen_type != own_type {
        return 0.0;
    }
    let per_lane = match kernel.operation {
        "mul+add" => selects(mask, 1) + selects(mask, 2),
        _ => 2.0 * selects(mask, 8),
    };
    8.0 * lanes as f64 * per_lane
}

struct FakeCounters {
    hardware: Arc<FakeHardware>,
}

impl Counters for FakeCounters {
    fn open(&self, cpu: u32, events: &[Encoding], _: Option<usize>) -> io::Result<Box<dyn Group>> {
        let hardware = Arc::clone(&self.hardware);
        let cpu = *hardware.host.cpus.iter().find(|known| known.id == cpu).unwrap();
        Ok(Box::new(FakeGroup { hardware, cpu, events: events.to_vec(), opened: Instant::now() }))
    }
}

struct FakeGroup {
    hardware: Arc<FakeHardware>,
    cpu: Cpu,
    events: Vec<Encoding>,
    opened: Instant,
}

impl Group for FakeGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let age = self.opened.elapsed();
        let mut values = Vec::new();
        for event in &self.events {
            values.push(self.hardware.value(&self.cpu, event, age));
        }
        let time = age.as_nanos() as u64;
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
    let hardware = Arc::new(FakeHardware::new(&platform));
    platform.counters = Arc::new(FakeCounters { hardware: Arc::clone(&hardware) });

    let checks: Vec<Check> = checks(&platform).into_iter().filter(wanted).collect();
    let effort = Effort { duration: Duration::from_millis(10), min_buffer_bytes: 32 << 20 };
    run(&config, &platform, &checks, effort, &mut |check, rounds| {
        hardware.batches.lock().push(Batch { check: check.clone(), rounds });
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
    let check = Check { work: Work::Read, cpu, may_run: true };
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
