//! What the agent's snapshots say about one check.

use super::checks::{Check, Role};
use crate::model::quantity::Quantity;
use crate::model::{Family, Sample, Snapshot, Value};

/// How much a check's series grew while its kernel ran.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// The growth of the series that must count the kernel's work.
    pub counted: f64,
    /// What those series would have grown by without the kernel, judging by the time just before.
    pub background: f64,
    /// The growth of the series that must not count the work, less their own background.
    pub miscounted: f64,
    pub multiplexed: bool,
}

/// The snapshots around one run of a kernel, in the order in which they were taken.
pub struct Snapshots<'a> {
    /// Nothing of ours runs between this and `before`, so that time shows the background.
    pub baseline: &'a Snapshot,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
}

/// How much some series grew while the kernel ran, and how much of that is background.
pub struct Growth {
    pub total: f64,
    pub background: f64,
}

impl Snapshots<'_> {
    /// Returns `None` if the series that must count the work are absent from any of the snapshots.
    pub fn observe(&self, check: &Check) -> Option<Observation> {
        let counted = self.counted_growth(check)?;
        let miscounted = match self.growth(check, Role::MustNotCount) {
            Some(growth) => growth.total - growth.background,
            None => 0.0,
        };
        Some(Observation {
            counted: counted.total,
            background: counted.background,
            miscounted,
            multiplexed: scaled_seconds(self.after, check) > scaled_seconds(self.before, check),
        })
    }

    /// What the workload `own` was billed for the check's kind of work, and what `other` was. The
    /// background is the node's. Returns `None` if neither has a series for that work.
    pub fn observe_job(&self, check: &Check, own: &str, other: &str) -> Option<Observation> {
        let node = self.observe(check)?;
        let (counted, miscounted) = (self.bill_growth(check, own), self.bill_growth(check, other));
        counted.or(miscounted)?;
        Some(Observation {
            counted: counted.unwrap_or(0.0),
            miscounted: miscounted.unwrap_or(0.0),
            ..node
        })
    }

    fn bill_growth(&self, check: &Check, workload: &str) -> Option<f64> {
        let before = bill(self.before, check, workload).unwrap_or(0.0);
        Some(bill(self.after, check, workload)? - before)
    }

    /// The growth of the series that must count the check's work.
    pub fn counted_growth(&self, check: &Check) -> Option<Growth> {
        self.growth(check, Role::MustCount)
    }

    fn growth(&self, check: &Check, role: Role) -> Option<Growth> {
        let baseline_time = self.before.taken.duration_since(self.baseline.taken).ok()?;
        let kernel_time = self.after.taken.duration_since(self.before.taken).ok()?;
        let baseline = total(self.baseline, check, role)?;
        let before = total(self.before, check, role)?;
        let after = total(self.after, check, role)?;
        Some(Growth {
            total: after - before,
            background: (before - baseline) * kernel_time.div_duration_f64(baseline_time),
        })
    }
}

/// Whether the agent has a series that must count the check's work.
pub fn is_counted(snapshot: &Snapshot, check: &Check) -> bool {
    total(snapshot, check, Role::MustCount).is_some()
}

/// Says why the agent has no such series, with the reason from the measurement's status.
pub fn why_uncounted(snapshot: &Snapshot, check: &Check) -> String {
    let mut reason = "no such series";
    for status in samples_about(snapshot, Family::Status, check) {
        if let Some(label) = status.series.label("reason")
            && label != "ok"
        {
            reason = label;
            break;
        }
    }
    format!("the agent does not count it ({reason})")
}

/// A workload's total of the check's kind of work, if it has one.
fn bill(snapshot: &Snapshot, check: &Check, workload: &str) -> Option<f64> {
    let mut sum = None;
    for sample in snapshot.samples(Quantity::of(check.family())?.workload) {
        let is_same_kind = check.role_by_kind(&sample.series) == Some(Role::MustCount);
        if is_same_kind && sample.series.label("workload") == Some(workload) {
            *sum.get_or_insert(0.0) += counter_value(sample);
        }
    }
    sum
}

/// The sum of the series that have `role` in a check. For those that must count, it is `None` unless
/// the check's own socket has one of them.
fn total(snapshot: &Snapshot, check: &Check, role: Role) -> Option<f64> {
    let socket = check.cpu.socket.to_string();
    let mut sum = 0.0;
    let mut has_own_socket = false;
    for sample in snapshot.samples(check.family()) {
        if check.role(&sample.series) == Some(role) {
            sum += counter_value(sample);
            has_own_socket |= sample.series.label("socket") == Some(&socket);
        }
    }
    (has_own_socket || role == Role::MustNotCount).then_some(sum)
}

/// The time for which the check's measurement has been scaled up from multiplexing.
fn scaled_seconds(snapshot: &Snapshot, check: &Check) -> f64 {
    let mut seconds = 0.0;
    for coverage in samples_about(snapshot, Family::Coverage, check) {
        if coverage.series.label("state") == Some("scaled") {
            seconds += counter_value(coverage);
        }
    }
    seconds
}

/// The samples of a family whose `measurement` label names the check's measurement.
fn samples_about<'a>(
    snapshot: &'a Snapshot,
    family: Family,
    check: &Check,
) -> impl Iterator<Item = &'a Sample> {
    let name = Some(check.measurement());
    snapshot.samples(family).iter().filter(move |sample| sample.series.label("measurement") == name)
}

fn counter_value(sample: &Sample) -> f64 {
    if let Value::Total { value, .. } = sample.value { value } else { 0.0 }
}
