//! The HTTP server.

mod address;
mod connections;
mod negotiate;
mod pages;
mod settings;

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::task::spawn_local;
use tracing::info;

use super::Source;
use connections::Connections;
use pages::Pages;
pub use settings::{WebFlags, WebSettings};

pub fn start(settings: &WebSettings, source: Source) -> Result<()> {
    anyhow::ensure!(settings.config_file.is_none(), "--web.config.file is not built yet");
    let connections = Rc::new(Connections::new(Pages::new(source)));
    for address in &settings.listen_address {
        let listener = address.bind().with_context(|| format!("cannot listen on {address}"))?;
        info!(address = %listener.local_addr()?, "listening");
        spawn_local(Rc::clone(&connections).accept(listener));
    }
    Ok(())
}
