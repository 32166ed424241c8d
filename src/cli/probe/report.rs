//! What `probe` reports. These field names are its JSON, and so a public contract.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::hardware::catalog::profile::Profile;
use crate::hardware::host::inventory::Inventory;
use crate::hardware::host::{Host, Identity, isa};
use crate::hardware::plan::{Cause, Input, Outcome, Plan, descriptors};
use crate::sources::amd_gpu;

#[derive(Serialize)]
pub struct Report {
    pub cpu: Processor,
    pub counters: Inventory,
    pub profile: String,
    pub profile_title: String,
    pub simulated: bool,
    /// Absent for a CPUID dump.
    #[serde(flatten)]
    pub machine: Option<Machine>,
}

#[derive(Serialize)]
pub struct Processor {
    #[serde(flatten)]
    pub identity: Identity,
    pub isa_level: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Machine {
    pub topology: Topology,
    pub nmi_watchdog: bool,
    pub pmus: Vec<String>,
    /// Whether the plan's counters were opened and seen to run. Not so for a capture.
    pub tried: bool,
    pub measurements: Vec<Measurement>,
    pub events: Vec<Event>,
    pub gpus: Vec<amd_gpu::Description>,
    pub descriptors: usize,
    pub descriptor_limit_needed: usize,
    /// Without those of workloads, GPUs and histograms.
    pub series: usize,
    pub ring_buffer_bytes: usize,
    pub problems: Vec<String>,
    #[serde(skip)]
    pub pmu_kinds: Vec<(String, usize)>,
}

#[derive(Serialize)]
pub struct Topology {
    pub sockets: usize,
    pub l3_caches: usize,
    pub cores: usize,
    pub cpus: usize,
    pub isolated: Vec<u32>,
}

#[derive(Serialize, PartialEq)]
pub struct Measurement {
    pub name: String,
    pub source: String,
    pub reason: &'static str,
    pub sockets: Vec<u32>,
    pub multiplexed: bool,
    pub detail: Option<String>,
    pub remedy: Option<String>,
}

/// One event of one PMU, whatever the number of CPUs that it is opened on.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub measurement: String,
    pub pmu: String,
    r#type: u32,
    /// In hexadecimal, since JSON's numbers do not hold 64 bits.
    pub config: String,
    pub config1: String,
    pub config2: String,
    pub config3: String,
    pub metric: &'static str,
}

impl Report {
    pub fn of_cpu(host: &Host, profile: &Profile) -> Report {
        Report {
            cpu: Processor { identity: host.cpu.clone(), isa_level: isa::level(&host.cpuid) },
            counters: Inventory::of(&host.cpuid),
            profile: profile.name.clone(),
            profile_title: profile.title.clone(),
            simulated: host.simulated,
            machine: None,
        }
    }

    pub fn of_plan(
        host: &Host,
        profile: &Profile,
        plan: &Plan,
        tried: bool,
        gpus: Vec<amd_gpu::Description>,
    ) -> Report {
        let distinct = |key: fn(&crate::hardware::host::Cpu) -> (u32, u32)| {
            host.cpus.iter().map(key).collect::<BTreeSet<_>>().len()
        };
        let topology = Topology {
            sockets: host.sockets().len(),
            l3_caches: distinct(|cpu| (cpu.socket, cpu.l3)),
            cores: distinct(|cpu| (cpu.socket, cpu.core)),
            cpus: host.cpus.len(),
            isolated: host.isolated.iter().copied().collect(),
        };
        let rings = plan.groups.iter().filter(|group| group.device.sampled_cpu().is_some());
        let kinds = host.pmus.chunk_by(|a, b| a.kind() == b.kind());
        let measurements = measurements(plan);
        let machine = Machine {
            topology,
            nmi_watchdog: host.nmi_watchdog,
            pmus: host.pmus.iter().map(|pmu| pmu.name.clone()).collect(),
            tried,
            events: events(plan),
            gpus,
            descriptors: plan.descriptors(),
            descriptor_limit_needed: descriptors::limit_needed(plan.descriptors()),
            series: series(plan),
            ring_buffer_bytes: rings.count() * crate::os::ring::RING_BYTES,
            problems: host.problems.clone(),
            pmu_kinds: kinds.map(|same| (same[0].kind().to_owned(), same.len())).collect(),
            measurements,
        };
        Report { machine: Some(machine), ..Report::of_cpu(host, profile) }
    }
}

/// One row for all the sockets that agree.
fn measurements(plan: &Plan) -> Vec<Measurement> {
    let multiplexed: BTreeSet<(&str, u32)> = plan
        .groups
        .iter()
        .filter(|group| group.multiplexed)
        .flat_map(|group| &group.feeds)
        .map(|feed| (&*feed.source.measurement, feed.source.socket))
        .collect();
    let mut rows: Vec<Measurement> = Vec::new();
    for Outcome { measurement, socket, source, cause: Cause { reason, detail, remedy }, .. } in
        &plan.outcomes
    {
        let mut row = Measurement {
            name: measurement.to_string(),
            source: source.clone(),
            reason: reason.label(),
            sockets: vec![*socket],
            multiplexed: multiplexed.contains(&(measurement, *socket)),
            detail: Some(detail.clone()).filter(|detail| !detail.is_empty()),
            remedy: remedy.clone(),
        };
        let agrees = |other: &&mut Measurement| {
            row.sockets.clone_from(&other.sockets);
            **other == row
        };
        match rows.iter_mut().find(agrees) {
            Some(other) if other.sockets.contains(socket) => {}
            Some(other) => other.sockets.push(*socket),
            None => rows.push(Measurement { sockets: vec![*socket], ..row }),
        }
    }
    rows
}

fn events(plan: &Plan) -> Vec<Event> {
    let mut events = BTreeSet::new();
    for (group, feeds) in
        plan.groups.iter().filter_map(|group| Some((group.device.pmu_group()?, &group.feeds)))
    {
        for (feed, input) in
            feeds.iter().flat_map(|feed| feed.weights.iter().map(move |(input, _)| (feed, input)))
        {
            let Input::Value(index) = input else { continue };
            let encoding = group.events[*index];
            let [config, config1, config2, config3] =
                encoding.config.map(|word| format!("{word:#x}"));
            let (measurement, metric) =
                (feed.source.measurement.to_string(), feed.series.family.describe().name);
            let (pmu, r#type) = (group.pmu.clone(), encoding.pmu_type);
            events.insert(Event {
                measurement,
                pmu,
                r#type,
                config,
                config1,
                config2,
                config3,
                metric,
            });
        }
    }
    events.into_iter().collect()
}

fn series(plan: &Plan) -> usize {
    let feeds = plan.groups.iter().flat_map(|group| &group.feeds);
    let totals: BTreeSet<_> = feeds.map(|feed| &feed.series).collect();
    let rates = totals.iter().filter(|series| series.family.rate().is_some()).count();
    let statuses: BTreeSet<_> =
        plan.outcomes.iter().map(|o| (&o.measurement, &o.source, o.cause.reason)).collect();
    let covered = plan.outcomes.iter().filter(|outcome| outcome.has_coverage());
    let covered: BTreeSet<_> =
        covered.map(|outcome| (&outcome.measurement, outcome.socket)).collect();
    // The GPUs have at least one status.
    totals.len() + rates + statuses.len() + 1 + 3 * covered.len() + plan.constants.len()
}
