//! How one machine file is laid over another. The tests of the binary use this file too.

use serde_json::{Map, Value};

pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(over)) => merge(base, over),
            (base, value) => *base = value,
        }
    }
}

pub fn without_nulls(value: Value) -> Value {
    let Value::Object(map) = value else { return value };
    let kept = map.into_iter().filter(|(_, value)| !value.is_null());
    kept.map(|(key, value)| (key, without_nulls(value))).collect()
}
