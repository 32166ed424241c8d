//! The simulator must refuse and share counters as Linux does, or the tests built on it prove little.

use proptest::prelude::*;
use rustix::io::Errno;

use super::*;
use crate::os::counters::{Encoding, Group, Reading};

const ZEN_CYCLES: u64 = 0x76;
const ZEN_FLOPS: u64 = 0x0f03;

fn steady(name: &str) -> Platform {
    let machine = Machine::parse(&format!("extends: {name}\nload: steady")).unwrap();
    start(machine, &Config::default(), Clock::default()).unwrap()
}

fn open(on: &Platform, pmu: &str, cpu: u32, configs: &[u64]) -> Result<Box<dyn Group>, Errno> {
    let pmu_type = on.files.value(&format!("/sys/bus/event_source/devices/{pmu}/type")).unwrap();
    let encode = |config: &u64| Encoding { pmu_type, config: [*config, 0, 0, 0] };
    let events: Vec<Encoding> = configs.iter().map(encode).collect();
    on.counters.open(cpu, &events, None).map_err(|error| Errno::from_io_error(&error).unwrap())
}

/// The share of the time that a group runs from now on, and its first event's rate meanwhile.
fn watch(group: &mut Box<dyn Group>) -> (f64, f64) {
    let (mut before, mut after) = (Reading::default(), Reading::default());
    group.read(&mut before).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(5));
    group.read(&mut after).unwrap();
    let running = (after.running - before.running) as f64;
    let share = running / (after.enabled - before.enabled) as f64;
    let per_nanosecond = (after.values[0] - before.values[0]) as f64 / running.max(1.0);
    ((share * 1e3).round() / 1e3, (per_nanosecond * 1e3).round() * 1e6)
}

#[test]
fn only_a_described_encoding_counts() {
    let turin = steady("turin");
    assert_eq!(watch(&mut open(&turin, "cpu", 0, &[ZEN_FLOPS]).unwrap()), (1.0, 20e9));
    assert_eq!(watch(&mut open(&turin, "cpu", 0, &[0xff03]).unwrap()), (1.0, 0.0));
}

#[test]
fn bits_outside_the_format_are_dropped() {
    let misses = [0x00c8_17fe_0000_0135];
    let named = open(&steady("sapphire-rapids"), "uncore_cha_0", 0, &misses);
    let generic = open(&steady("sapphire-rapids-generic"), "uncore_type_0_0", 0, &misses);
    assert_eq!((watch(&mut named.unwrap()).1, watch(&mut generic.unwrap()).1), (1e7, 0.0));
}

#[test]
fn what_the_kernel_refuses_is_refused() {
    let (turin, xeon) = (steady("turin"), steady("sapphire-rapids"));
    assert_eq!(open(&turin, "cpu", 0, &[ZEN_FLOPS; 4]).err(), Some(Errno::INVAL));
    assert_eq!(open(&turin, "amd_umc_12", 0, &[0x10a]).err(), Some(Errno::NODEV));
    assert_eq!(open(&turin, "power", 0, &[3]).err(), Some(Errno::INVAL));
    let (slots, retiring, waiting) = (0x400, 0x8000, 0x00c8_17fe_0000_0136);
    assert!(open(&xeon, "cpu", 0, &[slots, retiring]).is_ok());
    assert_eq!(open(&xeon, "cpu", 0, &[retiring, slots]).err(), Some(Errno::INVAL));
    assert_eq!(open(&xeon, "uncore_cha_0", 0, &[waiting; 2]).err(), Some(Errno::INVAL));
}

#[test]
fn a_group_that_needs_the_watchdogs_counter_opens_and_never_runs() {
    let turin = steady("turin");
    assert_eq!(watch(&mut open(&turin, "cpu", 0, &[ZEN_CYCLES; 5]).unwrap()).0, 1.0);
    assert_eq!(watch(&mut open(&turin, "cpu", 0, &[ZEN_FLOPS; 3]).unwrap()), (0.0, 0.0));
}

#[test]
fn the_cpus_of_a_socket_take_turns_on_the_same_uncore_counters() {
    let turin = steady("turin");
    let mut first = open(&turin, "amd_umc_12", 32, &[0x10a; 3]).unwrap();
    let second = open(&turin, "amd_umc_12", 127, &[0x20a; 3]).unwrap();
    assert_eq!(watch(&mut first), (0.5, 2e8));
    drop(second);
    assert_eq!(watch(&mut first), (1.0, 2e8));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn no_machine_file_panics(
        shape in prop::array::uniform6("[0-4]|65535"),
        format in "config[1x]?:([0-9]{1,2}[-,]?){0,3}",
        rate in r"-1|0|1e300|\[\]",
    ) {
        let [sockets, cores, threads, l3s, small, units] = shape;
        let text = format!(
            "cpu: {{}}\ntopology: {{sockets: {sockets}, cores: {cores}, threads: {threads}, \
             l3s: {l3s}, small_cores: {small}}}\npmus: {{x: {{scope: one_socket, units: {units}, \
             format: {{f: '{format}'}}, events: {{e: {{config: 0, rate: {rate}}}}}}}}}"
        );
        if let Ok(platform) = Machine::parse(&text).and_then(|m| start(m, &Config::default(), Clock::default())) {
            let mut group = open(&platform, &format!("x_{units}"), 0, &[0]).unwrap();
            group.read(&mut Reading::default()).unwrap();
        }
    }
}
