//! Pushes snapshots to an OpenTelemetry collector.
//!
//! Totals are cumulative, so each push makes up for those that failed, and nothing is queued.

mod message;
mod target;
mod transport;
mod variables;

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, anyhow};
use prost::Message;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::Source;
use super::throttle::Throttle;
use crate::net::client::TlsFiles;
pub use target::Target;
use transport::Failure;

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// A collector cannot silence the agent for longer by its `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const LAST_PUSH: Duration = Duration::from_secs(3);

pub struct Pusher {
    source: Source,
    running: RefCell<Option<(Target, JoinHandle<()>)>>,
}

impl Pusher {
    pub fn new(source: Source) -> Pusher {
        Pusher { source, running: RefCell::default() }
    }

    /// Pushes to `target` from now on. An unchanged one keeps its rhythm.
    pub fn aim(&self, target: Option<Target>) {
        if self.running.borrow().as_ref().map(|(current, _)| current) == target.as_ref() {
            return;
        }
        self.halt();
        let Some(target) = target else { return info!("no longer pushing OTLP") };
        info!(endpoint = %target.url, protocol = ?target.protocol, interval = ?target.interval, "pushing OTLP");
        if !target.url.tls && target.tls != TlsFiles::default() {
            warn!("OTLP is sent in the clear: certificates are used only with an https endpoint");
        }
        let task = spawn_local(keep_pushing(target.clone(), self.source.clone()));
        self.running.replace(Some((target, task)));
    }

    /// Pushes one last time.
    pub async fn finish(&self) {
        if let Some(target) = self.halt()
            && let Err(Failure { cause, .. }) =
                push(&target, &self.source, target.timeout.min(LAST_PUSH)).await
        {
            warn!(endpoint = %target.url, "the last OTLP push failed: {cause:#}");
        }
    }

    fn halt(&self) -> Option<Target> {
        let (target, task) = self.running.take()?;
        task.abort();
        Some(target)
    }
}

async fn keep_pushing(target: Target, source: Source) {
    let (warnings, mut warned) = (Throttle::default(), false);
    let mut backoff = FIRST_RETRY;
    let mut due = Instant::now() + target.interval;
    loop {
        sleep_until(due).await;
        due = Instant::now() + target.interval;
        let Err(Failure { cause, retry }) = push(&target, &source, target.timeout).await else {
            backoff = FIRST_RETRY;
            if std::mem::take(&mut warned) {
                info!("OTLP pushes work again");
            }
            continue;
        };
        if warnings.allows() {
            warned = true;
            warn!(endpoint = %target.url, protocol = ?target.protocol, "an OTLP push failed: {cause:#}");
        } else {
            debug!("an OTLP push failed: {cause:#}");
        }
        if let Some(asked) = retry {
            due = Instant::now() + backoff.min(target.interval).max(asked.min(MAX_RETRY_AFTER));
            backoff = backoff.saturating_mul(2);
        }
    }
}

async fn push(target: &Target, source: &Source, limit: Duration) -> Result<(), Failure> {
    let snapshot = source();
    let send_all = async {
        let mut dropped = 0i64;
        for message in
            message::requests(&snapshot, &target.resource).map(|request| request.encode_to_vec())
        {
            dropped = dropped.saturating_add(transport::send(target, message).await?);
        }
        match dropped {
            0 => Ok(()),
            _ => Err(Failure {
                cause: anyhow!("the collector dropped {dropped} points"),
                retry: None,
            }),
        }
    };
    timeout(limit, send_all).await.map_err(|_| anyhow!("no answer within {limit:?}"))?
}
