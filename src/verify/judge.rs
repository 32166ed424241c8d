//! Pure: from what the counters showed to a verdict.

use serde::Serialize;

use super::checks::Check;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    NotMeasurable,
    Failed,
}

/// The background is only an estimate, so it may be at most this many tolerances of the work.
const MOST_BACKGROUND: f64 = 2.0;
/// Series that must stay out of it count the work too if they grow by this share of it.
const COUNTED_TWICE: f64 = 0.5;

/// How much the series grew while a kernel ran.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub counted: f64,
    /// What they would have without the kernel, going by the time just before.
    pub background: f64,
    /// The series that must stay out of it, less their own background.
    pub stray: f64,
    pub multiplexed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub measurement: &'static str,
    pub kernel: String,
    pub cpu: u32,
    pub rounds: Option<u64>,
    pub expected: Option<u64>,
    /// Less the background.
    pub measured: Option<f64>,
    pub background: Option<f64>,
    /// As a share of `expected`, like `tolerance`.
    pub error: Option<f64>,
    pub tolerance: f64,
    pub result: Verdict,
    pub reason: Option<String>,
}

impl Finding {
    /// `rounds` is `None` if the kernel did not run.
    pub fn not_measurable(check: &Check, rounds: Option<u64>, reason: String) -> Finding {
        Finding {
            measurement: check.measurement(),
            kernel: check.kernel(),
            cpu: check.cpu.id,
            rounds,
            expected: rounds.map(|rounds| rounds * check.work_per_round()),
            measured: None,
            background: None,
            error: None,
            tolerance: check.tolerance(),
            result: Verdict::NotMeasurable,
            reason: Some(reason),
        }
    }

    pub fn judge(check: &Check, rounds: u64, seen: Observation) -> Finding {
        let expected = (rounds * check.work_per_round()) as f64;
        let tolerance = check.tolerance() * if seen.multiplexed { 2.0 } else { 1.0 };
        let measured = seen.counted - seen.background;
        let error = measured / expected - 1.0;
        // No background explains a count that is too low even with it.
        let too_low = seen.counted < expected * (1.0 - tolerance);
        let (result, reason) = if !too_low
            && seen.background > expected * tolerance * MOST_BACKGROUND
        {
            let why =
                "it counts too much without the kernel: the machine is busy, or the event wrong";
            (Verdict::NotMeasurable, Some(why))
        } else if seen.stray > expected * COUNTED_TWICE {
            (Verdict::Failed, Some("the work is counted under another precision or direction"))
        } else if error.abs() <= tolerance {
            (Verdict::Passed, None)
        } else {
            (Verdict::Failed, None)
        };
        Finding {
            measured: Some(measured),
            background: Some(seen.background),
            error: Some(error),
            tolerance,
            result,
            reason: reason.map(str::to_owned),
            ..Finding::not_measurable(check, Some(rounds), String::new())
        }
    }
}

impl Verdict {
    /// Passed only if there are findings, and all of them passed.
    pub fn overall(findings: &[Finding]) -> Verdict {
        findings.iter().map(|finding| finding.result).max().unwrap_or(Verdict::NotMeasurable)
    }
}
