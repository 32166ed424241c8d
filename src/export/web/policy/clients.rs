//! Which client certificates are accepted.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use serde::Deserialize;

use crate::net::certificates::{self, Authorities};

/// The values of `client_auth_type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ClientAuth {
    #[default]
    #[serde(alias = "")]
    NoClientCert,
    RequestClientCert,
    #[serde(alias = "RequireClientCert")]
    RequireAnyClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

impl ClientAuth {
    pub fn requires(self) -> bool {
        matches!(self, Self::RequireAnyClientCert | Self::RequireAndVerifyClientCert)
    }

    fn verifies(self) -> bool {
        matches!(self, Self::VerifyClientCertIfGiven | Self::RequireAndVerifyClientCert)
    }
}

#[derive(Debug)]
pub struct ClientCheck {
    auth: ClientAuth,
    issuers: Option<(Authorities, Arc<dyn ClientCertVerifier>)>,
    names: Option<Vec<String>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCheck {
    pub fn new(
        auth: ClientAuth,
        ca: Option<Authorities>,
        names: Option<Vec<String>>,
    ) -> Result<ClientCheck> {
        ensure!(ca.is_some() || !auth.verifies(), "{auth:?} needs client_ca_file or client_ca");
        ensure!(
            ca.is_none() || auth.verifies(),
            "{auth:?} would ignore the client CA; set client_auth_type to RequireAndVerifyClientCert"
        );
        ensure!(
            names.is_none() || auth.requires(),
            "client_allowed_sans needs a client_auth_type that requires a certificate"
        );
        let is_email = |name: &String| name.contains('@') && !name.contains(':');
        ensure!(
            !names.iter().flatten().any(is_email),
            "client_allowed_sans takes DNS names, IP addresses and URIs, but no e-mail addresses"
        );
        let with_verifier = |ca: Authorities| {
            let (roots, provider) = (Arc::clone(&ca.roots), certificates::provider().into());
            WebPkiClientVerifier::builder_with_provider(roots, provider)
                .build()
                .map(|chain| (ca, chain))
        };
        let algorithms = certificates::provider().signature_verification_algorithms;
        Ok(ClientCheck { auth, issuers: ca.map(with_verifier).transpose()?, names, algorithms })
    }
}

fn has_name(peer: &CertificateDer, name: &str) -> bool {
    let Ok(peer) = webpki::EndEntityCert::try_from(peer) else { return false };
    match name.parse::<IpAddr>() {
        Ok(address) => peer.verify_is_valid_for_subject_name(&address.into()).is_ok(),
        // Compared as text, so a wildcard certificate matches only a wildcard entry.
        Err(_) => peer.valid_dns_names().chain(peer.valid_uri_names()).any(|own| own == name),
    }
}

impl ClientCertVerifier for ClientCheck {
    fn offer_client_auth(&self) -> bool {
        self.auth != ClientAuth::NoClientCert
    }

    fn client_auth_mandatory(&self) -> bool {
        self.auth.requires()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.issuers.as_ref().map_or(&[], |(_, chain)| chain.root_hint_subjects())
    }

    fn verify_client_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some((authorities, chain)) = &self.issuers
            && let Err(error) = chain.verify_client_cert(peer, intermediates, now)
            && !authorities.excuses(peer, &error)
        {
            return Err(error);
        }
        match &self.names {
            Some(names) if !names.iter().any(|name| has_name(peer, name)) => {
                Err(CertificateError::NotValidForName.into())
            }
            _ => Ok(ClientCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, peer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, peer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
