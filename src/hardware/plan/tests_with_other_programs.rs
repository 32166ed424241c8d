//! The core counters that a plan leaves to users' own tools.

use super::tests::Case;
use super::{Plan, SourceId};
use crate::model::{Cause, Family};

/// A case with workloads, and with these further keys under `measurements`.
fn with_workloads(machine: &str, watchdog: bool, measurements: &str) -> Case {
    let config = format!("{{workloads: {{kinds: [slurm]}}, measurements: {{{measurements}}}}}");
    Case::new(machine, &config)
        .with_file("/proc/sys/kernel/nmi_watchdog", Some(if watchdog { "1" } else { "0" }))
}

/// The number of events that one CPU's fills add up.
fn fill_events(plan: &Plan) -> usize {
    let mut feeds = plan.groups.iter().flat_map(|group| &group.feeds);
    let fills = feeds.find(|feed| feed.series.family == Family::MemoryFills);
    fills.map_or(0, |feed| feed.weights.len())
}

#[test]
fn aperf_and_irperf_free_two_counters_and_no_other_measurement_takes_them() {
    for machine in ["rome", "matisse", "milan", "genoa", "turin", "granite-ridge"] {
        let with = Case::new(machine, "").plan();
        let without = Case::new(machine, "").without_aperf_and_irperf().plan();
        assert_eq!((with.free_counters, without.free_counters), (Some(2), Some(0)), "{machine}");
        assert_eq!(with.outcomes.len(), without.outcomes.len());
        for (with, without) in with.outcomes.iter().zip(&without.outcomes) {
            assert_eq!((&with.source, with.cause.reason), (&without.source, without.cause.reason));
        }
    }
}

#[test]
fn cycles_and_instructions_stay_in_the_group_that_samples() {
    for machine in ["naples", "rome", "milan", "genoa", "turin", "venice", "dhyana", "broadwell"] {
        for settings in ["", "spare_counters: 2"] {
            let plan = with_workloads(machine, true, settings).plan();
            for group in &plan.groups {
                let mut families = group.feeds.iter().map(|feed| feed.series.family);
                if families.any(|family| [Family::Cycles, Family::Instructions].contains(&family)) {
                    assert!(group.device.pmu_group().unwrap().ring_bytes.is_some(), "{machine}");
                }
            }
            assert!(plan.measures("cycles", 0) && plan.measures("instructions", 0));
        }
    }
}

#[test]
fn an_irperf_that_does_not_work_gives_way_to_a_counter() {
    let mut case = Case::new("granite-ridge", "");
    let irperf = SourceId { measurement: "instructions".into(), socket: 0, rank: 0 };
    case.refusals.sources.insert(irperf, Cause::not_counting());
    let plan = case.plan();
    assert_eq!((plan.status("instructions"), plan.free_counters), (vec!["cpu ok".into()], Some(1)));
}

#[test]
fn zen_3_and_4_count_the_prefetchers_lines_before_optional_events() {
    for machine in ["milan", "genoa"] {
        let plan = with_workloads(machine, false, "").plan();
        assert_eq!((fill_events(&plan), plan.free_counters), (2, Some(2)));
        assert_eq!(plan.status("branch_misses"), ["cpu opt_in"]);

        let plan = with_workloads(machine, false, "enable: [branch_misses]").plan();
        assert_eq!((fill_events(&plan), plan.free_counters), (2, Some(1)));
        assert_eq!(plan.status("branch_misses"), ["cpu ok"]);

        let plan = with_workloads(machine, true, "").without_aperf_and_irperf().plan();
        assert_eq!((fill_events(&plan), plan.on("cpu", 0).len()), (1, 1));
    }
}

#[test]
fn spare_counters_cost_optional_events_then_fills_and_never_flops() {
    // Of six counters, FLOPs take two. Each row has the spare counters, then the fills' events.
    for (spare, fills, free) in [(0, 2, 2), (3, 1, 3), (4, 0, 4), (5, 0, 4), (255, 0, 4)] {
        let plan = with_workloads("genoa", false, &format!("spare_counters: {spare}")).plan();
        assert_eq!((fill_events(&plan), plan.free_counters), (fills, Some(free)), "{spare}");
        assert_eq!(plan.status("flops"), ["cpu ok"]);
        assert_eq!(plan.status("l3_cache"), ["amd_l3 ok"]);
    }
    // Of eight, FLOPs take five. The L3's requests add one to the fills, and branch misses another.
    for (spare, fills, l3, branches) in [
        (0, "cpu ok", "cpu ok", "cpu ok"),
        (1, "cpu ok", "cpu ok", "cpu disabled"),
        (2, "cpu ok", "cpu disabled", "cpu disabled"),
        (3, "cpu disabled", "cpu disabled", "cpu disabled"),
    ] {
        let settings = format!("spare_counters: {spare}");
        let plan = with_workloads("sapphire-rapids", false, &settings).plan();
        let found = ["memory_fills", "l3_cache", "branch_misses"].map(|name| plan.status(name));
        assert_eq!(found, [[fills], [l3], [branches]], "{spare}");
        assert_eq!(plan.free_counters, Some(spare));
        assert_eq!(plan.status("topdown"), ["cpu ok"]);
    }
}

#[test]
fn spare_counters_outrank_the_precision_split_and_whatever_is_enabled() {
    let config = "
        measurements: {spare_counters: 2, enable: [flops_by_precision, topdown]}
        events: ['cpu/event=0xc2,name=a/']";
    let plan = Case::new("granite-ridge", config).plan();
    assert_eq!((plan.precisions(), plan.free_counters), (vec!["mixed"], Some(2)));
    assert_eq!([plan.status("topdown"), plan.status("cpu/a/")], [["cpu disabled"]; 2]);
}

#[test]
fn fills_stay_where_dropping_them_would_free_nothing() {
    let plan = with_workloads("cascade-lake", true, "spare_counters: 2").plan();
    assert_eq!((fill_events(&plan), plan.free_counters), (1, Some(0)));
}

#[test]
fn counters_that_another_program_holds_are_among_the_spare_ones() {
    let mut case = with_workloads("turin", true, "spare_counters: 2");
    case.refusals.free_counters.insert(("cpu".into(), 0), 3);
    assert_eq!(case.plan().status("memory_fills"), ["cpu ok"]);
}
