//! The exported series of workloads: how many there may be, and how long they stay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::book::Book;
use super::share::{Method, Party, Quantity, Share, Shares};
use crate::model::record::Record;
use crate::model::{Family, Series, Snapshot, Value};

/// Long enough for the last values of a workload to be scraped.
const LINGER: Duration = Duration::from_secs(300);
/// No workload can have this id.
const POOLED: &str = "pooled";

/// The labels `kind` and `workload`.
type Key = (&'static str, String);

struct Total {
    quantity: Quantity,
    method: Method,
    series: Arc<Series>,
    /// A difference of two counters can dip, so the value is the highest that the sum has been.
    sum: f64,
    value: f64,
    since: SystemTime,
}

struct Slot {
    info: Arc<Series>,
    totals: Vec<Total>,
    last_alive: Instant,
}

#[derive(Default)]
pub struct Board {
    workloads: BTreeMap<Key, Slot>,
    /// The remainders and the pools, which stay for good.
    others: BTreeMap<Key, Vec<Total>>,
    pooled: BTreeMap<&'static str, usize>,
    posted: Option<SystemTime>,
}

impl Board {
    /// Adds the shares of the time since `began`.
    pub fn post(&mut self, book: &Book, shares: &Shares, began: Instant, cap: usize) {
        self.assign_slots(book, began, cap);
        let now = SystemTime::now();
        let since = self.posted.replace(now).unwrap_or(now);
        for (party, shares) in &shares.by_party {
            let remainder = |kind: &'static str| (kind, kind.to_owned());
            let mut key = match party {
                Party::Workload(id) => match book.runs.get(id) {
                    Some(run) => (run.name.kind.label(), run.kept.workload.clone()),
                    None => remainder("unattributed"),
                },
                Party::System => remainder("system"),
                Party::Idle => remainder("idle"),
                Party::Unattributed => remainder("unattributed"),
            };
            let totals = match self.workloads.get_mut(&key) {
                Some(slot) => &mut slot.totals,
                None => {
                    if key.0 != key.1 {
                        key.1 = POOLED.to_owned();
                    }
                    self.others.entry(key.clone()).or_default()
                }
            };
            shares.iter().for_each(|share| add(totals, &key, share, since));
        }
    }

    /// At the cap, a running workload takes the place of the one that ended first.
    fn assign_slots(&mut self, book: &Book, began: Instant, cap: usize) {
        let now = book.counted_until;
        let mut waiting = Vec::new();
        for run in book.runs.values().filter(|run| run.ended.is_none_or(|ended| ended > began)) {
            let key = (run.name.kind.label(), run.kept.workload.clone());
            match self.workloads.get_mut(&key) {
                Some(slot) => {
                    slot.last_alive = now;
                    if !labels(&run.kept).eq(slot.info.labels.iter().map(|(n, v)| (*n, &**v))) {
                        slot.info = info(&run.kept);
                    }
                }
                None => waiting.push((key, run)),
            }
        }
        self.workloads.retain(|_, slot| now - slot.last_alive <= LINGER);
        let surplus = (self.workloads.len() + waiting.len()).saturating_sub(cap);
        if surplus > 0 {
            let ended = self.workloads.iter().filter(|(_, slot)| slot.last_alive < now);
            let mut ended: Vec<_> =
                ended.map(|(key, slot)| (slot.last_alive, key.clone())).collect();
            ended.sort_unstable();
            ended.iter().take(surplus).for_each(|(_, key)| _ = self.workloads.remove(key));
        }
        // A reload has lowered the cap.
        while self.workloads.len() > cap {
            self.workloads.pop_last();
        }
        self.pooled.values_mut().for_each(|count| *count = 0);
        waiting.sort_by_key(|(_, run)| (run.ended.is_some(), run.name.kind));
        for (key, run) in waiting {
            let pooled = self.pooled.entry(key.0).or_default();
            if self.workloads.len() < cap {
                let slot = Slot { info: info(&run.kept), totals: Vec::new(), last_alive: now };
                self.workloads.insert(key, slot);
            } else {
                *pooled += usize::from(run.ended.is_none());
            }
        }
    }

    /// After the node's own series: a workload's are absent while those are.
    pub fn export(&self, snapshot: &mut Snapshot) {
        let has = |family| !snapshot.samples(family).is_empty();
        let shown = [
            (Family::WorkloadCpuSeconds, true),
            (Family::WorkloadCycles, has(Family::Cycles)),
            (Family::WorkloadInstructions, has(Family::Instructions)),
            (Family::WorkloadFlops, has(Family::Flops)),
            (Family::WorkloadMemoryIo, has(Family::MemoryIo)),
            (Family::WorkloadEnergy, has(Family::Energy)),
            (Family::WorkloadEvents, has(Family::Events) && !has(Family::Cycles)),
        ];
        let totals = self.workloads.values().map(|slot| &slot.totals).chain(self.others.values());
        for total in totals.flatten().filter(|it| shown.contains(&(it.series.family, true))) {
            snapshot.push(&total.series, Value::Total { value: total.value, since: total.since });
        }
        self.workloads.values().for_each(|slot| snapshot.push(&slot.info, Value::Gauge(1.0)));
        for (kind, count) in &self.pooled {
            let series = Series::new(Family::PooledWorkloads, &[("kind", kind)]);
            snapshot.push(&series, Value::Gauge(*count as f64));
        }
    }
}

fn add(totals: &mut Vec<Total>, (kind, workload): &Key, share: &Share, since: SystemTime) {
    let Share { quantity, method, amount } = share.clone();
    if let Some(total) = totals.iter_mut().find(|it| it.method == method && it.quantity == quantity)
    {
        total.sum += amount;
        total.value = total.value.max(total.sum);
        return;
    }
    let mut labels = vec![("kind", *kind), ("workload", workload), ("method", method.label())];
    labels.extend(quantity.labels.iter().map(|(name, value)| (*name, value.as_str())));
    let series = Series::new(quantity.family, &labels);
    totals.push(Total { quantity, method, series, sum: amount, value: amount.max(0.0), since });
}

fn info(record: &Record) -> Arc<Series> {
    Series::new(Family::WorkloadInfo, &labels(record).collect::<Vec<_>>())
}

/// In the family's order.
fn labels(record: &Record) -> impl Iterator<Item = (&'static str, &str)> {
    let names = &record.names;
    let all = [
        ("kind", Some(&record.kind)),
        ("workload", Some(&record.workload)),
        ("name", names.name.as_ref()),
        ("pod_name", names.pod_name.as_ref()),
        ("pod_namespace", names.pod_namespace.as_ref()),
        ("user", names.user.as_ref()),
        ("account", names.account.as_ref()),
        ("partition", names.partition.as_ref()),
    ];
    all.into_iter().filter_map(|(label, value)| Some((label, value?.as_str())))
}
