//! The exported series of workloads: how many there may be, and how long they stay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use super::Refresh;
use super::usage::Usage;
use crate::accounting::RisingTotal;
use crate::accounting::shares::{Item, Share, Shares};
use crate::model::quantity::Quantity;
use crate::model::workload::{Method, Party, Workload, WorkloadId};
use crate::model::{Family, Series, Snapshot, Value};

/// A finished workload's series stay for this long, so that their last values are scraped.
const LINGER: Duration = Duration::from_secs(300);
/// The `workload` label of those beyond the cap. No workload can have this id.
const POOLED: &str = "pooled";
/// Less missed time than this gets no series, since a few samples are lost on any machine.
const LEAST_MISSED_SECONDS: f64 = 0.1;

/// The labels `kind` and `workload`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: &'static str,
    workload: String,
}

impl Key {
    fn of(workload: &Workload) -> Key {
        Key { kind: workload.kind.label, workload: workload.label.clone() }
    }

    fn remainder(name: &'static str) -> Key {
        Key { kind: name, workload: name.to_owned() }
    }

    fn labels(&self) -> Vec<(&str, &str)> {
        vec![("kind", self.kind), ("workload", &self.workload)]
    }
}

/// One exported counter of a workload, a pool or a remainder.
struct Total {
    /// The family with the quantity's own labels.
    item: Arc<Series>,
    measurement: &'static str,
    method: Method,
    series: Arc<Series>,
    value: RisingTotal,
}

/// The time for which one of a workload's measurements holds nothing.
struct Missed {
    series: Arc<Series>,
    seconds: RisingTotal,
    /// Whether it is being missed now, which hides the measurement's other series.
    is_ongoing: bool,
}

/// The series of one workload.
struct OwnSeries {
    info: Arc<Series>,
    totals: Vec<Total>,
    missed: BTreeMap<&'static str, Missed>,
    /// The series of its allocated CPUs with their number, while it runs and has any.
    allocated_cpus: Option<(Arc<Series>, u32)>,
    last_alive: Instant,
}

/// The series of all workloads.
#[derive(Default)]
pub struct WorkloadSeries {
    workloads: BTreeMap<Key, OwnSeries>,
    /// The remainders and the pools, which stay for good.
    others: BTreeMap<Key, Vec<Total>>,
    /// For each kind, how many running workloads are in its pool.
    pooled: BTreeMap<&'static str, usize>,
    last_added: Option<SystemTime>,
}

impl WorkloadSeries {
    /// Adds the shares of the refresh that covers the time since `began`.
    pub fn add(
        &mut self,
        refresh: &Refresh,
        began: Option<Instant>,
        shares: &Shares,
        usage: &mut HashMap<WorkloadId, Usage>,
    ) {
        self.assign_series(refresh, began);
        let since = self.last_added.replace(refresh.now.wall).unwrap_or(refresh.now.wall);
        for (party, own_shares) in &shares.by_party {
            let workload = match party {
                Party::Workload(id) => refresh.workloads.get(id),
                _ => None,
            };
            let mut key = match (workload, party) {
                (Some(workload), _) => Key::of(workload),
                (None, Party::System) => Key::remainder("system"),
                (None, Party::Idle) => Key::remainder("idle"),
                (None, _) => Key::remainder("unattributed"),
            };
            let totals = match self.workloads.get_mut(&key) {
                Some(own) => &mut own.totals,
                None => {
                    if workload.is_some() {
                        key.workload = POOLED.to_owned();
                    }
                    self.others.entry(key.clone()).or_default()
                }
            };
            for share in own_shares {
                add_share(totals, &key, share, &shares.items[share.item], since);
            }
        }
        for (id, workload) in refresh.workloads {
            if let Some(usage) = usage.get_mut(id) {
                self.follow_usage(workload, usage, since);
            }
        }
    }

    /// Brings the series up to date that do not come from shares.
    fn follow_usage(&mut self, workload: &Workload, usage: &mut Usage, since: SystemTime) {
        let key = Key::of(workload);
        let Some(own) = self.workloads.get_mut(&key) else { return };
        let allocated = usage.allocated_cpus.filter(|_| workload.ended.is_none());
        if allocated != own.allocated_cpus.as_ref().map(|(_, count)| *count) {
            let series = Series::new(Family::WorkloadAllocatedCpus, &key.labels());
            own.allocated_cpus = allocated.map(|count| (series, count));
        }
        for (&measurement, usage) in usage.measurements_mut() {
            let is_new = !own.missed.contains_key(measurement);
            if is_new && usage.unexported_missed_seconds < LEAST_MISSED_SECONDS {
                continue;
            }
            let missed = own.missed.entry(measurement).or_insert_with(|| {
                let mut labels = key.labels();
                labels.push(("measurement", measurement));
                let series = Series::new(Family::WorkloadMissedSeconds, &labels);
                Missed { series, seconds: RisingTotal::new(since), is_ongoing: false }
            });
            missed.seconds.add(std::mem::take(&mut usage.unexported_missed_seconds));
            missed.is_ongoing = usage.is_missing;
        }
    }

