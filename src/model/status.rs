//! Whether a measurement works, and if not, why not and what to do.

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
}
