//! Powercap and resctrl, as real files that the test advances by hand.

use super::Scratch;
use crate::support::{Agent, eventually};

const RANGE: u64 = 262_143_328_850;

/// One CPU, with no PMU.
fn sysfs() -> Scratch {
    let sysfs = Scratch::new();
    sysfs.write("devices/system/cpu/online", "0\n");
    sysfs.write("devices/system/cpu/cpu0/topology/physical_package_id", "0\n");
    sysfs.write("devices/system/cpu/cpu0/cache/index3/id", "0\n");
    sysfs
}

/// Waits for a measurement's first reading, against which all later ones count.
fn start(sysfs: &Scratch, measurement: &str) -> Agent {
    let agent = Agent::start(&["--path.sysfs", &sysfs.path("")]);
    let counted = [("measurement", measurement), ("state", "counted")];
    let seconds = || agent.scrape().sum("hwc_coverage_seconds_total", &counted);
    eventually("a first reading", || seconds().filter(|seconds| *seconds > 0.0));
    agent
}

/// The total, once it is no longer `before`.
fn next_total(agent: &Agent, family: &str, before: f64) -> f64 {
    let total = || agent.scrape().sum(family, &[]);
    eventually("the total to move", || total().filter(|total| *total != before))
}

#[test]
fn package_energy_wraps_at_its_own_range_and_ignores_twins_and_psys() {
    let sysfs = sysfs();
    let zones = [
        ("intel-rapl:0", "psys"),
        ("intel-rapl:1", "package-0"),
        ("intel-rapl:1:0", "core"),
        ("intel-rapl-mmio:0", "package-0"),
    ];
    // The package comes last, so that any other zone that counted would show with it.
    let set = |microjoules: u64| {
        for index in [0, 2, 3, 1] {
            let path = format!("class/powercap/{}/energy_uj", zones[index].0);
            sysfs.write(&path, format!("{microjoules}\n"));
        }
    };
    for (folder, name) in zones {
        sysfs.write(&format!("class/powercap/{folder}/name"), format!("{name}\n"));
        sysfs.write(&format!("class/powercap/{folder}/max_energy_range_uj"), format!("{RANGE}\n"));
    }
    set(RANGE - 15_000_000);
    let agent = start(&sysfs, "package_energy");

    set(RANGE - 5_000_000);
    let before = next_total(&agent, "hwc_energy_joules_total", 0.0);
    assert!((before - 10.0).abs() < 1e-3, "{before}");
    set(7_000_000);
    let after = next_total(&agent, "hwc_energy_joules_total", before);
    assert!((after - 22.0).abs() < 1e-3, "{after}");
}

#[test]
fn resctrl_is_an_estimate_that_adds_control_groups_but_not_their_parts() {
    let sysfs = sysfs();
    let set = |folder: &str, bytes: &str| {
        sysfs.write(&format!("fs/resctrl/{folder}/mbm_total_bytes"), format!("{bytes}\n"))
    };
    let (root, group) = ("mon_data/mon_L3_00", "batch/mon_data/mon_L3_00");
    let parts = ["mon_data/mon_L3_00/mon_sub_L3_00", "mon_groups/job/mon_data/mon_L3_00"];
    for folder in [root, group, parts[0], parts[1]] {
        set(folder, "5000");
    }
    let agent = start(&sysfs, "memory_estimate");
    let family = "hwc_memory_estimated_io_bytes_total";

    for folder in [parts[0], parts[1], root] {
        set(folder, "6000");
    }
    assert_eq!(next_total(&agent, family, 0.0), 1000.0);
    set(group, "5200");
    assert_eq!(next_total(&agent, family, 1000.0), 1200.0);
    assert_eq!(agent.scrape().sum("hwc_memory_io_bytes_total", &[]), None);
}
