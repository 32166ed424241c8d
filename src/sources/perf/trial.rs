//! Trying a plan's groups before trusting them. That a group opens proves nothing: it can get no
//! time on the counters, or claim to run and count nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use rustix::thread::sched_getcpu;

use super::refusal::{diagnose, shrink};
use crate::hardware::plan::{
    Cause, Device, Feed, Group, Input, Plan, PmuGroup, Refusals, SourceId,
};
use crate::model::measurement::NEVER_STILL;
use crate::os::counters::{self, Reading};
use crate::os::platform::Platform;

/// Many of the kernel's multiplexing periods, and many updates of an energy register.
const PATIENCE: Duration = Duration::from_millis(150);
const STEP: Duration = Duration::from_millis(5);
/// The longest that the kernel leaves a multiplexed group on the counters.
const TURN: Duration = Duration::from_millis(10);
/// Cycles or instructions per second of spinning: far below any CPU, far above a dead counter.
const SLOWEST_CPU: f64 = 1e5;
/// How often to start again because the thread has left the CPU that it was to load. Pinning it
/// would let a real-time task stop it for good.
const RESTARTS: u32 = 8;

/// Adds to `refusals` what keeps the plan from working. Groups that are `proven` are not tried.
pub fn run(plan: &Plan, platform: &Platform, proven: &[Device], refusals: &mut Refusals) {
    let (before, mut restarts) = (refusals.clone(), 0..RESTARTS);
    let (here, mut trials, mut spun) = loop {
        let here = sched_getcpu() as u32;
        let trials = open_trials(plan, platform, proven, here, refusals);
        if *refusals != before {
            return;
        }
        let spun = spin_on(here);
        if !spun.is_zero() || restarts.next().is_none() {
            break (here, trials, spun);
        }
    };

    let (moving, mut patience) = (moving_sources(plan, proven), patience(plan));
    let (unscheduled, still) = loop {
        trials.iter_mut().flatten().for_each(Trial::read);
        let never_ran = |alike: &&Vec<Trial>| alike.iter().all(|trial| trial.reading.running == 0);
        let unscheduled: Vec<&Group> =
            trials.iter().filter(never_ran).map(|alike| alike[0].group).collect();
        let mut still = stillness(&trials, here, spun);
        still.retain(|source, _| !moving.contains(source));
        if (unscheduled.is_empty() && !still.values().any(|(_, still)| *still))
            || patience.is_zero()
        {
            break (unscheduled, still);
        }
        match still.values().any(|(group, still)| *still && group.per_cpu) {
            true => spun += spin_on(here),
            false => std::thread::sleep(STEP),
        }
        // By steps and not by the clock, which also runs while a busy host holds this machine up.
        patience = patience.saturating_sub(STEP);
    };
    unscheduled.iter().for_each(|group| shrink(group, refusals));
    if unscheduled.is_empty() {
        refuse_still(&still, plan, refusals);
    }
}

/// A set of which no group opens goes to `refusals` instead.
fn open_trials<'a>(
    plan: &'a Plan,
    platform: &Platform,
    proven: &[Device],
    here: u32,
    refusals: &mut Refusals,
) -> Vec<Vec<Trial<'a>>> {
    let sampling_works = proven.iter().any(|device| device.sampled_cpu().is_some());
    let mut trials = Vec::new();
    for alike in representatives(plan, proven, here) {
        // Rings count against a limit on locked memory that allows one for each CPU.
        let mut opened = alike
            .iter()
            .map(|group| Trial::open(group, platform, !sampling_works))
            .collect::<Vec<_>>();
        if opened.iter().any(Result::is_ok) {
            trials.push(opened.into_iter().flatten().collect());
        } else if let Err(error) = opened.swap_remove(0) {
            diagnose(alike[0], &error, plan, platform, refusals);
        }
    }
    trials
}

/// Long enough for every group on the most crowded unit to have had its turn.
fn patience(plan: &Plan) -> Duration {
    let groups: Vec<_> = plan.groups.iter().filter_map(|group| group.device.pmu_group()).collect();
    let units = groups.chunk_by(|a, b| (&a.pmu, a.cpu) == (&b.pmu, b.cpu));
    PATIENCE.max(TURN * units.map(<[_]>::len).max().unwrap_or(0) as u32)
}

