//! One JSON request and one JSON answer per connection, on a Unix socket that is root's alone.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::net::{Shutdown, shutdown, sockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::os::threads::spawn_vital;

const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);

/// Stops answering when dropped.
pub struct Server {
    listener: UnixListener,
    closed: Arc<AtomicBool>,
}

/// Connections wait until [`Server::serve`]. The caller must have claimed the socket's name.
pub fn listen(folder: &Path, name: &str) -> io::Result<Server> {
    let (_folder, path) = short_path(folder, name)?;
    // An agent that was killed leaves its socket behind.
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(Server { listener, closed: Arc::default() })
}

impl Server {
    pub fn serve<Q: DeserializeOwned, A: Serialize>(
        &self,
        thread_name: &str,
        answer: impl Fn(Q) -> Result<A> + Send + 'static,
    ) -> io::Result<()> {
        let (listener, closed) = (self.listener.try_clone()?, Arc::clone(&self.closed));
        let serve = move || {
            while !closed.load(Ordering::Relaxed) {
                let Ok((client, _)) = listener.accept() else {
                    // Out of descriptors, most likely.
                    thread::sleep(Duration::from_millis(100));
                    continue;
                };
                let reply = request_of(&client).and_then(&answer);
                // A client that has gone needs no answer.
                let _ = send(&client, &reply.map_err(|error| format!("{error:#}")));
            }
        };
        spawn_vital(thread_name.into(), 2 << 20, serve).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}

fn request_of<Q: DeserializeOwned>(client: &UnixStream) -> Result<Q> {
    client.set_read_timeout(Some(CLIENT_PATIENCE))?;
    client.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let peer = sockopt::socket_peercred(client)?.uid;
    // Read first: a client that is still writing would see a broken pipe, and not the refusal.
    let request = receive(client);
    ensure!(peer.is_root() || peer == rustix::process::geteuid(), "only root may do this");
    request
}

/// `None` if no agent listens there.
pub fn ask<A: DeserializeOwned>(
    folder: &Path,
    name: &str,
    request: &impl Serialize,
    patience: Duration,
) -> Result<Option<A>> {
    use io::ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
    let place = || format!("cannot reach the agent at {}", folder.join(name).display());
    let agent = match short_path(folder, name).and_then(|(_open, path)| UnixStream::connect(path)) {
        Err(cause) if matches!(cause.kind(), NotFound | ConnectionRefused) => return Ok(None),
        Err(cause) if cause.kind() == PermissionDenied => {
            return Err(anyhow!("permission denied: only root may do this").context(place()));
        }
        other => other.with_context(place)?,
    };
    agent.set_read_timeout(Some(patience))?;
    // Not kept as an I/O error: a broken pipe would pass for a reader of our output that left.
    send(&agent, request).map_err(|cause| anyhow!("{cause}")).with_context(place)?;
    let reply: Result<A, String> = receive(&agent).context("the agent did not answer")?;
    reply.map(Some).map_err(|message| anyhow!(message))
}

/// A socket's address holds 107 bytes, so name it through its folder, which must stay open.
fn short_path(folder: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    let folder = File::open(folder)?;
    let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd());
    Ok((folder, path.into()))
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_MESSAGE_BYTES)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
