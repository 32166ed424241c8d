//! `verify`: proves the agent's numbers on this machine, or says that it cannot.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::config::Config;
use crate::control::ProcessHold;
use crate::os::platform::Platform;
use crate::reports::table;
use crate::verify::{self, Check, Effort, Finding, ProcessLauncher, Setup, Verdict};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if every check passed, 3 if any failed, \
    4 if none failed but some are not measurable here.")]
/// The arguments of `verify`.
pub struct Args {
    /// Print one JSON object per check and line
    #[arg(long, env = "HWC_JSON")]
    json: bool,

    /// Run one kernel for a parent `verify`, which has put this process in a cgroup
    #[arg(long, env = "HWC_AS_JOB", hide = true)]
    as_job: bool,
}

const HEADER: &[&str] =
    &["MEASUREMENT", "KERNEL", "CPU", "EXPECTED", "MEASURED", "ERROR", "TOLERANCE", "RESULT"];

/// Runs every check, prints the findings, and returns the exit status that sums them up.
pub fn run(args: Args, config: &Config) -> Result<ExitCode> {
    if args.as_job {
        verify::serve_as_job()?;
        return Ok(ExitCode::SUCCESS);
    }
    let platform = crate::agent::open_platform(config)?;
    let (findings, summary) = if platform.simulated {
        let why = "a simulated machine's counters cannot see real work. Leave out --simulate.";
        (Vec::new(), format!("Nothing is proven, not measurable here: {why}"))
    } else {
        let _hold = hold_running_agent(config);
        let findings = run_with_progress(config, &platform)?;
        let summary = summarize(&findings);
        (findings, summary)
    };
    // Returned as an error, a closed pipe would end in status 0 even after a failed check.
    if let Err(error) = print(&findings, &summary, args.json)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    Ok(ExitCode::from(match Verdict::overall(&findings) {
        Verdict::Passed => 0,
        Verdict::Failed => 3,
        Verdict::NotMeasurable => 4,
    }))
}

/// Pauses the agent, if one is running, so that it and `verify` do not take turns on the counters.
fn hold_running_agent(config: &Config) -> Option<ProcessHold> {
    let name = format!("verify-{}", std::process::id());
    let hold = ProcessHold::take(config, &name, None);
    let _ = match &hold {
        Ok(Some(_)) => writeln!(io::stderr(), "The running agent is paused until verify ends."),
        Ok(None) => Ok(()),
        Err(cause) => writeln!(io::stderr(), "An agent may be sharing the counters: {cause:#}"),
    };
    hold.ok().flatten()
}

fn run_with_progress(config: &Config, platform: &Platform) -> Result<Vec<Finding>> {
    let checks = verify::checks(platform);
    let mut begun = 0;
    let launcher = ProcessLauncher::new(&*platform.files);
    let setup = Setup { platform, launcher: &launcher, effort: Effort::USUAL };
    verify::run(config, setup, &checks, &mut |check, rounds| {
        if rounds == 0 {
            begun += 1;
            announce(check, begun, checks.len());
        }
    })
}

fn announce(check: &Check, number: usize, total: usize) {
    let (measurement, kernel, cpu) = (check.measurement(), check.kernel(), check.cpu.id);
    let _ = writeln!(io::stderr(), "[{number}/{total}] {measurement}: {kernel} on CPU {cpu}");
}

fn count(findings: &[Finding], verdict: Verdict) -> usize {
    findings.iter().filter(|finding| finding.result == verdict).count()
}

fn summarize(findings: &[Finding]) -> String {
    let passed = count(findings, Verdict::Passed);
    let failed = count(findings, Verdict::Failed);
    let unmeasurable = count(findings, Verdict::NotMeasurable);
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
    let speeds: Vec<_> = findings.iter().filter_map(speed_row).collect();
    if !speeds.is_empty() {
        writeln!(out, "{}\n", table::render(&["KERNEL", "CPU", "REACHED"], speeds))?;
    }
    writeln!(out, "{summary}")
}

fn speed_row(finding: &Finding) -> Option<Vec<String>> {
    let speed = match finding.flops_per_second {
        Some(flops) => format!("{:.1} GFLOP/s", flops / 1e9),
        None => format!("{:.1} GB/s", finding.bytes_per_second? / 1e9),
    };
    Some(vec![finding.kernel.clone(), finding.cpu.to_string(), speed])
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

fn row(finding: &Finding) -> Vec<String> {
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
        match &finding.reason {
            Some(reason) => format!("{result}: {reason}"),
            None => result.to_owned(),
        },
    ]
}
