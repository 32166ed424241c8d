//! One meter's mean rate over about the last sampling interval.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Delta, Measured};

/// Short deltas are merged until they span this part of the window, which bounds the history.
const SMALLEST_STEP: f64 = 0.25;

/// The latest deltas of a meter, oldest first. A gap empties it, so no rate spans one.
#[derive(Default)]
pub struct RecentRate {
    steps: VecDeque<Measured>,
}

impl RecentRate {
    /// Adds a delta, and drops old ones so that the rest span as nearly `window` as they can.
    pub fn add(&mut self, delta: &Delta, window: Duration) {
        if delta.coverage.missed > 0.0 {
            self.steps.clear();
            return;
        }
        let window = window.as_secs_f64();
        match self.steps.back_mut() {
            Some(last) if last.coverage.covered() < SMALLEST_STEP * window => {
                last.amount += delta.amount;
                last.coverage += delta.coverage;
            }
            _ => self.steps.push_back(Measured { amount: delta.amount, coverage: delta.coverage }),
        }
        while self.steps.len() > 1 {
            let span = self.sum().coverage.covered();
            let without_oldest = span - self.steps[0].coverage.covered();
            if (span - window).abs() <= (without_oldest - window).abs() {
                break;
            }
            self.steps.pop_front();
        }
    }

    /// The mean per second, or `None` if nothing was counted since the last gap.
    pub fn rate(&self) -> Option<f64> {
        self.sum().rate()
    }

    fn sum(&self) -> Measured {
        let mut sum = Measured::default();
        for step in &self.steps {
            sum.amount += step.amount;
            sum.coverage += step.coverage;
        }
        sum
    }
}
