//! The simulator must refuse and share counters as Linux does, and its counters must follow its
//! jobs. Otherwise the tests that are built on it prove little.

use std::time::Duration;

use proptest::prelude::*;
use rustix::io::Errno;

use super::truth::Truth;
use super::*;
use crate::os::counters::{Encoding, Group, Reading};

const ZEN_CYCLES: u64 = 0x76;
const ZEN_FLOPS: u64 = 0x0f03;
const UMC_READS: u64 = 0x10a;
const UMC_WRITES: u64 = 0x20a;
const PACKAGE_ENERGY: u64 = 2;
const RING_BYTES: Option<usize> = Some(4096);

/// A built-in machine at a steady load on simulated time, with more keys for its file.
fn steady_with(name: &str, keys: &str) -> (Platform, Truth) {
    let text = format!("extends: {name}\nload: steady\n{keys}");
    truth::start(&text, &Config::default(), Clock::simulated()).unwrap()
}

fn steady(name: &str) -> Platform {
    let (platform, _) = steady_with(name, "");
    platform
}

fn encodings(on: &Platform, pmu: &str, configs: &[u64]) -> Vec<Encoding> {
    let pmu_type = on.files.value(&format!("/sys/bus/event_source/devices/{pmu}/type")).unwrap();
    configs.iter().map(|config| Encoding { pmu_type, config: [*config, 0, 0, 0] }).collect()
}

fn open(on: &Platform, pmu: &str, cpu: u32, configs: &[u64]) -> Result<Box<dyn Group>, Errno> {
    let opened = on.counters.open(cpu, &encodings(on, pmu, configs), None);
    opened.map_err(|error| Errno::from_io_error(&error).unwrap())
}

fn read(group: &mut Box<dyn Group>) -> Reading {
    let mut reading = Reading::default();
    group.read(&mut reading).unwrap();
    reading
}

/// What a group does in one second.
#[derive(Debug, PartialEq)]
struct Second {
    /// The fraction of it for which the group runs.
    running: f64,
    /// What its first event counts, to the nearest thousand.
    count: f64,
}

fn next_second(on: &Platform, group: &mut Box<dyn Group>) -> Second {
    let before = read(group);
    on.clock.sleep(Duration::from_secs(1));
    let after = read(group);
    Second {
        running: (after.running - before.running) as f64 / 1e9,
        count: ((after.values[0] - before.values[0]) as f64 / 1e3).round() * 1e3,
    }
}

fn first_second(on: &Platform, pmu: &str, configs: &[u64]) -> Second {
    next_second(on, &mut open(on, pmu, 0, configs).unwrap())
}

/// Reads a sampling group, and describes each switch by its cgroup and its times in milliseconds.
fn switches(group: &mut Box<dyn Group>) -> Vec<String> {
    let reading = read(group);
    let mut switches = Vec::new();
    group.take_switches(reading.switches, &mut |switch| {
        let (running, enabled) = (switch.running / 1_000_000, switch.enabled / 1_000_000);
        switches.push(format!("{} ran {running} of {enabled}", switch.cgroup));
    });
    switches
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-6 * expected, "{found} is not {expected}");
}

#[test]
fn only_a_described_encoding_counts() {
    let turin = steady("turin");
    assert_eq!(first_second(&turin, "cpu", &[ZEN_FLOPS]), Second { running: 1.0, count: 20e9 });
    assert_eq!(first_second(&turin, "cpu", &[0xff03]), Second { running: 1.0, count: 0.0 });
}

#[test]
fn bits_outside_the_format_are_dropped() {
    let misses = [0x00c8_17fe_0000_0135];
    let (named, generic) = (steady("sapphire-rapids"), steady("sapphire-rapids-generic"));
    assert_eq!(first_second(&named, "uncore_cha_0", &misses).count, 1e7);
    assert_eq!(first_second(&generic, "uncore_type_0_0", &misses).count, 0.0);
}

