//! How much RAM a workload has used at most, and how much it may use.

use super::Cgroups;
use super::cgroups::MOUNT;

/// Cgroup v1 shows the lack of a limit as a number near the largest.
const NO_LIMIT: u64 = 1 << 62;

/// What the memory controller has shown of one workload.
#[derive(Clone, Copy, Default)]
pub struct Ram {
    pub peak_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    /// The peak that an earlier job left in the same cgroup. Only a higher one is this job's.
    pub inherited_peak_bytes: Option<u64>,
}

impl Ram {
    /// Reads the cgroup's peak, and its limit too if that is asked for or the peak has risen. Most
    /// workloads settle, and then cost one read.
    pub fn read(&mut self, cgroups: &Cgroups, path: &str, with_limit: bool) {
        let peak = bytes(cgroups, path, "memory.peak", "memory.max_usage_in_bytes");
        let has_risen = peak > self.peak_bytes.max(self.inherited_peak_bytes);
        if has_risen {
            self.peak_bytes = peak;
        }
        if (with_limit || has_risen)
            && let Some(limit) = bytes(cgroups, path, "memory.max", "memory.limit_in_bytes")
        {
            self.limit_bytes = (limit < NO_LIMIT).then_some(limit);
        }
    }
}

/// The number in one of the memory controller's files. On cgroup v1 that is in a hierarchy of its
/// own, under the same path.
fn bytes(cgroups: &Cgroups, path: &str, v2_file: &str, v1_file: &str) -> Option<u64> {
    if let Ok(text) = cgroups.files.read(&format!("{path}/{v2_file}")) {
        return if text.trim() == "max" { Some(NO_LIMIT) } else { text.trim().parse().ok() };
    }
    let (_hierarchy, within) = path.strip_prefix(MOUNT)?.strip_prefix('/')?.split_once('/')?;
    cgroups.files.value(&format!("{MOUNT}/memory/{within}/{v1_file}"))
}
