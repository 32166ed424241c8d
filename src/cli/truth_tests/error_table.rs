//! The table in `docs/workloads.md` of how far each rule is from the truth.
//! `UPDATE_EXPECT=1 cargo test error_table` writes it.

use std::fs;

use expect_test::expect_file;

use super::measurement::Measurement;
use super::scenario::{
    COMPUTING, COMPUTING_ON_SHARED_CPUS, ONE_THREAD_A_CORE, PINNING, STREAMING, Scenario,
    WRITING_ON_SHARED_CPUS,
};
use super::{checked, views};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/workloads.md");
/// The table begins with this, and ends at the next empty line.
const FIRST_HEADINGS: &str = "| Figure | `method` | Machine |";

/// The jobs that have a column, each with its heading.
const COLUMNS: [(u64, &str); 6] = [
    (COMPUTING, "Computes"),
    (STREAMING, "Streams"),
    (ONE_THREAD_A_CORE, "One thread a core"),
    (COMPUTING_ON_SHARED_CPUS, "Computes, on shared CPUs"),
    (WRITING_ON_SHARED_CPUS, "Writes, on the same CPUs"),
    (PINNING, "Pins the counters"),
];

/// Each rule's figure, with a machine that uses the rule.
const ROWS: [(&str, Measurement, &str); 8] = [
    ("CPU time", Measurement::CpuTime, "turin"),
    ("FLOPs", Measurement::Flops, "turin"),
    ("FLOPs", Measurement::Flops, "cascade-lake"),
    ("Bytes", Measurement::Bytes, "turin"),
    ("Bytes", Measurement::Bytes, "naples"),
    ("Package energy", Measurement::PackageEnergy, "turin"),
    ("Package energy", Measurement::PackageEnergy, "sapphire-rapids"),
    ("DRAM energy", Measurement::DramEnergy, "sapphire-rapids"),
];

fn row(figure: &str, measurement: Measurement, machine: &'static str) -> String {
    let outcome = checked(&Scenario::unlike_jobs(machine));
    let method = outcome.bills[&COMPUTING].items[&measurement].methods.first().unwrap();
    let mut row = format!("| {figure} | `{method}` | {machine} |");
    for (job, _) in COLUMNS {
        let truth = outcome.bills[&job].items[&measurement].truth;
        let billed = views::recorded_amount(outcome.record(job), measurement);
        row += &match billed.map(|billed| (100.0 * (billed / truth - 1.0)).round()) {
            None => " null |".to_owned(),
            Some(0.0) => " 0% |".to_owned(),
            Some(percent) => format!(" {percent:+}% |"),
        };
    }
    row
}

#[test]
fn the_docs_give_each_rules_error() {
    let headings = COLUMNS.map(|(_, heading)| heading).join(" | ");
    let mut table = format!("{FIRST_HEADINGS} {headings} |\n|---|---|---|");
    table += &"--:|".repeat(COLUMNS.len());
    for (figure, measurement, machine) in ROWS {
        table += "\n";
        table += &row(figure, measurement, machine);
    }
    let page = fs::read_to_string(PAGE).unwrap();
    let (above, rest) = page.split_once(FIRST_HEADINGS).unwrap();
    let (_, below) = rest.split_once("\n\n").unwrap();
    expect_file![PAGE].assert_eq(&format!("{above}{table}\n\n{below}"));
}
