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
use crate::reports::csv::csv;
use crate::reports::jobs::{SHORT_CONTAINER_ID, table};
use crate::reports::table::printable;

/// This bounds the memory, which `kubectl exec` shares with the agent.
const RECORDS_AT_ONCE: usize = 2000;

/// The arguments of `jobs`.
#[derive(clap::Args)]
pub struct Args {
    /// Only these: job ids, pod UIDs or names, container ids or services
    #[arg(value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,

    /// Only this user's, by name or number
    #[arg(long, env = "HWC_USER")]
    user: Option<String>,

    /// Only those that ended at or after this: 2026-03-01, "2026-03-01 14:30", or 2h for "ago"
    #[arg(long, env = "HWC_SINCE", value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,

    /// Only those that ended before this
    #[arg(long, env = "HWC_UNTIL", value_name = "TIME", value_parser = parse_time)]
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
        (self.running || record.end.is_some())
            && (self.ids.is_empty() || self.ids.iter().any(|id| has_id(record, id)))
            && self.user.as_ref().is_none_or(|user| has_user(record, user))
            && self.since.is_none_or(|since| record.counted_until() >= since)
            && self.until.is_none_or(|until| record.counted_until() < until)
    }
}

fn has_id(record: &Record, id: &str) -> bool {
    let may_be_short = record.kind == "container" && id.len() >= SHORT_CONTAINER_ID;
    id == record.workload
        || record.names.pod_name.as_deref() == Some(id)
        || (may_be_short && record.workload.starts_with(id))
}

fn has_user(record: &Record, name_or_number: &str) -> bool {
    record.names.user.as_deref() == Some(name_or_number)
        || name_or_number.parse().is_ok_and(|uid| record.names.uid == Some(uid))
}

/// Reads a time with an offset, a local date or time, or a duration ago.
fn parse_time(text: &str) -> Result<Timestamp, String> {
    let time = if let Ok(time) = text.parse::<Timestamp>() {
        Some(time)
    } else if let Ok(local) = text.parse::<civil::DateTime>() {
        TimeZone::system().to_timestamp(local).ok()
    } else if let Ok(duration) = humantime::parse_duration(text) {
        Timestamp::now().checked_sub(duration).ok()
    } else {
        None
    };
    time.ok_or_else(|| "give a time such as 2026-03-01, \"2026-03-01 14:30\" or 2h".into())
}

/// Prints the records that the arguments select.
pub fn run(args: Args, config: &Config) -> Result<()> {
    let folder = state_folder::folder_for_client(config)?;
    // Each file of the ledger stays open, and a long retention has one for every day.
    raise_descriptor_limit();
    let listed = read::list(folder, |record| args.wants(record), &mut complain)
        .context("the ledger is under the agent's --state-dir, and closed to other users")?;
    let mut out = BufWriter::new(io::stdout().lock());
    // The loop runs once even without records, for the header.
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
        let repeated_headers = usize::from(first > 0);
        for line in text.split_inclusive('\n').skip(repeated_headers) {
            out.write_all(line.as_bytes())?;
        }
    }
    Ok(out.flush()?)
}

fn complain(message: String) {
    let _ = writeln!(io::stderr(), "hwc-exporter: {}", printable(&message));
}
