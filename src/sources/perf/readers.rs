//! The reader threads: one pinned to each CPU, and one that reads for all the other CPUs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::thread::futex;

use super::backlog::Backlog;
use super::slot::{Readout, Slot};
use crate::os::threads::{allowed_cpus, confine, spawn_vital};

/// Nobody waits longer for a reader. What it counted arrives with a later refresh.
const DEADLINE: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    Pinned(u32),
    Anywhere,
}

pub struct Readers {
    by_placement: BTreeMap<Placement, Reader>,
    round: Arc<Round>,
    backlog: Option<Arc<Backlog>>,
    /// Simulated CPUs get their threads, but there is nothing to pin those to.
    simulated: bool,
}

/// Counts the readers that have yet to answer, and wakes the caller once, at the last. It takes no
/// lock, since a real-time task can stop a pinned reader at any point, for good.
#[derive(Default)]
struct Round {
    outstanding: AtomicU32,
}

impl Round {
    fn answer(&self) {
        if self.outstanding.fetch_sub(1, SeqCst) == 1 {
            let _ = futex::wake(&self.outstanding, futex::Flags::PRIVATE, 1);
        }
    }

    fn wait(&self, deadline: Instant) {
        while let outstanding @ 1.. = self.outstanding.load(SeqCst)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let left = left.try_into().ok();
            let _ =
                futex::wait(&self.outstanding, futex::Flags::PRIVATE, outstanding, left.as_ref());
        }
    }
}

struct Reader {
    placement: Placement,
    desk: Arc<Desk>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Desk {
    slots: Mutex<Vec<Slot>>,
    asked: AtomicBool,
    /// It last ran on a CPU other than its own.
    strayed: AtomicBool,
    dismissed: AtomicBool,
}

impl Readers {
    /// Starts the unpinned reader first, while there is surely room for a thread.
    pub fn start(simulated: bool) -> io::Result<Readers> {
        let round = Arc::<Round>::default();
        let unpinned = Reader::start(Placement::Anywhere, round.clone(), simulated)?;
        Ok(Readers {
            by_placement: [(Placement::Anywhere, unpinned)].into(),
            round,
            backlog: None,
            simulated,
        })
    }

    /// Hands a group to a reader, which is started if need be.
    pub fn add(&mut self, placement: Placement, slot: Slot) -> io::Result<()> {
        let reader = match self.by_placement.entry(placement) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                match Reader::start(placement, self.round.clone(), self.simulated) {
                    Ok(reader) => entry.insert(reader),
                    // A limit on tasks may allow fewer threads than there are CPUs.
                    Err(_) => return self.add(Placement::Anywhere, slot),
                }
            }
        };
        if let Some(ring) = slot.backlog() {
            let backlog = match &self.backlog {
                Some(backlog) => backlog,
                None => self.backlog.insert(Backlog::start()?),
            };
            let key = match placement {
                Placement::Pinned(cpu) => cpu.into(),
                Placement::Anywhere => u64::MAX,
            };
            backlog.watch(ring, key, reader.thread.thread().clone())?;
        }
        reader.slots().push(slot);
        Ok(())
    }

    /// Closes groups before it returns, and dismisses pinned readers that have none left.
    pub fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        self.by_placement.retain(|placement, reader| {
            let mut slots = reader.slots();
            slots.retain(|slot| keep(slot.id));
            !slots.is_empty() || *placement == Placement::Anywhere
        });
    }

    /// Has every group read, and shows each new reading to `visit`.
    pub fn refresh(&mut self, mut visit: impl FnMut(u64, Readout)) {
        let deadline = Instant::now() + DEADLINE;
        let here = this_cpu();
        let others = self.by_placement.values().filter(|reader| reader.placement != here);
        others.for_each(|reader| reader.ask(&self.round));
        if let Some(reader) = self.by_placement.get(&here)
            && (self.simulated || !reader.stand_in())
        {
            reader.ask(&self.round);
        }
        self.round.wait(deadline);

        for reader in self.by_placement.values() {
            if reader.desk.asked.load(SeqCst) {
                reader.rescue();
            } else if let Some(mut slots) = reader.desk.slots.try_lock_until(deadline) {
                slots.iter_mut().for_each(|slot| slot.collect(&mut visit));
            }
        }
    }

    /// Pins again those readers that were rescued, or whose CPU was offline for a while.
    pub fn repin(&self) {
        for (placement, reader) in &self.by_placement {
            if let Placement::Pinned(cpu) = placement
                && reader.desk.strayed.swap(false, SeqCst)
            {
                confine(&reader.thread, [*cpu]);
            }
        }
    }
}

