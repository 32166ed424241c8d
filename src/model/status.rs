//! Whether a measurement works, and if not, why not and what to do.

use std::sync::Arc;
use std::time::Duration;

/// The `reason` label. Where several apply, a later one is more worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Ok,
    Unsupported,
    OptIn,
    Disabled,
    NotNeeded,
    Suspended,
    Isolated,
    Paused,
    Failed,
    Implausible,
    NotCounting,
    Starved,
    DescriptorLimit,
    Denied,
}

impl Reason {
    /// The value of the `reason` label.
    pub fn label(self) -> &'static str {
        match self {
            Reason::Ok => "ok",
            Reason::Unsupported => "unsupported",
            Reason::OptIn => "opt_in",
            Reason::Disabled => "disabled",
            Reason::NotNeeded => "not_needed",
            Reason::Suspended => "suspended",
            Reason::Isolated => "isolated",
            Reason::Paused => "paused",
            Reason::Failed => "failed",
            Reason::Implausible => "implausible",
            Reason::NotCounting => "not_counting",
            Reason::Starved => "starved",
            Reason::DescriptorLimit => "descriptor_limit",
            Reason::Denied => "denied",
        }
    }

    /// Whether something that this machine would measure is going uncounted.
    pub fn is_gap(self) -> bool {
        self >= Reason::Isolated
    }
}

/// A reason, with the words that the log and `probe` show for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub reason: Reason,
    pub detail: String,
    /// What the administrator can do about it.
    pub remedy: Option<String>,
}

impl Cause {
    /// The status of one impossible reading stays this long, so that a scrape is sure to see it.
    pub const IMPLAUSIBLE_FOR: Duration = Duration::from_secs(120);

    /// A cause without a remedy.
    pub fn new(reason: Reason, detail: impl Into<String>) -> Cause {
        Cause { reason, detail: detail.into(), remedy: None }
    }

    /// The same cause, with this remedy.
    pub fn remedy(self, remedy: impl Into<String>) -> Cause {
        Cause { remedy: Some(remedy.into()), ..self }
    }

    /// The measurement works.
    pub fn ok() -> Cause {
        Cause::new(Reason::Ok, "")
    }

    /// The kernel accepts the events, but does not schedule them.
    pub fn starved() -> Cause {
        Cause::new(Reason::Starved, "its events get no time on a counter").remedy(
            "stop the program that holds the counters; if none does, the kernel has given this \
             PMU no counters, and a newer one may",
        )
    }

    /// The events are scheduled, but a counter that must move stands still.
    pub fn not_counting() -> Cause {
        Cause::new(Reason::NotCounting, "its counter claims to run but does not move")
    }
}

/// How one measurement fares with one of its sources, as `hwc_measurement_status` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub measurement: Arc<str>,
    /// The value of the `source` label, such as a PMU's name or a GPU's address.
    pub source: Arc<str>,
    pub cause: Cause,
}
