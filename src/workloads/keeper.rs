//! The threads that work between refreshes, so that a scrape never waits for a disk.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::accounts::Accounts;
use super::hooks::{Notice, Stage};
use crate::ledger::Ledger;
use crate::model::record::Record;

const POLL: Duration = Duration::from_secs(1);
/// However fast workloads come and go, the counters are read no more often than by scrapes.
const BETWEEN_REFRESHES: Duration = Duration::from_millis(100);
const EPILOG_PATIENCE: Duration = Duration::from_secs(1);

/// Whoever needs several locks takes them in this order.
pub struct Shared {
    pub ledger: Mutex<Option<Ledger>>,
    pub accounts: Mutex<Accounts>,
    pub interval: Mutex<Duration>,
    /// For `accounts`: a refresh is wanted, or one has happened.
    pub changed: Condvar,
    pub stopped: AtomicBool,
}

impl Shared {
    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Mirrors the cgroup tree as it changes.
    pub fn watch(&self, inotify: &OwnedFd) {
        while !self.is_stopped() {
            let timeout = Timespec { tv_sec: 60, tv_nsec: 0 };
            let _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], Some(&timeout));
            let accounts = &mut *self.accounts.lock();
            accounts.tracker.catch_up(&mut accounts.book);
            if accounts.book.wants_refresh {
                self.changed.notify_all();
            }
        }
    }

    /// Has the counters read when workloads start and end, and keeps the ledger.
    pub fn keep(&self, refresh: impl Fn()) {
        let mut checkpoint_at = Instant::now();
        while !self.is_stopped() {
            let mut accounts = self.accounts.lock();
            let until = checkpoint_at.min(Instant::now() + POLL);
            self.changed.wait_while_until(&mut accounts, |it| !it.book.wants_refresh, until);
            accounts.poll();
            let began = Instant::now();
            let checkpoint = began >= checkpoint_at;
            // A checkpoint of older counts would lose more than one interval.
            let stale = checkpoint && accounts.book.runs.values().any(|run| run.ended.is_none());
            let wanted = std::mem::take(&mut accounts.book.wants_refresh) || stale;
            drop(accounts);
            if checkpoint {
                checkpoint_at = began + POLL.max(*self.interval.lock());
            }
            self.name_pods();
            if wanted && !self.is_stopped() {
                refresh();
            }
            self.write(began, checkpoint);
            if wanted {
                thread::sleep(BETWEEN_REFRESHES.saturating_sub(began.elapsed()));
            }
        }
    }

    pub fn name_pods(&self) {
        let mut accounts = self.accounts.lock();
        if accounts.book.nameless_pods().next().is_none() {
            return;
        }
        let (cgroups, logs) = (accounts.cgroups.clone(), accounts.settings.pod_logs.clone());
        drop(accounts);
        let by_uid = cgroups.pods(&logs).into_iter().map(|[space, name, uid]| (uid, (space, name)));
        let by_uid: HashMap<_, _> = by_uid.collect();
        for pod in self.accounts.lock().book.nameless_pods() {
            let names = &mut pod.kept.names;
            (names.pod_namespace, names.pod_name) = by_uid.get(&pod.name.id).cloned().unzip();
        }
    }

    /// Records the runs that ended before the last refresh began.
    pub fn write(&self, refresh_began: Instant, checkpoint: bool) {
        let mut ledger = self.ledger.lock();
        let mut accounts = self.accounts.lock();
        let finished = accounts.book.take_finished(refresh_began);
        let running = (checkpoint && ledger.is_some()).then(|| accounts.book.checkpoint());
        accounts.book.forget_old(Instant::now());
        let limits = accounts.settings.clone();
        drop(accounts);
        if let Some(ledger) = &mut *ledger {
            ledger.write(finished, running, &limits);
        }
    }

    pub fn hear(&self, notice: Notice) -> Option<Record> {
        let mut guard = self.accounts.lock();
        let accounts = &mut *guard;
        accounts.tracker.catch_up(&mut accounts.book);
        let stage = notice.stage;
        let id = accounts.book.hear(notice).filter(|_| stage == Stage::Epilog)?;
        accounts.book.wants_refresh = true;
        self.changed.notify_all();
        let asked = Instant::now();
        self.changed.wait_while_for(
            &mut guard,
            |it| it.book.counted_until < asked,
            EPILOG_PATIENCE,
        );
        let until = guard.book.counted_until;
        guard.book.runs.get_mut(&id).map(|run| run.record(until))
    }
}
