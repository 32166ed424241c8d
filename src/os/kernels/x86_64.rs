//! The kernels for x86-64, in SSE2, AVX, FMA and AVX-512. Vector registers 0 to 7 are the
//! accumulators, and register 8 holds the operand.

use std::arch::{asm, is_x86_feature_detected};

use super::Precision::{Fp32, Fp64};
use super::{Arithmetic, Line, Registers};

/// The instructions in a round of the first kernel: a move, a multiply and an add for each
/// accumulator, then a decrement and a branch.
pub const SCALAR_INSTRUCTIONS_PER_ROUND: u64 = 8 * 3 + 2;

/// Builds an [`Arithmetic`] whose loop repeats a step for each accumulator. In the step, `\n` is
/// the accumulator's number. `$r` is the prefix of the registers' names. The `sse`, `avx` and `fma`
/// forms write the step for a `$type` suffix such as `pd`.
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
            // SAFETY: it touches no memory but `registers`. The caller ensures that the CPU has
            // these instructions, and that `rounds` is not zero.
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
    let mut supported = Vec::new();
    for (is_supported, kernel) in kernels {
        if is_supported {
            supported.push(kernel);
        }
    }
    supported
}

/// Returns the sum of all the words in `lines`.
///
/// # Safety
///
/// `lines` must not be empty.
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

/// Fills each line with the number of lines left, itself included.
///
/// # Safety
///
/// `lines` must not be empty.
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
