//! A PMU as sysfs describes it, and the encoding of events for it.

use std::collections::BTreeMap;

use super::format::Format;
use crate::config::event::Event;
use crate::model::cpu_list::CpuList;
use crate::os::counters::Encoding;
use crate::os::files::Files;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// The PMUs that count on every CPU without listing any. Taking another PMU that lacks a `cpumask`
/// for one of them would open its units once per CPU, and multiply every total.
const ON_EVERY_CPU: [&str; 4] = ["cpu", "software", "msr", "tracepoint"];
/// perf's field for the kernel's generic hardware events.
const GENERIC_HARDWARE: &str = "legacy-hardware-config";
const PERF_TYPE_HARDWARE: u32 = 0;
const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

/// A performance monitoring unit: one folder under `/sys/bus/event_source/devices`.
#[derive(Clone, Debug)]
pub struct Pmu {
    /// The folder's name, such as `cpu` or `uncore_imc_3`.
    pub name: String,
    pub reach: Reach,
    /// The number by which `perf_event_open` knows it.
    pmu_type: Option<u32>,
    /// The fields of its events, by name.
    formats: BTreeMap<String, Format>,
    /// The files under `events/`: aliases, and their `.scale` and `.unit`.
    events: BTreeMap<String, String>,
}

/// The CPUs on which a PMU's events must be opened.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    /// Every CPU has counters of its own.
    EveryCpu,
    /// Each of these CPUs, which are of one core type, has counters of its own.
    Cpus(CpuList),
    /// Each of these CPUs stands for a unit that several CPUs share, such as a memory controller.
    Units(CpuList),
    /// Sysfs does not say, so the PMU cannot be used.
    Unreadable,
}

/// Reads every PMU, sorted by kind and number. `some_offline` says whether any CPU is offline.
pub fn read_all(files: &dyn Files, some_offline: bool) -> Vec<Pmu> {
    let mut pmus = Vec::new();
    for name in files.list(DEVICES) {
        pmus.push(Pmu::read(files, name, some_offline));
    }
    pmus.sort_by_cached_key(|pmu| (pmu.kind().to_owned(), pmu.number()));
    pmus
}

/// Returns the trimmed contents of a folder's readable files, by name.
fn read_folder(files: &dyn Files, folder: &str) -> BTreeMap<String, String> {
    let mut contents = BTreeMap::new();
    for name in files.list(folder) {
        if let Ok(text) = files.read(&format!("{folder}/{name}")) {
            contents.insert(name, text.trim().to_owned());
        }
    }
    contents
}

/// Reads a PMU's list of CPUs. It is rightly empty only when all of those CPUs are offline.
fn read_cpus(files: &dyn Files, path: &str, some_offline: bool) -> Option<CpuList> {
    files.value::<CpuList>(path).filter(|cpus| some_offline || !cpus.is_empty())
}

impl Pmu {
    fn read(files: &dyn Files, name: String, some_offline: bool) -> Pmu {
        let folder = format!("{DEVICES}/{name}");
        let unit_cpus = read_cpus(files, &format!("{folder}/cpumask"), some_offline);
        // A hybrid family's chip that lacks one type of core can still show that type's PMU.
        let core_cpus = files.value::<CpuList>(&format!("{folder}/cpus"));
        let reach = if ON_EVERY_CPU.contains(&name.as_str()) {
            Reach::EveryCpu
        } else if let Some(cpus) = unit_cpus {
            Reach::Units(cpus)
        } else if let Some(cpus) = core_cpus {
            Reach::Cpus(cpus)
        } else {
            Reach::Unreadable
        };

        let mut formats = BTreeMap::new();
        for (field, text) in read_folder(files, &format!("{folder}/format")) {
            if let Ok(format) = text.parse() {
                formats.insert(field, format);
            }
        }
        Pmu {
            name,
            reach,
            pmu_type: files.value(&format!("{folder}/type")),
            formats,
            events: read_folder(files, &format!("{folder}/events")),
        }
    }

    /// Splits a name such as `uncore_imc_3` into its kind and its number, if it has one.
    fn split_name(&self) -> Option<(&str, u32)> {
        let (kind, number) = self.name.rsplit_once('_')?;
        // `uncore_type_6` is the only box of type 6, not box 6.
        if kind == "uncore_type" {
            return None;
        }
        Some((kind, number.parse().ok()?))
    }

    /// Its name without the box number: `uncore_imc` for `uncore_imc_3`.
    pub fn kind(&self) -> &str {
        self.split_name().map_or(&self.name, |(kind, _)| kind)
    }

    /// Its box number, or 0 if its name has none.
    pub fn number(&self) -> u32 {
        self.split_name().map_or(0, |(_, number)| number)
    }

