//! One GPU's readings, made into an energy total that never falls.

use std::time::{Duration, Instant};

use super::cross_check::CrossCheck;
use crate::model::Cause;

const JOULES_PER_COUNT: f64 = 1.0 / 65536.0;

/// A 32-bit accumulator that falls has wrapped if that implies less than this (4 kJ). Otherwise
/// the GPU was reset, and taking that for a wrap would invent up to 65 kJ.
const LARGEST_WRAP_STEP: u32 = 1 << 28;

/// Power is not integrated across a longer silence.
pub const LONGEST_GAP: Duration = Duration::from_secs(15);

/// An accumulator that stands still for this long, while the GPU draws power, is not real.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

/// No GPU draws more than this. Firmware may update its accumulator a second late.
const MOST_WATTS: f64 = 4000.0;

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
    /// By how much the accumulator last fell without wrapping.
    last_fall: Option<u64>,
    /// When it last leapt or rebounded.
    last_leap: Option<Instant>,
    cross_check: CrossCheck,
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
            let joules = self.step(now, count, previous.is_some());
            match (joules, previous, watts) {
                (Some(joules), Some((then, Some(before))), Some(watts)) => {
                    self.cross_check.add(joules, (before + watts) / 2.0, now - then);
                }
                _ => self.cross_check = CrossCheck::default(),
            }
            if !self.cross_check.has_failed() {
                self.accumulated += joules.unwrap_or(0.0);
                return Some(Energy { source: "accumulator", joules: self.accumulated });
            }
            (self.accumulator_is_dead, self.count) = (true, None);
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

    /// The joules that the accumulator has gained, or `None` if they cannot be known.
    fn step(&mut self, now: Instant, count: u64, uninterrupted: bool) -> Option<f64> {
        if self.count.is_some_and(|(_, last)| last == count) {
            return Some(0.0);
        }
        let (since, last) = self.count.replace((now, count))?;
        if count < last {
            let wrapped = (count as u32).wrapping_sub(last as u32);
            if uninterrupted && last <= u64::from(u32::MAX) && wrapped < LARGEST_WRAP_STEP {
                return Some(f64::from(wrapped) * JOULES_PER_COUNT);
            }
            self.last_fall = Some(last - count);
            return None;
        }
        let joules = (count - last) as f64 * JOULES_PER_COUNT;
        let rebounds = self.last_fall.take_if(|fall| count - last >= *fall).is_some();
        if rebounds || joules > MOST_WATTS * ((now - since).as_secs_f64() + 1.0) {
            self.last_leap = Some(now);
            return None;
        }
        Some(joules)
    }

    /// Whether the accumulator has lately leapt, or has been given up for contradicting the power.
    pub fn is_accumulator_implausible(&self, now: Instant) -> bool {
        self.cross_check.has_failed()
            || self.last_leap.is_some_and(|leap| now - leap < Cause::IMPLAUSIBLE_FOR)
    }

    /// Notes that a reading failed. The accumulator still tells what was used meanwhile, unless it fell.
    pub fn interrupt(&mut self) {
        self.previous = None;
    }

    /// Notes that the GPU was off or away, so its accumulator may have started again.
    pub fn restart(&mut self) {
        (self.previous, self.count, self.last_fall) = (None, None, None);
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
    fn a_leap_and_a_fall_that_rebounds_add_nothing_and_are_flagged() {
        // The second reading is far too high, or is low enough for the rebound to look possible.
        for odd in [1 << 44, 2000 * JOULE] {
            let mut bench = Bench::new();
            bench.at(0, Some(5000 * JOULE), 300.0);
            bench.at(1, Some(odd), 300.0);
            bench.at(2, Some(5600 * JOULE), 300.0);
            let energy = bench.at(3, Some(5900 * JOULE), 300.0);
            assert_eq!(energy, Some(Energy { source: "accumulator", joules: 300.0 }), "{odd}");
            let after = |seconds| bench.start + Duration::from_secs(seconds);
            assert!(bench.totals.is_accumulator_implausible(after(3)));
            assert!(!bench.totals.is_accumulator_implausible(after(600)));
        }
    }

    #[test]
    fn an_accumulator_that_its_power_contradicts_gives_way_to_that() {
        // The joules that it gains each second beside 250 W, and by when that must have shown.
        for (gain, limit) in [(1, Some(11)), (2500, Some(11)), (100, Some(61)), (200, None)] {
            let mut bench = Bench::new();
            let mut gave_way = None;
            for second in 0..200 {
                let energy = bench.at(second, Some((1 + second * gain) * JOULE), 250.0).unwrap();
                if energy.source == "integrated_power" {
                    gave_way.get_or_insert(second);
                }
            }
            assert!(gave_way.is_some() == limit.is_some() && gave_way <= limit, "{gain}");
            let end = bench.start + Duration::from_secs(200);
            assert_eq!(bench.totals.is_accumulator_implausible(end), limit.is_some());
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
