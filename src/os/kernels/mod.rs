//! The loops of known work that `verify` runs: floating-point arithmetic and memory streams.
//!
//! They are assembly, so that no compiler changes what they do. They lie in the section
//! `hwc_kernels`, so that `objdump -d -j hwc_kernels` shows them in a stripped binary. This module
//! must need nothing but `std`, because a system test builds it alone for Arm.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

pub use arch::{SCALAR_INSTRUCTIONS_PER_ROUND, arithmetic};

/// The rounds in one run of an arithmetic kernel. Single precision still holds every sum exactly.
pub const ROUNDS: u64 = 1 << 20;
/// The size of a cache line, which is what a stream moves in one round.
pub const LINE_BYTES: u64 = 64;
const WORDS_PER_LINE: usize = 8;
const ACCUMULATORS: usize = 8;
/// The size of the widest vector of any CPU, which is SVE's 2,048 bits.
const REGISTER_BYTES: usize = 256;
const OPERAND: u8 = 3;

/// The vector registers that an arithmetic kernel loads at its start. It stores the accumulators
/// back at its end. The assembly relies on this layout.
#[repr(C, align(64))]
struct Registers {
    accumulators: [[u8; REGISTER_BYTES]; ACCUMULATORS],
    operand: [u8; REGISTER_BYTES],
}

/// The floating-point type that a kernel computes in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Fp64,
    Fp32,
}

impl Precision {
    /// The value of the `precision` label under which this work must be counted.
    pub fn label(self) -> &'static str {
        match self {
            Precision::Fp64 => "fp64",
            Precision::Fp32 => "fp32",
        }
    }

    fn encode(self, number: u8) -> Vec<u8> {
        match self {
            Precision::Fp64 => f64::from(number).to_ne_bytes().to_vec(),
            Precision::Fp32 => f32::from(number).to_ne_bytes().to_vec(),
        }
    }

    /// Adds up bytes that hold numbers of this precision.
    fn sum(self, lanes: &[u8]) -> f64 {
        match self {
            Precision::Fp64 => {
                let (numbers, _) = lanes.as_chunks();
                numbers.iter().map(|bytes| f64::from_ne_bytes(*bytes)).sum()
            }
            Precision::Fp32 => {
                let (numbers, _) = lanes.as_chunks();
                numbers.iter().map(|bytes| f64::from(f32::from_ne_bytes(*bytes))).sum()
            }
        }
    }
}

/// A floating-point kernel. Each round adds the operand's square to every lane of every
/// accumulator, which is two FLOPs for each lane.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub precision: Precision,
    /// The width of its vectors, or `None` for scalars.
    pub vector_bits: Option<u64>,
    /// How it computes: `mul+add`, `fma` or `sve fma`.
    pub operation: &'static str,
    /// The loop itself. Only [`arithmetic`] sets this, and only to instructions that this CPU has.
    run: unsafe fn(rounds: u64, &mut Registers),
}

impl Arithmetic {
    /// The name that `verify` prints, such as `fp64 256-bit fma`.
    pub fn name(&self) -> String {
        let width = match self.vector_bits {
            Some(bits) => format!("{bits}-bit"),
            None => "scalar".to_owned(),
        };
        format!("{} {width} {}", self.precision.label(), self.operation)
    }

    /// The FLOPs of one round, where a fused multiply-add counts as two.
    pub fn flops_per_round(&self) -> u64 {
        let lane_bits = if self.precision == Precision::Fp64 { 64 } else { 32 };
        let lanes = self.vector_bits.map_or(1, |bits| bits / lane_bits);
        2 * ACCUMULATORS as u64 * lanes
    }

    /// Does [`ROUNDS`] rounds, and checks from their result that every operation took place.
    pub fn run(&self) -> Result<(), String> {
        let mut registers = Registers {
            accumulators: [[0; REGISTER_BYTES]; ACCUMULATORS],
            operand: [0; REGISTER_BYTES],
        };
        let operand = self.precision.encode(OPERAND);
        registers.operand.copy_from_slice(&operand.repeat(REGISTER_BYTES / operand.len()));
        // SAFETY: this CPU has the kernel's instructions, and the count is not zero.
        unsafe { (self.run)(ROUNDS, &mut registers) };
        let sum = self.precision.sum(registers.accumulators.as_flattened());
        let done = 2.0 * sum / f64::from(OPERAND.pow(2));
        let expected = ROUNDS * self.flops_per_round();
        if done != expected as f64 {
            return Err(format!("the kernel {} did {done} FLOPs, not {expected}", self.name()));
        }
        Ok(())
    }
}

/// One cache line.
#[repr(C, align(64))]
struct Line {
    words: [u64; WORDS_PER_LINE],
}

/// Memory to stream through, one cache line in each round.
pub struct Buffer {
    words: Vec<u64>,
}

impl Buffer {
    /// Allocates a buffer and writes all of it, so that its pages exist and are near the calling
    /// CPU.
    pub fn new(lines: u64) -> Buffer {
        // The allocation may start anywhere in a line, so it needs up to seven words of padding.
        let words = lines.max(1) as usize * WORDS_PER_LINE + (WORDS_PER_LINE - 1);
        let mut buffer = Buffer { words: vec![0; words] };
        buffer.write();
        buffer
    }

    fn lines(&mut self) -> &mut [Line] {
        // SAFETY: any eight aligned words are a valid `Line`.
        let (_, lines, _) = unsafe { self.words.align_to_mut() };
        lines
    }

    /// Fills the lines with descending numbers that end at 1, and returns how many lines there are.
    /// The stores are non-temporal, so they do not read a line first.
    pub fn write(&mut self) -> u64 {
        let lines = self.lines();
        // SAFETY: there is at least one line.
        unsafe { arch::write(lines) };
        lines.len() as u64
    }

    /// Reads every line, checks the sum of their words, and returns how many lines there are.
    pub fn read(&mut self) -> Result<u64, String> {
        let lines = self.lines();
        let count = lines.len() as u64;
        // SAFETY: there is at least one line.
        let sum = unsafe { arch::read(lines) };
        // The lines hold 1 to `count`, eight times each.
        if sum != count.wrapping_mul(4 * (count + 1)) {
            return Err("memory read back a wrong sum".to_owned());
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_confirm_every_kernels_count() {
        let kernels = arithmetic();
        assert!(kernels.len() >= 4);
        println!("{SCALAR_INSTRUCTIONS_PER_ROUND} instructions a round");
        for kernel in kernels {
            kernel.run().unwrap();
            println!("{}: {} FLOPs a round", kernel.name(), kernel.flops_per_round());
        }
        assert!(Arithmetic { vector_bits: Some(128), ..arithmetic()[0] }.run().is_err());
    }

    #[test]
    fn streams_touch_each_word_of_each_line() {
        let mut buffer = Buffer::new(1000);
        assert_eq!((buffer.write(), buffer.read().unwrap()), (1000, 1000));
        assert!(buffer.lines().iter().zip((1..=1000).rev()).all(|(line, n)| line.words == [n; 8]));
        assert_eq!(buffer.words.iter().filter(|word| **word == 0).count(), 7);
        buffer.lines()[999].words[7] += 1;
        assert!(buffer.read().is_err());
    }
}
