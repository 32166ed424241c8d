//! The ceilings of the node's roofline, which each record keeps.

use crate::hardware::host::Host;
use crate::hardware::host::ratings::Ratings;
use crate::model::Family;
use crate::model::record::NodePeaks;
use crate::sources::Gauge;

/// Joins the machine's ratings with the gauges that say how many cores and channels it has.
pub fn node_peaks(host: &Host, ratings: &Ratings, gauges: &[Gauge]) -> NodePeaks {
    let per_cycle = sum_over_sockets(host, gauges, Family::PeakFlops, ("precision", "fp64"));
    let channels = sum_over_sockets(host, gauges, Family::MemoryChannels, ("state", "active"));
    NodePeaks {
        node_peak_flops_per_second: per_cycle
            .zip(ratings.highest_hertz)
            .map(|(flops, hertz)| flops * hertz),
        node_peak_memory_bytes_per_second: channels
            .and_then(|count| ratings.memory_bandwidth(count)),
    }
}

/// The sum of the gauges with this label, provided that every socket has one.
fn sum_over_sockets(
    host: &Host,
    gauges: &[Gauge],
    family: Family,
    label: (&str, &str),
) -> Option<f64> {
    let (name, value) = label;
    let mut values = Vec::new();
    for gauge in gauges {
        if gauge.series.family == family && gauge.series.label(name) == Some(value) {
            values.push(gauge.value);
        }
    }
    (values.len() == host.sockets().len()).then(|| values.iter().sum())
}
