//! The client's end of TLS.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    WantsVerifier,
};

use super::certificates::{Authorities, crypto_provider, parse_certificates, parse_private_key};
use crate::config::yaml::read_text;

/// The system's certificate authorities, read once.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The PEM files for `https`. Without a CA file, the system's authorities are trusted.
#[derive(Clone, Default, PartialEq)]
pub struct TlsFiles {
    pub ca: Option<PathBuf>,
    /// The client's own certificate, which needs `key`.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    /// Reads the files as they are now.
    pub fn load(&self) -> Result<ClientConfig> {
        let builder = match &self.ca {
            Some(path) => {
                let verifier = ServerVerifier::new(read_pem(path, Authorities::parse)?)?;
                config_builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None => {
                ensure!(
                    !SYSTEM_ROOTS.is_empty(),
                    "this system has no CA certificates: name a CA file"
                );
                config_builder()?.with_root_certificates(Arc::clone(&SYSTEM_ROOTS))
            }
        };
        match (&self.cert, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key)) => {
                let chain = read_pem(cert, parse_certificates)?;
                let key = read_pem(key, parse_private_key)?;
                builder
                    .with_client_auth_cert(chain, key)
                    .context("the client certificate and its key cannot be used together")
            }
            _ => bail!("a client certificate and its key must be given together"),
        }
    }
}

/// Returns settings that need no file, for a connector that will only speak plain HTTP.
pub(super) fn trusting_nobody() -> Result<ClientConfig> {
    Ok(config_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

fn config_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let builder = ClientConfig::builder_with_provider(crypto_provider().into());
    Ok(builder.with_safe_default_protocol_versions()?)
}

fn read_pem<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    parse(&read_text(path)?).with_context(|| path.display().to_string())
}

/// Accepts a server whose certificate is in a CA file, or is signed by one that is.
#[derive(Debug)]
struct ServerVerifier {
    authorities: Authorities,
    chain: Arc<WebPkiServerVerifier>,
}

impl ServerVerifier {
    fn new(authorities: Authorities) -> Result<ServerVerifier> {
        let roots = Arc::clone(&authorities.roots);
        let chain =
            WebPkiServerVerifier::builder_with_provider(roots, crypto_provider().into()).build()?;
        Ok(ServerVerifier { authorities, chain })
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chain.verify_server_cert(peer, intermediates, name, ocsp, now) {
            Err(error) if self.authorities.is_listed_self_signed(peer, &error) => {
                verify_server_name(&ParsedCertificate::try_from(peer)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls12_signature(message, peer, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls13_signature(message, peer, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
