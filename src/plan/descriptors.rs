//! How the limit on open files is divided between counters and everything else.

/// Standard streams, listeners, the ledger and files being read.
const FIXED: usize = 20;
/// Connections get a quarter of the limit, up to this many.
const MOST_CONNECTIONS: usize = 512;

pub fn left_for_counters(limit: usize) -> usize {
    limit.saturating_sub(FIXED + MOST_CONNECTIONS.min(limit / 4))
}

pub fn limit_needed(counters: usize) -> usize {
    (counters + FIXED + MOST_CONNECTIONS).min(((counters + FIXED) * 4).div_ceil(3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_that_we_advise_is_enough_and_no_more() {
        for counters in 2..5000 {
            assert!(left_for_counters(limit_needed(counters)) >= counters);
            assert!(left_for_counters(limit_needed(counters) - 2) < counters);
        }
    }
}
