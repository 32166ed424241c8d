//! Running one check: a quiet spell, then the kernel, with the agent's snapshots around each.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::checks::{Check, Role, Work};
use super::judge::{Finding, Observation, Verdict};
use super::kernels::{Buffer, LINE_BYTES, ROUNDS};
use crate::agent::Agent;
use crate::model::{Family, Sample, Snapshot, Value};
use crate::os::files::Files;
use crate::os::platform::Platform;

/// Another program's burst spoils one attempt; a wrong profile spoils them all.
const ATTEMPTS: usize = 3;
/// Even a cache that keeps all it can of a stream then hides only 3% of it.
const BUFFER_PER_CACHE: u64 = 32;

#[derive(Clone, Copy)]
pub struct Effort {
    /// How long a kernel is repeated.
    pub duration: Duration,
    pub least_buffer_bytes: u64,
}

impl Effort {
    pub const USUAL: Effort =
        Effort { duration: Duration::from_millis(400), least_buffer_bytes: 1 << 30 };
}

/// Hears of a check with 0 as it begins, and then of each batch of rounds that its kernel has done.
pub type Progress<'a> = dyn FnMut(&Check, u64) + Send + 'a;

pub struct Bench<'a, 'p> {
    agent: &'a Agent,
    platform: &'a Platform,
    effort: Effort,
    progress: &'a mut Progress<'p>,
    latest: Arc<Snapshot>,
}

impl<'a, 'p> Bench<'a, 'p> {
    pub fn new(
        agent: &'a Agent,
        platform: &'a Platform,
        effort: Effort,
        progress: &'a mut Progress<'p>,
    ) -> Self {
        Bench { agent, platform, effort, progress, latest: agent.snapshot() }
    }

    /// Pins the calling thread.
    pub fn examine(&mut self, check: &Check) -> Result<Finding> {
        (self.progress)(check, 0);
        let unfit = |rounds, reason| Ok(Finding::not_measurable(check, rounds, reason));
        if let Err(reason) = self.move_to(check) {
            return unfit(None, reason);
        }
        let uncounted = total(&self.latest, check, Role::Counts).is_none();
        let mut batch: Box<dyn FnMut() -> Result<u64, String>> = match check.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => {
                Box::new(move || kernel.run().map(|()| ROUNDS))
            }
            _ if uncounted => return unfit(None, why_uncounted(&self.latest, check)),
            work => match self.buffer(check.cpu.id) {
                Ok(mut buffer) if matches!(work, Work::Read) => Box::new(move || buffer.read()),
                Ok(mut buffer) => Box::new(move || Ok(buffer.write())),
                Err(reason) => return unfit(None, reason),
            },
        };
        if uncounted {
            // One batch takes milliseconds, and its result still checks the kernel itself.
            return unfit(Some(batch().map_err(Error::msg)?), why_uncounted(&self.latest, check));
        }

