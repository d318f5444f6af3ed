//! Random trees of forks, errors, panics, timeouts and drops. Every scope that returns, at any
//! depth, is checked: nothing below it is alive, and it reports success only if nothing failed.
//!
//! A failure names its seed. `SCOPE_SEED=n` runs that tree alone.

use std::future::pending;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::bail;
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kernel::Result;
use kernel::scope::{AllSucceed, AwaitAll, Builder, FirstSuccess, Policy, Scope};
use tokio::task::yield_now;

use crate::rules::support::{OnDrop, quiet_panic};

const SEEDS: u64 = 1_500;
const DEPTH: u8 = 4;
const TICK: Duration = Duration::from_millis(1);

/// What all the trees of one test found.
#[derive(Default)]
struct Findings {
    violations: Mutex<Vec<String>>,
    /// Scopes that returned `Ok`, returned `Err`, panicked and were dropped.
    endings: [AtomicUsize; 4],
}

/// The tokens alive in one scope and below it.
struct Tally {
    alive: AtomicUsize,
    /// Failures of the scope's own children.
    failed: AtomicUsize,
    parent: Option<Arc<Tally>>,
    findings: Arc<Findings>,
    seed: u64,
}

impl Tally {
    fn new(parent: Option<Arc<Self>>, findings: Arc<Findings>, seed: u64) -> Arc<Self> {
        Arc::new(Self { alive: 0.into(), failed: 0.into(), parent, findings, seed })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |tally| tally.parent.as_deref())
    }

    fn token(self: &Arc<Self>) -> Token {
        self.chain().for_each(|tally| _ = tally.alive.fetch_add(1, SeqCst));
        Token(self.clone())
    }

    /// Not a panic, which a scope further up might rightly log and swallow.
    fn check(&self, holds: bool, otherwise: &str) {
        if !holds {
            self.findings
                .violations
                .lock()
                .unwrap()
                .push(format!("seed {}: {otherwise}", self.seed));
        }
    }
}

struct Token(Arc<Tally>);

impl Drop for Token {
    fn drop(&mut self) {
        self.0.chain().for_each(|tally| _ = tally.alive.fetch_sub(1, SeqCst));
    }
}

async fn dawdle(rng: &mut Rng) {
    for _ in 0..rng.u8(..4) {
        yield_now().await;
    }
}

/// What a child or a body does. It may hang only where something is sure to cancel it.
fn work(
    mut rng: Rng,
    depth: u8,
    tally: &Arc<Tally>,
    may_hang: bool,
) -> BoxFuture<'static, Result<()>> {
    let token = tally.token();
    Box::pin(async move {
        let tally = &token.0;
        dawdle(&mut rng).await;
        let result = match rng.u8(..20) {
            0 => fail(),
            1 => quiet_panic("child"),
            2 => {
                let _bomb = OnDrop(|| {
                    if !std::thread::panicking() {
                        quiet_panic("destructor")
                    }
                });
                Ok(dawdle(&mut rng).await)
            }
            3 | 4 if may_hang => pending().await,
            5..=7 if depth > 0 => {
                let mut nested = Box::pin(open(rng.fork(), depth - 1, tally, true));
                tokio::select! {
                    biased;
                    result = &mut nested => result,
                    () = dawdle(&mut rng) => Ok(()),
                }
            }
            8 | 9 if depth > 0 => {
                let nested = open(rng.fork(), depth - 1, tally, may_hang);
                Ok(drop(AssertUnwindSafe(nested).catch_unwind().await))
            }
            10..=14 if depth > 0 => open(rng.fork(), depth - 1, tally, may_hang).await,
            _ => Ok(()),
        };
        result.inspect_err(|_| _ = tally.failed.fetch_add(1, SeqCst))
    })
}

fn fail() -> Result<()> {
    bail!("injected")
}

