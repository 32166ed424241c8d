//! Trying a plan's groups before trusting them. That a group opens proves nothing: it can get no
//! time on the counters, or claim to run and count nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::thread::sched_getcpu;

use super::refusal::{diagnose, shrink};
use super::rings::{self, RingScale};
use crate::hardware::plan::{Device, Feed, Group, Input, Plan, PmuGroup, Refusals, SourceId};
use crate::model::measurement::NEVER_STILL;
use crate::model::{Cause, Family};
use crate::os::counters::{self, Encoding, Reading};
use crate::os::guard::Guard;
use crate::os::platform::Platform;
use crate::sources::Trial;

/// A trial lasts up to this long, which is many multiplexing periods and many updates of an energy
/// register.
const LONGEST_TRIAL: Duration = Duration::from_millis(150);
const STEP: Duration = Duration::from_millis(5);
/// The kernel leaves a multiplexed group on the counters for no longer than this.
const LONGEST_TURN: Duration = Duration::from_millis(10);
/// This many cycles or instructions a second is far below any CPU, and far above a dead counter.
const SLOWEST_CPU: f64 = 1e5;
/// A CPU that retires fewer instructions a second than this has hardly run the trial's load.
const LOADED_CPU: f64 = 1e8;
/// The measurement that only the trial's own arithmetic is sure to move.
const FLOPS: &str = "flops";
/// The trial starts again this often if its thread leaves the CPU that it was to load. Pinning the
/// thread would let a real-time task stop it for good.
const RESTARTS: u32 = 8;

/// Tries the groups that are not counting already.
pub struct PerfTrial {
    pub platform: Platform,
    pub proven: Vec<Device>,
}

/// A trial that cannot hold up a reload or shutdown for good, if one of its reads blocks.
pub struct GuardedTrial {
    pub trial: Arc<PerfTrial>,
    pub guard: Arc<Guard>,
}

/// One planned group.
#[derive(Clone, Copy)]
struct Planned<'a> {
    group: &'a Group,
    on_pmu: &'a PmuGroup,
}

/// A group that is open for the trial.
struct Tried<'a> {
    planned: Planned<'a>,
    opened: Box<dyn counters::Group>,
    reading: Reading,
}

/// A trial that is under way.
struct Attempt<'a> {
    /// Sets of like groups, of which one that works shows that all would.
    sets: Vec<Vec<Tried<'a>>>,
    /// The CPU that this thread loads, and for how long it has.
    loaded_cpu: u32,
    load_time: Duration,
}

/// Whether a source that must move has stood still on all of its units.
struct Standstill<'a> {
    /// One of its groups.
    on_pmu: &'a PmuGroup,
    is_still: bool,
}

impl Trial for GuardedTrial {
    fn run(&self, plan: &Plan, refusals: &mut Refusals) {
        let (trial, plan, mut found) = (Arc::clone(&self.trial), plan.clone(), refusals.clone());
        let finished = self.guard.run("the trial of the counters", move || {
            trial.run(&plan, &mut found);
            Ok(found)
        });
        if let Ok(found) = finished {
            *refusals = found;
        }
    }
}

impl Trial for PerfTrial {
    fn run(&self, plan: &Plan, refusals: &mut Refusals) {
        if !self.has_rings() && !rings::smallest_fit(plan, &self.platform) {
            refusals.cgroup_sampling = Some(rings::shortage());
            return;
        }
        let Some(mut attempt) = self.start(plan, refusals) else { return };
        let moving = self.moving_sources(plan);
        // It goes by steps and not by the clock, which also runs while a busy host holds it up.
        let mut steps_left = longest_trial(plan).div_duration_f64(STEP) as u32;
        loop {
            attempt.read();
            let unscheduled = attempt.unscheduled();
            let mut standstills = attempt.standstills();
            standstills.retain(|source, _| !moving.contains(source));
            if unscheduled.is_empty() && !standstills.values().any(|it| it.is_still) {
                return;
            }
            if steps_left == 0 {
                for group in &unscheduled {
                    shrink(group, refusals);
                }
                if unscheduled.is_empty() {
                    refuse_still(&standstills, plan, refusals);
                }
                return;
            }
            steps_left -= 1;
            if standstills.values().any(|it| it.is_still && it.on_pmu.per_cpu) {
                attempt.load_time += self.load(attempt.loaded_cpu);
            } else {
                self.platform.clock.sleep(STEP);
            }
        }
    }
}

