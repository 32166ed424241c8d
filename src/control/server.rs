//! The agent's side of `pause` and `resume`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use tracing::{info, warn};

use super::holds::{self, Hold, Holds, StoredHolds};
use super::state::{PauseReasons, PauseState};
use super::{Request, SOCKET, socket};
use crate::config::Config;
use crate::os::files::Mounts;
use crate::os::state_folder;
use crate::os::threads::spawn_vital;

const MAX_HOLDS: usize = 1024;
/// Holds that can end by themselves are looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 2 << 20;

/// Answers on the control socket, and keeps other agents out of the state folder, until dropped.
pub struct ControlServer {
    _socket: socket::Server,
    _folder_lock: state_folder::Claim,
}

impl ControlServer {
    /// Applies the holds that are stored in `folder`, and starts to answer.
    pub fn start(folder: &Path, config: &Config, state: Arc<PauseState>) -> Result<ControlServer> {
        let folder_lock = state_folder::claim(folder)?.context("another agent is using it")?;
        // A `resume` that finds no socket deletes the stored hold itself. Listening before the holds
        // are read keeps it from deleting one that this agent has already applied.
        let socket = socket::listen(folder, SOCKET)?;
        let stored = StoredHolds::under(folder);
        let handler = Arc::new(Handler { state, stored, boot_id: boot_id(config) });
        handler.state.edit_holds(|holds| {
            *holds = handler.stored.load(&handler.boot_id);
            handler.release_ended(holds);
        });
        let watched = Arc::downgrade(&handler);
        let watcher = spawn_vital("hwc-holds".into(), STACK_BYTES, move || watch(&watched))?;
        socket.serve("hwc-control", move |request| {
            let answer = handler.answer(request);
            watcher.thread().unpark();
            answer
        })?;
        Ok(ControlServer { _socket: socket, _folder_lock: folder_lock })
    }
}

/// The real machine's boot id, even under `--simulate`.
fn boot_id(config: &Config) -> String {
    let procfs = config.path.procfs.clone();
    state_folder::boot_id(&Mounts { procfs, sysfs: PathBuf::new(), cgroupfs: PathBuf::new() })
}

fn time_since_boot() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// Releases holds as they end. While none can, it sleeps until the next request.
fn watch(handler: &Weak<Handler>) {
    while let Some(handler) = handler.upgrade() {
        handler.state.edit_holds(|holds| handler.release_ended(holds));
        let must_poll = handler.state.holds().values().any(Hold::ends_by_itself);
        drop(handler);
        if must_poll {
            thread::park_timeout(POLL_INTERVAL);
        } else {
            thread::park();
        }
    }
}

/// Carries out requests, which arrive one at a time.
struct Handler {
    state: Arc<PauseState>,
    stored: StoredHolds,
    boot_id: String,
}

impl Handler {
    fn answer(&self, request: Request) -> Result<PauseReasons> {
        match request {
            Request::Pause(name) => self.add_hold(name, Hold::default()),
            Request::PauseUntil { name, lifetime, while_locked } => {
                let expires = lifetime.map(|lifetime| time_since_boot().saturating_add(lifetime));
                self.add_hold(name, Hold { expires, while_locked })
            }
            Request::Resume(name) => Ok(self.state.edit_holds(|holds| self.release(holds, &name))),
            Request::ResumeAll => Ok(self.state.edit_holds(|holds| self.release_all(holds))),
            Request::ResumeEnded => Ok(self.state.edit_holds(|holds| self.release_ended(holds))),
        }
    }

    /// Adds a hold, or replaces the one of that name.
    fn add_hold(&self, name: String, hold: Hold) -> Result<PauseReasons> {
        holds::check_name(&name)?;
        let held = self.state.holds();
        let has_room = held.len() < MAX_HOLDS || held.contains_key(&name);
        ensure!(has_room, "there are {MAX_HOLDS} holds already");
        Ok(self.state.edit_holds(|holds| {
            if let Err(cause) = self.stored.store(&name, hold, &self.boot_id) {
                warn!("the hold {name:?} may not outlast a restart: {cause}");
            }
            holds.insert(name, hold);
        }))
    }

    fn release(&self, holds: &mut Holds, name: &str) {
        let was_held = holds.remove(name).is_some();
        if was_held && let Err(cause) = self.stored.remove(name) {
            warn!("the hold {name:?} may return after a restart: {cause}");
        }
    }

    fn release_all(&self, holds: &mut Holds) {
        for name in holds.clone().keys() {
            self.release(holds, name);
        }
    }

    fn release_ended(&self, holds: &mut Holds) {
        for (name, hold) in holds.clone() {
            if self.stored.has_ended(&name, hold, time_since_boot()) {
                info!(hold = ?name, "a hold has expired, or its command has ended");
                self.release(holds, &name);
            }
        }
    }
}
