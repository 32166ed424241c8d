//! Whether the agent is paused, and why.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::holds::Holds;
use crate::model::{Family, Series};

/// Everything that keeps the agent paused, as a client is told. It counts while there is nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PauseReasons {
    pub holds: BTreeSet<String>,
    /// Whether a user has LIKWID's lock file.
    pub likwid_lock: bool,
}

impl PauseReasons {
    /// Whether there is any reason to be paused.
    pub fn is_paused(&self) -> bool {
        self.likwid_lock || !self.holds.is_empty()
    }
}

/// The agent's own view of those reasons, which also says how each hold ends.
#[derive(Clone, Default, PartialEq)]
struct Holders {
    holds: Holds,
    likwid_lock: bool,
}

impl Holders {
    fn reasons(&self) -> PauseReasons {
        PauseReasons { holds: self.holds.keys().cloned().collect(), likwid_lock: self.likwid_lock }
    }

    fn series(&self) -> Vec<Arc<Series>> {
        let mut series = Vec::new();
        for (name, hold) in &self.holds {
            series.push(Series::new(Family::HoldInfo, &[("hold", name), ("until", hold.until())]));
        }
        if self.likwid_lock {
            series.push(Series::new(Family::HoldInfo, &[("hold", "likwid"), ("until", "unlock")]));
        }
        series
    }
}

/// A callback that gets one series for each reason to be paused. With none, the agent must count.
type HoldsCallback = Box<dyn Fn(Vec<Arc<Series>>) + Send + Sync>;

/// The current reasons, and the callback that makes the agent follow them.
pub struct PauseState {
    holders: Mutex<Holders>,
    on_change: HoldsCallback,
}

impl PauseState {
    pub fn new(on_change: HoldsCallback) -> PauseState {
        PauseState { holders: Mutex::default(), on_change }
    }

    pub fn holds(&self) -> Holds {
        self.holders.lock().holds.clone()
    }

    /// Edits the holds, and returns all the reasons that apply afterwards.
    pub fn edit_holds(&self, edit: impl FnOnce(&mut Holds)) -> PauseReasons {
        self.update(|holders| edit(&mut holders.holds))
    }

    pub fn set_likwid_lock(&self, is_taken: bool) {
        self.update(|holders| holders.likwid_lock = is_taken);
    }

    /// Edits the reasons, and pauses or resumes the agent to match. The lock is held meanwhile, so
    /// that no client is told "paused" before the counters are free.
    fn update(&self, edit: impl FnOnce(&mut Holders)) -> PauseReasons {
        let mut holders = self.holders.lock();
        let before = holders.clone();
        edit(&mut holders);
        if *holders != before {
            (self.on_change)(holders.series());
        }
        let reasons = holders.reasons();
        if reasons.is_paused() != before.reasons().is_paused() {
            let PauseReasons { holds, likwid_lock } = &reasons;
            info!(
                ?holds,
                likwid_lock,
                "{}",
                if reasons.is_paused() { "paused" } else { "resumed" }
            );
        }
        reasons
    }
}
