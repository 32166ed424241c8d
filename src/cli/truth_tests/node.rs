//! Which figures the node has, by its own series. A job must have the same ones.

use std::collections::BTreeMap;

use super::measurement::Measurement;
use super::scrape::{Scrape, sum};
use crate::simulate::truth::Place;

/// What the node measures.
pub struct Node {
    /// The core counters cannot tell whose counts they hold, since their groups take turns.
    pub core_groups_rotate: bool,
    pub has_core_energy: bool,
    /// It has a DRAM meter, whether that works or not.
    pub has_dram_meter: bool,
    fills: Cores,
    flops: Cores,
    /// For each measurement that a socket has, the part of its covered time that was not scaled.
    counted_parts: BTreeMap<(Measurement, u32), f64>,
}

/// The cores that have some counter.
#[derive(Clone, Copy, PartialEq)]
enum Cores {
    None,
    OnlyLarge,
    All,
}

impl Cores {
    /// A hybrid CPU has a second status where its small cores lack the counter.
    fn that_count(measurement: &str, scrape: &Scrape) -> Cores {
        let reasons = reasons(measurement, scrape);
        if !reasons.contains(&"ok") {
            Cores::None
        } else if reasons.contains(&"unsupported") {
            Cores::OnlyLarge
        } else {
            Cores::All
        }
    }

    fn include(self, place: &Place) -> bool {
        self == Cores::All || (self == Cores::OnlyLarge && !place.is_small)
    }
}

impl Node {
    /// Reads a scrape of a machine with so many sockets.
    pub fn new(scrape: &Scrape, sockets: u32, core_groups_rotate: bool) -> Node {
        let mut counted_parts = BTreeMap::new();
        for socket in 0..sockets {
            counted_parts.insert((Measurement::CpuTime, socket), 1.0);
            for measurement in Measurement::OF_NODE {
                if total(scrape, measurement, socket).is_some() {
                    let counted =
                        coverage(scrape, measurement.names().measurement, socket, "counted");
                    let scaled =
                        coverage(scrape, measurement.names().measurement, socket, "scaled");
                    counted_parts.insert((measurement, socket), counted / (counted + scaled));
                }
            }
        }
        Node {
            core_groups_rotate,
            has_core_energy: reasons("core_energy", scrape).contains(&"ok"),
            has_dram_meter: reasons("dram_energy", scrape) != ["unsupported"],
            fills: Cores::that_count("memory_fills", scrape),
            flops: Cores::that_count("flops", scrape),
            counted_parts,
        }
    }

    /// Whether the node has a figure for this CPU, or for its socket.
    pub fn measures(&self, measurement: Measurement, place: &Place) -> bool {
        self.counted_parts.contains_key(&(measurement, place.socket))
            && (measurement != Measurement::Flops || self.flops.include(place))
    }

    /// Whether this CPU counts the cache lines that it fetches.
    pub fn counts_fills(&self, place: &Place) -> bool {
        self.fills.include(place)
    }

    /// The part of a measurement's covered time on this CPU's socket that was not scaled.
    pub fn counted_part(&self, measurement: Measurement, place: &Place) -> f64 {
        if measurement.needs_core_counters() && !self.core_groups_rotate {
            // What the node scales here is the time of a job that pins the counters.
            return 1.0;
        }
        self.counted_parts[&(measurement, place.socket)]
    }
}

/// One socket's total of a measurement, if the scrape has one.
pub fn total(scrape: &Scrape, measurement: Measurement, socket: u32) -> Option<f64> {
    let names = measurement.names();
    let socket = socket.to_string();
    let labels = [("socket", socket.as_str()), ("domain", names.domain)];
    sum(&scrape.of_node(names.node_family, &labels))
}

/// For how long the agent has been counting, by the one measurement that every machine has.
pub fn counted_seconds(scrape: &Scrape) -> f64 {
    coverage(scrape, "active_time", 0, "counted")
}

fn coverage(scrape: &Scrape, name: &str, socket: u32, state: &str) -> f64 {
    let socket = socket.to_string();
    let labels = [("measurement", name), ("socket", socket.as_str()), ("state", state)];
    sum(&scrape.of_node("hwc_coverage_seconds_total", &labels)).unwrap_or(0.0)
}

fn reasons<'a>(measurement: &str, scrape: &'a Scrape) -> Vec<&'a str> {
    let statuses = scrape.of_node("hwc_measurement_status", &[("measurement", measurement)]);
    statuses.iter().map(|status| status.label("reason")).collect()
}
