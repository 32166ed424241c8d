//! HTTP and OTLP, both from one immutable snapshot. The only async code.
//!
//! All of it runs on the calling thread, snapshots included: handing a scrape to another thread
//! would cost more than answering it.

pub mod exposition;
mod gzip;
mod otlp;
mod throttle;
mod web;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_blocking};
use tracing::{error, info};

use crate::config::Config;
use crate::model::Snapshot;

type Source = Rc<dyn Fn() -> Arc<Snapshot>>;

/// What `check-config` runs: every check of `serve` that needs no socket.
pub fn check(config: &Config) -> Result<()> {
    web::check(&config.web)?;
    otlp::Target::from_settings(&config.otlp).map(drop)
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
        let target = otlp::Target::from_settings(&config.otlp)?;
        let server = web::Server::start(&config.web, Rc::clone(&source))?;
        let pusher = otlp::Pusher::new(source);
        pusher.aim(target);
        let apply = |config: Config| {
            let target = otlp::Target::from_settings(&config.otlp)?;
            server.reload(&config.web)?;
            pusher.aim(target);
            anyhow::Ok(())
        };
        let reloads = async {
            while hangup.recv().await.is_some() {
                let reload = Arc::clone(&reload);
                if let Ok(Some(config)) = spawn_blocking(move || reload()).await
                    && let Err(cause) = apply(config)
                {
                    error!("the web and OTLP settings stay as they were: {cause:#}");
                }
            }
        };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = reloads => {}
        }
        info!("stopping");
        pusher.finish().await;
        Ok(())
    });
    // A name lookup or a reload that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
