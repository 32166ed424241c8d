//! The tasks of HashiCorp Nomad's allocations.

use super::{Nesting, Scheduler, is_hex};
use crate::config::Follow;
use crate::model::workload::WorkloadKind;

/// A task is known by its allocation's id, a dot and its own name.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Nomad,
    kind: WorkloadKind {
        label: "nomad",
        priority: 1,
        may_own_every_cpu: false,
        may_hold_unsampled_jobs: false,
    },
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::OuterWins,
    read_hook: None,
    example_path: |number| {
        format!("nomad.slice/share.slice/{number:08x}-0000-4000-8000-000000000000.main.scope")
    },
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    let id = match above {
        [.., "nomad.slice"] | [.., "nomad.slice", "share.slice" | "reserve.slice"] => {
            last.strip_suffix(".scope")?
        }
        [.., "nomad"] | [.., "nomad", "share" | "reserve"] => last,
        _ => return None,
    };
    let (allocation, task) = id.split_once('.')?;
    let is_uuid = allocation.len() == 36 && is_hex(&allocation.replace('-', ""), 32);
    (is_uuid && !task.is_empty()).then(|| id.to_owned())
}