impl PerfTrial {
    /// Whether rings are in use, which may have taken all the memory that can be locked.
    fn has_rings(&self) -> bool {
        self.proven.iter().filter_map(Device::pmu_group).any(|group| group.ring_bytes.is_some())
    }

    /// Opens the groups and loads one CPU. It returns `None` if that has added a refusal already.
    fn start<'a>(&self, plan: &'a Plan, refusals: &mut Refusals) -> Option<Attempt<'a>> {
        let known = refusals.clone();
        let mut restarts_left = RESTARTS;
        loop {
            let loaded_cpu = sched_getcpu() as u32;
            let sets = self.open_sets(plan, loaded_cpu, refusals);
            if *refusals != known {
                return None;
            }
            let load_time = self.load(loaded_cpu);
            if !load_time.is_zero() || restarts_left == 0 {
                return Some(Attempt { sets, loaded_cpu, load_time });
            }
            restarts_left -= 1;
        }
    }

    /// Opens each set's groups. A set of which no group opens goes to `refusals` instead.
    fn open_sets<'a>(
        &self,
        plan: &'a Plan,
        here: u32,
        refusals: &mut Refusals,
    ) -> Vec<Vec<Tried<'a>>> {
        let with_rings = !self.has_rings();
        let mut sets = Vec::new();
        for alike in self.representatives(plan, here) {
            let first = alike[0];
            if first.on_pmu.events.is_empty() && !with_rings {
                continue;
            }
            let mut opened = Vec::new();
            let mut first_error = None;
            for planned in alike {
                match self.open(planned, with_rings) {
                    Ok(tried) => opened.push(tried),
                    Err(error) => _ = first_error.get_or_insert(error),
                }
            }
            match first_error.filter(|_| opened.is_empty()) {
                Some(error) => diagnose(first.group, &error, plan, &self.platform, refusals),
                None => sets.push(opened),
            }
        }
        sets
    }

    fn open<'a>(&self, planned: Planned<'a>, with_ring: bool) -> io::Result<Tried<'a>> {
        let PmuGroup { cpu, events, ring_bytes, .. } = planned.on_pmu;
        let ring_bytes = ring_bytes.filter(|_| with_ring).map(|it| RingScale::SMALLEST.apply(it));
        let mut opened = self.platform.counters.open(*cpu, events, ring_bytes)?;
        let mut reading = Reading::default();
        opened.read(&mut reading)?;
        Ok(Tried { planned, opened, reading })
    }

    /// The sets of like groups that need a trial. A per-CPU group is tried on two of a socket's
    /// CPUs, so that one CPU whose counters someone else has taken does not decide for the rest.
    fn representatives<'a>(&self, plan: &'a Plan, here: u32) -> Vec<Vec<Planned<'a>>> {
        let proven = self.proven.iter().filter_map(Device::pmu_group);
        let proven: BTreeSet<Shape> = proven.map(Shape::of).collect();
        let mut by_shape: BTreeMap<Shape, Vec<Planned>> = BTreeMap::new();
        for group in &plan.groups {
            let Some(on_pmu) = group.device.pmu_group() else { continue };
            if !proven.contains(&Shape::of(on_pmu)) {
                by_shape.entry(Shape::of(on_pmu)).or_default().push(Planned { group, on_pmu });
            }
        }
        let mut sets: Vec<Vec<Planned>> = by_shape.into_values().collect();
        for alike in &mut sets {
            alike.sort_by_key(|planned| (planned.on_pmu.cpu != here, Reverse(planned.on_pmu.cpu)));
            alike.truncate(2);
        }
        sets
    }

    /// Does floating-point work for one step. Returns how much of that surely ran on `cpu`.
    fn load(&self, cpu: u32) -> Duration {
        let clock = &self.platform.clock;
        let (started, started_on_clock) = (Instant::now(), clock.now());
        let mut has_stayed = true;
        while started.elapsed() < STEP {
            do_arithmetic();
            has_stayed &= sched_getcpu() as u32 == cpu;
        }
        // A simulated clock has not moved meanwhile.
        clock.sleep(STEP.saturating_sub(clock.since(started_on_clock)));
        if has_stayed { STEP } else { Duration::ZERO }
    }

    /// The sources with an uncore unit that is counting already. Another of their units may rightly
    /// stand still, such as a sleeping core's meter or a controller without memory.
    fn moving_sources<'a>(&self, plan: &'a Plan) -> BTreeSet<&'a SourceId> {
        let proven = self.proven.iter().filter_map(Device::pmu_group);
        let proven: BTreeSet<Shape> =
            proven.filter(|group| !group.per_cpu).map(Shape::of).collect();
        let mut moving = BTreeSet::new();
        for group in &plan.groups {
            if group.device.pmu_group().is_some_and(|on_pmu| proven.contains(&Shape::of(on_pmu))) {
                moving.extend(group.feeds.iter().map(|feed| &feed.source));
            }
        }
        moving
    }
}

