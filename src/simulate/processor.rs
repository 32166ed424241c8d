//! What a simulated CPU says of itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::config::event::parse_number;
use crate::os::cpuid::Cpuid;

pub const TSC_HZ: f64 = 2.5e9;
const EXTENDED: u32 = 0x8000_0000;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Processor {
    vendor: String,
    family: u8,
    model: u8,
    stepping: u8,
    brand: String,
    leaves: BTreeMap<String, [u32; 4]>,
    xcr0: u64,
    pub midr: Option<u64>,
}

impl Processor {
    pub fn cpuid(&self) -> Result<Cpuid> {
        if self.midr.is_some() {
            return Ok(Cpuid::default());
        }
        let mut leaves = BTreeMap::new();
        for (name, registers) in &self.leaves {
            let (leaf, subleaf) = name.split_once('.').unwrap_or((name, "0"));
            let number = |text| u32::try_from(parse_number(text)?).ok();
            let key = number(leaf).zip(number(subleaf));
            leaves.insert(key.with_context(|| format!("{name} is not a CPUID leaf"))?, *registers);
        }
        leaves.entry((1, 0)).or_default()[0] = self.signature();
        let brand: [u32; 12] = words(&self.brand);
        for (leaf, part) in (EXTENDED + 2..).zip(brand.as_chunks().0) {
            leaves.insert((leaf, 0), *part);
        }
        let [ebx, edx, ecx] = words(&self.vendor);
        for first in [0, EXTENDED] {
            let range = leaves.keys().map(|key| key.0).filter(|leaf| leaf & EXTENDED == first);
            leaves.insert((first, 0), [range.max().unwrap_or(first), ebx, ecx, edx]);
        }
        Ok(Cpuid { leaves, xcr0: self.xcr0 })
    }

    fn signature(&self) -> u32 {
        let [family, model, stepping] = [self.family, self.model, self.stepping].map(u32::from);
        let base = family.min(0xf);
        (family - base) << 20 | (model >> 4) << 16 | base << 8 | (model & 0xf) << 4 | stepping & 0xf
    }
}

/// Text as CPUID's registers hold it.
fn words<const N: usize>(text: &str) -> [u32; N] {
    let byte = |index: usize| text.as_bytes().get(index).copied().unwrap_or(0);
    std::array::from_fn(|word| u32::from_le_bytes(std::array::from_fn(|at| byte(4 * word + at))))
}
