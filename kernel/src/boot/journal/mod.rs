//! Records a kernel's events and hands them to its listeners, in one order.

pub(crate) mod log;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::boot::CANCEL_GRACE;
use crate::boot::lock;
use crate::event::{Event, EventKind};
use crate::health::Health;

/// How many of the events that can repeat without end are kept.
const RECURRING_KEPT: usize = 1024;

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Journal {
    began: OnceLock<Instant>,
    caught_up: Notify,
    pub(crate) health: watch::Sender<Health>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// The steps of the boot and the shutdown, whose number the plan bounds.
    steps: Vec<Event>,
    /// Each with the number of steps before it.
    recurring: VecDeque<(usize, Event)>,
    undelivered: VecDeque<Event>,
    delivering: bool,
    /// Someone waits for `caught_up`.
    awaited: bool,
    listeners: Option<Arc<[Listener]>>,
}

impl Journal {
    pub(crate) fn new() -> Self {
        let health = watch::Sender::new(Health::new());
        Self { began: OnceLock::new(), caught_up: Notify::new(), health, entries: Mutex::default() }
    }

    /// Starts the clock.
    pub(crate) fn open(&self, listeners: Vec<Listener>) {
        lock(&self.entries).listeners = (!listeners.is_empty()).then(|| listeners.into());
        self.began.get_or_init(Instant::now);
    }

    /// A listener often holds a `Handle`, which would keep this journal alive for good.
    pub(crate) fn release_listeners(&self) {
        let _dropped_outside_the_lock = lock(&self.entries).listeners.take();
    }

    /// Waits for another thread to deliver what has been recorded, unless a listener is stuck.
    pub(crate) async fn delivered(&self) {
        let caught_up = self.caught_up.notified();
        let behind = {
            let mut entries = lock(&self.entries);
            entries.awaited = entries.delivering;
            entries.awaited
        };
        if behind {
            let _ = timeout(CANCEL_GRACE, caught_up).await;
        }
    }

    /// Whoever finds nobody delivering delivers for all. Listeners thus see one order, hold no
    /// lock, and may cause events themselves.
    pub(crate) fn record(&self, kind: EventKind) {
        let Some(began) = self.began.get() else { return };
        let mut entries = lock(&self.entries);
        let event = Event { at: began.elapsed(), kind };
        entries.undelivered.push_back(event.clone());
        let forgotten = entries.keep(event);
        if !std::mem::replace(&mut entries.delivering, true) {
            while let Some(event) = entries.undelivered.pop_front() {
                let listeners = entries.listeners.clone();
                drop(entries);
                self.deliver(&event, listeners.as_deref().unwrap_or_default());
                drop((event, listeners));
                entries = lock(&self.entries);
            }
            entries.delivering = false;
        }
        let wake = !entries.delivering && std::mem::take(&mut entries.awaited);
        drop(entries);
        if wake {
            self.caught_up.notify_waiters();
        }
        // It may hold a user's error, whose destructor must not run under the lock.
        drop(forgotten);
    }

    fn deliver(&self, event: &Event, listeners: &[Listener]) {
        // Waking nobody costs as much as the rest of an event.
        self.health
            .send_if_modified(|health| health.observe(event) && self.health.receiver_count() > 0);
        self::log::event(event);
        for listener in listeners {
            // The panic hook has printed it, and a broken listener must not stop a shutdown.
            let _ = catch_unwind(AssertUnwindSafe(|| listener(event)));
        }
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        let entries = lock(&self.entries);
        let mut events = Vec::with_capacity(entries.steps.len() + entries.recurring.len());
        let mut copied = 0;
        for (steps_before, event) in &entries.recurring {
            events.extend_from_slice(&entries.steps[copied..*steps_before]);
            events.push(event.clone());
            copied = *steps_before;
        }
        events.extend_from_slice(&entries.steps[copied..]);
        events
    }
}

impl Entries {
    /// Returns the event that made room for this one.
    fn keep(&mut self, event: Event) -> Option<Event> {
        let recurring = match &event.kind {
            EventKind::HookSlow { .. }
            | EventKind::ConfigWarning { .. }
            | EventKind::TaskRestarting { .. }
            | EventKind::TaskBlocked { .. }
            | EventKind::CheckChanged { .. }
            | EventKind::Reloaded { .. }
            | EventKind::ReloadFailed { .. }
            | EventKind::Degraded { .. } => true,
            EventKind::Failed { failure, fatal } => !fatal && failure.task.is_some(),
            _ => false,
        };
        if !recurring {
            self.steps.push(event);
            return None;
        }
        self.recurring.push_back((self.steps.len(), event));
        let full = self.recurring.len() > RECURRING_KEPT;
        full.then(|| self.recurring.pop_front()).flatten().map(|(_, event)| event)
    }
}