    /// At the cap, a running workload takes the place of the one that ended first.
    fn assign_series(&mut self, refresh: &Refresh, began: Option<Instant>) {
        let now = refresh.now.monotonic;
        let cap = refresh.max_series;
        let mut waiting: Vec<&Workload> = Vec::new();
        for workload in refresh.workloads.values() {
            if workload.ended.is_some() && workload.ended <= began {
                continue;
            }
            match self.workloads.get_mut(&Key::of(workload)) {
                Some(own) => own.keep_alive(workload, now),
                None => waiting.push(workload),
            }
        }
        self.workloads.retain(|_, own| now - own.last_alive <= LINGER);
        self.drop_ended((self.workloads.len() + waiting.len()).saturating_sub(cap), now);
        // There are still too many only if a reload has lowered the cap.
        while self.workloads.len() > cap {
            self.workloads.pop_last();
        }

        for count in self.pooled.values_mut() {
            *count = 0;
        }
        waiting.sort_by_key(|workload| (workload.ended.is_some(), workload.kind.priority));
        for workload in waiting {
            let pooled = self.pooled.entry(workload.kind.label).or_default();
            if self.workloads.len() < cap {
                let info = Series::new(Family::WorkloadInfo, &info_labels(workload));
                let own = OwnSeries {
                    info,
                    totals: Vec::new(),
                    missed: BTreeMap::new(),
                    allocated_cpus: None,
                    last_alive: now,
                };
                self.workloads.insert(Key::of(workload), own);
            } else if workload.ended.is_none() {
                *pooled += 1;
            }
        }
    }

    /// Drops the series of up to `count` finished workloads, starting with the first to end.
    fn drop_ended(&mut self, count: usize, now: Instant) {
        if count == 0 {
            return;
        }
        let mut ended = Vec::new();
        for (key, own) in self.workloads.iter().filter(|(_, own)| own.last_alive < now) {
            ended.push((own.last_alive, key.clone()));
        }
        ended.sort_unstable();
        for (_, key) in ended.iter().take(count) {
            self.workloads.remove(key);
        }
    }

    /// Adds the series to a snapshot that has the node's already. A total is absent while the
    /// node's is, or while it is being missed, since one that stands still would read as zero.
    pub fn export(&self, snapshot: &mut Snapshot) {
        let shown: Vec<Family> =
            Family::ALL.iter().copied().filter(|family| is_shown(*family, snapshot)).collect();
        for own in self.workloads.values() {
            snapshot.push(&own.info, Value::Gauge(1.0));
            if let Some((series, count)) = &own.allocated_cpus {
                snapshot.push(series, Value::Gauge(f64::from(*count)));
            }
            for total in own.totals.iter().filter(|total| shown.contains(&total.series.family)) {
                if own.missed.get(total.measurement).is_none_or(|missed| !missed.is_ongoing) {
                    snapshot.push(&total.series, total.value.value());
                }
            }
            for missed in own.missed.values() {
                snapshot.push(&missed.series, missed.seconds.value());
            }
        }
        for total in self.others.values().flatten() {
            if shown.contains(&total.series.family) {
                snapshot.push(&total.series, total.value.value());
            }
        }
        for (kind, count) in &self.pooled {
            let series = Series::new(Family::PooledWorkloads, &[("kind", kind)]);
            snapshot.push(&series, Value::Gauge(*count as f64));
        }
    }
}

impl OwnSeries {
    /// Notes that the workload has lived until now, and follows changes of its names.
    fn keep_alive(&mut self, workload: &Workload, now: Instant) {
        self.last_alive = now;
        let labels = info_labels(workload);
        let current = self.info.labels.iter().map(|(name, value)| (*name, value.as_str()));
        if !current.eq(labels.iter().copied()) {
            self.info = Series::new(Family::WorkloadInfo, &labels);
        }
    }
}

/// Whether a workload family is exported, given the node's series.
fn is_shown(family: Family, snapshot: &Snapshot) -> bool {
    if family == Family::WorkloadEvents && !snapshot.samples(Family::Cycles).is_empty() {
        return false;
    }
    if family == Family::WorkloadScalarFlops {
        return !snapshot.samples(Family::Flops).is_empty();
    }
    let Some(quantity) = Quantity::of(family) else { return false };
    quantity.node.is_none_or(|node| !snapshot.samples(node).is_empty())
}

fn add_share(totals: &mut Vec<Total>, key: &Key, share: &Share, item: &Item, since: SystemTime) {
    let mut has_other_method = false;
    for total in totals.iter_mut().filter(|total| total.item == item.series) {
        if total.method == share.method {
            total.value.add(share.amount);
            return;
        }
        has_other_method = true;
    }
    // A zero needs a series only to show that the item is measured.
    if share.amount == 0.0 && has_other_method {
        return;
    }
    let mut labels = key.labels();
    labels.push(("method", share.method.label()));
    let mut value = RisingTotal::new(since);
    value.add(share.amount);
    totals.push(Total {
        item: Arc::clone(&item.series),
        measurement: item.component.measurement,
        method: share.method,
        series: item.series.in_family(item.series.family, &labels),
        value,
    });
}

/// The labels of `hwc_workload_info`, in that family's order.
fn info_labels(workload: &Workload) -> Vec<(&'static str, &str)> {
    let names = &workload.names;
    let mut labels = vec![("kind", workload.kind.label), ("workload", workload.label.as_str())];
    for (label, value) in [
        ("name", &names.name),
        ("pod_name", &names.pod_name),
        ("pod_namespace", &names.pod_namespace),
        ("user", &names.user),
        ("account", &names.account),
        ("partition", &names.partition),
    ] {
        if let Some(value) = value {
            labels.push((label, value));
        }
    }
    labels
}
