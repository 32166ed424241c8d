//! A thread for each GPU, so that one whose driver hangs holds up nothing else.

use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::devices::Device;
use super::energy::{Energy, EnergyTotals, LONGEST_GAP};
use super::reading::{self, Absence, Reading};
use crate::model::{Cause, Reason};
use crate::os::files::Files;

/// A reading is withdrawn once the next one is overdue by this much.
const GRACE: Duration = Duration::from_secs(3);
/// The driver takes up to this long to begin suspending, once its delay has passed.
const TIME_TO_SUSPEND: Duration = Duration::from_secs(2);

/// Firmware that changes nothing in its table for this long has stopped. An idle GPU's next reading
/// comes up to [`LONGEST_GAP`] later, which makes a minute.
const LONGEST_FREEZE: Duration = Duration::from_secs(45);

/// A reading, with the energy total that it has brought up to date.
#[derive(Clone, Copy)]
pub struct Observation {
    pub reading: Reading,
    pub energy: Option<Energy>,
    /// Whether some of the accumulator's counts have lately been refused.
    pub is_accumulator_implausible: bool,
}

type Outcome = Result<Observation, Absence>;

/// What is known of a GPU at present.
pub struct GpuState {
    pub device: Device,
    pub outcome: Outcome,
}

impl GpuState {
    /// Whether it is being read, and if not, why not.
    pub fn cause(&self) -> Cause {
        let (reason, what) = match self.outcome {
            Ok(_) => return Cause::ok(),
            Err(Absence::Suspended) => (Reason::Suspended, "is asleep"),
            Err(Absence::Denied) => (Reason::Denied, "has files that the agent may not read"),
            Err(Absence::Unsupported) => (Reason::Unsupported, "shows no figures"),
            Err(Absence::Frozen) => (Reason::NotCounting, "shows a table that no longer changes"),
            Err(Absence::Failed) => (Reason::Failed, "cannot be read"),
        };
        Cause::new(reason, format!("the GPU at {} {what}", self.device.address))
    }
}

/// What a watcher shares with its thread. It is never locked during a read.
struct Shared {
    /// This is `None` while the GPU is gone or not wanted.
    device: Option<Device>,
    period: Duration,
    /// The last outcome, with the time at which it goes stale.
    latest: Option<(Outcome, Instant)>,
}

/// The reader of one GPU. Its thread ends after this is dropped. Nobody joins it, since a read may never return.
pub struct Watcher {
    shared: Arc<Mutex<Shared>>,
}

impl Watcher {
    /// Starts the thread, which drops `unread` after the first reading.
    pub fn start(
        files: Arc<dyn Files>,
        device: Device,
        period: Duration,
        unread: mpsc::Sender<()>,
    ) -> Watcher {
        let shared = Arc::new(Mutex::new(Shared { device: Some(device), period, latest: None }));
        let weak = Arc::downgrade(&shared);
        let thread = thread::Builder::new().name("hwc-gpu".to_owned());
        if let Err(error) = thread.spawn(move || watch(&*files, &weak, unread)) {
            tracing::warn!(%error, "cannot start a thread to read a GPU");
        }
        Watcher { shared }
    }

    /// Says which device to read and how often, or with `None` to read nothing.
    pub fn assign(&self, device: Option<Device>, period: Duration) {
        let mut shared = self.shared.lock();
        (shared.device, shared.period) = (device, period);
    }

    /// The latest reading, or `None` while the GPU is gone or not wanted.
    pub fn state(&self) -> Option<GpuState> {
        let shared = self.shared.lock();
        let fresh = shared.latest.filter(|(_, stale_at)| Instant::now() < *stale_at);
        let outcome = fresh.map_or(Err(Absence::Failed), |(outcome, _)| outcome);
        Some(GpuState { device: shared.device.clone()?, outcome })
    }
}

/// Notices a metrics table that has stopped changing.
#[derive(Default)]
struct Freeze {
    /// The table's digest, and when it first had that.
    unchanged: Option<(u64, Instant)>,
}

impl Freeze {
    /// Passes on what was read, unless it comes from a frozen table.
    fn check(&mut self, read: Result<Reading, Absence>, now: Instant) -> Result<Reading, Absence> {
        if read == Err(Absence::Suspended) {
            self.unchanged = None;
        }
        let Some(digest) = read?.digest else { return read };
        self.unchanged.take_if(|(last, _)| *last != digest);
        let (_, since) = *self.unchanged.get_or_insert((digest, now));
        if now - since > LONGEST_FREEZE { Err(Absence::Frozen) } else { read }
    }
}

fn watch(files: &dyn Files, shared: &Weak<Mutex<Shared>>, unread: mpsc::Sender<()>) {
    let mut unread = Some(unread);
    let mut totals = EnergyTotals::default();
    let mut apu = false;
    let mut freeze = Freeze::default();
    while let Some(shared) = shared.upgrade() {
        let (device, mut pause) = {
            let shared = shared.lock();
            (shared.device.clone(), shared.period)
        };
        let Some(device) = device else {
            totals.restart();
            thread::sleep(pause);
            continue;
        };
        let read = reading::read(files, &device);
        let now = Instant::now();
        let outcome = freeze.check(read, now).map(|reading| {
            // A table that cannot be read for once must not relabel an APU.
            apu |= reading.apu;
            let watts = reading.power.map(|power| power.watts);
            let energy = totals.add(now, reading.accumulator, watts);
            let is_accumulator_implausible = totals.is_accumulator_implausible(now);
            Observation { reading: Reading { apu, ..reading }, energy, is_accumulator_implausible }
        });
        match outcome {
            Err(Absence::Suspended) => totals.restart(),
            Err(_) => totals.interrupt(),
            Ok(_) => {}
        }
        // Every read restarts the driver's idle timer, and so would keep the GPU awake.
        if read.is_ok_and(|reading| reading.gfx_busy == Some(0.0)) {
            let delay = reading::autosuspend_delay(files, &device);
            let rest = delay.map(|delay| delay + TIME_TO_SUSPEND);
            pause = rest.filter(|rest| *rest + GRACE <= LONGEST_GAP).unwrap_or(pause);
        }
        shared.lock().latest = Some((outcome, Instant::now() + pause + GRACE));
        unread.take();
        thread::sleep(pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_freezes_is_withdrawn_within_a_minute_and_returns_when_it_changes() {
        let (mut freeze, start) = (Freeze::default(), Instant::now());
        let table = |digest| Ok(Reading { digest: Some(digest), ..Reading::default() });
        // An idle GPU is read every twelve seconds at the least.
        for second in [0, 12, 24, 36] {
            assert_eq!(freeze.check(table(1), start + Duration::from_secs(second)), table(1));
        }
        assert_eq!(freeze.check(table(1), start + Duration::from_secs(48)), Err(Absence::Frozen));
        assert_eq!(freeze.check(table(2), start + Duration::from_secs(60)), table(2));
    }
}
