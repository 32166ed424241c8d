//! Which socket, L3 and core each online CPU belongs to.

use super::{CPUS, cpu_list};
use crate::model::Cpu;
use crate::model::cpu_list::CpuList;
use crate::os::files::Files;

/// The online CPUs, as far as sysfs says where they are.
#[derive(Default)]
pub struct Topology {
    pub cpus: Vec<Cpu>,
    /// A sentence for each file that hid a CPU, sorted.
    pub problems: Vec<String>,
}

/// Reads the place of every online CPU.
pub fn read(files: &dyn Files) -> Topology {
    let mut topology = Topology::default();
    let online = cpu_list(files, "online");
    if online.is_empty() {
        topology.problems.push(format!("{CPUS}/online is missing or lists no CPUs"));
    }
    for &id in online.iter() {
        match read_cpu(files, id) {
            Ok(cpu) => topology.cpus.push(cpu),
            Err(problem) => topology.problems.push(problem),
        }
    }
    topology.problems.sort();
    topology
}

/// Reads one CPU's place. Only its socket is required, because every series names that.
fn read_cpu(files: &dyn Files, id: u32) -> Result<Cpu, String> {
    let folder = format!("{CPUS}/cpu{id}");
    let package_file = format!("{folder}/topology/physical_package_id");
    let Some(package) = files.value::<i32>(&package_file) else {
        return Err(format!("{package_file} is missing or not a number"));
    };
    // Firmware that describes no packages gives -1.
    let socket = package.max(0) as u32;
    let core = first_cpu(files, &format!("{folder}/topology/thread_siblings_list")).unwrap_or(id);
    let l3 = files
        .value(&format!("{folder}/cache/index3/id"))
        .or_else(|| first_cpu(files, &format!("{folder}/cache/index3/shared_cpu_list")))
        .unwrap_or(socket);
    Ok(Cpu { id, socket, core, l3 })
}

/// The lowest CPU in a file's list, which serves as the number of what those CPUs share.
fn first_cpu(files: &dyn Files, path: &str) -> Option<u32> {
    files.value::<CpuList>(path)?.first().copied()
}
