//! A thread for each file, so that one whose driver hangs holds up nothing else.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::os::clock::Clock;
use crate::os::counters::{Group, Reading};
use crate::sources::groups::tracker::Timing;

const STACK_BYTES: usize = 128 << 10;

/// The result of one read.
pub struct Answer {
    pub timing: Timing,
    pub reading: io::Result<Reading>,
}

/// Reads one file on request. Its thread ends once this is dropped and no read is under way.
pub struct FileReader {
    requests: Sender<()>,
    answers: Receiver<Answer>,
    clock: Clock,
    /// When the read that is under way was asked for.
    asked_at: Option<Instant>,
}

impl FileReader {
    /// Starts the thread. It reads when asked, and with a `sampling_period` also in between.
    pub fn start(
        mut file: Box<dyn Group>,
        clock: &Clock,
        sampling_period: Option<Duration>,
    ) -> io::Result<FileReader> {
        let (requests, incoming) = mpsc::channel();
        let (outgoing, answers) = mpsc::channel();
        let own_clock = clock.clone();
        thread::Builder::new().name("hwc-meter".into()).stack_size(STACK_BYTES).spawn(
            move || {
                while wait_for_request(&incoming, &mut *file, sampling_period) {
                    let before = own_clock.now();
                    let mut reading = Reading::default();
                    let result = file.read(&mut reading);
                    let timing = Timing { before, after: own_clock.now(), is_local: false };
                    let _ = outgoing.send(Answer { timing, reading: result.map(|()| reading) });
                }
            },
        )?;
        Ok(FileReader { requests, answers, clock: clock.clone(), asked_at: None })
    }

    /// Asks for a read, unless one is under way. Returns whether it did.
    pub fn ask(&mut self) -> bool {
        if self.asked_at.is_some() {
            return false;
        }
        self.asked_at = Some(self.clock.now());
        // A thread that has ended shows when its answer is awaited.
        let _ = self.requests.send(());
        true
    }

    /// The answer to the read that is under way, if it arrives by the deadline.
    pub fn answer(&mut self, deadline: Instant) -> Option<Answer> {
        let asked_at = self.asked_at?;
        let patience = deadline.saturating_duration_since(Instant::now());
        let answer = match self.answers.recv_timeout(patience) {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => Answer {
                timing: Timing { before: asked_at, after: self.clock.now(), is_local: false },
                reading: Err(io::Error::other("the reader panicked")),
            },
        };
        self.asked_at = None;
        Some(answer)
    }

    /// For how long the read that is under way has lasted.
    pub fn waited(&self) -> Duration {
        self.asked_at.map_or(Duration::ZERO, |asked_at| self.clock.since(asked_at))
    }
}

/// Samples the file until a request comes. Returns `false` once none can come any more.
fn wait_for_request(
    requests: &Receiver<()>,
    file: &mut dyn Group,
    sampling_period: Option<Duration>,
) -> bool {
    loop {
        match requests.recv_timeout(sampling_period.unwrap_or(Duration::MAX)) {
            Ok(()) => return true,
            Err(RecvTimeoutError::Disconnected) => return false,
            // A failed sample shows as time that was not counted.
            Err(RecvTimeoutError::Timeout) => _ = file.read(&mut Reading::default()),
        }
    }
}
