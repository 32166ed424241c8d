//! Whether a measurement is taken, and if not, why not and what to do.

use std::sync::Arc;

use crate::model::{Cause, Reason};

/// What became of one measurement on one socket, or on some of its CPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub measurement: Arc<str>,
    pub socket: u32,
    /// The source's label.
    pub source: String,
    /// The source's place in the profile's list.
    pub rank: usize,
    pub cause: Cause,
    /// The part of the socket's units that fared so, from 0 to 1.
    pub share: f64,
}

impl Outcome {
    /// Whether the measurement is taken.
    pub fn is_ok(&self) -> bool {
        self.cause.reason == Reason::Ok
    }

    /// Whether its time is counted or missed, rather than never meant to be measured.
    pub fn has_coverage(&self) -> bool {
        self.share > 0.0 && (self.is_ok() || self.cause.reason.is_gap())
    }

    /// Whether it is about this measurement on this socket.
    pub fn is_for(&self, measurement: &str, socket: u32) -> bool {
        *self.measurement == *measurement && self.socket == socket
    }
}
