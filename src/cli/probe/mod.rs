//! `probe`: what this machine has, what will be measured, and how to get the rest.

mod report;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::agent::survey::survey;
use crate::config::Config;
use crate::config::yaml;
use crate::hardware::capture;
use crate::hardware::catalog::Catalog;
use crate::hardware::host::{Host, Identity, cpuid_dump};
use crate::hardware::plan::{Plan, Refusals, Request};
use crate::sources::amd_gpu;
use report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with every planned event's config bits
    #[arg(long, env = "HWC_JSON")]
    json: bool,

    /// Describe the CPU in a file that `cpuid -r -1` printed
    #[arg(long, env = "HWC_CPUID_DUMP", value_name = "FILE", conflicts_with = "from")]
    cpuid_dump: Option<PathBuf>,

    /// Plan for the machine in a file that `capture` wrote
    #[arg(long, env = "HWC_FROM", value_name = "FILE")]
    from: Option<PathBuf>,
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let catalog = Catalog::load(config)?;
    let report = if let Some(path) = &args.cpuid_dump {
        let cpuid = cpuid_dump::parse(&yaml::read_text(path)?)
            .with_context(|| path.display().to_string())?;
        let host = Host { cpu: Identity::of_cpuid(&cpuid), cpuid, ..Host::default() };
        Report::of_cpu(&host, &catalog.select(&host.cpu))
    } else if let Some(path) = &args.from {
        let host = Host::read(&capture::load(path)?);
        let profile = catalog.select(&host.cpu);
        let request = Request {
            host: &host,
            profile: &profile,
            config,
            paused: false,
            descriptors: usize::MAX,
        };
        Report::of_plan(
            &host,
            &profile,
            &Plan::new(request, &Refusals::default()),
            false,
            Vec::new(),
        )
    } else {
        let platform = crate::agent::open_platform(config)?;
        let host = Arc::new(Host::read(&platform));
        let profile = catalog.select(&host.cpu);
        let found = survey(host, &profile, config, false, &platform, &[]);
        Report::of_plan(&found.host, &profile, &found.plan, true, amd_gpu::describe(&platform))
    };
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.text() };
    Ok(writeln!(io::stdout(), "{text}")?)
}
