//! What a simulated CPU says of itself through CPUID.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::config::event::parse_number;
use crate::os::cpuid::Cpuid;

/// The rate of the time-stamp counter on every simulated x86 machine.
pub const TSC_HZ: f64 = 2.5e9;
const FIRST_BASIC_LEAF: u32 = 0;
const SIGNATURE_LEAF: u32 = 1;
const FIRST_EXTENDED_LEAF: u32 = 0x8000_0000;
/// The brand string fills this leaf and the next two.
const FIRST_BRAND_LEAF: u32 = 0x8000_0002;

/// The `cpu` of a machine file.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Processor {
    vendor: String,
    family: u8,
    model: u8,
    stepping: u8,
    brand: String,
    /// EAX, EBX, ECX and EDX, by `LEAF` or `LEAF.SUBLEAF`.
    leaves: BTreeMap<String, [u32; 4]>,
    xcr0: u64,
    /// The identity of an Arm CPU, which has none of the above.
    pub midr: Option<u64>,
}

impl Processor {
    /// The described leaves, and those that follow from the vendor, model and brand.
    pub fn cpuid(&self) -> Result<Cpuid> {
        if self.midr.is_some() {
            return Ok(Cpuid::default());
        }
        let mut leaves = BTreeMap::new();
        for (name, registers) in &self.leaves {
            let key = parse_leaf(name).with_context(|| format!("{name} is not a CPUID leaf"))?;
            leaves.insert(key, *registers);
        }
        let [eax, ..] = leaves.entry((SIGNATURE_LEAF, 0)).or_default();
        *eax = self.signature();

        let brand: [u32; 12] = text_in_registers(&self.brand);
        let (brand_leaves, _) = brand.as_chunks();
        for (leaf, registers) in (FIRST_BRAND_LEAF..).zip(brand_leaves) {
            leaves.insert((leaf, 0), *registers);
        }

        // The first leaf of each range holds the range's highest leaf, and the vendor.
        let [ebx, edx, ecx] = text_in_registers(&self.vendor);
        for first in [FIRST_BASIC_LEAF, FIRST_EXTENDED_LEAF] {
            let mut highest = first;
            for &(leaf, _subleaf) in leaves.keys() {
                if leaf & FIRST_EXTENDED_LEAF == first {
                    highest = highest.max(leaf);
                }
            }
            leaves.insert((first, 0), [highest, ebx, ecx, edx]);
        }
        Ok(Cpuid { leaves, xcr0: self.xcr0 })
    }

    /// EAX of leaf 1, which splits the family and the model into a base and an extended field each.
    fn signature(&self) -> u32 {
        let base_family = u32::from(self.family).min(0xf);
        let extended_family = u32::from(self.family) - base_family;
        let base_model = u32::from(self.model) & 0xf;
        let extended_model = u32::from(self.model) >> 4;
        let stepping = u32::from(self.stepping) & 0xf;
        extended_family << 20 | extended_model << 16 | base_family << 8 | base_model << 4 | stepping
    }
}

/// The leaf and subleaf in `LEAF` or `LEAF.SUBLEAF`.
fn parse_leaf(name: &str) -> Option<(u32, u32)> {
    let (leaf, subleaf) = name.split_once('.').unwrap_or((name, "0"));
    Some((parse_number(leaf)?.try_into().ok()?, parse_number(subleaf)?.try_into().ok()?))
}

/// Text as `N` registers hold it: four bytes each, lowest first, and padded with zeros.
fn text_in_registers<const N: usize>(text: &str) -> [u32; N] {
    let mut registers = [0; N];
    for (index, byte) in text.bytes().take(4 * N).enumerate() {
        registers[index / 4] |= u32::from(byte) << (8 * (index % 4));
    }
    registers
}