/// Multiplies and adds in both precisions. The compiler can neither foresee nor drop any of it.
fn do_arithmetic() {
    for _ in 0..256 {
        black_box(black_box(1.5f64) * black_box(2.5) + 1.0);
        black_box(black_box(1.5f32) * black_box(2.5) + 1.0);
    }
}

/// What makes two groups alike, so that one's trial speaks for the other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'a> {
    pmu: &'a str,
    socket: u32,
    /// This is `None` for a group that every CPU has.
    cpu: Option<u32>,
    events: &'a [Encoding],
    ring_bytes: Option<usize>,
}

impl Shape<'_> {
    fn of(group: &PmuGroup) -> Shape<'_> {
        let PmuGroup { pmu, socket, cpu, per_cpu, events, ring_bytes, .. } = group;
        let cpu = (!per_cpu).then_some(*cpu);
        Shape { pmu, socket: *socket, cpu, events, ring_bytes: *ring_bytes }
    }
}

/// A time that is long enough for every group on the most crowded unit to have had its turn.
fn longest_trial(plan: &Plan) -> Duration {
    let groups: Vec<_> = plan.groups.iter().filter_map(|group| group.device.pmu_group()).collect();
    let units = groups.chunk_by(|a, b| a.pmu == b.pmu && a.cpu == b.cpu);
    let most_groups = units.map(|groups| groups.len()).max().unwrap_or(0);
    LONGEST_TRIAL.max(LONGEST_TURN * most_groups as u32)
}

impl<'a> Attempt<'a> {
    fn read(&mut self) {
        for tried in self.sets.iter_mut().flatten() {
            if tried.opened.read(&mut tried.reading).is_err() {
                tried.reading.running = 0;
            }
        }
    }

    /// One group of each set that has had no time on the counters.
    fn unscheduled(&self) -> Vec<&'a Group> {
        let mut groups = Vec::new();
        for alike in &self.sets {
            if alike.iter().all(|tried| tried.reading.running == 0) {
                groups.push(alike[0].planned.group);
            }
        }
        groups
    }

    /// Whether the loaded CPU has run the arithmetic, as far as its count of instructions tells.
    fn has_computed(&self) -> bool {
        for Tried { planned, reading, .. } in self.sets.iter().flatten() {
            for feed in &planned.group.feeds {
                if feed.series.family == Family::Instructions && feed.cpu == Some(self.loaded_cpu) {
                    return raw_counts(feed, reading) >= LOADED_CPU * reading.running as f64 / 1e9;
                }
            }
        }
        true
    }

    /// The sources that must have moved by now, each with whether it has not.
    fn standstills(&self) -> BTreeMap<&'a SourceId, Standstill<'a>> {
        let mut standstills = BTreeMap::new();
        let has_computed = self.has_computed();
        for Tried { planned, reading, .. } in self.sets.iter().flatten() {
            let Planned { group, on_pmu } = *planned;
            if reading.running == 0 || (on_pmu.per_cpu && on_pmu.cpu != self.loaded_cpu) {
                continue;
            }
            let mut least = 1.0;
            if on_pmu.per_cpu {
                let share = reading.running as f64 / reading.enabled as f64;
                least = SLOWEST_CPU * self.load_time.as_secs_f64() * share;
            }
            for feed in &group.feeds {
                let least = match &*feed.source.measurement {
                    // A hypervisor that filters an event lets none of its counts through.
                    FLOPS if has_computed => least.min(1.0),
                    measurement if NEVER_STILL.contains(&measurement) => least,
                    _ => continue,
                };
                let entry = standstills.entry(&feed.source);
                let standstill = entry.or_insert(Standstill { on_pmu, is_still: true });
                standstill.is_still &= raw_counts(feed, reading) < least;
            }
        }
        standstills
    }
}

/// The sum of the values that a feed uses, without their weights.
fn raw_counts(feed: &Feed, reading: &Reading) -> f64 {
    let mut sum = 0.0;
    for (input, _) in &feed.weights {
        if let Input::Value(index) = input {
            sum += reading.values.get(*index).copied().unwrap_or(0) as f64;
        }
    }
    sum
}

