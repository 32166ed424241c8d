//! The format of a profile: what one kind of CPU can count, and how.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::config::event::{Event, parse_number};
use crate::hardware::host::{Identity, KernelVersion, Pmu};
use crate::model::Family;

/// What one kind of CPU can count: the contents of one file in `config/profiles`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Profile {
    /// The file's name without its extension.
    #[serde(skip)]
    pub name: String,
    /// The name for people, which `probe` prints.
    pub title: String,
    /// The profile that supplies every key of the maps below that this one leaves out.
    pub extends: Option<String>,
    /// The CPUs that it is for. A profile that is only extended has none.
    #[serde(rename = "match")]
    pub matches: Vec<Match>,
    /// The programmable counters of one unit, by PMU name. A PMU that is not listed has four.
    pub counters: BTreeMap<String, Counters>,
    /// The double-precision FLOPs per cycle of one physical core, by PMU name. Zero stands for
    /// unknown.
    pub peak_flops_per_cycle: BTreeMap<String, u32>,
    /// A lower peak for parts that only their brand string tells apart, by a piece of that string.
    pub peak_flops_by_brand: BTreeMap<String, u32>,
    /// Each measurement's sources, best first.
    pub measurements: BTreeMap<String, Vec<Source>>,
}

impl Profile {
    /// Returns a measurement's sources, best first. There may be none.
    pub fn sources(&self, measurement: &str) -> &[Source] {
        self.measurements.get(measurement).map_or(&[], Vec::as_slice)
    }

    /// Returns the width of the narrowest range of models that holds this CPU, if any does.
    pub fn narrowest_match(&self, cpu: &Identity) -> Option<u64> {
        let mut widths = Vec::new();
        for entry in &self.matches {
            if entry.vendor != cpu.vendor || entry.family != cpu.family {
                continue;
            }
            for Models(range) in &entry.models {
                if range.contains(&cpu.model.into()) {
                    widths.push(range.end() - range.start());
                }
            }
        }
        widths.into_iter().min()
    }

    /// Takes over the name and every entry of a profile that extends this one.
    pub fn override_with(&mut self, child: &Profile) {
        let child = child.clone();
        self.name = child.name;
        if !child.title.is_empty() {
            self.title = child.title;
        }
        self.counters.extend(child.counters);
        self.peak_flops_per_cycle.extend(child.peak_flops_per_cycle);
        self.peak_flops_by_brand.extend(child.peak_flops_by_brand);
        self.measurements.extend(child.measurements);
    }
}

/// Looks a PMU up in a map by PMU name: under its own name, then its kind, then `core`.
pub fn entry_for<T: Copy>(by_name: &BTreeMap<String, T>, pmu: &Pmu) -> Option<T> {
    for name in [&pmu.name, pmu.kind(), "core"] {
        if pmu.answers_to(name)
            && let Some(entry) = by_name.get(name)
        {
            return Some(*entry);
        }
    }
    None
}

/// Some models of one family of CPUs, to which a profile applies.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub vendor: String,
    /// On Arm, this is MIDR's implementer.
    pub family: u32,
    /// On Arm, these are MIDR's part numbers.
    pub models: Vec<Models>,
}

/// One model or a range of them, written as `0x44` or `0x00-0x1f`.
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

/// The counters that one unit of a PMU has.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Counters {
    /// This many counters, each of which counts one chosen event at a time.
    Programmable(u32),
    /// The counters always count, so there is nothing to share with other programs.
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
    /// The PMUs to count on. Each name stands for `NAME` and every `NAME_<number>`, and all that
    /// are found are summed. `core` is any core PMU, and `procfs`, `powercap`, `hwmon` and
    /// `resctrl` are files. The first name is the `source` label.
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
    /// Whether to use it even where it has to multiplex, without being asked.
    #[serde(default)]
    pub multiplex: bool,
    /// The name in `measurements.enable` that lets it multiplex. By default it is the
    /// measurement's.
    pub opt_in: Option<String>,
    /// Why its numbers can be wrong. It is then used only if `measurements.enable` asks for it.
    pub distrusted: Option<Distrust>,
    /// Whether it may take the counters that terms with `from` have freed for other programs.
    #[serde(default)]
    pub takes_freed_counters: bool,
    /// Whether its events form a group of their own, led by the first.
    #[serde(default)]
    pub own_group: bool,
    /// Whether each of its counters stands for several memory channels.
    #[serde(default)]
    pub joins_channels: bool,
    /// The events to count, and the series that each adds to.
    pub count: Vec<Term>,
}

impl Source {
    /// The value of the `source` label: the first PMU name. A checked profile always has one.
    pub fn label(&self) -> &str {
        self.pmu.first().map_or("", String::as_str)
    }

    /// Whether it counts on this PMU.
    pub fn uses(&self, pmu: &Pmu) -> bool {
        self.pmu.iter().any(|name| pmu.answers_to(name))
    }

    /// The name in `measurements.enable` that lets this source of `measurement` multiplex.
    pub fn opt_in_name<'a>(&'a self, measurement: &'a str) -> &'a str {
        self.opt_in.as_deref().unwrap_or(measurement)
    }
}

/// A known fault of a source.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distrust {
    /// The fault, as `probe` tells it.
    pub why: String,
    /// The first version of Linux without the fault, if there is one.
    pub before_linux: Option<KernelVersion>,
}

impl Distrust {
    /// Whether a kernel may have the fault. One of unknown version is taken to be recent.
    pub fn applies_to(&self, kernel: Option<KernelVersion>) -> bool {
        match self.before_linux {
            Some(fixed) => kernel.is_some_and(|kernel| kernel < fixed),
            None => true,
        }
    }
}

/// What each entry of a PMU's `cpumask` stands for.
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
    /// The fields or the alias, as between perf's slashes. `elapsed` is the time counted, in
    /// seconds.
    pub event: Event,
    /// The free-running PMU that has the event, if the source's own does not. The event joins the
    /// source's group all the same, and the counters that it would have occupied stay free.
    pub from: Option<String>,
    /// The weight of one count. It is negative only for top-down categories that the hardware gives
    /// as a difference.
    #[serde(default = "one")]
    pub times: f64,
    /// Whether it counts scalar operations, which workloads then also get a total of.
    #[serde(default)]
    pub scalar: bool,
    /// A further weight that depends on the machine.
    pub scale: Option<Scale>,
    /// The programmable counters that it occupies: 0 on a fixed counter, and 2 for AMD's FLOPs.
    #[serde(default = "one")]
    pub counters: u8,
    /// The family to add to, by its Prometheus name. By default it is the measurement's first.
    #[serde(default, deserialize_with = "family_by_name")]
    pub into: Option<Family>,
    /// The series' own labels. `{unit}` in a value stands for the PMU's number.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

impl Term {
    /// Whether it stands for the time counted, and so needs no counter.
    pub fn is_elapsed(&self) -> bool {
        self.event.word() == Some("elapsed")
    }
}

/// Where the size of one count comes from, when the profile cannot know it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// The alias's `.scale` file, converted to joules or bytes.
    Kernel,
    /// The event ticks with the time-stamp counter, and is converted to seconds.
    Tsc,
}

fn one<T: From<u8>>() -> T {
    T::from(1)
}

fn family_by_name<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Family>, D::Error> {
    let name = String::deserialize(input)?;
    match Family::named(&name) {
        Some(family) => Ok(Some(family)),
        None => Err(serde::de::Error::custom(format!("there is no metric {name:?}"))),
    }
}
