//! Deciding when to plan again: after hotplug, a new driver, a stopped group, a pause or a reload.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{info, warn};

use super::engine::Engine;
use super::survey::survey;
use super::watch::Watch;
use crate::config::Config;
use crate::hardware::catalog::profile::Profile;
use crate::hardware::catalog::{Catalog, GENERIC};
use crate::hardware::host::Host;
use crate::hardware::plan::{Cause, Reason};
use crate::model::measurement::MEMORY_IO;
use crate::os::platform::Platform;

/// Energy registers must be read more often than they wrap, whatever the interval.
const LONGEST_TICK: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(900);
const GPU_RESCAN: Duration = Duration::from_secs(60);

/// What people run the agent for, so that the log says why a machine lacks them.
const HEADLINES: [&str; 4] = ["cycles", "flops", MEMORY_IO, "package_energy"];

pub struct Supervisor {
    pub config: Config,
    pub platform: Platform,
    pub running: bool,
    profile: Profile,
    host: Arc<Host>,
    paused: bool,
    watch: Watch,
    setbacks_seen: u64,
    /// While something is amiss: since when, and when to try again.
    retry: Option<(Instant, Instant)>,
    gpus_scanned: Instant,
    logged: BTreeSet<(Cause, Arc<str>)>,
}

impl Supervisor {
    pub fn new(config: &Config, catalog: &Catalog, platform: Platform) -> Supervisor {
        let watch = Watch::new(&platform);
        let host = Arc::new(Host::read(&platform));
        Supervisor {
            config: config.clone(),
            running: false,
            profile: catalog.select(&host.cpu),
            paused: false,
            setbacks_seen: 0,
            retry: None,
            gpus_scanned: Instant::now(),
            logged: BTreeSet::new(),
            platform,
            host,
            watch,
        }
    }

    pub fn start(&mut self, engine: &Mutex<Engine>) {
        let Host { cpu, cpus, problems, .. } = &*self.host;
        if let Some(machine) = &self.config.simulate {
            warn!(machine, "SIMULATED machine: no number comes from real hardware");
        }
        let (family, model) = (format!("{:#x}", cpu.family), format!("{:#x}", cpu.model));
        info!(
            vendor = cpu.vendor,
            family,
            model,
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
        self.running = true;
        self.replan(engine, Instant::now());
    }

    pub fn set_paused(&mut self, paused: bool, engine: &Mutex<Engine>) {
        if std::mem::replace(&mut self.paused, paused) != paused && self.running {
            self.replan(engine, Instant::now());
        }
    }

    pub fn reload(&mut self, config: &Config, catalog: &Catalog, engine: &Mutex<Engine>) {
        (self.config, self.profile) = (config.clone(), catalog.select(&self.host.cpu));
        self.replan(engine, Instant::now());
    }

    /// Does what is due, and returns when to come back: `None` once stopped.
    pub fn tick(&mut self, engine: &Mutex<Engine>) -> Option<Instant> {
        let period =
            Some(self.config.sampling.interval.min(LONGEST_TICK)).filter(|_| self.running)?;
        let setbacks = {
            let mut engine = engine.lock();
            if engine.refreshed.elapsed() >= period {
                engine.refresh();
            }
            if self.gpus_scanned.elapsed() >= GPU_RESCAN {
                self.gpus_scanned = Instant::now();
                engine.gpus.iter_mut().for_each(|gpus| gpus.rescan(&self.config));
            }
            engine.readers.repin();
            engine.totals.setbacks
        };
        if std::mem::replace(&mut self.setbacks_seen, setbacks) != setbacks {
            self.retry = Some((Instant::now(), Instant::now()));
        }
        let last_seen = self.watch.glanced;
        if self.watch.sees_change(&self.platform)
            || self.retry.is_some_and(|(_, due)| due <= Instant::now())
        {
            self.read_host();
            self.replan(engine, last_seen);
        }
        Some(engine.lock().refreshed + period)
    }

    fn read_host(&mut self) {
        self.watch = Watch::new(&self.platform);
        let host = Host::read(&self.platform);
        // A topology file that was fine before is no reason to stop counting its CPU.
        match host.problems.iter().find(|problem| !self.host.problems.contains(problem)) {
            Some(problem) => {
                tracing::debug!("keeping the last known topology: {problem}");
                self.watch.forget();
            }
            None => self.host = Arc::new(host),
        }
    }

    fn replan(&mut self, engine: &Mutex<Engine>, unseen_since: Instant) {
        let (proven, all_sound) = {
            let engine = engine.lock();
            (engine.proven(), engine.all_sound())
        };
        let found = survey(
            self.host.clone(),
            &self.profile,
            &self.config,
            self.paused,
            &self.platform,
            &proven,
        );
        let wanting = found.plan.outcomes.iter().filter(|outcome| {
            let headline = HEADLINES.contains(&&*outcome.measurement);
            headline && outcome.cause.reason == Reason::Unsupported
        });
        let wanting: Vec<_> = wanting.map(|o| (o.cause.clone(), o.measurement.clone())).collect();
        let unreadable =
            found.plan.outcomes.iter().any(|outcome| outcome.cause.reason == Reason::Failed);
        let amiss = found.was_refused || unreadable || !all_sound;
        let (mut gaps, all_open) = {
            let mut engine = engine.lock();
            engine.apply(found, &self.config, &self.platform, unseen_since);
            (engine.totals.gaps(), engine.all_sound())
        };

        // The longer it has lasted, the less often it is worth the trial.
        let now = Instant::now();
        let since = self.retry.map_or(now, |(since, _)| since);
        let wait = ((now - since) / 8).clamp(FIRST_RETRY, LONGEST_TICK);
        self.retry = (amiss || !all_open).then_some((since, now + wait));
        gaps.extend(wanting);
        self.log_changes(gaps);
    }

    /// One line for each cause, when it first appears.
    fn log_changes(&mut self, gaps: BTreeSet<(Cause, Arc<str>)>) {
        let new: Vec<_> = gaps.difference(&self.logged).collect();
        for same_cause in new.chunk_by(|a, b| a.0 == b.0) {
            let Cause { reason, detail, remedy } = &same_cause[0].0;
            let names: Vec<&str> = same_cause.iter().map(|(_, name)| &**name).collect();
            let remedy = remedy.as_ref().map(|remedy| format!("; {remedy}")).unwrap_or_default();
            let (measurements, message) =
                (names.join(","), format!("not counting: {detail}{remedy}"));
            match reason {
                Reason::Unsupported | Reason::Paused | Reason::Isolated => {
                    info!(reason = reason.label(), measurements, "{message}")
                }
                _ => warn!(reason = reason.label(), measurements, "{message}"),
            }
        }
        let missing = |name: &&str| gaps.iter().all(|(_, other)| **other != **name);
        let back: BTreeSet<&str> =
            self.logged.iter().map(|(_, name)| &**name).filter(missing).collect();
        if !back.is_empty() {
            info!(measurements = Vec::from_iter(back).join(","), "no longer held up");
        }
        self.logged = gaps;
    }
}
