//! Finding the tables as the kernel does, and reading them without writing anything.

use std::fs::{self, File};
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, ensure};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::table::{MOST_BYTES, Table};
use crate::os::files::Files;

const DEVICES: &str = "/sys/bus/pci/devices";
const INTEL: &str = "0x8086";
const DISCOVERY_DEVICES: [&str; 2] = ["0x09a7", "0x09a1"];

const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
const CONFIG_BYTES: usize = 4096;
const DESIGNATED_VENDOR_SPECIFIC: u32 = 0x23;
const PERFORMANCE_MONITORING: u32 = 1;

/// Every table, with the address of its PCI device. There is one for each die.
pub fn read_all(files: &dyn Files) -> Result<Vec<(String, Table)>> {
    let mut tables = Vec::new();
    for address in files.list(DEVICES) {
        let folder = format!("{DEVICES}/{address}");
        let id = |name| files.value::<String>(&format!("{folder}/{name}")).unwrap_or_default();
        if id("vendor") == INTEL
            && DISCOVERY_DEVICES.contains(&id("device").as_str())
            && let Some(folder) = files.locate(&folder)
        {
            let found = read_device(&folder).with_context(|| format!("PCI device {address}"))?;
            tables.extend(found.into_iter().map(|table| (address.clone(), table)));
        }
    }
    ensure!(
        !tables.is_empty(),
        "no PCI device offers an uncore discovery table. Xeons have one from Sapphire Rapids on, \
         and virtual machines do not. --table FILE decodes a saved one"
    );
    Ok(tables)
}

fn read_device(folder: &Path) -> Result<Vec<Table>> {
    let config = fs::read(folder.join("config")).context("cannot read its config space")?;
    ensure!(
        config.len() > FIRST_EXTENDED_CAPABILITY,
        "only {} bytes of its config space can be read: run as root (CAP_SYS_ADMIN)",
        config.len()
    );
    table_bars(&config)?
        .iter()
        .map(|bar| read_bar(&folder.join(format!("resource{bar}"))))
        .collect()
}

fn table_bars(config: &[u8]) -> Result<Vec<u32>> {
    let dword = |at: usize| config.as_chunks().0.get(at / 4).copied().map(u32::from_le_bytes);
    let next = |at: &usize| {
        Some((dword(*at)? >> 20) as usize & !3).filter(|next| *next >= FIRST_EXTENDED_CAPABILITY)
    };
    // The bound ends a list that loops.
    let list = std::iter::successors(Some(FIRST_EXTENDED_CAPABILITY), next).take(CONFIG_BYTES / 4);
    let mut bars = Vec::new();
    for at in list {
        let id = |offset| dword(at + offset).map(|dword| dword & 0xffff);
        if (id(0), id(8)) == (Some(DESIGNATED_VENDOR_SPECIFIC), Some(PERFORMANCE_MONITORING)) {
            let bar = dword(at + 12).filter(|bar| *bar < 6);
            bars.push(bar.with_context(|| format!("its capability at {at:#x} is corrupt"))?);
        }
    }
    bars.sort_unstable();
    bars.dedup();
    Ok(bars)
}

/// A BAR's file can be mapped, but not read.
fn read_bar(path: &Path) -> Result<Table> {
    let cannot = || {
        let path = path.display();
        format!("cannot map {path}, which needs root, no kernel lockdown and no driver's claim")
    };
    let file = File::open(path).with_context(cannot)?;
    let length = file.metadata()?.len().min(MOST_BYTES as u64) as usize;
    ensure!(length > 0, "the table is truncated: {} is empty", path.display());
    // SAFETY: a new read-only mapping, at an address of the kernel's choice, aliases nothing.
    let start =
        unsafe { mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, file, 0) };
    let start = start.with_context(cannot)?;
    // Device memory is read once per word, in the 32-bit accesses that every BAR supports.
    let dword = |index: usize| {
        assert!(index < length / 4);
        // SAFETY: the index is within the mapping, which is aligned to a page.
        u64::from(u32::from_le(unsafe { start.cast::<u32>().add(index).read_volatile() }))
    };
    let table = Table::decode(length / 8, |index| dword(2 * index) | dword(2 * index + 1) << 32);
    // SAFETY: this is the whole mapping, and nothing refers to it any more.
    unsafe { munmap(start, length) }?;
    table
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
