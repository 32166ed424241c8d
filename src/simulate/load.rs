//! How busy a simulated machine is. The load is a sum of waves, so nothing has to tick.

use std::f64::consts::TAU;
use std::time::Instant;

use super::machine::Pattern;
use crate::os::clock::Clock;

const MEAN: f64 = 0.6;
/// Height and period in seconds. The heights keep the load between 0.2 and 1.
const WAVES: [(f64, f64); 4] = [(0.2, 420.0), (0.1, 97.0), (0.05, 23.0), (0.04, 3.1)];

#[derive(Clone)]
pub struct Load {
    clock: Clock,
    pattern: Pattern,
    start: Instant,
}

impl Load {
    pub fn new(pattern: Pattern, clock: Clock) -> Load {
        Load { pattern, start: clock.now(), clock }
    }

    /// Seconds since the machine started.
    pub fn now(&self) -> f64 {
        self.clock.since(self.start).as_secs_f64()
    }

    /// The seconds of full load that equal a socket's load between two times.
    pub fn busy(&self, socket: u32, from: f64, to: f64) -> f64 {
        if self.pattern == Pattern::Steady {
            return to - from;
        }
        let until = |time: f64| {
            let phase = |period: f64| TAU * time / period + 2.0 * f64::from(socket);
            let waves = WAVES.map(|(height, period)| height * period / TAU * phase(period).sin());
            MEAN * time + waves.iter().sum::<f64>()
        };
        (until(to) - until(from)).clamp(0.0, to - from)
    }
}

/// Counts per second, with no load and with full load.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub idle: f64,
    pub full: f64,
}

impl Rate {
    pub fn count(self, seconds: f64, busy: f64) -> f64 {
        self.idle * (seconds - busy) + self.full * busy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_varies_and_adds_up() {
        let load = Load::new(Pattern::Varying, Clock::default());
        let seconds: Vec<f64> = (0..600).map(|t| load.busy(1, t.into(), (t + 1).into())).collect();
        assert!(seconds.iter().all(|busy| (0.2..1.0).contains(busy)));
        assert!(seconds.iter().any(|busy| *busy < 0.4) && seconds.iter().any(|busy| *busy > 0.8));
        assert!((seconds.iter().sum::<f64>() - load.busy(1, 0.0, 600.0)).abs() < 1e-6);
    }
}
