//! Counters that are files, made to read like a group that never multiplexes.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::hardware::host::FileMeter;
use crate::os::counters::{Group, Reading};
use crate::os::files::Files;

/// The smallest energy registers wrap at 65 kJ: after this long, twice could pass for once.
const LONGEST_WRAPPING_GAP: Duration = Duration::from_secs(120);

pub fn meter(files: &Arc<dyn Files>, meter: &FileMeter) -> Box<dyn Group> {
    Box::new(MeterGroup {
        file: TextFile::new(files, &meter.path),
        meter: meter.clone(),
        last: None,
        wrapped: 0,
    })
}

pub fn proc_stat(files: &Arc<dyn Files>, cpus: &[u32]) -> Box<dyn Group> {
    let mut places: Vec<(u32, usize)> = cpus.iter().copied().zip(0..).collect();
    places.sort_unstable();
    Box::new(ProcStat {
        file: TextFile::new(files, "/proc/stat"),
        places,
        busy: vec![0; cpus.len()],
    })
}

struct TextFile {
    files: Arc<dyn Files>,
    path: String,
    /// Read directly where possible, so that a refresh allocates nothing.
    on_disk: Option<PathBuf>,
    text: String,
    opened: Instant,
}

impl TextFile {
    fn new(files: &Arc<dyn Files>, path: &str) -> TextFile {
        let (on_disk, opened) = (files.locate(path), Instant::now());
        TextFile {
            files: files.clone(),
            path: path.to_owned(),
            on_disk,
            text: String::new(),
            opened,
        }
    }

    fn read(&mut self, reading: &mut Reading) -> io::Result<&str> {
        self.text.clear();
        match &self.on_disk {
            Some(path) => _ = File::open(path)?.take(16 << 20).read_to_string(&mut self.text)?,
            None => self.text = self.files.read(&self.path)?,
        }
        reading.enabled = self.opened.elapsed().as_nanos() as u64;
        reading.running = reading.enabled;
        reading.values.clear();
        Ok(&self.text)
    }
}

fn nonsense() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file does not hold the expected numbers")
}

struct MeterGroup {
    file: TextFile,
    meter: FileMeter,
    last: Option<(u64, Instant)>,
    wrapped: u64,
}

impl Group for MeterGroup {
    fn may_block(&self) -> bool {
        true
    }

    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let value: u64 = self.file.read(reading)?.trim().parse().map_err(|_| nonsense())?;
        let last = self.last.replace((value, Instant::now()));
        if let (Some((last, at)), Some(range)) = (last, self.meter.wraps_at) {
            if at.elapsed() > LONGEST_WRAPPING_GAP {
                return Err(io::ErrorKind::TimedOut.into());
            }
            // Any other fall is passed on, and its interval is then dropped.
            if is_wrap(last, value, range, self.meter.scale, at.elapsed()) {
                self.wrapped = self.wrapped.wrapping_add(range);
            }
        }
        reading.values.push(self.wrapped.wrapping_add(value));
        Ok(())
    }
}

/// A fall that would take more energy than any package can draw is a reset.
fn is_wrap(last: u64, value: u64, range: u64, joules_per_count: f64, elapsed: Duration) -> bool {
    let most_joules = 2000.0 * (elapsed.as_secs_f64() + 2.0);
    value < last && last <= range && (range - last + value) as f64 * joules_per_count <= most_joules
}

struct ProcStat {
    file: TextFile,
    /// Each CPU with its place among the values, sorted by CPU.
    places: Vec<(u32, usize)>,
    /// Kept, because an offline CPU loses its line.
    busy: Vec<u64>,
}

impl Group for ProcStat {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let text = self.file.read(reading)?;
        let mut found = false;
        for line in text.lines().skip(1).map_while(|line| line.strip_prefix("cpu")) {
            let (cpu, ticks) = busy_ticks(line).ok_or_else(nonsense)?;
            if let Ok(at) = self.places.binary_search_by_key(&cpu, |(cpu, _)| *cpu) {
                self.busy[self.places[at].1] = ticks;
                found = true;
            }
        }
        reading.values.extend(&self.busy);
        if found { Ok(()) } else { Err(nonsense()) }
    }
}

fn busy_ticks(line: &str) -> Option<(u32, u64)> {
    let mut numbers = line.split_ascii_whitespace().map(|number| number.parse::<u64>().ok());
    let [cpu, user, nice, system, _idle, _iowait, irq, softirq] =
        std::array::from_fn(|_| numbers.next()?);
    // Guests' time is already in user and nice.
    let busy = [user, nice, system, irq, softirq]
        .into_iter()
        .try_fold(0u64, |sum, n| sum.checked_add(n?))?;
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
