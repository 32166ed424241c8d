//! Figures as text that fits 80 columns.

use super::figures::{Amount, Figure, Figures, Workload};
use crate::reports::table;

pub const GIGA: f64 = 1e9;
pub const PERCENT: f64 = 0.01;
const PLAIN_WORKLOADS: usize = 20;
const NAME_WIDTH: usize = 22;
const USER_WIDTH: usize = 8;

/// In `unit`s, to at least three digits.
pub fn number(figure: Figure, unit: f64) -> String {
    let Some(Amount { value, estimated }) = figure else { return "-".into() };
    let value = value / unit;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{}{value:.decimals$}", if estimated { "~" } else { "" })
}

/// What `--once` prints.
pub fn plain(figures: &Figures) -> String {
    let mark = if figures.simulated { "SIMULATED " } else { "" };
    let heading = format!("{mark}{}\n{}", table::printable(&figures.machine), origin(figures));
    let parts = [
        heading,
        sockets(figures),
        gpus(figures),
        workloads(figures, PLAIN_WORKLOADS),
        notes(figures),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

pub fn origin(figures: &Figures) -> String {
    format!("Mean over {:.1} s, {}", figures.seconds, figures.source)
}

pub fn sockets(figures: &Figures) -> String {
    let header = [
        "SOCKET", "MEM_GB/s", "READ", "WRITE", "WATTS", "DRAM_W", "GFLOP/s", "IPC", "GHz", "BUSY%",
    ];
    let rows = figures.sockets.iter().map(|socket| {
        vec![
            socket.id.clone(),
            number(socket.bandwidth, GIGA),
            number(socket.read, GIGA),
            number(socket.written, GIGA),
            number(socket.power, 1.0),
            number(socket.dram_power, 1.0),
            number(socket.flops, GIGA),
            number(socket.ipc, 1.0),
            number(socket.clock, GIGA),
            number(socket.busy, PERCENT),
        ]
    });
    table::render(&header, rows)
}

/// Empty if there are none.
pub fn gpus(figures: &Figures) -> String {
    let rows = figures.gpus.iter().map(|gpu| {
        let scope = match (gpu.power, gpu.whole_socket) {
            (None, _) => "-",
            (_, true) => "whole APU, package included",
            (_, false) => "GPU",
        };
        vec![
            gpu.address.clone(),
            gpu.target.clone(),
            number(gpu.busy, PERCENT),
            number(gpu.power, 1.0),
            scope.into(),
        ]
    });
    unless_empty(&["GPU", "TARGET", "BUSY%", "WATTS", "POWER_OF"], rows.collect())
}

/// At most `limit` lines under a header; empty if there are none.
pub fn workloads(figures: &Figures, limit: usize) -> String {
    let all = figures.workloads.len();
    let shown = if all > limit { limit.saturating_sub(1) } else { all };
    let rows = figures.workloads[..shown].iter().map(|workload| {
        vec![
            // The only long kind, and it has no name to go with it.
            if workload.kind == "unattributed" { "-".into() } else { workload.kind.clone() },
            shorten(
                if workload.name.is_empty() { &workload.kind } else { &workload.name },
                NAME_WIDTH,
            ),
            shorten(&workload.user, USER_WIDTH),
            number(workload.cpus, 1.0),
            number(workload.bandwidth, GIGA),
            number(workload.power, 1.0),
            number(workload.flops, GIGA),
            number(workload.ipc, 1.0),
        ]
    });
    let header = ["KIND", "WORKLOAD", "USER", "CPUS", "GB/s", "WATTS", "GFLOP/s", "IPC"];
    let table = unless_empty(&header, rows.collect());
    if all > shown { format!("{table}\nand {} more", all - shown) } else { table }
}

/// What the marks mean, and why figures are absent.
pub fn notes(figures: &Figures) -> String {
    let mut notes: Vec<_> = figures.gaps.iter().map(|gap| table::printable(gap)).collect();
    if !notes.is_empty() {
        notes.push("`hwc-exporter probe` says why, and what to do.".into());
    }
    let of_sockets = figures.sockets.iter().map(|socket| socket.bandwidth);
    let of_workloads = figures.workloads.iter().flat_map(Workload::figures);
    if of_sockets.chain(of_workloads).flatten().any(|amount| amount.estimated) {
        notes
            .push("~ marks an estimate, or a workload's share of what its socket measured.".into());
    }
    notes.join("\n")
}

fn unless_empty(header: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() { String::new() } else { table::render(header, rows) }
}

/// Keeps both ends, since generated names differ at the end.
fn shorten(text: &str, width: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= width {
        return text.to_owned();
    }
    let tail = width / 3;
    let (head, tail) = (&characters[..width - tail - 1], &characters[characters.len() - tail..]);
    head.iter().chain(&['…']).chain(tail).collect()
}
