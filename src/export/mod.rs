//! Serves snapshots to Prometheus, and pushes them over OTLP.
//!
//! All of it runs on the calling thread, taking snapshots included, because handing a scrape to
//! another thread would cost more than answering it.

pub mod exposition;
mod otlp;
mod throttle;
mod web;

use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{LocalSet, spawn_blocking};
use tracing::{error, info};

use crate::config::Config;
use crate::model::Snapshot;
use otlp::{Pusher, Target};
use web::Server;

/// Returns the current value of every series.
type SnapshotSource = Arc<dyn Fn() -> Arc<Snapshot> + Send + Sync>;

/// Reads the config again, and returns it if it is good.
type ConfigReloader = Arc<dyn Fn() -> Option<Config> + Send + Sync>;

/// Makes every check of `serve` that needs no socket.
pub fn check(config: &Config) -> Result<()> {
    web::check(&config.web)?;
    Target::from_settings(&config.otlp)?;
    Ok(())
}

/// The exporters before they serve. From its creation on, SIGHUP no longer ends the process, and
/// one that arrives early causes a reload as soon as they serve.
pub struct Exporters {
    runtime: Runtime,
    hangup: Signal,
}

impl Exporters {
    /// Starts to catch SIGHUP.
    pub fn new() -> Result<Exporters> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let hangup = runtime.block_on(async { signal(SignalKind::hangup()) })?;
        Ok(Exporters { runtime, hangup })
    }

    /// Serves and pushes until SIGTERM or SIGINT.
    ///
    /// On SIGHUP it calls `reload`, which returns the new config if that is good.
    pub fn serve(
        self,
        config: &Config,
        snapshot: impl Fn() -> Arc<Snapshot> + Send + Sync + 'static,
        reload: impl Fn() -> Option<Config> + Send + Sync + 'static,
    ) -> Result<()> {
        let serving =
            serve_until_stopped(config, self.hangup, Arc::new(snapshot), Arc::new(reload));
        let result = LocalSet::new().block_on(&self.runtime, serving);
        // A name lookup or a reload that hangs must not hold up the exit.
        self.runtime.shutdown_background();
        result
    }
}

async fn serve_until_stopped(
    config: &Config,
    hangup: Signal,
    snapshots: SnapshotSource,
    reload: ConfigReloader,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let target = Target::from_settings(&config.otlp)?;
    let server = Server::start(&config.web, Arc::clone(&snapshots))?;
    let mut pusher = Pusher::new(snapshots);
    pusher.set_target(target);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = reload_on_hangup(hangup, reload, &server, &mut pusher) => {}
    }
    info!("stopping");
    pusher.finish().await;
    Ok(())
}

async fn reload_on_hangup(
    mut hangup: Signal,
    reload: ConfigReloader,
    server: &Server,
    pusher: &mut Pusher,
) {
    while hangup.recv().await.is_some() {
        let reload = Arc::clone(&reload);
        if let Ok(Some(config)) = spawn_blocking(move || reload()).await
            && let Err(cause) = apply(&config, server, pusher)
        {
            error!("the web and OTLP settings stay as they were: {cause:#}");
        }
    }
}

/// Applies both the web and the OTLP settings, or neither.
fn apply(config: &Config, server: &Server, pusher: &mut Pusher) -> Result<()> {
    let target = Target::from_settings(&config.otlp)?;
    server.reload(&config.web)?;
    pusher.set_target(target);
    Ok(())
}
