//! The real kernels, planner and arithmetic, on counters that count the kernels' work by the config
//! bits that AMD and Intel document. This shows that `verify` tells right from wrong, and says
//! nothing about silicon.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::checks::Work;
use super::energy::Power;
use super::jobs::{Job, JobKernel, Launcher};
use super::kernel::widest_arithmetic;
use super::observation::Observation;
use super::*;
use crate::model::Cpu;
use crate::os::counters::{Counters, Encoding, Group, Reading, Switch};
use crate::os::files::{Files, Tree};
use crate::os::kernels::{self, Arithmetic, Precision, SCALAR_INSTRUCTIONS_PER_ROUND};

/// A machine whose events count the work that the kernels report.
struct FakeHardware {
    host: Host,
    pmu_names: HashMap<u32, String>,
    controllers_per_socket: u64,
    batches: Mutex<Vec<Batch>>,
    fault: Fault,
}

/// A way in which the counters themselves are wrong.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// Samples name the other job's cgroup.
    SwappedCgroups,
    /// The event that shares out the bytes counts for both kernels alike.
    FillsFollowArithmetic,
    /// Each socket's traffic shows on the other's controllers.
    SwappedSockets,
    /// The controllers miss half of the traffic of NUMA node 1.
    HalfOfNodeOne,
    EnergyIgnoresLoad,
    EnergyTooHigh,
}

/// Event 0x165, whose top four bits lie at bit 32.
const ZEN5_FILLS: u64 = 0x1_0000_0065;
const IDLE_WATTS: f64 = 50.0;
const LIMIT_WATTS: f64 = 400.0;
/// The energy of one run of the load, which takes 0.1 s or, on a busy machine, many times that.
const LOAD_JOULES: f64 = 30.0;
const ARITHMETIC_CGROUP: u64 = 11;
const STREAM_CGROUP: u64 = 12;

/// Some rounds that a check's kernel has done.
struct Batch {
    check: Check,
    rounds: u64,
    /// The cgroup that samples name for it, if a job did it.
    cgroup: Option<u64>,
    ended: Instant,
}

impl FakeHardware {
    fn new(platform: &Platform, fault: Fault) -> FakeHardware {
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
        FakeHardware { host, pmu_names, controllers_per_socket, batches: Mutex::default(), fault }
    }

    /// How far one round of a kernel moves an event that was opened on `cpu`.
    fn per_round(&self, cpu: &Cpu, event: &Encoding, check: &Check) -> f64 {
        let pmu = self.pmu_names.get(&event.pmu_type).map_or("", String::as_str);
        let code = event.config[0] & !0xff00;
        let mask = event.config[0] >> 8 & 0xff;
        let on_core = ["cpu", "cpu_core", "cpu_atom"].contains(&pmu) && cpu.id == check.cpu.id;
        let on_socket = (cpu.socket == check.cpu.socket) != (self.fault == Fault::SwappedSockets);
        let on_umc = on_socket && pmu.starts_with("amd_umc");
        let on_imc = on_socket && pmu.contains("imc");
        let is_halved = self.fault == Fault::HalfOfNodeOne && check.numa_node == Some(1);
        let per_controller = if is_halved { 0.5 } else { 1.0 } / self.controllers_per_socket as f64;
        let on_fabric = on_socket && pmu == "amd_df";
        match (check.work, code) {
            (Work::Instructions(_), 0xc0) if on_core => SCALAR_INSTRUCTIONS_PER_ROUND as f64,
            (Work::Instructions(_), IRPERF) if pmu == "msr" && cpu.id == check.cpu.id => {
                SCALAR_INSTRUCTIONS_PER_ROUND as f64
            }
            // All of a socket's traffic goes through the first channel of its fabric.
            (Work::Read, 0xf00_001f) if on_fabric && mask == 0xfe => 1.0,
            (Work::Write, 0xf00_001f) if on_fabric && mask == 0xff => 1.0,
            (Work::Flops(kernel), 0xc7) if on_core => intel_flop_event(kernel, mask),
            (Work::Flops(kernel), 0x03) if on_core => amd_flop_event(kernel, mask),
            (Work::Read, ZEN5_FILLS) if on_core => 1.0,
            (Work::Flops(_), ZEN5_FILLS) if on_core => {
                f64::from(self.fault == Fault::FillsFollowArithmetic)
            }
            (Work::Read, 0x0a) if on_umc && mask != 2 => per_controller,
            (Work::Write, 0x0a) if on_umc && mask != 1 => per_controller,
            // Granite Rapids has an event for each of a controller's two sub-channels.
            (Work::Read, 5 | 6) if on_imc => selects(mask, 0xcf) * per_controller / 2.0,
            (Work::Write, 5 | 6) if on_imc => selects(mask, 0xf0) * per_controller / 2.0,
            _ => 0.0,
        }
    }

