//! The ring buffer into which the kernel writes a perf event's samples.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings as abi;
use rustix::mm::{self, MapFlags, ProtFlags};

/// With its header page, this is what the default `perf_event_mlock_kb` allows per CPU.
pub const RING_BYTES: usize = 512 << 10;
const RECORD_HEADER_BYTES: usize = 8;

pub struct Ring {
    control: NonNull<abi::perf_event_mmap_page>,
    page_size: usize,
    tail: u64,
    /// Where the record last peeked at ends.
    peeked_end: u64,
}

// SAFETY: the mapping belongs to this value alone, and is not tied to a thread.
unsafe impl Send for Ring {}

impl Ring {
    /// Waking the reader at a quarter leaves it the rest as slack.
    pub const WATERMARK: u32 = RING_BYTES as u32 / 4;

    pub fn map(event: BorrowedFd) -> io::Result<Ring> {
        let page_size = rustix::param::page_size();
        // Writable, so that the kernel honours our tail and never overwrites unread records.
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe {
            mm::mmap(ptr::null_mut(), page_size + RING_BYTES, access, MapFlags::SHARED, event, 0)?
        };
        let control = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Ring { control, page_size, tail: 0, peeked_end: 0 })
    }

    /// Copies the start of the oldest sample's body. Other records are skipped: a loss shows in
    /// the next sample's own count.
    pub fn peek_sample(&mut self, body: &mut [u8]) -> Option<()> {
        while self.tail < self.positions().0.load(Ordering::Acquire) {
            let mut header = [0; RECORD_HEADER_BYTES];
            self.copy(self.tail, &mut header);
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let size = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            let length = size.checked_sub(RECORD_HEADER_BYTES)?.min(body.len());
            self.peeked_end = self.tail + size as u64;
            if kind == abi::PERF_RECORD_SAMPLE {
                self.copy(self.tail + RECORD_HEADER_BYTES as u64, &mut body[..length]);
                return Some(());
            }
            self.advance();
        }
        None
    }

    /// Gives the record last peeked at back to the kernel.
    pub fn advance(&mut self) {
        self.tail = self.peeked_end;
        self.positions().1.store(self.tail, Ordering::Release);
    }

    /// The kernel's head and our tail.
    fn positions(&self) -> (&AtomicU64, &AtomicU64) {
        let control = self.control.as_ptr();
        // SAFETY: both are aligned fields of the mapped page, and are only accessed atomically.
        unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*control).data_head);
            (head, AtomicU64::from_ptr(&raw mut (*control).data_tail))
        }
    }

    fn copy(&self, position: u64, into: &mut [u8]) {
        let offset = position as usize % RING_BYTES;
        let (first, wrapped) = into.split_at_mut(into.len().min(RING_BYTES - offset));
        // SAFETY: a record is under 64 KiB, so both parts lie within the mapped data, and the
        // kernel does not write between our tail and its head.
        unsafe {
            let data = self.control.as_ptr().cast::<u8>().add(self.page_size);
            ptr::copy_nonoverlapping(data.add(offset), first.as_mut_ptr(), first.len());
            ptr::copy_nonoverlapping(data, wrapped.as_mut_ptr(), wrapped.len());
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference into it outlives `self`.
        let _ = unsafe { mm::munmap(self.control.as_ptr().cast(), self.page_size + RING_BYTES) };
    }
}
