//! Whether the agent is paused, and why.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::info;

/// Everything that keeps the agent paused. It counts while there is nothing.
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

/// The current reasons, and the callback that makes the agent follow them.
pub struct PauseState {
    reasons: Mutex<PauseReasons>,
    set_paused: Box<dyn Fn(bool) + Send + Sync>,
}

impl PauseState {
    pub fn new(set_paused: impl Fn(bool) + Send + Sync + 'static) -> PauseState {
        PauseState { reasons: Mutex::default(), set_paused: Box::new(set_paused) }
    }

    pub fn holds(&self) -> BTreeSet<String> {
        self.reasons.lock().holds.clone()
    }

    /// Replaces the holds, and returns all the reasons that apply afterwards.
    pub fn set_holds(&self, holds: BTreeSet<String>) -> PauseReasons {
        self.update(|reasons| reasons.holds = holds)
    }

    pub fn set_likwid_lock(&self, is_taken: bool) {
        self.update(|reasons| reasons.likwid_lock = is_taken);
    }

    /// Edits the reasons, and pauses or resumes the agent to match. The lock is held meanwhile, so
    /// that no client is told "paused" before the counters are free.
    fn update(&self, edit: impl FnOnce(&mut PauseReasons)) -> PauseReasons {
        let mut reasons = self.reasons.lock();
        let was_paused = reasons.is_paused();
        edit(&mut reasons);
        if reasons.is_paused() != was_paused {
            (self.set_paused)(reasons.is_paused());
            let PauseReasons { holds, likwid_lock } = &*reasons;
            info!(?holds, likwid_lock, "{}", if was_paused { "resumed" } else { "paused" });
        }
        reasons.clone()
    }
}
