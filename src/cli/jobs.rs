//! `jobs`: the ledger as a table, JSON or CSV.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::config::Config;
use crate::ledger::read::{self, Listed};
use crate::model::record::Record;
use crate::os::limits::raise_descriptor_limit;
use crate::os::state_folder;
use crate::reports::table;

/// This bounds the memory, which `kubectl exec` shares with the agent.
const RECORDS_AT_ONCE: usize = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// Only these: job ids, pod UIDs or names, container ids or services
    #[arg(value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,

    /// Only this user's, by name or number
    #[arg(long, env = "HWC_USER")]
    user: Option<String>,

    /// Only those that ended at or after this: 2026-03-01, "2026-03-01 14:30", or 2h for "ago"
    #[arg(long, env = "HWC_SINCE", value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,

    /// Only those that ended before this
    #[arg(long, env = "HWC_UNTIL", value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,

    /// Also those still running, as of the last checkpoint
    #[arg(long, env = "HWC_RUNNING")]
    running: bool,

    /// One record a line
    #[arg(long, env = "HWC_JSON", conflicts_with = "csv")]
    json: bool,

    /// For spreadsheets
    #[arg(long, env = "HWC_CSV")]
    csv: bool,
}

impl Args {
    fn wants(&self, record: &Record) -> bool {
        let names = &record.names;
        let is_named = |id: &String| {
            // Container runtimes show the first twelve digits.
            let abbreviates = record.kind == "container" && id.len() >= 12;
            *id == record.workload
                || names.pod_name.as_ref() == Some(id)
                || (abbreviates && record.workload.starts_with(id))
        };
        let is_user = |user: &String| {
            names.user.as_ref() == Some(user)
                || user.parse().is_ok_and(|uid| names.uid == Some(uid))
        };
        (self.running || record.end.is_some())
            && (self.ids.is_empty() || self.ids.iter().any(is_named))
            && self.user.as_ref().is_none_or(is_user)
            && self.since.is_none_or(|since| record.counted_until() >= since)
            && self.until.is_none_or(|until| record.counted_until() < until)
    }
}

fn time(text: &str) -> Result<Timestamp, String> {
    let local = |time: civil::DateTime| TimeZone::system().to_timestamp(time).ok();
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let parsed = text.parse().ok().or_else(|| local(text.parse().ok()?)).or_else(ago);
    parsed.ok_or_else(|| "give a time such as 2026-03-01, \"2026-03-01 14:30\" or 2h".into())
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let folder = state_folder::folder_for_client(config)?;
    let complain = &mut |message: String| {
        let _ = writeln!(io::stderr(), "hwc-exporter: {}", table::printable(&message));
    };
    // Each file of the ledger stays open, and a long retention has one for every day.
    raise_descriptor_limit();
    let listed = read::list(folder, |record| args.wants(record), complain)
        .context("the ledger is under the agent's --state-dir, and closed to other users")?;
    let mut out = BufWriter::new(io::stdout().lock());
    // Once even without records, for the header.
    for first in (0..listed.len().max(1)).step_by(RECORDS_AT_ONCE) {
        let part = listed[first..].iter().take(RECORDS_AT_ONCE);
        let records = part.map(Listed::load).collect::<Result<Vec<_>>>()?;
        if args.json {
            for record in &records {
                writeln!(out, "{}", serde_json::to_string(record)?)?;
            }
            continue;
        }
        let text = if args.csv { csv(&records)? } else { table(&records) };
        let mut lines = text.split_inclusive('\n').skip(usize::from(first > 0));
        lines.try_for_each(|line| out.write_all(line.as_bytes()))?;
    }
    Ok(out.flush()?)
}

fn table(records: &[Record]) -> String {
    let zone = TimeZone::system();
    table::render(HEADER, records.iter().map(|record| row(record, &zone))) + "\n"
}

const HEADER: &[&str] = &[
    "KIND", "WORKLOAD", "NAME", "USER", "START", "SECONDS", "CPU s", "GFLOP/s", "GB/s", "WATTS",
    "GFLOP/J", "NOTE",
];

fn row(record: &Record, zone: &TimeZone) -> Vec<String> {
    let (names, rates) = (&record.names, record.rates());
    let pod = names.pod_namespace.as_ref().zip(names.pod_name.as_ref());
    let name = pod.map(|(space, name)| format!("{space}/{name}")).or(names.name.clone());
    let user = names.user.clone().or(names.uid.map(|uid| uid.to_string()));
    let width = if record.kind == "container" { 12 } else { usize::MAX };
    vec![
        record.kind.clone(),
        record.workload.chars().take(width).collect(),
        name.unwrap_or("-".into()),
        user.unwrap_or("-".into()),
        zone.to_datetime(record.start).strftime("%F %T").to_string(),
        figure(Some(record.elapsed_seconds)),
        figure(record.totals.cpu_seconds),
        figure(rates.gflops),
        figure(rates.gigabytes),
        figure(rates.watts),
        figure(rates.flops_per_joule.map(|flops| flops / 1e9)),
        remarks(record),
    ]
}

/// At least three significant digits, down to a thousandth.
pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| {
        let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
        format!("{value:.decimals$}")
    })
}

/// Whatever should keep a reader from taking a record at face value.
pub fn remarks(record: &Record) -> String {
    let (mut totals, mut fractions) = (record.totals.clone(), record.measured_fraction.clone());
    let measured = totals.each().into_iter().zip(fractions.each()).filter(|it| it.0.is_some());
    let least = measured.map(|(_, fraction)| *fraction).fold(1.0, f64::min);
    let remarks = [
        record.simulated.then(|| "SIMULATED".to_owned()),
        record.end.is_none().then(|| "running".to_owned()),
        record.partial.then(|| "partial".to_owned()),
        (least < 0.98).then(|| format!("{:.0}% measured", 100.0 * least)),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The names of CSV's columns, which are also their paths in a record's JSON.
#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "kind", "workload", "node", "cluster", "name", "user", "uid", "account", "partition",
    "restart_count", "pod_namespace", "pod_name", "start", "end", "elapsed_seconds", "cpus",
    "cpu_seconds", "cycles", "instructions", "flops", "memory_bytes", "energy_joules",
    "methods.cpu_seconds", "methods.flops", "methods.memory_bytes", "methods.energy_joules",
    "measured_fraction.cpu_seconds", "measured_fraction.flops", "measured_fraction.memory_bytes",
    "measured_fraction.energy_joules", "partial", "simulated", "record_id",
];

fn csv(records: &[Record]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for record in records {
        let json = serde_json::to_value(record)?;
        let field = |column: &str| column.split('.').fold(&json, |value, key| &value[key]);
        writer.write_record(COLUMNS.iter().map(|column| cell(field(column))))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn cell(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        Value::String(text) => {
            // A spreadsheet would run this as a formula, and a terminal obey its escapes.
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
            let lines: Vec<_> = text.split('\n').map(table::printable).collect();
            format!("{}{}", if is_formula { "'" } else { "" }, lines.join("\n"))
        }
        other => other.to_string(),
    }
}