    /// Whether it is the PMU of the CPU cores, or of one type of them.
    pub fn is_core(&self) -> bool {
        self.name == "cpu" || matches!(self.reach, Reach::Cpus(_))
    }

    /// Whether the kernel reads its units on whichever CPU of their package asks, as it does for
    /// RAPL and Intel's uncore. For all others it interrupts the CPU in `cpumask`.
    pub fn is_read_anywhere_in_package(&self) -> bool {
        matches!(self.name.as_str(), "power" | "cstate_pkg") || self.name.starts_with("uncore_")
    }

    /// Whether `perf_event_open` knows it by this number.
    pub fn has_type(&self, pmu_type: u32) -> bool {
        self.pmu_type == Some(pmu_type)
    }

    /// Whether its events are opened on this CPU.
    pub fn opens_on(&self, cpu: u32) -> bool {
        match &self.reach {
            Reach::EveryCpu => true,
            Reach::Cpus(cpus) | Reach::Units(cpus) => cpus.contains(&cpu),
            Reach::Unreadable => false,
        }
    }

    /// Whether a name in a profile stands for this PMU.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name || name == self.kind() || (name == "core" && self.is_core())
    }

    /// Encodes an event as perf would, or says why this PMU cannot count it.
    ///
    /// `mixed_cores` says that the machine has several core PMUs, which generic events must name.
    pub fn encode(&self, event: &Event, mixed_cores: bool) -> Result<Encoding, String> {
        let pmu_type =
            self.pmu_type.ok_or_else(|| format!("{} has no readable type", self.name))?;
        if let [(field, Some(generic_event))] = event.fields.as_slice()
            && field == GENERIC_HARDWARE
        {
            let core_pmu = if mixed_cores { u64::from(pmu_type) << 32 } else { 0 };
            let config = [generic_event | core_pmu, 0, 0, 0];
            return Ok(Encoding { pmu_type: PERF_TYPE_HARDWARE, config });
        }

        let mut config = [0; 4];
        // Aliases go first, so that fields beside one override it wherever they stand.
        let mut own_fields = Vec::new();
        for (word, value) in &event.fields {
            let is_alias = value.is_none() && self.format(word).is_none();
            if is_alias {
                for (field, value) in &self.expand_alias(word)?.fields {
                    self.set_field(field, *value, &mut config)?;
                }
            } else {
                own_fields.push((word, *value));
            }
        }
        for (field, value) in own_fields {
            self.set_field(field, value, &mut config)?;
        }
        Ok(Encoding { pmu_type, config })
    }

    /// Returns the fields that the kernel gives for a named event.
    fn expand_alias(&self, alias: &str) -> Result<Event, String> {
        let name = &self.name;
        let text = self.events.get(alias).ok_or_else(|| format!("{name} has no {alias}"))?;
        Event::try_from(text.clone()).map_err(|cause| format!("{name}/{alias}: {cause}"))
    }

    fn format(&self, field: &str) -> Option<Format> {
        self.formats.get(field).copied().or_else(|| Format::whole_word(field))
    }

    /// Writes one field into `config`. A field without a value is a flag, and is set to 1.
    fn set_field(
        &self,
        field: &str,
        value: Option<u64>,
        config: &mut [u64; 4],
    ) -> Result<(), String> {
        let name = &self.name;
        let value = value.unwrap_or(1);
        let format = self.format(field).ok_or_else(|| format!("{name} has no field {field}"))?;
        format
            .deposit(value, config)
            .ok_or_else(|| format!("{value:#x} is too wide for {name}'s {field}"))
    }

    /// Returns what one count of an alias is in `base_unit`, which is `J`, `By` or a plain count.
    ///
    /// Joules and bytes need the kernel's scale and the unit that it is known to give with it.
    pub fn scale(&self, alias: &str, base_unit: &str) -> Result<f64, String> {
        let scale = self.events.get(&format!("{alias}.scale")).map(String::as_str);
        let unit = self.events.get(&format!("{alias}.unit")).map(String::as_str);
        let per_count = match (base_unit, scale, unit) {
            ("J", Some(scale), Some("Joules")) => parse_scale(scale),
            ("By", Some(scale), Some("MiB")) => parse_scale(scale).map(|mib| mib * BYTES_PER_MIB),
            ("J" | "By", _, _) => None,
            (_, Some(scale), _) => parse_scale(scale),
            (_, None, _) => Some(1.0),
        };
        per_count.ok_or_else(|| format!("{} gives no usable scale and unit for {alias}", self.name))
    }
}

/// Parses a `.scale` file, which must hold a finite, positive number.
fn parse_scale(text: &str) -> Option<f64> {
    text.parse().ok().filter(|scale: &f64| scale.is_normal() && *scale > 0.0)
}
