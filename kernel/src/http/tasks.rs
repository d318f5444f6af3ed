//! The tasks of one server: forks of one scope, whose panics stay their own.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use kernel_scope::internal::problem;

use super::abandoned::{self, Abandoned};
use super::activity::Busy;
use crate::Context;
use crate::boot::HookEnv;
use crate::error::Cause;
use crate::event::{BLOCKING_POLL, EventKind};
use crate::scope::{Scope, Stopping};

pub(super) const TASK: &str = "http";

/// What is kept of a stop's time for the server's tasks to end in.
const CLOSING_MARGIN: Duration = Duration::from_millis(500);

/// What a server needs from whoever runs it.
pub(super) struct Host {
    /// `None` for the server of the probes, which runs until it is dropped.
    subsystem: Option<(HookEnv, Stopping)>,
    /// When the stop was first noticed, and how long after that connections may go on closing.
    stop: OnceLock<(tokio::time::Instant, Duration)>,
    longest_poll_micros: AtomicU64,
}

impl Host {
    pub(super) fn new(subsystem: Option<(HookEnv, Stopping)>) -> Arc<Self> {
        Arc::new(Self { subsystem, stop: OnceLock::new(), longest_poll_micros: AtomicU64::new(0) })
    }

    pub(super) fn stopping(&self) -> Option<&Stopping> {
        self.subsystem.as_ref().map(|(_, stopping)| stopping)
    }

    pub(super) async fn stop_requested(&self) {
        match self.stopping() {
            Some(stopping) => stopping.requested().await,
            None => std::future::pending().await,
        }
        self.time_left();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping().is_some_and(Stopping::is_requested)
    }

    /// The probes must answer even while a logger blocks.
    pub(super) fn may_log(&self) -> bool {
        self.subsystem.is_some()
    }

    /// In a stop, the time until just before its deadline.
    fn time_left(&self) -> Option<Duration> {
        let (env, _) = self.subsystem.as_ref().filter(|_| self.is_stopping())?;
        let (began, limit) = self.stop.get_or_init(|| {
            let time = env.time_to_drain();
            (tokio::time::Instant::now(), time - CLOSING_MARGIN.min(time / 10))
        });
        Some(limit.saturating_sub(began.elapsed()))
    }

    /// Whether a connection that owes nothing must close now, or else fail the stop.
    pub(super) fn is_out_of_time(&self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    pub(super) async fn out_of_time(&self) {
        self.stop_requested().await;
        tokio::time::sleep(self.time_left().unwrap_or_default()).await;
    }

    /// Reports each poll that held its thread for longer than any before it.
    fn polled(&self, took: Duration) {
        if took >= BLOCKING_POLL
            && let Some((env, _)) = &self.subsystem
        {
            let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
            if self.longest_poll_micros.fetch_max(micros, Ordering::Relaxed) < micros {
                let (subsystem, task) = (env.name(), TASK.into());
                env.emit(EventKind::TaskBlocked { subsystem, task, longest_poll: took });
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
            abandoned: None,
            host: self.host.clone(),
            _held: held,
        });
    }
}

pin_project_lite::pin_project! {
    /// Times each poll and logs a panic. Not an `async` block, which would hold hyper's large
    /// futures twice and copy them for each HTTP/2 request.
    struct Contained<F> {
        // `None` once it has ended.
        #[pin]
        task: Option<F>,
        abandoned: Option<Abandoned>,
        host: Arc<Host>,
        _held: Option<Busy>,
    }

    impl<F> PinnedDrop for Contained<F> {
        fn drop(this: Pin<&mut Self>) {
            // A cancelled handler's destructors run here.
            let mut this = this.project();
            contain(|| this.task.set(None));
            contain(|| drop((abandoned::take(), this.abandoned.take())));
        }
    }
}

impl<F: Future<Output = ()>> Future for Contained<F> {
    type Output = crate::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let began = Instant::now();
        if let Some(task) = this.task.as_mut().as_pin_mut() {
            if contain(|| task.poll(cx)) != Some(Poll::Pending) {
                contain(|| this.task.set(None));
            }
            if let Some(handler) = abandoned::take() {
                *this.abandoned = Some(handler);
            }
        }
        if let Some(handler) = this.abandoned
            && contain(|| handler.as_mut().poll(cx)) != Some(Poll::Pending)
        {
            contain(|| drop(this.abandoned.take()));
        }
        this.host.polled(began.elapsed());
        if this.task.is_none() && this.abandoned.is_none() {
            Poll::Ready(Ok(()))
        } else {
            Poll::Pending
        }
    }
}

pub(super) fn contain<T>(run: impl FnOnce() -> T) -> Option<T> {
    let log = |payload: Box<_>| problem!(ERROR, "an HTTP task {}", Cause::panic(&*payload));
    catch_unwind(AssertUnwindSafe(run)).map_err(log).ok()
}
