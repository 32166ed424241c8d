//! The size of the buffer that the memory kernels stream through.

use crate::os::files::Files;
use crate::os::kernels::{Buffer, LINE_BYTES};

/// The buffer is this many times the largest cache, which can then hide at most 3% of a stream.
const CACHE_MULTIPLE: u64 = 32;

/// Allocates a buffer of at least `min_bytes` for streams on `cpu`, or says why there is no room.
pub fn allocate(files: &dyn Files, cpu: u32, min_bytes: u64) -> Result<Buffer, String> {
    let bytes = largest_cache_bytes(files, cpu).saturating_mul(CACHE_MULTIPLE).max(min_bytes);
    if available_memory_bytes(files).is_some_and(|available| bytes > available / 2) {
        return Err(format!("it needs {} MiB, over half the available memory", bytes >> 20));
    }
    Ok(Buffer::new(bytes / LINE_BYTES))
}

fn largest_cache_bytes(files: &dyn Files, cpu: u32) -> u64 {
    let caches = format!("/sys/devices/system/cpu/cpu{cpu}/cache");
    let mut largest = 0;
    for cache in files.list(&caches) {
        let size = files.read(&format!("{caches}/{cache}/size")).unwrap_or_default();
        largest = largest.max(parse_size(&size).unwrap_or(0));
    }
    largest
}

fn available_memory_bytes(files: &dyn Files) -> Option<u64> {
    let meminfo = files.read("/proc/meminfo").ok()?;
    parse_size(meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?)
}

/// The bytes in a size that the kernel writes as `32K` or `32 kB`.
fn parse_size(text: &str) -> Option<u64> {
    let kibibytes: u64 = text.trim().trim_end_matches(['K', 'k', 'B', ' ']).parse().ok()?;
    kibibytes.checked_mul(1024)
}
