//! Powercap and resctrl, as real files that the test advances by hand.

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::Signal;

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

fn until_status(agent: &Agent, measurement: &str, reason: &str) {
    let labels = [("measurement", measurement), ("reason", reason)];
    eventually(reason, || agent.scrape().sum("hwc_measurement_status", &labels));
}

#[test]
fn an_unavailable_monitor_costs_only_its_own_bytes_and_only_meanwhile() {
    let sysfs = sysfs();
    let set = |group: &str, bytes: &str| {
        sysfs.write(&format!("fs/resctrl/{group}/mon_data/mon_L3_00/mbm_total_bytes"), bytes)
    };
    set(".", "5000\n");
    set("batch", "Unavailable\n");
    let agent = start(&sysfs, "memory_estimate");
    let family = "hwc_memory_estimated_io_bytes_total";
    until_status(&agent, "memory_estimate", "not_counting");
    set(".", "6000\n");
    assert_eq!(next_total(&agent, family, 0.0), 1000.0);

    set("batch", "70000\n");
    let labels = [("measurement", "memory_estimate"), ("reason", "not_counting")];
    let mut bytes = 6000;
    eventually("the monitor to return", || {
        // The machine's traffic never stops.
        bytes += 1;
        set(".", &format!("{bytes}\n"));
        agent.scrape().sum("hwc_measurement_status", &labels).is_none().then_some(())
    });
    set("batch", "70200\n");
    let expected = f64::from(bytes - 5000 + 200);
    eventually("its bytes", || (agent.scrape().sum(family, &[]) == Some(expected)).then_some(()));
}

/// Every read of the file then blocks, as with a hung driver.
fn hang(sysfs: &Scratch, file: &str) {
    mknodat(CWD, sysfs.path("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    std::fs::rename(sysfs.path("fifo"), sysfs.path(file)).unwrap();
}

#[test]
fn files_that_block_stall_no_other_meter_no_reload_and_no_shutdown() {
    let sysfs = sysfs();
    for (zone, name) in [("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "dram")] {
        sysfs.write(&format!("class/powercap/{zone}/name"), name);
        sysfs.write(&format!("class/powercap/{zone}/energy_uj"), "0\n");
    }
    let mut agent = start(&sysfs, "package_energy");
    hang(&sysfs, "class/powercap/intel-rapl:0:0/energy_uj");
    hang(&sysfs, "devices/system/cpu/cpu0/topology/physical_package_id");
    hang(&sysfs, "devices/system/cpu/online");
    until_status(&agent, "dram_energy", "failed");
    agent.signal(Signal::HUP);
    eventually("the reload", || agent.log().contains("reloaded").then_some(()));

    let mut microjoules = 0;
    eventually("the package's energy", || {
        microjoules += 1_000_000;
        sysfs.write("class/powercap/intel-rapl:0/energy_uj", format!("{microjoules}\n"));
        agent.scrape().sum("hwc_energy_joules_total", &[]).filter(|joules| *joules > 0.0)
    });
    agent.signal(Signal::TERM);
    assert!(eventually("the agent to end", || agent.process.try_wait().unwrap()).success());
}

#[test]
fn throttle_time_counts_each_core_and_package_once_and_limits_are_in_watts() {
    let sysfs = sysfs();
    sysfs.write("devices/system/cpu/online", "0-1\n");
    let set = |milliseconds: u64| {
        for cpu in ["cpu0", "cpu1"] {
            for (file, text) in [
                ("topology/physical_package_id", "0".to_owned()),
                ("topology/thread_siblings_list", "0-1".to_owned()),
                ("thermal_throttle/core_throttle_total_time_ms", milliseconds.to_string()),
                ("thermal_throttle/package_throttle_total_time_ms", (2 * milliseconds).to_string()),
            ] {
                sysfs.write(&format!("devices/system/cpu/{cpu}/{file}"), text);
            }
        }
    };
    set(4000);
    for (file, text) in [
        ("name", "package-0"),
        ("energy_uj", "0"),
        ("constraint_0_name", "long_term"),
        ("constraint_0_power_limit_uw", "205000000"),
        ("constraint_1_name", "short_term"),
        ("constraint_1_power_limit_uw", "0"),
    ] {
        sysfs.write(&format!("class/powercap/intel-rapl:0/{file}"), format!("{text}\n"));
    }
    let config = sysfs.write("config.yaml", "sampling: {interval: 200ms}");
    let agent = Agent::start(&["--path.sysfs", &sysfs.path(""), "--config", &config]);
    let limit = [("socket", "0"), ("domain", "package"), ("constraint", "long_term")];
    for labels in [&limit[..], &[]] {
        assert_eq!(agent.scrape().sum("hwc_power_limit_watts", labels), Some(205.0));
    }

    set(5500);
    for (scope, seconds) in [("core", 1.5), ("package", 3.0)] {
        let total = || agent.scrape().sum("hwc_cpu_throttled_seconds_total", &[("scope", scope)]);
        assert_eq!(eventually(scope, || total().filter(|total| *total > 0.0)), seconds);
    }
}
