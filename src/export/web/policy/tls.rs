//! `tls_server_config`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ServerConfig, SupportedCipherSuite, version};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use super::clients::{ClientAuth, ClientCheck};
use crate::config::secret::Secret;
use crate::net::certificates::{self, Authorities};

/// Suites that exporter-toolkit knows and that we never offer. A list may name them among others.
const LEFT_OUT_SUITES: [&str; 8] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
];

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    cert: Option<Secret>,
    cert_file: Option<String>,
    key: Option<Secret>,
    key_file: Option<String>,
    client_ca: Option<Secret>,
    client_ca_file: Option<String>,
    client_auth_type: ClientAuth,
    client_allowed_sans: Option<Vec<String>>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    cipher_suites: Vec<String>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Vec<Curve>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

#[derive(PartialEq, Deserialize)]
enum Curve {
    #[serde(rename = "CurveP256")]
    P256,
    #[serde(rename = "CurveP384")]
    P384,
    #[serde(rename = "CurveP521")]
    P521,
    X25519,
}

impl Settings {
    pub fn needs_certificate(&self) -> bool {
        self.client_auth_type.requires()
    }

    /// `None` for plain HTTP. `read` gives the text of a file that the settings name.
    pub fn acceptor(
        &self,
        mut read: impl FnMut(&str) -> Result<String>,
    ) -> Result<Option<TlsAcceptor>> {
        if *self == Settings::default() {
            return Ok(None);
        }
        // The text of a setting that has both forms, and what to call it in an error.
        let mut pem = |key: &str, inline: &Option<Secret>, file: &Option<String>| {
            let inline = inline.as_ref().filter(|text| !text.expose().is_empty());
            match (inline, file.as_deref().filter(|name| !name.is_empty())) {
                (None, None) => Ok(None),
                (Some(text), None) => Ok(Some((text.expose().to_owned(), key.to_owned()))),
                (None, Some(name)) if name.contains("-----") => {
                    bail!("{key}_file takes a path; PEM text goes in {key}")
                }
                (None, Some(name)) => Ok(Some((read(name)?, name.to_owned()))),
                (Some(_), Some(_)) => bail!("give only one of {key} and {key}_file"),
            }
        };
        let (text, name) =
            pem("cert", &self.cert, &self.cert_file)?.context("cert_file or cert is missing")?;
        let chain = certificates::certificates(&text).context(name)?;
        let (text, name) =
            pem("key", &self.key, &self.key_file)?.context("key_file or key is missing")?;
        let key = certificates::private_key(&text).context(name)?;
        let ca = pem("client_ca", &self.client_ca, &self.client_ca_file)?;
        let ca = ca.map(|(text, name)| Authorities::parse(&text).context(name)).transpose()?;
        let clients =
            ClientCheck::new(self.client_auth_type, ca, self.client_allowed_sans.clone())?;

        let allowed =
            self.min_version.unwrap_or(Version::Tls10)..=self.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls12, &version::TLS12), (Version::Tls13, &version::TLS13)];
        let versions = versions.iter().filter(|(version, _)| allowed.contains(version));
        let versions: Vec<_> = versions.map(|(_, version)| *version).collect();
        ensure!(!versions.is_empty(), "min_version and max_version must allow TLS12 or TLS13");

        let mut config = ServerConfig::builder_with_provider(Arc::new(self.provider()?))
            .with_protocol_versions(&versions)
            .context("cipher_suites")?
            .with_client_cert_verifier(Arc::new(clients))
            .with_single_cert(chain, key)
            .context("the certificate and the key cannot be used together")?;
        config.ignore_client_order = self.prefer_server_cipher_suites.unwrap_or(true);
        config.alpn_protocols = vec!["http/1.1".into(), "http/1.0".into()];
        Ok(Some(Arc::new(config).into()))
    }

    fn provider(&self) -> Result<CryptoProvider> {
        let mut provider = certificates::provider();
        if !self.cipher_suites.is_empty() {
            provider.cipher_suites = self.suites(&provider.cipher_suites)?;
        }
        if !self.curve_preferences.is_empty() {
            let group = |curve: &Curve| match curve {
                Curve::P256 => Some(ring::kx_group::SECP256R1),
                Curve::P384 => Some(ring::kx_group::SECP384R1),
                Curve::P521 => None,
                Curve::X25519 => Some(ring::kx_group::X25519),
            };
            provider.kx_groups = self.curve_preferences.iter().filter_map(group).collect();
            ensure!(
                !provider.kx_groups.is_empty(),
                "curve_preferences: CurveP521 is not supported"
            );
        }
        Ok(provider)
    }

    fn suites(&self, supported: &[SupportedCipherSuite]) -> Result<Vec<SupportedCipherSuite>> {
        let name_of =
            |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        let mut suites = Vec::new();
        for name in
            self.cipher_suites.iter().filter(|name| !LEFT_OUT_SUITES.contains(&name.as_str()))
        {
            let suite = supported.iter().find(|suite| name_of(suite) == *name);
            suites
                .push(*suite.with_context(|| format!("cipher_suites: {name:?} is not supported"))?);
        }
        ensure!(
            !suites.is_empty(),
            "cipher_suites: only suites with ECDHE and GCM or CHACHA20 are supported"
        );
        // In exporter-toolkit the list is for TLS 1.2, so one without TLS 1.3 suites allows them all.
        if suites.iter().all(|suite| suite.tls13().is_none()) {
            suites.extend(supported.iter().filter(|suite| suite.tls13().is_some()));
        }
        Ok(suites)
    }
}
