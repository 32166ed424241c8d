//! Pushes snapshots to an OpenTelemetry collector.
//!
//! Totals are cumulative, so each push makes up for those that failed, and nothing is queued.

mod message;
mod target;
mod transport;
mod variables;

use std::time::Duration;

use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::SnapshotSource;
use super::throttle::LogThrottle;
use crate::model::Snapshot;
use crate::net::tls::TlsFiles;
pub use target::Target;
use transport::Failure;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// A collector's `Retry-After` cannot silence the agent for longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// The longest that the push at exit may take.
const LAST_PUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Owns the task that pushes at every interval, while there is a target.
pub struct Pusher {
    snapshots: SnapshotSource,
    running: Option<RunningTask>,
}

/// The task that pushes, and where it pushes to.
struct RunningTask {
    target: Target,
    handle: JoinHandle<()>,
}

impl Pusher {
    /// Makes a pusher that is idle until it is given a target.
    pub fn new(snapshots: SnapshotSource) -> Pusher {
        Pusher { snapshots, running: None }
    }

    /// Pushes to `target` from now on, or to nobody. An unchanged target keeps its schedule.
    pub fn set_target(&mut self, target: Option<Target>) {
        let current = self.running.as_ref().map(|running| &running.target);
        if current == target.as_ref() {
            return;
        }
        self.stop_task();
        let Some(target) = target else {
            info!("no longer pushing OTLP");
            return;
        };
        log_start(&target);
        let handle = spawn_local(keep_pushing(target.clone(), self.snapshots.clone()));
        self.running = Some(RunningTask { target, handle });
    }

    /// Stops the schedule, and pushes one last time.
    pub async fn finish(mut self) {
        let Some(target) = self.stop_task() else { return };
        let time_limit = target.timeout.min(LAST_PUSH_TIMEOUT);
        if let Err(failure) = push(&target, &self.snapshots, time_limit).await {
            warn!(endpoint = %target.collector.url, "the last OTLP push failed: {failure}");
        }
    }

    /// Ends the running task, if there is one, and returns its target.
    fn stop_task(&mut self) -> Option<Target> {
        let running = self.running.take()?;
        running.handle.abort();
        Some(running.target)
    }
}

fn log_start(target: &Target) {
    let collector = &target.collector;
    info!(
        endpoint = %collector.url,
        protocol = ?target.protocol,
        interval = ?target.interval,
        proxy = collector.proxy.as_ref().map(tracing::field::display),
        "pushing OTLP"
    );
    if !collector.url.tls && collector.tls != TlsFiles::default() {
        warn!("OTLP is sent in the clear: certificates are used only with an https endpoint");
    }
}

/// Pushes at every interval, and sooner after a failure that may pass.
async fn keep_pushing(target: Target, snapshots: SnapshotSource) {
    let mut log = FailureLog::default();
    let mut backoff = FIRST_BACKOFF;
    let mut due = Instant::now() + target.interval;
    loop {
        sleep_until(due).await;
        due = Instant::now() + target.interval;
        match push(&target, &snapshots, target.timeout).await {
            Ok(()) => {
                log.succeeded();
                backoff = FIRST_BACKOFF;
            }
            Err(failure) => {
                log.failed(&target, &failure);
                if let Some(retry_after) = failure.retry_after {
                    let own_wait = backoff.min(target.interval);
                    let asked_wait = retry_after.min(MAX_RETRY_AFTER);
                    due = Instant::now() + own_wait.max(asked_wait);
                    backoff = backoff.saturating_mul(2);
                }
            }
        }
    }
}

/// Warns of failing pushes without flooding the log, and says when they work again.
#[derive(Default)]
struct FailureLog {
    throttle: LogThrottle,
    has_warned: bool,
}

impl FailureLog {
    fn failed(&mut self, target: &Target, failure: &Failure) {
        if self.throttle.allows() {
            self.has_warned = true;
            let endpoint = &target.collector.url;
            warn!(%endpoint, protocol = ?target.protocol, "an OTLP push failed: {failure}");
        } else {
            debug!("an OTLP push failed: {failure}");
        }
    }

    fn succeeded(&mut self) {
        if self.has_warned {
            self.has_warned = false;
            info!("OTLP pushes work again");
        }
    }
}

/// Takes a fresh snapshot, and sends all of it within `time_limit`.
async fn push(
    target: &Target,
    snapshots: &SnapshotSource,
    time_limit: Duration,
) -> Result<(), Failure> {
    let snapshot = snapshots();
    match timeout(time_limit, send_snapshot(target, &snapshot)).await {
        Ok(outcome) => outcome,
        Err(_) => Err(Failure::transient(format!("no answer within {time_limit:?}"))),
    }
}

async fn send_snapshot(target: &Target, snapshot: &Snapshot) -> Result<(), Failure> {
    let mut dropped = 0i64;
    for request in message::requests(snapshot, &target.resource) {
        dropped = dropped.saturating_add(transport::send(target, request).await?);
    }
    if dropped != 0 {
        return Err(Failure::lasting(format!("the collector dropped {dropped} points")));
    }
    Ok(())
}
