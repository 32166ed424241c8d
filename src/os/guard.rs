//! Calls into the kernel that may never return, made on threads that the caller can leave behind.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::files::Files;

/// The wait goes by steps, so that the time for which the whole process was stopped is one step.
const STEP: Duration = Duration::from_millis(100);
/// No call is made while this many are blocked, since each of them holds a thread.
const MOST_BLOCKED: usize = 256;
/// A file that takes longer than this to read has failed.
const LONGEST_FILE_READ: Duration = Duration::from_secs(1);

type Call = Box<dyn FnOnce() + Send>;

/// Makes calls with a time limit. Its threads end when it is dropped, or when their call returns.
pub struct Guard {
    limit: Duration,
    idle_threads: Mutex<Vec<Sender<Call>>>,
    /// The calls that ran out of time, by their subject. Each reference lives as long as its call.
    blocked: Mutex<HashMap<String, Weak<()>>>,
}

impl Guard {
    /// It starts no thread until one is needed.
    pub fn new(limit: Duration) -> Guard {
        Guard { limit, idle_threads: Mutex::default(), blocked: Mutex::default() }
    }

    /// Returns what `call` does, or `TimedOut`. While one call is blocked, others with the same
    /// `subject` fail at once, because they would block too.
    pub fn run<T: Send + 'static>(
        &self,
        subject: &str,
        call: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        if self.is_blocked(subject) {
            return Err(no_answer());
        }
        let idle = self.idle_threads.lock().pop();
        // A limit on tasks may leave no room for a thread.
        let Some(thread) = idle.or_else(start_thread) else { return call() };
        let (reply, answer) = mpsc::channel();
        let running = Arc::new(());
        let is_running = Arc::downgrade(&running);
        let _ = thread.send(Box::new(move || {
            let _ = reply.send(call());
            drop(running);
        }));
        for _ in 0..self.limit.div_duration_f64(STEP).ceil() as u32 {
            match answer.recv_timeout(STEP) {
                Ok(result) => {
                    self.idle_threads.lock().push(thread);
                    return result;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("it panicked")),
            }
        }
        tracing::warn!(subject, "going on without a read that does not return");
        self.blocked.lock().insert(subject.to_owned(), is_running);
        Err(no_answer())
    }

    fn is_blocked(&self, subject: &str) -> bool {
        let mut blocked = self.blocked.lock();
        blocked.retain(|_, call| call.strong_count() > 0);
        blocked.contains_key(subject) || blocked.len() >= MOST_BLOCKED
    }
}

fn start_thread() -> Option<Sender<Call>> {
    let (calls, incoming) = mpsc::channel::<Call>();
    let started = thread::Builder::new().name("hwc-guard".into()).spawn(move || {
        for call in incoming {
            call();
        }
    });
    started.ok().map(|_| calls)
}

fn no_answer() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the kernel does not answer")
}

/// Files of which one that blocks costs its reader a second, once, and then reads as an error.
pub struct GuardedFiles {
    files: Arc<dyn Files>,
    guard: Guard,
}

impl GuardedFiles {
    /// Guards all reading and listing of `files`.
    pub fn new(files: impl Files + 'static) -> GuardedFiles {
        GuardedFiles { files: Arc::new(files), guard: Guard::new(LONGEST_FILE_READ) }
    }
}

impl Files for GuardedFiles {
    fn read(&self, path: &str) -> io::Result<String> {
        let (files, own_path) = (Arc::clone(&self.files), path.to_owned());
        self.guard.run(path, move || files.read(&own_path))
    }

    fn read_unguarded(&self, path: &str) -> io::Result<String> {
        self.files.read(path)
    }

    fn list(&self, path: &str) -> Vec<String> {
        let (files, own_path) = (Arc::clone(&self.files), path.to_owned());
        self.guard.run(path, move || Ok(files.list(&own_path))).unwrap_or_default()
    }

    fn locate(&self, path: &str) -> Option<PathBuf> {
        self.files.locate(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_call_holds_up_only_its_own_subject_and_only_until_it_returns() {
        let guard = Guard::new(Duration::from_secs(1));
        let (release, released) = mpsc::channel::<()>();
        let blocked = guard.run("a", move || Ok(released.recv().is_ok()));
        assert_eq!(blocked.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert!(guard.run("a", || Ok(1)).is_err());
        assert_eq!(guard.run("b", || Ok(2)).unwrap(), 2);

        drop(release);
        for _ in 0..600 {
            if guard.run("a", || Ok(3)).is_ok() {
                return;
            }
            thread::sleep(STEP);
        }
        panic!("the subject stays blocked");
    }
}
