//! `discovery`: where a Xeon's uncore registers are, and which PMU drives each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::hardware::discovery::{self, PmuName, Pmus, Table};
use crate::reports::table::{printable, render};

/// The arguments of `discovery`.
#[derive(clap::Args)]
pub struct Args {
    /// Decode a saved table in place of this machine's
    #[arg(long, env = "HWC_TABLE", value_name = "FILE")]
    table: Option<PathBuf>,

    /// Print one JSON object per unit and line
    #[arg(long, env = "HWC_JSON")]
    json: bool,
}

/// One unit of a table. Its fields are the keys of `discovery --json`.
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
        let absence = if self.pmu_present { "" } else { " (not on this machine)" };
        vec![
            format!("{} {}", self.type_id, self.type_name.unwrap_or_default()),
            self.box_id.to_string(),
            self.access.to_owned(),
            self.box_control,
            self.event_control,
            self.counter,
            self.counters.to_string(),
            self.counter_bits.to_string(),
            self.pmu + absence,
        ]
    }
}

/// Prints a saved table, or the table of each of this machine's dies.
pub fn run(args: Args, config: &Config) -> Result<()> {
    let files = crate::agent::open_platform(config)?.files;
    let tables = match &args.table {
        Some(path) => vec![(path.display().to_string(), discovery::load(path)?)],
        None => discovery::read_all(&*files)?,
    };
    let pmus = Pmus::read(&*files);
    let box_ids = box_ids_by_type(&tables);

    let mut out = io::stdout().lock();
    for (index, (origin, table)) in tables.iter().enumerate() {
        let rows = rows(origin, table, &pmus, &box_ids);
        if args.json {
            for row in rows {
                writeln!(out, "{}", serde_json::to_string(&row)?)?;
            }
            continue;
        }
        if index > 0 {
            writeln!(out)?;
        }
        let control = &table.global_control;
        let access = control.access.name();
        writeln!(out, "{}: global control at {access} {control}", printable(origin))?;
        writeln!(out, "{}", render(HEADER, rows.into_iter().map(Row::cells)))?;
    }
    Ok(())
}

/// The boxes of each unit type, over all of the machine's tables.
type BoxIds = BTreeMap<u64, BTreeSet<u64>>;

fn box_ids_by_type(tables: &[(String, Table)]) -> BoxIds {
    let mut box_ids = BoxIds::new();
    for (_, table) in tables {
        for unit in &table.units {
            box_ids.entry(unit.type_id).or_default().insert(unit.box_id);
        }
    }
    box_ids
}

/// One row for each unit of a table. `origin` is the table's PCI address or file.
fn rows<'a>(origin: &'a str, table: &Table, pmus: &Pmus, box_ids: &BoxIds) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for unit in &table.units {
        let (type_id, box_id) = (unit.type_id, unit.box_id);
        // The kernel leaves the number out of a PMU's name if its type has only one box.
        let only_box = box_ids[&type_id].len() == 1;
        let PmuName { name: pmu, present: pmu_present } = pmus.name(type_id, box_id, only_box);
        rows.push(Row {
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
        });
    }
    rows
}
