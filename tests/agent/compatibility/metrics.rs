//! Metric families, their labels and label values, both as scraped and as pushed over OTLP.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;
use tempfile::NamedTempFile;

use super::{Interface, fixture_lines};
use crate::export::otlp::Collector;
use crate::gpu;
use crate::support::{Agent, command, files_under, in_checkout, release_to_record};

/// Simulated machines, with configs that turn on what is off by default.
const NODES: [(&str, &str); 9] = [
    (
        "xeon-max",
        "measurements: {enable: [flops_fp16, amx, l2_cache, topdown, miss_latency, numa_io]}",
    ),
    (
        "granite-ridge",
        "detail: cpu\nworkloads: {kinds: [slurm, kubernetes, containers, systemd], max_workloads: 5}",
    ),
    (
        "granite-ridge",
        "detail: l3\nmeasurements: {enable: [flops_by_precision, l2_cache, topdown, miss_latency], disable: [core_energy]}",
    ),
    ("tiger-lake", "detail: cpu\nmeasurements: {enable: [topdown]}"),
    ("genoa-faulty", "measurements: {enable: [miss_latency]}"),
    ("strix-halo", ""),
    ("powercap-resctrl", "workloads: {kinds: [slurm]}"),
    ("graviton3", ""),
    ("vm-without-pmu", "workloads: {kinds: [slurm]}"),
];

/// Labels whose values are a fixed vocabulary that queries name.
#[rustfmt::skip]
const VOCABULARIES: [&str; 17] = [
    "category", "direction", "domain", "engine", "event", "kind", "level", "link", "locality",
    "measurement", "memory", "method", "precision", "reason", "scope", "source", "state",
];

/// Some series appear only after a few refreshes. Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);
/// While a release is recorded, nothing says which series to wait for.
const RECORDING_TIME: Duration = Duration::from_secs(10);

/// An agent, and the collector that it pushes to.
struct Node {
    agent: Agent,
    collector: Collector,
}

impl Node {
    fn start(flags: &[&str], settings: &str) -> Node {
        let collector = Collector::new();
        let config = NamedTempFile::new().unwrap();
        // Histograms need a sampling interval of at most a second.
        // A push waits for its answer until all other nodes have had their turns.
        let otlp = format!("otlp: {{endpoint: '{}', interval: 1s, timeout: 5m}}", collector.url());
        fs::write(&config, format!("sampling: {{interval: 1s}}\n{otlp}\n{settings}")).unwrap();
        let agent = Agent::spawn(command().args(flags).arg("--config").arg(config.path()));
        Node { agent, collector }
    }

