//! The threads on which users' destructors, listeners and loggers run, since any of them may block.
//!
//! tokio's blocking pool would not do. It may be full, it panics if it cannot start a thread, and a
//! job that is stuck there holds up a paused clock and the end of the runtime.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tokio::runtime::{self, RuntimeFlavor};
use tokio::sync::oneshot;

/// Threads beyond this many end when they have been idle for `IDLE_TIMEOUT`.
const IDLE_KEPT: usize = 2;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    /// Each has a thread that is about to take it.
    jobs: VecDeque<Job>,
    /// The threads that wait, beyond those.
    idle: usize,
    /// Values to drop, for which nobody waits. One job takes them all.
    discarded: Vec<Job>,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { jobs: VecDeque::new(), idle: 0, discarded: Vec::new() });
static ARRIVED: Condvar = Condvar::new();

fn lock() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `job` on an idle thread, or else on a new one. Gives it back if no thread can be had.
pub(crate) fn try_run<J: FnOnce() + Send + 'static>(job: J) -> Result<(), J> {
    let mut pool = lock();
    match pool.idle.checked_sub(1) {
        Some(idle) => pool.idle = idle,
        None if std::thread::Builder::new().name("kernel-pool".into()).spawn(work).is_ok() => {}
        None => return Err(job),
    }
    pool.jobs.push_back(Box::new(job));
    drop(pool);
    ARRIVED.notify_one();
    Ok(())
}

fn work() {
    let mut pool = lock();
    loop {
        let waited = ARRIVED.wait_timeout_while(pool, IDLE_TIMEOUT, |pool| pool.jobs.is_empty());
        pool = waited.unwrap_or_else(PoisonError::into_inner).0;
        if let Some(job) = pool.jobs.pop_front() {
            drop(pool);
            run_here(job);
            pool = lock();
            pool.idle += 1;
        } else if pool.idle > IDLE_KEPT {
            pool.idle -= 1;
            return;
        }
    }
}

/// The panic hook has reported a panic. Dropping its payload could panic again, and then abort.
fn run_here(job: impl FnOnce()) {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(std::mem::forget);
}

/// Drops `value` on another thread, or here if none can be had.
pub(crate) fn discard(value: impl Send + 'static) {
    let runtime = runtime::Handle::try_current();
    let mut pool = lock();
    pool.discarded.push(Box::new(move || {
        let _for_code_that_spawns = runtime.as_ref().map(runtime::Handle::enter);
        drop(value);
    }));
    if pool.discarded.len() == 1 {
        drop(pool);
        let drop_all = || {
            let all = std::mem::take(&mut lock().discarded);
            all.into_iter().for_each(run_here);
        };
        try_run(drop_all).unwrap_or_else(run_here);
    }
}

/// Begins `work` on another thread, or does it here if none can be had. The future gives `None` if
/// it panicked. A paused clock waits for it, until `limit` has passed in real time.
pub(crate) fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    limit: Duration,
    work: W,
) -> impl Future<Output = Option<T>> + use<T, W> {
    let (sender, result) = oneshot::channel();
    let started = try_run(move || drop(sender.send(work()))).map_err(run_here).is_ok();
    let (hold, released) = mpsc::channel::<()>();
    // Only such a runtime can be paused, and its clock stands still for work on the blocking pool.
    let runtime = runtime::Handle::current();
    if started && runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
        run_here(|| drop(runtime.spawn_blocking(move || released.recv_timeout(limit))));
    }
    async move {
        let _hold = hold;
        result.await.ok()
    }
}
