//! The system containers of LXC, and of Incus, LXD and Proxmox, which build on it.

use super::{Nesting, Scheduler, containers};
use crate::config::Follow;

/// A container is known by its name. Incus puts its project first, as in `project_name`.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Containers,
    kind: containers::SCHEDULER.kind,
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::OuterWins,
    read_hook: None,
    example_path: |number| format!("lxc.payload.worker-{number}"),
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    let name = match above {
        // Proxmox and the releases before LXC 4 keep all containers in one folder.
        [.., "lxc" | "lxc.payload"] => last,
        _ => last.strip_prefix("lxc.payload.")?,
    };
    (!name.is_empty()).then(|| name.to_owned())
}
