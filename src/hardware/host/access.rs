//! What to run when the kernel denies this process its counters.

use rustix::thread::CapabilitySet;

use crate::os::files::Files;

/// The kernel's default for `kernel.perf_event_paranoid`, and the highest that mainline knows.
const DEFAULT_PARANOID: i32 = 2;

/// Says how to let this process count, given its capabilities and `kernel.perf_event_paranoid`.
pub fn remedy(files: &dyn Files) -> String {
    let paranoid = files.value("/proc/sys/kernel/perf_event_paranoid").unwrap_or(DEFAULT_PARANOID);
    let held = match rustix::thread::capabilities(None) {
        Ok(capabilities) => capabilities.effective,
        Err(_) => CapabilitySet::empty(),
    };
    let program = std::env::current_exe().unwrap_or_else(|_| "hwc-exporter".into());
    let program = program.to_string_lossy();
    advise(paranoid, held, &shlex::try_quote(&program).unwrap_or_default())
}

/// Words the remedy. `program` is this program's path, quoted for a shell.
fn advise(paranoid: i32, held: CapabilitySet, program: &str) -> String {
    // Higher levels are a patch of Debian's and Ubuntu's that predates CAP_PERFMON.
    let patched = paranoid > DEFAULT_PARANOID;
    let entitled = paranoid <= 0
        || held.contains(CapabilitySet::SYS_ADMIN)
        || (held.contains(CapabilitySet::PERFMON) && !patched);
    if entitled {
        "this process has the privilege, so a seccomp filter, security module or user namespace \
         is in the way: allow perf_event_open (systemd: SystemCallFilter=perf_event_open; Podman: \
         run as root with --cap-add SYS_ADMIN)"
            .to_owned()
    } else if patched {
        format!(
            "kernel.perf_event_paranoid={paranoid} refuses even CAP_PERFMON: run \
             `sudo setcap cap_sys_admin+ep {program}`, or `sudo sysctl kernel.perf_event_paranoid=2` \
             and `sudo setcap cap_perfmon+ep {program}`, then restart; a container needs uid 0 and \
             CAP_SYS_ADMIN"
        )
    } else {
        format!(
            "kernel.perf_event_paranoid={paranoid} needs CAP_PERFMON: run \
             `sudo setcap cap_perfmon+ep {program}`, then restart; a container needs uid 0 and \
             CAP_PERFMON"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_fits_the_paranoid_level_and_what_is_held() {
        let (none, perfmon) = (CapabilitySet::empty(), CapabilitySet::PERFMON);
        assert!(advise(2, none, "x").contains("`sudo setcap cap_perfmon+ep x`"));
        assert!(!advise(2, none, "x").contains("sys_admin"));
        assert!(advise(3, perfmon, "x").contains("`sudo setcap cap_sys_admin+ep x`"));
        assert!(advise(2, perfmon, "x").contains("seccomp"));
        assert!(advise(3, CapabilitySet::SYS_ADMIN, "x").contains("seccomp"));
    }
}
