//! `hook`: Slurm's prolog and epilog, through the scripts in `deploy/slurm/`.

use std::env;
use std::io::{self, Write};

use anyhow::Result;

use super::jobs::{figure, remarks};
use crate::config::Config;
use crate::model::cpu_list::CpuList;
use crate::model::record::Record;
use crate::reports::table::printable;
use crate::workloads::hooks::{Notice, Stage};

#[derive(clap::Args)]
pub struct Args {
    /// Both read Slurm's variables. The epilog prints a summary of the job
    stage: Stage,
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
    if let Some(record) = Notice::new(args.stage, variable)?.send(config)? {
        writeln!(io::stdout(), "{}", summary(&record))?;
    }
    Ok(())
}

fn summary(record: &Record) -> String {
    let Record { workload, node, elapsed_seconds, totals, .. } = record;
    let rates = record.rates();
    let cpus = record.cpus.as_deref().and_then(|list| list.parse::<CpuList>().ok());
    let of = cpus.map_or(String::new(), |cpus| format!(" of {}", cpus.len()));
    let line =
        |title: &str, total: Option<f64>, unit: &str, rate: Option<f64>, per: &str| match total {
            Some(_) => format!("  {title:<8}{} {unit}, {}{per}", figure(total), figure(rate)),
            None => format!("  {title:<8}not measured"),
        };
    let giga = |value: Option<f64>| value.map(|value| value / 1e9);
    let mut lines = vec![
        format!("hwc-exporter: job {workload} on {}, {elapsed_seconds:.1} s", printable(node)),
        line("CPU", totals.cpu_seconds, "s", rates.busy_cpus, &format!("{of} CPUs busy")),
        line("FLOPs", giga(totals.flops), "GFLOP", rates.gflops, " GFLOP/s"),
        line("Memory", giga(totals.memory_bytes), "GB", rates.gigabytes, " GB/s"),
        line("Energy", totals.energy_joules, "J", rates.watts, " W"),
    ];
    let efficiency = giga(rates.flops_per_joule);
    lines.extend(efficiency.map(|_| format!("  {:<8}{} GFLOP/J", "Yield", figure(efficiency))));
    let remarks = remarks(record);
    lines.extend((!remarks.is_empty()).then(|| format!("  {:<8}{remarks}", "Note")));
    lines.join("\n")
}
