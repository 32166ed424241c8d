//! The whole agent on simulated time, with meters that cannot all be believed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::stepped::SteppedAgent;
use crate::config::Config;
use crate::model::{Family, Snapshot, Value};
use crate::os::clock::Clock;
use crate::os::counters::{Counters, Encoding, Group, Reading, Switch};
use crate::os::platform::Platform;

const TURIN: &str = "extends: [turin]\nload: steady\ntopology: {cores: 4, l3s: 1}\n";
const XEON: &str = "extends: [sapphire-rapids]\nload: steady\ntopology: {cores: 2}\n";
const WITH_JOBS: &str = "workloads: {kinds: [slurm]}";

/// What the test does to the simulated kernel, and what it sees there.
#[derive(Default)]
struct Kernel {
    /// This is added to every count.
    offset: AtomicU64,
    lockable_bytes: AtomicU64,
    /// The time of every read.
    reads: Mutex<Vec<Instant>>,
}

struct Altered {
    counters: Arc<dyn Counters>,
    kernel: Arc<Kernel>,
    clock: Clock,
}

struct AlteredGroup {
    group: Box<dyn Group>,
    kernel: Arc<Kernel>,
    clock: Clock,
    locked_bytes: u64,
}

impl Counters for Altered {
    fn open(
        &self,
        cpu: u32,
        events: &[Encoding],
        ring_bytes: Option<usize>,
    ) -> io::Result<Box<dyn Group>> {
        let group = self.counters.open(cpu, events, ring_bytes)?;
        let locked_bytes = ring_bytes.map_or(0, |bytes| bytes as u64 + 4096);
        if self.kernel.lockable_bytes.load(SeqCst) < locked_bytes {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.kernel.lockable_bytes.fetch_sub(locked_bytes, SeqCst);
        let (kernel, clock) = (Arc::clone(&self.kernel), self.clock.clone());
        Ok(Box::new(AlteredGroup { group, kernel, clock, locked_bytes }))
    }
}

impl Group for AlteredGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        self.group.read(reading)?;
        self.kernel.reads.lock().push(self.clock.now());
        for value in &mut reading.values {
            *value += self.kernel.offset.load(SeqCst);
        }
        Ok(())
    }

    fn take_switches(&mut self, up_to: u64, take: &mut dyn FnMut(Switch)) {
        let offset = self.kernel.offset.load(SeqCst);
        self.group.take_switches(up_to, &mut |switch| {
            let values: Vec<u64> = switch.values.iter().map(|value| value + offset).collect();
            take(Switch { values: &values, ..switch });
        });
    }
}

impl Drop for AlteredGroup {
    fn drop(&mut self) {
        self.kernel.lockable_bytes.fetch_add(self.locked_bytes, SeqCst);
    }
}

struct Bench {
    agent: SteppedAgent,
    kernel: Arc<Kernel>,
}

impl Bench {
    fn start(machine: &str, config: &str) -> Bench {
        Bench::with_lockable_bytes(machine, config, u64::MAX)
    }

    fn with_lockable_bytes(machine: &str, config: &str, bytes: u64) -> Bench {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, machine).unwrap();
        let path = file.path().to_str().unwrap();
        let config: Config = crate::config::yaml::parse(config).unwrap();
        let config = Config { simulate: Some(path.to_owned()), ..config };
        let platform = crate::simulate::platform(path, &config, Clock::simulated()).unwrap();
        let kernel = Arc::new(Kernel { lockable_bytes: bytes.into(), ..Kernel::default() });
        let counters = Arc::new(Altered {
            counters: Arc::clone(&platform.counters),
            kernel: Arc::clone(&kernel),
            clock: platform.clock.clone(),
        });
        Bench { agent: SteppedAgent::start(&config, Platform { counters, ..platform }), kernel }
    }

    /// Lets time pass, and then scrapes.
    fn after(&mut self, seconds: u64) -> Arc<Snapshot> {
        self.agent.advance(Duration::from_secs(seconds));
        self.agent.snapshot()
    }
}

fn sum(snapshot: &Snapshot, family: Family, labels: &[(&str, &str)]) -> Option<f64> {
    let mut sum = None;
    for sample in snapshot.samples(family) {
        if labels.iter().all(|(name, value)| sample.series.label(name) == Some(value))
            && let Value::Gauge(value) | Value::Total { value, .. } = sample.value
        {
            *sum.get_or_insert(0.0) += value;
        }
    }
    sum
}

fn reasons<'a>(snapshot: &'a Snapshot, measurement: &str) -> Vec<&'a str> {
    let series = snapshot.samples(Family::Status).iter().map(|sample| &sample.series);
    let own = series.filter(|series| series.label("measurement") == Some(measurement));
    own.filter_map(|series| series.label("reason")).collect()
}

