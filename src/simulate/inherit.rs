//! How one machine file is laid over another. The tests of the binary include this file too.

use serde_json::{Map, Value};

/// Lays `over` on `base`. Maps are merged key by key, and any other value replaces the old one.
pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(old), Value::Object(new)) => merge(old, new),
            (old, new) => *old = new,
        }
    }
}

/// Drops every key whose value is null, which is how a file removes what it would inherit.
pub fn without_nulls(value: Value) -> Value {
    let Value::Object(map) = value else { return value };
    let mut kept = Map::new();
    for (key, value) in map {
        if !value.is_null() {
            kept.insert(key, without_nulls(value));
        }
    }
    Value::Object(kept)
}
