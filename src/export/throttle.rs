//! Keeps a fault that recurs from flooding the log.

use std::cell::Cell;
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(600);

/// Decides when one kind of warning may be logged again.
#[derive(Default)]
pub struct LogThrottle {
    last_allowed: Cell<Option<Instant>>,
}

impl LogThrottle {
    /// Returns true the first time, and after that once in ten minutes.
    pub fn allows(&self) -> bool {
        let is_due = self.last_allowed.get().is_none_or(|last| last.elapsed() >= LOG_INTERVAL);
        if is_due {
            self.last_allowed.set(Some(Instant::now()));
        }
        is_due
    }
}
