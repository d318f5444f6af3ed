//! The threads on which users' destructors, listeners and loggers run, since any of them may block.
//!
//! tokio's blocking pool would not do. It may be full, it panics if it cannot start a thread, and a
//! job that is stuck there holds up a paused clock and the end of the runtime.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use tokio::runtime;
use tokio::sync::oneshot;

/// Threads beyond this many end when they have been idle for `IDLE_TIMEOUT`.
const IDLE_KEPT: usize = 2;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Beyond this many threads, it grows by one each `GROWTH_PAUSE` while jobs are waiting. So jobs that
/// block delay others only briefly, and a burst of quick ones does not get a thread each.
const PROMPT_THREADS: usize = 8;
const GROWTH_PAUSE: Duration = Duration::from_millis(1);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
    /// A new thread has yet to look for a job.
    growing: bool,
    /// Values to drop, for which nobody waits. One job takes them all.
    discarded: Vec<Job>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    jobs: VecDeque::new(),
    threads: 0,
    idle: 0,
    growing: false,
    discarded: Vec::new(),
});
static ARRIVED: Condvar = Condvar::new();

fn lock() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `job` on an idle thread, or else on a new one. Gives it back if no thread can be had.
pub(crate) fn try_run<J: FnOnce() + Send + 'static>(job: J) -> Result<(), J> {
    let mut pool = lock();
    if pool.idle <= pool.jobs.len() && !pool.grow() {
        return Err(job);
    }
    pool.jobs.push_back(Box::new(job));
    drop(pool);
    ARRIVED.notify_one();
    Ok(())
}

impl Pool {
    /// Returns whether a new thread is on its way.
    fn grow(&mut self) -> bool {
        if !self.growing {
            let pause = if self.threads < PROMPT_THREADS { Duration::ZERO } else { GROWTH_PAUSE };
            let thread = std::thread::Builder::new().name("kernel-pool".into());
            self.growing = thread.spawn(move || work(pause)).is_ok();
            self.threads += usize::from(self.growing);
        }
        self.growing
    }
}

fn work(pause: Duration) {
    std::thread::sleep(pause);
    let mut pool = lock();
    pool.growing = false;
    loop {
        pool.idle += 1;
        let waited = ARRIVED.wait_timeout_while(pool, IDLE_TIMEOUT, |pool| pool.jobs.is_empty());
        pool = waited.unwrap_or_else(PoisonError::into_inner).0;
        pool.idle -= 1;
        if let Some(job) = pool.jobs.pop_front() {
            if pool.idle < pool.jobs.len() {
                pool.grow();
            }
            drop(pool);
            run_here(job);
            pool = lock();
        } else if pool.idle >= IDLE_KEPT {
            pool.threads -= 1;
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
    if started && clock_is_paused() {
        // It stands still for work on tokio's blocking pool.
        run_here(|| drop(tokio::task::spawn_blocking(move || released.recv_timeout(limit))));
    }
    async move {
        let _hold = hold;
        result.await.ok()
    }
}

/// tokio's clock is the real one, unless a test has paused it.
fn clock_is_paused() -> bool {
    let (before, tokios) = (Instant::now(), tokio::time::Instant::now().into_std());
    !(before..=Instant::now()).contains(&tokios)
}