#[test]
fn what_the_kernel_refuses_is_refused() {
    let (turin, xeon) = (steady("turin"), steady("sapphire-rapids"));
    assert_eq!(open(&turin, "cpu", 0, &[ZEN_FLOPS; 4]).err(), Some(Errno::INVAL));
    assert_eq!(open(&turin, "amd_umc_12", 0, &[UMC_READS]).err(), Some(Errno::NODEV));
    assert_eq!(open(&turin, "power", 0, &[3]).err(), Some(Errno::INVAL));
    let (slots, retiring, waiting) = (0x400, 0x8000, 0x00c8_17fe_0000_0136);
    assert!(open(&xeon, "cpu", 0, &[slots, retiring]).is_ok());
    assert_eq!(open(&xeon, "cpu", 0, &[retiring, slots]).err(), Some(Errno::INVAL));
    assert_eq!(open(&xeon, "uncore_cha_0", 0, &[waiting; 2]).err(), Some(Errno::INVAL));
}

#[test]
fn a_group_that_needs_the_watchdogs_counter_opens_and_never_runs() {
    let turin = steady("turin");
    assert_eq!(first_second(&turin, "cpu", &[ZEN_CYCLES; 5]).running, 1.0);
    assert_eq!(first_second(&turin, "cpu", &[ZEN_FLOPS; 3]), Second { running: 0.0, count: 0.0 });
}

#[test]
fn the_cpus_of_a_socket_take_turns_on_the_same_uncore_counters() {
    let turin = steady("turin");
    let mut first = open(&turin, "amd_umc_12", 32, &[UMC_READS; 3]).unwrap();
    let second = open(&turin, "amd_umc_12", 127, &[UMC_WRITES; 3]).unwrap();
    assert_eq!(next_second(&turin, &mut first), Second { running: 0.5, count: 1e8 });
    drop(second);
    assert_eq!(next_second(&turin, &mut first), Second { running: 1.0, count: 2e8 });
}

#[test]
fn every_sampling_group_sees_the_same_switches_until_a_job_pins_the_counters() {
    let jobs = "jobs:
      - {id: 7, cpus: 0, end: 1, busy: 0.5}
      - {id: 8, cpus: 0, start: 1, busy: 0.25, pins_counters: true}";
    let (ryzen, _) = steady_with("granite-ridge", jobs);
    let mut software = ryzen.counters.open(0, &[], RING_BYTES).unwrap();
    let flops = encodings(&ryzen, "cpu", &[ZEN_FLOPS]);
    let mut hardware = ryzen.counters.open(0, &flops, RING_BYTES).unwrap();
    ryzen.clock.sleep(Duration::from_secs(2));

    let (software, hardware) = (switches(&mut software), switches(&mut hardware));
    let first_second = ["1000 ran 500 of 500", "2 ran 502 of 502", "1 ran 1000 of 1000"];
    assert_eq!(software[..3], first_second);
    assert_eq!(hardware[..3], first_second);
    assert_eq!(
        software[3..],
        ["1001 ran 1250 of 1250", "2 ran 1252 of 1252", "1 ran 2000 of 2000"]
    );
    assert_eq!(hardware[3..], ["2 ran 1002 of 1252", "1 ran 1750 of 2000"]);
}