async fn open(mut rng: Rng, depth: u8, parent: &Arc<Tally>, mut may_hang: bool) -> Result<()> {
    let tally = Tally::new(Some(parent.clone()), parent.findings.clone(), parent.seed);
    let mut builder = Builder::new().grace(TICK * rng.u32(..2));
    if rng.u8(..4) == 0 {
        (builder, may_hang) = (builder.timeout(TICK * rng.u32(..3)), true);
    }
    let children: Vec<_> =
        (0..rng.u8(..5)).map(|_| work(rng.fork(), depth, &tally, may_hang)).collect();
    let kind = rng.u8(..6);
    let scope = match kind {
        0 => under_policy(builder, AllSucceed::new(), children).boxed(),
        1 => under_policy(builder, FirstSuccess::new(), children).boxed(),
        2 => under_policy(builder, AwaitAll::new(), children).boxed(),
        _ => builder.run(async |s| body(s, rng, children, depth, &tally, may_hang).await).boxed(),
    };
    let mut ending = 3;
    let ended = {
        let mut ending = Ending(&tally.findings, &mut ending);
        let ended = AssertUnwindSafe(scope).catch_unwind().await;
        ending.set(ended.as_ref().map_or(2, |result| result.is_err().into()));
        ended
    };
    tally.check(tally.alive.load(SeqCst) == 0, "a descendant outlived its scope");
    let tolerant = matches!(kind, 1 | 2);
    tally.check(ending != 0 || tolerant || tally.failed.load(SeqCst) == 0, "an error was lost");
    ended.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Counts how a scope ended, also when it is dropped.
struct Ending<'a>(&'a Findings, &'a mut usize);

impl Ending<'_> {
    fn set(&mut self, ending: usize) {
        *self.1 = ending;
    }
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.endings[*self.1].fetch_add(1, SeqCst);
    }
}

type Children = Vec<BoxFuture<'static, Result<()>>>;

async fn under_policy(builder: Builder, policy: impl Policy<()>, children: Children) -> Result<()> {
    let scope = builder.with_policy(policy, async |s| {
        children.into_iter().for_each(|child| s.fork(child));
        Ok(())
    });
    scope.await.map(drop)
}

async fn body(
    s: Scope,
    mut rng: Rng,
    children: Children,
    depth: u8,
    tally: &Arc<Tally>,
    may_hang: bool,
) -> Result<()> {
    for child in children {
        let token = tally.token();
        match rng.u8(..8) {
            0 => s.fork(child).await,
            1 => drop(s.fork_graceful(|_| child)),
            2 => drop(s.fork_blocking(move |_| Ok((std::thread::yield_now(), token)))),
            _ => drop(s.fork(child.map(|result| result.map(|()| token)))),
        }
    }
    if rng.u8(..8) == 0 {
        s.cancel();
    }
    work(rng, depth, tally, may_hang).await
}

async fn nothing_outlives_its_scope() {
    let only = std::env::var("SCOPE_SEED").ok().map(|seed| seed.parse().expect("a number"));
    let findings = Arc::new(Findings::default());
    for seed in only.map_or(0..SEEDS, |seed| seed..seed + 1) {
        let root = Tally::new(None, findings.clone(), seed);
        let tree = AssertUnwindSafe(open(Rng::with_seed(seed), DEPTH, &root, false)).catch_unwind();
        let ended = tokio::time::timeout(Duration::from_secs(60), tree).await;
        if let Err(panic) = ended.unwrap_or_else(|_| panic!("seed {seed} hangs")) {
            let injected = matches!(panic.downcast_ref(), Some(&"child" | &"destructor"));
            root.check(injected, "a panic that the tree did not ask for");
        }
    }
    assert_eq!(*findings.violations.lock().unwrap(), [""; 0]);
    let endings = findings.endings.each_ref().map(|count| count.load(SeqCst));
    assert!(only.is_some() || endings.iter().all(|&count| count > 300), "too tame: {endings:?}");
}

#[tokio::test(start_paused = true)]
async fn nothing_outlives_its_scope_on_one_thread() {
    nothing_outlives_its_scope().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nothing_outlives_its_scope_on_four_threads() {
    nothing_outlives_its_scope().await;
}
