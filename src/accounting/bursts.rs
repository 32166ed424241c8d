//! Histograms of bandwidth and power over short intervals, so that bursts between scrapes show.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::Totals;
use crate::model::{Family, Histogram, Series, Snapshot, Value};

const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

const BYTES_PER_SECOND: &[f64] = &[
    1e8, 1e9, 2e9, 5e9, 10e9, 20e9, 35e9, 50e9, 75e9, 100e9, 150e9, 200e9, 300e9, 400e9, 500e9,
    650e9, 800e9, 1200e9,
];
const WATTS: &[f64] = &[
    5.0, 10.0, 20.0, 35.0, 50.0, 75.0, 100.0, 125.0, 150.0, 200.0, 250.0, 300.0, 350.0, 400.0,
    450.0, 500.0, 600.0,
];

#[derive(Default)]
pub struct Bursts {
    by_socket: BTreeMap<(Family, u32), (Arc<Series>, Histogram, SystemTime)>,
    last_observed: Option<Instant>,
}

impl Bursts {
    /// Observes at most once an interval, however often scrapes refresh the totals.
    pub fn observe(&mut self, totals: &Totals, now: Instant, wall: SystemTime) {
        let interval = totals.window;
        let too_soon = self.last_observed.is_some_and(|last| now - last < interval.mul_f64(0.9));
        if interval > LONGEST_INTERVAL || too_soon {
            return;
        }
        self.last_observed = Some(now);
        let traffic = totals.socket_rates(|series| series.family == Family::MemoryIo);
        let power = totals.socket_rates(|series| {
            series.family == Family::Energy && series.label("domain") == Some("package")
        });
        let traffic = traffic.map(|rate| (Family::MemoryBursts, BYTES_PER_SECOND, rate));
        for (family, bounds, (socket, rate)) in
            traffic.chain(power.map(|rate| (Family::PowerBursts, WATTS, rate)))
        {
            let (_, histogram, _) = self.by_socket.entry((family, socket)).or_insert_with(|| {
                let empty = Histogram { bounds, counts: vec![0; bounds.len() + 1], sum: 0.0 };
                (Series::new(family, &[("socket", &socket.to_string())]), empty, wall)
            });
            histogram.counts[bounds.partition_point(|bound| *bound < rate)] += 1;
            histogram.sum += rate;
        }
    }

    pub fn export(&self, totals: &Totals, snapshot: &mut Snapshot) {
        for (series, histogram, since) in
            self.by_socket.values().filter(|_| totals.window <= LONGEST_INTERVAL)
        {
            snapshot.push(
                series,
                Value::Histogram { histogram: Box::new(histogram.clone()), since: *since },
            );
        }
    }
}
