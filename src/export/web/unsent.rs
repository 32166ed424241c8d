//! Bounds the memory that responses hold while their clients do not take them.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::warn;

use crate::export::throttle::LogThrottle;

/// The newest responses may hold this much. Older ones lose their connections.
const MAX_BYTES: usize = 16 << 20;
/// This many are kept however large they are, so that a few slow scrapers never displace each other.
const MIN_BODIES: usize = 4;
/// Every client has this long to take its response. Only ten pages can be made meanwhile.
const GRACE: Duration = Duration::from_secs(1);

/// The bodies that have not yet been handed to the kernel in full, oldest first.
#[derive(Default)]
pub struct UnsentBodies {
    bodies: Vec<UnsentBody>,
    warnings: LogThrottle,
}

struct UnsentBody {
    /// The bytes are gone once they are sent, or their connection is closed.
    bytes: Weak<Bytes>,
    since: Instant,
    close_connection: Rc<Notify>,
}

/// What the server sends from, and drops when it has done so.
struct Owner(Arc<Bytes>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl UnsentBodies {
    /// Returns the body to send in place of `body`, and closes connections to make room for it.
    pub fn track(&mut self, body: Bytes, close_connection: &Rc<Notify>, now: Instant) -> Bytes {
        let body = Arc::new(body);
        let close_connection = Rc::clone(close_connection);
        self.bodies.push(UnsentBody { bytes: Arc::downgrade(&body), since: now, close_connection });
        self.bodies.retain(|body| body.bytes.strong_count() > 0);
        self.close_oldest(now);
        Bytes::from_owner(Owner(body))
    }

    fn close_oldest(&self, now: Instant) {
        // Clients that asked at the same time share one page, which counts once.
        let mut kept = HashSet::new();
        let mut kept_bytes = 0;
        for body in self.bodies.iter().rev() {
            let Some(bytes) = body.bytes.upgrade() else { continue };
            if kept.contains(&bytes.as_ptr()) {
                continue;
            }
            let has_room = kept.len() < MIN_BODIES || kept_bytes + bytes.len() <= MAX_BYTES;
            if has_room || now - body.since < GRACE {
                kept.insert(bytes.as_ptr());
                kept_bytes += bytes.len();
            } else {
                if self.warnings.allows() {
                    warn!("closing connections whose clients do not take their responses");
                }
                body.close_connection.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    /// Answers one client after another, none of which reads. Returns how many stay connected, after
    /// checking that those are the latest.
    fn connections_kept(pages: impl Iterator<Item = Bytes>, interval: Duration) -> usize {
        let mut unsent = UnsentBodies::default();
        let mut now = Instant::now();
        let mut connections = Vec::new();
        let mut responses = Vec::new();
        for page in pages {
            now += interval;
            let close = Rc::new(Notify::new());
            responses.push(unsent.track(page, &close, now));
            connections.push(close);
        }
        let is_open: Vec<bool> =
            connections.iter().map(|it| !pin!(it.notified()).enable()).collect();
        assert!(is_open.is_sorted());
        is_open.into_iter().filter(|is_open| *is_open).count()
    }

    fn pages(count: usize, mebibytes: usize) -> impl Iterator<Item = Bytes> {
        (0..count).map(move |_| vec![0; mebibytes << 20].into())
    }

    #[test]
    fn only_stalled_clients_beyond_the_budget_are_closed() {
        assert_eq!(connections_kept(pages(30, 2), GRACE), 8);
        assert_eq!(connections_kept(pages(6, 20), GRACE), 4);
        assert_eq!(connections_kept(pages(30, 2), Duration::ZERO), 30);
        let shared = std::iter::repeat_n(pages(1, 2).next().unwrap(), 30);
        assert_eq!(connections_kept(shared, GRACE), 30);
    }
}
