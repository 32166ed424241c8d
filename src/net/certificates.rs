//! Reads certificates and keys, for both ends of TLS.
//!
//! The PEM parser's own errors are never passed on, because they quote lines that may be a key's.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, Error, RootCertStore};

/// Returns the cryptography that all TLS uses.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with cc alone")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Returns the certificates in PEM text, of which there must be at least one.
pub fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).context("it holds no PEM certificate")
}

/// Returns the first private key in PEM text.
pub fn parse_private_key(pem: &str) -> Result<PrivateKeyDer<'static>> {
    ensure!(!pem.contains("ENCRYPTED"), "keys with a passphrase are not supported");
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| anyhow!("it holds no PEM private key"))
}

/// The certificates of a CA file.
#[derive(Debug)]
pub struct Authorities {
    pub roots: Arc<RootCertStore>,
    certificates: Vec<CertificateDer<'static>>,
}

impl Authorities {
    /// Parses the PEM text of a CA file.
    pub fn parse(pem: &str) -> Result<Authorities> {
        let certificates = parse_certificates(pem)?;
        let mut roots = RootCertStore::empty();
        let (usable, _) = roots.add_parsable_certificates(certificates.iter().cloned());
        ensure!(usable > 0, "it holds no usable certificate");
        Ok(Authorities { roots: Arc::new(roots), certificates })
    }

    /// Returns whether webpki refused `peer` only for being one of these authorities itself.
    ///
    /// `openssl req -x509` marks a self-signed certificate as a CA. Prometheus takes it as a peer's
    /// too, but webpki does not. It has checked the dates by the time that it gives this error.
    pub fn is_listed_self_signed(&self, peer: &CertificateDer, error: &Error) -> bool {
        let Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
        matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
            && self.certificates.contains(peer)
    }
}
