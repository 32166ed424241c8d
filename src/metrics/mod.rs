//! Every metric family, and the snapshot that carries their values to the exporters.

mod family;
#[cfg(test)]
mod reference;
mod snapshot;

pub use family::{Family, Kind};
pub use snapshot::{Histogram, Sample, Series, Snapshot, Value};
