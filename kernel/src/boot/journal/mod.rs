//! Records a kernel's events, and hands them to health, the log and the listeners in one order.
//!
//! Health is up to date when `record` returns. The log and each listener have a thread of their own.

mod courier;
mod history;
mod log;
mod repeats;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::runtime;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use tracing::{Dispatch, Level, Span};

use self::courier::{Courier, Job};
use self::history::History;
use self::log::Log;
#[cfg(feature = "service")]
pub(crate) use self::log::is_subsystem_span;
pub(crate) use self::log::{fall_back_to, subsystem_span, task_span};
use crate::boot::lock;
use crate::event::{Event, EventKind};
use crate::health::Health;

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Journal {
    opened: OnceLock<Opened>,
    pub(crate) health: watch::Sender<Health>,
    /// Held while an event is recorded, which gives everyone the same order.
    listeners: Mutex<Vec<(Listener, Courier)>>,
    history: Mutex<History>,
    dropped: AtomicU64,
}

struct Opened {
    began: Instant,
    runtime: runtime::Handle,
    logger: Courier,
    log: Arc<Log>,
    /// The logger's and each listener's.
    couriers: Vec<Courier>,
}

/// The subscriber, span and runtime around some code, for a thread that works on its behalf.
pub(crate) struct Surroundings {
    dispatch: Dispatch,
    span: Span,
    runtime: runtime::Handle,
}

impl Surroundings {
    pub(crate) fn capture(runtime: &runtime::Handle) -> Self {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        Self { dispatch, span: Span::current(), runtime: runtime.clone() }
    }

    pub(crate) fn enter(&self, work: impl FnOnce()) {
        let _runtime = self.runtime.enter();
        if log::is_absent(&self.dispatch) {
            // Setting any dispatcher would end tracing's forwarding to the `log` crate.
            return work();
        }
        tracing::dispatcher::with_default(&self.dispatch, || self.span.in_scope(work));
    }
}

/// An event on its way to the couriers.
struct Parcel {
    /// `None` only during the drop.
    event: Option<Event>,
    surroundings: Surroundings,
}

impl Parcel {
    fn job(self: &Arc<Self>, receive: impl FnOnce(&Event) + Send + 'static) -> Job {
        let parcel = self.clone();
        Box::new(move || {
            if let Some(event) = &parcel.event {
                parcel.surroundings.enter(|| receive(event));
            }
        })
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(Event::discard);
    }
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            opened: OnceLock::new(),
            health: watch::Sender::new(Health::new()),
            listeners: Mutex::default(),
            history: Mutex::default(),
            dropped: AtomicU64::new(0),
        }
    }

    /// Starts the clock, at the time that has been `spent` on the boot already.
    pub(crate) fn open(&self, listeners: Vec<Listener>, spent: Duration) {
        let listeners: Vec<_> = listeners.into_iter().map(|each| (each, Courier::new())).collect();
        let logger = Courier::new();
        let couriers = listeners.iter().map(|(_, courier)| courier).chain([&logger]);
        let couriers = couriers.cloned().collect();
        *lock(&self.listeners) = listeners;
        let runtime = runtime::Handle::current();
        let began = Instant::now().checked_sub(spent).unwrap_or_else(Instant::now);
        self.opened.get_or_init(|| Opened {
            began,
            runtime,
            logger,
            log: Arc::default(),
            couriers,
        });
    }

    /// From here until the shutdown, hooks belong to restarts, and only the latest are kept.
    pub(crate) fn boot_ended(&self) {
        lock(&self.history).steady = true;
    }

    #[cfg(feature = "testing")]
    pub(crate) fn keep_everything(&self) {
        lock(&self.history).keeps_everything = true;
    }

    /// Lets the threads end and the listeners go. A listener often holds a `Handle`, which would
    /// keep this journal alive for good.
    pub(crate) fn close(&self) {
        let listeners = std::mem::take(&mut *lock(&self.listeners));
        for (listener, courier) in listeners {
            let (_, displaced) = courier.send(Box::new(move || drop(listener)));
            self.count_dropped(displaced);
        }
        self.couriers().iter().for_each(Courier::dismiss);
    }

    fn couriers(&self) -> &[Courier] {
        self.opened.get().map_or(&[], |opened| &opened.couriers)
    }

    /// Waits no longer than `patience` for the log and the listeners to catch up.
    pub(crate) async fn delivered(&self, patience: Duration) {
        let behind: Vec<_> = self.couriers().iter().filter(|c| !c.is_idle()).cloned().collect();
        if !behind.is_empty() {
            // On the blocking pool, because a paused clock does not skip ahead of work there.
            let until = std::time::Instant::now() + patience;
            let flush = move || behind.iter().for_each(|courier| courier.flush(until));
            let _ = timeout(patience, spawn_blocking(flush)).await;
        }
    }

    pub(crate) fn record(&self, kind: EventKind) {
        let Some(opened) = self.opened.get() else { return };
        let is_logged = log::is_wanted(log::level(&kind));

        let listeners = lock(&self.listeners);
        let event = Event { at: opened.began.elapsed(), kind };
        // Waking nobody costs as much as the rest of an event.
        self.health
            .send_if_modified(|health| health.observe(&event) && self.health.receiver_count() > 0);
        let parcel = (is_logged || !listeners.is_empty()).then(|| {
            let surroundings = Surroundings::capture(&opened.runtime);
            Arc::new(Parcel { event: Some(event.clone()), surroundings })
        });
        let forgotten = lock(&self.history).keep(event);
        let mut sent = Vec::new();
        if let Some(parcel) = &parcel {
            if is_logged {
                let log = opened.log.clone();
                let job = parcel.job(move |event| log.write(event));
                sent.push((opened.logger.clone(), opened.logger.send(job)));
            }
            for (listener, courier) in listeners.iter() {
                let listener = listener.clone();
                sent.push((courier.clone(), courier.send(parcel.job(move |e| listener(e)))));
            }
        }
        drop(listeners);

        forgotten.into_iter().for_each(Event::discard);
        for (courier, (ticket, displaced)) in sent {
            self.count_dropped(displaced);
            courier.wait_briefly(ticket);
        }
    }

    /// Logs a warning or an error that is not an event.
    pub(crate) fn log(&self, level: Level, line: String) {
        if log::is_wanted(level) {
            self.log_with(move || log::line(level, &line));
        }
    }

    /// Runs a logging macro on the logger's thread.
    pub(crate) fn log_with(&self, write: impl FnOnce() + Send + 'static) {
        let Some(opened) = self.opened.get() else { return };
        let surroundings = Surroundings::capture(&opened.runtime);
        let (ticket, displaced) = opened.logger.send(Box::new(move || surroundings.enter(write)));
        self.count_dropped(displaced);
        opened.logger.wait_briefly(ticket);
    }

    fn count_dropped(&self, displaced: Option<Job>) {
        if displaced.is_some() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        lock(&self.history).events()
    }
}
