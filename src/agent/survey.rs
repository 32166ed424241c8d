//! Planning, trying and planning again, until the plan is one that works.

use std::io;

use crate::config::Config;
use crate::hardware::catalog::profile::Profile;
use crate::hardware::host::Host;
use crate::hardware::plan::{Plan, Refusals, Request, descriptors};
use crate::os::limits::raise_descriptor_limit;
use crate::os::platform::Platform;
use crate::sources::{self, Trial};

/// A plan that has passed its trials.
pub struct Survey {
    pub plan: Plan,
    /// Whether the kernel refused anything, so that a later survey might get more.
    pub was_refused: bool,
}

/// The plan that a new agent would arrive at.
pub fn survey_once(
    host: &Host,
    profile: &Profile,
    config: &Config,
    platform: &Platform,
) -> io::Result<Plan> {
    let trials: Vec<_> = sources::all(platform)?.iter().filter_map(|it| it.trial()).collect();
    let descriptors = descriptors_for_counters(platform);
    Ok(survey(Request { host, profile, config, paused: false, descriptors }, &trials).plan)
}

/// Plans until no trial has anything new to refuse.
pub fn survey(request: Request, trials: &[Box<dyn Trial>]) -> Survey {
    let mut refusals = Refusals::default();
    // The loop ends, because refusals only grow, and each one leaves less to plan.
    loop {
        let plan = Plan::new(request, &refusals);
        let known = refusals.clone();
        for trial in trials {
            trial.run(&plan, &mut refusals);
        }
        if refusals == known {
            return Survey { plan, was_refused: refusals != Refusals::default() };
        }
        tracing::debug!(?refusals, "planning again");
    }
}

/// How many descriptors a plan may use. Simulated counters use none, and so have no limit.
pub fn descriptors_for_counters(platform: &Platform) -> usize {
    let limit = if platform.simulated { usize::MAX } else { raise_descriptor_limit() };
    descriptors::left_for_counters(limit)
}
