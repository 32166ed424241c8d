//! Keeps a fault that recurs from flooding the log.

use std::cell::Cell;
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Throttle(Cell<Option<Instant>>);

impl Throttle {
    /// True the first time, and then once in ten minutes.
    pub fn allows(&self) -> bool {
        let due = self.0.get().is_none_or(|last| last.elapsed() >= QUIET);
        if due {
            self.0.set(Some(Instant::now()));
        }
        due
    }
}
