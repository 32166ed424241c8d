//! Whether a measurement is taken, and if not, why not and what to do.

use std::sync::Arc;

/// The `reason` label. The later ones are more worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Ok,
    Unsupported,
    OptIn,
    Disabled,
    NotNeeded,
    Isolated,
    Paused,
    Failed,
    NotCounting,
    Starved,
    DescriptorLimit,
    Denied,
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Reason::Ok => "ok",
            Reason::Unsupported => "unsupported",
            Reason::OptIn => "opt_in",
            Reason::Disabled => "disabled",
            Reason::NotNeeded => "not_needed",
            Reason::Isolated => "isolated",
            Reason::Paused => "paused",
            Reason::Failed => "failed",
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub reason: Reason,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Cause {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Cause {
        Cause { reason, detail: detail.into(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Cause {
        Cause { remedy: Some(remedy.into()), ..self }
    }

    pub fn ok() -> Cause {
        Cause::new(Reason::Ok, "")
    }

    pub fn starved() -> Cause {
        Cause::new(Reason::Starved, "its events get no time on a counter").remedy(
            "stop the program that holds the counters; if none does, the kernel has given this \
             PMU no counters, and a newer one may",
        )
    }

    pub fn not_counting() -> Cause {
        Cause::new(Reason::NotCounting, "its counter claims to run but does not move")
    }

    pub fn descriptor_limit(counters: usize) -> Cause {
        let limit = super::descriptors::limit_needed(counters);
        Cause::new(Reason::DescriptorLimit, format!("the counters need {counters} descriptors"))
            .remedy(format!(
                "raise the hard limit to {limit} (ulimit -Hn, or LimitNOFILE in systemd)"
            ))
    }
}

/// What became of one measurement on one socket, or on some of its CPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub measurement: Arc<str>,
    pub socket: u32,
    /// The source's label, and its place in the profile's list.
    pub source: String,
    pub rank: usize,
    pub cause: Cause,
    /// The part of the socket's units that this speaks of.
    pub share: f64,
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        self.cause.reason == Reason::Ok
    }

    /// Whether its time is counted or missed, rather than never meant to be measured.
    pub fn has_coverage(&self) -> bool {
        self.share > 0.0 && (self.is_ok() || self.cause.reason.is_gap())
    }

    pub fn is_for(&self, measurement: &str, socket: u32) -> bool {
        *self.measurement == *measurement && self.socket == socket
    }
}
