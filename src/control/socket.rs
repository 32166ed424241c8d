//! One JSON request and one JSON answer per connection, on a Unix socket that only root and the
//! agent's own user may use.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{Shutdown, shutdown, sockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connections::Clients;
use crate::os::threads::spawn_vital;

const MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// Others wait while one client is read from or written to, so a slow one is dropped after this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 2 << 20;

/// A listening socket. It stops answering when it is dropped.
pub struct Server {
    listener: UnixListener,
    closed: Arc<AtomicBool>,
}

/// Creates the socket `name` in `folder`, where connections wait until [`Server::serve`].
/// It replaces any socket of that name, so the caller must know that no other agent is using it.
pub fn listen(folder: &Path, name: &str) -> io::Result<Server> {
    let folder = File::open(folder)?;
    let path = short_path(&folder, name);
    // An agent that was killed leaves its socket behind.
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(Server { listener, closed: Arc::default() })
}

impl Server {
    /// Starts a thread that passes each request to `answer`, and sends back its result.
    pub fn serve<Request: DeserializeOwned, Answer: Serialize>(
        &self,
        thread_name: &str,
        answer: impl Fn(Request) -> Result<Answer> + Send + 'static,
    ) -> io::Result<()> {
        self.serve_batches(thread_name, move |requests| requests.into_iter().map(&answer).collect())
    }

    /// Like [`Server::serve`], but all requests that are waiting are passed together, oldest first,
    /// so that slow work is done once for them all. `answer` returns a result for each.
    pub fn serve_batches<Request: DeserializeOwned, Answer: Serialize>(
        &self,
        thread_name: &str,
        answer: impl Fn(Vec<Request>) -> Vec<Result<Answer>> + Send + 'static,
    ) -> io::Result<()> {
        let listener = self.listener.try_clone()?;
        let closed = Arc::clone(&self.closed);
        spawn_vital(thread_name.into(), STACK_BYTES, move || {
            let mut waiting = Clients::new(listener);
            while !closed.load(Ordering::Relaxed) {
                let mut clients = Vec::new();
                let mut requests = Vec::new();
                for client in waiting.take_ready() {
                    match read_request(&client) {
                        Ok(request) => {
                            clients.push(client);
                            requests.push(request);
                        }
                        Err(refusal) => reply::<Answer>(&client, Err(refusal)),
                    }
                }
                if requests.is_empty() {
                    continue;
                }
                for (client, result) in clients.iter().zip(answer(requests)) {
                    reply(client, result);
                }
            }
        })?;
        Ok(())
    }
}

fn reply<Answer: Serialize>(client: &UnixStream, result: Result<Answer>) {
    // A client that has gone needs no answer.
    let _ = send(client, &result.map_err(|error| format!("{error:#}")));
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}

/// Reads a client's request, and refuses it unless the client is root or the agent's own user.
fn read_request<Request: DeserializeOwned>(client: &UnixStream) -> Result<Request> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let peer = sockopt::socket_peercred(client)?.uid;
    // Read before refusing: a client that is still writing would see a broken pipe instead.
    let request = receive(client);
    ensure!(peer.is_root() || peer == rustix::process::geteuid(), "only root may do this");
    request
}

/// Sends a request to the socket `name` in `folder`, and waits up to `timeout` for the answer.
/// Returns `None` if no agent listens there.
pub fn ask<Answer: DeserializeOwned>(
    folder: &Path,
    name: &str,
    request: &impl Serialize,
    timeout: Duration,
) -> Result<Option<Answer>> {
    let unreachable = format!("cannot reach the agent at {}", folder.join(name).display());
    let agent = match connect(folder, name) {
        Ok(agent) => agent,
        Err(cause) => match cause.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => return Ok(None),
            ErrorKind::PermissionDenied => {
                bail!("{unreachable}: permission denied: only root may do this")
            }
            _ => return Err(cause).context(unreachable),
        },
    };
    agent.set_read_timeout(Some(timeout))?;
    if let Err(cause) = send(&agent, request) {
        // Only the text is kept. The command line takes an I/O error that says "broken pipe" to mean
        // that the reader of its output has left, and then exits with success.
        bail!("{unreachable}: {cause}");
    }
    let reply: Result<Answer, String> = receive(&agent).context("the agent did not answer")?;
    match reply {
        Ok(answer) => Ok(Some(answer)),
        Err(message) => bail!(message),
    }
}

fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    let folder = File::open(folder)?;
    UnixStream::connect(short_path(&folder, name))
}

/// A path to `name` that fits the 107 bytes of a socket's address, however long the folder's own
/// path is. It is valid while `folder` stays open.
fn short_path(folder: &File, name: &str) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_MESSAGE_BYTES)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn waiting_requests_are_answered_together_in_order_and_a_silent_client_keeps_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let server = listen(folder.path(), "test.sock").unwrap();
        let clients: Vec<_> =
            (0..4).map(|_| connect(folder.path(), "test.sock").unwrap()).collect();
        for number in [3, 1, 2] {
            send(&clients[number], &number).unwrap();
        }
        let (sender, batches) = mpsc::channel();
        let double = move |numbers: Vec<usize>| {
            sender.send(numbers.clone()).unwrap();
            numbers.iter().map(|number| Ok(2 * number)).collect()
        };
        server.serve_batches("test", double).unwrap();
        assert_eq!(batches.recv().unwrap(), [1, 2, 3]);
        send(&clients[0], &0).unwrap();
        for (number, client) in clients.iter().enumerate() {
            assert_eq!(receive::<Result<usize, String>>(client).unwrap(), Ok(2 * number));
        }
    }
}
