//! How the limit on open files is divided between counters and everything else.

use crate::model::{Cause, Reason};

/// The descriptors kept for standard streams, listeners, the ledger and files being read.
const FIXED: usize = 20;
/// Connections get a quarter of the limit, up to this many.
const MAX_CONNECTIONS: usize = 512;

/// Returns how many descriptors the counters may use under a limit on open files.
pub fn left_for_counters(limit: usize) -> usize {
    limit.saturating_sub(FIXED + MAX_CONNECTIONS.min(limit / 4))
}

/// Returns the limit on open files that leaves this many descriptors for the counters.
pub fn limit_needed(counters: usize) -> usize {
    let without_connections = counters + FIXED;
    let with_a_quarter_for_connections = (without_connections * 4).div_ceil(3);
    with_a_quarter_for_connections.min(without_connections + MAX_CONNECTIONS)
}

/// Says why measurements are left out when the plan needs this many descriptors, and what to do.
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
