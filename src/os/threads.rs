//! Starting threads, and placing them on CPUs.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, JoinHandle};

use libc::c_ulong;

use crate::model::cpu_list::{CpuList, MAX_CPUS};

/// A set of CPUs in the kernel's layout, with one bit for each. libc's own stops at 1,024 CPUs.
struct CpuMask([c_ulong; (MAX_CPUS / c_ulong::BITS) as usize]);

impl CpuMask {
    fn empty() -> CpuMask {
        CpuMask([0; _])
    }

    fn insert(&mut self, cpu: u32) {
        self.0[(cpu / c_ulong::BITS) as usize] |= 1 << (cpu % c_ulong::BITS);
    }

    fn contains(&self, cpu: u32) -> bool {
        self.0[(cpu / c_ulong::BITS) as usize] & (1 << (cpu % c_ulong::BITS)) != 0
    }
}

/// Starts a thread without which the numbers would freeze, so a panic in it ends the process.
pub fn spawn_vital(
    name: String,
    stack_bytes: usize,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name).stack_size(stack_bytes).spawn(|| {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            std::process::abort();
        }
    })
}

/// Returns the online CPUs that the process's affinity and cpuset allow.
pub fn allowed_cpus() -> CpuList {
    let mut mask = CpuMask::empty();
    let process = rustix::process::getpid().as_raw_pid();
    // SAFETY: the kernel writes at most the given size. On failure the mask stays empty.
    unsafe { libc::sched_getaffinity(process, size_of_val(&mask.0), mask.0.as_mut_ptr().cast()) };
    (0..MAX_CPUS).filter(|&cpu| mask.contains(cpu)).collect()
}

/// Confines a thread to `cpus`, even while it is waiting for its present CPU.
///
/// A refusal is ignored. It leaves the thread where it was, which only makes its reads remote.
pub fn confine(thread: &JoinHandle<()>, cpus: impl IntoIterator<Item = u32>) {
    let mut mask = CpuMask::empty();
    for cpu in cpus {
        mask.insert(cpu);
    }
    let thread = thread.as_pthread_t() as _;
    // SAFETY: the borrowed handle keeps the thread from being joined or detached, and the kernel
    // reads at most the given size.
    unsafe { libc::pthread_setaffinity_np(thread, size_of_val(&mask.0), mask.0.as_ptr().cast()) };
}