#[test]
fn counters_and_the_truth_follow_a_job_that_starts_and_ends_between_two_reads() {
    // The job has one thread of each core, for a quarter of the time.
    let job = "jobs: [{id: 7, cpus: 0-15, start: 1.5, end: 2.5, busy: 0.5, compute: 0.2}]";
    let (ryzen, truth) = steady_with("granite-ridge", job);
    let mut flops = open(&ryzen, "cpu", 3, &[ZEN_FLOPS]).unwrap();
    let mut reads = open(&ryzen, "amd_umc_0", 0, &[UMC_READS]).unwrap();
    let mut package = open(&ryzen, "power", 0, &[PACKAGE_ENERGY]).unwrap();
    ryzen.clock.sleep(Duration::from_secs(4));

    // The system has 0.2% of each CPU, at a tenth of the full rates.
    let system = 4.0 * 0.002 * 0.1;
    assert_close(read(&mut flops).values[0] as f64, 20e9 * (0.5 * 0.2 + system));
    assert_close(read(&mut reads).values[0] as f64, 3e8 * (0.5 / 2.0 + system));
    assert!(ryzen.files.read("/proc/stat").unwrap().contains("\ncpu3 50 0 0 349 "));

    let interval = truth.between(0.0, 4.0);
    let usages = || interval.cpus.iter().flatten();
    let of_job = || usages().filter(|usage| usage.job == Some(7));
    assert_close(of_job().map(|usage| usage.seconds).sum(), 16.0 * 0.5);
    assert_close(of_job().map(|usage| usage.flops).sum(), 16.0 * 0.5 * 0.2 * 20e9);
    assert_close(of_job().map(|usage| usage.bytes).sum(), 51.2e9 * 0.5 / 2.0);
    // What nobody used of the package's energy is its 25 idle watts while the cores slept.
    let joules = read(&mut package).values[0] as f64 / unit::COUNTS_PER_JOULE;
    let used: f64 = usages().map(|usage| usage.package_joules).sum();
    assert_close(joules, interval.package_joules[0]);
    assert_close(joules - used, 25.0 * (4.0 - 0.5 - 4.0 * 0.002));
}

#[test]
fn a_job_has_a_cgroup_only_while_it_runs() {
    let job = "jobs: [{id: 7, cpus: 2-3, start: 1, end: 4, busy: 0.5}]";
    let (ryzen, _) = steady_with("granite-ridge", job);
    let folder = "/sys/fs/cgroup/system.slice/slurmstepd.scope/job_7";
    assert!(ryzen.files.list(folder).is_empty());
    ryzen.clock.sleep(Duration::from_secs(3));
    assert_eq!(ryzen.files.read(&format!("{folder}/cpuset.cpus")).unwrap(), "2-3");
    assert_eq!(ryzen.files.read(&format!("{folder}/cpu.stat")).unwrap(), "usage_usec 2000000\n");
    ryzen.clock.sleep(Duration::from_secs(1));
    assert!(ryzen.files.list(folder).is_empty());
}

#[test]
fn impossible_jobs_are_named() {
    for (jobs, cause) in [
        ("{id: 7, cpus: 30-32}", "job 7: the machine has no CPU 32"),
        ("{id: 7, cpus: ''}", "job 7: it has no cpus"),
        ("{id: 7, cpus: 0, start: 5, end: 5}", "job 7: start must be"),
        ("{id: 7, cpus: 0, busy: 2}", "job 7: 2 is not a fraction"),
        ("{id: 7, cpus: 0}, {id: 7, cpus: 1}", "two jobs have the id 7"),
    ] {
        let machine = Machine::parse(&format!("extends: granite-ridge\njobs: [{jobs}]")).unwrap();
        let error = start(&machine, &Config::default(), Clock::simulated()).err().unwrap();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn no_machine_file_panics(
        shape in prop::array::uniform6("[0-4]|65535"),
        format in "config[1x]?:([0-9]{1,2}[-,]?){0,3}",
        rate in r"-1|0|1e300|\[\]",
        jobs in r"null|\[\]|\[\{id: 1, cpus: [0-2], start: (0|0\.5|1e300), busy: [01]\}\]",
    ) {
        let [sockets, cores, threads, l3s, small, units] = shape;
        let text = format!(
            "cpu: {{}}\ntopology: {{sockets: {sockets}, cores: {cores}, threads: {threads}, \
             l3s: {l3s}, small_cores: {small}}}\npmus: {{x: {{scope: one_socket, units: {units}, \
             format: {{f: '{format}'}}, events: {{e: {{config: 0, rate: {rate}}}}}}}}}\n\
             jobs: {jobs}"
        );
        let Ok(machine) = Machine::parse(&text) else { return Ok(()) };
        if let Ok(platform) = start(&machine, &Config::default(), Clock::simulated()) {
            first_second(&platform, &format!("x_{units}"), &[0]);
        }
    }
}