/// Sets of groups of which one working shows that all would: a per-CPU group is tried on two of a
/// socket's CPUs, so that one CPU taken by someone else does not decide for the rest.
fn representatives<'a>(plan: &'a Plan, proven: &[Device], here: u32) -> Vec<Vec<&'a Group>> {
    let shape = |group: &PmuGroup| {
        let cpu = (!group.per_cpu).then_some(group.cpu);
        (group.pmu.clone(), group.socket, cpu, group.events.clone(), group.by_cgroup)
    };
    let mut alike: BTreeMap<_, Vec<(&Group, u32)>> = BTreeMap::new();
    let mut sets = Vec::new();
    for group in &plan.groups {
        match &group.device {
            Device::Pmu(on_pmu) => {
                alike.entry(shape(on_pmu)).or_default().push((group, on_pmu.cpu))
            }
            file if !proven.contains(file) => sets.push(vec![group]),
            _ => {}
        }
    }
    proven.iter().filter_map(Device::pmu_group).for_each(|group| _ = alike.remove(&shape(group)));
    sets.extend(alike.into_values().map(|mut groups| {
        groups.sort_by_key(|&(_, cpu)| (cpu != here, std::cmp::Reverse(cpu)));
        groups.into_iter().take(2).map(|(group, _)| group).collect()
    }));
    sets
}

struct Trial<'a> {
    group: &'a Group,
    opened: Box<dyn counters::Group>,
    reading: Reading,
}

impl<'a> Trial<'a> {
    fn open(group: &'a Group, platform: &Platform, with_ring: bool) -> io::Result<Trial<'a>> {
        let mut opened = match &group.device {
            Device::Pmu(group) => platform.counters.open(
                group.cpu,
                &group.events,
                (group.by_cgroup && with_ring).then_some(crate::os::ring::RING_BYTES),
            )?,
            file => super::open(file, platform)?,
        };
        let mut reading = Reading::default();
        opened.read(&mut reading)?;
        Ok(Trial { group, opened, reading })
    }

    fn read(&mut self) {
        if self.group.device.pmu_group().is_some() && self.opened.read(&mut self.reading).is_err() {
            self.reading.running = 0;
        }
    }

    fn counts(&self, feed: &Feed) -> u64 {
        let value = |(input, _): &(Input, f64)| match input {
            Input::Value(index) => self.reading.values.get(*index).copied(),
            Input::Elapsed => None,
        };
        feed.weights.iter().filter_map(value).fold(0, u64::saturating_add)
    }
}

/// The known workload. Returns how much of it ran on `cpu`.
fn spin_on(cpu: u32) -> Duration {
    let started = Instant::now();
    let mut stayed = true;
    while started.elapsed() < STEP {
        stayed &= sched_getcpu() as u32 == cpu;
    }
    if stayed { STEP } else { Duration::ZERO }
}

/// Those with an uncore unit that is counting already. Another of theirs may rightly stand still,
/// such as a sleeping core's meter or a controller without memory.
fn moving_sources<'a>(plan: &'a Plan, proven: &[Device]) -> BTreeSet<&'a SourceId> {
    let units = proven.iter().filter_map(Device::pmu_group).filter(|group| !group.per_cpu);
    let units: BTreeSet<_> = units.map(|group| (&group.pmu, group.cpu, &group.events)).collect();
    let is_proven = |group: &PmuGroup| units.contains(&(&group.pmu, group.cpu, &group.events));
    let groups = plan.groups.iter().filter(|group| group.device.pmu_group().is_some_and(is_proven));
    groups.flat_map(|group| &group.feeds).map(|feed| &feed.source).collect()
}

type Stillness<'a> = BTreeMap<&'a SourceId, (&'a PmuGroup, bool)>;

/// For each source that must have moved by now, whether it has stood still on all its units.
fn stillness<'a>(trials: &[Vec<Trial<'a>>], here: u32, spun: Duration) -> Stillness<'a> {
    let mut still = Stillness::new();
    for trial in trials.iter().flatten().filter(|trial| trial.reading.running > 0) {
        let Some(group) = trial.group.device.pmu_group() else { continue };
        let least = match group.per_cpu {
            false => 1.0,
            true if group.cpu != here => continue,
            true => {
                SLOWEST_CPU * spun.as_secs_f64() * trial.reading.running as f64
                    / trial.reading.enabled as f64
            }
        };
        for feed in
            trial.group.feeds.iter().filter(|feed| NEVER_STILL.contains(&&*feed.source.measurement))
        {
            still.entry(&feed.source).or_insert((group, true)).1 &=
                (trial.counts(feed) as f64) < least;
        }
    }
    still
}

