//! `perf_event_open` on a simulated machine, which refuses what the kernel would.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::bank::Bank;
use super::group::{GroupSetup, SimulatedGroup};
use super::topology::Place;
use super::unit::{EventId, PERF_TYPE_SOFTWARE};
use super::world::World;
use crate::os::counters::{Counters, Encoding, Group};

const PERF_TYPE_HARDWARE: u32 = 0;

/// The counters of a simulated machine.
pub struct SimulatedCounters {
    world: Arc<World>,
    banks: Mutex<HashMap<BankKey, Arc<Mutex<Bank>>>>,
}

/// Every CPU of a domain reaches the same bank of a unit's counters.
#[derive(PartialEq, Eq, Hash)]
struct BankKey {
    unit: usize,
    domain: u32,
}

/// What the machine takes an encoding for.
struct Decoded {
    /// A position in [`World::units`].
    unit: usize,
    event: EventId,
}

impl SimulatedCounters {
    /// Counters of which none is in use yet, except by the NMI watchdog.
    pub fn new(world: Arc<World>) -> SimulatedCounters {
        SimulatedCounters { world, banks: Mutex::default() }
    }

    fn decode(&self, place: &Place, encoding: &Encoding) -> Result<Decoded, Errno> {
        let is_generic = encoding.pmu_type == PERF_TYPE_HARDWARE;
        // A generic event may name its PMU in the upper half of its config.
        let pmu_type =
            if is_generic { (encoding.config[0] >> 32) as u32 } else { encoding.pmu_type };
        let index = self.find_unit(place, pmu_type)?;
        let unit = &self.world.units[index];
        if !unit.counts_on(place) {
            return Err(if unit.is_core() { Errno::NOENT } else { Errno::NODEV });
        }
        let event = if is_generic {
            Some(unit.find_generic(encoding.config[0] & 0xffff_ffff).ok_or(Errno::NOENT)?)
        } else {
            unit.find(encoding.config)
        };
        if event.is_none() && unit.is_free_running() {
            return Err(Errno::INVAL);
        }
        Ok(Decoded { unit: index, event })
    }

    fn find_unit(&self, place: &Place, pmu_type: u32) -> Result<usize, Errno> {
        let mut units = self.world.units.iter();
        let found = if pmu_type == PERF_TYPE_HARDWARE {
            units.position(|unit| unit.is_core() && unit.counts_on(place))
        } else {
            units.position(|unit| unit.pmu_type == pmu_type)
        };
        found.ok_or(Errno::NOENT)
    }

    /// The unit that schedules a group: that of its hardware events, which must all share one.
    fn home_unit(&self, place: &Place, events: &[Decoded]) -> Result<usize, Errno> {
        let mut hardware = events.iter().filter(|it| !self.world.units[it.unit].is_software());
        let Some(first) = hardware.next() else {
            return self.find_unit(place, PERF_TYPE_SOFTWARE);
        };
        if hardware.any(|other| other.unit != first.unit) {
            return Err(Errno::INVAL);
        }
        Ok(first.unit)
    }

    fn bank(&self, unit: usize, place: &Place) -> Arc<Mutex<Bank>> {
        let key = BankKey { unit, domain: place.domain(self.world.units[unit].pmu.scope) };
        let mut banks = self.banks.lock();
        banks.entry(key).or_insert_with(|| Arc::new(Mutex::new(Bank::new(unit)))).clone()
    }
}

impl Counters for SimulatedCounters {
    fn open(
        &self,
        cpu: u32,
        encodings: &[Encoding],
        ring_bytes: Option<usize>,
    ) -> io::Result<Box<dyn Group>> {
        let samples_switches = ring_bytes.is_some();
        if encodings.is_empty() && !samples_switches {
            return Err(Errno::INVAL.into());
        }
        let place = *self.world.places.get(cpu as usize).ok_or(Errno::INVAL)?;
        let mut events = Vec::new();
        let mut rates = Vec::new();
        for encoding in encodings {
            let decoded = self.decode(&place, encoding)?;
            rates.push(self.world.units[decoded.unit].rate(decoded.event, place.socket));
            events.push(decoded);
        }

        let home = self.home_unit(&place, &events)?;
        let unit = &self.world.units[home];
        let members: Vec<EventId> =
            events.iter().filter(|it| it.unit == home).map(|it| it.event).collect();
        // A group that samples is led by the software event that counts the switches.
        let leader = match events.first() {
            Some(first) if first.unit == home && !samples_switches => first.event,
            _ => None,
        };
        let may_open = unit.fits(&members) || unit.pmu.opens_oversized_groups;
        if !may_open || !unit.accepts_leader(leader, &members) {
            return Err(Errno::INVAL.into());
        }

        let bank = self.bank(home, &place);
        let setup = GroupSetup { place, unit, bank, members, rates, samples_switches };
        Ok(Box::new(SimulatedGroup::open(self.world.clone(), setup)))
    }
}
