//! Comparing a GPU's energy accumulator with its own power readings.

use std::time::Duration;

/// Power is only sampled, so over a short time it vouches for no more than the order of magnitude.
const SHORT: Tolerance = Tolerance { after: Duration::from_secs(10), factor: 5.0 };
const LONG: Tolerance = Tolerance { after: Duration::from_secs(60), factor: 2.0 };
/// Power comes in whole watts, and an idle GPU wakes to answer, so small differences mean nothing.
const NEGLIGIBLE_WATTS: f64 = 10.0;

/// By what factor the two may differ, once they have been compared for some time.
struct Tolerance {
    after: Duration,
    factor: f64,
}

/// The energy of the same stretch of time, by both meters.
#[derive(Default)]
pub struct CrossCheck {
    accumulated: f64,
    integrated: f64,
    elapsed: Duration,
    has_failed: bool,
}

impl CrossCheck {
    /// Adds an interval in which the accumulator gained `joules`, while the mean power was `watts`.
    pub fn add(&mut self, joules: f64, watts: f64, elapsed: Duration) {
        self.accumulated += joules;
        self.integrated += watts * elapsed.as_secs_f64();
        self.elapsed += elapsed;
        // An accumulator that has not moved may yet catch up.
        if joules == 0.0 {
            return;
        }
        self.has_failed |= self.exceeds(&SHORT) || self.exceeds(&LONG);
        if self.elapsed >= LONG.after {
            *self = CrossCheck { has_failed: self.has_failed, ..CrossCheck::default() };
        }
    }

    fn exceeds(&self, tolerance: &Tolerance) -> bool {
        let less = self.accumulated.min(self.integrated);
        let more = self.accumulated.max(self.integrated);
        self.elapsed >= tolerance.after
            && more > tolerance.factor * less
            && more - less > NEGLIGIBLE_WATTS * self.elapsed.as_secs_f64()
    }

    /// Whether the two have ever contradicted each other.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }
}