    /// The value of an event that has been open on `cpu` for `age`, in which `batches` were done.
    fn value(&self, cpu: &Cpu, event: &Encoding, age: Duration, batches: &[&Batch]) -> u64 {
        if self.pmu_names.get(&event.pmu_type).is_some_and(|pmu| pmu == "power") {
            return (self.package_joules(age, batches) * 2f64.powi(32)) as u64;
        }
        let mut work = 0.0;
        for batch in batches {
            work += self.per_round(cpu, event, &batch.check) * batch.rounds as f64;
        }
        // Other programs keep every counter moving, without which the agent distrusts it.
        let is_cycles_or_instructions = [0x3c, 0x76, 0xc0].contains(&event.config[0])
            || self.pmu_names.get(&event.pmu_type).is_some_and(|name| name == "msr");
        let background_rate = if is_cycles_or_instructions { 4e5 } else { 500.0 };
        (work + background_rate * age.as_secs_f64()) as u64
    }

    fn package_joules(&self, age: Duration, batches: &[&Batch]) -> f64 {
        let loads = batches.iter().filter(|batch| matches!(batch.check.work, Work::Energy(_)));
        let load_joules = if self.fault == Fault::EnergyIgnoresLoad { 0.0 } else { LOAD_JOULES };
        IDLE_WATTS * age.as_secs_f64() + load_joules * loads.count() as f64
    }

    fn record(&self, check: Check, rounds: u64, cgroup: Option<u64>) {
        self.batches.lock().push(Batch { check, rounds, cgroup, ended: Instant::now() });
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
    fn open(
        &self,
        cpu: u32,
        events: &[Encoding],
        ring: Option<usize>,
    ) -> io::Result<Box<dyn Group>> {
        let hardware = Arc::clone(&self.hardware);
        let cpu = *hardware.host.cpus.iter().find(|known| known.id == cpu).unwrap();
        Ok(Box::new(FakeGroup {
            hardware,
            cpu,
            events: events.to_vec(),
            opened: Instant::now(),
            is_sampling: ring.is_some(),
            taken_switches: 0,
        }))
    }
}

struct FakeGroup {
    hardware: Arc<FakeHardware>,
    cpu: Cpu,
    events: Vec<Encoding>,
    opened: Instant,
    is_sampling: bool,
    taken_switches: u64,
}

impl FakeGroup {
    /// What a read at the time `then` would have given. Each batch of a job ends in a switch.
    fn reading_at(&self, then: Instant) -> Reading {
        let all = self.hardware.batches.lock();
        let batches: Vec<&Batch> =
            all.iter().filter(|it| (self.opened..=then).contains(&it.ended)).collect();
        let age = then - self.opened;
        let mut values = Vec::new();
        for event in &self.events {
            values.push(self.hardware.value(&self.cpu, event, age, &batches));
        }
        let switches = batches.iter().filter(|batch| self.samples(batch)).count() as u64;
        let time = age.as_nanos() as u64;
        Reading { enabled: time, running: time, values, switches }
    }

