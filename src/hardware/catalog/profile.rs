//! The format of a profile: what one kind of CPU can count, and how.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::config::event::{Event, parse_number};
use crate::hardware::host::{Identity, Pmu};
use crate::model::Family;

/// Its name is its file's, less `.yaml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    /// The profile that supplies every key of the maps below that this one leaves out.
    pub extends: Option<String>,
    /// Empty for a profile that is only extended.
    #[serde(rename = "match")]
    pub matches: Vec<Match>,
    /// Programmable counters per unit, by PMU name. Four where nothing is said.
    pub counters: BTreeMap<String, Counters>,
    /// Double-precision FLOPs per cycle and physical core, by PMU name.
    pub peak_flops_per_cycle: BTreeMap<String, u32>,
    /// Each measurement's sources, best first.
    pub measurements: BTreeMap<String, Vec<Source>>,
}

impl Profile {
    /// A measurement's sources, best first. Empty if the profile has none for it.
    pub fn sources(&self, measurement: &str) -> &[Source] {
        self.measurements.get(measurement).map_or(&[], Vec::as_slice)
    }

    /// The width of the narrowest range of models that holds this CPU.
    pub fn narrowest_match(&self, cpu: &Identity) -> Option<u64> {
        let makes =
            self.matches.iter().filter(|m| m.vendor == cpu.vendor && m.family == cpu.family);
        let ranges = makes.flat_map(|make| &make.models).map(|models| &models.0);
        let holding = ranges.filter(|range| range.contains(&cpu.model.into()));
        holding.map(|range| range.end() - range.start()).min()
    }

    pub fn override_with(&mut self, child: &Profile) {
        let child = child.clone();
        self.name = child.name;
        if !child.title.is_empty() {
            self.title = child.title;
        }
        self.counters.extend(child.counters);
        self.peak_flops_per_cycle.extend(child.peak_flops_per_cycle);
        self.measurements.extend(child.measurements);
    }
}

/// A PMU's entry in a map by PMU name, the most specific name first.
pub fn entry_for<T: Copy>(by_name: &BTreeMap<String, T>, pmu: &Pmu) -> Option<T> {
    let names = [&pmu.name, pmu.kind(), "core"];
    names
        .into_iter()
        .filter(|name| pmu.answers_to(name))
        .find_map(|name| by_name.get(name).copied())
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub vendor: String,
    /// On Arm, MIDR's implementer.
    pub family: u32,
    /// On Arm, MIDR's part numbers.
    pub models: Vec<Models>,
}

/// `0x44` or `0x00-0x1f`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Models(pub RangeInclusive<u64>);

impl TryFrom<String> for Models {
    type Error = String;

    fn try_from(text: String) -> Result<Models, String> {
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        match (parse_number(first), parse_number(last)) {
            (Some(first), Some(last)) if first <= last => Ok(Models(first..=last)),
            _ => Err(format!("{text:?} is not a model or a range such as 0x00-0x1f")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Counters {
    Programmable(u32),
    /// Always counting, so there is nothing to share with other programs.
    FreeRunning,
}

impl TryFrom<String> for Counters {
    type Error = String;

    fn try_from(text: String) -> Result<Counters, String> {
        match text.parse() {
            Ok(count @ 1..=255) => Ok(Counters::Programmable(count)),
            _ if text == "free-running" => Ok(Counters::FreeRunning),
            _ => Err(format!("{text:?} is neither a number from 1 to 255 nor free-running")),
        }
    }
}

/// One way to take a measurement. It takes the CPUs or sockets that no better source took.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// PMU names, each standing for `NAME` and every `NAME_<number>`; all found are summed. `core`
    /// is any core PMU. `procfs`, `powercap` and `resctrl` are files. The first name is the
    /// `source` label.
    pub pmu: Vec<String>,
    /// Where the encodings come from.
    pub document: String,
    /// What to do when no such PMU exists.
    pub advice: Option<String>,
    /// What each entry of the PMU's `cpumask` stands for.
    #[serde(default)]
    pub scope: Scope,
    /// On these vendors' CPUs, every `cpumask` entry of a socket reads the same meter.
    #[serde(default)]
    pub once_per_socket_on: Vec<String>,
    /// Use it even where it has to multiplex, without being asked.
    #[serde(default)]
    pub multiplex: bool,
    /// The name that `measurements.enable` gives to let it multiplex. By default the measurement's.
    pub opt_in: Option<String>,
    /// Its events form a group of their own, led by the first.
    #[serde(default)]
    pub own_group: bool,
    pub count: Vec<Term>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// A part of its socket.
    #[default]
    Unit,
    /// A physical core, so that `--detail` applies.
    Core,
    /// The whole socket: only its first unit is read.
    Socket,
}

/// One event's part in one series. Terms with the same family and labels are summed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    /// Fields or an alias, as between perf's slashes. `elapsed` is the time counted, in seconds.
    pub event: Event,
    /// Negative only for top-down categories that the hardware gives as a difference.
    #[serde(default = "one")]
    pub times: f64,
    pub scale: Option<Scale>,
    /// Programmable counters that it occupies: 0 on a fixed counter, 2 for AMD's FLOPs.
    #[serde(default = "one")]
    pub counters: u8,
    /// By Prometheus name. By default the measurement's first.
    #[serde(default, deserialize_with = "family")]
    pub into: Option<Family>,
    /// `{unit}` in a value stands for the PMU's number.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

impl Term {
    pub fn is_elapsed(&self) -> bool {
        self.event.word() == Some("elapsed")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// The alias's `.scale` file, converted to joules or bytes.
    Kernel,
    /// It ticks with the time-stamp counter; convert to seconds.
    Tsc,
}

fn one<T: From<u8>>() -> T {
    T::from(1)
}

fn family<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Family>, D::Error> {
    let name = String::deserialize(input)?;
    let unknown = || serde::de::Error::custom(format!("there is no metric {name:?}"));
    Family::named(&name).map(Some).ok_or_else(unknown)
}
