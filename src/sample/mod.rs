pub mod counters;
pub mod perf;
mod ring;
