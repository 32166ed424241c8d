//! The HTTP server.

mod connections;
mod listener;
mod negotiate;
mod policy;
mod routes;
mod unsent;

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::task::spawn_local;
use tracing::{info, warn};

use super::SnapshotSource;
use crate::config::address::Address;
use crate::config::web::WebSettings;
use connections::Connections;
use policy::PolicyFile;

/// Checks the web config file, and the certificates that it names.
pub fn check(settings: &WebSettings) -> Result<()> {
    PolicyFile::open(settings.config_file.as_deref()).context("web.config_file")?;
    Ok(())
}

/// The running server, which has one accept loop for each address.
pub struct Server {
    addresses: Vec<Address>,
    connections: Rc<Connections>,
}

impl Server {
    /// Listens on every address, or on none if one of them cannot be bound.
    pub fn start(settings: &WebSettings, snapshots: SnapshotSource) -> Result<Server> {
        let mut policy = PolicyFile::open(settings.config_file.as_deref())?;
        let tls = policy.current().tls.is_some();
        let mut listeners = Vec::new();
        for address in &settings.listen_address {
            let listener = listener::bind(address);
            listeners.push(
                listener
                    .with_context(|| format!("web.listen_address: cannot listen on {address}"))?,
            );
        }
        let connections = Rc::new(Connections::new(routes::router(snapshots), policy));
        for listener in listeners {
            info!(address = %listener.local_addr()?, tls, "listening");
            spawn_local(Rc::clone(&connections).accept_forever(listener));
        }
        Ok(Server { addresses: settings.listen_address.clone(), connections })
    }

    /// Reads the web config file afresh. Unlike a mere edit, this may turn a protection off.
    pub fn reload(&self, settings: &WebSettings) -> Result<()> {
        self.connections.set_policy(PolicyFile::open(settings.config_file.as_deref())?);
        if settings.listen_address != self.addresses {
            warn!("a change to web.listen_address needs a restart");
        }
        Ok(())
    }
}
