//! Certificates and keys, and whom they make us trust, for both ends of TLS.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with cc alone")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

// The PEM parser's own errors quote lines, which may be a key's, so they are dropped.

pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).context("it holds no PEM certificate")
}

pub fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>> {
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
    pub fn parse(pem: &str) -> Result<Authorities> {
        let certificates = certificates(pem)?;
        let mut roots = RootCertStore::empty();
        let (usable, _) = roots.add_parsable_certificates(certificates.iter().cloned());
        ensure!(usable > 0, "it holds no usable certificate");
        Ok(Authorities { roots: Arc::new(roots), certificates })
    }

    /// Whether `peer` was refused only for being one of these authorities itself.
    ///
    /// `openssl req -x509` marks a self-signed certificate as a CA. Prometheus takes it as a peer's
    /// too, but webpki does not. It has checked the dates by the time that it gives this error.
    pub fn excuses(&self, peer: &CertificateDer, error: &Error) -> bool {
        let Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
        matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
            && self.certificates.contains(peer)
    }
}

/// Accepts the servers that a CA file vouches for.
#[derive(Debug)]
pub struct ServerCheck {
    authorities: Authorities,
    chain: Arc<WebPkiServerVerifier>,
}

impl ServerCheck {
    pub fn new(authorities: Authorities) -> Result<ServerCheck> {
        let roots = Arc::clone(&authorities.roots);
        let chain =
            WebPkiServerVerifier::builder_with_provider(roots, provider().into()).build()?;
        Ok(ServerCheck { authorities, chain })
    }
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chain.verify_server_cert(peer, intermediates, name, ocsp, now) {
            Err(error) if self.authorities.excuses(peer, &error) => {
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
