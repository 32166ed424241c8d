//! A PMU as sysfs describes it, and the encoding of events for it.

use std::collections::BTreeMap;

use super::format::Format;
use crate::config::event::Event;
use crate::model::cpu_list::CpuList;
use crate::os::counters::Encoding;
use crate::os::files::Files;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// Only these count per CPU without listing CPUs. Taking any other PMU that lacks a `cpumask` for
/// one of them would open its units once per CPU, and multiply every total.
const ON_EVERY_CPU: [&str; 4] = ["cpu", "software", "msr", "tracepoint"];
/// perf's field for the kernel's generic hardware events.
const GENERIC_HARDWARE: &str = "legacy-hardware-config";

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub reach: Reach,
    pmu_type: Option<u32>,
    formats: BTreeMap<String, Format>,
    /// The files under `events/`: aliases, and their `.scale` and `.unit`.
    events: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    EveryCpu,
    /// One core type's CPUs.
    Cpus(CpuList),
    /// One CPU for each of its units.
    Units(CpuList),
    Unreadable,
}

pub fn read_all(files: &dyn Files, some_offline: bool) -> Vec<Pmu> {
    let read = |name: String| {
        let path = |file: &str| format!("{DEVICES}/{name}/{file}");
        let folder = |folder: &str| {
            let contents = |file: String| {
                let text = files.read(&path(&format!("{folder}/{file}"))).ok()?;
                Some((file, text.trim().to_owned()))
            };
            files.list(&path(folder)).into_iter().filter_map(contents).collect::<Vec<_>>()
        };
        // A list is rightly empty only when all its CPUs are offline.
        let list =
            |file| files.value(&path(file)).filter(|l: &CpuList| some_offline || !l.is_empty());
        let reach = match (list("cpumask"), list("cpus")) {
            _ if ON_EVERY_CPU.contains(&name.as_str()) => Reach::EveryCpu,
            (Some(owners), _) => Reach::Units(owners),
            (None, Some(cpus)) => Reach::Cpus(cpus),
            (None, None) => Reach::Unreadable,
        };
        let format = |(field, text): (String, String)| Some((field, text.parse().ok()?));
        Pmu {
            reach,
            pmu_type: files.value(&path("type")),
            formats: folder("format").into_iter().filter_map(format).collect(),
            events: folder("events").into_iter().collect(),
            name,
        }
    };
    let mut pmus: Vec<Pmu> = files.list(DEVICES).into_iter().map(read).collect();
    pmus.sort_by_cached_key(|pmu| (pmu.kind().to_owned(), pmu.number()));
    pmus
}

impl Pmu {
    fn split_name(&self) -> Option<(&str, u32)> {
        let (kind, number) = self.name.rsplit_once('_')?;
        // `uncore_type_6` is the only box of type 6, not box 6.
        Some((kind, number.parse().ok()?)).filter(|_| kind != "uncore_type")
    }

    /// Its name less the box number.
    pub fn kind(&self) -> &str {
        self.split_name().map_or(&self.name, |(kind, _)| kind)
    }

    pub fn number(&self) -> u32 {
        self.split_name().map_or(0, |(_, number)| number)
    }

    pub fn is_core(&self) -> bool {
        self.name == "cpu" || matches!(self.reach, Reach::Cpus(_))
    }

    /// Whether a name in a profile stands for this PMU.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name || name == self.kind() || (name == "core" && self.is_core())
    }

    /// `mixed_cores` says that the machine has several core PMUs, which generic events must name.
    pub fn encode(&self, event: &Event, mixed_cores: bool) -> Result<Encoding, String> {
        let name = &self.name;
        let pmu_type = self.pmu_type.ok_or_else(|| format!("{name} has no readable type"))?;
        if let [(field, Some(id))] = event.fields.as_slice()
            && field == GENERIC_HARDWARE
        {
            let core = if mixed_cores { u64::from(pmu_type) << 32 } else { 0 };
            return Ok(Encoding { pmu_type: 0, config: [id | core, 0, 0, 0] });
        }
        let mut config = [0; 4];
        // Aliases first, so that fields beside one override it wherever they stand.
        let (aliases, fields): (Vec<_>, Vec<_>) = event
            .fields
            .iter()
            .partition(|(word, value)| value.is_none() && self.format(word).is_none());
        for (alias, _) in aliases {
            let text = self.events.get(alias).ok_or_else(|| format!("{name} has no {alias}"))?;
            let meaning = Event::try_from(text.clone())
                .map_err(|cause| format!("{name}/{alias}: {cause}"))?;
            meaning.fields.iter().try_for_each(|field| self.set(field, &mut config))?;
        }
        fields.into_iter().try_for_each(|field| self.set(field, &mut config))?;
        Ok(Encoding { pmu_type, config })
    }

    fn format(&self, field: &str) -> Option<Format> {
        self.formats.get(field).copied().or_else(|| Format::whole_word(field))
    }

    fn set(
        &self,
        (field, value): &(String, Option<u64>),
        config: &mut [u64; 4],
    ) -> Result<(), String> {
        let (name, value) = (&self.name, value.unwrap_or(1));
        let format = self.format(field).ok_or_else(|| format!("{name} has no field {field}"))?;
        format
            .deposit(value, config)
            .ok_or_else(|| format!("{value:#x} is too wide for {name}'s {field}"))
    }

    /// What one count of an alias is in `base_unit`: `J`, `By`, or a plain count.
    pub fn scale(&self, alias: &str, base_unit: &str) -> Result<f64, String> {
        let file = |suffix: &str| self.events.get(&format!("{alias}.{suffix}")).map(String::as_str);
        let number = |text: &str| text.parse().ok().filter(|n: &f64| n.is_normal() && *n > 0.0);
        let scale = match (base_unit, file("scale"), file("unit")) {
            ("J", Some(scale), Some("Joules")) => number(scale),
            ("By", Some(scale), Some("MiB")) => number(scale).map(|mib| mib * f64::from(1 << 20)),
            ("J" | "By", ..) => None,
            (_, scale, _) => scale.map_or(Some(1.0), number),
        };
        scale.ok_or_else(|| format!("{} gives no usable scale and unit for {alias}", self.name))
    }
}
