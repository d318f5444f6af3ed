//! One contribution, a router or the layers, from its contributor's start until that one stops.
//!
//! The requests run on `Web`'s connections, but they count as the contributor's work: its stop waits
//! for them and for all that they forked.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use kernel_scope::internal::problem;
use tokio::time::{Instant, sleep};

use super::config::WebConfig;
use super::endpoint::{Endpoint, Services};
use super::exchange::Exchanges;
use crate::boot::HookEnv;
use crate::context::Bindings;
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

pub(super) struct Mount {
    state: RwLock<Result<Admitted, Down>>,
    exchanges: Exchanges,
}

/// Why a mount refuses a request.
#[derive(Clone, Copy)]
pub(super) struct Down {
    /// `None` if the contributor is not expected back soon.
    pub(super) returning_since: Option<Instant>,
}

/// What a request gets from a mount that is up.
#[derive(Clone)]
pub(super) struct Admitted {
    // Dropped first, so that a drain never ends while a request holds a handler.
    services: Services,
    work: Arc<Work>,
}

/// A drain waits for each request that holds this.
pub(super) struct Work {
    /// Owns what handlers fork, and WebSocket sessions.
    pub(super) owner: Owner,
    pub(super) exchanges: Exchanges,
    bindings: Bindings,
}

impl Admitted {
    pub(super) fn into_parts(self, index: usize) -> (Endpoint, Arc<Work>) {
        let Self { services, work } = self;
        (Endpoint::Handler { services, index, bindings: work.bindings.clone() }, work)
    }
}

impl Mount {
    /// `bind` gives what the services see, from the owner of their work and the list of their requests.
    pub(super) fn new(
        contributor: &HookEnv,
        config: &WebConfig,
        services: Services,
        bind: impl FnOnce(&Owner, &Exchanges) -> Bindings,
    ) -> Arc<Self> {
        let (owner, exchanges) = (contributor.inbound().group(), Exchanges::default());
        let bindings = bind(&owner, &exchanges);
        let work = Arc::new(Work { owner, exchanges: exchanges.clone(), bindings });
        let state = RwLock::new(Ok(Admitted { services, work: work.clone() }));
        let mount = Arc::new(Self { state, exchanges });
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

    /// For a contributor that has yet to start.
    pub(super) fn down() -> Arc<Self> {
        let state = Err(Down { returning_since: Some(Instant::now()) });
        Arc::new(Self { state: RwLock::new(state), exchanges: Exchanges::default() })
    }

    fn state(&self) -> RwLockReadGuard<'_, Result<Admitted, Down>> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_up(&self) -> bool {
        self.state().is_ok()
    }

    pub(super) fn admit(&self) -> Result<Admitted, Down> {
        self.state().clone()
    }

    /// Asks sessions to end, and ends the streams that are past `limits`. Returns whether no
    /// request is left.
    pub(super) fn end_streams(&self, limits: StreamLimits) -> bool {
        if let Ok(Admitted { work, .. }) = &*self.state() {
            work.owner.signal();
        }
        self.exchanges.end_streams(limits.silence_now())
    }

    fn take_down(&self, returning_since: Option<Instant>) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if state.is_ok() {
            let value = std::mem::replace(&mut *state, Err(Down { returning_since }));
            drop(state);
            contain(|| drop(value));
        }
    }
}

/// Lets go of everything when dropped, so a drain that runs out of time leaves nothing behind.
struct Closing {
    mount: Arc<Mount>,
    work: Arc<Work>,
}

impl Closing {
    async fn drain(mut self, streams: StreamLimits, drain_timeout: Option<Duration>) {
        let began = Instant::now();
        self.work.owner.signal();
        let mut limit = drain_timeout;
        while !self.sweep(streams) {
            if let Some(after) = limit.take_if(|limit| began.elapsed() >= *limit) {
                // First, since a logger may block.
                self.cancel();
                problem!(
                    WARN,
                    after = debug(&after),
                    "cancelling the requests that are still in flight"
                );
            }
            sleep(SWEEP_PERIOD).await;
        }
    }

    /// Returns whether nothing is left.
    fn sweep(&mut self, streams: StreamLimits) -> bool {
        // In this order, since a handler lists its response among the exchanges before it lets go.
        let handlers_ended = Arc::get_mut(&mut self.work).is_some_and(|work| work.owner.is_idle());
        self.mount.end_streams(streams) && handlers_ended
    }

    fn cancel(&self) {
        self.mount.exchanges.end_all();
        self.work.owner.cancel();
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.mount.take_down(None);
        self.cancel();
    }
}
