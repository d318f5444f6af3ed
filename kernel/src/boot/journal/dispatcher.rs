//! Calls one listener, or the logger, on a thread of the pool, so that neither can hold up the kernel.
//!
//! A sender waits for its job, which keeps a prompt listener in step with the kernel. But it waits
//! only while the dispatcher has credit, so a slow or stuck one just falls behind.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::boot::lock;
use crate::unwind::{pool, shielded};

/// Past this many jobs, the oldest make room.
const QUEUE_LIMIT: usize = 16_384;
/// The longest that senders wait at a stretch.
const FULL_CREDIT: Duration = Duration::from_millis(100);
/// In the long run they wait for one part in this many of the time.
const REFILL_RATIO: u32 = 10;

thread_local! {
    /// A listener that causes an event would otherwise wait for itself.
    static IS_DISPATCHER: Cell<bool> = const { Cell::new(false) };
}

pub(super) type Job = Box<dyn FnOnce() + Send>;

/// Counts the jobs sent to one dispatcher, from 1.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Ticket(u64);

#[derive(Clone)]
pub(super) struct Dispatcher(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    arrived: Condvar,
    progressed: Condvar,
}

struct Queue {
    jobs: VecDeque<(Ticket, Job)>,
    sent: Ticket,
    done: Ticket,
    has_thread: bool,
    /// The thread goes back to the pool when it has nothing to do.
    dismissed: bool,
    /// A sender gave up, and nobody waits again until the queue has emptied.
    behind: bool,
    credit: Duration,
    refilled: Instant,
}

impl Dispatcher {
    pub(super) fn new() -> Self {
        let queue = Queue {
            jobs: VecDeque::new(),
            sent: Ticket::default(),
            done: Ticket::default(),
            has_thread: false,
            dismissed: false,
            behind: false,
            credit: FULL_CREDIT,
            refilled: Instant::now(),
        };
        let (arrived, progressed) = (Condvar::new(), Condvar::new());
        Self(Arc::new(Shared { queue: Mutex::new(queue), arrived, progressed }))
    }

    /// Also returns the job that made room for this one, to be dropped outside every lock.
    pub(super) fn send(&self, job: Job) -> (Ticket, Option<Job>) {
        let mut queue = lock(&self.0.queue);
        queue.sent.0 += 1;
        let ticket = queue.sent;
        queue.jobs.push_back((ticket, job));
        let displaced = (queue.jobs.len() > QUEUE_LIMIT).then(|| queue.jobs.pop_front()).flatten();
        if !queue.has_thread {
            let shared = self.0.clone();
            queue.has_thread = pool::try_run(move || shared.work(true)).is_ok();
        }
        drop(queue);
        self.0.arrived.notify_one();
        (ticket, displaced.map(|(_, job)| job))
    }

    /// Waits for a job for as long as the credit lasts.
    pub(super) fn wait_briefly(&self, ticket: Ticket) {
        let mut queue = lock(&self.0.queue);
        if queue.behind || queue.done >= ticket || IS_DISPATCHER.get() {
            return;
        }
        if !std::mem::replace(&mut queue.has_thread, true) {
            // No thread could be had, and that is when the log matters most.
            drop(queue);
            return self.0.work(false);
        }
        let began = Instant::now();
        queue.credit = FULL_CREDIT.min(queue.credit + (began - queue.refilled) / REFILL_RATIO);
        queue.refilled = began;
        let credit = queue.credit;
        let mut queue = self.0.wait(queue, ticket, credit);
        queue.credit = queue.credit.saturating_sub(began.elapsed());
        queue.behind |= queue.done < ticket;
    }

    pub(super) fn is_idle(&self) -> bool {
        let queue = lock(&self.0.queue);
        queue.done == queue.sent
    }

    /// Waits for every job sent so far.
    pub(super) fn flush(&self, until: Instant) {
        let queue = lock(&self.0.queue);
        let (ticket, limit) = (queue.sent, until.saturating_duration_since(Instant::now()));
        drop(self.0.wait(queue, ticket, limit));
    }

    /// Lets the thread go. A later job takes another.
    pub(super) fn dismiss(&self) {
        lock(&self.0.queue).dismissed = true;
        self.0.arrived.notify_one();
    }
}

impl Shared {
    fn wait<'a>(
        &self,
        queue: MutexGuard<'a, Queue>,
        ticket: Ticket,
        limit: Duration,
    ) -> MutexGuard<'a, Queue> {
        let waited = self.progressed.wait_timeout_while(queue, limit, |q| q.done < ticket);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Runs the jobs, and if `stays` waits for more until it is dismissed.
    fn work(&self, stays: bool) {
        IS_DISPATCHER.set(true);
        let mut queue = lock(&self.queue);
        loop {
            if let Some((ticket, job)) = queue.jobs.pop_front() {
                drop(queue);
                // The panic hook has printed it.
                shielded(job);
                queue = lock(&self.queue);
                queue.done = ticket;
                self.progressed.notify_all();
            } else if queue.dismissed || !stays {
                (queue.has_thread, queue.behind) = (false, false);
                return IS_DISPATCHER.set(false);
            } else {
                queue.behind = false;
                queue = self.arrived.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}
