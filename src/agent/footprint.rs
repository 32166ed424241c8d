//! Letting go of the memory that only starting needed.

unsafe extern "C" {
    // The linker defines these around the program's headers and code.
    static __executable_start: u8;
    static etext: u8;
}

/// Parsing flags and profiles takes more memory than all that follows. Freed heap goes back to the
/// kernel. Code pages become ordinary page cache, and those still in use are mapped again.
pub fn shed() {
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let whole_pages = (end.addr() - start.addr()) & !(rustix::param::page_size() - 1);
    // SAFETY: these pages are read-only and backed by the program's file, so they come back
    // unchanged. Trimming touches only memory that is free.
    unsafe {
        libc::madvise(start.cast_mut().cast(), whole_pages, libc::MADV_DONTNEED);
        #[cfg(target_env = "gnu")]
        libc::malloc_trim(0);
    }
}
