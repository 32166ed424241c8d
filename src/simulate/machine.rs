//! The format of a machine file, which `docs/simulation.md` explains.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::inherit::{merge, without_nulls};
use super::processor::Processor;
use super::topology::{Scope, Topology};
use crate::config::yaml;
use crate::model::cpu_list::CpuList;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/config/machines");
const MAX_WORKLOADS: u32 = 10_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    pub cpu: Processor,
    #[serde(default)]
    pub topology: Topology,
    #[serde(default)]
    pub nmi_watchdog: bool,
    pub pmus: BTreeMap<String, Pmu>,
    #[serde(default)]
    pub powercap: BTreeMap<String, Zone>,
    pub resctrl: Option<f64>,
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    #[serde(default)]
    pub load: Pattern,
    pub workloads: Option<u32>,
    /// Only tests read these two.
    #[serde(default, rename = "expect")]
    _expect: IgnoredAny,
    #[serde(default, rename = "expect_enabled")]
    _expect_enabled: IgnoredAny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    #[default]
    Varying,
    Steady,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Pmu {
    pub scope: Scope,
    #[serde(deserialize_with = "numbers")]
    pub units: Option<CpuList>,
    pub name: Option<String>,
    pub alias: Option<String>,
    #[serde(deserialize_with = "numbers")]
    pub cpus: Option<CpuList>,
    /// `None` for a free-running PMU.
    pub counters: Option<u32>,
    pub format: BTreeMap<String, String>,
    pub aliases: BTreeMap<String, String>,
    #[serde(deserialize_with = "numbers")]
    pub dead_units: Option<CpuList>,
    #[serde(deserialize_with = "numbers")]
    pub silent_units: Option<CpuList>,
    pub opens_oversized_groups: bool,
    pub events: BTreeMap<String, Event>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Event {
    #[serde(deserialize_with = "one_or_more")]
    pub config: Vec<u64>,
    pub config1: u64,
    pub generic: Option<u64>,
    #[serde(deserialize_with = "one_or_more")]
    pub rate: Vec<f64>,
    pub idle: f64,
    pub unit: Option<RateUnit>,
    pub counters: Option<u8>,
    pub fixed: bool,
    pub among_first: Option<u32>,
    pub leader: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RateUnit {
    Joules,
    Tsc,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Zone {
    pub name: String,
    pub watts: f64,
    #[serde(default)]
    pub idle: f64,
    pub range_uj: u64,
}

impl Machine {
    pub fn load(name: &str) -> Result<Machine> {
        let text = match built_in(name) {
            Some(text) => text.to_owned(),
            None if Path::new(name).exists() => yaml::read_text(Path::new(name))?,
            None => bail!("there is no machine or file {name:?}; {}", choices()),
        };
        Machine::parse(&text).with_context(|| format!("machine {name}"))
    }

    pub fn parse(text: &str) -> Result<Machine> {
        let mut whole = resolve("extends: [parts/kernel]")?;
        merge(&mut whole, resolve(text)?);
        let machine: Machine = serde_json::from_value(without_nulls(Value::Object(whole)))?;
        ensure!(machine.workloads <= Some(MAX_WORKLOADS), "at most {MAX_WORKLOADS} workloads");
        Ok(machine)
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.get_file(format!("{name}.yaml"))?.contents_utf8()
}

fn choices() -> String {
    let names = BUILT_IN.files().filter_map(|file| file.path().file_stem()?.to_str());
    let mut names: Vec<&str> = names.collect();
    names.sort_unstable();
    format!("the built-in machines are {}", names.join(", "))
}

/// A file laid over those that it extends. Only built-in files can be extended, so this ends.
fn resolve(text: &str) -> Result<Map<String, Value>> {
    let mut own: Map<String, Value> = yaml::parse(text)?;
    let parents: Vec<String> = own.remove("extends").map_or(Ok(Vec::new()), one_or_more)?;
    let mut whole = Map::new();
    for parent in parents {
        let unknown = || format!("cannot extend {parent:?}; {}", choices());
        merge(&mut whole, resolve(built_in(&parent).with_context(unknown)?)?);
    }
    merge(&mut whole, own);
    Ok(whole)
}

fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(input)? {
        Value::Array(items) => items,
        item => vec![item],
    };
    items.into_iter().map(|item| T::deserialize(item).map_err(D::Error::custom)).collect()
}

/// `0-3,8`, or a lone number, which YAML does not take for text.
fn numbers<'de, D: Deserializer<'de>>(input: D) -> Result<Option<CpuList>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let not_a_list = |_| D::Error::custom(format!("{text} is not a list such as 0-3,8"));
    text.parse().map(Some).map_err(not_a_list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_overrides_and_removes_what_it_extends() {
        let text = "extends: turin\npmus: {amd_l3: null, amd_umc: {events: {reads: {rate: 5}}}}";
        let machine = Machine::parse(text).unwrap();
        assert!(!machine.pmus.contains_key("amd_l3"));
        let reads = &machine.pmus["amd_umc"].events["reads"];
        assert_eq!((&reads.config[..], &reads.rate[..]), (&[0x10a][..], &[5.0][..]));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("extends: turn", "turin-768"),
            ("extends: turin\ntopology: {socket: 1}", "unknown field `socket`"),
            ("extends: turin\npmus: {amd_umc: {units: 3-1}}", "3-1 is not a list"),
            ("extends: turin\nworkloads: 10001", "at most 10000"),
            ("topology: {}", "missing field `cpu`"),
        ] {
            let message = format!("{:#}", Machine::parse(text).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }
}
