//! What a program does while it runs, and which part of that moves a counter.

use serde::Deserialize;

/// The power that a running thread draws whatever it does, as a fraction of the most that it can.
const BASE_POWER: f64 = 0.5;
/// What computing at the full rate adds to that.
const COMPUTE_POWER: f64 = 0.35;
/// What moving data at the full rate adds to that.
const MEMORY_POWER: f64 = 0.15;

/// The kind of work that makes an event count. A machine file names it with `follows`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// Running at all, which moves cycles and active time.
    Time,
    /// Instructions and FLOPs.
    Compute,
    /// Traffic at the memory controllers.
    Memory,
    /// The part of that traffic which a core sees: the cache lines that it fetches.
    Fills,
    /// Drawing power in the package.
    Power,
}

/// How hard a program works while it runs. Each figure is a fraction of the machine's full rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activity {
    pub compute: f64,
    pub memory: f64,
    pub fills: f64,
    /// The program holds every core counter, so no other group counts while it runs.
    pub pins_counters: bool,
}

impl Activity {
    /// A program that makes every event count at the rate in the machine file.
    pub const FULL: Activity =
        Activity { compute: 1.0, memory: 1.0, fills: 1.0, pins_counters: false };

    /// The fraction of the full rate at which the program does this kind of work.
    pub fn level(&self, work: Work) -> f64 {
        match work {
            Work::Time => 1.0,
            Work::Compute => self.compute,
            Work::Memory => self.memory,
            Work::Fills => self.fills,
            Work::Power => BASE_POWER + COMPUTE_POWER * self.compute + MEMORY_POWER * self.memory,
        }
    }
}

/// How fast a counter or a meter counts, per second.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The rate with no load.
    pub idle: f64,
    /// The rate at full load.
    pub full: f64,
    /// The kind of work that counts as load.
    pub follows: Work,
}

impl Rate {
    /// The count over `seconds` whose work equals `loaded` seconds of full load.
    pub fn count(&self, seconds: f64, loaded: f64) -> f64 {
        self.idle * (seconds - loaded) + self.full * loaded
    }
}
