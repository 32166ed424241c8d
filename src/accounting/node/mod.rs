//! The node's totals, with their recent rates, their coverage and each measurement's status.

mod bursts;
mod coverage;
mod recent;
mod statuses;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::{Moment, RisingTotal};
use crate::model::quantity::Quantity;
use crate::model::{Delta, Family, Meter, Series, Snapshot, Status, Value};
use bursts::Bursts;
use coverage::CoverageTotals;
use recent::RecentRate;
use statuses::Statuses;

/// Totals belong to series and not to meters, so they last through hotplug, pause and reload.
#[derive(Default)]
pub struct NodeTotals {
    /// The time that rates are a mean over.
    window: Duration,
    totals: Vec<Total>,
    total_index: HashMap<Arc<Series>, usize>,
    /// The meters that reported at the last refresh, by their address.
    meters: HashMap<usize, MeterState>,
    coverage: CoverageTotals,
    statuses: Statuses,
    bursts: Bursts,
}

/// One of the node's counters.
struct Total {
    series: Arc<Series>,
    rate_series: Option<Arc<Series>>,
    value: RisingTotal,
    has_counted: bool,
}

/// What is remembered of one meter between refreshes.
struct MeterState {
    /// Holding it keeps its address from being used for another meter.
    meter: Arc<Meter>,
    total: usize,
    coverage: Option<usize>,
    /// Whether the last time that it accounted for was not simply missed.
    is_working: bool,
    has_reported: bool,
    recent: RecentRate,
}

/// What the meters of one total say together.
#[derive(Clone, Copy)]
struct Present {
    is_working: bool,
    rate: Option<f64>,
}

impl NodeTotals {
    /// Sets the time that rates are a mean over, which is the sampling interval.
    pub fn set_window(&mut self, window: Duration) {
        self.window = window;
    }

    /// Adds all that the sources reported at one refresh.
    pub fn add(&mut self, deltas: &[Delta], statuses: &[Status], now: Moment) {
        for delta in deltas {
            let quantity = Quantity::of(delta.meter.series.family);
            let is_for_workloads_only = quantity.is_some_and(|quantity| quantity.node.is_none());
            if !is_for_workloads_only {
                self.add_delta(delta, now.wall);
            }
        }
        self.meters.retain(|_, state| std::mem::take(&mut state.has_reported));
        self.statuses.replace(statuses);
        if self.bursts.is_due(self.window, now.monotonic) {
            let traffic = self.socket_rates(|series| series.family == Family::MemoryIo);
            let power = self.socket_rates(|series| {
                series.family == Family::Energy && series.label("domain") == Some("package")
            });
            self.bursts.observe(&traffic, &power, now);
        }
    }

    fn add_delta(&mut self, delta: &Delta, wall: SystemTime) {
        let address = Arc::as_ptr(&delta.meter).addr();
        if !self.meters.contains_key(&address) {
            let state = MeterState {
                meter: Arc::clone(&delta.meter),
                total: self.find_or_add_total(&delta.meter.series, wall),
                coverage: self.coverage.find_or_add(&delta.meter, wall),
                is_working: true,
                has_reported: false,
                recent: RecentRate::default(),
            };
            self.meters.insert(address, state);
        }
        let Some(state) = self.meters.get_mut(&address) else { return };
        state.has_reported = true;
        if delta.coverage.is_empty() {
            return;
        }
        state.is_working = delta.coverage.is_sufficient();
        if let Some(index) = state.coverage {
            self.coverage.add(index, delta.coverage * delta.meter.share);
        }
        let total = &mut self.totals[state.total];
        total.value.add(delta.amount);
        total.has_counted |= state.is_working;
        if total.rate_series.is_some() {
            state.recent.add(delta, self.window);
        }
    }

    fn find_or_add_total(&mut self, series: &Arc<Series>, since: SystemTime) -> usize {
        if let Some(index) = self.total_index.get(series) {
            return *index;
        }
        let rate_family = Quantity::of(series.family).and_then(|quantity| quantity.node_rate);
        self.totals.push(Total {
            series: Arc::clone(series),
            rate_series: rate_family.map(|family| series.in_family(family, &[])),
            value: RisingTotal::new(since),
            has_counted: false,
        });
        self.total_index.insert(Arc::clone(series), self.totals.len() - 1);
        self.totals.len() - 1
    }

    /// Adds the node's series to a snapshot. A total is absent while none of its meters works.
    pub fn export(&self, snapshot: &mut Snapshot) {
        let mut present = vec![Present { is_working: false, rate: Some(0.0) }; self.totals.len()];
        for state in self.meters.values() {
            let present = &mut present[state.total];
            present.is_working |= state.is_working;
            present.rate = sum_of_known(present.rate, state.recent.rate());
        }
        for (total, present) in self.totals.iter().zip(present) {
            if !(present.is_working && total.has_counted) {
                continue;
            }
            snapshot.push(&total.series, total.value.value());
            if let (Some(series), Some(rate)) = (&total.rate_series, present.rate) {
                snapshot.push(series, Value::Gauge(rate));
            }
        }
        self.coverage.export(self.meters.values().filter_map(|state| state.coverage), snapshot);
        self.statuses.export(snapshot);
        self.bursts.export(self.window, snapshot);
    }

    /// The recent rate of the wanted series on each socket, or `None` where a part is unknown.
    fn socket_rates(&self, is_wanted: fn(&Series) -> bool) -> BTreeMap<u32, Option<f64>> {
        let mut rates = BTreeMap::new();
        for state in self.meters.values() {
            // A meter without labels only stands for time that no source is planned for.
            let series = &state.meter.series;
            if is_wanted(series)
                && !series.labels.is_empty()
                && let Some(socket) = state.meter.scope.socket()
            {
                let rate = rates.entry(socket).or_insert(Some(0.0));
                *rate = sum_of_known(*rate, state.recent.rate());
            }
        }
        rates
    }
}

/// A sum is unknown once one of its parts is, because that of the others would be too low.
fn sum_of_known(so_far: Option<f64>, part: Option<f64>) -> Option<f64> {
    Some(so_far? + part?)
}
