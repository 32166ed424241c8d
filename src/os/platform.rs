//! Everything that the agent can see of a machine, real or simulated.

use std::sync::Arc;

use crate::config::Paths;
use crate::os::clock::Clock;
use crate::os::counters::Counters;
use crate::os::cpuid::Cpuid;
use crate::os::files::{Files, Mounts};
use crate::os::perf::Perf;

#[derive(Clone)]
pub struct Platform {
    pub files: Arc<dyn Files>,
    pub counters: Arc<dyn Counters>,
    pub clock: Clock,
    pub cpuid: Cpuid,
    /// The rate of the time-stamp counter, on x86.
    pub tsc_hz: Option<f64>,
    /// Its CPU numbers are not this machine's, so nothing is pinned to them.
    pub simulated: bool,
}

impl Platform {
    /// The machine that this process runs on, with its file systems mounted at `path`.
    pub fn real(path: &Paths) -> Platform {
        let files = Mounts {
            sysfs: path.sysfs.clone(),
            procfs: path.procfs.clone(),
            cgroupfs: path.cgroupfs.clone().unwrap_or_else(|| path.sysfs.join("fs/cgroup")),
        };
        Platform {
            files: Arc::new(files),
            counters: Arc::new(Perf),
            cpuid: Cpuid::of_this_cpu(),
            tsc_hz: measure_tsc(),
            clock: Clock::default(),
            simulated: false,
        }
    }
}

/// No file gives this rate, so time the counter against the clock.
#[cfg(target_arch = "x86_64")]
fn measure_tsc() -> Option<f64> {
    use std::time::{Duration, Instant};

    let paired = || {
        let attempt = || {
            let before = Instant::now();
            // SAFETY: every x86-64 CPU has RDTSC, and it touches no memory.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (before.elapsed(), before, ticks)
        };
        // The quickest of several attempts was not interrupted between its two readings.
        (0..8).map(|_| attempt()).min()
    };
    let (_, start, first) = paired()?;
    std::thread::sleep(Duration::from_millis(10));
    let (_, end, last) = paired()?;
    Some(last.checked_sub(first)? as f64 / (end - start).as_secs_f64())
}

#[cfg(not(target_arch = "x86_64"))]
fn measure_tsc() -> Option<f64> {
    None
}
