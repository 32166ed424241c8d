//! Docker's and Podman's containers.

use super::{Nesting, Scheduler, is_hex};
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
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    let unit = last.strip_suffix(".scope").unwrap_or(last);
    for prefix in ["docker-", "libpod-payload-", "libpod-"] {
        if let Some(id) = unit.strip_prefix(prefix).filter(|id| is_hex(id, ID_DIGITS)) {
            return Some(id.to_owned());
        }
    }
    (above.ends_with(&["docker"]) && is_hex(last, ID_DIGITS)).then(|| last.to_owned())
}
