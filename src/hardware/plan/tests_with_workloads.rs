//! What following workloads changes in the plan, on every built-in machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use super::{Plan, Refusals, Request};
use crate::config::{Config, yaml};
use crate::hardware::catalog::Catalog;
use crate::hardware::host::Host;
use crate::model::measurement::{MEASUREMENTS, MEMORY_FILLS};
use crate::os::clock::Clock;
use crate::os::counters::Reading;
use crate::os::platform::Platform;

const WORKLOADS: &str = "workloads: {kinds: [slurm]}";
const WORKLOADS_AND_SPLIT: &str =
    "{workloads: {kinds: [slurm]}, measurements: {enable: [flops_by_precision]}}";

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::built_in().unwrap());

/// The plan for one simulated machine under one config.
struct Planned {
    platform: Platform,
    host: Host,
    plan: Plan,
    profile_has_fills: bool,
}

impl Planned {
    fn new(machine: &str, watchdog: bool, config: &str) -> Planned {
        let config: Config = yaml::parse(config).unwrap();
        let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
        fs::write(&file, format!("{{extends: [{machine}], nmi_watchdog: {watchdog}}}")).unwrap();
        let path = file.path().to_str().unwrap();
        let platform = crate::simulate::platform(path, &config, Clock::simulated()).unwrap();
        let host = Host::read(&platform);
        let profile = CATALOG.select(&host.cpu);
        let request = Request {
            host: &host,
            profile: &profile,
            config: &config,
            paused: false,
            descriptors: usize::MAX,
        };
        let plan = Plan::new(request, &Refusals::default());
        let profile_has_fills = !profile.sources(MEMORY_FILLS).is_empty();
        Planned { platform, host, plan, profile_has_fills }
    }

    fn core_pmu_multiplexes(&self) -> bool {
        let mut multiplexed = BTreeSet::new();
        for group in self.plan.groups.iter().filter(|group| group.multiplexed) {
            multiplexed.extend(group.device.pmu_group().map(|device| &device.pmu));
        }
        self.host.pmus.iter().any(|pmu| pmu.is_core() && multiplexed.contains(&pmu.name))
    }

    /// Opens all groups together, and returns the share of a second that each then runs, by its
    /// place in the plan. Groups that the machine refuses are left out.
    fn running_shares(&self) -> BTreeMap<usize, f64> {
        let mut opened = Vec::new();
        for (index, group) in self.plan.groups.iter().enumerate() {
            if let Some(device) = group.device.pmu_group()
                && let Ok(counters) = self.platform.counters.open(device.cpu, &device.events, None)
            {
                opened.push((index, counters));
            }
        }
        self.platform.clock.sleep(Duration::from_secs(1));
        let mut shares = BTreeMap::new();
        for (index, mut counters) in opened {
            let mut reading = Reading::default();
            counters.read(&mut reading).unwrap();
            shares.insert(index, reading.running as f64 / reading.enabled as f64);
        }
        shares
    }
}

/// Every built-in machine's name, once with the NMI watchdog on and once with it off.
fn every_machine() -> Vec<(String, bool)> {
    let mut machines = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/machines")).unwrap() {
        if let Some(name) = entry.unwrap().file_name().to_str().unwrap().strip_suffix(".yaml") {
            machines.extend([(name.to_owned(), true), (name.to_owned(), false)]);
        }
    }
    assert!(!machines.is_empty());
    machines
}

#[test]
fn the_core_pmu_multiplexes_only_where_flops_cannot_fit() {
    for (machine, watchdog) in every_machine() {
        // A Skylake thread has four counters. Servers need five for FLOPs, and clients four.
        let flops_cannot_fit = machine == "cascade-lake" || (machine == "coffee-lake" && watchdog);
        let planned = Planned::new(&machine, watchdog, WORKLOADS);
        assert_eq!(planned.core_pmu_multiplexes(), flops_cannot_fit, "{machine} {watchdog}");
    }
}

#[test]
fn fills_are_planned_wherever_they_fit_beside_plain_flops() {
    for (machine, watchdog) in every_machine() {
        let planned = Planned::new(&machine, watchdog, WORKLOADS);
        // Zen 2 has at most two counters left for three events, and FLOPs fill a Skylake client's.
        let no_room = ["rome", "matisse"].contains(&machine.as_str())
            || (machine == "coffee-lake" && !watchdog);
        let expected = planned.profile_has_fills && planned.plan.measures("cycles", 0) && !no_room;
        assert_eq!(planned.plan.measures(MEMORY_FILLS, 0), expected, "{machine} {watchdog}");

        let without_workloads = Planned::new(&machine, watchdog, "{}");
        assert!(!without_workloads.plan.measures(MEMORY_FILLS, 0), "{machine} {watchdog}");
        assert_eq!(
            planned.plan.measures("flops", 0),
            without_workloads.plan.measures("flops", 0),
            "{machine}"
        );
    }
}

#[test]
fn a_group_is_marked_multiplexed_exactly_when_the_machine_makes_it_take_turns() {
    let names: Vec<&str> = MEASUREMENTS.iter().map(|measurement| measurement.name).collect();
    let enable_all = WORKLOADS_AND_SPLIT.replace("flops_by_precision", &names.join(","));
    for (machine, watchdog) in every_machine() {
        for config in [WORKLOADS, WORKLOADS_AND_SPLIT, &enable_all] {
            let planned = Planned::new(&machine, watchdog, config);
            for (index, share) in planned.running_shares() {
                let group = &planned.plan.groups[index];
                // A group that never runs is on a broken unit, which only a trial can find.
                if share > 0.0 {
                    let device = &group.device;
                    assert_eq!(group.multiplexed, share < 0.999, "{machine} {watchdog} {device:?}");
                }
            }
        }
    }
}

#[test]
fn fills_displace_the_precision_split_unless_it_is_enabled() {
    let no_fills = "{workloads: {kinds: [slurm]}, measurements: {disable: [memory_fills]}}";
    for machine in ["sapphire-rapids", "granite-rapids", "ice-lake"] {
        let planned = Planned::new(machine, false, WORKLOADS);
        assert_eq!(planned.plan.precisions(), ["mixed"], "{machine}");
        for config in ["{}", WORKLOADS_AND_SPLIT, no_fills] {
            let planned = Planned::new(machine, false, config);
            assert_eq!(planned.plan.precisions(), ["fp32", "fp64"], "{machine} {config}");
            assert!(!planned.plan.measures(MEMORY_FILLS, 0) && !planned.core_pmu_multiplexes());
        }
    }
}

#[test]
fn the_precision_split_stays_where_it_costs_no_fills() {
    // Six events and the fills fit on a P-core, and Zen 1 has no event for fills.
    for machine in ["raptor-lake", "meteor-lake", "picasso"] {
        assert_eq!(Planned::new(machine, false, WORKLOADS).plan.precisions(), ["fp32", "fp64"]);
    }
}

#[test]
fn fills_that_take_turns_add_no_group_to_the_rotation() {
    for (machine, watchdog) in
        [("cascade-lake", true), ("cascade-lake", false), ("coffee-lake", true)]
    {
        let with_fills = Planned::new(machine, watchdog, WORKLOADS);
        assert!(with_fills.plan.measures(MEMORY_FILLS, 0));
        assert_eq!(
            with_fills.plan.on("cpu", 0).len(),
            Planned::new(machine, watchdog, "{}").plan.on("cpu", 0).len()
        );
    }
}
