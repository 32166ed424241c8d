//! The instruction-set level, under the names of ISPC's targets.
//!
//! The conditions are ISPC's, RDRAND included, so that the level names the target it would pick.
//! Beyond them, leaves are guarded, AVX2VNNI needs AVX2, and AMX and APX need their XCR0 bits.

use raw_cpuid::{ExtendedFeatures, FeatureInfo};

use crate::os::cpuid::Cpuid;

// These are the bits of XCR0 by which the operating system enables each set of registers.
const AVX_STATE: u64 = 0b110;
const AVX512_STATE: u64 = 0b1110_0110;
const AMX_STATE: u64 = 0b11 << 17;
const APX_STATE: u64 = 1 << 19;

// raw-cpuid lacks these features in EAX of leaf 7, subleaf 1.
const SHA512: u32 = 1 << 0;
const SM3: u32 = 1 << 1;
const SM4: u32 = 1 << 2;
const CMPCCXADD: u32 = 1 << 7;
const AMX_FP16: u32 = 1 << 21;
// It lacks these in EDX of the same subleaf.
const AMX_COMPLEX: u32 = 1 << 8;
const APX: u32 = 1 << 21;
/// It also lacks this leaf, which has AVX10's version in the low byte of EBX.
const AVX10_LEAF: u32 = 0x24;

/// Returns the highest level that the processor reaches, or `None` on anything but x86.
pub fn level(cpuid: &Cpuid) -> Option<&'static str> {
    let decoder = cpuid.decoder();
    let basic = decoder.get_feature_info()?;
    let has_avx = basic.has_oxsave() && basic.has_avx() && is_enabled(cpuid, AVX_STATE);
    let has_avx11 = has_avx && basic.has_f16c() && basic.has_rdrand();

    if let Some(extended) = decoder.get_extended_feature_info()
        && extended.has_avx2()
    {
        if basic.has_oxsave()
            && let Some(level) = avx512_level(cpuid, &extended)
        {
            return Some(level);
        }
        if has_avx && extended.has_avx_vnni() {
            return Some("AVX2VNNI");
        }
        if has_avx11 {
            return Some("AVX2");
        }
    }
    if has_avx11 {
        Some("AVX11")
    } else if has_avx {
        Some("AVX")
    } else {
        sse_level(&basic)
    }
}

fn sse_level(features: &FeatureInfo) -> Option<&'static str> {
    if features.has_sse42() {
        Some("SSE42")
    } else if features.has_sse41() {
        Some("SSE41")
    } else if features.has_sse2() {
        Some("SSE2")
    } else {
        None
    }
}

/// From Skylake on, each of these levels needs all of the one before it.
fn avx512_level(cpuid: &Cpuid, features: &ExtendedFeatures) -> Option<&'static str> {
    if !features.has_avx512f() || !is_enabled(cpuid, AVX512_STATE) {
        None
    } else if !has_skylake_features(features) {
        has_knights_landing_features(features).then_some("KNL_AVX512")
    } else if !has_ice_lake_features(features) {
        Some("SKX_AVX512")
    } else if !has_sapphire_rapids_features(cpuid, features) {
        Some("ICL_AVX512")
    } else if !has_granite_rapids_features(cpuid, features) {
        Some("SPR_AVX512")
    } else if !has_diamond_rapids_features(cpuid, features) {
        Some("GNR_AVX512")
    } else {
        Some("DMR_AVX10_2")
    }
}

fn has_knights_landing_features(features: &ExtendedFeatures) -> bool {
    features.has_avx512pf() && features.has_avx512er() && features.has_avx512cd()
}

fn has_skylake_features(features: &ExtendedFeatures) -> bool {
    features.has_avx512dq()
        && features.has_avx512cd()
        && features.has_avx512bw()
        && features.has_avx512vl()
}

fn has_ice_lake_features(features: &ExtendedFeatures) -> bool {
    features.has_avx512vbmi2()
        && features.has_gfni()
        && features.has_vaes()
        && features.has_vpclmulqdq()
        && features.has_avx512vnni()
        && features.has_avx512bitalg()
        && features.has_avx512vpopcntdq()
}

fn has_sapphire_rapids_features(cpuid: &Cpuid, features: &ExtendedFeatures) -> bool {
    features.has_avx_vnni()
        && features.has_avx512_bf16()
        && features.has_avx512_fp16()
        && features.has_amx_bf16()
        && features.has_amx_tile()
        && features.has_amx_int8()
        && is_enabled(cpuid, AMX_STATE)
}

fn has_granite_rapids_features(cpuid: &Cpuid, features: &ExtendedFeatures) -> bool {
    features.has_prefetchi() && has_all(cpuid.leaf(7, 1).eax, AMX_FP16)
}

fn has_diamond_rapids_features(cpuid: &Cpuid, features: &ExtendedFeatures) -> bool {
    let avx10_version = cpuid.leaf(AVX10_LEAF, 0).ebx & 0xff;
    features.has_avx_ifma()
        && features.has_avx_vnni_int8()
        && features.has_avx_vnni_int16()
        && features.has_avx_ne_convert()
        && features.has_avx10()
        && avx10_version >= 2
        && has_all(cpuid.leaf(7, 1).eax, SHA512 | SM3 | SM4 | CMPCCXADD)
        && has_all(cpuid.leaf(7, 1).edx, AMX_COMPLEX | APX)
        && is_enabled(cpuid, APX_STATE)
}

fn has_all(register: u32, bits: u32) -> bool {
    register & bits == bits
}

/// Whether the operating system saves these registers, without which no program can use them.
fn is_enabled(cpuid: &Cpuid, state: u64) -> bool {
    cpuid.xcr0 & state == state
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

    const EAX: usize = 0;
    const EBX: usize = 1;
    const ECX: usize = 2;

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
        assert_eq!(level_after(|cpuid| *register(cpuid, (1, 0), ECX) ^= 1 << 27), Some("SSE42"));
    }

    #[test]
    fn leaves_beyond_the_highest_are_ignored() {
        assert_eq!(level_after(|cpuid| *register(cpuid, (0, 0), EAX) = 0x23), Some("GNR_AVX512"));
        assert_eq!(level_after(|cpuid| *register(cpuid, (7, 0), EAX) = 0), Some("ICL_AVX512"));
        assert_eq!(level_after(|cpuid| *register(cpuid, (0, 0), EAX) = 6), Some("AVX11"));
        assert_eq!(level(&Cpuid::default()), None);
    }

    #[test]
    fn avx10_must_be_version_2() {
        assert_eq!(
            level_after(|cpuid| *register(cpuid, (0x24, 0), EBX) = 0x701),
            Some("GNR_AVX512")
        );
    }

    #[test]
    fn vnni_without_avx2_is_not_avx2vnni() {
        assert_eq!(level_after(|cpuid| *register(cpuid, (7, 0), EBX) ^= 1 << 5), Some("AVX11"));
    }

    #[test]
    fn a_hidden_rdrand_demotes_avx2_as_it_does_in_ispc() {
        for (hidden, expected) in [(0, "AVX2"), (1 << 30, "AVX")] {
            let level = level_after(|cpuid| {
                cpuid.xcr0 = 0x7;
                *register(cpuid, (7, 1), EAX) = 0;
                *register(cpuid, (1, 0), ECX) ^= hidden;
            });
            assert_eq!(level, Some(expected));
        }
    }
}
