//! Decides from another thread whether the application's runtime still runs tasks.
//!
//! The watcher wakes a task there and waits for its answer. Every timer is the watcher's, so the
//! verdict does not depend on the runtime under test, nor on whether its clock is paused.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kernel_scope::internal::problem;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

/// The timeout is counted in this many waits. A process that was suspended, with its clock
/// running, thus loses one of them and not all.
const STEPS: u32 = 10;

#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Shared>);

#[derive(Default)]
struct Shared {
    question: Notify,
    answer: Notify,
    stalled: AtomicBool,
}

impl Progress {
    pub(super) fn is_stalled(&self) -> bool {
        self.0.stalled.load(Ordering::Relaxed)
    }

    /// Runs on the application's runtime, for ever.
    pub(super) async fn answer(&self) {
        loop {
            self.0.question.notified().await;
            let was_stalled = self.is_stalled();
            self.0.answer.notify_one();
            if was_stalled {
                problem!(WARN, "the runtime runs again, after a stall that failed the probes");
            }
        }
    }

    /// Runs on the watcher's runtime, for ever.
    pub(super) async fn watch(&self, limit: Duration) {
        let step = limit / STEPS;
        loop {
            self.0.question.notify_one();
            let mut answer = pin!(self.0.answer.notified());
            let mut missed = 0;
            while timeout(step, &mut answer).await.is_err() {
                missed = STEPS.min(missed + 1);
                self.0.stalled.store(missed == STEPS, Ordering::Relaxed);
            }
            self.0.stalled.store(false, Ordering::Relaxed);
            sleep(step).await;
        }
    }
}
