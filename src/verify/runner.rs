//! Running one check: an idle time and then the kernel, with the agent's snapshots around each.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::buffer;
use super::checks::{Check, Work};
use super::energy::{self, Power};
use super::jobs::{Job, JobKernel, Launcher};
use super::judge::{Finding, Verdict};
use super::kernel::{Kernel, Run, pin_to};
use super::observation::{Snapshots, is_counted, why_uncounted};
use crate::agent::Agent;
use crate::model::Snapshot;
use crate::model::measurement::MEMORY_IO;
use crate::os::kernels::{Buffer, LINE_BYTES};
use crate::os::numa::bind_memory;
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

/// A callback that gets a check with 0 as it begins, and then with the rounds of each run that this
/// process does itself.
pub type Progress<'a> = dyn FnMut(&Check, u64) + Send + 'a;

/// What the checks run on.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub platform: &'a Platform,
    pub launcher: &'a dyn Launcher,
    pub effort: Effort,
}

/// What does a check's work.
enum Load {
    Kernel(Kernel),
    /// The widest kernel, on every CPU of the socket.
    WholeSocket,
    /// The job whose bill is checked, and the unlike one that shares its CPU.
    Jobs {
        own: NamedJob,
        other: NamedJob,
    },
}

struct NamedJob {
    workload: String,
    job: Box<dyn Job>,
}

/// Runs checks, one after another, under one agent.
pub struct Runner<'a, 'p> {
    agent: &'a Agent,
    setup: Setup<'a>,
    progress: &'a mut Progress<'p>,
    latest: Arc<Snapshot>,
}

impl<'a, 'p> Runner<'a, 'p> {
    pub fn new(agent: &'a Agent, setup: Setup<'a>, progress: &'a mut Progress<'p>) -> Self {
        Runner { agent, setup, progress, latest: agent.snapshot() }
    }

    /// Runs a check, and leaves the calling thread on the check's CPU and NUMA node.
    pub fn run(&mut self, check: &Check) -> Result<Finding> {
        (self.progress)(check, 0);
        let mut load = match self.prepare(check) {
            Ok(load) => load,
            Err(reason) => return Ok(Finding::not_measurable(check, None, reason)),
        };
        if let Load::Kernel(kernel) = &mut load
            && !is_counted(&self.latest, check)
        {
            // A short run still shows the kernel's speed, and its result checks the kernel itself.
            let run = kernel.run_for(self.setup.effort.duration / 10)?;
            let reason = why_uncounted(&self.latest, check);
            return Ok(
                Finding::not_measurable(check, Some(run.rounds), reason).with_rate(check, run)
            );
        }

        let mut finding = self.attempt(check, &mut load)?;
        for _ in 1..ATTEMPTS {
            if finding.result == Verdict::Passed {
                break;
            }
            finding = self.attempt(check, &mut load)?;
        }
        Ok(finding)
    }

    /// Moves to the check's CPU and sets up its work, or says why that cannot run.
    fn prepare(&self, check: &Check) -> Result<Load, String> {
        self.move_to_place_of(check)?;
        match check.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => {
                Ok(Load::Kernel(Kernel::Arithmetic(kernel)))
            }
            Work::Read => Ok(Load::Kernel(Kernel::Read(self.buffer_for(check)?))),
            Work::Write => Ok(Load::Kernel(Kernel::Write(self.buffer_for(check)?))),
            _ if !is_counted(&self.latest, check) => Err(why_uncounted(&self.latest, check)),
            Work::Energy(_) => Ok(Load::WholeSocket),
            Work::JobFlops(_) => {
                let stream =
                    self.launch(JobKernel::Read { buffer_bytes: self.buffer_bytes(check)? })?;
                Ok(Load::Jobs { own: self.launch(JobKernel::Arithmetic)?, other: stream })
            }
            Work::JobRead => {
                let stream =
                    self.launch(JobKernel::Read { buffer_bytes: self.buffer_bytes(check)? })?;
                Ok(Load::Jobs { own: stream, other: self.launch(JobKernel::Arithmetic)? })
            }
        }
    }

    fn launch(&self, kernel: JobKernel) -> Result<NamedJob, String> {
        let job = self.setup.launcher.launch(kernel).map_err(|cause| format!("{cause:#}"))?;
        Ok(NamedJob { workload: kernel.cgroup_name(), job })
    }

    fn buffer_for(&self, check: &Check) -> Result<Buffer, String> {
        Ok(Buffer::new(self.buffer_bytes(check)? / LINE_BYTES))
    }

    fn buffer_bytes(&self, check: &Check) -> Result<u64, String> {
        let Setup { platform, effort, .. } = self.setup;
        let is_exact = check.measurement() == MEMORY_IO && is_counted(&self.latest, check);
        buffer::size(&*platform.files, check, effort.min_buffer_bytes, is_exact)
    }

    fn move_to_place_of(&self, check: &Check) -> Result<(), String> {
        let cpu = check.cpu.id;
        if !check.may_run {
            return Err(format!(
                "CPU {cpu} and all like it are isolated or closed to this process"
            ));
        }
        if self.setup.platform.simulated {
            return Ok(());
        }
        pin_to(cpu)?;
        // A refusal to unbind is harmless, since binding was then refused too.
        if let Err(cause) = bind_memory(check.numa_node)
            && let Some(node) = check.numa_node
        {
            return Err(format!("cannot take memory from NUMA node {node}: {cause}"));
        }
        Ok(())
    }

    fn attempt(&mut self, check: &Check, load: &mut Load) -> Result<Finding> {
        let baseline = self.next_snapshot();
        let before = self.next_snapshot();
        let run = self.run_load(check, load)?;
        let after = self.next_snapshot();

        let snapshots = Snapshots { baseline: &baseline, before: &before, after: &after };
        let rounds = run.rounds;
        let finding = match load {
            Load::Kernel(_) => {
                snapshots.observe(check).map(|seen| Finding::judge(check, rounds, seen))
            }
            Load::WholeSocket => {
                Power::observe(&snapshots, check).map(|seen| seen.judge(check, rounds))
            }
            Load::Jobs { own, other } => {
                let seen = snapshots.observe_job(check, &own.workload, &other.workload);
                seen.map(|seen| Finding::judge(check, rounds, seen))
            }
        };
        let finding = finding.unwrap_or_else(|| {
            Finding::not_measurable(check, Some(rounds), why_uncounted(&after, check))
        });
        Ok(finding.with_rate(check, run))
    }

    fn run_load(&mut self, check: &Check, load: &mut Load) -> Result<Run> {
        let Setup { platform, effort: Effort { duration, .. }, .. } = self.setup;
        let run = match load {
            Load::Kernel(kernel) => kernel.run_for(duration)?,
            Load::WholeSocket => energy::load(&check.load_cpus, !platform.simulated, duration)?,
            Load::Jobs { own, other } => {
                own.job.begin(duration)?;
                other.job.begin(duration)?;
                other.job.finish()?;
                return Ok(Run { rounds: own.job.finish()?, elapsed: duration });
            }
        };
        (self.progress)(check, run.rounds);
        Ok(run)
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
