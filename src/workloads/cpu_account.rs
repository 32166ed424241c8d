//! The kernel's own account of the CPU time of a workload that may have several cgroups.

use std::collections::HashMap;

use super::Cgroups;
use super::cgroups::MOUNT;
use crate::model::record::CgroupFolder;

/// The last reading of each of a workload's folders, those that have gone included.
#[derive(Clone, Default)]
pub struct CpuAccount {
    seconds: HashMap<CgroupFolder, f64>,
}

impl CpuAccount {
    /// Reads the folders, and returns the total so far unless none of them could be read. Folders
    /// in one hierarchy add up, as those of an LSF job's tasks do. Two hierarchies count the same time.
    pub fn read(&mut self, cgroups: &Cgroups, folders: &[CgroupFolder]) -> Option<f64> {
        let mut was_read = false;
        for folder in folders {
            if let Some(seconds) = cgroups.cpu_seconds(&folder.path) {
                self.seconds.insert(folder.clone(), seconds);
                was_read = true;
            }
        }
        let mut by_top_folder: HashMap<Option<&str>, f64> = HashMap::new();
        for (folder, seconds) in &self.seconds {
            let top = folder.path.trim_start_matches(MOUNT).split('/').nth(1);
            *by_top_folder.entry(top).or_default() += seconds;
        }
        by_top_folder.into_values().reduce(f64::max).filter(|_| was_read)
    }
}
