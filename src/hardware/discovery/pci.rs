//! Finding the discovery tables on the PCI bus as the kernel does, without writing anything.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::table::{MAX_BYTES, Table};
use crate::os::device_memory::DeviceMemory;
use crate::os::files::Files;

const DEVICES: &str = "/sys/bus/pci/devices";
const INTEL: &str = "0x8086";
const DISCOVERY_DEVICES: [&str; 2] = ["0x09a7", "0x09a1"];

const CONFIG_BYTES: usize = 4096;
const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
/// The id of a designated vendor-specific extended capability (DVSEC).
const DESIGNATED_VENDOR_SPECIFIC: u32 = 0x23;
/// The offset in a DVSEC of Intel's own id for it, and the id that announces a table.
const DVSEC_ID_OFFSET: usize = 8;
const PERFORMANCE_MONITORING: u32 = 1;
/// The offset in that DVSEC of the number of the base address register (BAR) with the table.
const DVSEC_BAR_OFFSET: usize = 12;
const BARS_PER_DEVICE: u32 = 6;

/// Reads every table of this machine, with the address of its PCI device. Each die has one.
pub fn read_all(files: &dyn Files) -> Result<Vec<(String, Table)>> {
    let mut tables = Vec::new();
    for address in files.list(DEVICES) {
        let folder = format!("{DEVICES}/{address}");
        if is_discovery_device(files, &folder)
            && let Some(folder) = files.locate(&folder)
        {
            for table in read_device(&folder).with_context(|| format!("PCI device {address}"))? {
                tables.push((address.clone(), table));
            }
        }
    }
    ensure!(
        !tables.is_empty(),
        "no PCI device offers an uncore discovery table. Xeons have one from Sapphire Rapids on, \
         and virtual machines do not. --table FILE decodes a saved one"
    );
    Ok(tables)
}

fn is_discovery_device(files: &dyn Files, folder: &str) -> bool {
    let vendor: String = files.value(&format!("{folder}/vendor")).unwrap_or_default();
    let device: String = files.value(&format!("{folder}/device")).unwrap_or_default();
    vendor == INTEL && DISCOVERY_DEVICES.contains(&device.as_str())
}

fn read_device(folder: &Path) -> Result<Vec<Table>> {
    let config = fs::read(folder.join("config")).context("cannot read its config space")?;
    ensure!(
        config.len() > FIRST_EXTENDED_CAPABILITY,
        "only {} bytes of its config space can be read: run as root (CAP_SYS_ADMIN)",
        config.len()
    );
    let mut tables = Vec::new();
    for bar in table_bars(&config)? {
        tables.push(read_bar(&folder.join(format!("resource{bar}")))?);
    }
    Ok(tables)
}

/// Walks the extended capabilities in a device's config space, and returns the BARs with a table.
fn table_bars(config: &[u8]) -> Result<BTreeSet<u32>> {
    let mut bars = BTreeSet::new();
    let mut offset = FIRST_EXTENDED_CAPABILITY;
    // The bound ends a list that loops.
    for _ in 0..CONFIG_BYTES / 4 {
        let Some(header) = dword(config, offset) else { break };
        let vendors_id = dword(config, offset + DVSEC_ID_OFFSET).map(|dword| dword & 0xffff);
        if header & 0xffff == DESIGNATED_VENDOR_SPECIFIC
            && vendors_id == Some(PERFORMANCE_MONITORING)
        {
            let bar = dword(config, offset + DVSEC_BAR_OFFSET).filter(|bar| *bar < BARS_PER_DEVICE);
            bars.insert(bar.with_context(|| format!("its capability at {offset:#x} is corrupt"))?);
        }
        // The header's top twelve bits point to the next capability. Two of them are reserved.
        offset = (header >> 20) as usize & !0b11;
        if offset < FIRST_EXTENDED_CAPABILITY {
            break;
        }
    }
    Ok(bars)
}

/// Returns the 32-bit word at a byte offset, or `None` beyond the end.
fn dword(config: &[u8], offset: usize) -> Option<u32> {
    let bytes = config.get(offset..)?.first_chunk()?;
    Some(u32::from_le_bytes(*bytes))
}

/// Decodes the table in a BAR, whose file can be mapped but not read.
fn read_bar(path: &Path) -> Result<Table> {
    let refused = format!(
        "cannot map {}, which needs root, no kernel lockdown and no driver's claim",
        path.display()
    );
    let file = File::open(path).context(refused.clone())?;
    let bytes = file.metadata()?.len().min(MAX_BYTES as u64) as usize;
    ensure!(bytes > 0, "the table is truncated: {} is empty", path.display());
    let memory = DeviceMemory::map(&file, bytes).context(refused)?;
    Table::decode(bytes / size_of::<u64>(), |index| memory.word(index).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_config_space_panics_or_hangs(
            dwords in vec(prop_oneof![0..3u32, (0xf8..0x140u32).prop_map(|next| next << 20 | 0x23)], 0..16),
            tail: Vec<u8>,
        ) {
            let list = dwords.iter().flat_map(|dword| dword.to_le_bytes());
            let config: Vec<u8> = [0; 0x100].into_iter().chain(list).chain(tail).collect();
            prop_assert!(table_bars(&config).unwrap_or_default().iter().all(|bar| *bar < 6));
        }
    }
}
