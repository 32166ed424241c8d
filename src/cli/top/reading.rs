//! The value of every series at one moment, as read from `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::model::{Family, Series};

/// One scrape of an agent.
#[derive(Clone)]
pub struct Reading {
    pub taken: Instant,
    pub values: BTreeMap<Arc<Series>, f64>,
}

impl Reading {
    /// Parses Prometheus's text format. Families and labels that this version does not know are
    /// ignored, so that it can read a newer agent.
    pub fn parse(text: &str, taken: Instant) -> Result<Reading> {
        let mut values = BTreeMap::new();
        for (index, line) in text.lines().enumerate() {
            let Some((name, rest)) = line.split_once('{') else { continue };
            let Some(family) = Family::named(name) else { continue };
            let (series, value) = parse_sample(family, rest)
                .with_context(|| format!("line {} is not a sample", index + 1))?;
            *values.entry(series).or_default() += value;
        }
        let reading = Reading { taken, values };
        ensure!(reading.family(Family::HostInfo).next().is_some(), "it is not hwc-exporter");
        Ok(reading)
    }

    /// The series of one family, with their values.
    pub fn family(&self, family: Family) -> impl Iterator<Item = (&Series, f64)> {
        // Series sort by family first, and none comes before the one without labels.
        let from_first = self.values.range(Series::new(family, &[])..);
        from_first
            .take_while(move |(series, _)| series.family == family)
            .map(|(series, value)| (series.as_ref(), *value))
    }
}

/// Parses what follows a sample's opening brace: `name="value",name="value"} 1.5`.
fn parse_sample(family: Family, mut rest: &str) -> Option<(Arc<Series>, f64)> {
    let mut labels = Vec::new();
    while !rest.starts_with('}') {
        let (name, after_quote) = rest.split_once("=\"")?;
        let (value, after_value) = parse_label_value(after_quote)?;
        labels.push((name, value));
        rest = after_value.trim_start_matches(',');
    }
    let value = rest[1..].split_whitespace().next()?.parse().ok()?;
    let labels: Vec<_> = labels.iter().map(|(name, value)| (*name, value.as_str())).collect();
    Some((Series::new(family, &labels), value))
}

/// Unescapes a label's value up to its closing quote, and also returns the text after that quote.
fn parse_label_value(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                escaped => value.push(escaped),
            },
            plain => value.push(plain),
        }
    }
}
