//! CPUID as plain data, so that a dump and a real processor are read by the same code.

use std::collections::BTreeMap;

use raw_cpuid::{CpuId, CpuIdReader, CpuIdResult};

/// The first extended leaf. Like leaf 0 for the basic leaves, it names the highest of its range.
const EXTENDED: u32 = 0x8000_0000;
/// The leaf of the extended features, whose subleaf 0 names its highest subleaf.
const EXTENDED_FEATURES: u32 = 7;

/// What one processor answers to the CPUID instruction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cpuid {
    /// EAX, EBX, ECX and EDX by leaf and subleaf. It is empty on other architectures than x86.
    pub leaves: BTreeMap<(u32, u32), [u32; 4]>,
    /// The register state that the operating system has enabled.
    pub xcr0: u64,
}

impl Cpuid {
    /// Returns raw-cpuid's decoder over these leaves. It works on every architecture.
    pub fn decoder(&self) -> CpuId<impl CpuIdReader + '_> {
        CpuId::with_cpuid_reader(|leaf, subleaf| self.leaf(leaf, subleaf))
    }

    /// Returns the registers of one leaf, for the fields that raw-cpuid does not decode.
    ///
    /// Beyond the highest leaf they are zero, because a real processor answers there with
    /// another leaf's data.
    pub fn leaf(&self, leaf: u32, subleaf: u32) -> CpuIdResult {
        let highest_leaf = self.stored(leaf & EXTENDED, 0).eax;
        let subleaf_exists = leaf != EXTENDED_FEATURES || subleaf <= self.stored(leaf, 0).eax;
        if leaf <= highest_leaf && subleaf_exists {
            self.stored(leaf, subleaf)
        } else {
            CpuIdResult { eax: 0, ebx: 0, ecx: 0, edx: 0 }
        }
    }

    fn stored(&self, leaf: u32, subleaf: u32) -> CpuIdResult {
        let [eax, ebx, ecx, edx] = self.leaves.get(&(leaf, subleaf)).copied().unwrap_or_default();
        CpuIdResult { eax, ebx, ecx, edx }
    }

    /// Reads the leaves that the agent uses. None of them holds a serial number, so a capture can
    /// include them all.
    #[cfg(target_arch = "x86_64")]
    pub fn of_this_cpu() -> Cpuid {
        let basic = [(0, 0), (1, 0), (7, 0), (7, 1), (0xa, 0), (0xd, 0), (0x24, 0)];
        let extended = [0, 1, 2, 3, 4, 0x1a, 0x22].map(|offset| (EXTENDED + offset, 0));
        let mut cpuid = Cpuid::default();
        for (leaf, subleaf) in basic.into_iter().chain(extended) {
            let CpuIdResult { eax, ebx, ecx, edx } = raw_cpuid::cpuid!(leaf, subleaf);
            cpuid.leaves.insert((leaf, subleaf), [eax, ebx, ecx, edx]);
        }
        if cpuid.decoder().get_feature_info().is_some_and(|features| features.has_oxsave()) {
            // SAFETY: OSXSAVE says that the operating system has enabled XGETBV.
            cpuid.xcr0 = unsafe { std::arch::x86_64::_xgetbv(0) };
        }
        cpuid
    }

    /// Returns no leaves, because only x86 has CPUID.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn of_this_cpu() -> Cpuid {
        Cpuid::default()
    }
}
