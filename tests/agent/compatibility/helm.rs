//! The Helm chart's values, both in `values.yaml` and in its schema.

use std::fs;

use serde_json::Value;

use super::Interface;
use super::outputs::add_keys;
use crate::support::in_checkout;

/// Adds each property that `node` allows, with its type or its choices.
fn add_properties(offered: &mut Interface, path: &str, node: &Value, schema: &Value) {
    let node = match node["$ref"].as_str() {
        Some(reference) => schema.pointer(reference.trim_start_matches('#')).unwrap(),
        None => node,
    };
    offered.add(path, node["type"].as_str());
    if let Some(choices) = node["enum"].as_array() {
        offered.add(path, choices.iter().filter_map(Value::as_str));
    }
    if let Some(properties) = node["properties"].as_object() {
        for (name, property) in properties {
            add_properties(offered, &format!("{path}.{name}"), property, schema);
        }
    }
}

#[test]
fn every_helm_value_remains() {
    let values = fs::read_to_string(in_checkout("helm/values.yaml")).unwrap();
    let schema = fs::read_to_string(in_checkout("helm/values.schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&schema).unwrap();

    let mut offered = Interface::default();
    add_keys(&mut offered, "values", &serde_saphyr::from_str(&values).unwrap());
    add_properties(&mut offered, "schema", &schema, &schema);
    offered.assert_keeps("helm.txt");
}
