//! Each kind of file, made to read like a group of counters that never multiplexes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::power::{PowerFile, SAMPLING_PERIOD};
use crate::hardware::host::FileMeter;
use crate::hardware::plan::Device;
use crate::os::clock::Clock;
use crate::os::counters::{Group, Reading};
use crate::os::files::Files;
use crate::os::platform::Platform;

/// The smallest energy registers wrap at 65 kJ, so after this long two wraps could pass for one.
const LONGEST_WRAPPING_GAP: Duration = Duration::from_secs(120);
/// No package draws more watts than this.
const MOST_WATTS: f64 = 2000.0;

/// The group that reads a device, or `None` if the device is no file. Nothing is read yet.
pub fn open(device: &Device, platform: &Platform) -> Option<Box<dyn Group>> {
    match device {
        Device::Pmu(_) => None,
        Device::Meter(meter) if meter.holds_power => {
            Some(Box::new(PowerFile::new(TextFile::new(platform, &meter.path))))
        }
        Device::Meter(meter) => {
            let file = TextFile::new(platform, &meter.path);
            Some(Box::new(NumberFile { file, meter: meter.clone(), last: None, wrapped: 0 }))
        }
        Device::ProcStat(cpus) => {
            let index_of = cpus.iter().copied().zip(0..).collect();
            let file = TextFile::new(platform, "/proc/stat");
            Some(Box::new(ProcStat { file, index_of, busy_ticks: vec![0; cpus.len()] }))
        }
    }
}

/// How often a device must be read between refreshes, if it must.
pub fn sampling_period(device: &Device) -> Option<Duration> {
    matches!(device, Device::Meter(meter) if meter.holds_power).then_some(SAMPLING_PERIOD)
}

/// A file, and the time for which it has been followed.
pub struct TextFile {
    files: Arc<dyn Files>,
    pub clock: Clock,
    path: String,
    opened: Instant,
}

impl TextFile {
    pub fn new(platform: &Platform, path: &str) -> TextFile {
        let (files, clock) = (Arc::clone(&platform.files), platform.clock.clone());
        TextFile { files, opened: clock.now(), clock, path: path.to_owned() }
    }

    /// Returns the file's text, and gives `reading` the times of a group that has always run.
    pub fn read(&self, reading: &mut Reading) -> io::Result<String> {
        let text = self.files.read_unguarded(&self.path)?;
        reading.enabled = self.clock.since(self.opened).as_nanos() as u64;
        reading.running = reading.enabled;
        reading.values.clear();
        Ok(text)
    }
}

/// The error for a file whose text makes no sense.
pub fn unexpected_contents() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file does not hold the expected numbers")
}

/// A file that holds one rising number, which may wrap.
struct NumberFile {
    file: TextFile,
    meter: FileMeter,
    /// The last value, and when it was read.
    last: Option<(u64, Instant)>,
    /// What all wraps so far have taken off the value.
    wrapped: u64,
}

impl Group for NumberFile {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let text = self.file.read(reading)?;
        // AMD has fewer counters than monitors, and resctrl says this of a monitor without one.
        if matches!(text.trim(), "Unavailable" | "Unassigned") {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let value: u64 = text.trim().parse().map_err(|_| unexpected_contents())?;
        let last = self.last.replace((value, self.file.clock.now()));
        if let (Some((last, read_at)), Some(range)) = (last, self.meter.wraps_at) {
            let elapsed = self.file.clock.since(read_at);
            if elapsed > LONGEST_WRAPPING_GAP {
                return Err(io::ErrorKind::TimedOut.into());
            }
            // Any other fall is passed on, and its interval is then dropped.
            if is_wrap(last, value, range, self.meter.scale, elapsed) {
                self.wrapped = self.wrapped.wrapping_add(range);
            }
        }
        reading.values.push(self.wrapped.wrapping_add(value));
        Ok(())
    }
}

/// A fall is a wrap, unless that would take more energy than any package can draw.
fn is_wrap(last: u64, value: u64, range: u64, joules_per_count: f64, elapsed: Duration) -> bool {
    let most_joules = MOST_WATTS * (elapsed.as_secs_f64() + 2.0);
    value < last && last <= range && (range - last + value) as f64 * joules_per_count <= most_joules
}

/// The busy time of some CPUs, in clock ticks.
struct ProcStat {
    file: TextFile,
    /// Each CPU's index among the values.
    index_of: foldhash::HashMap<u32, usize>,
    /// The last values are kept, because an offline CPU loses its line.
    busy_ticks: Vec<u64>,
}

impl Group for ProcStat {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let text = self.file.read(reading)?;
        let mut has_found_a_cpu = false;
        // The first line is the sum over all CPUs.
        for line in text.lines().skip(1).map_while(|line| line.strip_prefix("cpu")) {
            let (cpu, ticks) = busy_ticks(line).ok_or_else(unexpected_contents)?;
            if let Some(index) = self.index_of.get(&cpu) {
                self.busy_ticks[*index] = ticks;
                has_found_a_cpu = true;
            }
        }
        reading.values.extend(&self.busy_ticks);
        if has_found_a_cpu { Ok(()) } else { Err(unexpected_contents()) }
    }
}

/// The CPU of a line that has lost its leading `cpu`, and the ticks in which it was busy.
fn busy_ticks(line: &str) -> Option<(u32, u64)> {
    let mut numbers = line.split_ascii_whitespace().map(|number| number.parse::<u64>().ok());
    let [cpu, user, nice, system, _idle, _iowait, irq, softirq] =
        std::array::from_fn(|_| numbers.next()?);
    // Guests' time is already in user and nice.
    let mut busy: u64 = 0;
    for ticks in [user, nice, system, irq, softirq] {
        busy = busy.checked_add(ticks?)?;
    }
    Some((cpu?.try_into().ok()?, busy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_told_from_a_reset() {
        let (range, ten_seconds) = (262_143_328_850, Duration::from_secs(10));
        assert!(is_wrap(range - 1_000_000_000, 2_000_000_000, range, 1e-6, ten_seconds));
        assert!(!is_wrap(100_000_000_000, 5, range, 1e-6, ten_seconds));
        assert!(!is_wrap(range + 1, 5, range, 1e-6, ten_seconds));
        assert!(!is_wrap(5, 6, range, 1e-6, ten_seconds));
    }

    #[test]
    fn busy_time_leaves_out_idle_iowait_steal_and_the_guest_columns() {
        assert_eq!(busy_ticks("3 1 2 4 8 16 32 64 128 256 512"), Some((3, 1 + 2 + 4 + 32 + 64)));
        assert_eq!(busy_ticks("3 1 2"), None);
    }
}
