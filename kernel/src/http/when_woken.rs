//! Keeps a connection's timers and signals off the path of its requests.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

struct Alarm {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

/// Polls `future` only after its own wake-ups, and not after every one of its task's.
pub(super) async fn when_woken<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let mut alarm: Option<Arc<Alarm>> = None;
    poll_fn(|cx| {
        let alarm = match &mut alarm {
            Some(alarm) if alarm.task.will_wake(cx.waker()) => alarm,
            other => {
                other.insert(Arc::new(Alarm { has_rung: true.into(), task: cx.waker().clone() }))
            }
        };
        if !alarm.has_rung.swap(false, Ordering::Acquire) {
            return Poll::Pending;
        }
        future.as_mut().poll(&mut Context::from_waker(&Waker::from(alarm.clone())))
    })
    .await
}
