//! Starting threads, and placing them on CPUs.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, JoinHandle};

use libc::c_ulong;

use crate::model::cpu_list::{CpuList, MAX_CPUS};

/// libc's own set stops at 1,024 CPUs.
type Mask = [c_ulong; (MAX_CPUS / c_ulong::BITS) as usize];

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

/// The online CPUs that the process's affinity and cpuset allow.
pub fn allowed_cpus() -> CpuList {
    let mut mask: Mask = [0; _];
    let process = rustix::process::getpid().as_raw_pid();
    // SAFETY: the kernel writes at most the given size. On failure the mask stays empty.
    unsafe { libc::sched_getaffinity(process, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
    let has = |cpu: &u32| mask[(cpu / c_ulong::BITS) as usize] >> (cpu % c_ulong::BITS) & 1 == 1;
    (0..MAX_CPUS).filter(has).collect()
}

/// Moves a thread, even one that is waiting for its CPU. A refusal leaves it where it was, which
/// costs only the locality of its reads.
pub fn confine(thread: &JoinHandle<()>, cpus: impl IntoIterator<Item = u32>) {
    use std::os::unix::thread::JoinHandleExt;

    let mut mask: Mask = [0; _];
    for cpu in cpus {
        mask[(cpu / c_ulong::BITS) as usize] |= 1 << (cpu % c_ulong::BITS);
    }
    // SAFETY: the handle keeps the thread from being joined or detached, and the kernel reads at
    // most the given size.
    unsafe {
        libc::pthread_setaffinity_np(
            thread.as_pthread_t() as _,
            size_of::<Mask>(),
            mask.as_ptr().cast(),
        )
    };
}
