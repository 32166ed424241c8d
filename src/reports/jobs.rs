//! Records as a table, one a row.

use jiff::tz::TimeZone;

use super::{figure, flops_per_joule, in_billions, remarks};
use crate::model::record::Record;

const HEADER: &[&str] = &[
    "KIND", "WORKLOAD", "NAME", "USER", "START", "SECONDS", "CPU s", "GFLOP/s", "GB/s", "WATTS",
    "GFLOP/J", "NOTE",
];

/// Container runtimes show this many digits of an id.
pub const SHORT_CONTAINER_ID: usize = 12;

/// The table that `jobs` prints, with its header and a final line end.
pub fn table(records: &[Record]) -> String {
    let zone = TimeZone::system();
    super::table::render(HEADER, records.iter().map(|record| row(record, &zone))) + "\n"
}

fn row(record: &Record, zone: &TimeZone) -> Vec<String> {
    let names = &record.names;
    let name = match (&names.pod_namespace, &names.pod_name) {
        (Some(namespace), Some(pod)) => Some(format!("{namespace}/{pod}")),
        _ => names.name.clone(),
    };
    let user = names.user.clone().or(names.uid.map(|uid| uid.to_string()));
    let id_length = if record.kind == "container" { SHORT_CONTAINER_ID } else { usize::MAX };
    vec![
        record.kind.clone(),
        record.workload.chars().take(id_length).collect(),
        name.unwrap_or("-".into()),
        user.unwrap_or("-".into()),
        zone.to_datetime(record.start).strftime("%F %T").to_string(),
        figure(Some(record.elapsed_seconds)),
        figure(record.total("cpu_seconds")),
        figure(in_billions(record.rate("flops"))),
        figure(in_billions(record.rate("memory_bytes"))),
        figure(record.rate("energy_joules")),
        figure(in_billions(flops_per_joule(record))),
        remarks(record),
    ]
}
