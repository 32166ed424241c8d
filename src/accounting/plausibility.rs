//! Holding every delta to its ceiling, before any total or bill sees it.

use std::sync::Arc;
use std::time::Instant;

use crate::model::{Cause, Ceiling, Delta, Meter, Reason, Status};

/// Takes impossible counts out of the deltas, and remembers where they came from.
#[derive(Default)]
pub struct Plausibility {
    recent: Vec<Leap>,
}

/// The last impossible count of one measurement from one source.
struct Leap {
    status: Status,
    at: Instant,
}

impl Plausibility {
    /// Turns each delta beyond its ceiling into missed time, and adds a status for that.
    pub fn check(&mut self, deltas: &mut [Delta], statuses: &mut Vec<Status>, now: Instant) {
        self.recent.retain(|leap| now - leap.at < Cause::IMPLAUSIBLE_FOR);
        for delta in deltas.iter_mut().filter(|delta| !is_possible(delta)) {
            let status = status_of_leap(&delta.meter, statuses);
            self.recent.retain(|leap| leap.status != status);
            self.recent.push(Leap { status, at: now });
            *delta = Delta::without_amount(&delta.meter, delta.coverage.keeping(0.0));
        }
        for Leap { status, at } in &self.recent {
            let measurement = &status.measurement;
            let mut own = deltas.iter().filter(|delta| delta.meter.measurement == *measurement);
            if *at == now && own.all(|delta| delta.coverage.covered() == 0.0) {
                statuses.retain(|it| it.measurement != *measurement || it.cause != Cause::ok());
            }
            statuses.push(status.clone());
        }
    }
}

fn is_possible(delta: &Delta) -> bool {
    let Some(ceiling) = Ceiling::of(delta.meter.series.family) else { return true };
    let seconds = delta.coverage.total();
    ceiling.allows(delta.amount, seconds)
        && delta.by_owner.iter().all(|part| ceiling.allows(part.amount, seconds))
}

/// The status has the same `source` as the one that says that the meter works.
fn status_of_leap(meter: &Meter, statuses: &[Status]) -> Status {
    let named = meter.series.label("pci_address").or(meter.series.label("source"));
    let mut working = statuses
        .iter()
        .filter(|it| it.measurement == meter.measurement && it.cause.reason == Reason::Ok);
    let source = named.or(working.next().map(|status| &*status.source)).unwrap_or("none");
    Status {
        measurement: Arc::clone(&meter.measurement),
        source: source.into(),
        cause: Cause::new(Reason::Implausible, "it has counted more than hardware can do"),
    }
}
