//! Running one check: an idle time and then the kernel, with the agent's snapshots around each.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::buffer;
use super::checks::{Check, Work};
use super::judge::{Finding, Verdict};
use super::observation::{Snapshots, is_counted, why_uncounted};
use crate::agent::Agent;
use crate::model::Snapshot;
use crate::os::kernels::{Arithmetic, Buffer, ROUNDS};
use crate::os::platform::Platform;

/// Another program's burst spoils one attempt, while a wrong profile spoils them all.
const ATTEMPTS: usize = 3;

/// How much work each check does. Tests ask for less than [`Effort::USUAL`].
#[derive(Clone, Copy)]
pub struct Effort {
    /// How long a kernel is repeated.
    pub duration: Duration,
    pub min_buffer_bytes: u64,
}

impl Effort {
    pub const USUAL: Effort =
        Effort { duration: Duration::from_millis(400), min_buffer_bytes: 1 << 30 };
}

/// A callback that gets a check with 0 as it begins, and then with the rounds of each batch done.
pub type Progress<'a> = dyn FnMut(&Check, u64) + Send + 'a;

/// A check's kernel, with the memory that it needs.
enum Kernel {
    Arithmetic(Arithmetic),
    Read(Buffer),
    Write(Buffer),
}

impl Kernel {
    /// Runs the kernel once, and returns the rounds that it did. A wrong result is an error.
    fn run_batch(&mut self) -> Result<u64> {
        match self {
            Kernel::Arithmetic(kernel) => {
                kernel.run().map_err(Error::msg)?;
                Ok(ROUNDS)
            }
            Kernel::Read(buffer) => buffer.read().map_err(Error::msg),
            Kernel::Write(buffer) => Ok(buffer.write()),
        }
    }
}

/// Runs checks, one after another, under one agent.
pub struct Runner<'a, 'p> {
    agent: &'a Agent,
    platform: &'a Platform,
    effort: Effort,
    progress: &'a mut Progress<'p>,
    latest: Arc<Snapshot>,
}

impl<'a, 'p> Runner<'a, 'p> {
    pub fn new(
        agent: &'a Agent,
        platform: &'a Platform,
        effort: Effort,
        progress: &'a mut Progress<'p>,
    ) -> Self {
        Runner { agent, platform, effort, progress, latest: agent.snapshot() }
    }

    /// Runs a check, and leaves the calling thread pinned to the check's CPU.
    pub fn run(&mut self, check: &Check) -> Result<Finding> {
        (self.progress)(check, 0);
        let mut kernel = match self.prepare(check) {
            Ok(kernel) => kernel,
            Err(reason) => return Ok(Finding::not_measurable(check, None, reason)),
        };
        if !is_counted(&self.latest, check) {
            // One batch takes milliseconds, and its result still checks the kernel itself.
            let rounds = kernel.run_batch()?;
            let reason = why_uncounted(&self.latest, check);
            return Ok(Finding::not_measurable(check, Some(rounds), reason));
        }

        let mut finding = self.attempt(check, &mut kernel)?;
        for _ in 1..ATTEMPTS {
            if finding.result == Verdict::Passed {
                break;
            }
            finding = self.attempt(check, &mut kernel)?;
        }
        Ok(finding)
    }

    /// Moves to the check's CPU and sets up its kernel, or says why the kernel cannot run.
    fn prepare(&self, check: &Check) -> Result<Kernel, String> {
        self.pin_to_cpu_of(check)?;
        match check.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => Ok(Kernel::Arithmetic(kernel)),
            Work::Read => Ok(Kernel::Read(self.buffer_for(check)?)),
            Work::Write => Ok(Kernel::Write(self.buffer_for(check)?)),
        }
    }

    fn buffer_for(&self, check: &Check) -> Result<Buffer, String> {
        // Filling a buffer takes seconds, which is wasted if nothing counts the traffic.
        if !is_counted(&self.latest, check) {
            return Err(why_uncounted(&self.latest, check));
        }
        buffer::allocate(&*self.platform.files, check.cpu.id, self.effort.min_buffer_bytes)
    }

    fn pin_to_cpu_of(&self, check: &Check) -> Result<(), String> {
        let cpu = check.cpu.id as usize;
        if !check.may_run || cpu >= CpuSet::MAX_CPU {
            return Err(format!(
                "CPU {cpu} and all like it are isolated or closed to this process"
            ));
        }
        if self.platform.simulated {
            return Ok(());
        }
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus).map_err(|error| format!("cannot run on CPU {cpu}: {error}"))
    }

    fn attempt(&mut self, check: &Check, kernel: &mut Kernel) -> Result<Finding> {
        let baseline = self.next_snapshot();
        let before = self.next_snapshot();
        let started = Instant::now();
        let mut rounds = 0;
        while rounds == 0 || started.elapsed() < self.effort.duration {
            let batch_rounds = kernel.run_batch()?;
            rounds += batch_rounds;
            (self.progress)(check, batch_rounds);
        }
        let after = self.next_snapshot();

        let snapshots = Snapshots { baseline: &baseline, before: &before, after: &after };
        Ok(match snapshots.observe(check) {
            Some(observation) => Finding::judge(check, rounds, observation),
            None => Finding::not_measurable(check, Some(rounds), why_uncounted(&after, check)),
        })
    }

    /// Waits for a new snapshot. The agent reuses each for 100 ms, which is therefore also the time
    /// over which the background is measured.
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
}
