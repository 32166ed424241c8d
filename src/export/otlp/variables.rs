//! Reads OpenTelemetry's standard `OTEL_*` environment variables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::config::otlp::check_period;

/// Environment variables, by name.
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// Returns the `OTEL_*` variables of this process.
    pub fn from_environment() -> Variables {
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("OTEL_") {
                variables.insert(name.into_owned(), value.to_string_lossy().into_owned());
            }
        }
        Variables(variables)
    }

    /// Returns a variable's text. The specification counts an empty variable as unset.
    pub fn text(&self, name: &str) -> Option<&str> {
        let text = self.0.get(name)?.trim();
        if text.is_empty() { None } else { Some(text) }
    }

    /// Parses a variable if it is set. An error names the variable.
    pub fn get<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        match self.text(name) {
            Some(text) => Ok(Some(parse(text).context(name.to_owned())?)),
            None => Ok(None),
        }
    }

    /// Parses `OTEL_EXPORTER_OTLP_METRICS_<option>`, or else `OTEL_EXPORTER_OTLP_<option>`.
    pub fn exporter_option<T>(
        &self,
        option: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.get(&format!("OTEL_EXPORTER_OTLP_METRICS_{option}"), &parse)? {
            Some(value) => Ok(Some(value)),
            None => self.get(&format!("OTEL_EXPORTER_OTLP_{option}"), &parse),
        }
    }
}

/// Parses a boolean. The specification counts anything but `true` as false.
pub fn boolean(text: &str) -> Result<bool> {
    Ok(text.eq_ignore_ascii_case("true"))
}

/// Parses a file's path.
pub fn path(text: &str) -> Result<PathBuf> {
    Ok(text.into())
}

/// Parses the name of an enum's variant, as the config file spells it but in any case.
pub fn choice<T: DeserializeOwned>(text: &str) -> Result<T> {
    let name = text.to_ascii_lowercase();
    Ok(T::deserialize(StrDeserializer::<Error>::new(&name))?)
}

/// Parses an interval or a timeout, which variables give in milliseconds.
pub fn milliseconds(text: &str) -> Result<Duration> {
    let count =
        text.parse().with_context(|| format!("{text:?} is not a number of milliseconds"))?;
    check_period(Duration::from_millis(count))
}

/// Parses a percent-encoded `key=value,key=value`. Errors quote nothing, as values may be secret.
pub fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for (index, entry) in text.split(',').enumerate() {
        if entry.trim().is_empty() {
            continue;
        }
        match entry.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => {
                pairs.push((percent_decode(key), percent_decode(value)));
            }
            _ => bail!("entry {} is not of the form key=value", index + 1),
        }
    }
    Ok(pairs)
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
}
