//! How the limit on open files is divided between counters and everything else.

use crate::model::{Cause, Reason};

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

/// Why measurements are left out when the plan needs this many descriptors, and the remedy.
pub fn shortage(counters: usize) -> Cause {
    let limit = limit_needed(counters);
    Cause::new(Reason::DescriptorLimit, format!("the counters need {counters} descriptors"))
        .remedy(format!("raise the hard limit to {limit} (ulimit -Hn, or LimitNOFILE in systemd)"))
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
