//! The socket on which schedulers' hooks reach the agent.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use super::threads::Shared;
use crate::control::socket;
use crate::workloads::hooks::SOCKET;

/// Answers hooks until it is dropped.
pub struct HookSocket {
    state_folder: PathBuf,
    server: Option<socket::Server>,
    is_failing: bool,
}

impl HookSocket {
    /// It listens only once [`HookSocket::keep_listening`] is called.
    pub fn new(state_folder: &Path) -> HookSocket {
        HookSocket { state_folder: state_folder.to_owned(), server: None, is_failing: false }
    }

    /// Makes the socket if it is missing, as it is after the state folder has been moved. Without
    /// it, jobs would be recorded without their users and accounts.
    pub fn keep_listening(&mut self, shared: &Arc<Shared>) {
        if self.server.is_some() && self.state_folder.join(SOCKET).exists() {
            return;
        }
        let listening = self.listen(Arc::clone(shared));
        if let Err(cause) = &listening
            && !self.is_failing
        {
            warn!("schedulers' hooks will not be heard: {cause}");
        }
        self.is_failing = listening.is_err();
        self.server = listening.ok();
    }

    /// Stops listening, because the state folder is another agent's.
    pub fn close(&mut self) {
        self.server = None;
    }

    fn listen(&self, shared: Arc<Shared>) -> io::Result<socket::Server> {
        let server = socket::listen(&self.state_folder, SOCKET)?;
        server.serve_batches("hwc-hooks", move |hooks| {
            shared.answer_hooks(hooks, &|| shared.await_refresh()).into_iter().map(Ok).collect()
        })?;
        Ok(server)
    }
}
