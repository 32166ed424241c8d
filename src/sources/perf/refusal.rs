//! Turning what went wrong with a group into what the planner must do differently.

use std::io;

use rustix::io::Errno;

use super::rings;
use crate::hardware::host::access;
use crate::hardware::plan::{Feed, Group, Input, Plan, PmuGroup, Refusals, descriptors};
use crate::model::{Cause, Reason};
use crate::os::platform::Platform;

/// Finds which part of a group the kernel objects to.
pub fn diagnose(
    group: &Group,
    error: &io::Error,
    plan: &Plan,
    platform: &Platform,
    refusals: &mut Refusals,
) {
    let Some(on_pmu) = group.device.pmu_group() else { return };
    let PmuGroup { cpu, events, ring_bytes, .. } = on_pmu;
    let cause = explain(error, plan, platform);
    if ring_bytes.is_some()
        && (events.is_empty() || platform.counters.open(*cpu, events, None).is_ok())
    {
        return refuse_sampling(group, error, refusals);
    }
    let mut has_blamed_an_event = false;
    for (index, event) in events.iter().enumerate() {
        let Err(error) = platform.counters.open(*cpu, &[*event], None) else { continue };
        let cause = explain(&error, plan, platform);
        if cause.reason == Reason::Denied {
            refusals.pmus.insert((on_pmu.pmu.clone(), on_pmu.socket), cause);
        } else {
            refuse(users_of(group, index), &cause, refusals);
        }
        has_blamed_an_event = true;
    }
    if has_blamed_an_event {
        return;
    }
    if cause.reason == Reason::Unsupported {
        // Each event opens alone, so together they are too many.
        shrink(group, refusals);
    } else {
        refuse(group.feeds.iter(), &cause, refusals);
    }
}

/// Keeps the next plan from sampling with a group like this one, whose events alone would open.
fn refuse_sampling(group: &Group, error: &io::Error, refusals: &mut Refusals) {
    if rings::is_shortage(error) {
        refusals.cgroup_sampling = Some(rings::shortage());
    } else if !group.times_cgroups() {
        refusals.counter_sampling = true;
    } else {
        let detail = format!("cgroup switches cannot be sampled: {error}");
        let remedy = "it needs Linux 5.13";
        refusals.cgroup_sampling = Some(Cause::new(Reason::Unsupported, detail).remedy(remedy));
    }
}

fn explain(error: &io::Error, plan: &Plan, platform: &Platform) -> Cause {
    let detail = format!("perf_event_open: {error}");
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM | Errno::NOSYS) => {
            Cause::new(Reason::Denied, "the kernel denies access to counters")
                .remedy(access::remedy(&*platform.files))
        }
        Some(Errno::MFILE | Errno::NFILE) => descriptors::shortage(plan.descriptors()),
        Some(Errno::INVAL | Errno::NOENT | Errno::OPNOTSUPP | Errno::NOSPC | Errno::TOOBIG) => {
            Cause::new(Reason::Unsupported, detail)
        }
        Some(Errno::BUSY) => Cause::starved(),
        _ => Cause::new(Reason::Failed, detail),
    }
}

/// Makes the next plan ask for one counter less, or for one event less where it takes none.
pub fn shrink(group: &Group, refusals: &mut Refusals) {
    let Some(PmuGroup { counters, pmu, socket, events, .. }) = group.device.pmu_group() else {
        return;
    };
    if *counters > 0 {
        let free = refusals.free_counters.entry((pmu.clone(), *socket)).or_insert(*counters);
        *free = (*free).min(counters - 1);
    } else if let Some(last) = events.len().checked_sub(1) {
        refuse(users_of(group, last), &Cause::starved(), refusals);
    }
}

/// The feeds that need the event with this index.
fn users_of(group: &Group, event: usize) -> impl Iterator<Item = &Feed> {
    let feeds = group.feeds.iter();
    feeds.filter(move |feed| feed.weights.iter().any(|(input, _)| *input == Input::Value(event)))
}

fn refuse<'a>(feeds: impl Iterator<Item = &'a Feed>, cause: &Cause, refusals: &mut Refusals) {
    for feed in feeds {
        refusals.sources.insert(feed.source.clone(), cause.clone());
    }
}