    /// Runs a command that talks to this node's agent.
    fn send(&self, command: &mut Command) {
        let state = self.agent.folder.path().join("state");
        let output = command.arg("--state-dir").arg(state).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn add_scrape(&self, offered: &mut Interface) {
        let (_, page) = self.agent.get("/metrics", &[]);
        for line in String::from_utf8(page).unwrap().lines() {
            if let Some(declaration) = line.strip_prefix("# TYPE ") {
                let (family, kind) = declaration.split_once(' ').unwrap();
                offered.add(family, [format!("type={kind}").as_str()]);
            } else if !line.starts_with('#') {
                add_sample(offered, line);
            }
        }
    }

    fn add_push(&self, offered: &mut Interface) {
        let push = self.collector.push().answer("200 OK");
        let request = ExportMetricsServiceRequest::decode(&push.body[..]).unwrap();
        let pushed = &request.resource_metrics[0];
        let resource = &pushed.resource.as_ref().unwrap().attributes;
        offered.add("resource", resource.iter().map(|attribute| attribute.key.as_str()));
        for metric in &pushed.scope_metrics[0].metrics {
            let (kind, attributes): (_, Vec<_>) = match metric.data.as_ref().unwrap() {
                Data::Sum(sum) => {
                    ("sum", sum.data_points.iter().flat_map(|point| &point.attributes).collect())
                }
                Data::Gauge(gauge) => (
                    "gauge",
                    gauge.data_points.iter().flat_map(|point| &point.attributes).collect(),
                ),
                Data::Histogram(histogram) => {
                    let points = histogram.data_points.iter();
                    ("histogram", points.flat_map(|point| &point.attributes).collect())
                }
                other => panic!("{other:?}"),
            };
            let (kind, unit) = (format!("type={kind}"), format!("unit={}", metric.unit));
            offered.add(&metric.name, [kind.as_str(), unit.as_str()]);
            offered.add(&metric.name, attributes.iter().map(|attribute| attribute.key.as_str()));
        }
    }
}

/// Adds the labels of a line such as `name{label="value",label="value"} 1`.
fn add_sample(offered: &mut Interface, line: &str) {
    let Some((name, rest)) = line.split_once('{') else { return };
    let (labels, _) = rest.rsplit_once("\"}").unwrap();
    for pair in labels.split("\",") {
        let (label, value) = pair.split_once("=\"").unwrap();
        offered.add(name, [label]);
        // The `source` of a GPU's status is its PCI address.
        if VOCABULARIES.contains(&label) && !value.contains(':') {
            offered.add(&format!("label {label}"), [value]);
        }
    }
}

/// A node that shows the labels that come from Slurm's prolog, and those of a paused agent.
fn paused_node_with_a_named_job() -> Node {
    let node = Node::start(&["--simulate", "granite-ridge", "--workloads", "slurm"], "");
    let details = ["SLURM_JOB_NAME", "SLURM_JOB_USER", "SLURM_JOB_ACCOUNT", "SLURM_JOB_PARTITION"];
    let mut prolog = command();
    prolog.args(["hook", "prolog"]).env("SLURM_JOB_ID", "1001");
    node.send(prolog.envs(details.map(|variable| (variable, "test"))));
    node.send(command().arg("pause"));
    node
}

#[test]
fn every_family_label_and_otlp_name_remains() {
    let sysfs = gpu::sysfs_with_every_kind_of_gpu();
    let mut nodes = vec![paused_node_with_a_named_job()];
    nodes.push(Node::start(&["--path.sysfs", sysfs.root()], ""));
    for (machine, settings) in NODES {
        nodes.push(Node::start(&["--simulate", machine], settings));
    }

    let (mut scraped, mut pushed) = (Interface::default(), Interface::default());
    let is_recording = release_to_record().is_some();
    let deadline = Instant::now() + if is_recording { RECORDING_TIME } else { TIMEOUT };
    while Instant::now() < deadline {
        for node in &nodes {
            node.add_push(&mut pushed);
            node.add_scrape(&mut scraped);
        }
        let is_complete = scraped.missing_from("prometheus.txt").is_empty()
            && pushed.missing_from("otlp.txt").is_empty();
        if is_complete && !is_recording {
            break;
        }
    }
    scraped.assert_keeps("prometheus.txt");
    pushed.assert_keeps("otlp.txt");
}

/// Only a real kernel's faults bring these values about, so the source has to stand in for a scrape.
#[test]
fn label_values_that_no_simulated_machine_shows_remain_in_the_source_and_the_manual() {
    let (mut source, mut manual) = (String::new(), String::new());
    for file in files_under(&in_checkout("src")) {
        let text = fs::read_to_string(&file).unwrap();
        if !file.ends_with("tests.rs") {
            source += text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        }
    }
    for file in files_under(&in_checkout("docs")) {
        manual += &String::from_utf8_lossy(&fs::read(file).unwrap());
    }
    for value in fixture_lines("rare-label-values.txt") {
        assert!(source.contains(&format!("\"{value}\"")), "the label value `{value}` is gone");
        assert!(manual.contains(&format!("`{value}`")), "the manual no longer has `{value}`");
    }
}