impl Reader {
    fn start(placement: Placement, round: Arc<Round>, simulated: bool) -> io::Result<Reader> {
        let desk = Arc::new(Desk::default());
        let name = match placement {
            Placement::Pinned(cpu) => format!("hwc-cpu{cpu}"),
            Placement::Anywhere => "hwc-reader".to_owned(),
        };
        // Starting takes locks that the whole process shares, so it is pinned only after that.
        let started = Arc::new(Round { outstanding: 1.into() });
        let (own_desk, own_start) = (desk.clone(), started.clone());
        let thread = spawn_vital(name, STACK_BYTES, move || {
            own_start.answer();
            own_desk.work(placement, &round, simulated);
        })?;
        started.wait(Instant::now() + DEADLINE);
        if let (Placement::Pinned(cpu), false) = (placement, simulated) {
            confine(&thread, [cpu]);
        }
        Ok(Reader { placement, desk, thread })
    }

    fn ask(&self, round: &Round) {
        let has_work = self.desk.slots.try_lock().is_none_or(|slots| !slots.is_empty());
        if has_work && !self.desk.asked.load(SeqCst) {
            round.outstanding.fetch_add(1, SeqCst);
            self.desk.asked.store(true, SeqCst);
            self.thread.thread().unpark();
        }
    }

    /// A caller that is on this reader's CPU already saves two context switches by reading in its
    /// place. Returns whether it did.
    fn stand_in(&self) -> bool {
        let slots = self.desk.slots.try_lock().filter(|slots| !slots.iter().any(Slot::may_block));
        let slots = slots.filter(|_| this_cpu() == self.placement);
        slots.map(|mut slots| slots.iter_mut().for_each(|slot| slot.read(true))).is_some()
    }

    /// Moves it off a CPU that something more urgent is holding. It reads from afar meanwhile.
    fn rescue(&self) {
        let others =
            allowed_cpus().0.into_iter().filter(|&cpu| Placement::Pinned(cpu) != self.placement);
        confine(&self.thread, others);
    }

    fn slots(&self) -> parking_lot::MutexGuard<'_, Vec<Slot>> {
        self.desk.slots.try_lock_for(DEADLINE).unwrap_or_else(|| {
            self.rescue();
            self.desk.slots.lock()
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // A thread must run to end, and the process waits for that.
        self.rescue();
        self.desk.dismissed.store(true, SeqCst);
        self.thread.thread().unpark();
    }
}

impl Desk {
    fn work(&self, placement: Placement, round: &Round, simulated: bool) {
        loop {
            thread::park();
            let dismissed = self.dismissed.load(SeqCst);
            if self.asked.load(SeqCst) {
                let pinned = placement != Placement::Anywhere;
                let local = pinned && (simulated || this_cpu() == placement);
                self.strayed.store(pinned && !local, SeqCst);
                self.slots.lock().iter_mut().for_each(|slot| slot.read(local));
                self.asked.store(false, SeqCst);
                round.answer();
            } else {
                self.slots.lock().iter_mut().for_each(|slot| slot.drain(u64::MAX));
            }
            if dismissed {
                return;
            }
        }
    }
}

fn this_cpu() -> Placement {
    Placement::Pinned(rustix::thread::sched_getcpu() as u32)
}
