//! Loops of known work. They are assembly, so that no compiler changes what they do, and lie in
//! the section `hwc_kernels`, so that `objdump -d -j hwc_kernels` shows them in a stripped binary.
//! This module needs nothing but `std`: a system test builds it alone for Arm, and runs it in QEMU.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

pub use arch::{SCALAR_INSTRUCTIONS_PER_ROUND, arithmetic};

/// Few enough that single precision holds every sum exactly.
pub const ROUNDS: u64 = 1 << 20;
const ACCUMULATORS: usize = 8;
const OPERAND: u8 = 3;
pub const LINE_BYTES: u64 = 64;

/// The accumulators and then the operand, each with room for the widest vector of any CPU.
#[repr(C, align(64))]
struct Registers([[u8; 256]; ACCUMULATORS + 1]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Fp64,
    Fp32,
}

impl Precision {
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

    fn sum(self, lanes: &[u8]) -> f64 {
        match self {
            Precision::Fp64 => lanes.as_chunks().0.iter().map(|x| f64::from_ne_bytes(*x)).sum(),
            Precision::Fp32 => {
                lanes.as_chunks().0.iter().map(|x| f64::from(f32::from_ne_bytes(*x))).sum()
            }
        }
    }
}

/// Each round adds the operand's square to every lane of every accumulator: two FLOPs a lane.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub precision: Precision,
    /// `None` for scalars.
    pub vector_bits: Option<u64>,
    /// `mul+add`, or a kind of `fma`.
    pub operation: &'static str,
    /// Only [`arithmetic`] makes these, and only of instructions that this CPU has.
    run: unsafe fn(rounds: u64, &mut Registers),
}

impl Arithmetic {
    pub fn name(&self) -> String {
        let width = self.vector_bits.map_or("scalar".to_owned(), |bits| format!("{bits}-bit"));
        format!("{} {width} {}", self.precision.label(), self.operation)
    }

    pub fn flops_per_round(&self) -> u64 {
        let lane_bits = if self.precision == Precision::Fp64 { 64 } else { 32 };
        2 * ACCUMULATORS as u64 * self.vector_bits.map_or(1, |bits| bits / lane_bits)
    }

    /// Does [`ROUNDS`] rounds. Their result shows how many operations really took place.
    pub fn run(&self) -> Result<(), String> {
        let mut registers = Registers([[0; 256]; ACCUMULATORS + 1]);
        let operand = self.precision.encode(OPERAND);
        registers.0[ACCUMULATORS].copy_from_slice(&operand.repeat(256 / operand.len()));
        // SAFETY: this CPU has the kernel's instructions, and the count is not zero.
        unsafe { (self.run)(ROUNDS, &mut registers) };
        let sum = self.precision.sum(registers.0[..ACCUMULATORS].as_flattened());
        let (done, due) = (2.0 * sum / f64::from(OPERAND.pow(2)), ROUNDS * self.flops_per_round());
        if done != due as f64 {
            return Err(format!("the kernel {} did {done} FLOPs, not {due}", self.name()));
        }
        Ok(())
    }
}

#[repr(C, align(64))]
struct Line([u64; 8]);

/// Memory to stream through, a cache line a round.
pub struct Buffer(Vec<u64>);

impl Buffer {
    /// Writes every page, so that they are in place and near the calling CPU.
    pub fn new(lines: u64) -> Buffer {
        // Seven more words leave that many whole lines, however the start is aligned.
        let mut buffer = Buffer(vec![0; lines.max(1) as usize * 8 + 7]);
        buffer.write();
        buffer
    }

    fn lines(&mut self) -> &mut [Line] {
        // SAFETY: any eight words are a line.
        unsafe { self.0.align_to_mut().1 }
    }

    /// Numbers the lines down to 1, with stores that do not first read them. Returns their count.
    pub fn write(&mut self) -> u64 {
        let lines = self.lines();
        // SAFETY: there is at least one line.
        unsafe { arch::write(lines) };
        lines.len() as u64
    }

    /// Returns the count of lines, once their sum has shown that each word was read once.
    pub fn read(&mut self) -> Result<u64, String> {
        let lines = self.lines();
        let count = lines.len() as u64;
        // SAFETY: there is at least one line.
        let sum = unsafe { arch::read(lines) };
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
        assert!(buffer.lines().iter().zip((1..=1000).rev()).all(|(line, n)| line.0 == [n; 8]));
        assert_eq!(buffer.0.iter().filter(|word| **word == 0).count(), 7);
        buffer.lines()[999].0[7] += 1;
        assert!(buffer.read().is_err());
    }
}
