//! Reading cgroup folders, real or replayed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use super::layout::is_number;
use crate::model::cpu_list::CpuList;
use crate::os::files::Files;

const MOUNT: &str = "/sys/fs/cgroup";

#[derive(Clone)]
pub struct Cgroups(pub Arc<dyn Files>);

pub struct Hierarchy {
    pub root: String,
    /// Perf's samples name the cgroups of this one.
    pub sampled: bool,
}

pub struct Folder {
    pub inode: u64,
    /// Nobody but root can make a cgroup in it.
    pub roots_alone: bool,
    /// No earlier than its creation, which the kernel does not keep.
    pub modified: Option<SystemTime>,
}

impl Cgroups {
    pub fn hierarchies(&self) -> Vec<Hierarchy> {
        let names = self.0.list(MOUNT);
        let has = |name: &str| names.iter().any(|listed| listed == name);
        let sampled = if has("perf_event") { "perf_event" } else { "unified" };
        let units = if has("unified") { "unified" } else { "systemd" };
        let mounted: Vec<Hierarchy> = ["perf_event", units, "freezer", "cpuset", "cpuacct"]
            .into_iter()
            .filter(|name| has(name) && !has("cgroup.procs"))
            .map(|name| Hierarchy { root: format!("{MOUNT}/{name}"), sampled: name == sampled })
            .collect();
        if !mounted.is_empty() {
            return mounted;
        }
        // Only version 1 has `tasks`, and only its mount's name shows its controller.
        let place = self.0.locate(MOUNT).unwrap_or_default();
        let sampled = !has("tasks") || place.iter().any(|part| part == "perf_event");
        vec![Hierarchy { root: MOUNT.into(), sampled }]
    }

    pub fn folder(&self, path: &str) -> Option<Folder> {
        let Some(place) = self.0.locate(path) else {
            // A replay has no inodes or owners, so it gives them as files.
            let inode = self.0.value(&format!("{path}/cgroup.id"))?;
            let roots_alone = self.0.value(&format!("{path}/cgroup.uid")).unwrap_or(0) == 0;
            return Some(Folder { inode, roots_alone, modified: None });
        };
        let found = fs::metadata(place).ok().filter(fs::Metadata::is_dir)?;
        let others_write = if found.gid() == 0 { 0o002 } else { 0o022 };
        Some(Folder {
            inode: found.ino(),
            roots_alone: found.uid() == 0 && found.mode() & others_write == 0,
            modified: found.modified().ok(),
        })
    }

    /// The paths of a folder's subfolders, and in a replay of its files too.
    pub fn children(&self, path: &str) -> Vec<String> {
        let names = match self.0.locate(path) {
            None => self.0.list(path),
            Some(place) => (fs::read_dir(place).into_iter().flatten().flatten())
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect(),
        };
        names.into_iter().map(|name| format!("{path}/{name}")).collect()
    }

    /// The CPUs that were given to this very cgroup.
    pub fn own_cpus(&self, path: &str) -> Option<CpuList> {
        self.cpus(path, "cpuset.cpus")
    }

    /// The CPUs that this cgroup may use, through its ancestors too.
    pub fn usable_cpus(&self, path: &str) -> Option<CpuList> {
        self.cpus(path, "cpuset.cpus.effective").or_else(|| self.own_cpus(path))
    }

    fn cpus(&self, path: &str, file: &str) -> Option<CpuList> {
        self.0.value::<CpuList>(&format!("{path}/{file}")).filter(|cpus| !cpus.is_empty())
    }

    /// The kernel's own account of a cgroup's CPU time.
    pub fn cpu_seconds(&self, path: &str) -> Option<f64> {
        if let Some(nanoseconds) = self.0.value::<u64>(&format!("{path}/cpuacct.usage")) {
            return Some(nanoseconds as f64 / 1e9);
        }
        let stat = self.0.read(&format!("{path}/cpu.stat")).ok()?;
        let microseconds = stat.lines().find_map(|line| line.strip_prefix("usage_usec "))?;
        Some(microseconds.trim().parse::<u64>().ok()? as f64 / 1e6)
    }

    /// A SLUID does not hold the job's id, but the title of each of its step daemons does.
    pub fn slurm_job_id(&self, job: &str) -> Option<String> {
        self.children(job).iter().find_map(|step| {
            let daemons = format!("{step}/slurm");
            // Anyone can choose a title, but only root can move a process here.
            [job, step, &daemons].iter().try_for_each(|path| {
                self.folder(path).filter(|folder| folder.roots_alone).map(drop)
            })?;
            let pids = self.0.read(&format!("{daemons}/cgroup.procs")).ok()?;
            pids.lines().filter(|pid| is_number(pid)).find_map(|pid| {
                let title = self.0.read(&format!("/proc/{pid}/cmdline")).ok()?;
                job_id_in(&title).map(str::to_owned)
            })
        })
    }

    /// Kubelet names a pod's log folder `NAMESPACE_NAME_UID`. Returns those three of each.
    pub fn pods(&self, logs: &str) -> Vec<[String; 3]> {
        let split =
            |name: &String| name.split('_').map(str::to_owned).collect::<Vec<_>>().try_into().ok();
        self.0.list(logs).iter().filter_map(split).collect()
    }
}

/// From a title such as `slurmstepd: [4711.batch]`.
fn job_id_in(title: &str) -> Option<&str> {
    let (id, _) = title.split_once('[')?.1.split_once('.')?;
    is_number(id).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::files::Tree;

    #[test]
    fn perf_samples_the_hierarchy_that_has_its_controller() {
        let roots = |names: &[&str]| {
            let files = names.iter().map(|name| (format!("{MOUNT}/{name}"), String::new()));
            let found = Cgroups(Arc::new(Tree(files.collect()))).hierarchies();
            let show = |it: &Hierarchy| format!("{} {}", &it.root[MOUNT.len()..], it.sampled);
            found.iter().map(show).collect::<Vec<_>>()
        };
        assert_eq!(roots(&["cgroup.procs", "cpuset/cgroup.procs"]), [" true"]);
        assert_eq!(roots(&["cgroup.procs", "tasks"]), [" false"]);
        assert_eq!(roots(&["unified/x", "freezer/x"]), ["/unified true", "/freezer false"]);
        assert_eq!(roots(&["unified/x", "perf_event/x"]), ["/perf_event true", "/unified false"]);
    }

    #[test]
    fn titles_give_the_job_id() {
        assert_eq!(job_id_in("slurmstepd: [4711.batch]\0\0"), Some("4711"));
        assert_eq!(job_id_in("slurmstepd: [8.extern stepmgr]"), Some("8"));
        assert_eq!(job_id_in("sleep\0[x.1]"), None);
    }
}
