//! Counters, jobs and files for the tests of `verify`, which can be right or have a chosen fault.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use parking_lot::Mutex;

use crate::hardware::host::Host;
use crate::model::Cpu;
use crate::os::counters::{Counters, Encoding, Group, Reading, Switch};
use crate::os::files::{Files, Tree};
use crate::os::kernels::{Arithmetic, Precision, SCALAR_INSTRUCTIONS_PER_ROUND};
use crate::os::platform::Platform;
use crate::verify::checks::{Check, Work};
use crate::verify::jobs::{Job, JobKernel, Launcher};
use crate::verify::kernel::widest_arithmetic;
use crate::verify::numa;

/// A machine whose events count the work that the kernels report.
pub struct FakeHardware {
    host: Host,
    pmu_names: HashMap<u32, String>,
    controllers_per_socket: u64,
    batches: Mutex<Vec<Batch>>,
    fault: Fault,
}

/// A way in which the counters themselves are wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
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
/// The `msr` PMU's event for the instructions that an AMD core retires.
const IRPERF: u64 = 6;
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
    pub fn new(platform: &Platform, fault: Fault) -> FakeHardware {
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

    pub fn record(&self, check: Check, rounds: u64, cgroup: Option<u64>) {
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

pub struct FakeCounters {
    pub hardware: Arc<FakeHardware>,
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
pub struct FakeLauncher {
    pub hardware: Arc<FakeHardware>,
    pub check: Option<Check>,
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
pub struct ExtendedFiles {
    original: Arc<dyn Files>,
    added: Tree,
}

impl ExtendedFiles {
    pub fn new(platform: &Platform, fault: Fault) -> ExtendedFiles {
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
