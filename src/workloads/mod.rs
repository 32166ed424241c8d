//! From cgroups and schedulers' hooks to named workloads. It knows nothing of counters.
//!
//! `tree` mirrors the cgroup tree and asks `schedulers` what each folder is. It tells `registry`,
//! which holds the workloads, and which `hooks` add names to.

mod cgroups;
mod followed;
pub mod hooks;
mod parts;
mod processes;
mod ram;
mod registry;
mod schedulers;
mod tree;
mod watches;

pub use cgroups::Cgroups;
pub use registry::{Identity, Prolog, Registry};
pub use schedulers::kubernetes::pod_names;
pub use tree::CgroupTree;
