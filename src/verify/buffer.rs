//! The size of the buffer that the memory kernels stream through.

use super::checks::Check;
use super::numa::NODES;
use crate::os::files::Files;

/// The buffer is this many times the largest cache, which can then hide at most 3% of a stream.
const CACHE_MULTIPLE: u64 = 32;
/// Filling a buffer takes seconds, so a stream whose bytes are not checked gets this fraction of it.
const UNCHECKED_DIVISOR: u64 = 8;

/// The bytes that a check's stream needs, or why there is no room for them. `is_exact` says whether
/// its traffic is compared with a count.
pub fn size(
    files: &dyn Files,
    check: &Check,
    min_bytes: u64,
    is_exact: bool,
) -> Result<u64, String> {
    let mut bytes =
        largest_cache_bytes(files, check.cpu.id).saturating_mul(CACHE_MULTIPLE).max(min_bytes);
    if !is_exact {
        bytes /= UNCHECKED_DIVISOR;
    }
    if available_bytes(files, check.numa_node).is_some_and(|available| bytes > available / 2) {
        return Err(format!("it needs {} MiB, over half the available memory", bytes >> 20));
    }
    Ok(bytes)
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

/// The memory that can be had without swapping, on one NUMA node or on any.
fn available_bytes(files: &dyn Files, numa_node: Option<u32>) -> Option<u64> {
    let Some(node) = numa_node else {
        return field(&files.read("/proc/meminfo").ok()?, "MemAvailable:");
    };
    let meminfo = files.read(&format!("{NODES}/node{node}/meminfo")).ok()?;
    ["MemFree:", "Active(file):", "Inactive(file):"].iter().map(|name| field(&meminfo, name)).sum()
}

fn field(meminfo: &str, name: &str) -> Option<u64> {
    let (_, size) = meminfo.lines().find_map(|line| line.split_once(name))?;
    parse_size(size)
}

/// The bytes in a size that the kernel writes as `32K` or `32 kB`.
fn parse_size(text: &str) -> Option<u64> {
    let kibibytes: u64 = text.trim().trim_end_matches(['K', 'k', 'B', ' ']).parse().ok()?;
    kibibytes.checked_mul(1024)
}
