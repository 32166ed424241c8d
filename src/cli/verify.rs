//! `verify`: proves the agent's numbers on this machine, or says that it cannot.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::config::Config;
use crate::os::platform::Platform;
use crate::reports::table;
use crate::verify::{self, Check, Effort, Finding, Verdict};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if every check passed, 3 if any failed, \
    4 if none failed but some are not measurable here.")]
pub struct Args {
    /// Print one JSON object per check and line
    #[arg(long, env = "HWC_JSON")]
    json: bool,
}

const HEADER: &[&str] =
    &["MEASUREMENT", "KERNEL", "CPU", "EXPECTED", "MEASURED", "ERROR", "TOLERANCE", "RESULT"];

pub fn run(args: Args, config: &Config) -> Result<ExitCode> {
    let platform = crate::agent::open_platform(config)?;
    let (findings, summary) = if platform.simulated {
        let why = "a simulated machine's counters cannot see real work. Leave out --simulate.";
        (Vec::new(), format!("Nothing is proven, not measurable here: {why}"))
    } else {
        let findings = run_with_progress(config, &platform)?;
        let summary = summarize(&findings);
        (findings, summary)
    };
    // Elsewhere a closed pipe counts as success, which here would pass a failed check.
    match print(&findings, &summary, args.json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    Ok(ExitCode::from(match Verdict::overall(&findings) {
        Verdict::Passed => 0,
        Verdict::Failed => 3,
        Verdict::NotMeasurable => 4,
    }))
}

fn run_with_progress(config: &Config, platform: &Platform) -> Result<Vec<Finding>> {
    let checks = verify::checks(platform);
    let mut begun = 0;
    let mut progress = |check: &Check, rounds| {
        if rounds == 0 {
            begun += 1;
            let (all, name, cpu) = (checks.len(), check.measurement(), check.cpu.id);
            let _ =
                writeln!(io::stderr(), "[{begun}/{all}] {name}: {} on CPU {cpu}", check.kernel());
        }
    };
    verify::run(config, platform, &checks, Effort::USUAL, &mut progress)
}

fn summarize(findings: &[Finding]) -> String {
    let [passed, failed, unmeasurable] = [Verdict::Passed, Verdict::Failed, Verdict::NotMeasurable]
        .map(|verdict| findings.iter().filter(|finding| finding.result == verdict).count());
    match Verdict::overall(findings) {
        Verdict::Passed => format!("All {passed} checks passed."),
        Verdict::Failed => format!(
            "{failed} of {} checks FAILED. Try again on an idle machine; if they still fail, \
             do not rely on these measurements.",
            findings.len()
        ),
        Verdict::NotMeasurable if passed == 0 => {
            "Nothing is proven: not measurable here. `hwc-exporter probe` says why.".to_owned()
        }
        Verdict::NotMeasurable => {
            format!("{passed} checks passed, and {unmeasurable} are not measurable here.")
        }
    }
}

fn print(findings: &[Finding], summary: &str, json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        for finding in findings {
            writeln!(out, "{}", serde_json::to_string(finding)?)?;
        }
        return writeln!(io::stderr(), "{summary}");
    }
    if !findings.is_empty() {
        writeln!(out, "{}\n", table::render(HEADER, findings.iter().map(row)))?;
    }
    writeln!(out, "{summary}")
}

fn row(finding: &Finding) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let result = match finding.result {
        Verdict::Passed => "passed",
        Verdict::Failed => "FAILED",
        Verdict::NotMeasurable => "not measurable here",
    };
    vec![
        finding.measurement.to_owned(),
        finding.kernel.clone(),
        finding.cpu.to_string(),
        or_dash(finding.expected.map(|expected| expected.to_string())),
        or_dash(finding.measured.map(|measured| format!("{measured:.0}"))),
        or_dash(finding.error.map(|error| format!("{:+.2}%", error * 100.0))),
        format!("{:.0}%", finding.tolerance * 100.0),
        finding.reason.as_ref().map_or(result.to_owned(), |reason| format!("{result}: {reason}")),
    ]
}
