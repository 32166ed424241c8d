//! `perf_event_open` on a simulated machine, with the kernel's refusals and its multiplexing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::World;
use super::load::Rate;
use super::topology::Place;
use super::unit::{EventId, Unit};
use super::workloads::ROOT_CGROUP;
use crate::os::counters::{Counters, Encoding, Group, Reading, Switch};

const PERF_TYPE_HARDWARE: u32 = 0;
const GENERIC_CYCLES: u64 = 0;

pub struct SimulatedCounters {
    world: Arc<World>,
    /// By unit and domain, so that every CPU of a domain reaches the same counters.
    banks: Mutex<HashMap<(usize, u32), SharedBank>>,
}

type SharedBank = Arc<Mutex<Bank>>;

/// One set of counters, and the groups that compete for it.
struct Bank {
    unit: usize,
    groups: BTreeMap<u64, Turn>,
    opened: u64,
}

struct Turn {
    events: Vec<EventId>,
    share: f64,
    /// The seconds that it had run by the time `as_of`.
    ran: f64,
    as_of: f64,
}

impl Turn {
    fn ran_by(&self, now: f64) -> f64 {
        self.ran + self.share * (now - self.as_of)
    }
}

impl Bank {
    fn reschedule(&mut self, world: &World) {
        let (unit, now) = (&world.units[self.unit], world.load.now());
        let watchdog = [unit.find_generic(GENERIC_CYCLES)];
        let resident = if world.nmi_watchdog && unit.is_core() { &watchdog[..] } else { &[] };
        let groups: Vec<&[EventId]> = self.groups.values().map(|turn| &turn.events[..]).collect();
        let shares = unit.shares(resident, &groups);
        for (turn, share) in self.groups.values_mut().zip(shares) {
            (turn.ran, turn.as_of, turn.share) = (turn.ran_by(now), now, share);
        }
    }
}

impl SimulatedCounters {
    pub fn new(world: Arc<World>) -> SimulatedCounters {
        SimulatedCounters { world, banks: Mutex::default() }
    }

    /// The unit that takes an encoding on this CPU, and what it takes it for.
    fn decode(&self, place: &Place, encoding: &Encoding) -> Result<(usize, EventId), Errno> {
        let generic = encoding.pmu_type == PERF_TYPE_HARDWARE;
        // A generic event may name its PMU in the upper half.
        let named = if generic { (encoding.config[0] >> 32) as u32 } else { encoding.pmu_type };
        let takes = |unit: &Unit| match named {
            PERF_TYPE_HARDWARE => unit.is_core() && unit.counts_on(place),
            _ => unit.pmu_type == named,
        };
        let index = self.world.units.iter().position(takes).ok_or(Errno::NOENT)?;
        let unit = &self.world.units[index];
        if !unit.counts_on(place) {
            return Err(if unit.is_core() { Errno::NOENT } else { Errno::NODEV });
        }
        let event = match generic {
            true => Some(unit.find_generic(encoding.config[0] & 0xffff_ffff).ok_or(Errno::NOENT)?),
            false => unit.find(encoding.config),
        };
        if event.is_none() && unit.pmu.counters.is_none() {
            return Err(Errno::INVAL);
        }
        Ok((index, event))
    }
}

