//! The rate of x86's time-stamp counter, in whose ticks some events count time.

#[cfg(target_arch = "x86_64")]
use std::time::{Duration, Instant};

/// Times the counter against the clock for 10 ms, because no file gives its rate.
#[cfg(target_arch = "x86_64")]
pub fn measure_hz() -> Option<f64> {
    let first = Reading::best_of_several()?;
    std::thread::sleep(Duration::from_millis(10));
    let last = Reading::best_of_several()?;
    let ticks = last.ticks.checked_sub(first.ticks)?;
    Some(ticks as f64 / (last.time - first.time).as_secs_f64())
}

/// Returns `None`, because only x86 has this counter.
#[cfg(not(target_arch = "x86_64"))]
pub fn measure_hz() -> Option<f64> {
    None
}

/// The clock and the counter, read at nearly the same moment.
#[cfg(target_arch = "x86_64")]
struct Reading {
    time: Instant,
    ticks: u64,
    /// How long it took to read both.
    took: Duration,
}

#[cfg(target_arch = "x86_64")]
impl Reading {
    fn take() -> Reading {
        let time = Instant::now();
        // SAFETY: every x86-64 CPU has RDTSC, and it touches no memory.
        let ticks = unsafe { std::arch::x86_64::_rdtsc() };
        Reading { time, ticks, took: time.elapsed() }
    }

    /// Returns the quickest of several readings, which is the least likely to be interrupted.
    fn best_of_several() -> Option<Reading> {
        (0..8).map(|_| Reading::take()).min_by_key(|reading| reading.took)
    }
}
