//! `rate_limit`: one more request each `interval`, and up to `burst` saved up.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RateLimit {
    /// Zero for no limit.
    #[serde(deserialize_with = "crate::config::yaml::duration")]
    interval: Duration,
    burst: u32,
    /// The last request let through, and how long the allowance then needed to fill up again.
    #[serde(skip)]
    owed: Cell<Option<(Instant, Duration)>>,
}

impl RateLimit {
    pub fn checked(self) -> Result<RateLimit> {
        ensure!(
            self.burst > 0 || self.interval.is_zero(),
            "rate_limit needs a burst of at least 1"
        );
        Ok(self)
    }

    pub fn allows(&self, now: Instant) -> bool {
        let (then, owed) = self.owed.get().unwrap_or((now, Duration::ZERO));
        let owed = owed.saturating_sub(now - then).saturating_add(self.interval);
        let allowed = owed <= self.interval.saturating_mul(self.burst);
        if allowed {
            self.owed.set(Some((now, owed)));
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_request_an_interval() {
        let limit: RateLimit = crate::config::yaml::parse("{interval: 10s, burst: 2}").unwrap();
        let start = Instant::now();
        let allowed = [0, 0, 0, 9, 10, 11, 100, 100, 100]
            .into_iter()
            .filter(|&second| limit.allows(start + Duration::from_secs(second)));
        assert_eq!(allowed.collect::<Vec<_>>(), [0, 0, 10, 100, 100]);
    }
}
