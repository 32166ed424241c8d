//! Turning what went wrong with a group into what the planner must do differently.

use std::io;

use rustix::io::Errno;

use crate::hardware::host::access;
use crate::hardware::plan::{Cause, Device, Feed, Group, Input, Plan, PmuGroup, Reason, Refusals};
use crate::os::platform::Platform;

/// Finds which part of a group the kernel objects to.
pub fn diagnose(
    group: &Group,
    error: &io::Error,
    plan: &Plan,
    platform: &Platform,
    refusals: &mut Refusals,
) {
    let Device::Pmu(on_pmu @ PmuGroup { cpu, events, by_cgroup, .. }) = &group.device else {
        let cause = match &group.device {
            Device::Meter(meter) if error.kind() == io::ErrorKind::PermissionDenied => {
                Cause::new(Reason::Denied, format!("only root may read {}", meter.path))
                    .remedy("run as root")
            }
            Device::Meter(meter) => Cause::new(Reason::Failed, format!("{}: {error}", meter.path)),
            _ => Cause::new(Reason::Failed, format!("/proc/stat: {error}")),
        };
        return refuse(group.feeds.iter(), &cause, refusals);
    };
    let cause = |error: &io::Error| explain(error, plan, platform);
    let refused = |events| platform.counters.open(*cpu, events, None).err();
    if *by_cgroup && refused(events).is_none() {
        let detail = format!("cgroup switches cannot be sampled: {error}");
        let remedy = "it needs Linux 5.13, and 516 KiB of locked memory for each CPU";
        refusals.cgroup_sampling = Some(Cause::new(Reason::Unsupported, detail).remedy(remedy));
        return;
    }
    let mut blamed = false;
    for (index, event) in events.iter().enumerate() {
        if let Some(error) = refused(std::slice::from_ref(event)) {
            match cause(&error) {
                denied @ Cause { reason: Reason::Denied, .. } => {
                    refusals.pmus.insert((on_pmu.pmu.clone(), on_pmu.socket), denied);
                }
                cause => refuse(users_of(group, index), &cause, refusals),
            }
            blamed = true;
        }
    }
    match cause(error) {
        _ if blamed => {}
        // Each event opens alone, so together they are too many.
        Cause { reason: Reason::Unsupported, .. } => shrink(group, refusals),
        cause => refuse(group.feeds.iter(), &cause, refusals),
    }
}

fn explain(error: &io::Error, plan: &Plan, platform: &Platform) -> Cause {
    let detail = format!("perf_event_open: {error}");
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM | Errno::NOSYS) => {
            Cause::new(Reason::Denied, "the kernel denies access to counters")
                .remedy(access::remedy(&*platform.files))
        }
        Some(Errno::MFILE | Errno::NFILE) => {
            crate::hardware::plan::descriptors::shortage(plan.descriptors())
        }
        Some(Errno::INVAL | Errno::NOENT | Errno::OPNOTSUPP | Errno::NOSPC | Errno::TOOBIG) => {
            Cause::new(Reason::Unsupported, detail)
        }
        Some(Errno::BUSY) => Cause::starved(),
        _ => Cause::new(Reason::Failed, detail),
    }
}

/// Makes the next plan ask for one counter less, or for one event less where it takes none.
pub fn shrink(group: &Group, refusals: &mut Refusals) {
    let cause = Cause::starved();
    match group.device.pmu_group() {
        Some(PmuGroup { counters: used @ 1.., pmu, socket, .. }) => {
            let free = refusals.free_counters.entry((pmu.clone(), *socket)).or_insert(*used);
            *free = (*free).min(used - 1);
        }
        Some(PmuGroup { events, .. }) => {
            refuse(users_of(group, events.len() - 1), &cause, refusals)
        }
        None => refuse(group.feeds.iter(), &cause, refusals),
    }
}

fn users_of(group: &Group, event: usize) -> impl Iterator<Item = &Feed> {
    group
        .feeds
        .iter()
        .filter(move |feed| feed.weights.iter().any(|(input, _)| *input == Input::Value(event)))
}

fn refuse<'a>(feeds: impl Iterator<Item = &'a Feed>, cause: &Cause, refusals: &mut Refusals) {
    refusals.sources.extend(feeds.map(|feed| (feed.source.clone(), cause.clone())));
}