        let mut finding = self.attempt(check, &mut *batch)?;
        for _ in 1..ATTEMPTS {
            if finding.result != Verdict::Passed {
                finding = self.attempt(check, &mut *batch)?;
            }
        }
        Ok(finding)
    }

    fn attempt(
        &mut self,
        check: &Check,
        batch: &mut dyn FnMut() -> Result<u64, String>,
    ) -> Result<Finding> {
        let (quiet, before) = (self.next_snapshot(), self.next_snapshot());
        let (started, mut rounds) = (Instant::now(), 0);
        while rounds == 0 || started.elapsed() < self.effort.duration {
            let done = batch().map_err(Error::msg)?;
            rounds += done;
            (self.progress)(check, done);
        }
        let after = self.next_snapshot();
        Ok(match observe(check, [&quiet, &before, &after]) {
            Some(seen) => Finding::judge(check, rounds, seen),
            None => Finding::not_measurable(check, Some(rounds), why_uncounted(&after, check)),
        })
    }

    /// The agent hands out one snapshot for 100 ms, which also makes the quiet spell that long.
    fn next_snapshot(&mut self) -> Arc<Snapshot> {
        loop {
            let snapshot = self.agent.snapshot();
            if !Arc::ptr_eq(&snapshot, &self.latest) {
                self.latest = Arc::clone(&snapshot);
                return snapshot;
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn move_to(&self, check: &Check) -> Result<(), String> {
        let cpu = check.cpu.id as usize;
        if !check.may_run || cpu >= CpuSet::MAX_CPU {
            return Err(format!(
                "CPU {cpu} and all like it are isolated or closed to this process"
            ));
        }
        if self.platform.simulated {
            return Ok(());
        }
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).map_err(|error| format!("cannot run on CPU {cpu}: {error}"))
    }

    fn buffer(&self, cpu: u32) -> Result<Buffer, String> {
        let files = &*self.platform.files;
        let bytes = (largest_cache(files, cpu).saturating_mul(BUFFER_PER_CACHE))
            .max(self.effort.least_buffer_bytes);
        if available_memory(files).is_some_and(|available| bytes > available / 2) {
            return Err(format!("it needs {} MiB, over half the available memory", bytes >> 20));
        }
        Ok(Buffer::new(bytes / LINE_BYTES))
    }
}

fn kibibytes(text: &str) -> Option<u64> {
    text.trim().trim_end_matches(['K', 'k', 'B', ' ']).parse::<u64>().ok()?.checked_mul(1024)
}

fn largest_cache(files: &dyn Files, cpu: u32) -> u64 {
    let caches = format!("/sys/devices/system/cpu/cpu{cpu}/cache");
    let size = |index: &String| kibibytes(&files.read(&format!("{caches}/{index}/size")).ok()?);
    files.list(&caches).iter().filter_map(size).max().unwrap_or(0)
}

fn available_memory(files: &dyn Files) -> Option<u64> {
    let figures = files.read("/proc/meminfo").ok()?;
    kibibytes(figures.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?)
}

/// `None` if the series are absent from any of the snapshots.
fn observe(check: &Check, snapshots: [&Snapshot; 3]) -> Option<Observation> {
    let [quiet, before, after] = snapshots;
    let seconds = |from: &Snapshot, to: &Snapshot| to.taken.duration_since(from.taken).ok();
    let spells = seconds(before, after)?.div_duration_f64(seconds(quiet, before)?);
    let growth = |role| {
        let [quiet, before, after] = snapshots.map(|snapshot| total(snapshot, check, role));
        Some((after? - before?, (before? - quiet?) * spells))
    };
    let (counted, background) = growth(Role::Counts)?;
    let stray = growth(Role::StaysOut).map_or(0.0, |(grown, background)| grown - background);
    let scaled = |snapshot: &Snapshot| {
        let coverage = about(snapshot, Family::Coverage, check);
        coverage
            .filter(|sample| sample.series.label("state") == Some("scaled"))
            .map(value)
            .sum::<f64>()
    };
    Some(Observation { counted, background, stray, multiplexed: scaled(after) > scaled(before) })
}

/// `None` unless the check's own socket has such a series.
fn total(snapshot: &Snapshot, check: &Check, role: Role) -> Option<f64> {
    let samples = snapshot.samples(check.family()).iter();
    let samples = samples.filter(|sample| check.role(&sample.series) == Some(role));
    let socket = check.cpu.socket.to_string();
    samples.clone().find(|sample| sample.series.label("socket") == Some(&socket))?;
    Some(samples.map(value).sum())
}

fn value(sample: &Sample) -> f64 {
    if let Value::Total { value, .. } = sample.value { value } else { 0.0 }
}

fn about<'s>(
    snapshot: &'s Snapshot,
    family: Family,
    check: &Check,
) -> impl Iterator<Item = &'s Sample> {
    let name = Some(check.measurement());
    snapshot.samples(family).iter().filter(move |sample| sample.series.label("measurement") == name)
}

fn why_uncounted(snapshot: &Snapshot, check: &Check) -> String {
    let reasons =
        about(snapshot, Family::Status, check).map(|sample| sample.series.label("reason"));
    let reason = reasons.flatten().find(|reason| *reason != "ok").unwrap_or("no such series");
    format!("the agent does not count it ({reason})")
}