fn refuse_still(
    standstills: &BTreeMap<&SourceId, Standstill>,
    plan: &Plan,
    refusals: &mut Refusals,
) {
    for (&source, Standstill { on_pmu, is_still }) in standstills {
        if !is_still {
            continue;
        }
        if !on_pmu.per_cpu {
            refusals.sources.insert(source.clone(), Cause::not_counting());
            continue;
        }
        // Only cycles on a programmable counter can tell whether the whole PMU is dead.
        refusals.free_running_events |= *source.measurement == *FLOPS && on_pmu.mixes_pmus();
        // If nothing on a core PMU moves, its other events' zeros mean nothing either. And what
        // the one CPU that we could load has shown goes for every socket.
        let mut on_same_pmu = standstills.values().filter(|other| other.on_pmu.pmu == on_pmu.pmu);
        let is_pmu_dead = *source.measurement != *FLOPS && on_same_pmu.all(|other| other.is_still);
        for socket in plan.outcomes.iter().map(|outcome| outcome.socket) {
            if is_pmu_dead {
                refusals.pmus.insert((on_pmu.pmu.clone(), socket), Cause::not_counting());
            } else {
                let source = SourceId { socket, ..source.clone() };
                refusals.sources.insert(source, Cause::not_counting());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rustix::thread::{CpuSet, sched_setaffinity};

    use super::*;
    use crate::agent::survey_once;
    use crate::hardware::catalog::Catalog;
    use crate::hardware::host::Host;
    use crate::os::counters::Counters;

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
        let host = Host::read(&platform);
        let profile = Catalog::built_in().unwrap().select(&host.cpu);
        let cpus = crate::os::threads::allowed_cpus();
        platform.counters = Arc::new(Moving(platform.counters.clone(), *cpus.first().unwrap()));
        move_to(*cpus.last().unwrap());

        let plan = survey_once(&host, &profile, &config, &platform).unwrap();
        let cycles = plan.outcomes.iter().find(|it| &*it.measurement == "cycles").unwrap();
        assert_eq!(cycles.cause, Cause::not_counting());
    }

    /// Counts nothing for Zen's FLOP event, as under a hypervisor that filters it.
    struct Filtering(Arc<dyn Counters>);

    impl Counters for Filtering {
        fn open(
            &self,
            cpu: u32,
            events: &[Encoding],
            ring_bytes: Option<usize>,
        ) -> io::Result<Box<dyn counters::Group>> {
            let mut events = events.to_vec();
            for event in &mut events {
                if event.pmu_type == 4 && event.config[0] & 0xff == 0x03 {
                    event.config[0] |= 0xff;
                }
            }
            self.0.open(cpu, &events, ring_bytes)
        }
    }

    #[test]
    fn filtered_flop_events_are_refused_and_the_other_core_events_stay() {
        let (config, mut platform) = crate::testing::simulated("turin", "");
        platform.counters = Arc::new(Filtering(platform.counters.clone()));
        let host = Host::read(&platform);
        let profile = Catalog::built_in().unwrap().select(&host.cpu);
        let plan = survey_once(&host, &profile, &config, &platform).unwrap();
        for (measurement, cause) in [("flops", Cause::not_counting()), ("cycles", Cause::ok())] {
            for socket in [0, 1] {
                let outcome = plan.outcomes.iter().find(|it| it.is_for(measurement, socket));
                assert_eq!(outcome.unwrap().cause, cause);
            }
        }
    }

    #[test]
    fn a_silent_unit_that_is_tried_alone_does_not_void_its_working_siblings() {
        let machine = tempfile::NamedTempFile::new().unwrap();
        let text = "extends: [granite-ridge]\npmus: {amd_umc: {silent_units: '1'}}\n";
        std::fs::write(&machine, text).unwrap();
        let (config, platform) = crate::testing::simulated(machine.path().to_str().unwrap(), "");
        let host = Host::read(&platform);
        let profile = Catalog::built_in().unwrap().select(&host.cpu);
        let plan = survey_once(&host, &profile, &config, &platform).unwrap();

        let mut proven: Vec<Device> = plan.groups.iter().map(|it| it.device.clone()).collect();
        proven.retain(|device| device.pmu_group().is_none_or(|group| group.pmu != "amd_umc_1"));
        assert_eq!(proven.len() + 1, plan.groups.len());
        let mut refusals = Refusals::default();
        PerfTrial { platform, proven }.run(&plan, &mut refusals);
        assert_eq!(refusals, Refusals::default());
    }
}
