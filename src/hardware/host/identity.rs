//! Which processor this is: its vendor, family and model, by which a profile is chosen.

use serde::Serialize;

use super::CPUS;
use crate::config::event::parse_number;
use crate::model::Cpu;
use crate::os::cpuid::Cpuid;
use crate::os::files::Files;

/// The base family of all x86 processors whose extended family counts too.
const EXTENDED_FAMILY_MARKER: u8 = 0xf;

/// A processor's make and model, from CPUID on x86 and from the MIDR register on Arm.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Identity {
    pub vendor: String,
    /// On Arm, this is the implementer's number.
    pub family: u32,
    /// On Arm, this is the part number.
    pub model: u32,
    /// On Arm, this is the revision.
    pub stepping: u32,
    /// The marketing name. It is empty where the processor gives none.
    pub brand: String,
}

impl Identity {
    /// Identifies the processor by CPUID, or by the first CPU's MIDR where there is no CPUID.
    pub fn read(cpuid: &Cpuid, files: &dyn Files, cpus: &[Cpu]) -> Identity {
        if cpuid.leaves.is_empty() {
            Identity::of_midr(read_midr(files, cpus).unwrap_or(0))
        } else {
            Identity::of_cpuid(cpuid)
        }
    }

    /// Identifies an x86 processor. What its leaves do not say stays empty or zero.
    pub fn of_cpuid(cpuid: &Cpuid) -> Identity {
        let decoder = cpuid.decoder();
        let mut identity = Identity::default();
        if let Some(vendor) = decoder.get_vendor_info() {
            // Some vendors pad their name to twelve bytes.
            identity.vendor = vendor.as_str().trim_matches([' ', '\0']).to_owned();
        }
        if let Some(signature) = decoder.get_feature_info() {
            // `family_id` makes this sum in eight bits, which a damaged dump would overflow.
            identity.family = signature.base_family_id().into();
            if signature.base_family_id() == EXTENDED_FAMILY_MARKER {
                identity.family += u32::from(signature.extended_family_id());
            }
            identity.model = signature.model_id().into();
            identity.stepping = signature.stepping_id().into();
        }
        if let Some(brand) = decoder.get_processor_brand_string() {
            identity.brand = brand.as_str().to_owned();
        }
        identity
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
            model: (midr >> 4) & 0xfff,
            stepping: midr & 0xf,
            brand: String::new(),
        }
    }
}

/// Reads Arm's main ID register, as sysfs shows it for the first CPU.
fn read_midr(files: &dyn Files, cpus: &[Cpu]) -> Option<u32> {
    let path = format!("{CPUS}/cpu{}/regs/identification/midr_el1", cpus.first()?.id);
    let register = parse_number(&files.read(&path).ok()?)?;
    // The upper half is reserved.
    Some(register as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_signature_does_not_overflow() {
        let leaves = [((0, 0), [1, 0, 0, 0]), ((1, 0), [u32::MAX; 4])];
        let identity = Identity::of_cpuid(&Cpuid { leaves: leaves.into(), xcr0: 0 });
        let expected =
            Identity { family: 0xf + 0xff, model: 0xff, stepping: 0xf, ..Identity::default() };
        assert_eq!(identity, expected);
    }
}
