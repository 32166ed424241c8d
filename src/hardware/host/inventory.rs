//! The counters that the processor says it has. Sysfs decides which of them Linux offers.

use serde::Serialize;

use crate::os::cpuid::Cpuid;

/// `None` wherever CPUID does not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Inventory {
    /// Programmable counters per logical CPU. On a hybrid CPU, those that every core has.
    pub core: Option<u32>,
    /// Intel's fixed-function counters per logical CPU.
    pub fixed: Option<u32>,
    /// AMD's data fabric counters.
    pub fabric: Option<u32>,
    /// AMD's active memory controllers, per socket.
    pub memory_controllers: Option<u32>,
    pub counters_per_memory_controller: Option<u32>,
    /// The width of AMD's floating-point data path, which can be less than its registers'.
    pub fpu_bits: Option<u32>,
}

impl Inventory {
    pub fn of(cpuid: &Cpuid) -> Inventory {
        // Each vendor leaves the other's leaves at zero.
        let [intel, _, _, intel_fixed] = cpuid.leaf(0xa, 0);
        let [amd_features, amd, active_controllers, _] = cpuid.leaf(0x8000_0022, 0);
        let amd = if amd_features & 1 == 1 { amd } else { 0 };
        // Before Zen 4, two feature flags stand for fixed numbers of counters.
        let flagged = |bit, count| field(cpuid.leaf(0x8000_0001, 0)[2], bit, 1).map(|_| count);
        // Eight bits since Zen 5. Kernels that read six take 64 counters for none.
        let controller_counters = field(amd, 16, 8);
        let memory_controllers =
            controller_counters.and(field(active_controllers.count_ones(), 0, 8));
        let widths = cpuid.leaf(0x8000_001a, 0)[0];
        Inventory {
            core: field(intel, 8, 8).or(field(amd, 0, 4)).or(flagged(23, 6)),
            fixed: field(intel_fixed, 0, 5).filter(|_| field(intel, 0, 8) > Some(1)),
            fabric: field(amd, 10, 6).or(flagged(24, 4)),
            memory_controllers,
            counters_per_memory_controller: controller_counters
                .zip(memory_controllers)
                .map(|(counters, controllers)| counters / controllers),
            fpu_bits: [(3, 512), (2, 256), (0, 128)]
                .into_iter()
                .find_map(|(bit, width)| field(widths, bit, 1).map(|_| width)),
        }
    }
}

/// A bit field, unless it is zero.
fn field(register: u32, lowest: u32, width: u32) -> Option<u32> {
    Some(register >> lowest & ((1 << width) - 1)).filter(|value| *value != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inventory(leaves: &[(u32, [u32; 4])]) -> Inventory {
        let highest = [(0, [0x20, 0, 0, 0]), (0x8000_0000, [0x8000_0028, 0, 0, 0])];
        let leaves = highest.iter().chain(leaves).map(|(leaf, values)| ((*leaf, 0), *values));
        Inventory::of(&Cpuid { leaves: leaves.collect(), xcr0: 0 })
    }

    #[test]
    fn amd_gives_core_fabric_and_controller_counters() {
        for (ebx, ecx, expected) in [
            (0x0008_4106, 0x3, [6, 16, 2, 4]),
            (0x0020_4106, 0xfff, [6, 16, 12, 2]),
            (0x0040_2106, 0xffff, [6, 8, 16, 4]),
            (0x0010_4106, 0x249, [6, 16, 4, 4]),
        ] {
            let it = inventory(&[(0x8000_0022, [7, ebx, ecx, 0])]);
            let found =
                [it.core, it.fabric, it.memory_controllers, it.counters_per_memory_controller];
            assert_eq!(found, expected.map(Some));
        }
    }

    #[test]
    fn a_guest_that_is_shown_no_controllers_has_none() {
        let found = inventory(&[(0x8000_0022, [1, 0x0030_0006, 0, 0])]);
        assert_eq!(found, Inventory { core: Some(6), ..Inventory::default() });
        assert_eq!(inventory(&[]), Inventory::default());
    }

    #[test]
    fn older_amd_parts_have_flags() {
        let found = inventory(&[(0x8000_0001, [0, 0, 3 << 23, 0]), (0x8000_001a, [6, 0, 0, 0])]);
        assert_eq!((found.core, found.fabric, found.fpu_bits), (Some(6), Some(4), Some(256)));
    }

    #[test]
    fn intel_gives_programmable_and_fixed_counters() {
        let found = inventory(&[(0xa, [0x0830_0805, 0, 0xf, 0x8604])]);
        assert_eq!(found, Inventory { core: Some(8), fixed: Some(4), ..Inventory::default() });
    }
}
