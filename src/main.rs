//! A Prometheus and OpenTelemetry exporter for hardware counters. See `docs/architecture.md`.

mod agent;
mod capture;
mod catalog;
mod cli;
mod config;
mod control;
mod discovery;
mod export;
mod gpu;
mod host;
mod metrics;
mod plan;
mod platform;
mod probe;
mod sample;
mod simulate;
mod table;
#[cfg(test)]
mod testing;
mod top;
mod totals;
mod verify;
mod workload;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::run()
}
