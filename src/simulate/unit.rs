//! One PMU of a simulated machine: what it takes an encoding for, and what fits on its counters.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};

use super::activity::{Rate, Work};
use super::machine::{Event, Pmu, RateUnit, for_socket};
use super::processor::TSC_HZ;
use super::topology::{Place, Scope};
use crate::model::cpu_list::CpuList;

/// The type of the kernel's own software events.
pub const PERF_TYPE_SOFTWARE: u32 = 1;
const PERF_TYPE_RAW: u32 = 4;
const FIRST_DYNAMIC_TYPE: u32 = 10;
/// The kernel's energy PMUs count in units of 2⁻³² joules.
pub const COUNTS_PER_JOULE: f64 = (1u64 << 32) as f64;
/// An encoding that the machine file does not describe takes a counter, and counts nothing.
static UNDESCRIBED: LazyLock<Event> = LazyLock::new(Event::default);

/// A PMU as sysfs shows it. One entry of a machine file's `pmus` can describe many, such as
/// `amd_umc_0` to `amd_umc_23`.
pub struct Unit {
    pub name: String,
    /// The number at the end of its name, if it has one.
    pub number: Option<u32>,
    pub pmu_type: u32,
    pub pmu: Arc<Pmu>,
    /// The only socket on which it opens, or `None` if it opens on all.
    socket: Option<u32>,
    /// The bits of `config` and `config1` that its format covers.
    masks: [u64; 2],
}

/// An event's position in its PMU's description. `None` for an encoding that is not there.
pub type EventId = Option<usize>;

/// The programmable counters that one event of a group needs.
struct Need {
    counters: u32,
    /// They must be among the first so many of the unit.
    among_first: u32,
}

/// All units of these PMUs, on a machine with so many sockets.
pub fn units(pmus: &BTreeMap<String, Pmu>, sockets: u32) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for (key, pmu) in pmus {
        let masks =
            masks(pmu).with_context(|| format!("{key}: a format is not like config:0-7"))?;
        let numbers: Vec<Option<u32>> = match &pmu.units {
            Some(numbers) => numbers.iter().copied().map(Some).collect(),
            None => vec![None],
        };
        let pmu = Arc::new(pmu.clone());
        let stem = pmu.name.as_ref().unwrap_or(key);
        for (index, &number) in (0..).zip(&numbers) {
            let name = match number {
                Some(number) => format!("{stem}_{number}"),
                None => stem.clone(),
            };
            let pmu_type = match name.as_str() {
                "software" => PERF_TYPE_SOFTWARE,
                "cpu" | "cpu_core" => PERF_TYPE_RAW,
                _ => FIRST_DYNAMIC_TYPE + units.len() as u32,
            };
            let socket = match pmu.scope {
                Scope::OneSocket => Some(index * sockets / numbers.len() as u32),
                _ => None,
            };
            units.push(Unit { name, number, pmu_type, pmu: pmu.clone(), socket, masks });
        }
    }
    Ok(units)
}

/// The bits of `config` and `config1` that a PMU's format covers, or `None` for a malformed format.
/// The agent's own parser is not used here, so that a fault in it shows.
fn masks(pmu: &Pmu) -> Option<[u64; 2]> {
    if pmu.format.is_empty() {
        return Some([u64::MAX, 0]);
    }
    let mut masks = [0, 0];
    for field in pmu.format.values() {
        let (word, ranges) = field.split_once(':')?;
        let mut bits = 0;
        for &bit in ranges.parse::<CpuList>().ok()?.iter() {
            bits |= 1u64.checked_shl(bit)?;
        }
        match word {
            "config" => masks[0] |= bits,
            "config1" => masks[1] |= bits,
            "config2" | "config3" => {}
            _ => return None,
        }
    }
    Some(masks)
}

impl Unit {
    /// Whether it has no programmable counters, so that its events never compete.
    pub fn is_free_running(&self) -> bool {
        self.pmu.counters.is_none()
    }

    /// Whether it is the PMU of a CPU's own counters.
    pub fn is_core(&self) -> bool {
        self.pmu.scope == Scope::Cpu && !self.is_free_running()
    }

    /// Whether its events can join a group on any other PMU, as `software` and `msr` events can.
    pub fn is_software(&self) -> bool {
        self.pmu.scope == Scope::Cpu && self.is_free_running()
    }

    /// Whether its groups open and never run.
    pub fn is_dead(&self) -> bool {
        self.is_among(&self.pmu.dead_units)
    }

    fn is_among(&self, units: &Option<CpuList>) -> bool {
        units.as_ref().is_some_and(|units| units.contains(&self.number.unwrap_or(0)))
    }

    /// Whether its events open on this CPU.
    pub fn counts_on(&self, place: &Place) -> bool {
        self.socket.is_none_or(|socket| socket == place.socket)
            && self.pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(&place.cpu))
    }

    /// The event that these config words select, once the bits outside the format are dropped.
    pub fn find(&self, words: [u64; 4]) -> EventId {
        let config = words[0] & self.masks[0];
        let config1 = words[1] & self.masks[1];
        let mut events = self.pmu.events.values();
        events.position(|event| event.config.contains(&config) && event.config1 == config1)
    }

    /// The event that a `PERF_COUNT_HW_*` number selects.
    pub fn find_generic(&self, number: u64) -> EventId {
        self.pmu.events.values().position(|event| event.generic == Some(number))
    }

    fn event(&self, id: EventId) -> &Event {
        id.and_then(|id| self.pmu.events.values().nth(id)).unwrap_or(&UNDESCRIBED)
    }

    /// How fast an event counts on one socket.
    pub fn rate(&self, id: EventId, socket: u32) -> Rate {
        let event = self.event(id);
        let scale = match event.unit {
            _ if self.is_among(&self.pmu.silent_units) => 0.0,
            Some(RateUnit::Joules) => COUNTS_PER_JOULE,
            Some(RateUnit::Tsc) => TSC_HZ,
            None => 1.0,
        };
        let usually_follows = match event.unit {
            Some(RateUnit::Joules) => Work::Power,
            None if self.pmu.scope != Scope::Cpu => Work::Memory,
            _ => Work::Time,
        };
        Rate {
            idle: event.idle * scale,
            full: for_socket(&event.rate, socket) * scale,
            follows: event.follows.unwrap_or(usually_follows),
        }
    }

    /// Whether every event that needs a certain leader has it.
    pub fn accepts_leader(&self, leader: EventId, events: &[EventId]) -> bool {
        let leader_name = leader.and_then(|id| self.pmu.events.keys().nth(id));
        let mut needed_names = events.iter().filter_map(|id| self.event(*id).leader.as_ref());
        needed_names.all(|needed| Some(needed) == leader_name)
    }

    /// Whether these events can count at the same time.
    pub fn fits(&self, events: &[EventId]) -> bool {
        let Some(available) = self.pmu.counters else { return true };
        let mut needs = Vec::new();
        for (index, id) in events.iter().enumerate() {
            let event = self.event(*id);
            let gets_fixed_counter = event.fixed && !events[..index].contains(id);
            needs.push(Need {
                counters: if gets_fixed_counter { 0 } else { event.counters.unwrap_or(1).into() },
                among_first: event.among_first.unwrap_or(available).min(available),
            });
        }
        // For each limit, the events that are confined to it must fit within it.
        for limit in needs.iter().map(|need| need.among_first) {
            let confined = needs.iter().filter(|need| need.among_first <= limit);
            if confined.map(|need| need.counters).sum::<u32>() > limit {
                return false;
            }
        }
        true
    }
}
