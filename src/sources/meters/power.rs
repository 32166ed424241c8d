//! A power sensor, made to read like an energy counter.

use std::io;
use std::time::{Duration, Instant};

use super::files::{TextFile, unexpected_contents};
use crate::os::counters::{Group, Reading};

/// A sensor gives only its recent mean, so its reader samples it this often between refreshes.
pub const SAMPLING_PERIOD: Duration = Duration::from_millis(200);
/// A sample stands for at most this long. The rest of a longer gap is time that was not counted.
const LONGEST_SAMPLE: Duration = Duration::from_secs(2);
/// No socket draws this much. Firmware says "unknown" with a number far above it.
const MOST_MICROWATTS: u64 = 5_000_000_000;

/// A file of microwatts, whose samples add up to microjoules.
pub struct PowerFile {
    file: TextFile,
    last_sample: Option<Instant>,
    microjoules: u64,
    /// The time that no sample stands for.
    unsampled: Duration,
}

impl PowerFile {
    /// Counts from the first read on.
    pub fn new(file: TextFile) -> PowerFile {
        PowerFile { file, last_sample: None, microjoules: 0, unsampled: Duration::ZERO }
    }
}

impl Group for PowerFile {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let text = self.file.read(reading)?;
        let microwatts: u64 = text.trim().parse().map_err(|_| unexpected_contents())?;
        if microwatts == 0 || microwatts > MOST_MICROWATTS {
            return Err(unexpected_contents());
        }
        let now = self.file.clock.now();
        let gap = now - self.last_sample.replace(now).unwrap_or(now);
        let sampled = gap.min(LONGEST_SAMPLE);
        self.microjoules += (microwatts as f64 * sampled.as_secs_f64()).round() as u64;
        self.unsampled += gap - sampled;

        reading.running = reading.enabled.saturating_sub(self.unsampled.as_nanos() as u64);
        reading.values.push(self.microjoules);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::os::clock::Clock;
    use crate::testing::Edited;

    #[test]
    fn samples_add_up_and_neither_a_gap_nor_an_unknown_is_counted() {
        let mut platform =
            crate::simulate::platform("grace", &Config::default(), Clock::simulated()).unwrap();
        let files = Edited::over(&mut platform);
        let mut sensor = PowerFile::new(TextFile::new(&platform, "/power"));
        let mut reading = Reading::default();
        for (seconds, microwatts, is_valid) in [
            (0, "900000000", true),
            (1, "100000000", true),
            (1, "4294967295000", false),
            (1, "0", false),
            (8, "200000000", true),
        ] {
            platform.clock.sleep(Duration::from_secs(seconds));
            files.set("/power", Some(microwatts));
            assert_eq!(sensor.read(&mut reading).is_ok(), is_valid, "{microwatts}");
        }
        // One second at 100 W, and two of the last ten at 200 W.
        assert_eq!(reading.values, [500_000_000]);
        assert_eq!((reading.enabled, reading.running), (11_000_000_000, 3_000_000_000));
    }
}
