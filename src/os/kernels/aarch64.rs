//! The kernels for Arm, in scalar, NEON and SVE instructions. Vector registers 0 to 7 are the
//! accumulators, and register 8 holds the operand.

use std::arch::{asm, is_aarch64_feature_detected};

use super::Precision::{Fp32, Fp64};
use super::{Arithmetic, Line, Registers};

/// The instructions in a round of the first kernel: a multiply and an add for each accumulator,
/// then a decrement and a branch.
pub const SCALAR_INSTRUCTIONS_PER_ROUND: u64 = 8 * 2 + 2;

/// Builds an [`Arithmetic`] whose loop repeats a step for each accumulator. In the step, `\n` is
/// the accumulator's number. `$r` is the prefix of the registers' names.
macro_rules! kernel {
    ($precision:ident $bits:expr, $operation:literal, $feature:literal $r:literal, $($step:literal),+) => {{
        #[unsafe(link_section = "hwc_kernels")]
        #[inline(never)]
        #[target_feature(enable = $feature)]
        unsafe fn run(rounds: u64, registers: &mut Registers) {
            // SAFETY: it touches no memory but `registers`. The caller ensures that the CPU has
            // these instructions, and that `rounds` is not zero.
            unsafe {
                asm!(
                    ".irp n, 0,1,2,3,4,5,6,7,8",
                    r"add x2, x1, 256 * \n",
                    concat!("ldr ", $r, r"\n, [x2]"),
                    ".endr",
                    concat!(".ifc ", $r, ", z"),
                    "ptrue p0.b",
                    ".endif",
                    "2:",
                    ".irp n, 0,1,2,3,4,5,6,7",
                    $($step,)+
                    ".endr",
                    "subs x0, x0, 1",
                    "b.ne 2b",
                    ".irp n, 0,1,2,3,4,5,6,7",
                    r"add x2, x1, 256 * \n",
                    concat!("str ", $r, r"\n, [x2]"),
                    ".endr",
                    inout("x0") rounds => _,
                    in("x1") registers,
                    clobber_abi("C"),
                    options(nostack),
                );
            }
        }
        Arithmetic { precision: $precision, vector_bits: $bits, operation: $operation, run }
    }};
}

/// Every kernel that this CPU can run.
#[rustfmt::skip]
pub fn arithmetic() -> Vec<Arithmetic> {
    let neon = Some(128);
    let mut kernels = vec![
        kernel!(Fp64 None, "mul+add", "neon" "q", "fmul d9, d8, d8", r"fadd d\n, d\n, d9"),
        kernel!(Fp64 None, "fma", "neon" "q", r"fmadd d\n, d8, d8, d\n"),
        kernel!(Fp64 neon, "mul+add", "neon" "q", "fmul v9.2d, v8.2d, v8.2d", r"fadd v\n\().2d, v\n\().2d, v9.2d"),
        kernel!(Fp64 neon, "fma", "neon" "q", r"fmla v\n\().2d, v8.2d, v8.2d"),
        kernel!(Fp32 None, "mul+add", "neon" "q", "fmul s9, s8, s8", r"fadd s\n, s\n, s9"),
        kernel!(Fp32 None, "fma", "neon" "q", r"fmadd s\n, s8, s8, s\n"),
        kernel!(Fp32 neon, "mul+add", "neon" "q", "fmul v9.4s, v8.4s, v8.4s", r"fadd v\n\().4s, v\n\().4s, v9.4s"),
        kernel!(Fp32 neon, "fma", "neon" "q", r"fmla v\n\().4s, v8.4s, v8.4s"),
    ];
    if is_aarch64_feature_detected!("sve") {
        // SAFETY: this CPU has SVE.
        let sve = Some(unsafe { sve_bits() });
        kernels.extend([
            kernel!(Fp64 sve, "sve fma", "sve" "z", r"fmla z\n\().d, p0/m, z8.d, z8.d"),
            kernel!(Fp32 sve, "sve fma", "sve" "z", r"fmla z\n\().s, p0/m, z8.s, z8.s"),
        ]);
    }
    kernels
}

/// The width of this CPU's SVE vectors.
#[target_feature(enable = "sve")]
fn sve_bits() -> u64 {
    let bytes: u64;
    // SAFETY: it only sets a register.
    unsafe { asm!("cntb {}", out(reg) bytes, options(nomem, nostack)) };
    bytes * 8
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
            ".rept 4",
            "ldp {first}, {second}, [{line}], 16",
            "add {first}, {first}, {second}",
            "add {sum}, {sum}, {first}",
            ".endr",
            "subs {left}, {left}, 1",
            "b.ne 2b",
            sum = inout(reg) sum,
            line = inout(reg) lines.as_ptr() => _,
            left = inout(reg) lines.len() => _,
            first = out(reg) _,
            second = out(reg) _,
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
    // SAFETY: it writes just `lines`.
    unsafe {
        asm!(
            "2:",
            ".irp n, 0,1,2,3",
            r"stnp {left}, {left}, [{line}, 16 * \n]",
            ".endr",
            "add {line}, {line}, 64",
            "subs {left}, {left}, 1",
            "b.ne 2b",
            line = inout(reg) lines.as_mut_ptr() => _,
            left = inout(reg) lines.len() => _,
            options(nostack),
        );
    }
}
