//! Histograms of bandwidth and power over short intervals, so that bursts between scrapes show.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::accounting::Moment;
use crate::model::{Family, Histogram, Series, Snapshot, Value};

/// With a longer sampling interval, bursts average out and there are no histograms.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

/// The upper bounds of the buckets.
const BYTES_PER_SECOND: &[f64] = &[
    1e8, 1e9, 2e9, 5e9, 10e9, 20e9, 35e9, 50e9, 75e9, 100e9, 150e9, 200e9, 300e9, 400e9, 500e9,
    650e9, 800e9, 1200e9,
];
const WATTS: &[f64] = &[
    5.0, 10.0, 20.0, 35.0, 50.0, 75.0, 100.0, 125.0, 150.0, 200.0, 250.0, 300.0, 350.0, 400.0,
    450.0, 500.0, 600.0,
];

/// The histograms of all sockets.
#[derive(Default)]
pub struct Bursts {
    by_family_and_socket: BTreeMap<(Family, u32), SocketHistogram>,
    last_observed: Option<Instant>,
}

struct SocketHistogram {
    series: Arc<Series>,
    histogram: Histogram,
    since: SystemTime,
}

impl Bursts {
    /// Rates are observed at most once an interval, however often scrapes refresh the totals.
    pub fn is_due(&self, interval: Duration, now: Instant) -> bool {
        let is_too_soon = self.last_observed.is_some_and(|last| now - last < interval.mul_f64(0.9));
        interval <= LONGEST_INTERVAL && !is_too_soon
    }

    /// Observes each socket's memory traffic and package power, where they are known.
    pub fn observe(
        &mut self,
        traffic: &BTreeMap<u32, Option<f64>>,
        power: &BTreeMap<u32, Option<f64>>,
        now: Moment,
    ) {
        self.last_observed = Some(now.monotonic);
        self.observe_family(Family::MemoryBursts, BYTES_PER_SECOND, traffic, now.wall);
        self.observe_family(Family::PowerBursts, WATTS, power, now.wall);
    }

    fn observe_family(
        &mut self,
        family: Family,
        bounds: &'static [f64],
        rates: &BTreeMap<u32, Option<f64>>,
        wall: SystemTime,
    ) {
        for (&socket, &rate) in rates {
            let Some(rate) = rate else { continue };
            let entry = self.by_family_and_socket.entry((family, socket));
            let SocketHistogram { histogram, .. } = entry.or_insert_with(|| SocketHistogram {
                series: Series::new(family, &[("socket", &socket.to_string())]),
                histogram: Histogram { bounds, counts: vec![0; bounds.len() + 1], sum: 0.0 },
                since: wall,
            });
            histogram.counts[bounds.partition_point(|bound| *bound < rate)] += 1;
            histogram.sum += rate;
        }
    }

    /// Adds the histograms to a snapshot, if the sampling interval is short enough for them.
    pub fn export(&self, interval: Duration, snapshot: &mut Snapshot) {
        if interval > LONGEST_INTERVAL {
            return;
        }
        for SocketHistogram { series, histogram, since } in self.by_family_and_socket.values() {
            let histogram = Box::new(histogram.clone());
            snapshot.push(series, Value::Histogram { histogram, since: *since });
        }
    }
}
