//! The clients of a socket, from when they connect until they have sent a request.
//!
//! On a busy node a client can go without a CPU for seconds between the two. Nobody waits for it.

use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Each client takes a descriptor, so further ones wait in the kernel's queue.
const MAX_CLIENTS: usize = 128;
/// A client that has sent nothing for this long is dropped.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A listening socket with its clients that have yet to be read from, oldest first.
pub struct Clients {
    listener: UnixListener,
    waiting: Vec<Client>,
}

struct Client {
    stream: UnixStream,
    connected: Instant,
}

impl Clients {
    pub fn new(listener: UnixListener) -> Clients {
        Clients { listener, waiting: Vec::new() }
    }

    /// Waits until something happens. Returns the clients that have sent a request or have gone,
    /// which may be none.
    pub fn take_ready(&mut self) -> Vec<UnixStream> {
        self.wait();
        self.accept_all();
        let mut ready = Vec::new();
        for client in std::mem::take(&mut self.waiting) {
            if is_readable(PollFd::new(&client.stream, PollFlags::IN)) {
                ready.push(client.stream);
            } else if client.connected.elapsed() < LONGEST_SILENCE {
                self.waiting.push(client);
            }
        }
        ready
    }

    fn wait(&self) {
        let mut sockets = Vec::new();
        for client in &self.waiting {
            sockets.push(PollFd::new(&client.stream, PollFlags::IN));
        }
        if self.waiting.len() < MAX_CLIENTS {
            sockets.push(PollFd::new(&self.listener, PollFlags::IN));
        }
        let timeout = Timespec::try_from(LONGEST_SILENCE).ok().filter(|_| !self.waiting.is_empty());
        // Waiting fails only when interrupted.
        let _ = poll(&mut sockets, timeout.as_ref());
    }

    fn accept_all(&mut self) {
        while self.waiting.len() < MAX_CLIENTS
            && is_readable(PollFd::new(&self.listener, PollFlags::IN))
        {
            let Ok((stream, _)) = self.listener.accept() else {
                // The process is most likely out of descriptors, so give it time to close some.
                return thread::sleep(ACCEPT_RETRY_DELAY);
            };
            self.waiting.push(Client { stream, connected: Instant::now() });
        }
    }
}

fn is_readable(socket: PollFd) -> bool {
    poll(&mut [socket], Some(&Timespec::default())) == Ok(1)
}
