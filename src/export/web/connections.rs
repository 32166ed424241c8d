//! Accepts connections, and keeps slow or idle clients from shutting others out.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

use super::pages::{Pages, Response};
use super::policy::{Policy, PolicyFile};
use crate::export::throttle::Throttle;

const MAX_CONNECTIONS: u64 = 512;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// For the TLS handshake and the first request.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// For taking an answer and asking again. A scraper that comes every minute keeps its connection.
const NEXT_REQUEST: Duration = Duration::from_secs(90);
/// A connection that has asked for nothing this long gives way to a new one, when room is short.
const QUIET: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(50);

pub struct Connections {
    pages: Pages,
    pub policy: RefCell<PolicyFile>,
    limit: usize,
    open: RefCell<Vec<Connection>>,
    warnings: Throttle,
    handshake_warnings: Throttle,
}

struct Connection {
    task: JoinHandle<()>,
    /// When it was accepted or last asked for something.
    active: Rc<Cell<Instant>>,
}

impl Connections {
    pub fn new(pages: Pages, policy: PolicyFile) -> Connections {
        // Most descriptors must stay free for counters.
        let share = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        let limit = share.clamp(1, MAX_CONNECTIONS) as usize;
        Connections {
            pages,
            policy: RefCell::new(policy),
            limit,
            open: RefCell::default(),
            warnings: Throttle::default(),
            handshake_warnings: Throttle::default(),
        }
    }

    pub async fn accept(self: Rc<Self>, listener: TcpListener) {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                // Nearly always a lack of descriptors. The client waits in the kernel's queue.
                Err(error) => {
                    if self.warnings.allows() {
                        warn!(%error, "cannot accept a connection; trying again");
                    }
                    self.make_room().await;
                    continue;
                }
            };
            while self.count() >= self.limit {
                if self.warnings.allows() {
                    warn!(limit = self.limit, "too many connections; closing idle ones");
                }
                self.make_room().await;
            }
            let active = Rc::new(Cell::new(Instant::now()));
            let task = spawn_local(Rc::clone(&self).serve(stream, Rc::clone(&active)));
            self.open.borrow_mut().push(Connection { task, active });
        }
    }

    fn count(&self) -> usize {
        let mut open = self.open.borrow_mut();
        open.retain(|connection| !connection.task.is_finished());
        open.len()
    }

    /// Closes the connection that has been quiet longest, or else waits a little.
    async fn make_room(&self) {
        let quietest = {
            let mut open = self.open.borrow_mut();
            let index = (0..open.len()).min_by_key(|&index| open[index].active.get());
            let quiet = index.filter(|&index| open[index].active.get().elapsed() >= QUIET);
            quiet.map(|index| open.swap_remove(index))
        };
        match quietest {
            Some(Connection { task, .. }) => {
                task.abort();
                let _ = task.await;
            }
            None => sleep(RETRY).await,
        }
    }

    async fn serve(self: Rc<Self>, stream: TcpStream, active: Rc<Cell<Instant>>) {
        let deadline = Cell::new(active.get() + FIRST_REQUEST);
        let accepted_under = self.policy.borrow_mut().current();
        let service = service_fn(|request: Request<Incoming>| {
            active.set(Instant::now());
            deadline.set(active.get() + NEXT_REQUEST);
            self.answer(request.into_parts().0, &accepted_under)
        });
        let converse = async {
            let mut http = http1::Builder::new();
            http.half_close(true).max_header_size(MAX_HEADER_BYTES).header_read_timeout(None);
            let Some(tls) = &accepted_under.tls else {
                return http.serve_connection(TokioIo::new(stream), service).await;
            };
            // Boxed, so that plain connections do not pay for the size of TLS's state.
            Box::pin(async {
                match tls.accept(stream).await {
                    Ok(stream) => http.serve_connection(TokioIo::new(stream), service).await,
                    Err(error) => {
                        // A TCP probe connects and leaves, which is no fault.
                        if error.kind() == ErrorKind::InvalidData
                            && self.handshake_warnings.allows()
                        {
                            warn!(%error, "a TLS handshake failed");
                        }
                        Ok(())
                    }
                }
            })
            .await
        };
        let expired = async {
            while Instant::now() < deadline.get() {
                sleep_until(deadline.get()).await;
            }
        };
        tokio::select! {
            biased;
            result = converse => result.unwrap_or_else(|error| debug!(%error, "a connection failed")),
            () = expired => {}
        }
    }

    async fn answer(
        &self,
        request: Parts,
        accepted_under: &Rc<Policy>,
    ) -> Result<Response, &'static str> {
        let policy = self.policy.borrow_mut().current();
        // Its handshake proves nothing under new rules. Clients repeat a GET on a new connection.
        if !Rc::ptr_eq(&policy, accepted_under) && policy.tls.is_some() {
            return Err("the TLS settings have changed");
        }
        let refusal = policy.refusal(&request.headers).await;
        let mut response = refusal.unwrap_or_else(|| self.pages.answer(&request));
        response.headers_mut().extend(policy.headers.clone());
        Ok(response)
    }
}
