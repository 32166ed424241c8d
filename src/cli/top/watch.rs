//! Gets `top`'s readings, from a running agent or from counters of its own.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::Request;
use http_body_util::Empty;

use super::figures::Figures;
use super::reading::Reading;
use crate::agent::Agent;
use crate::config::Config;
use crate::config::address::DEFAULT_PORT;
use crate::export::exposition::classic_text;
use crate::net::client::Destination;
use crate::net::tls::TlsFiles;
use crate::net::url::Url;

const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCRAPE_BYTES: usize = 64 << 20;

/// Takes one reading after another, and gives the figures between each two.
pub struct Watch {
    source: Source,
    last: Reading,
}

/// Where readings come from.
enum Source {
    /// An agent in another process, which is scraped over HTTP.
    Remote(Box<Destination>),
    /// An agent inside this process.
    Own(Arc<Agent>),
}

impl Watch {
    /// Takes the first reading. Without a `url`, it reads this machine's agent if one is running,
    /// and otherwise counts by itself.
    pub fn open(url: Option<&str>, tls: TlsFiles, config: &Config) -> Result<Watch> {
        if let Some(url) = url {
            ensure!(config.simulate.is_none(), "--url and --simulate cannot be used together");
            return Watch::remote(url, tls);
        }
        if config.simulate.is_some() {
            return Watch::own(config);
        }
        // A running agent comes first, because counters of our own would make its counters multiplex.
        let local_address = config.web.listen_address[0].local().to_string();
        match Watch::remote(&local_address, tls) {
            Ok(watch) => Ok(watch),
            Err(error) if is_connection_refused(&error) => Watch::own(config),
            Err(error) => bail!("{error:#}; for TLS or a password, use --url"),
        }
    }

    fn remote(url: &str, tls: TlsFiles) -> Result<Watch> {
        let agent = Destination { url: metrics_url(url)?, tls, proxy: None };
        Watch::start(Source::Remote(Box::new(agent)))
    }

    fn own(config: &Config) -> Result<Watch> {
        let mut config = config.clone();
        config.workloads.unrecorded = true;
        let agent = Agent::new(&config, crate::agent::open_platform(&config)?)?;
        agent.start()?;
        Watch::start(Source::Own(agent))
    }

    fn start(source: Source) -> Result<Watch> {
        Ok(Watch { last: source.read()?, source })
    }

    /// Takes a reading, and returns the figures since the last good one.
    pub fn next(&mut self) -> Result<Figures> {
        let before = std::mem::replace(&mut self.last, self.source.read()?);
        let origin = match &self.source {
            Source::Remote(agent) => format!("from {}", agent.url),
            Source::Own(_) => "counted by top itself".into(),
        };
        Ok(Figures::between(&before, &self.last, &origin))
    }
}

impl Source {
    fn read(&self) -> Result<Reading> {
        let asked = Instant::now();
        match self {
            Source::Own(agent) => Reading::parse(&classic_text(&agent.snapshot()), asked),
            Source::Remote(agent) => {
                let reading = scrape(agent).and_then(|text| Reading::parse(&text, asked));
                reading.with_context(|| format!("cannot read {}", agent.url))
            }
        }
    }
}

fn is_connection_refused(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::ConnectionRefused)
}

fn scrape(agent: &Destination) -> Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let request = agent.send(Request::new(Empty::<Bytes>::new()), MAX_SCRAPE_BYTES);
    let outcome = runtime.block_on(async { tokio::time::timeout(SCRAPE_TIMEOUT, request).await });
    // A name lookup that hangs must not hold up the display.
    runtime.shutdown_background();
    let Ok(response) = outcome else { bail!("no answer within {SCRAPE_TIMEOUT:?}") };
    let response = response?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(String::from_utf8_lossy(&response.into_body().to_bytes()).into_owned())
}

/// Makes the URL of an agent's metrics, filling in the scheme, port and path that people leave out.
pub fn metrics_url(text: &str) -> Result<Url> {
    // The colons of a password or an IPv6 address do not start a port.
    let tail = text.rsplit([']', '@']).next().unwrap_or(text);
    let has_port_or_path = tail.contains([':', '/']);
    let whole = if text.contains("://") {
        text.to_owned()
    } else if has_port_or_path {
        format!("http://{text}")
    } else {
        format!("http://{text}:{DEFAULT_PORT}")
    };
    let mut url = Url::parse(&whole).context("--url")?;
    if url.path == "/" {
        url.path = "/metrics".into();
    }
    Ok(url)
}
