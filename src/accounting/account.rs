//! One measurement's time on one socket: counted, scaled or missed.

use std::sync::Arc;
use std::time::SystemTime;

use super::gains::Covered;
use super::tracker::Step;
use crate::model::measurement::{NEVER_STILL, SELDOM_STILL};
use crate::model::{Family, Series};

/// The seconds that a counter which must move may stand still.
const LONGEST_STILL: f64 = 5.0;

pub struct Account {
    pub covered: Covered,
    /// For `counted`, `scaled` and `missed`.
    pub series: [Arc<Series>; 3],
    pub since: SystemTime,
    pub shown: bool,
    /// The share of its units that no group is planned for.
    pub gap: f64,
    /// What `covered` was when its news was last taken.
    reported: Covered,
    /// For a measurement that must move: how long it has not.
    still: Option<f64>,
}

impl Account {
    pub fn new(measurement: &Arc<str>, socket: u32, since: SystemTime) -> Account {
        let series = ["counted", "scaled", "missed"].map(|state| {
            let socket = socket.to_string();
            Series::new(
                Family::Coverage,
                &[("measurement", measurement), ("socket", &socket), ("state", state)],
            )
        });
        let covered = Covered {
            measurement: measurement.clone(),
            socket,
            counted: 0.0,
            scaled: 0.0,
            missed: 0.0,
        };
        let must_move = NEVER_STILL.iter().chain(&SELDOM_STILL).any(|name| **name == **measurement);
        let (reported, still) = (covered.clone(), must_move.then_some(0.0));
        Account { covered, series, since, shown: false, gap: 0.0, reported, still }
    }

    pub fn is_still(&self) -> bool {
        self.still.is_some_and(|seconds| seconds > LONGEST_STILL)
    }

    /// A trial of the others could not tell, and would only disturb the rest of their group.
    pub fn needs_trial(&self) -> bool {
        self.is_still() && NEVER_STILL.contains(&&*self.covered.measurement)
    }

    /// Books the step of a unit that has this `share`. Returns whether that has made a trial
    /// necessary. `dead` says that its whole group is known to have counted nothing.
    pub fn add(&mut self, step: Step, share: f64, moved: bool, dead: bool) -> bool {
        let was_still = self.is_still();
        if let Some(still) = &mut self.still {
            *still = if moved { 0.0 } else { *still + share * step.counted };
        }
        self.covered.missed += share * step.missed;
        if (was_still || dead) && !moved {
            self.covered.missed += share * (step.counted + step.scaled);
        } else {
            self.covered.counted += share * step.counted;
            self.covered.scaled += share * step.scaled;
        }
        self.needs_trial() && !was_still
    }

    /// What was booked since the last call.
    pub fn take_news(&mut self) -> Covered {
        let old = std::mem::replace(&mut self.reported, self.covered.clone());
        let Covered { counted, scaled, missed, .. } = self.covered;
        Covered {
            counted: counted - old.counted,
            scaled: scaled - old.scaled,
            missed: missed - old.missed,
            ..old
        }
    }
}
