//! The time: the machine's own, or a simulated one that moves only when a test says so.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

/// A source of time. Clones share the same time, and the default is the machine's clock.
#[derive(Clone, Default)]
pub struct Clock {
    simulated: Option<Arc<Mutex<SimulatedTime>>>,
}

struct SimulatedTime {
    now: Instant,
    wall: SystemTime,
    booted: Instant,
}

impl Clock {
    /// A clock that stands still, except that each sleep on it moves it forward at once.
    #[cfg(test)]
    pub fn simulated() -> Clock {
        let now = Instant::now();
        let time = SimulatedTime { now, wall: SystemTime::now(), booted: now };
        Clock { simulated: Some(Arc::new(Mutex::new(time))) }
    }

    /// The monotonic time, for measuring intervals.
    pub fn now(&self) -> Instant {
        match &self.simulated {
            Some(time) => time.lock().now,
            None => Instant::now(),
        }
    }

    /// The calendar time, for records and for the start times of totals.
    pub fn wall(&self) -> SystemTime {
        match &self.simulated {
            Some(time) => time.lock().wall,
            None => SystemTime::now(),
        }
    }

    /// The monotonic time as a number, which a later process of the same boot can compare with.
    pub fn uptime(&self) -> Duration {
        match &self.simulated {
            Some(time) => {
                let time = time.lock();
                time.now - time.booted
            }
            None => clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default(),
        }
    }

    /// The time that has passed since `then`.
    pub fn since(&self, then: Instant) -> Duration {
        self.now().saturating_duration_since(then)
    }

    /// Returns once `duration` has passed on this clock.
    pub fn sleep(&self, duration: Duration) {
        match &self.simulated {
            Some(time) => {
                let mut time = time.lock();
                time.now += duration;
                time.wall += duration;
            }
            None => std::thread::sleep(duration),
        }
    }
}
