//! One connection, from its first byte to its orderly end.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use http::Request;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;

use super::activity::{Activity, Held, Watched};
use super::tasks::Tasks;
use super::{HttpService, Listener};

/// How long a closing connection with no work may take to say goodbye: a round trip or two.
const LINGER: Duration = Duration::from_millis(400);

/// Looking a few times per period costs nothing per request, unlike a timer that each one resets.
const LOOKS_PER_PERIOD: u32 = 4;

pub(super) async fn serve<L: Listener, S: HttpService>(
    io: L::Io,
    peer: Option<L::Addr>,
    service: S,
    idle_timeout: Duration,
    tasks: Tasks,
) {
    let activity = Activity::default();
    let (service, requests) = (TowerToHyperService::new(service), activity.clone());
    let service = service_fn(move |request: Request<Incoming>| {
        let mut request = request.map(Body::new);
        if let Some(peer) = &peer {
            request.extensions_mut().insert(ConnectInfo(peer.clone()));
        }
        Held::new(service.call(request), requests.busy())
    });

    let mut http = auto::Builder::new(Streams(Arc::new((tasks.clone(), activity.clone()))));
    // WebSockets over HTTP/2 need it.
    http.http2().enable_connect_protocol();
    let io = TokioIo::new(Watched::new(io, activity.clone()));
    let mut connection = pin!(http.serve_connection_with_upgrades(io, service));

    let closing = async {
        tokio::select! {
            () = tasks.host.stop_requested() => {}
            () = quiet_for(idle_timeout, &activity) => {}
        }
    };
    let mut ended = unless(connection.as_mut(), closing).await;
    if ended.is_none() {
        connection.as_mut().graceful_shutdown();
        ended = unless(connection, quiet_for(LINGER, &activity)).await;
    }
    if let Some(Err(error)) = ended {
        tracing::debug!(%error, "a connection ended with an error");
    }
}

/// Polls `work` first, so that a request that has already arrived is still answered.
async fn unless<F: Future>(work: Pin<&mut F>, stop: impl Future<Output = ()>) -> Option<F::Output> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = stop => None,
    }
}

/// Ends once the connection has had no work for `period`, or at most a quarter more.
async fn quiet_for(period: Duration, activity: &Activity) {
    let mut quiet_looks = 0;
    while quiet_looks < LOOKS_PER_PERIOD {
        tokio::time::sleep(period / LOOKS_PER_PERIOD).await;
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
