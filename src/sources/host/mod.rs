//! What follows from the machine and the plan alone: constant gauges, why measurements are left
//! out, and the time that they miss meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::{Gauge, Report, Setup, Source};
use crate::hardware::plan::Outcome;
use crate::model::measurement::MEASUREMENTS;
use crate::model::{Coverage, Delta, Family, Meter, Scope, Series, Status};
use crate::os::clock::Clock;
use crate::os::platform::Platform;

/// The source that reads nothing.
pub struct HostFacts {
    clock: Clock,
    constants: Vec<Gauge>,
    statuses: Vec<Status>,
    /// For each measurement and socket that has coverage, the share that no group is planned for.
    gaps: BTreeMap<(Arc<str>, u32), f64>,
    /// A meter for each of those gaps, which reports all of its time as missed.
    meters: Vec<Arc<Meter>>,
    reported_until: Option<Instant>,
}

impl HostFacts {
    /// It reports nothing until it is configured.
    pub fn new(platform: &Platform) -> HostFacts {
        HostFacts {
            clock: platform.clock.clone(),
            constants: Vec::new(),
            statuses: Vec::new(),
            gaps: BTreeMap::new(),
            meters: Vec::new(),
            reported_until: None,
        }
    }

    fn find_gaps(&mut self, outcomes: &[Outcome]) {
        // A socket whose CPUs are all offline still draws power, unmeasured.
        self.gaps.retain(|(_, socket), _| outcomes.iter().all(|it| it.socket != *socket));
        for share in self.gaps.values_mut() {
            *share = 1.0;
        }
        for outcome in outcomes.iter().filter(|outcome| outcome.has_coverage()) {
            let mut share = 0.0;
            for other in outcomes {
                if other.is_for(&outcome.measurement, outcome.socket) && !other.is_ok() {
                    share += other.share;
                }
            }
            self.gaps.insert((Arc::clone(&outcome.measurement), outcome.socket), share);
        }
    }
}

impl Source for HostFacts {
    fn configure(&mut self, Setup { plan, .. }: &Setup) {
        self.reported_until.get_or_insert(self.clock.now());
        self.constants.clear();
        for (series, value) in &plan.constants {
            self.constants.push(Gauge { series: Arc::clone(series), value: *value });
        }
        self.statuses.clear();
        for outcome in plan.outcomes.iter().filter(|outcome| !outcome.is_ok()) {
            self.statuses.push(Status {
                measurement: Arc::clone(&outcome.measurement),
                source: outcome.source.as_str().into(),
                cause: outcome.cause.clone(),
            });
        }
        self.find_gaps(&plan.outcomes);
        self.meters.clear();
        for ((measurement, socket), &share) in self.gaps.iter().filter(|(_, share)| **share > 0.0) {
            self.meters.push(Arc::new(Meter {
                series: Series::new(family_of(measurement), &[]),
                measurement: Arc::clone(measurement),
                scope: Scope::Socket(*socket),
                share,
            }));
        }
    }

    fn read(&mut self, _deadline: Instant, report: &mut Report) {
        let Some(reported_until) = &mut self.reported_until else { return };
        let elapsed = self.clock.since(*reported_until);
        *reported_until += elapsed;
        for meter in &self.meters {
            report
                .deltas
                .push(Delta::without_amount(meter, Coverage::missed(elapsed.as_secs_f64())));
        }
        report.gauges.extend_from_slice(&self.constants);
        report.statuses.extend_from_slice(&self.statuses);
    }
}

/// The family that a measurement counts into. Those that the table lacks are the config's events.
fn family_of(measurement: &str) -> Family {
    let row = MEASUREMENTS.iter().find(|row| row.name == measurement);
    row.map_or(Family::Events, |row| row.families[0])
}
