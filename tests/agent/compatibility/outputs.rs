//! What programs read from the commands and the web server: JSON keys, columns and routes.

use std::fs;

use serde_json::{Deserializer, Value};
use tempfile::TempDir;

use super::{Interface, fixture, fixture_lines};
use crate::support::{Agent, stdout, text_of};
use crate::{discovery, verify};

/// Adds the path of `value` and of everything in it, each with its JSON type.
pub(super) fn add_keys(offered: &mut Interface, path: &str, value: &Value) {
    match value {
        Value::Null => offered.add(path, []),
        Value::Bool(_) => offered.add(path, ["boolean"]),
        Value::Number(_) => offered.add(path, ["number"]),
        Value::String(_) => offered.add(path, ["string"]),
        Value::Array(items) => {
            offered.add(path, ["array"]);
            for item in items {
                add_keys(offered, &format!("{path}[]"), item);
            }
        }
        Value::Object(fields) => {
            offered.add(path, ["object"]);
            for (key, field) in fields {
                add_keys(offered, &format!("{path}.{key}"), field);
            }
        }
    }
}

/// Adds the keys of a command's output, which may be several JSON documents.
fn add_output(offered: &mut Interface, command: &str, output: &str) {
    for document in Deserializer::from_str(output).into_iter() {
        add_keys(offered, command, &document.unwrap());
    }
}

fn jobs(format: &[&str]) -> String {
    stdout(&[&["jobs", "--running", "--state-dir", text_of(&fixture("state"))], format].concat())
}

#[test]
fn every_json_key_remains() {
    let mut offered = Interface::default();
    for machine in ["strix-halo", "genoa-faulty", "tiger-lake"] {
        add_output(&mut offered, "probe", &stdout(&["probe", "--json", "--simulate", machine]));
    }
    add_output(&mut offered, "jobs", &jobs(&["--json"]));

    let code_object = fixture("gfx90a.o");
    let args = ["gpu-kernels", "--json", "--simulate", "strix-halo", text_of(&code_object)];
    add_output(&mut offered, "gpu-kernels", &stdout(&args));

    let sysfs = TempDir::new().unwrap();
    let findings = verify::verify_without_pmus(&sysfs).arg("--json").output().unwrap();
    add_output(&mut offered, "verify", &String::from_utf8(findings.stdout).unwrap());

    let table = sysfs.path().join("table");
    fs::write(&table, discovery::xeon(3)).unwrap();
    let args = ["discovery", "--json", "--simulate", "genoa", "--table", text_of(&table)];
    add_output(&mut offered, "discovery", &stdout(&args));

    offered.assert_keeps("json.txt");
}

#[test]
fn csv_columns_keep_their_places() {
    let csv = jobs(&["--csv"]);
    let columns: Vec<&str> = csv.lines().next().unwrap().split(',').collect();
    for (index, released) in fixture_lines("jobs-csv.txt").iter().enumerate() {
        assert_eq!(columns.get(index), Some(&released.as_str()), "new CSV columns must go last");
    }
}

#[test]
fn the_jobs_table_keeps_its_headings_in_order() {
    let table = jobs(&[]);
    let header = table.lines().next().unwrap();
    let mut headings = header.split("  ").map(str::trim);
    for released in fixture_lines("jobs-table.txt") {
        assert!(headings.any(|heading| heading == released), "`{released}` is gone from {header}");
    }
}

#[test]
fn every_route_remains() {
    let agent = Agent::start(&["--simulate", "granite-ridge"]);
    let mut offered = Interface::default();
    for route in ["/", "/metrics", "/healthz", "/readyz"] {
        for accepted in ["*/*", "application/openmetrics-text;version=1.0.0"] {
            let (head, _) = agent.get(route, &[&format!("Accept: {accepted}")]);
            let status = head.split(' ').nth(1).unwrap();
            let content_type = head.lines().find_map(|line| line.strip_prefix("content-type: "));
            offered.add(route, [status]);
            offered.add(route, content_type.and_then(|value| value.split(';').next()));
        }
    }
    offered.assert_keeps("routes.txt");
}
