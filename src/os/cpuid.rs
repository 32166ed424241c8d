//! CPUID as plain data, so that a dump and a real processor are read by the same code.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cpuid {
    /// EAX, EBX, ECX and EDX by leaf and subleaf. Empty on other architectures.
    pub leaves: BTreeMap<(u32, u32), [u32; 4]>,
    /// The register state that the operating system has enabled.
    pub xcr0: u64,
}

const EXTENDED: u32 = 0x8000_0000;

impl Cpuid {
    /// Zeros beyond the highest leaf, where a real processor answers with another leaf's data.
    pub fn leaf(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let raw = |key| self.leaves.get(&key).copied().unwrap_or_default();
        let [highest, ..] = raw((leaf & EXTENDED, 0));
        if leaf <= highest { raw((leaf, subleaf)) } else { [0; 4] }
    }

    /// Reads the leaves that the agent uses. None of them holds a serial number.
    #[cfg(target_arch = "x86_64")]
    pub fn of_this_cpu() -> Cpuid {
        let basic = [(0, 0), (1, 0), (7, 0), (7, 1), (0xa, 0), (0xd, 0), (0x24, 0)];
        let extended = [0, 1, 2, 3, 4, 0x1a, 0x22].map(|leaf| (EXTENDED + leaf, 0));
        let read = |(leaf, subleaf)| {
            let found = std::arch::x86_64::__cpuid_count(leaf, subleaf);
            ((leaf, subleaf), [found.eax, found.ebx, found.ecx, found.edx])
        };
        let leaves = basic.into_iter().chain(extended).map(read).collect();
        let mut cpuid = Cpuid { leaves, xcr0: 0 };
        let osxsave = cpuid.leaf(1, 0)[2] >> 27 & 1 == 1;
        if osxsave {
            // SAFETY: OSXSAVE says that the operating system has enabled XGETBV.
            cpuid.xcr0 = unsafe { std::arch::x86_64::_xgetbv(0) };
        }
        cpuid
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn of_this_cpu() -> Cpuid {
        Cpuid::default()
    }
}
