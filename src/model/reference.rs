//! Writes `docs/metrics.md` from the tables in the code. `UPDATE_EXPECT=1 cargo test` renews it.

use std::fmt::Write;

use super::Family;
use super::quantity::QUANTITIES;
use crate::model::measurement::MEASUREMENTS;

const START: &str = "<!-- Generated from here on. UPDATE_EXPECT=1 cargo test renews it. -->\n";

fn code_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_reference_page_is_current() -> std::fmt::Result {
    let (introduction, _) = include_str!("../../docs/metrics.md").split_once(START).unwrap();
    let mut page = format!("{introduction}{START}\n## Families\n\n");
    writeln!(
        page,
        "| Metric | Type | Labels | Meaning | OTLP name and unit |\n|---|---|---|---|---|"
    )?;
    for family in Family::ALL.iter().map(|family| family.describe()) {
        let kind = format!("{:?}", family.kind).to_lowercase();
        let labels = code_list(family.labels.iter().copied()).replace("`socket`, `l3`, `cpu`", "T");
        let otlp = code_list(
            [family.otlp_name, family.otlp_unit].into_iter().filter(|text| !text.is_empty()),
        );
        writeln!(page, "| `{}` | {kind} | {labels} | {} | {otlp} |", family.name, family.help)?;
    }
    writeln!(
        page,
        "\n## Measurements\n\nIn the order in which they get counters and descriptors.\n"
    )?;
    writeln!(page, "| Name | What | Counts into |\n|---|---|---|")?;
    for measurement in MEASUREMENTS {
        let families = code_list(measurement.families.iter().map(|family| family.describe().name));
        writeln!(page, "| `{}` | {} | {families} |", measurement.name, measurement.about)?;
    }
    writeln!(page, "\n## What workloads are billed for\n")?;
    writeln!(page, "| Workload family | Divides | Field in the ledger | Measurements |")?;
    writeln!(page, "|---|---|---|---|")?;
    for quantity in QUANTITIES {
        let workload = quantity.workload.describe().name;
        let node = code_list(quantity.node.map(|family| family.describe().name));
        let field = code_list(quantity.field.as_ref().map(|field| field.name));
        let measurements = code_list(quantity.components.iter().map(|it| it.measurement));
        writeln!(page, "| `{workload}` | {node} | {field} | {measurements} |")?;
    }
    expect_test::expect_file!["../../docs/metrics.md"].assert_eq(&page);
    Ok(())
}

#[test]
fn no_label_clashes_with_those_that_scrape_targets_set() {
    for family in Family::ALL.iter().map(|family| family.describe()) {
        let reserved = |label: &&str| ["job", "instance", "pod", "namespace"].contains(label);
        assert!(!family.labels.iter().any(reserved), "{}", family.name);
    }
}
