//! Finding workloads in the cgroup file system.

pub mod cgroups;
pub mod layout;
pub mod tracker;
mod watches;
