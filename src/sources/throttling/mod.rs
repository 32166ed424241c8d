//! What holds a processor back: the time for which it was too hot, and its power limits.

mod files;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Gauge, Report, Setup, Source};
use crate::config::Config;
use crate::hardware::host::Host;
use crate::model::measurement::{POWER_LIMIT, THROTTLE_TIME};
use crate::model::{Cause, Coverage, Delta, Family, Meter, Reason, Scope, Series, Status};
use crate::os::files::Files;
use crate::os::platform::Platform;
use files::Reading;

/// These figures change seldom, and there is a file for each core.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// The source of throttle times and power limits. It reads them between scrapes, on a thread.
pub struct Throttling {
    platform: Platform,
    host: Arc<Host>,
    config: Config,
    reader: Option<JoinHandle<Reading>>,
    last_started: Option<Instant>,
    /// A machine that has never shown any of these files is searched again only after a new plan.
    has_found_any: bool,
    has_new_plan: bool,
    /// By the path of each file.
    timers: BTreeMap<String, Timer>,
    power_limits: Vec<Gauge>,
}

/// One file's throttle time.
struct Timer {
    meter: Arc<Meter>,
    milliseconds: u64,
    /// What it has gained since the last report, in seconds.
    unreported: f64,
    reported_until: Instant,
}

impl Throttling {
    /// It reads nothing until it is configured.
    pub fn new(platform: &Platform) -> Throttling {
        Throttling {
            platform: platform.clone(),
            host: Arc::default(),
            config: Config::default(),
            reader: None,
            last_started: None,
            has_found_any: false,
            has_new_plan: false,
            timers: BTreeMap::new(),
            power_limits: Vec::new(),
        }
    }

    fn adopt(&mut self, reading: Reading) {
        self.has_found_any |=
            !reading.throttle_times.is_empty() || !reading.power_limits.is_empty();
        let mut known = std::mem::take(&mut self.timers);
        for (path, time) in reading.throttle_times {
            let mut timer = known.remove(&path).unwrap_or_else(|| Timer {
                meter: timer_meter(time.socket, time.scope),
                milliseconds: time.milliseconds,
                unreported: 0.0,
                reported_until: self.platform.clock.now(),
            });
            timer.unreported += time.milliseconds.saturating_sub(timer.milliseconds) as f64 / 1e3;
            timer.milliseconds = time.milliseconds;
            self.timers.insert(path, timer);
        }
        self.power_limits.clear();
        for (series, value) in reading.power_limits {
            self.power_limits.push(Gauge { series, value });
        }
    }

    fn status(&self, measurement: &str, source: &str, is_found: bool) -> Status {
        let cause = if is_found {
            Cause::ok()
        } else if self.config.measurements.disables(measurement) {
            Cause::new(Reason::Disabled, "the config disables it")
        } else {
            Cause::new(Reason::Unsupported, "the kernel does not show it")
        };
        let source = if is_found { source } else { "none" };
        Status { measurement: measurement.into(), source: source.into(), cause }
    }
}

fn timer_meter(socket: u32, scope: &str) -> Arc<Meter> {
    let labels = [("socket", &*socket.to_string()), ("scope", scope)];
    Arc::new(Meter {
        series: Series::new(Family::ThrottledSeconds, &labels),
        measurement: THROTTLE_TIME.into(),
        scope: Scope::Socket(socket),
        share: 0.0,
    })
}

/// Reads all that the config wants.
fn read_files(files: &dyn Files, host: &Host, config: &Config) -> Reading {
    let mut reading = Reading::default();
    if !config.measurements.disables(THROTTLE_TIME) {
        reading.add_throttle_times(files, host);
    }
    if !config.measurements.disables(POWER_LIMIT) {
        for meter in &host.meters {
            // The kernel reads a limit on the package's first CPU.
            let first = host.cpus_of(meter.socket).next();
            let is_isolated = first.is_some_and(|cpu| host.isolated.contains(&cpu.id));
            if !is_isolated || config.sampling.read_isolated_cpus {
                reading.add_power_limits(files, meter);
            }
        }
    }
    reading
}

impl Source for Throttling {
    fn configure(&mut self, setup: &Setup) {
        self.host = Arc::clone(setup.host);
        self.config = setup.config.clone();
        self.has_new_plan = self.last_started.is_some();
        // Nothing is served before the first plan, so the first reading delays no scrape.
        if self.last_started.is_none() {
            self.last_started = Some(self.platform.clock.now());
            self.adopt(read_files(&*self.platform.files, &self.host, &self.config));
        }
    }

    fn read(&mut self, _deadline: Instant, report: &mut Report) {
        if let Some(reader) = self.reader.take_if(|reader| reader.is_finished()) {
            self.adopt(reader.join().unwrap_or_default());
        }
        let now = self.platform.clock.now();
        for timer in self.timers.values_mut() {
            let elapsed = now - std::mem::replace(&mut timer.reported_until, now);
            let coverage = Coverage::counted(elapsed.as_secs_f64());
            let amount =
                if coverage.is_empty() { 0.0 } else { std::mem::take(&mut timer.unreported) };
            report.deltas.push(Delta { amount, ..Delta::without_amount(&timer.meter, coverage) });
        }
        report.gauges.extend_from_slice(&self.power_limits);
        report.statuses.push(self.status(THROTTLE_TIME, "sysfs", !self.timers.is_empty()));
        report.statuses.push(self.status(POWER_LIMIT, "powercap", !self.power_limits.is_empty()));
    }

    fn maintain(&mut self) {
        let clock = &self.platform.clock;
        let is_due = self.last_started.is_some_and(|last| clock.since(last) >= SHORTEST_PERIOD);
        if !is_due || self.reader.is_some() || !(self.has_found_any || self.has_new_plan) {
            return;
        }
        self.has_new_plan = false;
        self.last_started = Some(clock.now());
        let files = Arc::clone(&self.platform.files);
        let (host, config) = (Arc::clone(&self.host), self.config.clone());
        let thread = thread::Builder::new().name("hwc-throttling".into());
        self.reader = thread.spawn(move || read_files(&*files, &host, &config)).ok();
    }
}
