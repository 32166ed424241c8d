//! An HTTP client for OTLP and `top`.
//!
//! Each request has a connection of its own, which ends when the request's future is dropped. So a
//! stuck server holds nothing of ours, and changed DNS records and certificates apply at once.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Collected, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, USER_AGENT};
use hyper::{Request, Response, Uri, Version};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use super::certificates::{self, Authorities, ServerCheck};
use crate::config::yaml::read_text;

const AGENT: &str = concat!("hwc-exporter/", env!("CARGO_PKG_VERSION"));

/// An `http` or `https` URL. It shows neither its password nor its query, which may hold a token.
#[derive(Clone, PartialEq)]
pub struct Url {
    pub tls: bool,
    /// The host, and the port if one was given.
    authority: String,
    host: String,
    port: u16,
    pub path: String,
    /// Empty, or with its `?`.
    query: String,
    credentials: Option<HeaderValue>,
}

impl Url {
    /// Errors do not quote `text`.
    pub fn parse(text: &str) -> Result<Url> {
        let uri: Uri = text.parse().context("it is not a URL")?;
        let tls = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => bail!("it must begin with http:// or https://"),
        };
        let whole = uri.authority().map_or("", |authority| authority.as_str());
        let (user, authority) = whole.rsplit_once('@').unwrap_or(("", whole));
        let host = uri.host().filter(|host| !host.is_empty()).context("it names no host")?;
        let port = match authority.strip_prefix(host).and_then(|rest| rest.strip_prefix(':')) {
            Some(port) => port.parse().context("its port is not a number up to 65535")?,
            None if tls => 443,
            None => 80,
        };
        let mut login: Vec<u8> = percent_decode_str(user).collect();
        login.extend((!user.contains(':')).then_some(b':'));
        let basic = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login)))?;
        Ok(Url {
            tls,
            authority: authority.to_owned(),
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            path: uri.path().to_owned(),
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            credentials: (!user.is_empty()).then_some(basic),
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "http{}://{}{}", if self.tls { "s" } else { "" }, self.authority, self.path)
    }
}

/// PEM files for `https`. Without a CA file, the system's authorities are trusted.
#[derive(Clone, Default, PartialEq)]
pub struct TlsFiles {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    pub fn load(&self) -> Result<ClientConfig> {
        fn read<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
            parse(&read_text(path)?).with_context(|| path.display().to_string())
        }
        static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(roots)
        });
        let builder = ClientConfig::builder_with_provider(certificates::provider().into())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.ca {
            Some(path) => {
                let check = Arc::new(ServerCheck::new(read(path, Authorities::parse)?)?);
                builder.dangerous().with_custom_certificate_verifier(check)
            }
            None => {
                ensure!(!SYSTEM.is_empty(), "this system has no CA certificates: name a CA file");
                builder.with_root_certificates(Arc::clone(&SYSTEM))
            }
        };
        match (&self.cert, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key)) => builder
                .with_client_auth_cert(
                    read(cert, certificates::certificates)?,
                    read(key, certificates::private_key)?,
                )
                .context("the client certificate and its key cannot be used together"),
            _ => bail!("a client certificate and its key must be given together"),
        }
    }
}

/// Sends `request` to `url`, in the HTTP version that it names, and reads up to `limit` bytes.
pub async fn send(
    url: &Url,
    files: &TlsFiles,
    mut request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<Response<Collected<Bytes>>> {
    let http2 = request.version() == Version::HTTP_2;
    if http2 {
        *request.uri_mut() = format!("{url}{}", url.query).parse()?;
    } else {
        *request.uri_mut() = format!("{}{}", url.path, url.query).parse()?;
        request.headers_mut().entry(HOST).or_insert(url.authority.parse()?);
    }
    request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
    if let Some(credentials) = &url.credentials {
        request.headers_mut().entry(AUTHORIZATION).or_insert(credentials.clone());
    }
    let stream = TcpStream::connect((url.host.as_str(), url.port)).await?;
    stream.set_nodelay(true)?;
    if !url.tls {
        return exchange(stream, request, limit).await;
    }
    let mut config = files.load()?;
    config.alpn_protocols = vec![if http2 { "h2" } else { "http/1.1" }.into()];
    let name = ServerName::try_from(url.host.clone())?;
    exchange(TlsConnector::from(Arc::new(config)).connect(name, stream).await?, request, limit)
        .await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<Response<Collected<Bytes>>> {
    use hyper::rt::Executor;

    let tasks = Arc::default();
    let spawner = Spawner(Arc::downgrade(&tasks));
    let response = if request.version() == Version::HTTP_2 {
        let (mut sender, connection) =
            http2::handshake(spawner.clone(), TokioIo::new(stream)).await?;
        spawner.execute(connection);
        sender.send_request(request).await?
    } else {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        spawner.execute(connection);
        sender.send_request(request).await?
    };
    let (head, body) = response.into_parts();
    let body = Limited::new(body, limit).collect().await;
    let body =
        body.map_err(|cause| anyhow!("cannot read the answer ({}): {cause}", head.status))?;
    Ok(Response::from_parts(head, body))
}

/// Puts a connection's tasks in a set, which ends them when it is dropped.
#[derive(Clone)]
struct Spawner(Weak<Mutex<JoinSet<()>>>);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        if let Some(tasks) = self.0.upgrade() {
            tasks.lock().spawn(async { _ = task.await });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_shows_neither_password_nor_query() {
        let url = Url::parse("https://me:p%40ss@[::1]:4318/otlp?token=abc").unwrap();
        assert_eq!(url.to_string(), "https://[::1]:4318/otlp");
        assert_eq!((url.host.as_str(), url.port, url.query.as_str()), ("::1", 4318, "?token=abc"));
        // "me:p@ss"
        assert_eq!(url.credentials.unwrap(), "Basic bWU6cEBzcw==");
    }

    #[test]
    fn bad_urls_are_refused_without_being_quoted() {
        for text in [
            "ftp://hidden",
            "hidden:4317",
            "http://hidden:99999",
            "http://u:hidden x@h",
            "http://:1",
        ] {
            let error = Url::parse(text).err().expect(text);
            assert!(!format!("{error:#}").contains("hidden"), "{error:#}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn no_url_panics(text in r"(https?://)?[a-c0-9:@/?#%\[\].é ]{0,16}") {
            let _ = Url::parse(&text).map(|url| url.to_string());
        }
    }
}
