//! The instruction-set level, under the names of ISPC's targets.
//!
//! The conditions are ISPC's, RDRAND included, so that the level names the target it would pick.
//! Beyond them, leaves are guarded, AVX2VNNI needs AVX2, and AMX and APX need their XCR0 bits.

use crate::os::cpuid::Cpuid;

/// A register, and the bits that must be set in it.
#[derive(Clone, Copy)]
enum Need {
    Leaf1Ecx(&'static [u8]),
    Leaf1Edx(&'static [u8]),
    Leaf7Ebx(&'static [u8]),
    Leaf7Ecx(&'static [u8]),
    Leaf7Edx(&'static [u8]),
    Leaf71Eax(&'static [u8]),
    Leaf71Edx(&'static [u8]),
    Xcr0(&'static [u8]),
    Avx10Version(u32),
    All(&'static [Need]),
}
use Need::*;

const OSXSAVE: Need = Leaf1Ecx(&[27]);
const HAS_AVX2: Need = Leaf7Ebx(&[5]);
const HAS_AVX_VNNI: Need = Leaf71Eax(&[4]);

const AVX: Need = All(&[OSXSAVE, Leaf1Ecx(&[28]), Xcr0(&[1, 2])]);
/// F16C and RDRAND.
const AVX11: Need = All(&[AVX, Leaf1Ecx(&[29, 30])]);
const AVX512F: Need = All(&[OSXSAVE, HAS_AVX2, Leaf7Ebx(&[16]), Xcr0(&[1, 2, 5, 6, 7])]);
/// PF, ER and CD.
const KNL: Need = All(&[AVX512F, Leaf7Ebx(&[26, 27, 28])]);
/// DQ, CD, BW and VL.
const SKX: Need = All(&[AVX512F, Leaf7Ebx(&[17, 28, 30, 31])]);
/// VBMI2, GFNI, VAES, VPCLMULQDQ, VNNI, BITALG and VPOPCNTDQ.
const ICL: Need = All(&[SKX, Leaf7Ecx(&[6, 8, 9, 10, 11, 12, 14])]);
/// BF16; AMX-BF16, FP16, AMX-TILE and AMX-INT8; the tile registers.
const SPR: Need =
    All(&[ICL, HAS_AVX_VNNI, Leaf71Eax(&[5]), Leaf7Edx(&[22, 23, 24, 25]), Xcr0(&[17, 18])]);
/// AMX-FP16; PREFETCHI.
const GNR: Need = All(&[SPR, Leaf71Eax(&[21]), Leaf71Edx(&[14])]);
/// SHA512, SM3, SM4, CMPCCXADD and AVX-IFMA; VNNI-INT8, NE-CONVERT, AMX-COMPLEX, VNNI-INT16, AVX10
/// and APX; APX's registers.
const DMR: Need = All(&[
    GNR,
    Leaf71Eax(&[0, 1, 2, 7, 23]),
    Leaf71Edx(&[4, 5, 8, 10, 19, 21]),
    Xcr0(&[19]),
    Avx10Version(2),
]);

/// Highest first. A level does not imply every one below it.
const LADDER: &[(&str, Need)] = &[
    ("DMR_AVX10_2", DMR),
    ("GNR_AVX512", GNR),
    ("SPR_AVX512", SPR),
    ("ICL_AVX512", ICL),
    ("SKX_AVX512", SKX),
    ("KNL_AVX512", KNL),
    ("AVX2VNNI", All(&[AVX, HAS_AVX2, HAS_AVX_VNNI])),
    ("AVX2", All(&[AVX11, HAS_AVX2])),
    ("AVX11", AVX11),
    ("AVX", AVX),
    ("SSE42", Leaf1Ecx(&[20])),
    ("SSE41", Leaf1Ecx(&[19])),
    ("SSE2", Leaf1Edx(&[26])),
];

/// `None` on anything but x86.
pub fn level(cpuid: &Cpuid) -> Option<&'static str> {
    LADDER.iter().find(|(_, need)| need.is_met(cpuid)).map(|(name, _)| *name)
}

impl Need {
    fn is_met(self, cpuid: &Cpuid) -> bool {
        let [highest_subleaf, ebx7, ecx7, edx7] = cpuid.leaf(7, 0);
        let leaf71 = if highest_subleaf >= 1 { cpuid.leaf(7, 1) } else { [0; 4] };
        let (register, bits) = match self {
            Leaf1Ecx(bits) => (cpuid.leaf(1, 0)[2], bits),
            Leaf1Edx(bits) => (cpuid.leaf(1, 0)[3], bits),
            Leaf7Ebx(bits) => (ebx7, bits),
            Leaf7Ecx(bits) => (ecx7, bits),
            Leaf7Edx(bits) => (edx7, bits),
            Leaf71Eax(bits) => (leaf71[0], bits),
            Leaf71Edx(bits) => (leaf71[3], bits),
            Xcr0(bits) => (cpuid.xcr0 as u32, bits),
            Avx10Version(least) => return cpuid.leaf(0x24, 0)[1] & 0xff >= least,
            All(needs) => return needs.iter().all(|need| need.is_met(cpuid)),
        };
        bits.iter().all(|bit| register >> bit & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level of a processor with every feature, once `change` has taken something away.
    fn level_after(change: impl FnOnce(&mut Cpuid)) -> Option<&'static str> {
        let all = u32::MAX;
        let leaves = [
            ((0, 0), [0x24, 0, 0, 0]),
            ((1, 0), [0x0040_0f10, 0, all, all]),
            ((7, 0), [1, all, all, all]),
            ((7, 1), [all; 4]),
            ((0x24, 0), [0, 2, 0, 0]),
        ];
        let mut cpuid = Cpuid { leaves: leaves.into(), xcr0: 0xe_00e7 };
        change(&mut cpuid);
        level(&cpuid)
    }

    fn register(cpuid: &mut Cpuid, leaf: (u32, u32), index: usize) -> &mut u32 {
        &mut cpuid.leaves.get_mut(&leaf).unwrap()[index]
    }

    #[test]
    fn only_what_the_system_enabled_counts() {
        for (xcr0, expected) in [
            (0xe_00e7, "DMR_AVX10_2"),
            (0x6_00e7, "GNR_AVX512"),
            (0xe7, "ICL_AVX512"),
            (0x7, "AVX2VNNI"),
            (0x3, "SSE42"),
        ] {
            assert_eq!(level_after(|cpuid| cpuid.xcr0 = xcr0), Some(expected));
        }
        assert_eq!(level_after(|cpuid| *register(cpuid, (1, 0), 2) ^= 1 << 27), Some("SSE42"));
    }

    #[test]
    fn leaves_beyond_the_highest_are_ignored() {
        assert_eq!(level_after(|cpuid| *register(cpuid, (0, 0), 0) = 0x23), Some("GNR_AVX512"));
        assert_eq!(level_after(|cpuid| *register(cpuid, (7, 0), 0) = 0), Some("ICL_AVX512"));
        assert_eq!(level_after(|cpuid| *register(cpuid, (0, 0), 0) = 6), Some("AVX11"));
        assert_eq!(level(&Cpuid::default()), None);
    }

    #[test]
    fn avx10_must_be_version_2() {
        assert_eq!(level_after(|cpuid| *register(cpuid, (0x24, 0), 1) = 0x701), Some("GNR_AVX512"));
    }

    #[test]
    fn vnni_without_avx2_is_not_avx2vnni() {
        assert_eq!(level_after(|cpuid| *register(cpuid, (7, 0), 1) ^= 1 << 5), Some("AVX11"));
    }

    #[test]
    fn a_hidden_rdrand_demotes_avx2_as_it_does_in_ispc() {
        let without = |hidden: u32| {
            level_after(|cpuid| {
                cpuid.xcr0 = 0x7;
                *register(cpuid, (7, 1), 0) = 0;
                *register(cpuid, (1, 0), 2) ^= hidden;
            })
        };
        assert_eq!((without(0), without(1 << 30)), (Some("AVX2"), Some("AVX")));
    }
}
