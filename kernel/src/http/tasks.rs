//! The tasks of one server: forks of one scope, whose panics stay their own.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use super::activity::Busy;
use crate::Context;
use crate::error::Cause;
use crate::event::BLOCKING_POLL;
use crate::scope::{Scope, Stopping};

/// What a server needs from whoever runs it.
pub(super) struct Host {
    /// `None` for a server that runs until it is dropped.
    stopping: Option<Stopping>,
    on_blocked: Box<dyn Fn(Duration) + Send + Sync>,
    longest_poll_micros: AtomicU64,
}

impl Host {
    /// `on_blocked` hears of each poll that held its thread for longer than any before it.
    pub(super) fn new(
        stopping: Option<Stopping>,
        on_blocked: impl Fn(Duration) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (on_blocked, longest_poll_micros) = (Box::new(on_blocked), AtomicU64::new(0));
        Arc::new(Self { stopping, on_blocked, longest_poll_micros })
    }

    pub(super) async fn stop_requested(&self) {
        match &self.stopping {
            Some(stopping) => stopping.requested().await,
            None => std::future::pending().await,
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.as_ref().is_some_and(Stopping::is_requested)
    }

    #[cfg(feature = "websocket")]
    pub(super) fn stopping(&self) -> Option<Stopping> {
        self.stopping.clone()
    }

    fn polled(&self, took: Duration) {
        if took >= BLOCKING_POLL {
            let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
            if self.longest_poll_micros.fetch_max(micros, Ordering::Relaxed) < micros {
                (self.on_blocked)(took);
            }
        }
    }
}

/// Bound as a context, so that a handler can reach the server that called it.
#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) scope: Scope,
    pub(super) host: Arc<Host>,
}

impl Context for Tasks {}

impl Tasks {
    /// `held` is dropped once the task has ended.
    #[track_caller]
    pub(super) fn spawn(
        &self,
        name: impl Into<Cow<'static, str>>,
        held: Option<Busy>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.scope.named(name).fork(Contained {
            task: Some(task),
            host: self.host.clone(),
            _held: held,
        });
    }
}

pin_project_lite::pin_project! {
    /// Times each poll and logs a panic. Not an `async` block, which would hold hyper's large
    /// futures twice and copy them for each HTTP/2 request.
    struct Contained<F> {
        // `None` only during the drop.
        #[pin]
        task: Option<F>,
        host: Arc<Host>,
        _held: Option<Busy>,
    }

    impl<F> PinnedDrop for Contained<F> {
        fn drop(this: Pin<&mut Self>) {
            // An abandoned handler's destructors run here.
            contain(|| this.project().task.set(None));
        }
    }
}

impl<F: Future<Output = ()>> Future for Contained<F> {
    type Output = crate::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let began = Instant::now();
        let poll = contain(|| this.task.as_pin_mut().map(|task| task.poll(cx))).flatten();
        this.host.polled(began.elapsed());
        poll.unwrap_or(Poll::Ready(())).map(Ok)
    }
}

pub(super) fn contain<T>(run: impl FnOnce() -> T) -> Option<T> {
    let log = |payload: Box<_>| tracing::error!("an HTTP task {}", Cause::panic(&*payload));
    catch_unwind(AssertUnwindSafe(run)).map_err(log).ok()
}
