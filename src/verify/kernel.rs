//! A kernel that is ready to run.

use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::os::kernels::{self, Arithmetic, Buffer, Precision, ROUNDS};

/// A check's kernel, with the memory that it needs.
pub enum Kernel {
    Arithmetic(Arithmetic),
    Read(Buffer),
    Write(Buffer),
}

/// What a kernel has done.
#[derive(Clone, Copy)]
pub struct Run {
    pub rounds: u64,
    pub elapsed: Duration,
}

impl Kernel {
    /// Repeats the kernel for `duration`, and at least once. A wrong result is an error.
    pub fn run_for(&mut self, duration: Duration) -> Result<Run> {
        let started = Instant::now();
        let mut rounds = 0;
        while rounds == 0 || started.elapsed() < duration {
            rounds += self.run_batch()?;
        }
        Ok(Run { rounds, elapsed: started.elapsed() })
    }

    /// Runs the kernel once, and returns the rounds that it did.
    fn run_batch(&mut self) -> Result<u64> {
        match self {
            Kernel::Arithmetic(kernel) => {
                kernel.run().map_err(Error::msg)?;
                Ok(ROUNDS)
            }
            Kernel::Read(buffer) => buffer.read().map_err(Error::msg),
            Kernel::Write(buffer) => Ok(buffer.write()),
        }
    }
}

/// The double-precision kernel with the widest vectors, which draws the most power.
pub fn widest_arithmetic() -> Arithmetic {
    let all = kernels::arithmetic();
    let doubles = all.iter().filter(|kernel| kernel.precision == Precision::Fp64);
    *doubles.max_by_key(|kernel| kernel.vector_bits).unwrap_or(&all[0])
}

/// Moves the calling thread to a CPU, or says why it cannot go there.
pub fn pin_to(cpu: u32) -> Result<(), String> {
    if cpu as usize >= CpuSet::MAX_CPU {
        return Err(format!("cannot run on CPU {cpu}: its number is too high"));
    }
    let mut cpus = CpuSet::new();
    cpus.set(cpu as usize);
    sched_setaffinity(None, &cpus).map_err(|error| format!("cannot run on CPU {cpu}: {error}"))
}
