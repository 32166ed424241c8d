//! Writes to standard error on a thread of its own, so that a reader who has stopped reading holds up
//! neither a scrape nor the agent's exit.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::warn;

use crate::os::threads::spawn_vital;

/// Whoever logs waits this long for the line to be written, so that an exit or a crash normally
/// loses none. Once that has failed, nobody waits until the reader has caught up.
const WRITE_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_WAITING_LINES: usize = 1000;
const STACK_BYTES: usize = 256 << 10;

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    has_thread: false,
    is_stalled: false,
    lines: VecDeque::new(),
    queued: 0,
    written: 0,
    dropped: 0,
});
static QUEUE_CHANGED: Condvar = Condvar::new();

/// The lines that wait to be written.
struct Queue {
    has_thread: bool,
    is_stalled: bool,
    lines: VecDeque<Vec<u8>>,
    /// How many lines have ever been queued, and how many of those have been written.
    queued: u64,
    written: u64,
    /// How many lines found no room since that was last reported.
    dropped: u64,
}

/// The writer for the log, which hands over one whole line with each call.
pub struct QueuedStderr;

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_line(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the thread. Until then, lines are written directly.
pub fn start() -> io::Result<()> {
    spawn_vital("hwc-log".into(), STACK_BYTES, write_forever)?;
    QUEUE.lock().has_thread = true;
    Ok(())
}

/// Writes a line, or leaves it waiting or drops it if standard error takes nothing.
pub fn write_line(line: &[u8]) {
    let mut queue = QUEUE.lock();
    if !queue.has_thread {
        let _ = io::stderr().write_all(line);
        return;
    }
    if queue.lines.len() >= MAX_WAITING_LINES {
        queue.dropped += 1;
        return;
    }
    queue.lines.push_back(line.to_vec());
    queue.queued += 1;
    QUEUE_CHANGED.notify_all();
    let number = queue.queued;
    QUEUE_CHANGED.wait_while_for(
        &mut queue,
        |it| !it.is_stalled && it.written < number,
        WRITE_TIMEOUT,
    );
    if queue.written < number {
        queue.is_stalled = true;
    }
}

fn write_forever() {
    loop {
        let mut queue = QUEUE.lock();
        if let Some(line) = queue.lines.pop_front() {
            drop(queue);
            // A closed log must not end the counting.
            let _ = io::stderr().write_all(&line);
            QUEUE.lock().written += 1;
            QUEUE_CHANGED.notify_all();
        } else if queue.dropped > 0 {
            let lines = std::mem::take(&mut queue.dropped);
            // This thread must not wait for its own line to be written.
            queue.is_stalled = true;
            drop(queue);
            warn!(lines, "some of the log was dropped, because nothing was reading it");
        } else {
            queue.is_stalled = false;
            QUEUE_CHANGED.wait(&mut queue);
        }
    }
}
