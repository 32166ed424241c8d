//! The rules that keep a profile from exporting malformed or doubled series.

use anyhow::{Context, Result, bail, ensure};

use super::profile::{Profile, Scale, Source, Term};
use crate::model::Family;
use crate::model::measurement::{MEASUREMENTS, Measurement};

/// The planner knows these labels' values itself.
const PLANNED_LABELS: [&str; 5] = ["socket", "l3", "cpu", "source", "pmu"];

/// Checks every source of a profile, and names the first that breaks a rule.
pub fn check_profile(profile: &Profile) -> Result<()> {
    for (name, sources) in &profile.measurements {
        let Some(measurement) = MEASUREMENTS.iter().find(|known| known.name == name) else {
            let known: Vec<&str> = MEASUREMENTS.iter().map(|known| known.name).collect();
            bail!("unknown measurement {name:?}; expected one of {}", known.join(", "));
        };
        for (index, source) in sources.iter().enumerate() {
            check_source(measurement, source)
                .with_context(|| format!("{name}, source {}", index + 1))?;
        }
    }
    Ok(())
}

fn check_source(measurement: &Measurement, source: &Source) -> Result<()> {
    ensure!(!source.pmu.is_empty(), "pmu names no PMU");
    ensure!(!source.count.is_empty(), "count lists no event");
    ensure!(!source.document.is_empty(), "document must say where the encodings come from");
    for (index, term) in source.count.iter().enumerate() {
        for earlier in &source.count[..index] {
            let same_series = family_of(earlier, measurement) == family_of(term, measurement)
                && earlier.labels == term.labels;
            ensure!(!same_series || earlier.event != term.event, "{} is counted twice", term.event);
        }
        // A difference is only right if its events count at the same time.
        ensure!(term.times >= 0.0 || source.own_group, "a negative times needs own_group");
        check_term(measurement, term).with_context(|| term.event.to_string())?;
    }
    Ok(())
}

fn family_of(term: &Term, measurement: &Measurement) -> Family {
    term.into.unwrap_or(measurement.families[0])
}

fn check_term(measurement: &Measurement, term: &Term) -> Result<()> {
    let family = family_of(term, measurement);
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
