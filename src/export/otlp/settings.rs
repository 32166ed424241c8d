//! Where and how to push: the standard `OTEL_*` variables, laid over the config file's `otlp`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::config::yaml;
use crate::export::client::{TlsFiles, Url};
use crate::export::secret::Secret;

const GRPC_PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const HTTP_PATH: &str = "/v1/metrics";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct OtlpSettings {
    endpoint: Option<Secret>,
    protocol: Protocol,
    #[serde(deserialize_with = "headers")]
    headers: HeaderMap,
    #[serde(deserialize_with = "period")]
    interval: Duration,
    #[serde(deserialize_with = "period")]
    timeout: Duration,
    compression: Compression,
    insecure: bool,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    resource_attributes: BTreeMap<String, String>,
}

impl Default for OtlpSettings {
    fn default() -> OtlpSettings {
        OtlpSettings {
            endpoint: None,
            protocol: Protocol::Http,
            headers: HeaderMap::new(),
            interval: Duration::from_secs(60),
            timeout: Duration::from_secs(10),
            compression: Compression::None,
            insecure: false,
            ca_file: None,
            cert_file: None,
            key_file: None,
            resource_attributes: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Protocol {
    #[serde(rename = "http/protobuf")]
    Http,
    #[serde(rename = "grpc")]
    Grpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
}

/// All that a push needs, checked.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub interval: Duration,
    pub timeout: Duration,
    pub compression: Compression,
    pub tls: TlsFiles,
    pub resource: BTreeMap<String, String>,
}

impl OtlpSettings {
    /// `None` when OTLP is off.
    pub fn target(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Target>> {
        let env = Environment(&variable);
        let pushes =
            |list: &str| Ok(list.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
        if env.get("OTEL_SDK_DISABLED", is_true)? == Some(true)
            || env.get("OTEL_METRICS_EXPORTER", pushes)? == Some(false)
        {
            return Ok(None);
        }
        if self.endpoint.is_none() && env.exporter("ENDPOINT", |_| Ok(()))?.is_none() {
            return Ok(None);
        }
        env.exporter("TEMPORALITY_PREFERENCE", |text| {
            let cumulative = text.eq_ignore_ascii_case("cumulative");
            ensure!(cumulative, "only cumulative is supported; the collector's cumulativetodelta processor makes deltas");
            Ok(())
        })?;
        let protocol = env.exporter("PROTOCOL", choice)?.unwrap_or(self.protocol);
        let mut headers = self.headers.clone();
        headers
            .extend(env.exporter("HEADERS", |text| header_map(pairs(text)?))?.unwrap_or_default());
        let file = |name, default: &Option<PathBuf>| -> Result<_> {
            Ok(env.exporter(name, |text| Ok(text.into()))?.or(default.clone()))
        };
        let timeout = env.exporter("TIMEOUT", milliseconds)?;
        Ok(Some(Target {
            url: self.url(&env, protocol)?,
            protocol,
            headers,
            interval: env
                .get("OTEL_METRIC_EXPORT_INTERVAL", milliseconds)?
                .unwrap_or(self.interval),
            timeout: timeout
                .or(env.get("OTEL_METRIC_EXPORT_TIMEOUT", milliseconds)?)
                .unwrap_or(self.timeout),
            compression: env.exporter("COMPRESSION", choice)?.unwrap_or(self.compression),
            tls: TlsFiles {
                ca: file("CERTIFICATE", &self.ca_file)?,
                cert: file("CLIENT_CERTIFICATE", &self.cert_file)?,
                key: file("CLIENT_KEY", &self.key_file)?,
            },
            resource: self.resource(&env)?,
        }))
    }

    fn url(&self, env: &Environment, protocol: Protocol) -> Result<Url> {
        let insecure = env.exporter("INSECURE", is_true)?.unwrap_or(self.insecure);
        let exact = |text: &str| match protocol {
            Protocol::Http => Url::parse(text),
            Protocol::Grpc => {
                let scheme = if insecure { "http://" } else { "https://" };
                let scheme = if text.contains("://") { "" } else { scheme };
                let mut url = Url::parse(&format!("{scheme}{text}"))?;
                url.path = GRPC_PATH.into();
                Ok(url)
            }
        };
        let base = |text: &str| {
            let mut url = exact(text)?;
            if protocol == Protocol::Http && !url.path.ends_with(HTTP_PATH) {
                url.path = format!("{}{HTTP_PATH}", url.path.trim_end_matches('/'));
            }
            Ok(url)
        };
        if let Some(url) = env.get("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", exact)? {
            return Ok(url);
        }
        match env.get("OTEL_EXPORTER_OTLP_ENDPOINT", base)? {
            Some(url) => Ok(url),
            None => {
                base(self.endpoint.clone().unwrap_or_default().0.trim()).context("otlp.endpoint")
            }
        }
    }

    fn resource(&self, env: &Environment) -> Result<BTreeMap<String, String>> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let defaults = [
            ("service.name", "hwc-exporter"),
            ("service.version", env!("CARGO_PKG_VERSION")),
            // Prometheus makes this the `instance` label, which keeps nodes apart.
            ("service.instance.id", &host),
            ("host.name", &host),
        ];
        let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.into(), value.into())));
        resource.extend(self.resource_attributes.clone());
        resource.extend(env.get("OTEL_RESOURCE_ATTRIBUTES", pairs)?.unwrap_or_default());
        resource
            .extend(env.get("OTEL_SERVICE_NAME", |name| Ok(("service.name".into(), name.into())))?);
        Ok(resource)
    }
}

