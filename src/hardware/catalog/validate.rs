//! The rules that keep a profile from exporting malformed or doubled series.

use anyhow::{Context, Result, bail, ensure};

use super::profile::{Profile, Scale, Source, Term};
use crate::model::Family;
use crate::model::measurement::{MEASUREMENTS, Measurement};

/// The planner knows these labels' values itself.
const PLANNED_LABELS: [&str; 5] = ["socket", "l3", "cpu", "source", "pmu"];

pub fn profile(profile: &Profile) -> Result<()> {
    for (name, sources) in &profile.measurements {
        let Some(measurement) = MEASUREMENTS.iter().find(|known| known.name == name) else {
            let known: Vec<&str> = MEASUREMENTS.iter().map(|known| known.name).collect();
            bail!("unknown measurement {name:?}; expected one of {}", known.join(", "));
        };
        for (index, candidate) in sources.iter().enumerate() {
            source(measurement, candidate)
                .with_context(|| format!("{name}, source {}", index + 1))?;
        }
    }
    Ok(())
}

fn source(measurement: &Measurement, source: &Source) -> Result<()> {
    ensure!(!source.pmu.is_empty(), "pmu names no PMU");
    ensure!(!source.count.is_empty(), "count lists no event");
    ensure!(!source.document.is_empty(), "document must say where the encodings come from");
    for (index, counted) in source.count.iter().enumerate() {
        let repeats = |earlier: &Term| {
            let family = |term: &Term| term.into.unwrap_or(measurement.families[0]);
            (&earlier.event, family(earlier), &earlier.labels)
                == (&counted.event, family(counted), &counted.labels)
        };
        ensure!(!source.count[..index].iter().any(repeats), "{} is counted twice", counted.event);
        ensure!(counted.times >= 0.0 || source.own_group, "a negative times needs own_group");
        term(measurement, counted).with_context(|| counted.event.to_string())?;
    }
    Ok(())
}

fn term(measurement: &Measurement, term: &Term) -> Result<()> {
    let family = term.into.unwrap_or(measurement.families[0]);
    let metric = family.describe();
    ensure!(measurement.families.contains(&family), "it cannot count into {}", metric.name);
    ensure!(
        term.times.is_finite() && (term.times >= 0.0 || family == Family::Topdown),
        "times must not be negative"
    );
    ensure!(
        term.scale != Some(Scale::Kernel) || term.event.word().is_some(),
        "only an alias has a kernel scale"
    );
    let mut needed = metric.labels.to_vec();
    needed.retain(|label| !PLANNED_LABELS.contains(label));
    needed.sort();
    ensure!(
        term.labels.keys().eq(&needed),
        "{} needs exactly the labels [{}]",
        metric.name,
        needed.join(", ")
    );
    Ok(())
}
