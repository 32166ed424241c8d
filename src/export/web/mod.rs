//! The HTTP server.

mod connections;
mod listener;
mod negotiate;
mod pages;
mod policy;

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::task::spawn_local;
use tracing::{info, warn};

use super::Source;
use crate::config::address::Address;
use crate::config::web::WebSettings;
use connections::Connections;
use pages::Pages;
use policy::PolicyFile;

pub fn check(settings: &WebSettings) -> Result<()> {
    PolicyFile::open(settings.config_file.as_deref()).map(drop)
}

pub struct Server {
    addresses: Vec<Address>,
    connections: Rc<Connections>,
}

impl Server {
    pub fn start(settings: &WebSettings, source: Source) -> Result<Server> {
        let mut policy = PolicyFile::open(settings.config_file.as_deref())?;
        let tls = policy.current().tls.is_some();
        let connections = Rc::new(Connections::new(Pages::new(source), policy));
        let bind = |address: &Address| {
            listener::bind(address).with_context(|| format!("cannot listen on {address}"))
        };
        for listener in settings.listen_address.iter().map(bind).collect::<Result<Vec<_>>>()? {
            info!(address = %listener.local_addr()?, tls, "listening");
            spawn_local(Rc::clone(&connections).accept(listener));
        }
        Ok(Server { addresses: settings.listen_address.clone(), connections })
    }

    pub fn reload(&self, settings: &WebSettings) -> Result<()> {
        self.connections.policy.replace(PolicyFile::open(settings.config_file.as_deref())?);
        if settings.listen_address != self.addresses {
            warn!("a change to web.listen_address needs a restart");
        }
        Ok(())
    }
}
