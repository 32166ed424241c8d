//! The counters that the processor says it has. Sysfs decides which of them Linux offers.

use serde::Serialize;

use crate::os::cpuid::Cpuid;

/// AMD's leaf for performance monitoring. raw-cpuid lacks its fields for memory controllers.
const AMD_PERFORMANCE_MONITORING: u32 = 0x8000_0022;
/// AMD's leaf for performance optimization. raw-cpuid lacks its flag for 512 bits.
const AMD_PERFORMANCE_OPTIMIZATION: u32 = 0x8000_001a;
const FP512: u32 = 1 << 3;

/// The numbers of counters that AMD's feature flags stand for, up to Zen 3.
const FLAGGED_CORE_COUNTERS: u32 = 6;
const FLAGGED_FABRIC_COUNTERS: u32 = 4;

/// The counters of an x86 processor. A field is `None` wherever CPUID does not say.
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
    /// Decodes the inventory from a processor's leaves.
    pub fn of(cpuid: &Cpuid) -> Inventory {
        let mut inventory = Inventory { fpu_bits: fpu_bits(cpuid), ..Inventory::default() };
        inventory.add_intel_counters(cpuid);
        inventory.add_amd_counters(cpuid);
        inventory.add_flagged_amd_counters(cpuid);
        inventory
    }

    fn add_intel_counters(&mut self, cpuid: &Cpuid) {
        let Some(monitoring) = cpuid.decoder().get_performance_monitoring_info() else { return };
        self.core = unless_zero(monitoring.number_of_counters());
        // Fixed counters came with version 2.
        if monitoring.version_id() >= 2 {
            self.fixed = unless_zero(monitoring.fixed_function_counters());
        }
    }

    /// Adds the counters that AMD's processors list from Zen 4 on.
    fn add_amd_counters(&mut self, cpuid: &Cpuid) {
        let monitoring = cpuid.decoder().get_extended_performance_monitoring_and_debug();
        let Some(monitoring) = monitoring.filter(|leaf| leaf.has_perf_mon_v2()) else { return };
        self.core = self.core.or(unless_zero(monitoring.num_perf_ctr_core()));
        self.fabric = unless_zero(monitoring.num_perf_ctr_nb());

        let leaf = cpuid.leaf(AMD_PERFORMANCE_MONITORING, 0);
        // The field has eight bits since Zen 5. Kernels that read six take 64 counters for none.
        let controller_counters = (leaf.ebx >> 16) & 0xff;
        let active_controllers = leaf.ecx.count_ones();
        if controller_counters > 0 && active_controllers > 0 {
            self.memory_controllers = Some(active_controllers);
            self.counters_per_memory_controller = Some(controller_counters / active_controllers);
        }
    }

    /// Adds the counters that older AMD processors announce by feature flags alone.
    fn add_flagged_amd_counters(&mut self, cpuid: &Cpuid) {
        let Some(flags) = cpuid.decoder().get_extended_processor_and_feature_identifiers() else {
            return;
        };
        if flags.has_perf_cntr_extensions() {
            self.core.get_or_insert(FLAGGED_CORE_COUNTERS);
        }
        if flags.has_nb_perf_cntr_extensions() {
            self.fabric.get_or_insert(FLAGGED_FABRIC_COUNTERS);
        }
    }
}

fn fpu_bits(cpuid: &Cpuid) -> Option<u32> {
    let widths = cpuid.decoder().get_performance_optimization_info()?;
    if cpuid.leaf(AMD_PERFORMANCE_OPTIMIZATION, 0).eax & FP512 != 0 {
        Some(512)
    } else if widths.has_fp256() {
        Some(256)
    } else if widths.has_fp128() {
        Some(128)
    } else {
        None
    }
}

/// A hypervisor hides counters by reporting zero, which says nothing of the processor.
fn unless_zero(count: u8) -> Option<u32> {
    (count != 0).then_some(count.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Leaf 0 of each vendor: the highest basic leaf, and the vendor's name.
    const AMD: [u32; 4] = [0x10, 0x6874_7541, 0x444d_4163, 0x6974_6e65];
    const INTEL: [u32; 4] = [0x20, 0x756e_6547, 0x6c65_746e, 0x4965_6e69];

    fn inventory(vendor: [u32; 4], leaves: &[(u32, [u32; 4])]) -> Inventory {
        let mut cpuid = Cpuid::default();
        cpuid.leaves.insert((0, 0), vendor);
        cpuid.leaves.insert((0x8000_0000, 0), [0x8000_0028, 0, 0, 0]);
        for &(leaf, registers) in leaves {
            cpuid.leaves.insert((leaf, 0), registers);
        }
        Inventory::of(&cpuid)
    }

    #[test]
    fn amd_gives_core_fabric_and_controller_counters() {
        for (ebx, ecx, expected) in [
            (0x0008_4106, 0x3, [6, 16, 2, 4]),
            (0x0020_4106, 0xfff, [6, 16, 12, 2]),
            (0x0040_2106, 0xffff, [6, 8, 16, 4]),
            (0x0010_4106, 0x249, [6, 16, 4, 4]),
        ] {
            let it = inventory(AMD, &[(0x8000_0022, [7, ebx, ecx, 0])]);
            let found =
                [it.core, it.fabric, it.memory_controllers, it.counters_per_memory_controller];
            assert_eq!(found, expected.map(Some));
        }
    }

    #[test]
    fn a_guest_that_is_shown_no_controllers_has_none() {
        let found = inventory(AMD, &[(0x8000_0022, [1, 0x0030_0006, 0, 0])]);
        assert_eq!(found, Inventory { core: Some(6), ..Inventory::default() });
        assert_eq!(inventory(AMD, &[]), Inventory::default());
    }

    #[test]
    fn older_amd_parts_have_flags() {
        let found =
            inventory(AMD, &[(0x8000_0001, [0, 0, 3 << 23, 0]), (0x8000_001a, [6, 0, 0, 0])]);
        assert_eq!((found.core, found.fabric, found.fpu_bits), (Some(6), Some(4), Some(256)));
    }

    #[test]
    fn intel_gives_programmable_and_fixed_counters() {
        let found = inventory(INTEL, &[(0xa, [0x0830_0805, 0, 0xf, 0x8604])]);
        assert_eq!(found, Inventory { core: Some(8), fixed: Some(4), ..Inventory::default() });
    }
}
