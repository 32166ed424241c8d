//! `verify` where nothing can be proven. Its unit tests give it counters that see the kernels.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{command, run};

const NOT_MEASURABLE: Option<i32> = Some(4);

/// A `verify` command that runs on one of this machine's CPUs, under a sysfs that has no PMU.
pub fn verify_without_pmus(sysfs: &TempDir) -> Command {
    let cpus = sysfs.path().join("devices/system/cpu");
    let cpu = rustix::thread::sched_getcpu();
    fs::create_dir_all(cpus.join(format!("cpu{cpu}/topology"))).unwrap();
    fs::write(cpus.join("online"), cpu.to_string()).unwrap();
    fs::write(cpus.join(format!("cpu{cpu}/topology/physical_package_id")), "0").unwrap();
    let mut command = command();
    command.arg("verify").arg("--path.sysfs").arg(sysfs.path());
    // The default state folder may be that of a real agent, which would be paused.
    command.env("HWC_STATE_DIR", sysfs.path().join("state"));
    command
}

#[test]
fn a_machine_without_counters_does_not_pass() {
    let sysfs = TempDir::new().unwrap();
    let output = verify_without_pmus(&sysfs).output().unwrap();
    assert_eq!(output.status.code(), NOT_MEASURABLE);
    let table = String::from_utf8(output.stdout).unwrap();
    for kernel in ["fp64 scalar", "fp32 128-bit", "streaming read", "streaming write"] {
        let row = table.lines().find(|line| line.contains(kernel)).unwrap();
        assert!(row.contains("not measurable here"), "{row}");
    }
    assert!(table.contains(" GFLOP/s\n") && table.contains(" GB/s\n"), "{table}");
    assert!(!table.contains("passed"), "{table}");
    assert!(String::from_utf8(output.stderr).unwrap().contains("[1/"));
}

#[test]
fn json_has_no_figure_that_was_not_measured_and_no_state_is_written() {
    let sysfs = TempDir::new().unwrap();
    let state = sysfs.path().join("state");
    let mut verify = verify_without_pmus(&sysfs);
    let output = verify.args(["--json", "--workloads=slurm", "--state-dir"]).arg(&state).output();
    let lines = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(lines.lines().count() >= 7);
    for finding in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert_eq!(finding["result"], "not_measurable");
        assert!(finding["measured"].is_null() && finding["error"].is_null());
    }
    assert!(!state.exists());
}

#[test]
fn a_closed_pipe_does_not_pass() {
    let sysfs = TempDir::new().unwrap();
    let (_, closed) = std::io::pipe().unwrap();
    let output = verify_without_pmus(&sysfs).stdout(closed).output().unwrap();
    assert_eq!(output.status.code(), NOT_MEASURABLE);
}

#[test]
fn neither_a_simulated_machine_nor_an_empty_sysfs_passes() {
    let empty = TempDir::new().unwrap();
    for flag in [["--simulate", "genoa"], ["--path.sysfs", empty.path().to_str().unwrap()]] {
        let output = run(&[&["verify"], &flag[..]].concat());
        assert_eq!(output.status.code(), NOT_MEASURABLE);
        assert!(String::from_utf8(output.stdout).unwrap().contains("not measurable here"));
    }
}
