//! The agent's log, on standard error.

use std::io;

use tracing::Level;

use super::log_queue::{self, QueuedStderr};
use crate::config::{Log, LogFormat, LogLevel};

/// Sends the log to standard error from now on. It can be called only once.
pub fn start(settings: &Log) -> io::Result<()> {
    log_queue::start()?;
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    let log = log.with_writer(|| QueuedStderr).log_internal_errors(false);
    match settings.format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    Ok(())
}

/// Prints warnings on standard error from now on, for a command that is not the agent.
pub fn show_warnings() {
    let log = tracing_subscriber::fmt().with_max_level(Level::WARN).with_target(false);
    // Reporting a failed write would panic.
    log.without_time().with_writer(io::stderr).log_internal_errors(false).init();
}
