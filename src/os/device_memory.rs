//! Reading a device's memory through a file that can be mapped but not read, such as a PCI BAR's.

use std::ffi::c_void;
use std::fs::File;
use std::{io, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A read-only mapping of the start of a file.
pub struct DeviceMemory {
    start: *mut c_void,
    bytes: usize,
}

impl DeviceMemory {
    /// Maps the first `bytes` of `file`, which must be at least that long.
    pub fn map(file: &File, bytes: usize) -> io::Result<DeviceMemory> {
        // SAFETY: a new read-only mapping, at an address of the kernel's choice, aliases nothing.
        let start =
            unsafe { mmap(ptr::null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED, file, 0) }?;
        Ok(DeviceMemory { start, bytes })
    }

    /// Reads the little-endian 64-bit word at `index`, or returns `None` beyond the mapping.
    ///
    /// It takes two 32-bit accesses, because not every device supports wider ones.
    pub fn word(&self, index: usize) -> Option<u64> {
        if index >= self.bytes / size_of::<u64>() {
            return None;
        }
        // SAFETY: the word is within the mapping, which is aligned to a page.
        let (low, high) = unsafe {
            let halves = self.start.cast::<u32>().add(2 * index);
            (halves.read_volatile(), halves.add(1).read_volatile())
        };
        Some(u64::from(u32::from_le(high)) << 32 | u64::from(u32::from_le(low)))
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference into it was ever handed out.
        let _ = unsafe { munmap(self.start, self.bytes) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn whole_words_are_read_and_nothing_beyond_them() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]).unwrap();
        let memory = DeviceMemory::map(&file, 12).unwrap();
        assert_eq!(memory.word(0), Some(0x0807_0605_0403_0201));
        assert_eq!(memory.word(1), None);
    }
}
