//! One reading of one GPU. These files reach the hardware, so any read can be slow or never end.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use super::devices::Device;
use super::metrics_table::{MOST_BYTES, Table, Version};
use crate::os::files::Files;

/// More than any GPU draws, and less than a field of all ones comes to.
const MOST_MICROWATTS: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub version: Option<Version>,
    pub apu: bool,
    /// With its `source` label.
    pub watts: Option<(&'static str, f64)>,
    pub accumulator: Option<u64>,
    pub gfx_busy: Option<f64>,
    pub memory_busy: Option<f64>,
    pub dram_read_rate: Option<f64>,
    pub dram_write_rate: Option<f64>,
}

impl Reading {
    pub fn scope(&self) -> &'static str {
        if self.apu { "socket" } else { "gpu" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    Suspended,
    Denied,
    Unsupported,
    Failed,
}

impl Absence {
    pub fn reason(self) -> &'static str {
        match self {
            Absence::Suspended => "suspended",
            Absence::Denied => "denied",
            Absence::Unsupported => "unsupported",
            Absence::Failed => "failed",
        }
    }
}

pub fn read(files: &dyn Files, device: &Device) -> Result<Reading, Absence> {
    let folder = &device.folder;
    // Until Linux 6.13, reading any of the other files wakes the GPU.
    match files.read(&format!("{folder}/power/runtime_status")).as_deref().map(unpadded) {
        Ok("active" | "unsupported") => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok("suspended" | "suspending" | "resuming") => return Err(Absence::Suspended),
        _ => return Err(Absence::Failed),
    }

    let bytes = read_table(files, folder);
    let table = bytes.as_deref().map(Table::decode).unwrap_or_default();
    let hwmon = |name| {
        let microwatts = number(files, &format!("{}/{name}", device.hwmon.as_ref()?));
        microwatts.filter(|microwatts| *microwatts <= MOST_MICROWATTS)
    };
    let microwatts = || hwmon("power1_average").or_else(|| hwmon("power1_input"));
    let watts = table.watts.map(|watts| ("gpu_metrics", watts));
    let watts = watts.or_else(|| Some(("hwmon", microwatts()? as f64 / 1e6)));
    let busy = |name| {
        let percent = number(files, &format!("{folder}/{name}")).filter(|percent| *percent <= 100);
        Some(percent? as f64 / 1e2)
    };
    let reading = Reading {
        version: table.version,
        apu: device.apu || table.is_of_apu(),
        watts,
        accumulator: table.accumulator,
        gfx_busy: table.gfx_busy.or_else(|| busy("gpu_busy_percent")),
        memory_busy: table.memory_busy.or_else(|| busy("mem_busy_percent")),
        dram_read_rate: table.dram_read_rate,
        dram_write_rate: table.dram_write_rate,
    };
    if reading.watts.is_some() || reading.accumulator.is_some() || reading.gfx_busy.is_some() {
        return Ok(reading);
    }
    Err(match bytes {
        // EPERM is the driver's own answer during a reset; EACCES is the file's.
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::ACCESS.raw_os_error()) => {
            Absence::Denied
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Absence::Unsupported,
        _ => Absence::Failed,
    })
}

/// How long an idle GPU must be left alone to fall asleep, if it is allowed to.
pub fn autosuspend_delay(files: &dyn Files, device: &Device) -> Option<Duration> {
    let power = format!("{}/power", device.folder);
    files.read(&format!("{power}/control")).ok().filter(|control| unpadded(control) == "auto")?;
    number(files, &format!("{power}/autosuspend_delay_ms")).map(Duration::from_millis)
}

fn read_table(files: &dyn Files, folder: &str) -> io::Result<Vec<u8>> {
    let path = files.locate(&format!("{folder}/gpu_metrics")).ok_or(io::ErrorKind::NotFound)?;
    let mut bytes = Vec::with_capacity(MOST_BYTES);
    File::open(path)?.take(MOST_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn number(files: &dyn Files, path: &str) -> Option<u64> {
    unpadded(&files.read(path).ok()?).parse().ok()
}

/// Copies of sysfs made with tar are padded to a page with NULs.
fn unpadded(text: &str) -> &str {
    text.trim_end_matches('\0').trim()
}
