//! The table's layout, as in the kernel's `uncore_discovery.h`.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

const ENTRY_WORDS: usize = 3;
/// The global entry and 1,023 units, at the widest stride.
pub const MOST_BYTES: usize = 1024 * 255 * 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Msr,
    Mmio,
    Pci,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Access::Msr => "MSR",
            Access::Mmio => "MMIO",
            Access::Pci => "PCI",
        }
    }
}

/// A register, at an offset from a box's control register.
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
        let [register, function, slot, bus, domain] =
            [(0, 12), (12, 3), (15, 5), (20, 8), (28, 3)].map(|field| bits(base, field));
        write!(out, "{domain:04x}:{bus:02x}:{slot:02x}.{function}+{:#x}", register + offset)
    }
}

#[derive(Debug, PartialEq)]
pub struct Unit {
    pub type_id: u64,
    pub box_id: u64,
    pub counters: u64,
    pub counter_bits: u64,
    pub box_control: Address,
    /// Of counter 0, as is `counter`.
    pub event_control: Address,
    pub counter: Address,
}

#[derive(Debug, PartialEq)]
pub struct Table {
    pub global_control: Address,
    /// By type and box.
    pub units: Vec<Unit>,
}

impl Table {
    /// Asks `word` only for indices below `words`, and only for those that the table occupies.
    pub fn decode(words: usize, word: impl Fn(usize) -> u64) -> Result<Table> {
        let holds = |needed: usize| {
            let (has, needs) = (words * 8, needed * 8);
            ensure!(has >= needs, "the table is truncated: it has {has} of {needs} bytes");
            Ok(())
        };
        // Firmware marks the slot of an absent unit with zeros or ones.
        let entry = |at: usize| {
            let entry: [u64; ENTRY_WORDS] = std::array::from_fn(|index| word(at + index));
            (!entry[..2].contains(&0) && !entry.contains(&u64::MAX)).then_some(entry)
        };

        holds(ENTRY_WORDS)?;
        let global = entry(0).context("the table is corrupt: its global entry is blank")?;
        let global_control = control(global).context("the table is corrupt at its global entry")?;
        let [stride, slots] = [(8, 8), (16, 10)].map(|field| bits(global[0], field) as usize);
        ensure!(stride >= ENTRY_WORDS, "the table is corrupt: entries overlap at stride {stride}");
        holds(slots * stride + ENTRY_WORDS)?;

        let mut units = Vec::new();
        for at in (1..=slots).map(|slot| slot * stride) {
            let unit = entry(at).map(unit).transpose();
            units.extend(unit.with_context(|| format!("the table is corrupt at byte {}", at * 8))?);
        }
        ensure!(!units.is_empty(), "the table is corrupt: it lists no unit");
        units.sort_by_key(|unit| (unit.type_id, unit.box_id));
        Ok(Table { global_control, units })
    }
}

fn unit(entry: [u64; ENTRY_WORDS]) -> Result<Unit> {
    let box_control = control(entry)?;
    let [counters, control_offset, counter_bits, counter_offset] =
        [0, 8, 16, 24].map(|low| bits(entry[0], (low, 8)));
    ensure!(counter_bits <= 64, "no counter has {counter_bits} bits");
    Ok(Unit {
        type_id: bits(entry[2], (0, 16)),
        box_id: bits(entry[2], (16, 16)),
        counters,
        counter_bits,
        box_control,
        event_control: Address { offset: control_offset, ..box_control },
        counter: Address { offset: counter_offset, ..box_control },
    })
}

fn control([first, base, _]: [u64; ENTRY_WORDS]) -> Result<Address> {
    let access = match bits(first, (62, 2)) {
        0 => Access::Msr,
        1 => Access::Mmio,
        2 => Access::Pci,
        other => bail!("there is no access method {other}"),
    };
    Ok(Address { access, base, offset: 0 })
}

fn bits(word: u64, (low, width): (u32, u32)) -> u64 {
    word >> low & ((1 << width) - 1)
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
            words.iter_mut().for_each(|word| *word &= !(0xc0 << 16));
            words.insert(0, slots << 16 | stride << 8);
            if let Ok(table) = Table::decode(words.len(), |index| words[index]) {
                prop_assert!(table.units.len() as u64 <= slots);
                prop_assert!(table.units.iter().all(|unit| unit.counter.to_string().contains("0x")));
            }
        }
    }
}
