//! From raw readings to the node's series: the open groups together with the totals that they feed.

use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::slices::Slices;
use super::tracker::Timing;
use super::*;
use crate::accounting::{Moment, NodeTotals};
use crate::hardware::plan::Input;
use crate::model::{Family, Owner, Series, Snapshot, Value};
use crate::os::counters::Reading;

/// Groups of one event each, which all count FLOPs on socket 0.
struct Bench {
    groups: OpenGroups,
    totals: NodeTotals,
    start: Instant,
    readings: Vec<Reading>,
    /// The milliseconds since `start`, by group.
    clocks: Vec<u64>,
    /// By how much the next read is held up after the counters have been read.
    delay: Duration,
    last_report: Report,
}

impl Bench {
    fn new(groups: usize) -> Bench {
        Bench::measuring("flops", groups, 1)
    }

    fn measuring(measurement: &str, groups: usize, turns: u32) -> Bench {
        let outcome = Outcome {
            measurement: measurement.into(),
            socket: 0,
            source: "cpu".into(),
            rank: 0,
            cause: Cause::ok(),
            share: 1.0,
        };
        let feed = Feed {
            source: SourceId { measurement: measurement.into(), socket: 0, rank: 0 },
            series: Series::new(Family::Flops, &[("socket", "0")]),
            cpu: None,
            weights: vec![(Input::Value(0), 2.0)],
            share: 1.0 / groups as f64,
        };
        let planned =
            Group { device: Device::ProcStat(vec![]), feeds: vec![feed], multiplexed: false };
        let mut bench = Bench {
            groups: OpenGroups::default(),
            totals: NodeTotals::default(),
            start: Instant::now(),
            readings: vec![Reading { values: vec![0], ..Reading::default() }; groups],
            clocks: vec![0; groups],
            delay: Duration::ZERO,
            last_report: Report::default(),
        };
        bench.totals.set_window(Duration::from_secs(10));
        bench.groups.expect(&[outcome]);
        for group in 0..groups {
            bench.groups.add(&planned, turns, None);
            bench.run(group, 0, 0, 0);
        }
        bench
    }

    /// Lets `enabled` milliseconds pass, reads one group, and refreshes the totals.
    fn run(&mut self, group: usize, enabled: u64, running: u64, count: u64) {
        let reading = &mut self.readings[group];
        reading.enabled += enabled * 1_000_000;
        reading.running += running * 1_000_000;
        reading.values[0] += count;
        self.clocks[group] += enabled;
        let now = self.start + Duration::from_millis(self.clocks[group]);
        let after = now + std::mem::take(&mut self.delay);
        let timing = Timing { before: now, after, is_local: false };
        self.groups.record(
            group as u64,
            Readout { timing, reading: Ok(reading), slices: &Slices::default() },
        );
        let mut report = Report::default();
        self.groups.report(now, &mut report);
        let moment = Moment { monotonic: now, wall: SystemTime::UNIX_EPOCH };
        self.totals.add(&report.deltas, &report.statuses, moment);
        self.last_report = report;
    }

    fn values(&self, family: Family) -> Vec<(Arc<Series>, f64)> {
        let mut snapshot = Snapshot::new(SystemTime::UNIX_EPOCH);
        self.totals.export(&mut snapshot);
        let mut values = Vec::new();
        for sample in snapshot.samples(family) {
            let (Value::Gauge(value) | Value::Total { value, .. }) = sample.value else { panic!() };
            values.push((sample.series.clone(), value));
        }
        values
    }

    fn only(&self, family: Family) -> Option<f64> {
        self.values(family).first().map(|(_, value)| *value)
    }

    /// The counted, scaled and missed seconds.
    fn coverage(&self) -> Vec<f64> {
        self.values(Family::Coverage).into_iter().map(|(_, seconds)| seconds).collect()
    }

    fn reasons(&self) -> Vec<String> {
        let statuses = self.values(Family::Status);
        statuses.iter().map(|(series, _)| series.label("reason").unwrap().to_owned()).collect()
    }
}

#[test]
fn a_reader_that_is_held_up_after_its_read_does_not_dent_the_rate() {
    let mut bench = Bench::new(1);
    bench.delay = Duration::from_millis(400);
    bench.run(0, 1000, 1000, 100);
    assert_eq!(
        (bench.only(Family::FlopRate), bench.coverage()),
        (Some(200.0), vec![1.0, 0.0, 0.0])
    );
}

#[test]
fn counts_are_spread_evenly_only_while_a_group_gets_its_turns() {
    let mut bench = Bench::measuring("flops", 1, 3);
    bench.run(0, 3000, 1000, 100);
    assert_eq!(bench.last_report.deltas[0].by_owner, []);
    bench.run(0, 3000, 500, 100);
    let [part] = bench.last_report.deltas[0].by_owner[..] else { panic!() };
    assert_eq!((part.owner, part.amount.round(), part.seconds), (Owner::Unknown, 200.0, 0.5));
}

#[test]
fn each_interval_is_scaled_by_its_own_running_time() {
    let mut bench = Bench::new(1);
    bench.run(0, 1000, 1000, 100);
    bench.run(0, 1000, 250, 1000);
    // Scaling the lifetime figures would give 2 × 1100 × 2000 / 1250 = 3520.
    assert_eq!(bench.only(Family::Flops), Some(2.0 * (100.0 + 4000.0)));
    assert_eq!(bench.coverage(), [1.25, 0.75, 0.0]);
}

#[test]
fn a_sliver_of_running_time_adds_nothing_until_there_is_more() {
    let mut bench = Bench::new(1);
    bench.run(0, 100, 1, 999);
    assert_eq!(bench.only(Family::Flops), None);
    bench.run(0, 100, 99, 1);
    assert_eq!(bench.only(Family::Flops), Some(2.0 * 2000.0));
}

