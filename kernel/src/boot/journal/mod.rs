//! Records a kernel's events, and hands them to the log and the listeners in one order.

mod dispatcher;
mod history;
mod log;
mod repeats;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::runtime;
use tokio::time::{Instant, timeout};
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level, Span};

use self::dispatcher::{Dispatcher, Job};
use self::history::History;
use self::log::Log;
#[cfg(feature = "service")]
pub(crate) use self::log::is_subsystem_span;
pub(crate) use self::log::{subsystem_span, task_span};
use crate::boot::lock;
use crate::event::{Event, EventKind};
use crate::unwind::pool;

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Journal {
    opened: OnceLock<Opened>,
    /// Held while an event is recorded, which gives everyone the same order.
    listeners: Mutex<Vec<(Listener, Dispatcher)>>,
    history: Mutex<History>,
    dropped: AtomicU64,
}

struct Opened {
    began: Instant,
    runtime: runtime::Handle,
    logger: Dispatcher,
    log: Arc<Log>,
    /// The logger's and each listener's.
    dispatchers: Vec<Dispatcher>,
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

    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let _runtime = self.runtime.enter();
        if self.dispatch.is::<NoSubscriber>() {
            // Setting any dispatcher would end tracing's forwarding to the `log` crate.
            return work();
        }
        tracing::dispatcher::with_default(&self.dispatch, || self.span.in_scope(work))
    }
}

/// An event on its way to the dispatchers.
struct Delivery {
    /// `None` only during the drop.
    event: Option<Event>,
    surroundings: Surroundings,
}

impl Delivery {
    fn job(self: &Arc<Self>, receive: impl FnOnce(&Event) + Send + 'static) -> Job {
        let delivery = self.clone();
        Box::new(move || {
            if let Some(event) = &delivery.event {
                delivery.surroundings.enter(|| receive(event));
            }
        })
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(Event::discard);
    }
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            opened: OnceLock::new(),
            listeners: Mutex::default(),
            history: Mutex::default(),
            dropped: AtomicU64::new(0),
        }
    }

    /// Starts the clock, at the time that has been `spent` on the boot already.
    pub(crate) fn open(&self, listeners: Vec<Listener>, spent: Duration) {
        let listeners: Vec<_> =
            listeners.into_iter().map(|each| (each, Dispatcher::new())).collect();
        let logger = Dispatcher::new();
        let dispatchers = listeners.iter().map(|(_, dispatcher)| dispatcher).chain([&logger]);
        let dispatchers = dispatchers.cloned().collect();
        *lock(&self.listeners) = listeners;
        let runtime = runtime::Handle::current();
        let began = Instant::now().checked_sub(spent).unwrap_or_else(Instant::now);
        self.opened.get_or_init(|| Opened {
            began,
            runtime,
            logger,
            log: Arc::default(),
            dispatchers,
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
        for (listener, dispatcher) in listeners {
            let (_, displaced) = dispatcher.send(Box::new(move || drop(listener)));
            self.count_dropped(displaced);
        }
        self.dispatchers().iter().for_each(Dispatcher::dismiss);
    }

    fn dispatchers(&self) -> &[Dispatcher] {
        self.opened.get().map_or(&[], |opened| &opened.dispatchers)
    }

    /// Waits no longer than `limit` for the log and the listeners to catch up.
    pub(crate) async fn delivered(&self, limit: Duration) {
        let behind: Vec<_> = self.dispatchers().iter().filter(|c| !c.is_idle()).cloned().collect();
        if !behind.is_empty() {
            let until = std::time::Instant::now() + limit;
            let flush = move || behind.iter().for_each(|dispatcher| dispatcher.flush(until));
            let _ = timeout(limit, pool::run(limit, flush)).await;
        }
    }

    pub(crate) fn record(&self, kind: EventKind, key: Option<Arc<str>>) {
        let Some(opened) = self.opened.get() else { return };
        let is_logged = log::is_wanted(log::level(&kind, key.is_some()));

        let is_heard = is_logged || opened.dispatchers.len() > 1;
        let surroundings = is_heard.then(|| Surroundings::capture(&opened.runtime));

        let listeners = lock(&self.listeners);
        let event = Event { at: opened.began.elapsed(), kind, key };
        let delivery = surroundings
            .map(|surroundings| Arc::new(Delivery { event: Some(event.clone()), surroundings }));
        let forgotten = lock(&self.history).keep(event);
        let mut sent = Vec::new();
        if let Some(delivery) = &delivery {
            if is_logged {
                let log = opened.log.clone();
                let job = delivery.job(move |event| log.write(event));
                sent.push((opened.logger.clone(), opened.logger.send(job)));
            }
            for (listener, dispatcher) in listeners.iter() {
                let listener = listener.clone();
                sent.push((
                    dispatcher.clone(),
                    dispatcher.send(delivery.job(move |e| listener(e))),
                ));
            }
        }
        drop(listeners);

        forgotten.into_iter().for_each(Event::discard);
        for (dispatcher, (ticket, displaced)) in sent {
            self.count_dropped(displaced);
            dispatcher.wait_briefly(ticket);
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
