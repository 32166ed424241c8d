//! Applies `rate_limit`: a token bucket that holds `burst` tokens and gains one each `interval`.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

/// The `rate_limit` section.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RateLimitSettings {
    /// An interval of zero means no limit.
    #[serde(deserialize_with = "crate::config::yaml::duration")]
    interval: Duration,
    burst: u32,
}

/// Limits the requests of all clients together.
pub struct RateLimiter {
    settings: RateLimitSettings,
    last_allowed: Cell<Instant>,
    /// How long after `last_allowed` the bucket is full again.
    time_to_refill: Cell<Duration>,
}

impl RateLimiter {
    /// Starts with a full bucket.
    pub fn new(settings: RateLimitSettings) -> Result<RateLimiter> {
        ensure!(
            settings.burst > 0 || settings.interval.is_zero(),
            "rate_limit needs a burst of at least 1"
        );
        let last_allowed = Cell::new(Instant::now());
        Ok(RateLimiter { settings, last_allowed, time_to_refill: Cell::default() })
    }

    /// Takes a token for a request that arrives at `now`, and returns whether there was one.
    pub fn allows(&self, now: Instant) -> bool {
        let RateLimitSettings { interval, burst } = self.settings;
        let elapsed = now.saturating_duration_since(self.last_allowed.get());
        let still_to_refill = self.time_to_refill.get().saturating_sub(elapsed);
        let with_this_request = still_to_refill.saturating_add(interval);
        if with_this_request > interval.saturating_mul(burst) {
            return false;
        }
        self.last_allowed.set(now);
        self.time_to_refill.set(with_this_request);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_request_an_interval() {
        let settings = crate::config::yaml::parse("{interval: 10s, burst: 2}").unwrap();
        let limiter = RateLimiter::new(settings).unwrap();
        let start = Instant::now();
        let mut allowed = Vec::new();
        for second in [0, 0, 0, 9, 10, 11, 100, 100, 100] {
            if limiter.allows(start + Duration::from_secs(second)) {
                allowed.push(second);
            }
        }
        assert_eq!(allowed, [0, 0, 10, 100, 100]);
    }
}
