//! Choosing the NUMA node from which a thread's new memory comes.

use std::io;

use libc::{MPOL_BIND, MPOL_DEFAULT, SYS_set_mempolicy, c_ulong};

/// Makes the pages that the calling thread touches first come from `node` alone. With `None`, the
/// kernel chooses again.
pub fn bind_memory(node: Option<u32>) -> io::Result<()> {
    let mut mask: Vec<c_ulong> = vec![0];
    if let Some(node) = node {
        let word = (node / c_ulong::BITS) as usize;
        mask.resize(word + 1, 0);
        mask[word] = 1 << (node % c_ulong::BITS);
    }
    let mode = if node.is_some() { MPOL_BIND } else { MPOL_DEFAULT };
    // The kernel reads one bit fewer than it is told to.
    let bits = mask.len() * c_ulong::BITS as usize + 1;
    // SAFETY: the kernel only reads the mask, and no more bits than it has.
    match unsafe { libc::syscall(SYS_set_mempolicy, mode, mask.as_ptr(), bits) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
