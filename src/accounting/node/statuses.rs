//! `hwc_measurement_status`: whether each measurement works.

use std::sync::Arc;

use crate::model::{Family, Reason, Series, Snapshot, Status, Value, measurement};

/// The statuses of the last refresh. They seldom change, so their series are kept.
#[derive(Default)]
pub struct Statuses {
    reported: Vec<Status>,
    shown: Vec<Shown>,
}

struct Shown {
    series: Arc<Series>,
    is_ok: bool,
}

impl Statuses {
    /// Takes the statuses of a refresh. Sockets that agree share one series.
    pub fn replace(&mut self, statuses: &[Status]) {
        if self.reported == statuses {
            return;
        }
        self.reported = statuses.to_vec();
        let mut sorted: Vec<&Status> = statuses.iter().collect();
        sorted.sort_by_key(|status| (measurement::rank(&status.measurement), &status.measurement));
        self.shown.clear();
        for Status { measurement, source, cause } in sorted {
            let labels = [
                ("measurement", &**measurement),
                ("source", &**source),
                ("reason", cause.reason.label()),
            ];
            let series = Series::new(Family::Status, &labels);
            if self.shown.iter().all(|shown| shown.series != series) {
                self.shown.push(Shown { series, is_ok: cause.reason == Reason::Ok });
            }
        }
    }

    /// Adds the series to a snapshot.
    pub fn export(&self, snapshot: &mut Snapshot) {
        for shown in &self.shown {
            snapshot.push(&shown.series, Value::Gauge(f64::from(shown.is_ok)));
        }
    }
}
