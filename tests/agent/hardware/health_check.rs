//! `probe` as a node's health check, and its advice in a virtual machine.

use crate::support::{Scratch, refusal, run, stdout};

#[test]
fn require_passes_when_all_that_it_names_works() {
    for (machine, names) in [
        ("granite-ridge", "flops,memory_io,package_energy"),
        ("granite-ridge", "FLOPs, memory_estimate"),
        // Its small cores have no FLOP event, which is no fault of this node.
        ("raptor-lake", "flops"),
    ] {
        assert!(stdout(&["probe", "--simulate", machine, "--require", names]).contains("STATUS"));
    }
}

#[test]
fn require_fails_with_what_is_missing_and_still_prints_the_report() {
    let scratch = Scratch::new();
    let one_dead_socket = "extends: [turin]\npmus: {amd_umc: {dead_units: 12-23}, amd_df: null}";
    for (machine, name, told) in [
        ("vermeer", "memory_io", "memory_io (unsupported on socket 0"),
        (&scratch.write("machine", one_dead_socket), "memory_io", "memory_io (starved on socket 1"),
        ("vermeer", "l2_cache", "l2_cache (opt_in"),
        ("vermeer", "memory_fills", "while workloads are followed"),
        ("vermeer", "gpu", "gpu (none was found)"),
    ] {
        let names = format!("flops,{name}");
        let output = run(&["probe", "--json", "--simulate", machine, "--require", &names]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(message.contains(told) && !message.contains("flops"), "{message}");
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap();
    }
}

#[test]
fn a_misspelt_name_is_refused_with_those_that_exist() {
    let message = refusal(&["probe", "--simulate", "turin", "--require", "flops,memory"]);
    assert!(message.contains("'memory'") && message.contains("memory_io"), "{message}");
}

#[test]
fn a_guest_is_told_to_load_no_module_and_bare_metal_is() {
    let scratch = Scratch::new();
    for cpu in ["vendor: AuthenticAMD", "vendor: GenuineIntel, family: 6, model: 0x8f"] {
        let guest = scratch.write("guest", format!("extends: [vm-without-pmu]\ncpu: {{{cpu}}}"));
        let report = stdout(&["probe", "--simulate", &guest]);
        assert!(report.contains("virtual PMU") && !report.contains("modprobe"), "{report}");
    }
    assert!(stdout(&["probe", "--simulate", "strix-halo"]).contains("modprobe amd-uncore"));
}

#[test]
fn an_arm_guest_is_known_by_its_firmware() {
    let scratch = Scratch::new();
    for (vendor, product, is_guest) in [
        ("Amazon EC2", "c8g.large", true),
        ("Amazon EC2", "c8g.metal-24xl", false),
        ("Microsoft Corporation", "Virtual Machine", true),
        ("Supermicro", "Super Server", false),
    ] {
        let machine = format!(
            "extends: [cobalt]\ncpu: {{midr: 0x410fd4f0}}\nfiles:\n  \
             /sys/class/dmi/id/sys_vendor: {vendor}\n  /sys/class/dmi/id/product_name: {product}"
        );
        let report = stdout(&["probe", "--simulate", &scratch.write("machine", machine)]);
        assert_eq!(report.contains("modprobe"), !is_guest, "{product}: {report}");
    }
}