#[test]
fn a_starved_group_is_absent_and_its_gap_is_never_extrapolated() {
    let mut bench = Bench::new(1);
    bench.run(0, 1000, 1000, 100);
    bench.run(0, 8000, 0, 0);
    assert_eq!((bench.only(Family::Flops), bench.reasons()), (None, vec!["starved".into()]));
    bench.run(0, 4000, 1000, 100);
    assert_eq!((bench.only(Family::Flops), bench.reasons()), (Some(400.0), vec!["ok".into()]));
    assert_eq!(bench.coverage(), [2.0, 0.0, 11.0]);
}

#[test]
fn one_starved_unit_of_two_shows_in_status_and_coverage_and_hides_the_rate() {
    let mut bench = Bench::new(2);
    bench.run(0, 1000, 1000, 100);
    bench.run(1, 1000, 0, 0);
    assert_eq!(bench.reasons(), ["ok", "starved"]);
    assert_eq!((bench.coverage(), bench.only(Family::FlopRate)), (vec![0.5, 0.0, 0.5], None));
}

#[test]
fn a_group_whose_clock_froze_has_failed() {
    let mut bench = Bench::new(1);
    bench.run(0, 1000, 1000, 100);
    bench.clocks[0] += 5000;
    bench.run(0, 0, 0, 0);
    assert_eq!((bench.reasons(), bench.last_report.has_stopped), (vec!["failed".into()], true));
    assert_eq!(bench.coverage(), [1.0, 0.0, 5.0]);
}

#[test]
fn a_clock_that_loses_a_little_costs_no_count_and_one_that_stops_midway_shows() {
    let mut bench = Bench::new(1);
    bench.clocks[0] += 150;
    bench.run(0, 850, 850, 100);
    assert_eq!([bench.only(Family::Flops), bench.only(Family::FlopRate)], [Some(200.0); 2]);
    bench.clocks[0] += 3000;
    bench.run(0, 1000, 1000, 100);
    assert_eq!((bench.only(Family::Flops), bench.coverage()), (Some(400.0), vec![2.0, 0.0, 3.0]));
}

#[test]
fn a_counter_that_falls_loses_that_interval_only() {
    let mut bench = Bench::new(1);
    bench.run(0, 1000, 1000, 100);
    bench.readings[0].values[0] = 0;
    bench.run(0, 1000, 1000, 5);
    bench.run(0, 1000, 1000, 100);
    assert_eq!((bench.only(Family::Flops), bench.coverage()), (Some(400.0), vec![2.0, 0.0, 1.0]));
}

#[test]
fn a_counter_that_is_misread_low_and_rebounds_adds_nothing_for_that() {
    let mut bench = Bench::new(1);
    for _ in 0..5 {
        bench.run(0, 1000, 1000, 100);
    }
    bench.readings[0].values[0] = 0;
    bench.run(0, 1000, 1000, 0);
    bench.run(0, 1000, 1000, 700);
    bench.run(0, 1000, 1000, 100);
    assert_eq!((bench.only(Family::Flops), bench.coverage()), (Some(1200.0), vec![6.0, 0.0, 2.0]));
}

#[test]
fn energy_that_stands_still_is_withdrawn_but_idle_flops_are_a_true_zero() {
    for (measurement, reason, total) in
        [("package_energy", "not_counting", None), ("flops", "ok", Some(0.0))]
    {
        let mut bench = Bench::measuring(measurement, 1, 1);
        bench.run(0, 10_000, 10_000, 0);
        assert_eq!((bench.reasons(), bench.only(Family::Flops)), (vec![reason.into()], total));
    }
}

#[test]
fn the_rate_covers_about_the_last_interval_and_a_late_reader_does_not_dent_it() {
    let mut bench = Bench::new(2);
    bench.run(1, 1000, 1000, 7);
    for _ in 0..100 {
        bench.run(0, 1000, 1000, 1000);
    }
    for _ in 0..13 {
        bench.run(0, 1000, 1000, 50);
    }
    assert_eq!(bench.only(Family::FlopRate), Some(2.0 * (50.0 + 7.0)));
    for _ in 0..5 {
        bench.run(0, 1000, 1000, 0);
    }
    let half_way = bench.only(Family::FlopRate).unwrap() / 2.0 - 7.0;
    assert!((20.0..30.0).contains(&half_way), "{half_way}");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn whatever_is_read_totals_never_fall_and_coverage_never_exceeds_the_time(
        steps in prop::collection::vec((0..3000u64, 0..=100u64, 0..1u64 << 50, 0..12u8), 1..60),
    ) {
        let mut bench = Bench::new(1);
        let (mut total, mut coverage) = (0.0, vec![0.0; 3]);
        for (enabled, percent, count, fault) in steps {
            match fault {
                0 => bench.readings[0] = Reading { values: vec![0], ..Reading::default() },
                1 => bench.clocks[0] += 2000,
                2 => bench.groups.fail(0, "a test".into(), bench.start),
                _ => {}
            }
            bench.run(0, enabled, enabled * percent / 100, count);
            let new = bench.only(Family::Flops).unwrap_or(total);
            prop_assert!(new.is_finite() && new >= total);
            prop_assert!(bench.coverage().iter().zip(&coverage).all(|(new, old)| new >= old));
            prop_assert!(bench.only(Family::FlopRate).is_none_or(|rate| rate.is_finite() && rate >= 0.0));
            (total, coverage) = (new, bench.coverage());
            // Up to half a second may be waiting for more running time.
            let unsettled = bench.clocks[0] as f64 / 1e3 - coverage.iter().sum::<f64>();
            prop_assert!((-1e-6..0.6).contains(&unsettled), "{}", unsettled);
        }
    }
}
