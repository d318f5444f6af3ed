//! One connection, from its first byte to its orderly end.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use http::{Request, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::time::sleep;

use super::activity::{Activity, Responding};
use super::capacity::Permit;
use super::socket::Socket;
use super::tasks::{Host, Tasks};
use super::{HttpService, Listener};

/// How long a stopping server waits for the next request of a kept-alive connection. It may be on
/// the wire, or in the socket and not yet seen by the reactor.
const NEXT_REQUEST: Duration = Duration::from_millis(100);

/// The same for a first request, which is all but certain to come.
const FIRST_REQUEST: Duration = Duration::from_millis(250);

/// How long a closing connection with no work may take to say goodbye: a round trip or two.
const GOODBYE: Duration = Duration::from_millis(400);

/// Looking a few times per period costs nothing per request, unlike a timer that each one resets.
const LOOKS_PER_PERIOD: u32 = 4;

/// Why we, and not the peer, end a connection.
#[derive(PartialEq)]
enum Closing {
    Stop,
    Idle,
    Eviction,
}

pub(super) async fn serve<L: Listener, S: HttpService>(
    io: L::Io,
    permit: Permit,
    peer: Option<L::Addr>,
    with_claims: bool,
    service: S,
    idle_timeout: Duration,
    tasks: Tasks,
) {
    let activity = permit.activity().clone();
    let service = TowerToHyperService::new(service);
    let (requests, host) = (activity.clone(), tasks.host.clone());
    let service = service_fn(move |request: Request<Incoming>| {
        let mut busy = requests.begin_request(!request.body().is_end_stream());
        let is_last = request.version() < Version::HTTP_2 && host.is_stopping();
        let unchunked = (request.version() < Version::HTTP_11).then(|| requests.clone());
        let mut request = request.map(Body::new);
        if let Some(peer) = &peer {
            request.extensions_mut().insert(ConnectInfo(peer.clone()));
        }
        if with_claims {
            request.extensions_mut().insert(requests.claim(&mut busy));
        }
        Responding { response: service.call(request), busy, is_last, unchunked }
    });

    let mut http = auto::Builder::new(Streams(Arc::new((tasks.clone(), activity.clone()))));
    // WebSockets over HTTP/2 need it.
    http.http2().enable_connect_protocol();
    let (socket, mut returned) = Socket::new(io, permit).lend();
    let closing = {
        let mut connection =
            pin!(http.serve_connection_with_upgrades(TokioIo::new(socket), service));
        let closing = closing(&tasks.host, &activity, idle_timeout);
        let (ended, closing) = match unless(connection.as_mut(), closing).await {
            Ok(ended) => (Ok(ended), None),
            Err(closing) => {
                connection.as_mut().graceful_shutdown();
                (unless(connection, goodbye(&closing, &activity)).await, Some(closing))
            }
        };
        match ended {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(%error, "a connection ended with an error"),
            Err(()) => return,
        }
        closing
    };

    // An upgrade keeps the socket.
    let Ok(socket) = returned.try_recv() else { return activity.exempt_from_eviction() };
    if closing != Some(Closing::Eviction) {
        let out_of_time = async {
            tasks.host.stop_requested().await;
            sleep(GOODBYE).await;
        };
        tokio::select! {
            () = socket.linger() => {}
            () = activity.evicted() => {}
            () = out_of_time => {}
        }
    }
}

async fn closing(host: &Host, activity: &Activity, idle_timeout: Duration) -> Closing {
    let stop = async {
        host.stop_requested().await;
        if !activity.is_busy() {
            sleep(if activity.requests() == 0 { FIRST_REQUEST } else { NEXT_REQUEST }).await;
        }
    };
    tokio::select! {
        () = stop => Closing::Stop,
        () = quiet_for(idle_timeout, activity) => Closing::Idle,
        () = activity.evicted() => Closing::Eviction,
    }
}

/// Ends when a connection that has been told to close may be dropped.
async fn goodbye(closing: &Closing, activity: &Activity) {
    // Another client is waiting for the descriptor.
    if *closing != Closing::Eviction || activity.is_busy() {
        quiet_for(GOODBYE, activity).await;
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

/// Runs HTTP/2 streams, which hyper would otherwise hand to `tokio::spawn`. hyper clones it for
/// each one, and this `Arc` keeps that off the counts that all connections share.
#[derive(Clone)]
struct Streams(Arc<(Tasks, Activity)>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let (tasks, activity) = &*self.0;
        // An upgraded stream has no response body left to hold the connection open.
        tasks.spawn("http/2 stream", Some(activity.busy()), stream);
    }
}
