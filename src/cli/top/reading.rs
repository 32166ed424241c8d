//! The value of every series at one moment, as read from `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::model::{Family, Series};

#[derive(Clone)]
pub struct Reading {
    pub taken: Instant,
    pub values: BTreeMap<Arc<Series>, f64>,
}

impl Reading {
    /// Reads classic text. Families and labels that this version does not know are passed over.
    pub fn parse(text: &str, taken: Instant) -> Result<Reading> {
        let mut values = BTreeMap::new();
        for (index, line) in text.lines().enumerate() {
            let Some((name, rest)) = line.split_once('{') else { continue };
            let Some(family) = Family::named(name) else { continue };
            let (series, value) = sample(family, rest)
                .with_context(|| format!("line {} is not a sample", index + 1))?;
            *values.entry(series).or_default() += value;
        }
        let reading = Reading { taken, values };
        ensure!(reading.family(Family::HostInfo).next().is_some(), "it is not hwc-exporter");
        Ok(reading)
    }

    pub fn family(&self, family: Family) -> impl Iterator<Item = (&Series, f64)> {
        let from = self.values.range(Series::new(family, &[])..);
        from.map(|(series, value)| (&**series, *value))
            .take_while(move |(series, _)| series.family == family)
    }
}

/// `name="value",name="value"} 1.5`
fn sample(family: Family, mut rest: &str) -> Option<(Arc<Series>, f64)> {
    let mut labels = Vec::new();
    while !rest.starts_with('}') {
        let (name, quoted) = rest.split_once("=\"")?;
        let (mut value, mut characters) = (String::new(), quoted.chars());
        loop {
            value.push(match characters.next()? {
                '"' => break,
                '\\' => characters.next().map(|c| if c == 'n' { '\n' } else { c })?,
                c => c,
            });
        }
        labels.push((name, value));
        rest = characters.as_str().trim_start_matches(',');
    }
    let labels: Vec<_> = labels.iter().map(|(name, value)| (*name, value.as_str())).collect();
    Some((Series::new(family, &labels), rest[1..].split_whitespace().next()?.parse().ok()?))
}
