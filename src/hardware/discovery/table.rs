//! The table's layout, as in the kernel's `uncore_discovery.h`.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

/// Every entry has three 64-bit words.
const ENTRY_WORDS: usize = 3;
const WORD_BYTES: usize = 8;
/// The size of the largest table: the global entry and 1,023 units, at the widest stride.
pub const MAX_BYTES: usize = 1024 * 255 * WORD_BYTES;

/// The address space in which a unit's registers lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Msr,
    Mmio,
    Pci,
}

impl Access {
    /// The name that `discovery` prints.
    pub fn name(self) -> &'static str {
        match self {
            Access::Msr => "MSR",
            Access::Mmio => "MMIO",
            Access::Pci => "PCI",
        }
    }
}

/// The address of a register, as an offset from its box's control register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub access: Access,
    base: u64,
    offset: u64,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Address { access, base, offset } = *self;
        if access != Access::Pci {
            return write!(out, "{:#x}", base.wrapping_add(offset));
        }
        let register = bits(base, 0, 12);
        let function = bits(base, 12, 3);
        let slot = bits(base, 15, 5);
        let bus = bits(base, 20, 8);
        let domain = bits(base, 28, 3);
        write!(out, "{domain:04x}:{bus:02x}:{slot:02x}.{function}+{:#x}", register + offset)
    }
}

/// One box of counters, such as a memory channel or a cache slice.
#[derive(Debug, PartialEq)]
pub struct Unit {
    pub type_id: u64,
    pub box_id: u64,
    pub counters: u64,
    pub counter_bits: u64,
    pub box_control: Address,
    /// The register that selects the event of counter 0.
    pub event_control: Address,
    /// The register that holds the count of counter 0.
    pub counter: Address,
}

/// The uncore units of one die.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub global_control: Address,
    /// The units, sorted by type and box.
    pub units: Vec<Unit>,
}

impl Table {
    /// Decodes a table from memory of `words` words, each of which `word` reads by its index.
    ///
    /// It reads only the words that the table occupies, and each of them once, because they may be
    /// a device's memory.
    pub fn decode(words: usize, word: impl Fn(usize) -> u64) -> Result<Table> {
        check_length(words, ENTRY_WORDS)?;
        let global =
            Entry::read(&word, 0).context("the table is corrupt: its global entry is blank")?;
        let global_control =
            global.control_address().context("the table is corrupt at its global entry")?;
        let stride = bits(global.layout, 8, 8) as usize;
        let slots = bits(global.layout, 16, 10) as usize;
        ensure!(stride >= ENTRY_WORDS, "the table is corrupt: entries overlap at stride {stride}");
        check_length(words, slots * stride + ENTRY_WORDS)?;

        let mut units = Vec::new();
        for slot in 1..=slots {
            let start = slot * stride;
            if let Some(entry) = Entry::read(&word, start) {
                let byte = start * WORD_BYTES;
                let unit = entry.unit();
                units.push(unit.with_context(|| format!("the table is corrupt at byte {byte}"))?);
            }
        }
        ensure!(!units.is_empty(), "the table is corrupt: it lists no unit");
        units.sort_by_key(|unit| (unit.type_id, unit.box_id));
        Ok(Table { global_control, units })
    }
}

fn check_length(words: usize, needed_words: usize) -> Result<()> {
    let has = words * WORD_BYTES;
    let needs = needed_words * WORD_BYTES;
    ensure!(has >= needs, "the table is truncated: it has {has} of {needs} bytes");
    Ok(())
}

/// The three words of the global entry, or of a unit's.
struct Entry {
    /// The access method, with the layout of the table or of the unit's registers.
    layout: u64,
    /// The address of the control register.
    control: u64,
    /// A unit's type and box.
    identity: u64,
}

impl Entry {
    /// Reads the entry that starts at a word. Returns `None` for the slot of an absent unit, which
    /// firmware marks with zeros or ones.
    fn read(word: &impl Fn(usize) -> u64, start: usize) -> Option<Entry> {
        let words = [word(start), word(start + 1), word(start + 2)];
        let [layout, control, identity] = words;
        let blank = layout == 0 || control == 0 || words.contains(&u64::MAX);
        (!blank).then_some(Entry { layout, control, identity })
    }

    fn control_address(&self) -> Result<Address> {
        let access = match bits(self.layout, 62, 2) {
            0 => Access::Msr,
            1 => Access::Mmio,
            2 => Access::Pci,
            other => bail!("there is no access method {other}"),
        };
        Ok(Address { access, base: self.control, offset: 0 })
    }

    fn unit(&self) -> Result<Unit> {
        let box_control = self.control_address()?;
        let counter_bits = bits(self.layout, 16, 8);
        ensure!(counter_bits <= 64, "no counter has {counter_bits} bits");
        Ok(Unit {
            type_id: bits(self.identity, 0, 16),
            box_id: bits(self.identity, 16, 16),
            counters: bits(self.layout, 0, 8),
            counter_bits,
            box_control,
            event_control: Address { offset: bits(self.layout, 8, 8), ..box_control },
            counter: Address { offset: bits(self.layout, 24, 8), ..box_control },
        })
    }
}

/// Extracts the field of `width` bits that starts at bit `lowest`.
fn bits(word: u64, lowest: u32, width: u32) -> u64 {
    (word >> lowest) & ((1 << width) - 1)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_words_panic(mut words in vec(any::<u64>(), 0..40), stride in 0..6u64, slots in 0..6u64) {
            let _ = Table::decode(words.len(), |index| words[index]);
            // Few random tables get past their header and widths, so mend those.
            for word in &mut words {
                *word &= !(0xc0 << 16);
            }
            words.insert(0, slots << 16 | stride << 8);
            if let Ok(table) = Table::decode(words.len(), |index| words[index]) {
                prop_assert!(table.units.len() as u64 <= slots);
                prop_assert!(table.units.iter().all(|unit| unit.counter.to_string().contains("0x")));
            }
        }
    }
}