#[test]
fn a_leap_reaches_neither_totals_nor_bills_and_its_interval_is_missed() {
    let mut bench = Bench::start(TURIN, WITH_JOBS);
    let before = bench.after(5);
    bench.kernel.offset.store(1 << 47, SeqCst);
    let during = bench.after(1);
    let after = bench.after(4);
    for measurement in ["cycles", "flops", "memory_io", "package_energy"] {
        assert_eq!(reasons(&during, measurement).last(), Some(&"implausible"), "{measurement}");
        assert_eq!(reasons(&after, measurement), ["ok", "implausible"], "{measurement}");
        let missed = [("measurement", measurement), ("socket", "0"), ("state", "missed")];
        assert!((sum(&after, Family::Coverage, &missed).unwrap() - 1.0).abs() < 0.01);
    }
    for family in [
        Family::Flops,
        Family::MemoryIo,
        Family::Energy,
        Family::WorkloadFlops,
        Family::WorkloadMemoryIo,
        Family::WorkloadEnergy,
    ] {
        // Nine of ten seconds are counted, where five were before.
        let growth = sum(&after, family, &[]).unwrap() / sum(&before, family, &[]).unwrap();
        assert!((1.5..2.0).contains(&growth), "{family:?} grew {growth} times");
    }
    assert_eq!(reasons(&bench.after(120), "flops"), ["ok"]);
}

#[test]
fn meters_are_read_every_30_seconds_however_long_the_interval() {
    let mut bench = Bench::start(TURIN, "sampling: {interval: 1h}");
    bench.after(100);
    let reads = bench.kernel.reads.lock();
    let longest = reads.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    assert!(longest <= Duration::from_secs(30), "{longest:?}");
}

#[test]
fn link_counters_that_never_move_are_withdrawn() {
    assert_eq!(reasons(&Bench::start(XEON, "{}").after(10), "link_io"), ["ok"]);
    let machine = format!("{XEON}pmus: {{uncore_upi: {{silent_units: 0-2}}}}");
    let scrape = Bench::start(&machine, "{}").after(10);
    assert_eq!(reasons(&scrape, "link_io"), ["not_counting"]);
    assert_eq!(sum(&scrape, Family::LinkIo, &[]), None);
}

#[test]
fn a_hybrid_cpu_with_an_empty_cpu_atom_counts_its_large_cores() {
    let machine = "extends: [raptor-lake]\ncpu: {model: 0x97}\ntopology: {small_cores: 0}\n\
                   pmus: {cpu_atom: {cpus: ''}}";
    let scrape = Bench::start(machine, "{}").after(2);
    for measurement in ["cycles", "flops"] {
        assert_eq!(reasons(&scrape, measurement), ["ok"]);
    }
}

#[test]
fn short_locked_memory_shrinks_the_rings_or_ends_sampling_but_costs_the_node_nothing() {
    let flops_per_second = |scrape: &Snapshot| sum(scrape, Family::FlopRate, &[]).unwrap();
    let expected = flops_per_second(&Bench::start(TURIN, WITH_JOBS).after(3));
    for (bytes, reason) in [(1 << 20, "ok"), (64 << 10, "denied")] {
        let scrape = Bench::with_lockable_bytes(TURIN, WITH_JOBS, bytes).after(3);
        assert_eq!(reasons(&scrape, "cgroup_sampling"), [reason]);
        assert_eq!(reasons(&scrape, "flops"), ["ok"]);
        assert!((flops_per_second(&scrape) / expected - 1.0).abs() < 1e-3);
    }
}

#[test]
fn an_isolated_first_cpu_costs_only_the_units_that_no_other_cpu_can_read() {
    let isolated = "files: {/sys/devices/system/cpu/nohz_full: '0'}";
    for (machine, memory) in [(XEON, &["ok"][..]), (TURIN, &["ok", "isolated"])] {
        let scrape = Bench::start(&format!("{machine}{isolated}"), "{}").after(2);
        assert_eq!(reasons(&scrape, "package_energy"), ["ok"]);
        assert!(sum(&scrape, Family::Energy, &[("socket", "0")]) > Some(0.0));
        assert_eq!(reasons(&scrape, "memory_io"), memory);
    }
}

#[test]
fn a_channel_without_traffic_is_counted_as_silent() {
    let machine = format!("{TURIN}pmus: {{amd_umc: {{silent_units: 3}}}}");
    let scrape = Bench::start(&machine, "{}").after(2);
    for (socket, state, channels) in
        [("0", "active", 11.0), ("0", "silent", 1.0), ("1", "active", 12.0), ("1", "silent", 0.0)]
    {
        let labels = [("socket", socket), ("state", state)];
        assert_eq!(sum(&scrape, Family::MemoryChannels, &labels), Some(channels));
    }
}
