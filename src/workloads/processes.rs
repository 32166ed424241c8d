//! Whether a cgroup still has processes.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::Cgroups;

/// The kernel gives the first PID namespace this inode on every machine.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// A tree of cgroup v1 with more folders than this is not searched to its end.
const MAX_FOLDERS: usize = 4096;

/// Whether there is a process in a cgroup or below it, or `None` if that cannot be told.
///
/// Cgroup v1 hides the processes of other PID namespaces. `has_shown_some` says that this
/// workload's are not among those.
pub fn has_processes(cgroups: &Cgroups, path: &str, has_shown_some: bool) -> Option<bool> {
    if let Ok(events) = cgroups.files.read(&format!("{path}/cgroup.events")) {
        return Some(!events.lines().any(|line| line == "populated 0"));
    }
    let mut waiting = vec![path.to_owned()];
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = waiting.pop() else {
            return (has_shown_some || sees_every_process()).then_some(false);
        };
        if !cgroups.files.read(&format!("{folder}/cgroup.procs")).ok()?.trim().is_empty() {
            return Some(true);
        }
        waiting.extend(cgroups.list(&folder).ok().filter(|it| !it.has_unnamed)?.children);
    }
    None
}

fn sees_every_process() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|found| found.ino() == FIRST_PID_NAMESPACE)
}
