//! Jobs and pods: finding their cgroups, giving each its share, and keeping the record.
//!
//! ```text
//! find ──► book ◄── hooks
//!           │
//! gains ──► accounts (share) ──► series
//!           └──► keeper ──► ledger
//! ```

mod accounts;
mod book;
mod find;
pub mod hooks;
mod keeper;
pub mod run;
mod series;
pub mod share;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::Result;
use tracing::{error, warn};

use crate::accounting::gains::Gains;
use crate::config::Config;
pub use crate::config::workloads::Settings;
use crate::control::socket;
use crate::hardware::host::Host;
use crate::ledger::Ledger;
use crate::model::Snapshot;
use crate::os::platform::Platform;
use crate::os::state_folder;
use crate::os::threads::spawn_vital;
use accounts::Accounts;
use book::Book;
use find::cgroups::Cgroups;
use keeper::Shared;

const STACK_BYTES: usize = 2 << 20;

pub struct Accounting {
    shared: Arc<Shared>,
    hooks: Option<socket::Server>,
}

impl Accounting {
    /// `refresh` must read the counters, and pass their gains to [`Accounting::account`].
    pub fn start(
        config: &Config,
        platform: &Platform,
        refresh: impl Fn() + Send + 'static,
    ) -> Result<Accounting> {
        let folder = state_folder::folder(config).filter(|_| !config.workloads.unrecorded);
        let (mut ledger, checkpoint) = match folder.map(|it| Ledger::open(it, platform.simulated)) {
            // Metrics are still worth having from an agent that may not write.
            Some(Err(cause)) if cause.is::<io::Error>() => {
                error!(
                    "no job will be recorded until a restart with a usable --state-dir: {cause:#}"
                );
                (None, None)
            }
            other => other.transpose()?.unzip(),
        };
        // A pod's host name is its own, so the Helm chart passes the node's.
        let given = std::env::var("HWC_NODE_NAME").ok().filter(|name| !name.is_empty());
        let node = given.unwrap_or(rustix::system::uname().nodename().to_string_lossy().into());
        let book = Book::new(node, platform.simulated, state_folder::boot_id(&*platform.files));
        let mut accounts = Accounts::new(Cgroups(Arc::clone(&platform.files)), book, config);
        let ended = accounts.book.resume(checkpoint.unwrap_or_default());
        accounts.book.watching = true;
        if let Some(ledger) = &mut ledger {
            ledger.write(ended, None, &config.workloads);
        }

        let listening =
            folder.filter(|_| ledger.is_some()).map(|it| socket::listen(it, hooks::SOCKET));
        let unheard = |cause: &io::Error| warn!("Slurm's hooks will not be heard: {cause}");
        let hooks = listening.and_then(|listening| listening.inspect_err(unheard).ok());
        let inotify = accounts.tracker.descriptor();
        let shared = Arc::new(Shared {
            ledger: ledger.into(),
            accounts: accounts.into(),
            interval: config.sampling.interval.into(),
            changed: Default::default(),
            stopped: false.into(),
        });
        shared.name_pods();
        let [keeper, watcher, listener] = [(); 3].map(|()| Arc::clone(&shared));
        spawn_vital("hwc-ledger".into(), STACK_BYTES, move || keeper.keep(refresh))?;
        if let Some(inotify) = inotify {
            spawn_vital("hwc-cgroups".into(), STACK_BYTES, move || watcher.watch(&inotify))?;
        }
        if let Some(hooks) = &hooks {
            hooks.serve("hwc-hooks", move |notice| Ok(listener.hear(notice)))?;
        }
        Ok(Accounting { shared, hooks })
    }

    pub fn account(&mut self, host: &Host, gains: &Gains) {
        self.shared.accounts.lock().account(host, gains);
        self.shared.changed.notify_all();
    }

    /// Call it once the node's own totals are in the snapshot.
    pub fn export(&self, snapshot: &mut Snapshot) {
        self.shared.accounts.lock().board.export(snapshot);
    }

    pub fn reload(&mut self, config: &Config) {
        self.shared.accounts.lock().configure(config);
        *self.shared.interval.lock() = config.sampling.interval;
    }

    /// Writes the last checkpoint. It waits for no thread, since one may be waiting for the caller.
    pub fn stop(self) {
        drop(self.hooks);
        self.shared.stopped.store(true, Ordering::Relaxed);
        self.shared.write(Instant::now(), true);
        if let Some(ledger) = self.shared.ledger.lock().take() {
            ledger.close();
        }
    }
}
