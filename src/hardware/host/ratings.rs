//! How fast the processors and the memory can go at most, as the kernel and the firmware say.

use std::collections::BTreeMap;

use super::{CPUS, Host};
use crate::os::files::Files;

/// systemd's udev keeps the firmware's table of memory modules here, where anyone may read it.
const MEMORY_MODULES: &str = "/run/udev/data/+dmi:id";

/// The limits of a machine that do not change while it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ratings {
    /// The highest clock of any CPU.
    pub highest_hertz: Option<f64>,
    /// Whether the counters in use each stand for several memory channels. The plan decides that.
    pub are_channels_joined: bool,
    /// The bytes per second that each memory module can move. It is empty if any one's is unknown.
    module_rates: Vec<f64>,
}

impl Ratings {
    /// Reads them. Without cpufreq, as in most virtual machines, the clock is the nominal one.
    pub fn read(files: &dyn Files, host: &Host) -> Ratings {
        let mut highest_kilohertz = None;
        for cpu in &host.cpus {
            let path = format!("{CPUS}/cpu{}/cpufreq/cpuinfo_max_freq", cpu.id);
            highest_kilohertz =
                highest_kilohertz.max(files.value::<u32>(&path).filter(|it| *it > 0));
        }
        Ratings {
            are_channels_joined: false,
            highest_hertz: highest_kilohertz.map(|it| f64::from(it) * 1e3).or(host.tsc_hz),
            module_rates: module_rates(&files.read(MEMORY_MODULES).unwrap_or_default())
                .unwrap_or_default(),
        }
    }

    /// The most bytes per second that the modules can move, given how many channels are counted.
    /// Modules that share a channel take turns on it.
    pub fn memory_bandwidth(&self, channels: f64) -> Option<f64> {
        let modules = self.module_rates.len() as f64;
        if self.are_channels_joined && modules > channels {
            return None;
        }
        let rate = self.module_rates.iter().sum::<f64>() * (channels / modules).min(1.0);
        (rate > 0.0).then_some(rate)
    }
}

/// Reads lines such as `E:MEMORY_DEVICE_3_DATA_WIDTH=64`.
fn module_rates(text: &str) -> Option<Vec<f64>> {
    let mut slots: BTreeMap<&str, BTreeMap<&str, &str>> = BTreeMap::new();
    for line in text.lines() {
        if let Some((key, value)) = line.split_once('=')
            && let Some(key) = key.strip_prefix("E:MEMORY_DEVICE_")
            && let Some((slot, property)) = key.split_once('_')
        {
            slots.entry(slot).or_default().insert(property, value);
        }
    }
    let mut rates = Vec::new();
    for slot in slots.values().filter(|slot| positive(slot, "SIZE").is_some()) {
        // Other memory, such as HBM, is not behind the channels that are counted.
        if !slot.get("TYPE")?.contains("DDR") {
            return None;
        }
        rates.push(
            positive(slot, "CONFIGURED_SPEED_MTS")? * 1e6 * positive(slot, "DATA_WIDTH")? / 8.0,
        );
    }
    Some(rates)
}

fn positive(slot: &BTreeMap<&str, &str>, property: &str) -> Option<f64> {
    let number: u64 = slot.get(property)?.parse().ok()?;
    (number > 0).then_some(number as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cpu;
    use crate::os::files::Tree;

    /// A machine with these modules of 64 bits, by type and speed, and one empty slot.
    fn ratings(modules: &[(&str, &str)]) -> Ratings {
        let mut text = "E:MEMORY_DEVICE_99_PRESENT=0\nE:MEMORY_DEVICE_99_TYPE=Unknown\n".to_owned();
        for (slot, (kind, speed)) in modules.iter().enumerate() {
            let speed = format!("CONFIGURED_SPEED_MTS={speed}");
            for property in ["SIZE=34359738368", "DATA_WIDTH=64", &format!("TYPE={kind}"), &speed] {
                text += &format!("E:MEMORY_DEVICE_{slot}_{property}\n");
            }
        }
        let clock = (format!("{CPUS}/cpu0/cpufreq/cpuinfo_max_freq"), "3700000\n".to_owned());
        let files = Tree([(MEMORY_MODULES.to_owned(), text), clock].into());
        let cpus = vec![Cpu { id: 0, socket: 0, core: 0, l3: 0 }];
        Ratings::read(&files, &Host { cpus, tsc_hz: Some(2.4e9), ..Host::default() })
    }

    #[test]
    fn twelve_channels_of_ddr5_4800_move_460_gigabytes_with_one_module_each_or_two() {
        assert_eq!(ratings(&[("DDR5", "4800"); 12]).memory_bandwidth(12.0), Some(460.8e9));
        assert_eq!(ratings(&[("DDR5", "4800"); 24]).memory_bandwidth(12.0), Some(460.8e9));
        assert_eq!(ratings(&[("DDR5", "4800"); 6]).memory_bandwidth(12.0), Some(230.4e9));
        assert_eq!(ratings(&[]).highest_hertz, Some(3.7e9));
    }

    #[test]
    fn one_module_of_unknown_speed_or_another_kind_leaves_the_peak_unknown() {
        for other in [("DDR5", "0"), ("DDR5", "fast"), ("HBM2", "3200")] {
            assert_eq!(ratings(&[("DDR5", "4800"), other]).memory_bandwidth(2.0), None);
        }
        assert_eq!(ratings(&[]).memory_bandwidth(2.0), None);
    }

    #[test]
    fn counters_that_join_channels_do_not_say_whether_modules_share_one() {
        let joined = Ratings { are_channels_joined: true, ..ratings(&[("DDR4", "3200"); 2]) };
        assert_eq!(
            [joined.memory_bandwidth(1.0), joined.memory_bandwidth(2.0)],
            [None, Some(51.2e9)]
        );
    }
}
