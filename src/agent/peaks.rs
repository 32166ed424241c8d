//! The ceilings of the node's roofline, which each record keeps.

use crate::hardware::catalog::profile::Profile;
use crate::hardware::host::Host;
use crate::hardware::host::ratings::Ratings;
use crate::hardware::plan::Plan;
use crate::model::Family;
use crate::model::measurement::MEMORY_IO;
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

/// Whether the plan counts memory traffic with counters that each stand for several channels.
pub fn are_channels_joined(plan: &Plan, profile: &Profile) -> bool {
    let Some(sources) = profile.measurements.get(MEMORY_IO) else { return false };
    let mut outcomes = plan.outcomes.iter().filter(|it| *it.measurement == *MEMORY_IO);
    outcomes.any(|outcome| sources.get(outcome.rank).is_some_and(|source| source.joins_channels))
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
