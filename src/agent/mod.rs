//! The running agent: refreshes on demand, and a supervisor that keeps the plan current.

mod engine;
mod supervisor;
pub mod survey;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use engine::Engine;
use parking_lot::Mutex;
use supervisor::Supervisor;

use crate::config::Config;
use crate::hardware::catalog::Catalog;
use crate::model::Snapshot;
use crate::os::clock::Clock;
use crate::os::platform::Platform;
use crate::os::threads::spawn_vital;
use crate::sources::amd_gpu::Gpus;
use crate::workloads::Accounting;

/// Long enough for every multiplexed group to have had its turn.
const WARM_UP: Duration = Duration::from_millis(50);

/// Whoever needs both locks takes `supervisor` first. Scrapes need only `engine`, so they go on
/// while a new plan is being tried.
pub struct Agent {
    supervisor: Mutex<Supervisor>,
    engine: Mutex<Engine>,
    ticker: OnceLock<Thread>,
}

impl Agent {
    /// Opens nothing yet, so that a stored pause can be applied first.
    pub fn new(config: &Config, platform: Platform) -> Result<Arc<Agent>> {
        let engine = Mutex::new(Engine::new(&platform)?);
        let supervisor = Mutex::new(Supervisor::new(config, &Catalog::load(config)?, platform));
        Ok(Arc::new(Agent { supervisor, engine, ticker: OnceLock::new() }))
    }

    /// Is counting when it returns.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        let mut supervisor = self.supervisor.lock();
        let accounting = self.start_accounting(&supervisor.config, &supervisor.platform)?;
        let gpus = Gpus::start(&supervisor.config, &supervisor.platform);
        {
            let mut engine = self.engine.lock();
            (engine.accounting, engine.gpus) = (accounting, Some(gpus));
        }
        supervisor.start(&self.engine);
        drop(supervisor);
        thread::sleep(WARM_UP);

        let agent = Arc::downgrade(self);
        let ticker = spawn_vital("hwc-tick".into(), 2 << 20, move || tick(&agent))?;
        let _ = self.ticker.set(ticker.thread().clone());
        Ok(())
    }

    /// Fresh, or at most 100 ms old. It waits no more than 250 ms for the readers.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.with_engine(Engine::snapshot)
    }

    pub fn refresh(&self) {
        self.with_engine(Engine::refresh);
    }

    /// With `true`, every programmable counter is released when it returns.
    pub fn set_paused(&self, paused: bool) {
        self.supervisor.lock().set_paused(paused, &self.engine);
    }

    /// On an error nothing has changed.
    pub fn reload(self: &Arc<Self>, config: &Config) -> Result<()> {
        let catalog = Catalog::load(config)?;
        let mut supervisor = self.supervisor.lock();
        if self.engine.lock().accounting.is_none() {
            let accounting = self.start_accounting(config, &supervisor.platform)?;
            self.engine.lock().accounting = accounting;
        }
        supervisor.reload(config, &catalog, &self.engine);
        let mut engine = self.engine.lock();
        if let Some(accounting) = engine.accounting.take_if(|_| config.workloads.kinds.is_empty()) {
            accounting.stop();
        }
        engine.accounting.iter_mut().for_each(|accounting| accounting.reload(config));
        engine.gpus.iter_mut().for_each(|gpus| gpus.rescan(config));
        self.ticker.get().inspect(|ticker| ticker.unpark());
        Ok(())
    }

    /// Records what running jobs have counted, and releases the counters.
    pub fn stop(&self) {
        self.supervisor.lock().running = false;
        let mut engine = self.engine.lock();
        if engine.accounting.is_some() {
            engine.refresh();
        }
        engine.accounting.take().into_iter().for_each(Accounting::stop);
        engine.readers.retain(|_| false);
    }

    fn start_accounting(
        self: &Arc<Self>,
        config: &Config,
        platform: &Platform,
    ) -> Result<Option<Accounting>> {
        let agent = Arc::downgrade(self);
        let refresh = move || _ = agent.upgrade().inspect(|agent| agent.refresh());
        let wanted = !config.workloads.kinds.is_empty();
        wanted.then(|| Accounting::start(config, platform, refresh)).transpose()
    }

    /// If that reveals a group that has stopped, the supervisor hears of it at once.
    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.engine.lock();
        let setbacks = engine.totals.setbacks;
        let result = work(&mut engine);
        self.ticker
            .get()
            .filter(|_| engine.totals.setbacks != setbacks)
            .inspect(|ticker| ticker.unpark());
        result
    }
}

/// The machine to measure: this one, unless the config asks for a simulated one.
pub fn open_platform(config: &Config) -> Result<Platform> {
    match &config.simulate {
        Some(machine) => crate::simulate::platform(machine, config, Clock::default()),
        None => Ok(Platform::real(&config.path)),
    }
}

/// Covers wraps and hotplug while nobody scrapes.
fn tick(agent: &Weak<Agent>) {
    while let Some(agent) = agent.upgrade() {
        let Some(next) = agent.supervisor.lock().tick(&agent.engine) else { return };
        drop(agent);
        thread::park_timeout(next.saturating_duration_since(Instant::now()));
    }
}
