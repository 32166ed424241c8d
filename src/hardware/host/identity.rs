//! Which processor this is.

use serde::Serialize;

use super::{CPUS, Cpu};
use crate::config::event::parse_number;
use crate::os::cpuid::Cpuid;
use crate::os::files::Files;

/// On Arm, `family` is MIDR's implementer, `model` its part number and `stepping` its revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Identity {
    pub vendor: String,
    pub family: u32,
    pub model: u32,
    pub stepping: u32,
    pub brand: String,
}

impl Identity {
    pub fn read(cpuid: &Cpuid, files: &dyn Files, cpus: &[Cpu]) -> Identity {
        let midr = || {
            let path = format!("{CPUS}/cpu{}/regs/identification/midr_el1", cpus.first()?.id);
            parse_number(&files.read(&path).ok()?)
        };
        if cpuid.leaves.is_empty() {
            Identity::of_midr(midr().unwrap_or(0) as u32)
        } else {
            Identity::of_cpuid(cpuid)
        }
    }

    pub fn of_cpuid(cpuid: &Cpuid) -> Identity {
        let [_, ebx, ecx, edx] = cpuid.leaf(0, 0);
        let [signature, ..] = cpuid.leaf(1, 0);
        let base_family = signature >> 8 & 0xf;
        let extended_family = if base_family == 0xf { signature >> 20 & 0xff } else { 0 };
        let extended_model = if base_family >= 6 { signature >> 16 & 0xf } else { 0 };
        Identity {
            vendor: text([ebx, edx, ecx]),
            family: base_family + extended_family,
            model: extended_model << 4 | signature >> 4 & 0xf,
            stepping: signature & 0xf,
            brand: text((0x8000_0002..=0x8000_0004).flat_map(|leaf| cpuid.leaf(leaf, 0))),
        }
    }

    fn of_midr(midr: u32) -> Identity {
        let implementer = midr >> 24;
        let vendor = match implementer {
            0x41 => "ARM",
            0x46 => "Fujitsu",
            0x48 => "HiSilicon",
            0x4e => "NVIDIA",
            0x51 => "Qualcomm",
            0x6d => "Microsoft",
            0xc0 => "Ampere",
            _ => "unknown",
        };
        Identity {
            vendor: vendor.to_owned(),
            family: implementer,
            model: midr >> 4 & 0xfff,
            stepping: midr & 0xf,
            brand: String::new(),
        }
    }
}

fn text(registers: impl IntoIterator<Item = u32>) -> String {
    let bytes = registers.into_iter().flat_map(u32::to_le_bytes);
    let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}