struct Environment<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    /// An empty variable counts as unset.
    fn get<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let text = self.0(name).filter(|text| !text.trim().is_empty());
        text.map(|text| parse(text.trim())).transpose().with_context(|| name.to_owned())
    }

    /// The variable for metrics, or else the one for all signals.
    fn exporter<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        match self.get(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"), &parse)? {
            None => self.get(&format!("OTEL_EXPORTER_OTLP_{name}"), &parse),
            found => Ok(found),
        }
    }
}

fn is_true(text: &str) -> Result<bool> {
    Ok(text.eq_ignore_ascii_case("true"))
}

fn choice<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let name = text.to_ascii_lowercase().into_deserializer();
    Ok(T::deserialize(name).map_err(|error: serde::de::value::Error| error)?)
}

fn milliseconds(text: &str) -> Result<Duration> {
    let count =
        text.parse().with_context(|| format!("{text:?} is not a number of milliseconds"))?;
    within_bounds(Duration::from_millis(count))
}

fn period<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    within_bounds(yaml::duration(input)?).map_err(D::Error::custom)
}

fn within_bounds(period: Duration) -> Result<Duration> {
    let bounds = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    ensure!(
        bounds.contains(&period),
        "{} is not from 100ms to 24h",
        humantime::format_duration(period)
    );
    Ok(period)
}

/// `key=value,key=value`, percent-encoded. Errors quote nothing, as the values may be secret.
fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pair = |(index, entry): (usize, &str)| match entry.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((decode(key), decode(value))),
        _ => bail!("entry {} is not of the form key=value", index + 1),
    };
    text.split(',').enumerate().filter(|(_, entry)| !entry.trim().is_empty()).map(pair).collect()
}

fn headers<'de, D: Deserializer<'de>>(input: D) -> Result<HeaderMap, D::Error> {
    header_map(BTreeMap::deserialize(input)?).map_err(D::Error::custom)
}

fn header_map(pairs: impl IntoIterator<Item = (String, String)>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(name)?;
        let mut value = HeaderValue::try_from(value.trim())
            .with_context(|| format!("the header {name} holds a control character"))?;
        // Keeps it out of `Debug` output.
        value.set_sensitive(true);
        headers.try_insert(name, value)?;
    }
    Ok(headers)
}

#[cfg(test)]
#[path = "settings_tests.rs"]
mod tests;
