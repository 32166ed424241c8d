//! An open group of simulated counters. Each read works out what happened since the one before.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::activity::Rate;
use super::bank::Bank;
use super::topology::{Place, Scope};
use super::unit::{EventId, Unit};
use super::world::{Meter, World};
use crate::os::counters::{Group, Reading, Switch};

/// A group that the machine has agreed to open.
pub struct GroupSetup<'a> {
    pub place: Place,
    /// The unit that schedules it.
    pub unit: &'a Unit,
    pub bank: Arc<Mutex<Bank>>,
    /// Those of its events that take room in the bank.
    pub members: Vec<EventId>,
    /// The rates of all of its events, in the order asked for.
    pub rates: Vec<Rate>,
    pub samples_switches: bool,
}

/// An open group, which has its place in a bank until it is dropped.
pub struct SimulatedGroup {
    world: Arc<World>,
    place: Place,
    bank: Arc<Mutex<Bank>>,
    id_in_bank: u64,
    /// It needs core counters, so it stops while a program pins them.
    needs_core_counters: bool,
    rates: Vec<Rate>,
    /// One for each event if the group sees several CPUs, and `None` if it sees only its own.
    meters: Option<Vec<Meter>>,
    last_read: f64,
    totals: Totals,
    /// The samples that have not been taken yet, or `None` if the group writes none.
    samples: Option<VecDeque<Sample>>,
}

/// A group's lifetime figures.
#[derive(Default)]
struct Totals {
    /// The time enabled in seconds, from which the nanoseconds are rounded without drift.
    enabled_seconds: f64,
    enabled_ns: u64,
    running_ns: u64,
    switches: u64,
    counts: Vec<f64>,
}

/// The reading at the moment that a cgroup left the CPU.
struct Sample {
    cgroup: u64,
    reading: Reading,
}

impl Totals {
    /// Lets `seconds` pass, during `share` of which the group ran. With a share of 1 both times
    /// grow by exactly the same, since any difference tells the agent of an interruption.
    fn pass_time(&mut self, seconds: f64, share: f64) {
        self.enabled_seconds += seconds;
        let passed_ns = (self.enabled_seconds * 1e9).round() as u64 - self.enabled_ns;
        self.enabled_ns += passed_ns;
        self.running_ns += (passed_ns as f64 * share).round() as u64;
    }

    fn copy_to(&self, reading: &mut Reading) {
        reading.enabled = self.enabled_ns;
        reading.running = self.running_ns;
        reading.switches = self.switches;
        reading.values.clear();
        // Going through a wider type makes a count wrap as the kernel's does.
        reading.values.extend(self.counts.iter().map(|count| *count as u128 as u64));
    }
}

impl SimulatedGroup {
    /// Starts counting now.
    pub fn open(world: Arc<World>, setup: GroupSetup) -> SimulatedGroup {
        let GroupSetup { place, unit, bank, members, rates, samples_switches } = setup;
        let scope = unit.pmu.scope;
        let mut meters = None;
        if scope != Scope::Cpu {
            meters = Some(rates.iter().map(|rate| world.meter(*rate, &place, scope)).collect());
        }
        let mut locked_bank = bank.lock();
        let now = world.now();
        let id_in_bank = locked_bank.add(&world, members, now);
        drop(locked_bank);
        SimulatedGroup {
            world,
            place,
            bank,
            id_in_bank,
            needs_core_counters: unit.is_core(),
            totals: Totals { counts: vec![0.0; rates.len()], ..Totals::default() },
            rates,
            meters,
            last_read: now,
            samples: samples_switches.then(VecDeque::new),
        }
    }

    /// Counts what each cgroup did on the group's own CPU, and samples as each one leaves it.
    fn count_slices(&mut self, now: f64, share: f64) {
        for slice in self.world.slices(&self.place, self.last_read, now) {
            if share == 0.0 || (self.needs_core_counters && slice.pins_counters()) {
                // A group that is not running neither counts nor samples.
                self.totals.pass_time(slice.seconds, 0.0);
                continue;
            }
            self.totals.pass_time(slice.seconds, share);
            for (count, rate) in self.totals.counts.iter_mut().zip(&self.rates) {
                *count += share * rate.count(slice.seconds, slice.loaded_seconds(rate.follows));
            }
            if let Some(samples) = &mut self.samples {
                self.totals.switches += 1;
                let mut reading = Reading::default();
                self.totals.copy_to(&mut reading);
                samples.push_back(Sample { cgroup: slice.cgroup, reading });
            }
        }
    }
}

impl Group for SimulatedGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        // Taking the time under the lock keeps the bank's times in order across threads.
        let mut bank = self.bank.lock();
        let now = self.world.now();
        let share = bank.take_share(self.id_in_bank, now);
        drop(bank);

        if let Some(meters) = &self.meters {
            self.totals.pass_time(now - self.last_read, share);
            for (count, meter) in self.totals.counts.iter_mut().zip(meters) {
                *count += share * self.world.count(meter, self.last_read, now);
            }
        } else {
            self.count_slices(now, share);
        }
        self.last_read = now;
        self.totals.copy_to(reading);
        Ok(())
    }

    fn take_switches(&mut self, up_to: u64, take: &mut dyn FnMut(Switch)) {
        let Some(samples) = &mut self.samples else { return };
        while let Some(sample) = samples.pop_front_if(|sample| sample.reading.switches <= up_to) {
            take(Switch {
                cgroup: sample.cgroup,
                number: sample.reading.switches,
                enabled: sample.reading.enabled,
                running: sample.reading.running,
                values: &sample.reading.values,
            });
        }
    }
}

impl Drop for SimulatedGroup {
    fn drop(&mut self) {
        let mut bank = self.bank.lock();
        bank.remove(&self.world, self.id_in_bank, self.world.now());
    }
}
