//! Where readings come from: a running agent, or counters of our own.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use hyper::Request;

use super::figures::Figures;
use super::reading::Reading;
use crate::agent::Agent;
use crate::config::Config;
use crate::export::exposition::Format;
use crate::net::client::{self, TlsFiles, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 64 << 20;

pub struct Watch {
    source: Source,
    last: Reading,
}

enum Source {
    Remote(Box<(Url, TlsFiles)>),
    Own(Arc<Agent>),
}

impl Watch {
    /// Takes the first reading.
    pub fn open(url: Option<&str>, tls: TlsFiles, config: &Config) -> Result<Watch> {
        let remote = |text: &str| Watch::of(Source::Remote(Box::new((metrics_url(text)?, tls))));
        if let Some(url) = url {
            ensure!(config.simulate.is_none(), "--url and --simulate cannot be used together");
            return remote(url);
        }
        if config.simulate.is_none() {
            // Beside a running agent, counters of our own would push its counters into multiplexing.
            let refused = |error: &anyhow::Error| {
                error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == ErrorKind::ConnectionRefused)
            };
            match remote(&config.web.listen_address[0].local().to_string()) {
                Err(error) if refused(&error) => {}
                Err(error) => return Err(anyhow!("{error:#}; for TLS or a password, use --url")),
                watch => return watch,
            }
        }
        let mut config = config.clone();
        config.workloads.unrecorded = true;
        let agent = Agent::new(&config, crate::agent::open_platform(&config)?)?;
        agent.start()?;
        Watch::of(Source::Own(agent))
    }

    fn of(source: Source) -> Result<Watch> {
        Ok(Watch { last: source.read()?, source })
    }

    /// The figures since the last good reading.
    pub fn next(&mut self) -> Result<Figures> {
        let before = std::mem::replace(&mut self.last, self.source.read()?);
        let origin = match &self.source {
            Source::Remote(remote) => format!("from {}", remote.0),
            Source::Own(_) => "counted by top itself".into(),
        };
        Ok(Figures::between(&before, &self.last, &origin))
    }
}

impl Source {
    fn read(&self) -> Result<Reading> {
        let asked = Instant::now();
        match self {
            Source::Own(agent) => Reading::parse(&Format::Classic.encode(&agent.snapshot()), asked),
            Source::Remote(remote) => {
                let (url, tls) = &**remote;
                let reading = fetch(url, tls).and_then(|text| Reading::parse(&text, asked));
                reading.with_context(|| format!("cannot read {url}"))
            }
        }
    }
}

fn fetch(url: &Url, tls: &TlsFiles) -> Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let request = client::send(url, tls, Request::default(), MAX_BYTES);
    let response = runtime.block_on(async { tokio::time::timeout(TIMEOUT, request).await });
    runtime.shutdown_background();
    let response = response.map_err(|_| anyhow!("no answer within {TIMEOUT:?}"))??;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(String::from_utf8_lossy(&response.into_body().to_bytes()).into_owned())
}

/// Fills in the scheme, port and path that people leave out.
pub fn metrics_url(text: &str) -> Result<Url> {
    let has_port = text.rsplit([']', '@']).next().is_some_and(|end| end.contains([':', '/']));
    let whole = match text.contains("://") {
        true => text.to_owned(),
        false if has_port => format!("http://{text}"),
        false => format!("http://{text}:{}", crate::config::address::DEFAULT_PORT),
    };
    let mut url = Url::parse(&whole).context("--url")?;
    if url.path == "/" {
        url.path = "/metrics".into();
    }
    Ok(url)
}
