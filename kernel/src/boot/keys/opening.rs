//! One opening of a key: its graph, from the first constructor until nothing of it is left.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::anyhow;
use kernel_core::Plan;
use kernel_core::machine::{Input, Reserve};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::boot::engine::Driver;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::inbox::{Inbox, Message, SharedFailure};
use crate::boot::state::settings::after;
use crate::context::{Bindings, Slots, Value};
use crate::error::{Cause, Failure, Stage, human};
use crate::event::EventKind;

/// What others hold of an opening.
#[derive(Default)]
pub(super) struct Opening {
    pub(super) inbox: Arc<Inbox>,
    pub(super) closing: SetOnce<()>,
    /// With the first failure since it was told to close.
    pub(super) closed: SetOnce<Option<Failure>>,
}

impl Opening {
    pub(super) fn send(&self, input: Input<SharedFailure>) {
        let _unless_ended = self.inbox.send(Message::Input(input));
    }
}

/// Holds that whose drop tells the table that an opening is over. The opening's task and its leases
/// share it, so the key cannot open again while any of them is left.
pub(super) type End = Arc<OnceLock<Box<dyn Send + Sync>>>;

/// What the leases on an open key share.
pub(super) struct Opened {
    pub(super) opening: Arc<Opening>,
    pub(super) text: Arc<str>,
    pub(super) plan: Arc<Plan>,
    pub(super) slots: Arc<Slots>,
    pub(super) outer: Bindings,
    /// By plan index. A lease lends them, so they cannot go while one is left.
    pub(super) values: Box<[Option<Value>]>,
    began: Instant,
    /// When a lease last ended, in nanoseconds since then.
    used: AtomicU64,
    /// Last, so that it is dropped after the values.
    _end: End,
}

impl Opened {
    fn note_use(&self) {
        let nanos = self.began.elapsed().as_nanos().try_into().unwrap_or(u64::MAX);
        self.used.store(nanos, Ordering::Relaxed);
    }

    pub(super) fn last_used(&self) -> Instant {
        self.began + Duration::from_nanos(self.used.load(Ordering::Relaxed))
    }
}

/// All the leases on one key that were taken at one place. Its `Arc` counts them.
pub(super) struct Site {
    pub(super) opened: Arc<Opened>,
    pub(super) location: &'static Location<'static>,
}

/// A lease without its type.
#[derive(Clone)]
pub(super) struct Held(pub(super) Arc<Site>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.opened.note_use();
    }
}

/// What an opening tells its table.
pub(super) trait Report: Send + Sync {
    fn opened(&self, opened: Opened);

    /// It has begun to shut down, after `failure` if that was not asked for. Returns its leases.
    fn closing(&self, failure: Option<Failure>) -> Vec<Arc<Site>>;

    fn stuck(&self, failure: Failure);
}

/// Takes a key's graph through the same steps as a kernel's, with the leases in place of a drain.
/// Returns the first failure since it was told to close.
pub(super) async fn run(
    graph: Arc<Graph>,
    opening: &Arc<Opening>,
    end: &End,
    table: &impl Report,
) -> Option<Failure> {
    let key = graph.key.as_ref().expect("an opening runs the graph of a key");
    let set = key.kernel.name(key.set);
    let mut driver = Driver::new(graph.clone());
    // A key may open during the kernel's drain, but one that retries would hold up whoever waits.
    let is_open = tokio::select! {
        biased;
        is_open = driver.boot() => is_open,
        _ = key.kernel.handle.shutdown_requested() => driver.boot_without_retries().await,
    };
    if is_open {
        table.opened(Opened {
            opening: opening.clone(),
            text: key.text.clone(),
            plan: graph.plan.clone(),
            slots: graph.slots.clone(),
            outer: key.outer.clone(),
            values: (0..graph.plan.nodes().len()).map(|index| graph.slots.get(index)).collect(),
            began: Instant::now(),
            used: AtomicU64::new(0),
            _end: end.clone(),
        });
        graph.emit(EventKind::KeyOpened { subsystem: set });
        driver.serve().await;
    }
    // Boxed, so that a key that is open does not pay for what only its close needs.
    Box::pin(close(&graph, driver, opening, end, table)).await
}

async fn close(
    graph: &Arc<Graph>,
    mut driver: Driver,
    opening: &Opening,
    end: &End,
    table: &impl Report,
) -> Option<Failure> {
    let key = graph.key.as_ref().expect("an opening runs the graph of a key");
    let set = key.kernel.name(key.set);
    let take_failures = || std::mem::take(&mut *lock(&key.failures)).into_iter();
    // What failed before it began to wind up stays in the key, even if a close was on its way.
    let cause = take_failures().next();
    let leases = table.closing(cause.clone());
    let outlasted = driver.alongside(wait_for_leases(graph, set, leases)).await;
    outlasted.iter().for_each(|failure| graph.report(failure.clone(), true));
    driver.stop_all().await;

    let failure = take_failures().find(spoils_a_close);
    graph.emit(EventKind::KeyClosed { subsystem: set, failure: cause.or(failure.clone()) });
    graph.root.cancel();
    // A task that has said its last word may still be on its way out, on another thread.
    let until = graph.fit(graph.grace(), |reserve| reserve.cutoff);
    if !graph.root.is_idle() && timeout_at(until, graph.root.drained()).await.is_err() {
        let cause = Cause::error(anyhow!("its last generation has not ended"));
        let stuck = Some(graph.root.tree().to_string().into());
        table.stuck(graph.own(Failure { stuck, ..Failure::new(set, Stage::Start, cause) }));
        let _ = opening.closed.set(failure.clone());
        graph.root.drained().await;
    }
    if let Some(outlasted) = outlasted.filter(|_| Arc::strong_count(end) > 1) {
        table.stuck(graph.own(outlasted));
        let _ = opening.closed.set(failure.clone());
    }
    failure
}

/// A constructor that returns an error as it is cancelled has ended, which is all that a close asks.
fn spoils_a_close(failure: &Failure) -> bool {
    failure.stage != Stage::Start
        || failure.stuck.is_some()
        || matches!(failure.cause, Cause::Timeout(_))
}

/// Returns the failure that names the leases which outlast the wait.
async fn wait_for_leases(
    graph: &Graph,
    set: &'static str,
    mut sites: Vec<Arc<Site>>,
) -> Option<Failure> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(20);
    let began = Instant::now();
    let mut deadline = after(began, graph.settings.lease_timeout());
    loop {
        // Each time, since the kernel may have begun to shut down.
        deadline = graph.fit(deadline, Reserve::pause_end);
        // An `Arc` has no way to tell when it becomes unique, and a lease costs no more than one.
        sites.retain(|site| Arc::strong_count(site) > 1);
        let now = Instant::now();
        if sites.is_empty() {
            return None;
        } else if now >= deadline {
            break;
        }
        let pause = ((now - began) / 4).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        sleep_until(deadline.min(now + pause)).await;
    }
    let holders =
        sites.iter().map(|site| format!("{} from {}", Arc::strong_count(site) - 1, site.location));
    let (holders, waited) = (holders.collect::<Vec<_>>().join(", "), human(deadline - began));
    let cause = Cause::error(anyhow!("leases were still held after {waited}: {holders}"));
    Some(Failure::new(set, Stage::Stop, cause))
}
