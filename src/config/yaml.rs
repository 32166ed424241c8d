//! The one place that reads YAML written by people.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Error as YamlError;

use super::outline::Outline;

const MAX_BYTES: u64 = 1 << 20;

/// Reads a text file of at most 1 MiB.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is larger than 1 MiB", path.display());
    // The decoder honours a byte-order mark, so UTF-16 from Windows reads too.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Reads and parses a YAML file. An error names the file.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&read_text(path)?).with_context(|| path.display().to_string())
}

/// Parses YAML text, in which a key with nothing under it counts as absent.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    parse_keeping_nulls(&Outline::of(text).without_empty_keys())
}

/// Parses YAML text. An error gives the key and the line, but does not quote the line.
pub fn parse_keeping_nulls<T: DeserializeOwned>(text: &str) -> Result<T> {
    // These two characters are easy to miss, and would silently become part of a key or a label.
    for (line, number) in text.lines().zip(1..) {
        let content = line.split('#').next().unwrap_or_default();
        ensure!(!content.contains('\u{fffd}'), "line {number} is not UTF-8: save the file as that");
        ensure!(!content.contains('\u{a0}'), "line {number} has a no-break space: retype it");
    }
    // Errors get no excerpt, because they reach the log and nearby lines may hold secrets.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(&error, text))
}

/// Words an error for the person who wrote `text`, with the key at which it arose.
fn explain(error: &YamlError, text: &str) -> anyhow::Error {
    let mut message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let Some(location) = error.location() else { return anyhow!(message) };
    let (line, column) = (location.line(), location.column());
    if let Some(expected) = what_is_expected(error.original_error()) {
        message = format!("expected {expected} at line {line}, column {column}");
    }
    match Outline::of(text).key_at(line as usize, column as usize) {
        Some(key) => anyhow!("{}: {message}", key.escape_debug()),
        None => anyhow!(message),
    }
}

/// Says in plain words what the parser would name by a Rust type or by one of its own events.
fn what_is_expected(error: &YamlError) -> Option<&'static str> {
    let expected = match error {
        YamlError::InvalidScalar { ty, .. } => *ty,
        YamlError::Unexpected { expected, .. } => *expected,
        YamlError::SerdeInvalidValue { expected, .. } => expected.as_str(),
        YamlError::NullIntoString { .. } => return Some("a value"),
        YamlError::ExternallyTaggedEnumExpectedScalarOrMapping { .. } => "string scalar",
        _ => return None,
    };
    match expected {
        "u8" => Some("a whole number from 0 to 255"),
        "u16" => Some("a whole number from 0 to 65535"),
        "u32" => Some("a whole number without a unit or quotes, below 2^32"),
        "u64" | "usize" => Some("a whole number without a unit or quotes, not below 0"),
        "floating point" | "f64" => Some("a number such as 2 or 0.5"),
        "bool" | "boolean" => Some("true or false, without quotes"),
        "mapping start" => Some("keys with values, such as `key: value`"),
        "sequence start" => Some("a list, such as `[one, two]`"),
        "string scalar" | "scalar" => Some("a single value, and no list or keys"),
        _ if expected.starts_with("a nonzero") => Some("a whole number from 1 up"),
        _ => None,
    }
}

/// Deserializes a duration such as `500ms`, `10s` or `1m 30s`.
pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(input)?;
    humantime::parse_duration(&text).map_err(|cause| {
        D::Error::custom(format!("{text:?} is not a duration such as 500ms, 10s or 1m: {cause}"))
    })
}

/// Deserializes null as the default, since that is what a section or list becomes when all of its
/// entries are commented out.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
