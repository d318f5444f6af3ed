//! One contributed router, from its contributor's start until that contributor stops.
//!
//! The requests run on `Web`'s connections, but they count as the contributor's work: they see its
//! contexts, and its stop waits for them and for all that they forked.

use std::panic::Location;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::{Request, Response};
use tokio::time::{Instant, sleep};
use tower_layer::Layer;
use tower_service::Service;

use super::config::WebConfig;
use super::exchange::Exchanges;
use super::grpc;
use super::outline::{Outline, answer_now, unroutable};
use crate::boot::HookEnv;
use crate::http::tasks::contain;
use crate::http::{ContextLayer, ContextService};
use crate::scope::Owner;

/// How often a drain looks at what is in flight. Requests pay nothing for it until then.
pub(super) const SWEEP_PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Mount {
    /// The contributor's index in the plan.
    pub(super) contributor: usize,
    pub(super) name: &'static str,
    pub(super) outline: Outline,
    pub(super) has_fallback: bool,
    fallback_is_grpc: OnceLock<bool>,
    state: RwLock<State>,
    exchanges: Exchanges,
}

enum State {
    /// `work` owns what handlers fork, and WebSocket sessions.
    Up { router: ContextService<Router>, work: Owner },
    /// `returning_since` is `None` if the contributor is not expected back soon.
    Down { returning_since: Option<Instant> },
}

/// A request that the mount has refused, because its contributor is down.
pub(super) struct Refused {
    pub(super) request: Request<Body>,
    pub(super) returning_since: Option<Instant>,
}

impl Mount {
    pub(super) fn new(contributor: &HookEnv, router: Router, config: &WebConfig) -> Arc<Self> {
        let router = router.with_state(());
        let outline = Outline::of(&router);
        let work = contributor.inbound().group();
        let bindings = contributor.task_bindings();
        #[cfg(feature = "websocket")]
        let bindings = bindings.with(super::Sessions::new(work.clone(), config.stream_timeout));
        let router = ContextLayer::new(bindings).layer(router);
        let mount = Arc::new(Self {
            contributor: contributor.index,
            name: contributor.name(),
            has_fallback: outline.has_fallback(),
            fallback_is_grpc: OnceLock::new(),
            state: RwLock::new(State::Up { router, work: work.clone() }),
            exchanges: Exchanges::default(),
            outline,
        });
        let closing = Closing { mount: mount.clone(), work };
        let (stream_timeout, drain_timeout) = (config.stream_timeout, config.drain_timeout);
        let env = contributor.clone();
        contributor.spawn_inbound("routes", async move |stopping| {
            stopping.requested().await;
            closing.mount.take_down((!env.graph.is_held(env.index)).then(Instant::now));
            closing.drain(stream_timeout, drain_timeout).await;
        });
        mount
    }

    fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn is_up(&self) -> bool {
        self.read(|state| matches!(state, State::Up { .. }))
    }

    /// Whether all that its fallback does is refuse unknown gRPC calls, as tonic's. Only a call can
    /// tell, so this is asked only where the alternative is to fail.
    pub(super) fn fallback_can_yield(&self) -> bool {
        let router = self.read(|state| match state {
            State::Up { router, .. } => Some(router.clone()),
            State::Down { .. } => None,
        });
        // One that is down is asked when it comes back.
        let Some(mut router) = router else { return self.fallback_is_grpc.get() != Some(&false) };
        *self.fallback_is_grpc.get_or_init(|| {
            let answer = contain(|| answer_now(router.call(grpc::call(unroutable())))).flatten();
            answer.is_some_and(|answer| grpc::has_status(answer.headers()))
        })
    }

    /// The future gives `None` if the handler was cancelled.
    #[expect(clippy::result_large_err, reason = "the future is larger")]
    pub(super) fn call(
        &self,
        mut request: Request<Body>,
    ) -> Result<impl Future<Output = Option<Response<Body>>> + use<>, Refused> {
        let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
        let (mut router, work) = match &*state {
            State::Up { router, work } => (router.clone(), work.clone()),
            &State::Down { returning_since } => return Err(Refused { request, returning_since }),
        };
        // Under the lock, so that a drain cannot miss it.
        let in_flight = self.exchanges.begin(request.extensions_mut().remove());
        drop(state);
        let request = in_flight.watch(request);
        let handler = async move {
            let response = router.call(request);
            drop(router);
            response.await
        };
        let handler = work.enter("request", Location::caller(), handler);
        Ok(async move {
            let Ok(response) = tokio::select! {
                biased;
                response = handler => response,
                () = in_flight.cancelled() => return None,
            };
            in_flight.send(response.map(Body::new))
        })
    }

    /// Asks sessions to end, and ends the streams that have had `timeout`. Returns whether no
    /// request is left.
    pub(super) fn end_streams(&self, timeout: Duration) -> bool {
        self.read(|state| {
            if let State::Up { work, .. } = state {
                work.signal();
            }
        });
        self.exchanges.end_streams(timeout)
    }

    fn take_down(&self, returning_since: Option<Instant>) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if let State::Up { .. } = *state {
            let router = std::mem::replace(&mut *state, State::Down { returning_since });
            drop(state);
            contain(|| drop(router));
        }
    }
}

/// Lets go of everything when dropped, so a drain that runs out of time leaves nothing behind.
struct Closing {
    mount: Arc<Mount>,
    work: Owner,
}

impl Closing {
    async fn drain(self, stream_timeout: Duration, drain_timeout: Option<Duration>) {
        let began = Instant::now();
        self.work.signal();
        let mut limit = drain_timeout;
        while !(self.mount.end_streams(stream_timeout) && self.work.is_idle()) {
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

impl Drop for Closing {
    fn drop(&mut self) {
        self.mount.take_down(None);
        self.cancel();
    }
}
