//! A thread for each GPU, so that one whose driver hangs holds up nothing else.

use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::devices::Device;
use super::energy::{Energy, LONGEST_GAP, Meter};
use super::reading::{self, Absence, Reading};
use crate::os::files::Files;

/// How overdue a reading may be before the one before it is withdrawn.
const GRACE: Duration = Duration::from_secs(3);
/// Time for the driver to begin suspending, once its delay has passed.
const TIME_TO_SUSPEND: Duration = Duration::from_secs(2);

type Outcome = Result<(Reading, Option<Energy>), Absence>;

pub struct Report {
    pub device: Device,
    pub outcome: Outcome,
    /// When the energy total was zero.
    pub since: SystemTime,
}

impl Report {
    pub fn reason(&self) -> &'static str {
        self.outcome.map_or_else(Absence::reason, |_| "ok")
    }
}

/// Never locked during a read.
struct Shared {
    /// `None` while the GPU is gone or not wanted.
    device: Option<Device>,
    period: Duration,
    /// With the time at which it goes stale.
    latest: Option<(Outcome, Instant)>,
}

/// Its thread ends after this is dropped. Nobody joins it, since a read may never return.
pub struct Watcher {
    shared: Arc<Mutex<Shared>>,
    since: SystemTime,
}

impl Watcher {
    /// Drops `unread` after the first reading.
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
        Watcher { shared, since: SystemTime::now() }
    }

    pub fn assign(&self, device: Option<Device>, period: Duration) {
        let mut shared = self.shared.lock();
        (shared.device, shared.period) = (device, period);
    }

    pub fn report(&self) -> Option<Report> {
        let shared = self.shared.lock();
        let fresh = shared.latest.filter(|(_, stale_at)| Instant::now() < *stale_at);
        let outcome = fresh.map_or(Err(Absence::Failed), |(outcome, _)| outcome);
        Some(Report { device: shared.device.clone()?, outcome, since: self.since })
    }
}

fn watch(files: &dyn Files, shared: &Weak<Mutex<Shared>>, unread: mpsc::Sender<()>) {
    let mut unread = Some(unread);
    let mut meter = Meter::default();
    let mut apu = false;
    while let Some(shared) = shared.upgrade() {
        let (device, mut pause) = {
            let shared = shared.lock();
            (shared.device.clone(), shared.period)
        };
        let Some(device) = device else {
            meter.restart();
            thread::sleep(pause);
            continue;
        };
        let outcome = reading::read(files, &device).map(|reading| {
            // A table that cannot be read for once must not relabel an APU.
            apu |= reading.apu;
            let watts = reading.watts.map(|(_, watts)| watts);
            (Reading { apu, ..reading }, meter.add(Instant::now(), reading.accumulator, watts))
        });
        match outcome {
            Err(Absence::Suspended) => meter.restart(),
            Err(_) => meter.interrupt(),
            // Every read restarts the driver's idle timer, and so would keep the GPU awake.
            Ok((Reading { gfx_busy: Some(0.0), .. }, _)) => {
                let delay = reading::autosuspend_delay(files, &device);
                let rest = delay.map(|delay| delay + TIME_TO_SUSPEND);
                pause = rest.filter(|rest| *rest + GRACE <= LONGEST_GAP).unwrap_or(pause);
            }
            Ok(_) => {}
        }
        shared.lock().latest = Some((outcome, Instant::now() + pause + GRACE));
        unread.take();
        thread::sleep(pause);
    }
}
