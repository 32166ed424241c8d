//! One PMU of a simulated machine: what it takes an encoding for, and what fits on its counters.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::load::Rate;
use super::machine::{Event, Pmu, RateUnit};
use super::processor::TSC_HZ;
use super::topology::{Place, Scope};
use crate::model::cpu_list::CpuList;

const PERF_TYPE_SOFTWARE: u32 = 1;
const PERF_TYPE_RAW: u32 = 4;
const FIRST_DYNAMIC_TYPE: u32 = 10;
/// It takes a counter, and counts nothing.
static UNDESCRIBED: std::sync::LazyLock<Event> = std::sync::LazyLock::new(Event::default);

pub struct Unit {
    pub name: String,
    pub number: Option<u32>,
    pub pmu_type: u32,
    pub pmu: Arc<Pmu>,
    /// The only socket on which it opens.
    pub socket: Option<u32>,
    /// The bits of `config` and `config1` that its format covers.
    mask: [u64; 2],
}

/// An event's position in its PMU's description. `None` for an encoding that is not there.
pub type EventId = Option<usize>;

pub fn units(pmus: impl IntoIterator<Item = (String, Pmu)>, sockets: u32) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for (key, pmu) in pmus {
        let mask = mask(&pmu).with_context(|| format!("{key}: a format is not like config:0-7"))?;
        let numbers: Vec<Option<u32>> = match &pmu.units {
            Some(numbers) => numbers.iter().copied().map(Some).collect(),
            None => vec![None],
        };
        let pmu = Arc::new(pmu);
        let kind = pmu.name.as_ref().unwrap_or(&key);
        for (index, &number) in (0..).zip(&numbers) {
            let name = number.map_or(kind.clone(), |number| format!("{kind}_{number}"));
            let pmu_type = match name.as_str() {
                "software" => PERF_TYPE_SOFTWARE,
                "cpu" | "cpu_core" => PERF_TYPE_RAW,
                _ => FIRST_DYNAMIC_TYPE + units.len() as u32,
            };
            let socket = index * sockets / numbers.len() as u32;
            let socket = (pmu.scope == Scope::OneSocket).then_some(socket);
            units.push(Unit { name, number, pmu_type, pmu: pmu.clone(), socket, mask });
        }
    }
    Ok(units)
}

/// Read here rather than by the agent's own parser, so that a fault in that one shows.
fn mask(pmu: &Pmu) -> Option<[u64; 2]> {
    let mut mask = [if pmu.format.is_empty() { u64::MAX } else { 0 }, 0];
    for text in pmu.format.values() {
        let (word, ranges) = text.split_once(':')?;
        let word = ["config", "config1", "config2", "config3"].iter().position(|w| *w == word)?;
        for &bit in ranges.parse::<CpuList>().ok()?.iter() {
            let bit = 1u64.checked_shl(bit)?;
            mask.iter_mut().skip(word).take(1).for_each(|mask| *mask |= bit);
        }
    }
    Some(mask)
}

impl Unit {
    pub fn is_core(&self) -> bool {
        self.pmu.scope == Scope::Cpu && self.pmu.counters.is_some()
    }

    /// Such events can join a group on any other PMU.
    pub fn is_software(&self) -> bool {
        self.pmu.scope == Scope::Cpu && self.pmu.counters.is_none()
    }

    pub fn counts_on(&self, place: &Place) -> bool {
        self.socket.is_none_or(|socket| socket == place.socket)
            && self.pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(&place.cpu))
    }

    pub fn find(&self, config: [u64; 4]) -> EventId {
        let wanted = [config[0] & self.mask[0], config[1] & self.mask[1]];
        let mut events = self.pmu.events.values();
        events.position(|event| event.config.contains(&wanted[0]) && event.config1 == wanted[1])
    }

    pub fn find_generic(&self, id: u64) -> EventId {
        self.pmu.events.values().position(|event| event.generic == Some(id))
    }

    fn event(&self, id: EventId) -> &Event {
        id.and_then(|id| self.pmu.events.values().nth(id)).unwrap_or(&UNDESCRIBED)
    }

    fn is_among(&self, units: &Option<CpuList>) -> bool {
        units.as_ref().is_some_and(|units| units.contains(&self.number.unwrap_or(0)))
    }

    pub fn rate(&self, id: EventId, socket: u32) -> Rate {
        let event = self.event(id);
        let scale = match event.unit {
            _ if self.is_among(&self.pmu.silent_units) => 0.0,
            Some(RateUnit::Joules) => 2f64.powi(32),
            Some(RateUnit::Tsc) => TSC_HZ,
            None => 1.0,
        };
        let full = event.rate.get(socket as usize).or(event.rate.last()).unwrap_or(&0.0);
        Rate { idle: event.idle * scale, full: full * scale }
    }

    /// Whether every event that needs a certain leader has it.
    pub fn accepts_leader(&self, leader: EventId, events: &[EventId]) -> bool {
        let name = leader.and_then(|id| self.pmu.events.keys().nth(id));
        let mut needed = events.iter().filter_map(|id| self.event(*id).leader.as_ref());
        needed.all(|needed| Some(needed) == name)
    }

    /// Whether these events can count at the same time.
    pub fn fits(&self, events: &[EventId]) -> bool {
        let Some(counters) = self.pmu.counters else { return true };
        // How many counters each event takes, and among the first how many.
        let needs = events.iter().enumerate().map(|(index, id)| {
            let event = self.event(*id);
            let on_fixed = event.fixed && !events[..index].contains(id);
            let taken = if on_fixed { 0 } else { u32::from(event.counters.unwrap_or(1)) };
            (taken, event.among_first.unwrap_or(counters).min(counters))
        });
        let needs: Vec<(u32, u32)> = needs.collect();
        needs.iter().all(|&(_, first)| {
            needs.iter().filter(|need| need.1 <= first).map(|need| need.0).sum::<u32>() <= first
        })
    }

    /// Each group's share of the time. The kernel adds groups in order until one does not fit, and
    /// then rotates the order.
    pub fn shares(&self, resident: &[EventId], groups: &[&[EventId]]) -> Vec<f64> {
        let mut turns = vec![0u32; groups.len()];
        for first in (0..groups.len()).filter(|_| !self.is_among(&self.pmu.dead_units)) {
            let mut running = resident.to_vec();
            for index in (first..groups.len()).chain(0..first) {
                running.extend(groups[index]);
                if !self.fits(&running) {
                    break;
                }
                turns[index] += 1;
            }
        }
        turns.iter().map(|turns| f64::from(*turns) / groups.len() as f64).collect()
    }
}
