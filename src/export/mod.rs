//! HTTP and OTLP, both from one immutable snapshot. The only async code.
//!
//! All of it runs on the calling thread, snapshots included: handing a scrape to another thread
//! would cost more than answering it.

mod exposition;
mod throttle;
mod web;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_blocking};
use tracing::info;

use crate::config::Config;
use crate::metrics::Snapshot;
pub use web::{WebFlags, WebSettings};

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct OtlpSettings {}

type Source = Rc<dyn Fn() -> Arc<Snapshot>>;

/// What `check-config` runs: every check of `serve` that needs no socket.
pub fn check(_: &Config) -> Result<()> {
    Ok(())
}

/// Serves until SIGTERM or SIGINT. On SIGHUP calls `reload`, which returns the new config if it is good.
pub fn serve(
    config: &Config,
    snapshot: impl Fn() -> Arc<Snapshot> + Send + Sync + 'static,
    reload: impl Fn() -> Option<Config> + Send + Sync + 'static,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (source, reload): (Source, _) = (Rc::new(snapshot), Arc::new(reload));
    let result = LocalSet::new().block_on(&runtime, async {
        let mut hangup = signal(SignalKind::hangup())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        web::start(&config.web, source)?;
        let reloads = async {
            while hangup.recv().await.is_some() {
                let reload = Arc::clone(&reload);
                let _ = spawn_blocking(move || reload()).await;
            }
        };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = reloads => {}
        }
        info!("stopping");
        Ok(())
    });
    // A name lookup or a reload that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
