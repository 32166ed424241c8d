//! Kernels that run as jobs do: each in a process and a cgroup of its own.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::kernel::{Kernel, widest_arithmetic};
use crate::os::files::Files;
use crate::os::kernels::{Buffer, LINE_BYTES};

const MOUNT: &str = "/sys/fs/cgroup";
const CGROUP_PREFIX: &str = "hwc-verify-";

/// What a job runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobKernel {
    /// FLOPs without memory traffic.
    Arithmetic,
    /// Memory traffic without FLOPs.
    Read { buffer_bytes: u64 },
}

impl JobKernel {
    /// The name of its cgroup, and so of its workload. The agent takes it for a systemd service.
    pub fn cgroup_name(self) -> String {
        let kernel = if self == JobKernel::Arithmetic { "flops" } else { "bytes" };
        format!("{CGROUP_PREFIX}{}-{kernel}.service", process::id())
    }
}

/// Starts jobs. Tests have a launcher that needs no real cgroups.
pub trait Launcher: Sync {
    /// Starts a job on the calling thread's CPU, and returns when it is ready to run.
    fn launch(&self, kernel: JobKernel) -> Result<Box<dyn Job>>;
}

/// A job that waits to be told to run. Dropping it ends it.
pub trait Job {
    /// Makes it repeat its kernel for `duration`, without waiting for that.
    fn begin(&mut self, duration: Duration) -> Result<()>;

    /// Waits for the run to end, and returns the rounds that were done.
    fn finish(&mut self) -> Result<u64>;
}

/// Runs each job as `hwc-exporter verify --as-job`, in a new cgroup at the top of the hierarchy.
pub struct ProcessLauncher {
    hierarchy: Option<PathBuf>,
}

impl ProcessLauncher {
    /// Finds the hierarchy whose cgroups perf's samples name.
    pub fn new(files: &dyn Files) -> ProcessLauncher {
        let candidates =
            [MOUNT.to_owned(), format!("{MOUNT}/perf_event"), format!("{MOUNT}/unified")];
        let mut places = candidates.iter().filter_map(|path| files.locate(path));
        ProcessLauncher { hierarchy: places.find(|place| place.join("cgroup.procs").exists()) }
    }
}

impl Launcher for ProcessLauncher {
    fn launch(&self, kernel: JobKernel) -> Result<Box<dyn Job>> {
        let hierarchy = self.hierarchy.as_ref().context("no cgroup hierarchy is mounted")?;
        remove_abandoned_cgroups(hierarchy);
        let cgroup = Cgroup::create(hierarchy.join(kernel.cgroup_name()))?;
        let mut command = Command::new("/proc/self/exe");
        command.args(["verify", "--as-job"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut job = ProcessJob { process: command.spawn()?, cgroup };
        fs::write(job.cgroup.0.join("cgroup.procs"), job.process.id().to_string())
            .with_context(|| format!("cannot move a process to {}", job.cgroup.0.display()))?;
        job.send(&kernel)?;
        job.finish()?;
        Ok(Box::new(job))
    }
}

/// Removes what a `verify` that was killed has left. The kernel removes only empty cgroups.
fn remove_abandoned_cgroups(hierarchy: &Path) {
    for entry in fs::read_dir(hierarchy).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(rest) = name.strip_prefix(CGROUP_PREFIX)
            && let Some((owner, _)) = rest.split_once('-')
            && !Path::new("/proc").join(owner).exists()
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

/// A cgroup's folder, which is removed when this is dropped.
struct Cgroup(PathBuf);

impl Cgroup {
    fn create(path: PathBuf) -> Result<Cgroup> {
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Cgroup(path))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// A child that runs [`serve_as_job`]. Each line of JSON to it is answered with one number.
struct ProcessJob {
    process: Child,
    cgroup: Cgroup,
}

impl ProcessJob {
    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let input = self.process.stdin.as_mut().context("the job has no input")?;
        // The cause is left out, since the command line takes a broken pipe for a normal end.
        writeln!(input, "{}", serde_json::to_string(message)?).ok().context("the job has ended")
    }
}

impl Job for ProcessJob {
    fn begin(&mut self, duration: Duration) -> Result<()> {
        self.send(&duration)
    }

    fn finish(&mut self) -> Result<u64> {
        let output = self.process.stdout.as_mut().context("the job has no output")?;
        let mut line = String::new();
        BufReader::new(output).read_line(&mut line)?;
        line.trim().parse().ok().context("the job has ended")
    }
}

impl Drop for ProcessJob {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The child's side: it sets up the kernel that the first line names, and runs it at each further
/// line. It ends when its input does, so it never outlives `verify`.
pub fn serve_as_job() -> Result<()> {
    let mut lines = io::stdin().lines();
    let mut kernel = match serde_json::from_str(&lines.next().context("no kernel is named")??)? {
        JobKernel::Arithmetic => Kernel::Arithmetic(widest_arithmetic()),
        JobKernel::Read { buffer_bytes } => Kernel::Read(Buffer::new(buffer_bytes / LINE_BYTES)),
    };
    writeln!(io::stdout(), "0")?;
    for line in lines {
        let run = kernel.run_for(serde_json::from_str(&line?)?)?;
        writeln!(io::stdout(), "{}", run.rounds)?;
    }
    Ok(())
}
