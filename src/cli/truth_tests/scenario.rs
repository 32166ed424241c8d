//! The machines and jobs that the truth tests run.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::cpu_list::CpuList;
use crate::simulate::truth::{self, Place};

// The ids of the unlike jobs.
pub const COMPUTING: u64 = 1;
pub const STREAMING: u64 = 2;
pub const ONE_THREAD_A_CORE: u64 = 3;
pub const COMPUTING_ON_SHARED_CPUS: u64 = 4;
pub const WRITING_ON_SHARED_CPUS: u64 = 5;
pub const PINNING: u64 = 6;
pub const SLEEPING: u64 = 7;
/// It has CPUs on two sockets, or on two types of core.
pub const SPANNING: u64 = 8;
/// It has CPUs only on the second socket, or only on small cores.
pub const REMOTE: u64 = 9;

/// A machine with its jobs, and when the agent runs on it.
pub struct Scenario {
    pub machine: &'static str,
    pub watchdog: bool,
    /// More keys for the machine file, which break something.
    pub fault: &'static str,
    /// The entries under `jobs`. With none, the default jobs run.
    pub jobs: Vec<String>,
    pub times: Times,
}

/// Whole seconds since the machine started. Jobs start and end only at whole seconds too.
#[derive(Clone, Copy)]
pub struct Times {
    pub agent_starts: u64,
    /// `top` looks at the time between these two, in which no job starts or ends. Where CPUs idle
    /// it must be several seconds, since `/proc/stat` gives their busy time in steps of 10 ms.
    pub top_from: u64,
    pub top_to: u64,
    /// The agent stops half a second after this, when no job is starting.
    pub last_second: u64,
}

impl Scenario {
    /// The jobs of `--simulate`. The first of them ends after 20 seconds, and another follows it.
    pub fn default_jobs(machine: &'static str) -> Scenario {
        let times = Times { agent_starts: 17, top_from: 18, top_to: 19, last_second: 21 };
        Scenario { times, ..Scenario::listed_jobs(machine, Vec::new()) }
    }

    /// These entries under `jobs`.
    pub fn listed_jobs(machine: &'static str, jobs: Vec<String>) -> Scenario {
        let times = Times { agent_starts: 0, top_from: 3, top_to: 6, last_second: 7 };
        Scenario { machine, watchdog: true, fault: "", jobs, times }
    }

    /// The usual layout of an HPC job on a machine with SMT.
    pub fn one_thread_on_every_core(machine: &'static str) -> Scenario {
        let places = first_threads(&truth::places(machine).unwrap());
        Scenario::listed_jobs(machine, vec![job(1, &places, "start: 1")])
    }

    /// Jobs of every sort side by side. Most get an eighth each of the first socket's large cores.
    pub fn unlike_jobs(machine: &'static str) -> Scenario {
        let mut places = truth::places(machine).unwrap();
        places.sort_by_key(|place| place.core);
        let (near, mut far): (Vec<Place>, Vec<Place>) =
            places.iter().partition(|place| place.socket == 0 && !place.is_small);
        if far.is_empty() {
            far = part(&near, 7, 8).to_vec();
        }
        let spanning = [part(&near, 6, 8), part(&far, 0, 4)].concat();
        let jobs = vec![
            job(COMPUTING, part(&near, 0, 8), "start: 1, end: 7, memory: 0.1"),
            job(STREAMING, part(&near, 1, 8), "start: 1, end: 7, compute: 0.1"),
            job(
                ONE_THREAD_A_CORE,
                &first_threads(part(&near, 2, 8)),
                "start: 2, end: 7, compute: 0.7, memory: 0.5",
            ),
            job(
                COMPUTING_ON_SHARED_CPUS,
                part(&near, 3, 8),
                "start: 1, end: 7, busy: 0.6, memory: 0.1",
            ),
            job(
                WRITING_ON_SHARED_CPUS,
                part(&near, 3, 8),
                "start: 1, end: 7, busy: 0.3, compute: 0.2, memory: 0.9, fills: 0.45",
            ),
            job(
                PINNING,
                part(&near, 4, 8),
                "start: 2, end: 7, compute: 0.8, memory: 0.3, pins_counters: true",
            ),
            job(SLEEPING, part(&near, 5, 8), "start: 1, end: 7, busy: 0"),
            // This one still runs when the agent stops.
            job(SPANNING, &spanning, "start: 1, busy: 0.8, compute: 0.5, memory: 0.5"),
            job(REMOTE, part(&far, 3, 4), "start: 1, end: 7, busy: 0.4, compute: 0.3"),
        ];
        Scenario::listed_jobs(machine, jobs)
    }

    /// The text of the machine file.
    pub fn machine_file(&self) -> String {
        let Scenario { machine, watchdog, fault, .. } = self;
        let mut text = format!("extends: {machine}\nload: steady\nnmi_watchdog: {watchdog}\n");
        if !self.jobs.is_empty() {
            text += &format!("jobs: [{}]\n", self.jobs.join(", "));
        }
        text + fault
    }

    /// Whether the FLOP events cannot fit on the core counters, so that the groups must rotate.
    /// A Skylake core with SMT has four counters. With AVX-512 it has five FLOP events, and without
    /// it four, which leave none for cycles if the watchdog has their fixed counter.
    pub fn core_groups_rotate(&self) -> bool {
        self.machine == "cascade-lake" || (self.machine == "coffee-lake" && self.watchdog)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (nmi_watchdog: {}) {}", self.machine, self.watchdog, self.fault)
    }
}

fn job(id: u64, places: &[Place], keys: &str) -> String {
    let cpus: CpuList = places.iter().map(|place| place.cpu).collect();
    format!("{{id: {id}, cpus: '{cpus}', {keys}}}")
}

/// One of `count` equal parts. It has at least one CPU, so the parts of a tiny machine overlap.
fn part(places: &[Place], index: usize, count: usize) -> &[Place] {
    let start = index * places.len() / count;
    let end = (index + 1) * places.len() / count;
    &places[start..end.max(start + 1)]
}

fn first_threads(places: &[Place]) -> Vec<Place> {
    let mut seen_cores = BTreeSet::new();
    places.iter().copied().filter(|place| seen_cores.insert(place.core)).collect()
}
