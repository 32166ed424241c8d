//! Decides from what the counters showed whether a check passed. It does no I/O.

use serde::Serialize;

use super::checks::{Check, Work};
use super::kernel::Run;
use super::observation::Observation;

/// The result of a check. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    NotMeasurable,
    Failed,
}

/// The background is only an estimate, so it may be at most this many times the tolerated error.
const MAX_BACKGROUND_IN_TOLERANCES: f64 = 2.0;
/// Series that must not count the work have counted it if they grow by more than this share of it.
const MAX_MISCOUNTED_SHARE: f64 = 0.5;

/// The outcome of one check. Its fields are the keys of `verify --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub measurement: &'static str,
    pub kernel: String,
    pub cpu: u32,
    pub rounds: Option<u64>,
    pub expected: Option<u64>,
    /// What the agent counted, less the background unless it is a job's bill.
    pub measured: Option<f64>,
    pub background: Option<f64>,
    /// The error as a share of `expected`, which is also how `tolerance` is given.
    pub error: Option<f64>,
    pub tolerance: f64,
    pub result: Verdict,
    pub reason: Option<String>,
    pub numa_node: Option<u32>,
    /// The speed that the kernel reached, by its known work and the clock. No counter is involved.
    pub flops_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub idle_watts: Option<f64>,
    pub loaded_watts: Option<f64>,
    pub limit_watts: Option<f64>,
}

impl Finding {
    /// The finding for a check that proves nothing. `rounds` is `None` if its kernel did not run.
    pub fn not_measurable(check: &Check, rounds: Option<u64>, reason: String) -> Finding {
        let has_known_amount = !matches!(check.work, Work::Energy(_));
        Finding {
            measurement: check.measurement(),
            kernel: check.kernel(),
            cpu: check.cpu.id,
            rounds,
            expected: rounds
                .filter(|_| has_known_amount)
                .map(|rounds| rounds * check.work_per_round()),
            measured: None,
            background: None,
            error: None,
            tolerance: check.tolerance(),
            result: Verdict::NotMeasurable,
            reason: Some(reason),
            numa_node: check.numa_node,
            flops_per_second: None,
            bytes_per_second: None,
            idle_watts: None,
            loaded_watts: None,
            limit_watts: None,
        }
    }

    /// Adds the speed of a run. Jobs get none, since each has only part of a CPU.
    pub fn with_rate(mut self, check: &Check, run: Run) -> Finding {
        let rate = (run.rounds * check.work_per_round()) as f64 / run.elapsed.as_secs_f64();
        match check.work {
            Work::Flops(_) | Work::Energy(_) => self.flops_per_second = Some(rate),
            Work::Read | Work::Write => self.bytes_per_second = Some(rate),
            Work::Instructions(_) | Work::JobFlops(_) | Work::JobRead => {}
        }
        self
    }

    /// The finding for a check whose kernel did `rounds` rounds while the agent counted.
    pub fn judge(check: &Check, rounds: u64, observed: Observation) -> Finding {
        let expected = (rounds * check.work_per_round()) as f64;
        let tolerance = check.tolerance() * if observed.multiplexed { 2.0 } else { 1.0 };
        // A job is billed an unknown part of the node's background. So none of it is subtracted, and
        // all of it is allowed on top.
        let allowance = if check.runs_as_job() { observed.background } else { 0.0 };
        let measured = observed.counted - (observed.background - allowance);
        let error = measured / expected - 1.0;
        // A count that is too low even with the background in it fails, however busy the machine is.
        let is_too_low = observed.counted < expected * (1.0 - tolerance);
        let is_too_busy = observed.background > expected * tolerance * MAX_BACKGROUND_IN_TOLERANCES;
        let (result, reason) = if is_too_busy && !is_too_low {
            let why =
                "it counts too much without the kernel: the machine is busy, or the event wrong";
            (Verdict::NotMeasurable, Some(why))
        } else if check.runs_as_job() && observed.miscounted > expected * tolerance {
            (Verdict::Failed, Some("the other cgroup is billed for it"))
        } else if observed.miscounted > expected * MAX_MISCOUNTED_SHARE {
            (
                Verdict::Failed,
                Some("the work is counted under another precision, direction or socket"),
            )
        } else if (-tolerance..=tolerance + allowance / expected).contains(&error) {
            (Verdict::Passed, None)
        } else {
            (Verdict::Failed, None)
        };
        Finding {
            measured: Some(measured),
            background: Some(observed.background),
            error: Some(error),
            tolerance,
            result,
            reason: reason.map(str::to_owned),
            ..Finding::not_measurable(check, Some(rounds), String::new())
        }
    }
}

impl Verdict {
    /// The worst verdict among the findings. Without any findings, nothing is proven.
    pub fn overall(findings: &[Finding]) -> Verdict {
        findings.iter().map(|finding| finding.result).max().unwrap_or(Verdict::NotMeasurable)
    }
}