    fn samples(&self, batch: &Batch) -> bool {
        self.is_sampling && batch.cgroup.is_some() && batch.check.cpu.id == self.cpu.id
    }
}

impl Group for FakeGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        *reading = self.reading_at(Instant::now());
        Ok(())
    }

    fn take_switches(&mut self, up_to: u64, take: &mut dyn FnMut(Switch)) {
        let mut ends = Vec::new();
        for batch in self.hardware.batches.lock().iter().filter(|batch| self.samples(batch)) {
            ends.push((batch.ended, batch.cgroup.unwrap()));
        }
        for (ended, cgroup) in ends {
            let Reading { enabled, running, values, switches: number } = self.reading_at(ended);
            if number > self.taken_switches && number <= up_to {
                take(Switch { cgroup, number, enabled, running, values: &values });
                self.taken_switches = number;
            }
        }
    }
}

/// Starts jobs that only tell the counters of their work, as if done where `check` runs.
struct FakeLauncher {
    hardware: Arc<FakeHardware>,
    check: Option<Check>,
}

struct FakeJob {
    hardware: Arc<FakeHardware>,
    check: Check,
    cgroup: u64,
}

impl Launcher for FakeLauncher {
    fn launch(&self, kernel: JobKernel) -> Result<Box<dyn Job>> {
        let is_arithmetic = kernel == JobKernel::Arithmetic;
        let work = if is_arithmetic { Work::Flops(widest_arithmetic()) } else { Work::Read };
        let is_swapped = self.hardware.fault == Fault::SwappedCgroups;
        let cgroup = if is_arithmetic != is_swapped { ARITHMETIC_CGROUP } else { STREAM_CGROUP };
        let check = Check { work, ..self.check.clone().unwrap() };
        Ok(Box::new(FakeJob { hardware: Arc::clone(&self.hardware), check, cgroup }))
    }
}

impl Job for FakeJob {
    fn begin(&mut self, _: Duration) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<u64> {
        let rounds = 1 << 22;
        thread::sleep(Duration::from_millis(10));
        self.hardware.record(self.check.clone(), rounds, Some(self.cgroup));
        Ok(rounds)
    }
}

/// A machine's files, with the jobs' cgroups, a power limit and two NUMA nodes in each socket.
struct ExtendedFiles {
    original: Arc<dyn Files>,
    added: Tree,
}

impl ExtendedFiles {
    fn new(platform: &Platform, fault: Fault) -> ExtendedFiles {
        let stream = JobKernel::Read { buffer_bytes: 0 }.cgroup_name();
        let arithmetic = JobKernel::Arithmetic.cgroup_name();
        // The load's energy is fixed, so it is the limit that makes it too high.
        let limit = if fault == Fault::EnergyTooHigh { IDLE_WATTS } else { LIMIT_WATTS };
        let zone = "/sys/class/powercap/intel-rapl:0";
        let host = Host::read(platform);
        let nodes = format!("0-{}", 2 * host.sockets().len() - 1);
        let mut added = Tree(BTreeMap::from([
            (format!("/sys/fs/cgroup/{arithmetic}/cgroup.id"), ARITHMETIC_CGROUP.to_string()),
            (format!("/sys/fs/cgroup/{stream}/cgroup.id"), STREAM_CGROUP.to_string()),
            (format!("{zone}/name"), "package-0".to_owned()),
            (format!("{zone}/constraint_0_name"), "long_term".to_owned()),
            (format!("{zone}/constraint_0_power_limit_uw"), (limit * 1e6).to_string()),
            (format!("{}/online", numa::NODES), nodes.clone()),
            (format!("{}/has_memory", numa::NODES), nodes),
        ]));
        for cpu in &host.cpus {
            let list = format!("{}/node{}/cpulist", numa::NODES, 2 * cpu.socket + cpu.core % 2);
            *added.0.entry(list).or_default() += &format!("{},", cpu.id);
        }
        ExtendedFiles { original: Arc::clone(&platform.files), added }
    }
}

impl Files for ExtendedFiles {
    fn read(&self, path: &str) -> io::Result<String> {
        self.added.read(path).or_else(|_| self.original.read(path))
    }

    fn list(&self, path: &str) -> Vec<String> {
        [self.original.list(path), self.added.list(path)].concat()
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
/// The `msr` PMU's event for the instructions that an AMD core retires.
const IRPERF: u64 = 6;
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
