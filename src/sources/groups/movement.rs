//! Noticing counters that claim to run, but stand still although they must move.

use std::sync::Arc;

use crate::model::measurement::{NEVER_STILL, SELDOM_STILL};

/// A counter that must move may stand still for this many seconds.
const LONGEST_STANDSTILL: f64 = 5.0;

/// Whether one measurement moves on one socket. It outlives the groups that count it.
pub struct Movement {
    pub measurement: Arc<str>,
    pub socket: u32,
    /// For how long none of its units has moved, or `None` if it may rightly stand still.
    still_seconds: Option<f64>,
    /// Whether any of its units has moved in this refresh, and for how long they have counted.
    has_moved: bool,
    counted_seconds: f64,
}

impl Movement {
    /// Starts to follow a measurement on a socket.
    pub fn new(measurement: &Arc<str>, socket: u32) -> Movement {
        let must_move =
            NEVER_STILL.contains(&&**measurement) || SELDOM_STILL.contains(&&**measurement);
        Movement {
            measurement: Arc::clone(measurement),
            socket,
            still_seconds: must_move.then_some(0.0),
            has_moved: false,
            counted_seconds: 0.0,
        }
    }

    /// Notes one unit's step, whose counted time is already weighted by the unit's share.
    pub fn note(&mut self, has_moved: bool, counted_seconds: f64) {
        self.has_moved |= has_moved;
        self.counted_seconds += counted_seconds;
    }

    /// Ends a refresh. One unit that has moved in it vouches for all, since others may be idle.
    /// Returns whether this refresh has made a trial necessary.
    pub fn finish_refresh(&mut self) -> bool {
        let needed_trial = self.needs_trial();
        let has_moved = std::mem::take(&mut self.has_moved);
        let counted_seconds = std::mem::take(&mut self.counted_seconds);
        if let Some(seconds) = &mut self.still_seconds {
            *seconds = if has_moved { 0.0 } else { *seconds + counted_seconds };
        }
        self.needs_trial() && !needed_trial
    }

    /// Whether it has stood still for so long that its zeros are not to be believed.
    pub fn is_still(&self) -> bool {
        self.still_seconds.is_some_and(|seconds| seconds > LONGEST_STANDSTILL)
    }

    /// Whether a trial can settle the matter. For the others it would only disturb their groups.
    pub fn needs_trial(&self) -> bool {
        self.is_still() && NEVER_STILL.contains(&&*self.measurement)
    }
}
