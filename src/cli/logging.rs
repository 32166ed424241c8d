//! The agent's log, on standard error.

use tracing::Level;

use crate::config::{Log, LogFormat, LogLevel};

/// Sends the log to standard error from now on. It can be called only once.
pub fn start(settings: &Log) {
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // Reporting a failed write would panic, and a closed log must not end the counting.
    let log = log.with_writer(std::io::stderr).log_internal_errors(false);
    match settings.format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
