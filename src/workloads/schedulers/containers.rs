//! Docker's and Podman's containers, and so those of Amazon ECS.

use super::{Nesting, Scheduler, is_hex, kubernetes};
use crate::config::Follow;
use crate::model::workload::WorkloadKind;

const ID_DIGITS: usize = 64;

/// A container is known by its full id.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Containers,
    kind: WorkloadKind {
        label: "container",
        priority: 2,
        may_own_every_cpu: false,
        may_hold_unsampled_jobs: false,
    },
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::OuterWins,
    read_hook: None,
    example_path: |number| format!("system.slice/docker-{number:012x}{:052}.scope", 0),
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    let unit = last.strip_suffix(".scope").unwrap_or(last);
    for prefix in ["docker-", "libpod-payload-", "libpod-"] {
        if let Some(id) = unit.strip_prefix(prefix).filter(|id| is_hex(id, ID_DIGITS)) {
            return Some(id.to_owned());
        }
    }
    // Without systemd, a container's folder is its bare id, in whatever `--cgroup-parent` names.
    let is_container = is_hex(last, ID_DIGITS) && !above.ends_with(&["buildkit"]) && !is_pod(above);
    is_container.then(|| last.to_owned())
}

fn is_pod(path: &[&str]) -> bool {
    let Some((last, above)) = path.split_last() else { return false };
    (kubernetes::SCHEDULER.id_of)(above, last).is_some()
}
