//! The check of a package's energy: it must rise under load, and stay under the power limit.

use std::thread;
use std::time::Duration;

use anyhow::{Error, Result};

use super::checks::Check;
use super::judge::{Finding, Verdict};
use super::kernel::{Kernel, Run, pin_to, widest_arithmetic};
use super::observation::Snapshots;
use crate::model::{Family, Measured, Sample, Snapshot, Value};

/// A meter that follows the load rises by at least this share when a whole idle socket gets busy.
const MIN_RISE: f64 = 0.05;
/// A missing rise proves nothing unless at least this share of the socket's CPUs got busy.
const MIN_ADDED_LOAD: f64 = 0.5;

/// A package's power without the load and with it.
#[derive(Clone, Copy, Debug)]
pub struct Power {
    pub idle_watts: f64,
    pub loaded_watts: f64,
    /// The energy that was used under load.
    pub joules: f64,
    pub limit_watts: Option<f64>,
    /// The share of the socket's CPUs that the load took from idle to busy.
    pub added_load: f64,
}

/// Runs the widest kernel on all of these CPUs at once, and adds up what they did.
pub fn load(cpus: &[u32], must_pin: bool, duration: Duration) -> Result<Run> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for &cpu in cpus {
            threads.push(thread::Builder::new().spawn_scoped(scope, move || {
                if must_pin {
                    pin_to(cpu).map_err(Error::msg)?;
                }
                Kernel::Arithmetic(widest_arithmetic()).run_for(duration)
            })?);
        }
        let mut total = Run { rounds: 0, elapsed: Duration::ZERO };
        for thread in threads {
            let run = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            total =
                Run { rounds: total.rounds + run.rounds, elapsed: total.elapsed.max(run.elapsed) };
        }
        Ok(total)
    })
}

impl Power {
    /// Returns `None` if the package's energy is absent from any of the snapshots.
    pub fn observe(snapshots: &Snapshots, check: &Check) -> Option<Power> {
        let Snapshots { baseline, before, after } = snapshots;
        let joules = snapshots.counted_growth(check)?.total;
        let idle = package_energy(baseline, before, check);
        let loaded = package_energy(before, after, check);

        let active_seconds = socket_sum(before, Family::ActiveSeconds, check)
            - socket_sum(baseline, Family::ActiveSeconds, check);
        let added_cpus = check.load_cpus.len() as f64 - active_seconds / idle.coverage.total();
        Some(Power {
            idle_watts: idle.rate()?,
            loaded_watts: loaded.rate()?,
            joules,
            limit_watts: limit_watts(after, check),
            added_load: added_cpus / socket_sum(after, Family::OnlineCpus, check),
        })
    }

    /// The finding for a check whose load did `rounds` rounds.
    pub fn judge(self, check: &Check, rounds: u64) -> Finding {
        let is_over_limit = self
            .limit_watts
            .is_some_and(|limit| self.loaded_watts > limit * (1.0 + check.tolerance()));
        let (result, remark) = if is_over_limit {
            (Verdict::Failed, ", which is over the limit")
        } else if self.loaded_watts > self.idle_watts * (1.0 + MIN_RISE) {
            (Verdict::Passed, "")
        } else if self.added_load < MIN_ADDED_LOAD && self.joules > 0.0 {
            (Verdict::NotMeasurable, ", but most of the socket is busy or closed to this process")
        } else {
            (Verdict::Failed, ", which is no rise")
        };
        let limit = match self.limit_watts {
            Some(limit) => format!("the limit is {limit:.0} W"),
            None => "the kernel shows no limit".to_owned(),
        };
        let Power { idle_watts, loaded_watts, .. } = self;
        let reason =
            format!("{idle_watts:.0} W idle and {loaded_watts:.0} W loaded{remark}; {limit}");
        Finding {
            measured: Some(self.joules),
            idle_watts: Some(idle_watts),
            loaded_watts: Some(loaded_watts),
            limit_watts: self.limit_watts,
            result,
            ..Finding::not_measurable(check, Some(rounds), reason)
        }
    }
}

/// The package's energy between two snapshots, with the time between the meter's own two reads.
fn package_energy(earlier: &Snapshot, later: &Snapshot, check: &Check) -> Measured {
    let mut gained = Measured::default();
    for (snapshot, sign) in [(later, 1.0), (earlier, -1.0)] {
        for sample in on_socket(snapshot, Family::Energy, check) {
            if sample.series.label("domain") == Some("package") {
                gained.amount += sign * number(sample);
            }
        }
        for sample in on_socket(snapshot, Family::Coverage, check) {
            let series = &sample.series;
            if series.label("measurement") == Some("package_energy")
                && series.label("state") != Some("missed")
            {
                gained.coverage.counted += sign * number(sample);
            }
        }
    }
    gained
}

/// The highest limit on the package's mean power. So short a load may use the short-term one, while
/// the peak limit is for microseconds.
fn limit_watts(snapshot: &Snapshot, check: &Check) -> Option<f64> {
    let mut highest = None;
    for sample in on_socket(snapshot, Family::PowerLimit, check) {
        let is_package = sample.series.label("domain") == Some("package");
        if is_package && sample.series.label("constraint") != Some("peak_power") {
            highest = Some(number(sample).max(highest.unwrap_or(0.0)));
        }
    }
    highest
}

fn socket_sum(snapshot: &Snapshot, family: Family, check: &Check) -> f64 {
    on_socket(snapshot, family, check).map(number).sum()
}

fn on_socket<'a>(
    snapshot: &'a Snapshot,
    family: Family,
    check: &Check,
) -> impl Iterator<Item = &'a Sample> {
    let socket = check.cpu.socket.to_string();
    snapshot
        .samples(family)
        .iter()
        .filter(move |sample| sample.series.label("socket") == Some(&socket))
}

fn number(sample: &Sample) -> f64 {
    match sample.value {
        Value::Gauge(value) | Value::Total { value, .. } => value,
        Value::Histogram { .. } => 0.0,
    }
}
