//! Which socket, L3 and core each online CPU belongs to.

use std::collections::BTreeSet;

use super::CPUS;
use crate::model::Cpu;
use crate::model::cpu_list::CpuList;
use crate::os::files::Files;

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
