//! Who may ask, and how: `--web.config.file`, in the format of Prometheus's exporter-toolkit.

mod clients;
mod passwords;
mod rate;
mod tls;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use hyper::StatusCode;
use hyper::header::{HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tracing::{error, info};

use super::pages::{self, Response};
use crate::config::secret::Secret;
use crate::config::yaml;
use passwords::Passwords;
use rate::RateLimit;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    tls_server_config: Option<tls::Settings>,
    http_server_config: Option<HttpSettings>,
    basic_auth_users: Option<BTreeMap<String, Secret>>,
    rate_limit: Option<RateLimit>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct HttpSettings {
    /// It only ever permits HTTP/2, and every client also speaks HTTP/1.1.
    #[serde(rename = "http2")]
    _http2: Option<bool>,
    headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Policy {
    pub tls: Option<TlsAcceptor>,
    /// For every answer.
    pub headers: HeaderMap,
    needs_certificate: bool,
    passwords: Option<Passwords>,
    rate_limit: Option<RateLimit>,
}

impl Policy {
    fn load(path: &Path, inputs: &mut Inputs) -> Result<Policy> {
        let text = inputs.read(path)?;
        let mut build = || {
            let file = yaml::parse::<Option<File>>(&text)?.unwrap_or_default();
            let folder = path.parent().unwrap_or(path);
            let tls = file.tls_server_config.unwrap_or_default();
            anyhow::Ok(Policy {
                tls: tls
                    .acceptor(|name| inputs.read(&folder.join(name)))
                    .context("tls_server_config")?,
                headers: headers(file.http_server_config.unwrap_or_default().headers)?,
                needs_certificate: tls.needs_certificate(),
                passwords: Passwords::new(file.basic_auth_users.unwrap_or_default())?,
                rate_limit: file.rate_limit.map(RateLimit::checked).transpose()?,
            })
        };
        build().with_context(|| path.display().to_string())
    }

    /// The answer to a request that may not go on.
    pub async fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        if self.rate_limit.as_ref().is_some_and(|limit| !limit.allows(std::time::Instant::now())) {
            return Some(pages::status(StatusCode::TOO_MANY_REQUESTS));
        }
        if self.passwords.as_ref()?.admit(headers).await {
            return None;
        }
        let mut response = pages::status(StatusCode::UNAUTHORIZED);
        let challenge = HeaderValue::from_static("Basic realm=\"hwc-exporter\"");
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        Some(response)
    }

    fn protections(&self) -> [(&'static str, bool); 3] {
        [
            ("TLS", self.tls.is_some()),
            ("client certificates", self.needs_certificate),
            ("passwords", self.passwords.is_some()),
        ]
    }
}

fn headers(given: BTreeMap<String, String>) -> Result<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let allowed: &[&str] = match name.to_ascii_lowercase().as_str() {
            "content-security-policy" | "strict-transport-security" | "x-xss-protection" => &[],
            "x-content-type-options" => &["nosniff"],
            "x-frame-options" => &["deny", "sameorigin"],
            _ => bail!("http_server_config cannot set the header {name:?}"),
        };
        let known = allowed.is_empty() || allowed.contains(&value.to_ascii_lowercase().as_str());
        ensure!(known, "the header {name} must be {}", allowed.join(" or "));
        let value =
            HeaderValue::try_from(value.trim()).with_context(|| format!("the header {name}"))?;
        Ok((HeaderName::try_from(name)?, value))
    };
    given.into_iter().map(header).collect()
}

/// The files that a policy was made from, and what they held.
#[derive(Default)]
struct Inputs(Vec<(PathBuf, Option<String>)>);

impl Inputs {
    fn read(&mut self, path: &Path) -> Result<String> {
        let text = yaml::read_text(path);
        self.0.push((path.to_owned(), text.as_ref().ok().cloned()));
        text
    }

    fn changed(&self) -> bool {
        self.0.iter().any(|(path, text)| yaml::read_text(path).ok() != *text)
    }
}

/// The last good policy, following changes to the file and to its certificates.
#[derive(Default)]
pub struct PolicyFile {
    path: PathBuf,
    inputs: Inputs,
    policy: Rc<Policy>,
}

impl PolicyFile {
    pub fn open(path: Option<&Path>) -> Result<PolicyFile> {
        let Some(path) = path else { return Ok(PolicyFile::default()) };
        let mut inputs = Inputs::default();
        let policy = Rc::new(Policy::load(path, &mut inputs)?);
        Ok(PolicyFile { path: path.to_owned(), inputs, policy })
    }

    pub fn current(&mut self) -> Rc<Policy> {
        if self.inputs.changed() {
            match self.reread() {
                Ok(()) => info!(file = %self.path.display(), "applied the changed web config"),
                Err(cause) => error!("the web config stays as it was: {cause:#}"),
            }
        }
        Rc::clone(&self.policy)
    }

    fn reread(&mut self) -> Result<()> {
        self.inputs = Inputs::default();
        let policy = Policy::load(&self.path, &mut self.inputs)?;
        // A file that is only half written is valid too, and must not open the door.
        for ((name, had), (_, has)) in
            self.policy.protections().into_iter().zip(policy.protections())
        {
            ensure!(
                has || !had,
                "{} would turn off {name}; send SIGHUP if that is meant",
                self.path.display()
            );
        }
        self.policy = Rc::new(policy);
        Ok(())
    }
}
