//! A thread that calls one listener, or the logger, so that neither can hold up the kernel.
//!
//! A sender waits for its job, which keeps a prompt listener in step with the kernel. But it waits
//! only while the courier has credit, so a slow or stuck one just falls behind.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::boot::lock;
use crate::unwind::shielded;

/// Past this many jobs, the oldest make room.
const QUEUE_LIMIT: usize = 16_384;
/// The longest that senders wait at a stretch.
const FULL_CREDIT: Duration = Duration::from_millis(100);
/// In the long run they wait for one part in this many of the time.
const REFILL_RATIO: u32 = 10;

thread_local! {
    /// A listener that causes an event would otherwise wait for itself.
    static IS_COURIER: Cell<bool> = const { Cell::new(false) };
}

pub(super) type Job = Box<dyn FnOnce() + Send>;

/// Counts the jobs sent to one courier, from 1.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Ticket(u64);

#[derive(Clone)]
pub(super) struct Courier(Arc<Shared>);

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
    /// The thread ends when it has nothing to do.
    dismissed: bool,
    /// A sender gave up, and nobody waits again until the queue has emptied.
    behind: bool,
    credit: Duration,
    refilled: Instant,
}

impl Courier {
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
            let thread = std::thread::Builder::new().name("kernel-events".into());
            // Without a thread the jobs stay queued, and the next send tries again.
            queue.has_thread = thread.spawn(move || shared.work()).is_ok();
        }
        drop(queue);
        self.0.arrived.notify_one();
        (ticket, displaced.map(|(_, job)| job))
    }

    /// Waits for a job for as long as the credit lasts.
    pub(super) fn wait_briefly(&self, ticket: Ticket) {
        let mut queue = lock(&self.0.queue);
        if queue.behind || queue.done >= ticket || IS_COURIER.get() {
            return;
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
        let (ticket, patience) = (queue.sent, until.saturating_duration_since(Instant::now()));
        drop(self.0.wait(queue, ticket, patience));
    }

    /// Lets the thread end. A later job starts another.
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
        patience: Duration,
    ) -> MutexGuard<'a, Queue> {
        let waited = self.progressed.wait_timeout_while(queue, patience, |q| q.done < ticket);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn work(&self) {
        IS_COURIER.set(true);
        let mut queue = lock(&self.queue);
        loop {
            if let Some((ticket, job)) = queue.jobs.pop_front() {
                drop(queue);
                // The panic hook has printed it.
                shielded(job);
                queue = lock(&self.queue);
                queue.done = ticket;
                self.progressed.notify_all();
            } else if queue.dismissed {
                (queue.has_thread, queue.behind) = (false, false);
                return;
            } else {
                queue.behind = false;
                queue = self.arrived.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}
