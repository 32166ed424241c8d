//! systemd's services, login sessions and machines.

use super::{Nesting, Scheduler};
use crate::config::Follow;
use crate::model::workload::WorkloadKind;

/// A unit is known by its name.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Systemd,
    kind: WorkloadKind {
        label: "service",
        priority: 3,
        may_own_every_cpu: false,
        may_hold_unsampled_jobs: true,
    },
    id_of,
    part_of: super::no_parts,
    // The init system of a container or a user has units that are named like the host's.
    nesting: Nesting::Ignored,
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    let is_in_slice = above.last().is_none_or(|parent| parent.ends_with(".slice"));
    let is_session_or_machine =
        last.ends_with(".scope") && (last.starts_with("session-") || last.starts_with("machine-"));
    (is_in_slice && (last.ends_with(".service") || is_session_or_machine)).then(|| last.to_owned())
}
