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
    nesting: Nesting::OuterWins,
    read_hook: None,
    example_path: |number| format!("system.slice/worker-{number}.service"),
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    // The host's units have only slices above them. Any other folder there is a container's or a
    // user's, whose own systemd has units that are named like the host's.
    let is_hosts = above.iter().all(|folder| folder.ends_with(".slice"));
    let is_session_or_machine =
        last.ends_with(".scope") && (last.starts_with("session-") || last.starts_with("machine-"));
    (is_hosts && (last.ends_with(".service") || is_session_or_machine)).then(|| last.to_owned())
}
