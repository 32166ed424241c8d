//! Planning, trying and planning again, until the plan is one that works.

use std::sync::Arc;

use crate::os::limits::raise_descriptor_limit;

use crate::config::Config;
use crate::hardware::catalog::profile::Profile;
use crate::hardware::host::Host;
use crate::hardware::plan::{Device, Plan, Refusals, Request, descriptors};
use crate::os::platform::Platform;
use crate::sources::perf::trial;

pub struct Survey {
    pub host: Arc<Host>,
    pub plan: Plan,
    /// Whether the kernel refused anything, so that a later survey might get more.
    pub was_refused: bool,
}

/// `proven` are the groups that are counting already.
pub fn survey(
    host: Arc<Host>,
    profile: &Profile,
    config: &Config,
    paused: bool,
    platform: &Platform,
    proven: &[Device],
) -> Survey {
    // Simulated counters use none.
    let limit = if platform.simulated { usize::MAX } else { raise_descriptor_limit() };
    let descriptors = descriptors::left_for_counters(limit);
    let request = Request { host: &host, profile, config, paused, descriptors };
    let mut refusals = Refusals::default();
    // It ends, because refusals only grow, and each one leaves less to plan.
    loop {
        let plan = Plan::new(request, &refusals);
        let known = refusals.clone();
        trial::run(&plan, platform, proven, &mut refusals);
        if refusals == known {
            return Survey { host, plan, was_refused: refusals != Refusals::default() };
        }
        tracing::debug!(?refusals, "planning again");
    }
}
