//! One GPU's readings, made into an energy total that never falls.

use std::time::{Duration, Instant};

const JOULES_PER_COUNT: f64 = 1.0 / 65536.0;

/// A 32-bit accumulator that falls has wrapped if that implies less than this (4 kJ). Otherwise
/// the GPU was reset, and taking that for a wrap would invent up to 65 kJ.
const LARGEST_WRAP_STEP: u32 = 1 << 28;

/// Power is not integrated across a longer silence.
pub const LONGEST_GAP: Duration = Duration::from_secs(15);

/// An accumulator that stands still for this long, while the GPU draws power, is not real.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

/// An energy total, with the `source` label that says how it was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Energy {
    pub source: &'static str,
    pub joules: f64,
}

/// A GPU's energy by its accumulator, and by its power. Each interval goes into one, never both.
#[derive(Default)]
pub struct EnergyTotals {
    accumulated: f64,
    integrated: f64,
    /// The accumulator's last value, and when it first showed that.
    count: Option<(Instant, u64)>,
    accumulator_is_dead: bool,
    /// The previous reading's time and power, unless readings were interrupted since.
    previous: Option<(Instant, Option<f64>)>,
}

impl EnergyTotals {
    /// Takes a reading, and returns the total that is in use, unless it must wait for the next one.
    pub fn add(&mut self, now: Instant, count: Option<u64>, watts: Option<f64>) -> Option<Energy> {
        let previous = self.previous.replace((now, watts));
        let previous = previous.filter(|(then, _)| now - *then <= LONGEST_GAP);

        let stands_still = self.count.is_some_and(|(since, last)| {
            count.is_none_or(|count| count == last) && now - since > LONGEST_STANDSTILL
        });
        if stands_still && watts.is_some_and(|watts| watts > 0.0) {
            (self.accumulator_is_dead, self.count) = (true, None);
        }
        if let Some(count) = count.filter(|_| !self.accumulator_is_dead) {
            self.accumulate(now, count, previous.is_some());
            return Some(Energy { source: "accumulator", joules: self.accumulated });
        }
        if self.count.is_some() {
            // The accumulator will cover this interval when it is next read.
            return None;
        }
        let watts = watts?;
        if let Some((then, Some(before))) = previous {
            self.integrated += (before + watts) / 2.0 * (now - then).as_secs_f64();
        }
        Some(Energy { source: "integrated_power", joules: self.integrated })
    }

    fn accumulate(&mut self, now: Instant, count: u64, uninterrupted: bool) {
        let step = match self.count {
            Some((_, last)) if count == last => return,
            Some((_, last)) if count > last => count - last,
            Some((_, last)) if uninterrupted && last <= u64::from(u32::MAX) => {
                let wrapped = (count as u32).wrapping_sub(last as u32);
                if wrapped < LARGEST_WRAP_STEP { wrapped.into() } else { 0 }
            }
            _ => 0,
        };
        self.accumulated += step as f64 * JOULES_PER_COUNT;
        self.count = Some((now, count));
    }

    /// Notes that a reading failed. The accumulator still tells what was used meanwhile, unless it fell.
    pub fn interrupt(&mut self) {
        self.previous = None;
    }

    /// Notes that the GPU was off or away, so its accumulator may have started again.
    pub fn restart(&mut self) {
        (self.previous, self.count) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOULE: u64 = 65536;
    const WRAP: u64 = 1 << 32;

    struct Bench {
        totals: EnergyTotals,
        start: Instant,
    }

    impl Bench {
        fn new() -> Bench {
            Bench { totals: EnergyTotals::default(), start: Instant::now() }
        }

        fn at(&mut self, second: u64, count: Option<u64>, watts: f64) -> Option<Energy> {
            self.totals.add(self.start + Duration::from_secs(second), count, Some(watts))
        }
    }

    #[test]
    fn a_wrap_counts_and_a_reset_does_not() {
        for (before, after, joules) in [
            (WRAP - 100 * JOULE, 200 * JOULE, 300.0),
            (WRAP - 100 * JOULE, WRAP + 200 * JOULE, 300.0),
            (WRAP / 2, 200 * JOULE, 0.0),
            (5 * WRAP - 100 * JOULE, 200 * JOULE, 0.0),
        ] {
            let mut bench = Bench::new();
            assert_eq!(
                bench.at(0, Some(before), 300.0),
                Some(Energy { source: "accumulator", joules: 0.0 })
            );
            assert_eq!(
                bench.at(1, Some(after), 300.0),
                Some(Energy { source: "accumulator", joules })
            );
            let next = bench.at(2, Some(after + 7 * JOULE), 7.0);
            assert_eq!(next, Some(Energy { source: "accumulator", joules: joules + 7.0 }));
        }
    }

    #[test]
    fn a_fall_across_failed_readings_is_a_reset() {
        let mut bench = Bench::new();
        bench.at(0, Some(WRAP - JOULE), 300.0);
        bench.totals.interrupt();
        assert_eq!(
            bench.at(2, Some(JOULE), 300.0),
            Some(Energy { source: "accumulator", joules: 0.0 })
        );
    }

    #[test]
    fn power_is_integrated_but_not_across_gaps() {
        let mut bench = Bench::new();
        bench.at(0, None, 10.0);
        assert_eq!(
            bench.at(2, None, 30.0),
            Some(Energy { source: "integrated_power", joules: 40.0 })
        );
        assert_eq!(
            bench.at(100, None, 30.0),
            Some(Energy { source: "integrated_power", joules: 40.0 })
        );
        bench.totals.restart();
        assert_eq!(
            bench.at(101, None, 30.0),
            Some(Energy { source: "integrated_power", joules: 40.0 })
        );
        assert_eq!(
            bench.at(102, None, 30.0),
            Some(Energy { source: "integrated_power", joules: 70.0 })
        );
    }

    #[test]
    fn a_missed_accumulator_reading_is_not_counted_twice() {
        let mut bench = Bench::new();
        bench.at(0, Some(JOULE), 50.0);
        assert_eq!(bench.at(1, None, 50.0), None);
        assert_eq!(
            bench.at(2, Some(101 * JOULE), 50.0),
            Some(Energy { source: "accumulator", joules: 100.0 })
        );
    }

    #[test]
    fn an_accumulator_that_stands_still_gives_way_to_power() {
        let mut bench = Bench::new();
        for second in 0..=60 {
            assert_eq!(
                bench.at(second, Some(JOULE), 50.0),
                Some(Energy { source: "accumulator", joules: 0.0 })
            );
        }
        assert_eq!(
            bench.at(61, Some(JOULE), 50.0),
            Some(Energy { source: "integrated_power", joules: 50.0 })
        );
    }
}
