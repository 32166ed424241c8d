//! How much of some time an amount really covers, and the rate that follows from the two.

use std::ops::{AddAssign, Mul};

use serde::{Deserialize, Serialize};

/// An amount that covers less than this part of its time says too little to be shown.
const LEAST_COVERED_FRACTION: f64 = 0.05;

/// A stretch of time in seconds, divided by how well it was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// The time during which the meter ran.
    #[serde(rename = "counted_seconds")]
    pub counted: f64,
    /// The time for which the amount was extrapolated, because the counter was multiplexed.
    #[serde(rename = "scaled_seconds", skip_serializing_if = "is_zero")]
    pub scaled: f64,
    /// The time for which the amount holds nothing.
    #[serde(rename = "missed_seconds", skip_serializing_if = "is_zero")]
    pub missed: f64,
}

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl Coverage {
    /// A time that was counted throughout.
    pub fn counted(seconds: f64) -> Coverage {
        Coverage { counted: seconds, ..Coverage::default() }
    }

    /// A time that was missed throughout.
    pub fn missed(seconds: f64) -> Coverage {
        Coverage { missed: seconds, ..Coverage::default() }
    }

    /// The time that the amount stands for.
    pub fn covered(self) -> f64 {
        self.counted + self.scaled
    }

    /// All of the time.
    pub fn total(self) -> f64 {
        self.covered() + self.missed
    }

    /// Whether there is no time at all, as when a reading has yet to arrive.
    pub fn is_empty(self) -> bool {
        self.total() == 0.0
    }

    /// Whether enough of the time is covered for its amount to be shown.
    pub fn is_sufficient(self) -> bool {
        self.covered() > LEAST_COVERED_FRACTION * self.total()
    }

    /// The same proportions over another length of time. An empty coverage stays empty.
    pub fn stretched_to(self, seconds: f64) -> Coverage {
        if self.is_empty() { self } else { self * (seconds / self.total()) }
    }

    /// The same time, with all but `fraction` of its covered part counting as missed.
    pub fn keeping(self, fraction: f64) -> Coverage {
        let missed = self.missed + self.covered() * (1.0 - fraction);
        Coverage { missed, ..self * fraction }
    }
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Coverage) {
        self.counted += other.counted;
        self.scaled += other.scaled;
        self.missed += other.missed;
    }
}

impl Mul<f64> for Coverage {
    type Output = Coverage;

    fn mul(self, factor: f64) -> Coverage {
        Coverage {
            counted: self.counted * factor,
            scaled: self.scaled * factor,
            missed: self.missed * factor,
        }
    }
}

/// An amount in base units, together with the time that it covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub amount: f64,
    #[serde(flatten)]
    pub coverage: Coverage,
}

impl Measured {
    /// The mean per second of covered time, or `None` without any. Every rate that a user sees is
    /// computed here, so that a gap never looks like slow work, nor scaled time like fast work.
    pub fn rate(self) -> Option<f64> {
        let rate = self.amount / self.coverage.covered();
        rate.is_finite().then_some(rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_over_counted_and_scaled_time_and_not_over_missed_time() {
        let coverage = Coverage { counted: 1.0, scaled: 3.0, missed: 6.0 };
        assert_eq!(Measured { amount: 20.0, coverage }.rate(), Some(5.0));
        assert_eq!(Measured { amount: 0.0, coverage }.rate(), Some(0.0));
        assert_eq!(Measured { amount: 0.0, coverage: Coverage::missed(6.0) }.rate(), None);
        assert_eq!(Measured { amount: 20.0, coverage: Coverage::missed(6.0) }.rate(), None);
    }
}
