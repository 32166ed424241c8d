//! Which socket, L3 and core each online CPU belongs to.

use std::collections::BTreeSet;

use super::CPUS;
use super::cpu_list::CpuList;
use super::files::Files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub id: u32,
    pub socket: u32,
    /// The first of its SMT siblings.
    pub core: u32,
    /// The kernel's id of its L3, else the first CPU that shares it, else its socket.
    pub l3: u32,
}

/// The CPUs whose place is known, and a sentence for each file that hid one.
pub fn read(files: &dyn Files) -> (Vec<Cpu>, Vec<String>) {
    let online = files.value::<CpuList>(&format!("{CPUS}/online"));
    let Some(online) = online.filter(|online| !online.is_empty()) else {
        return (Vec::new(), vec![format!("{CPUS}/online is missing or lists no CPUs")]);
    };
    let (mut cpus, mut problems) = (Vec::new(), BTreeSet::new());
    for &id in online.iter() {
        let path = |name: &str| format!("{CPUS}/cpu{id}/{name}");
        let first_of = |name: &str| files.value::<CpuList>(&path(name))?.first().copied();
        let package = path("topology/physical_package_id");
        let Some(socket) = files.value::<i32>(&package) else {
            problems.insert(format!("{package} is missing or not a number"));
            continue;
        };
        // Firmware that describes no packages gives -1.
        let socket = socket.max(0) as u32;
        let l3 = files.value(&path("cache/index3/id"));
        cpus.push(Cpu {
            id,
            socket,
            core: first_of("topology/thread_siblings_list").unwrap_or(id),
            l3: l3.or_else(|| first_of("cache/index3/shared_cpu_list")).unwrap_or(socket),
        });
    }
    (cpus, problems.into_iter().collect())
}
