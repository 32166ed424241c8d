//! How much work each CPU does over time, for the counters that see many CPUs at once.

use super::activity::Work;
use super::schedule::{Schedule, Task};
use super::topology::{Place, Scope, members};

/// The part of a core's power that its hardest-working thread decides alone. The rest follows the
/// mean of its threads, so one thread of two draws 80% of what both would.
const SHARED_CORE_POWER: f64 = 0.6;

/// A span of time in which no CPU's work changes. Times are in seconds since the machine started.
pub struct Phase {
    pub start: f64,
    pub end: f64,
    /// By CPU number.
    pub cpus: Vec<Demand>,
}

/// The work on one CPU, as fractions of the full rates.
pub struct Demand {
    time: f64,
    compute: f64,
    memory: f64,
    fills: f64,
    /// The power of the CPU's whole core, which is the same for all of its threads.
    power: f64,
}

impl Demand {
    /// The fraction of the full rate at which the CPU does this kind of work.
    pub fn level(&self, work: Work) -> f64 {
        match work {
            Work::Time => self.time,
            Work::Compute => self.compute,
            Work::Memory => self.memory,
            Work::Fills => self.fills,
            Work::Power => self.power,
        }
    }
}

/// All phases of a schedule, in order. The last one never ends.
pub fn phases(schedule: &dyn Schedule, places: &[Place]) -> Vec<Phase> {
    let mut phases = Vec::new();
    let mut start = 0.0;
    while start < f64::INFINITY {
        let end = schedule.next_change_of_work(start);
        phases.push(Phase { start, end, cpus: demands_at(schedule, places, start) });
        start = end;
    }
    phases
}

fn demands_at(schedule: &dyn Schedule, places: &[Place], time: f64) -> Vec<Demand> {
    let mut demands = Vec::new();
    for place in places {
        let tasks = schedule.tasks(place.cpu, time);
        demands.push(Demand {
            time: total_level(&tasks, Work::Time),
            compute: total_level(&tasks, Work::Compute),
            memory: total_level(&tasks, Work::Memory),
            fills: total_level(&tasks, Work::Fills),
            power: total_level(&tasks, Work::Power),
        });
    }
    // So far each thread has the power that it would draw with a core to itself.
    for threads in members(places, Scope::Core).values() {
        let alone: Vec<f64> = threads.iter().map(|cpu| demands[*cpu as usize].power).collect();
        for cpu in threads.iter() {
            demands[*cpu as usize].power = core_power(&alone);
        }
    }
    demands
}

fn total_level(tasks: &[Task], work: Work) -> f64 {
    tasks.iter().map(|task| task.share * task.activity.level(work)).sum()
}

fn core_power(threads: &[f64]) -> f64 {
    let highest = threads.iter().copied().fold(0.0, f64::max);
    let mean = threads.iter().sum::<f64>() / threads.len() as f64;
    SHARED_CORE_POWER * highest + (1.0 - SHARED_CORE_POWER) * mean
}
