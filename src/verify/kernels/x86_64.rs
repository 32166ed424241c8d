//! SSE2, AVX, FMA and AVX-512. Registers 0 to 7 accumulate, and 8 holds the operand.

use std::arch::{asm, is_x86_feature_detected};

use super::Precision::{Fp32, Fp64};
use super::{Arithmetic, Line, Registers};

/// Of the first kernel: a move, a multiply and an add per accumulator, then count and branch.
pub const SCALAR_INSTRUCTIONS_PER_ROUND: u64 = 8 * 3 + 2;

macro_rules! kernel {
    (sse $precision:ident $bits:expr, $type:literal) => {
        kernel!($precision $bits, "mul+add", "movaps" "xmm" "",
            "movaps xmm9, xmm8; mul" $type " xmm9, xmm8; add" $type r" xmm\n, xmm9")
    };
    (avx $precision:ident $bits:expr, $type:literal $r:literal) => {
        kernel!($precision $bits, "mul+add", "vmovaps" $r "vzeroupper",
            "vmul" $type " " $r "9, " $r "8, " $r "8; vadd" $type " " $r r"\n, " $r r"\n, " $r "9")
    };
    (fma $precision:ident $bits:expr, $type:literal $r:literal) => {
        kernel!($precision $bits, "fma", "vmovaps" $r "vzeroupper",
            "vfmadd231" $type " " $r r"\n, " $r "8, " $r "8")
    };
    ($precision:ident $bits:expr, $operation:literal,
        $move:literal $r:literal $end:literal, $($step:literal)+) => {{
        #[unsafe(link_section = "hwc_kernels")]
        #[inline(never)]
        unsafe fn run(rounds: u64, registers: &mut Registers) {
            // SAFETY: it touches no memory but `registers`. The caller vouches for the rest.
            unsafe {
                asm!(
                    ".irp n, 0,1,2,3,4,5,6,7,8",
                    concat!($move, " ", $r, r"\n, [rsi + 256 * \n]"),
                    ".endr",
                    "2:",
                    ".irp n, 0,1,2,3,4,5,6,7",
                    concat!($($step),+),
                    ".endr",
                    "dec rdi",
                    "jnz 2b",
                    ".irp n, 0,1,2,3,4,5,6,7",
                    concat!($move, r" [rsi + 256 * \n], ", $r, r"\n"),
                    ".endr",
                    $end,
                    inout("rdi") rounds => _,
                    in("rsi") registers,
                    clobber_abi("C"),
                    options(nostack),
                );
            }
        }
        Arithmetic { precision: $precision, vector_bits: $bits, operation: $operation, run }
    }};
}

/// Every kernel that this CPU and its operating system can run.
pub fn arithmetic() -> Vec<Arithmetic> {
    let avx = is_x86_feature_detected!("avx");
    let fma = is_x86_feature_detected!("fma");
    let avx512 = is_x86_feature_detected!("avx512f");
    let kernels = [
        (true, kernel!(sse Fp64 None, "sd")),
        (fma, kernel!(fma Fp64 None, "sd" "xmm")),
        (true, kernel!(sse Fp64 Some(128), "pd")),
        (fma, kernel!(fma Fp64 Some(128), "pd" "xmm")),
        (avx, kernel!(avx Fp64 Some(256), "pd" "ymm")),
        (fma, kernel!(fma Fp64 Some(256), "pd" "ymm")),
        (avx512, kernel!(avx Fp64 Some(512), "pd" "zmm")),
        (avx512, kernel!(fma Fp64 Some(512), "pd" "zmm")),
        (true, kernel!(sse Fp32 None, "ss")),
        (fma, kernel!(fma Fp32 None, "ss" "xmm")),
        (true, kernel!(sse Fp32 Some(128), "ps")),
        (fma, kernel!(fma Fp32 Some(128), "ps" "xmm")),
        (avx, kernel!(avx Fp32 Some(256), "ps" "ymm")),
        (fma, kernel!(fma Fp32 Some(256), "ps" "ymm")),
        (avx512, kernel!(avx Fp32 Some(512), "ps" "zmm")),
        (avx512, kernel!(fma Fp32 Some(512), "ps" "zmm")),
    ];
    kernels.into_iter().filter_map(|(present, kernel)| present.then_some(kernel)).collect()
}

/// The sum of all words. `lines` must not be empty.
#[unsafe(link_section = "hwc_kernels")]
#[inline(never)]
pub unsafe fn read(lines: &[Line]) -> u64 {
    let mut sum = 0;
    // SAFETY: it reads just `lines`.
    unsafe {
        asm!(
            "2:",
            ".irp n, 0,1,2,3,4,5,6,7",
            r"add {sum}, [{line} + 8 * \n]",
            ".endr",
            "add {line}, 64",
            "dec {left}",
            "jnz 2b",
            sum = inout(reg) sum,
            line = inout(reg) lines.as_ptr() => _,
            left = inout(reg) lines.len() => _,
            options(nostack, readonly),
        );
    }
    sum
}

/// Fills each line with the number of lines left. `lines` must not be empty.
#[unsafe(link_section = "hwc_kernels")]
#[inline(never)]
pub unsafe fn write(lines: &mut [Line]) {
    // SAFETY: it writes just `lines`, and the fence orders that before any later access.
    unsafe {
        asm!(
            "2:",
            ".irp n, 0,1,2,3,4,5,6,7",
            r"movnti [{line} + 8 * \n], {left}",
            ".endr",
            "add {line}, 64",
            "dec {left}",
            "jnz 2b",
            "sfence",
            line = inout(reg) lines.as_mut_ptr() => _,
            left = inout(reg) lines.len() => _,
            options(nostack),
        );
    }
}
