//! One connection, from its first byte to its orderly end.

use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::time::{Instant, sleep};

use super::activity::Activity;
use super::capacity::Permit;
use super::socket::{Lent, Socket};
use super::tasks::Tasks;
use super::upload::SILENCE;
use super::when_woken::when_woken;
use super::{HttpService, Listener, request};

/// How long a stopping server waits for the next request of a kept-alive connection. It may be on
/// the wire, or in the socket and not yet seen by the reactor.
const NEXT_REQUEST: Duration = Duration::from_millis(100);

/// The same for a first request, which is all but certain to come.
const FIRST_REQUEST: Duration = Duration::from_millis(250);

/// How long a closing connection with no work may take to say goodbye: a round trip or two.
const GOODBYE: Duration = Duration::from_millis(400);

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Looking a few times per period costs nothing per request, unlike a timer that each one resets.
const LOOKS_PER_PERIOD: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) idle_timeout: Duration,
    pub(super) max_concurrent_streams: u32,
}

/// What the requests of one connection share.
pub(super) struct Connection {
    pub(super) permit: Arc<Permit>,
    pub(super) tasks: Tasks,
    pub(super) limits: Limits,
    /// Each request gets a copy.
    pub(super) extensions: Extensions,
    /// Each handler whose client has left holds a clone.
    pub(super) abandoned: Arc<()>,
}

/// Why we, and not the peer, end a connection.
#[derive(PartialEq)]
enum Closing {
    Stop,
    Idle,
    Eviction,
    /// It is in use, and takes turns with a connection that waits at the cap.
    Turn,
}

pub(super) async fn serve<L: Listener>(
    mut io: L::Io,
    mut connection: Connection,
    service: impl HttpService,
) {
    let handshake = unless(pin!(L::handshake(&mut io)), connection.handshake_is_late()).await;
    match handshake {
        Ok(Ok(extensions)) => connection.extensions.extend(extensions),
        Ok(Err(error)) => return tracing::debug!(%error, "a handshake failed"),
        Err(()) => return tracing::debug!("a handshake was not finished in time"),
    }
    let socket = Socket::new::<L>(io, connection.permit.clone());
    Arc::new(connection).serve(socket, service).await;
}

impl Connection {
    pub(super) fn activity(&self) -> &Arc<Activity> {
        self.permit.activity()
    }

    /// HTTP/2 frees a stream that its client resets, so its own limit does not bound these.
    pub(super) fn has_too_many_abandoned(&self) -> bool {
        Arc::strong_count(&self.abandoned) > self.limits.max_concurrent_streams as usize
    }

    async fn serve(self: Arc<Self>, socket: Socket, service: impl HttpService) {
        let (activity, host) = (self.activity(), &self.tasks.host);
        let (socket, mut returned) = socket.lend();
        if self.speak_http(socket, service).await.is_none() {
            return;
        }
        let socket = match returned.try_recv() {
            Ok(socket) => socket,
            Err(_) => {
                activity.is_upgraded.set(true);
                activity.is_duplex.set(true);
                let Ok(Ok(socket)) = unless(pin!(returned), self.session_is_over()).await else {
                    return;
                };
                socket
            }
        };
        socket.close(host, self.limits.idle_timeout).await;
    }

