//! Deciding when to plan again: after hotplug, a new driver, a stopped group, a pause or a reload.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{info, warn};

use super::engine::Engine;
use super::gap_log::GapLog;
use super::host_changes::HostChanges;
use super::peaks::are_channels_joined;
use super::survey::{Survey, descriptors_for_counters, survey};
use crate::config::Config;
use crate::hardware::catalog::profile::Profile;
use crate::hardware::catalog::{Catalog, GENERIC};
use crate::hardware::host::Host;
use crate::hardware::host::ratings::Ratings;
use crate::hardware::plan::Request;
use crate::model::Reason;
use crate::os::platform::Platform;
use crate::sources::Setup;

/// Energy registers are read at least every 30 s, whatever the sampling interval, so that none
/// wraps twice unseen. This leaves room for a tick that comes late.
const LONGEST_TICK: Duration = Duration::from_secs(25);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(900);

/// Keeps the engine's plan current.
pub struct Supervisor {
    pub config: Config,
    pub platform: Platform,
    pub is_running: bool,
    profile: Profile,
    host: Arc<Host>,
    is_paused: bool,
    host_changes: HostChanges,
    /// This is set while something does not work that a new plan might mend.
    retry: Option<Retry>,
    gap_log: GapLog,
    /// The last plan's shortage of spare counters, so that the log tells of each only once.
    spare_counter_shortage: Option<String>,
}

#[derive(Clone, Copy)]
struct Retry {
    fault_since: Instant,
    due: Instant,
}

impl Supervisor {
    /// Reads the host and chooses its profile, but plans nothing yet.
    pub fn new(config: &Config, catalog: &Catalog, platform: Platform) -> Supervisor {
        let host_changes = HostChanges::new(&platform);
        let host = Arc::new(Host::read(&platform));
        Supervisor {
            config: config.clone(),
            is_running: false,
            profile: catalog.select(&host.cpu),
            is_paused: false,
            retry: None,
            gap_log: GapLog::default(),
            spare_counter_shortage: None,
            platform,
            host,
            host_changes,
        }
    }

    /// Logs what machine this is, and makes the first plan.
    pub fn start(&mut self, engine: &Mutex<Engine>) {
        let Host { cpu, cpus, problems, .. } = &*self.host;
        if let Some(machine) = &self.config.simulate {
            warn!(machine, "SIMULATED machine: no number comes from real hardware");
        }
        info!(
            vendor = cpu.vendor,
            family = format!("{:#x}", cpu.family),
            model = format!("{:#x}", cpu.model),
            cpus = cpus.len(),
            profile = self.profile.name,
            "found the CPU"
        );
        if self.profile.name == GENERIC {
            info!("no profile knows this CPU, so only the kernel's generic events are counted");
        }
        if let Some(problem) = problems.first() {
            warn!(files = problems.len(), "CPUs are left out: {problem}");
        }
        let ratings = Ratings::read(&*self.platform.files, &self.host);
        engine.lock().ratings = ratings;
        self.is_running = true;
        self.replan(engine, self.platform.clock.now());
    }

    /// Releases the programmable counters, or takes them again.
    pub fn set_paused(&mut self, is_paused: bool, engine: &Mutex<Engine>) {
        let has_changed = std::mem::replace(&mut self.is_paused, is_paused) != is_paused;
        if has_changed && self.is_running {
            self.replan(engine, self.platform.clock.now());
        }
    }

    /// Plans for a new config and its profiles.
    pub fn reload(&mut self, config: &Config, catalog: &Catalog, engine: &Mutex<Engine>) {
        self.config = config.clone();
        self.profile = catalog.select(&self.host.cpu);
        self.replan(engine, self.platform.clock.now());
    }

    /// Does what is due. Returns when to call again, or `None` once the agent has stopped.
    pub fn tick(&mut self, engine: &Mutex<Engine>) -> Option<Instant> {
        if !self.is_running {
            return None;
        }
        let period = self.config.sampling.interval.min(LONGEST_TICK);
        let clock = self.platform.clock.clone();
        {
            let mut engine = engine.lock();
            if clock.since(engine.last_refresh) >= period {
                engine.refresh();
            }
            for source in &mut engine.sources {
                source.maintain();
            }
            if std::mem::take(&mut engine.has_stopped) {
                self.retry = Some(Retry { fault_since: clock.now(), due: clock.now() });
            }
        }
        let unchanged_at = self.host_changes.last_check;
        if self.host_changes.check(&self.platform)
            || self.retry.is_some_and(|retry| retry.due <= clock.now())
        {
            self.read_host();
            self.replan(engine, unchanged_at);
        }
        let statuses = engine.lock().report.statuses.clone();
        self.gap_log.update(&statuses);
        Some(engine.lock().last_refresh + period)
    }

    fn read_host(&mut self) {
        self.host_changes = HostChanges::new(&self.platform);
        let host = Host::read(&self.platform);
        // A topology file that was fine before is no reason to stop counting its CPU.
        match host.problems.iter().find(|problem| !self.host.problems.contains(problem)) {
            Some(problem) => {
                tracing::debug!("keeping the last known topology: {problem}");
                self.host_changes.forget();
            }
            None => self.host = Arc::new(host),
        }
    }

    /// Finds a plan that works, while scrapes go on, and then moves the engine to it.
    fn replan(&mut self, engine: &Mutex<Engine>, unseen_since: Instant) {
        let (trials, had_fault) = {
            let engine = engine.lock();
            let trials: Vec<_> = engine.sources.iter().filter_map(|it| it.trial()).collect();
            (trials, engine.report.has_fault)
        };
        let Supervisor { host, profile, config, .. } = &*self;
        let descriptors = descriptors_for_counters(&self.platform);
        let request = Request { host, profile, config, paused: self.is_paused, descriptors };
        let Survey { plan, was_refused } = survey(request, &trials);
        let (statuses, has_fault) = {
            let mut engine = engine.lock();
            engine.ratings.are_channels_joined = are_channels_joined(&plan, profile);
            engine.configure(&Setup { config, host, plan: &plan, unseen_since });
            (engine.report.statuses.clone(), engine.report.has_fault)
        };
        let is_unreadable = plan.outcomes.iter().any(|it| it.cause.reason == Reason::Failed);
        self.schedule_retry(was_refused || is_unreadable || had_fault || has_fault);
        self.gap_log.update(&statuses);
        let shortage = plan.spare_counter_shortage(&self.host, &self.config);
        if let Some(text) = shortage.as_ref().filter(|_| shortage != self.spare_counter_shortage) {
            warn!("{text}");
        }
        self.spare_counter_shortage = shortage;
    }

    /// The longer a fault has lasted, the less often it is worth a trial.
    fn schedule_retry(&mut self, has_fault: bool) {
        let now = self.platform.clock.now();
        let fault_since = self.retry.map_or(now, |retry| retry.fault_since);
        let wait = ((now - fault_since) / 8).clamp(FIRST_RETRY, LONGEST_RETRY);
        self.retry = has_fault.then_some(Retry { fault_since, due: now + wait });
    }
}
