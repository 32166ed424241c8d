//! `hwc_memory_channels`: how many of a socket's memory channels carry traffic.

use std::collections::BTreeMap;

use crate::hardware::plan::{Feed, Input};
use crate::model::measurement::MEMORY_IO;
use crate::model::{Family, Series};
use crate::sources::Gauge;

/// Even an idle machine reads from each channel that has memory within this many seconds.
const LONGEST_SILENCE: f64 = 60.0;

/// The channels that one group counts. Each has one event for its reads, or for all its traffic.
#[derive(Default)]
pub struct Channels {
    /// By the index of that event among the group's values.
    by_event: BTreeMap<usize, Channel>,
}

struct Channel {
    socket: u32,
    is_counted: bool,
    /// The seconds counted since it last moved, or `None` if it never has.
    still_seconds: Option<f64>,
}

/// The numbers of each socket's channels.
#[derive(Default)]
pub struct ChannelCounts {
    by_socket: BTreeMap<u32, Count>,
}

#[derive(Default)]
struct Count {
    active: u32,
    silent: u32,
    unknown: u32,
}

impl Channels {
    /// Finds the channels among a group's feeds. Those known already keep their history.
    pub fn follow(&mut self, feeds: &[Feed]) {
        let mut known = std::mem::take(&mut self.by_event);
        for feed in feeds {
            let is_writes = feed.series.label("direction") == Some("write");
            if *feed.source.measurement != *MEMORY_IO || feed.cpu.is_some() || is_writes {
                continue;
            }
            for (input, _) in &feed.weights {
                let Input::Value(event) = *input else { continue };
                let socket = feed.source.socket;
                let new = Channel { socket, is_counted: false, still_seconds: None };
                self.by_event.insert(event, known.remove(&event).unwrap_or(new));
            }
        }
    }

    /// Notes what the group's events have counted in so many seconds.
    pub fn note(&mut self, values: &[f64], seconds: f64) {
        for (event, channel) in &mut self.by_event {
            channel.is_counted |= seconds > 0.0;
            if values.get(*event).is_some_and(|count| *count > 0.0) {
                channel.still_seconds = Some(0.0);
            } else if let Some(still) = &mut channel.still_seconds {
                *still += seconds;
            }
        }
    }
}

impl ChannelCounts {
    /// Adds a group's channels. Nothing is known of them unless the group is counting.
    pub fn add(&mut self, channels: &Channels, is_counting: bool) {
        for channel in channels.by_event.values() {
            let count = self.by_socket.entry(channel.socket).or_default();
            if !(is_counting && channel.is_counted) {
                count.unknown += 1;
            } else if channel.still_seconds.is_some_and(|still| still <= LONGEST_SILENCE) {
                count.active += 1;
            } else {
                count.silent += 1;
            }
        }
    }

    /// Reports the sockets whose channels are all known. If none moves, the counters are at fault.
    pub fn report(&self, gauges: &mut Vec<Gauge>) {
        for (socket, count) in &self.by_socket {
            if count.unknown > 0 || count.active == 0 {
                continue;
            }
            for (state, channels) in [("active", count.active), ("silent", count.silent)] {
                let labels = [("socket", &*socket.to_string()), ("state", state)];
                let series = Series::new(Family::MemoryChannels, &labels);
                gauges.push(Gauge { series, value: channels.into() });
            }
        }
    }
}
