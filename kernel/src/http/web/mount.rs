//! One contribution, a router or the layers, from its contributor's start until that one stops.
//!
//! The requests run on `Web`'s connections, but they count as the contributor's work: its stop waits
//! for them and for all that they forked.

use std::panic::Location;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use axum::body::Body;
use http::{Request, Response};
use tokio::time::{Instant, sleep};

use super::config::WebConfig;
use super::exchange::{Exchanges, InFlight};
use crate::boot::HookEnv;
use crate::http::tasks::contain;
use crate::scope::Owner;

/// How often a drain looks at what is in flight. Requests pay nothing for it until then.
pub(super) const SWEEP_PERIOD: Duration = Duration::from_millis(10);

/// What is kept of a drain's time for the connections of its last streams to close in.
const STREAM_MARGIN: Duration = Duration::from_secs(1);

/// When a drain ends its streams.
#[derive(Clone, Copy)]
pub(super) struct StreamLimits {
    began: Instant,
    silence: Duration,
    total: Duration,
}

impl StreamLimits {
    pub(super) fn new(silence: Duration, time_to_drain: Duration) -> Self {
        let total = time_to_drain - STREAM_MARGIN.min(time_to_drain / 5);
        Self { began: Instant::now(), silence, total }
    }

    fn silence_now(self) -> Duration {
        if self.began.elapsed() < self.total { self.silence } else { Duration::ZERO }
    }
}

pub(super) struct Mount<T> {
    state: RwLock<State<T>>,
    exchanges: Exchanges,
}

enum State<T> {
    /// `work` owns what handlers fork, and WebSocket sessions.
    Up {
        value: Arc<T>,
        work: Owner,
    },
    Down(Down),
}

/// Why a mount refuses a request.
#[derive(Clone, Copy)]
pub(super) struct Down {
    /// `None` if the contributor is not expected back soon.
    pub(super) returning_since: Option<Instant>,
}

/// A request that the contributor's stop now waits for.
pub(super) struct Admitted<T> {
    // Dropped first, so that a drain never ends while a request holds the value.
    value: Arc<T>,
    work: Owner,
    in_flight: InFlight,
}

impl<T: Send + Sync + 'static> Mount<T> {
    /// `make` is given the owner of the requests' work, and the list of those in flight.
    pub(super) fn new(
        contributor: &HookEnv,
        config: &WebConfig,
        make: impl FnOnce(&Owner, &Exchanges) -> T,
    ) -> Arc<Self> {
        let work = contributor.inbound().group();
        let exchanges = Exchanges::default();
        let state = State::Up { value: Arc::new(make(&work, &exchanges)), work: work.clone() };
        let mount = Arc::new(Self { state: RwLock::new(state), exchanges });
        let closing = Closing { mount: mount.clone(), work };
        let WebConfig { stream_timeout, drain_timeout, restart_wait, .. } = *config;
        let env = contributor.clone();
        contributor.spawn_inbound("routes", async move |stopping| {
            stopping.requested().await;
            closing.mount.take_down((!env.graph.is_held(env.index)).then(Instant::now));
            let mut streams = StreamLimits::new(stream_timeout, env.time_to_drain());
            // The other half is for the new value to be built in, while its requests still wait.
            streams.total = streams.total.min(restart_wait / 2);
            closing.drain(streams, drain_timeout).await;
        });
        mount
    }
}

impl<T> Mount<T> {
    /// For a contributor that has yet to start.
    pub(super) fn down() -> Arc<Self> {
        let state = State::Down(Down { returning_since: Some(Instant::now()) });
        Arc::new(Self { state: RwLock::new(state), exchanges: Exchanges::default() })
    }

    fn read<R>(&self, read: impl FnOnce(&State<T>) -> R) -> R {
        read(&self.state.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn is_up(&self) -> bool {
        self.read(|state| matches!(state, State::Up { .. }))
    }

    pub(super) fn admit(&self, request: &Request<Body>) -> Result<Admitted<T>, Down> {
        // Under the lock, so that a drain cannot miss the request.
        self.read(|state| match state {
            State::Up { value, work } => Ok(Admitted {
                value: value.clone(),
                work: work.clone(),
                in_flight: self.exchanges.begin(request),
            }),
            State::Down(down) => Err(*down),
        })
    }

    /// Asks sessions to end, and ends the streams that are past `limits`. Returns whether no
    /// request is left.
    pub(super) fn end_streams(&self, limits: StreamLimits) -> bool {
        self.read(|state| {
            if let State::Up { work, .. } = state {
                work.signal();
            }
        });
        self.exchanges.end_streams(limits.silence_now())
    }

    fn take_down(&self, returning_since: Option<Instant>) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if let State::Up { .. } = *state {
            let value = std::mem::replace(&mut *state, State::Down(Down { returning_since }));
            drop(state);
            contain(|| drop(value));
        }
    }
}

impl<T> Admitted<T> {
    /// Runs `handle` as the contributor's work. Gives `None` if it was cancelled.
    pub(super) async fn run<F: Future<Output = Response<Body>>>(
        self,
        request: Request<Body>,
        handle: impl FnOnce(Arc<T>, Request<Body>) -> F,
    ) -> Option<Response<Body>> {
        let Self { value, work, in_flight } = self;
        let handler = async move { handle(value, request).await };
        let response = tokio::select! {
            biased;
            response = work.enter("request", Location::caller(), handler) => response,
            () = in_flight.cancelled() => return None,
        };
        in_flight.send(response)
    }
}

/// Lets go of everything when dropped, so a drain that runs out of time leaves nothing behind.
struct Closing<T> {
    mount: Arc<Mount<T>>,
    work: Owner,
}

impl<T> Closing<T> {
    async fn drain(self, streams: StreamLimits, drain_timeout: Option<Duration>) {
        let began = Instant::now();
        self.work.signal();
        let mut limit = drain_timeout;
        while !(self.mount.end_streams(streams) && self.work.is_idle()) {
            if let Some(after) = limit.take_if(|limit| began.elapsed() >= *limit) {
                // First, since a logger may block.
                self.cancel();
                tracing::warn!(?after, "cancelling the requests that are still in flight");
            }
            sleep(SWEEP_PERIOD).await;
        }
    }

    fn cancel(&self) {
        self.mount.exchanges.end_all();
        self.work.cancel();
    }
}

impl<T> Drop for Closing<T> {
    fn drop(&mut self) {
        self.mount.take_down(None);
        self.cancel();
    }
}
