use crate::{config::Config, metrics::Snapshot};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct WebSettings {}
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct OtlpSettings {}
#[derive(Clone, clap::Args)]
pub struct WebFlags {}
impl WebFlags {
    pub fn apply(self, _: &mut WebSettings) {}
}

/// What `check-config` runs: every check of `serve` that needs no socket.
pub fn check(_: &Config) -> anyhow::Result<()> {
    Ok(())
}

/// Serves until SIGTERM or SIGINT. On SIGHUP calls `reload`, which returns the new config if it is good.
pub fn serve(
    _config: &Config,
    _snapshot: impl Fn() -> Arc<Snapshot> + Send + Sync + 'static,
    _reload: impl Fn() -> Option<Config> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
