//! The sources of measurements, one folder each.

pub mod amd_gpu;
pub mod perf;