fn refuse_still(stillness: &Stillness, plan: &Plan, refusals: &mut Refusals) {
    for (&source, (group, _)) in stillness.iter().filter(|(_, (_, still))| *still) {
        if !group.per_cpu {
            refusals.sources.insert(source.clone(), Cause::not_counting());
            continue;
        }
        // If nothing on a core PMU moves, its other events' zeros mean nothing either. And what
        // the one CPU that we could load has shown goes for every socket.
        let whole_pmu = stillness.values().all(|(other, still)| *still || other.pmu != group.pmu);
        for socket in plan.outcomes.iter().map(|outcome| outcome.socket) {
            match whole_pmu {
                true => refusals.pmus.insert((group.pmu.clone(), socket), Cause::not_counting()),
                false => refusals
                    .sources
                    .insert(SourceId { socket, ..source.clone() }, Cause::not_counting()),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustix::thread::{CpuSet, sched_setaffinity};

    use super::*;
    use crate::agent::survey::survey;
    use crate::hardware::catalog::Catalog;
    use crate::hardware::host::Host;
    use crate::os::counters::{Counters, Encoding};

    /// Moves the caller to a CPU whenever it opens a group, as the scheduler may.
    struct Moving(Arc<dyn Counters>, u32);

    fn move_to(cpu: u32) {
        let mut only = CpuSet::new();
        only.set(cpu as usize);
        sched_setaffinity(None, &only).unwrap();
    }

    impl Counters for Moving {
        fn open(
            &self,
            cpu: u32,
            events: &[Encoding],
            ring_bytes: Option<usize>,
        ) -> io::Result<Box<dyn counters::Group>> {
            move_to(self.1);
            self.0.open(cpu, events, ring_bytes)
        }
    }

    #[test]
    fn a_silent_core_pmu_is_found_even_if_the_trial_is_moved_to_another_cpu() {
        let machine = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&machine, "extends: [turin]\npmus: {cpu: {silent_units: '0'}}\n").unwrap();
        let (config, mut platform) =
            crate::testing::simulated(machine.path().to_str().unwrap(), "");
        let host = Arc::new(Host::read(&platform));
        let profile = Catalog::built_in().unwrap().select(&host.cpu);
        let cpus = crate::os::threads::allowed_cpus();
        platform.counters = Arc::new(Moving(platform.counters.clone(), *cpus.first().unwrap()));
        move_to(*cpus.last().unwrap());

        let plan = survey(host, &profile, &config, false, &platform, &[]).plan;
        let cycles = plan.outcomes.iter().find(|it| &*it.measurement == "cycles").unwrap();
        assert_eq!(cycles.cause, Cause::not_counting());
    }

    #[test]
    fn a_silent_unit_that_is_tried_alone_does_not_void_its_working_siblings() {
        let machine = tempfile::NamedTempFile::new().unwrap();
        let text = "extends: [granite-ridge]\npmus: {amd_umc: {silent_units: '1'}}\n";
        std::fs::write(&machine, text).unwrap();
        let (config, platform) = crate::testing::simulated(machine.path().to_str().unwrap(), "");
        let host = Arc::new(Host::read(&platform));
        let profile = Catalog::built_in().unwrap().select(&host.cpu);
        let plan = survey(host, &profile, &config, false, &platform, &[]).plan;

        let mut proven: Vec<Device> = plan.groups.iter().map(|it| it.device.clone()).collect();
        proven.retain(|device| device.pmu_group().is_none_or(|group| group.pmu != "amd_umc_1"));
        assert_eq!(proven.len() + 1, plan.groups.len());
        let mut refusals = Refusals::default();
        run(&plan, &platform, &proven, &mut refusals);
        assert_eq!(refusals, Refusals::default());
    }
}