    /// Gives `None` if the socket is to be dropped at once, since its peer is owed nothing more.
    async fn speak_http(self: &Arc<Self>, socket: Lent, service: impl HttpService) -> Option<()> {
        let (service, shared) = (TowerToHyperService::new(service), self.clone());
        let service = service_fn(move |request| {
            request::begin(&shared, request, |request| service.call(request))
        });
        let mut builder = auto::Builder::new(Streams(self.clone()));
        // WebSockets over HTTP/2 need the extended CONNECT.
        builder
            .http2()
            .enable_connect_protocol()
            .max_concurrent_streams(self.limits.max_concurrent_streams);
        let mut http = pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));

        let mut stalled = pin!(self.reader_must_make_room());
        let closing = unless(stalled.as_mut(), self.closing());
        let ended = match unless(http.as_mut(), when_woken(closing)).await {
            Ok(ended) => ended,
            Err(Ok(())) => return None,
            Err(Err(closing)) => {
                let activity = self.activity();
                http.as_mut().graceful_shutdown();
                // Another client waits for the descriptor, and this one has had all its answers.
                if closing == Closing::Eviction && !activity.is_busy() {
                    let _ = unless(http, async {}).await;
                    return None;
                }
                match unless(http, unless(stalled, self.goodbye())).await {
                    Ok(ended) => ended,
                    Err(Ok(())) => return None,
                    Err(Err(())) => return (!activity.owes_only_cut_streams()).then_some(()),
                }
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "a connection ended with an error");
        }
        Some(())
    }

    /// Polled only if the handshake has to wait.
    async fn handshake_is_late(&self) {
        self.activity().has_handshake.set(true);
        let stop = async {
            self.tasks.host.stop_requested().await;
            sleep(SILENCE).await;
        };
        tokio::select! {
            () = sleep(HANDSHAKE_TIMEOUT.min(self.limits.idle_timeout)) => {}
            () = self.activity().asked_to_close() => {}
            () = stop => {}
            () = self.tasks.host.out_of_time() => {}
        }
    }

    async fn closing(&self) -> Closing {
        let activity = self.activity();
        let stop = async {
            self.tasks.host.stop_requested().await;
            if !activity.is_busy() {
                sleep(if activity.requests() == 0 { FIRST_REQUEST } else { NEXT_REQUEST }).await;
            }
        };
        tokio::select! {
            () = stop => Closing::Stop,
            () = quiet_for(self.limits.idle_timeout, activity) => Closing::Idle,
            () = activity.asked_to_close() => {
                if activity.is_evicted.get() { Closing::Eviction } else { Closing::Turn }
            }
        }
    }

    /// Ends when hyper, which has been told to close, is no longer waited for.
    async fn goodbye(&self) {
        let out_of_time = async {
            self.tasks.host.out_of_time().await;
            if self.activity().is_busy() {
                pending().await
            }
        };
        tokio::select! {
            () = quiet_for(GOODBYE, self.activity()) => {}
            () = out_of_time => {}
        }
    }

    /// Ends when the server stops and no session of ours is left to give the socket back.
    async fn session_is_over(&self) {
        self.tasks.host.stop_requested().await;
        loop {
            let had_work = self.activity().has_work();
            sleep(NEXT_REQUEST).await;
            if !had_work {
                return;
            }
        }
    }

    /// Ends when the peer has read nothing for the idle timeout, and another waits at the cap.
    async fn reader_must_make_room(&self) {
        let (activity, timeout) = (self.activity(), self.limits.idle_timeout);
        let mut stalled: Option<(u64, Instant)> = None;
        loop {
            let is_overdue = stalled.is_some_and(|(_, since)| since.elapsed() >= timeout);
            if is_overdue && self.permit.take_turn_to_close() {
                return;
            }
            sleep(if is_overdue { GOODBYE } else { timeout / LOOKS_PER_PERIOD }).await;
            stalled = activity.write_is_blocked.get().then(|| {
                let progress = activity.progress();
                stalled
                    .filter(|&(before, _)| before == progress)
                    .unwrap_or((progress, Instant::now()))
            });
        }
    }
}

/// Polls `work` first, so that a request that has already arrived is still answered.
async fn unless<F: Future, S: Future>(work: Pin<&mut F>, stop: S) -> Result<F::Output, S::Output> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        reason = stop => Err(reason),
    }
}

/// Ends once the connection has had no work for `period`, or at most a quarter more.
async fn quiet_for(period: Duration, activity: &Activity) {
    let mut quiet_looks = 0;
    while quiet_looks < LOOKS_PER_PERIOD {
        sleep(period / LOOKS_PER_PERIOD).await;
        quiet_looks = if activity.stayed_quiet() { quiet_looks + 1 } else { 0 };
    }
}

/// Runs HTTP/2 streams, which hyper would otherwise hand to `tokio::spawn`.
#[derive(Clone)]
struct Streams(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let activity = self.0.activity();
        // An upgraded stream has no response body left to hold the connection open.
        let busy = activity.is_upgraded.get().then(|| activity.busy());
        self.0.tasks.spawn("http/2 stream", busy, stream);
    }
}