impl Counters for SimulatedCounters {
    fn open(
        &self,
        cpu: u32,
        events: &[Encoding],
        ring_bytes: Option<usize>,
    ) -> io::Result<Box<dyn Group>> {
        let by_cgroup = ring_bytes.is_some();
        let world = &self.world;
        let place = *world.places.get(cpu as usize).ok_or(Errno::INVAL)?;
        let decoded = events.iter().map(|encoding| self.decode(&place, encoding));
        let decoded = decoded.collect::<Result<Vec<_>, _>>()?;
        let hardware = || decoded.iter().filter(|(unit, _)| !world.units[*unit].is_software());
        let software = world.units.iter().position(Unit::is_software);
        let home = hardware().next().map(|event| event.0).or(software).ok_or(Errno::NOENT)?;
        let unit = &world.units[home];
        let members: Vec<EventId> = hardware().map(|event| event.1).collect();
        let leader = decoded.first().filter(|event| event.0 == home && !by_cgroup);
        let valid = hardware().all(|event| event.0 == home)
            && unit.accepts_leader(leader.and_then(|event| event.1), &members)
            && (unit.fits(&members) || unit.pmu.opens_oversized_groups);
        if !valid {
            return Err(Errno::INVAL.into());
        }

        let new = || Arc::new(Mutex::new(Bank { unit: home, groups: BTreeMap::new(), opened: 0 }));
        let key = (home, place.domain(unit.pmu.scope));
        let bank = self.banks.lock().entry(key).or_insert_with(new).clone();
        let mut locked = bank.lock();
        let (id, now) = (locked.opened, world.load.now());
        locked.opened += 1;
        locked.groups.insert(id, Turn { events: members, share: 0.0, ran: 0.0, as_of: now });
        locked.reschedule(world);
        locked.groups.get_mut(&id).into_iter().for_each(|turn| turn.as_of = now);
        drop(locked);

        let rate = |(unit, event): &(usize, EventId)| world.units[*unit].rate(*event, place.socket);
        let counts = decoded.iter().map(|event| (rate(event), 0.0)).collect();
        Ok(Box::new(SimulatedGroup {
            world: world.clone(),
            place,
            bank,
            id,
            last_read: now,
            tally: Tally { counts, enabled: 0.0, running: 0.0, switches: 0 },
            switches: by_cgroup.then(VecDeque::new),
        }))
    }
}

struct Tally {
    counts: Vec<(Rate, f64)>,
    enabled: f64,
    running: f64,
    switches: u64,
}

impl Tally {
    /// Lets `seconds` pass, during `share` of which the group ran.
    fn add(&mut self, seconds: f64, busy: f64, share: f64) {
        self.enabled += seconds;
        self.running += seconds * share;
        for (rate, count) in &mut self.counts {
            *count += rate.count(seconds, busy) * share;
        }
    }

    fn copy_to(&self, reading: &mut Reading) {
        reading.enabled = (self.enabled * 1e9) as u64;
        reading.running = (self.running * 1e9) as u64;
        reading.switches = self.switches;
        reading.values.clear();
        // Through a wider type, so that a count wraps as the kernel's does.
        reading.values.extend(self.counts.iter().map(|(_, count)| *count as u128 as u64));
    }
}

struct SimulatedGroup {
    world: Arc<World>,
    place: Place,
    bank: SharedBank,
    id: u64,
    last_read: f64,
    tally: Tally,
    /// The cgroups that left the CPU, each with the reading at that moment.
    switches: Option<VecDeque<(u64, Reading)>>,
}

impl Group for SimulatedGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let bank = self.bank.lock();
        let (from, now) = (self.last_read, self.world.load.now());
        let turn = &bank.groups[&self.id];
        let share = match turn.as_of <= from || now <= from {
            true => turn.share,
            false => ((turn.ran_by(now) - self.tally.running) / (now - from)).clamp(0.0, 1.0),
        };
        drop(bank);
        self.last_read = now;
        let busy = self.world.load.busy(self.place.socket, from, now);
        match self.switches.as_mut().filter(|_| share > 0.0) {
            None => self.tally.add(now - from, busy, share),
            Some(switches) => {
                let tenants = self.world.workloads.on_cpu(self.place.cpu, from).into_iter();
                let stints = tenants.map(|(cgroup, part)| (cgroup, busy * part, busy * part));
                for (cgroup, seconds, busy) in stints.chain([(ROOT_CGROUP, now - from - busy, 0.0)])
                {
                    self.tally.add(seconds, busy, share);
                    self.tally.switches += 1;
                    self.tally.copy_to(reading);
                    switches.push_back((cgroup, reading.clone()));
                }
            }
        }
        self.tally.copy_to(reading);
        Ok(())
    }

    fn take_switches(&mut self, up_to: u64, take: &mut dyn FnMut(Switch)) {
        let Some(switches) = &mut self.switches else { return };
        while let Some((cgroup, at)) = switches.pop_front_if(|(_, at)| at.switches <= up_to) {
            take(Switch {
                cgroup,
                number: at.switches,
                enabled: at.enabled,
                running: at.running,
                values: &at.values,
            });
        }
    }
}

impl Drop for SimulatedGroup {
    fn drop(&mut self) {
        let mut bank = self.bank.lock();
        bank.groups.remove(&self.id);
        bank.reschedule(&self.world);
    }
}
