//! Telling the log what is going uncounted, once for each cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tracing::{info, warn};

use crate::model::measurement::MEMORY_IO;
use crate::model::{Cause, Reason, Status};

/// People run the agent for these, so the log also says why a machine lacks them altogether.
const HEADLINES: [&str; 4] = ["cycles", "flops", MEMORY_IO, "package_energy"];

/// The measurements that each cause keeps from being counted.
type Gaps = BTreeMap<Cause, BTreeSet<Arc<str>>>;

/// The gaps that the log has been told of.
#[derive(Default)]
pub struct GapLog {
    logged: Gaps,
}

impl GapLog {
    /// Logs the gaps among these statuses that are new, and the measurements that have returned.
    pub fn update(&mut self, statuses: &[Status]) {
        let mut gaps = Gaps::new();
        for Status { measurement, cause, .. } in statuses {
            let is_headline = HEADLINES.contains(&&**measurement);
            if cause.reason.is_gap() || (is_headline && cause.reason == Reason::Unsupported) {
                gaps.entry(cause.clone()).or_default().insert(Arc::clone(measurement));
            }
        }
        for (cause, measurements) in &gaps {
            let logged = self.logged.get(cause).cloned().unwrap_or_default();
            let new: Vec<&str> = measurements.difference(&logged).map(|name| &**name).collect();
            if !new.is_empty() {
                log_gap(cause, &new.join(","));
            }
        }
        let (missing, was_missing) = (all_measurements(&gaps), all_measurements(&self.logged));
        let returned: Vec<&str> = was_missing.difference(&missing).copied().collect();
        if !returned.is_empty() {
            info!(measurements = returned.join(","), "no longer held up");
        }
        self.logged = gaps;
    }
}

fn all_measurements(gaps: &Gaps) -> BTreeSet<&str> {
    gaps.values().flatten().map(|name| &**name).collect()
}

fn log_gap(Cause { reason, detail, remedy }: &Cause, measurements: &str) {
    let remedy = remedy.as_ref().map(|remedy| format!("; {remedy}")).unwrap_or_default();
    let message = format!("not counting: {detail}{remedy}");
    match reason {
        Reason::Unsupported | Reason::Paused | Reason::Isolated => {
            info!(reason = reason.label(), measurements, "{message}")
        }
        _ => warn!(reason = reason.label(), measurements, "{message}"),
    }
}
