//! `discovery`: where a Xeon's uncore registers are, and which PMU drives each.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::hardware::discovery::{self, Pmus, Table};
use crate::reports::table;

#[derive(clap::Args)]
pub struct Args {
    /// Decode a saved table in place of this machine's
    #[arg(long, env = "HWC_TABLE", value_name = "FILE")]
    table: Option<PathBuf>,

    /// Print one JSON object per unit and line
    #[arg(long, env = "HWC_JSON")]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    table: &'a str,
    type_id: u64,
    type_name: Option<&'static str>,
    box_id: u64,
    access: &'static str,
    box_control: String,
    event_control: String,
    counter: String,
    counters: u64,
    counter_bits: u64,
    pmu: String,
    pmu_present: bool,
}

const HEADER: &[&str] =
    &["TYPE", "BOX", "ACCESS", "BOX CONTROL", "CONTROL 0", "COUNTER 0", "COUNTERS", "BITS", "PMU"];

impl Row<'_> {
    fn cells(self) -> Vec<String> {
        vec![
            format!("{} {}", self.type_id, self.type_name.unwrap_or_default()),
            self.box_id.to_string(),
            self.access.to_owned(),
            self.box_control,
            self.event_control,
            self.counter,
            self.counters.to_string(),
            self.counter_bits.to_string(),
            self.pmu + if self.pmu_present { "" } else { " (not on this machine)" },
        ]
    }
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let files = crate::agent::open_platform(config)?.files;
    let tables = match &args.table {
        Some(path) => vec![(path.display().to_string(), discovery::load(path)?)],
        None => discovery::read_all(&*files)?,
    };
    let pmus = Pmus::read(&*files);
    let units = tables.iter().flat_map(|(_, table)| &table.units);
    let boxes: BTreeSet<(u64, u64)> = units.map(|unit| (unit.type_id, unit.box_id)).collect();

    let mut out = io::stdout().lock();
    for (index, (origin, Table { global_control, units })) in tables.iter().enumerate() {
        let rows = units.iter().map(|unit| {
            let (type_id, box_id) = (unit.type_id, unit.box_id);
            let only_box = boxes.range((type_id, 0)..(type_id + 1, 0)).nth(1).is_none();
            let (pmu, pmu_present) = pmus.name(type_id, box_id, only_box);
            Row {
                table: origin,
                type_id,
                type_name: discovery::type_name(type_id),
                box_id,
                access: unit.box_control.access.name(),
                box_control: unit.box_control.to_string(),
                event_control: unit.event_control.to_string(),
                counter: unit.counter.to_string(),
                counters: unit.counters,
                counter_bits: unit.counter_bits,
                pmu,
                pmu_present,
            }
        });
        if args.json {
            for row in rows {
                writeln!(out, "{}", serde_json::to_string(&row)?)?;
            }
        } else {
            let gap = if index == 0 { "" } else { "\n" };
            let (origin, access) = (table::printable(origin), global_control.access.name());
            writeln!(out, "{gap}{origin}: global control at {access} {global_control}")?;
            writeln!(out, "{}", table::render(HEADER, rows.map(Row::cells)))?;
        }
    }
    Ok(())
}
