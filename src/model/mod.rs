//! Every metric family, and the snapshot that carries their values to the exporters.

pub mod cpu_list;
mod family;
pub mod measurement;
pub mod record;
#[cfg(test)]
mod reference;
mod snapshot;
mod status;
mod topology;

pub use family::{Family, Kind};
pub use snapshot::{Histogram, Sample, Series, Snapshot, Value};
pub use status::{Cause, Reason};
pub use topology::Cpu;
