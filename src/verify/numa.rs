//! Finds the NUMA nodes whose memory belongs to one socket.

use crate::hardware::host::Host;
use crate::model::cpu_list::CpuList;
use crate::os::files::Files;

pub const NODES: &str = "/sys/devices/system/node";

/// A NUMA node that has memory.
pub struct Node {
    pub id: u32,
    /// Its own CPUs, or for on-package HBM those of the nearest node. They are all in one socket.
    pub cpus: CpuList,
}

/// Lists the nodes. The list is empty if the kernel shows only one, or one spans several sockets.
pub fn nodes(files: &dyn Files, host: &Host) -> Vec<Node> {
    // Any other memory without CPUs is behind CXL or on a GPU, where no counter of ours sees it.
    let has_hbm = host.pmus.iter().any(|pmu| pmu.kind() == "uncore_hbm");
    let mut nodes = Vec::new();
    for &id in read_list(files, "has_memory").iter() {
        let mut cpus = cpus_of(files, id);
        if cpus.is_empty() && has_hbm {
            cpus = nearest_cpus(files, id);
        }
        let mut members = host.cpus.iter().filter(|cpu| cpus.contains(&cpu.id));
        let Some(first) = members.next() else { continue };
        if members.any(|cpu| cpu.socket != first.socket) {
            return Vec::new();
        }
        nodes.push(Node { id, cpus });
    }
    if read_list(files, "online").len() > 1 { nodes } else { Vec::new() }
}

fn read_list(files: &dyn Files, name: &str) -> CpuList {
    files.value(&format!("{NODES}/{name}")).unwrap_or_default()
}

fn cpus_of(files: &dyn Files, node: u32) -> CpuList {
    read_list(files, &format!("node{node}/cpulist"))
}

/// The CPUs of the nearest node that has any.
fn nearest_cpus(files: &dyn Files, node: u32) -> CpuList {
    let distances = files.read(&format!("{NODES}/node{node}/distance")).unwrap_or_default();
    let mut nearest = CpuList::default();
    let mut least_distance = u32::MAX;
    for (&other, distance) in read_list(files, "online").iter().zip(distances.split_whitespace()) {
        let cpus = cpus_of(files, other);
        let distance = distance.parse().unwrap_or(u32::MAX);
        if !cpus.is_empty() && distance < least_distance {
            nearest = cpus;
            least_distance = distance;
        }
    }
    nearest
}
