//! A runtime that shuts down beneath a scope.

use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use kernel::scope::{Builder, Interrupted};
use kernel::{Result, scope};
use tokio::runtime::{self, Runtime};

use crate::rules::support::{Census, OnDrop, bounded, poll_once};

const HOUR: Duration = Duration::from_secs(3600);

fn runtimes() -> [Runtime; 2] {
    let single = runtime::Builder::new_current_thread().enable_all().build();
    let multi = runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    [single.unwrap(), multi.unwrap()]
}

#[test]
fn scopes_on_the_runtime_are_dropped_without_a_panic() {
    for runtime in (0..100).flat_map(|_| runtimes()) {
        let (census, surprises) = (Census::default(), Arc::new(AtomicUsize::new(0)));
        let (opened, mut are_open) = tokio::sync::mpsc::channel(8);
        for _ in 0..8 {
            let (token, opened, surprises) = (census.clone(), opened.clone(), surprises.clone());
            runtime.spawn(async move {
                let _guard = OnDrop(|| {
                    surprises.fetch_add(std::thread::panicking().into(), SeqCst);
                });
                let _ = scope::typed::<(), kernel::Error, _>(async |s| {
                    s.fork(token.parked());
                    s.fork_graceful(|_| token.parked());
                    opened.send(()).await?;
                    loop {
                        tokio::task::yield_now().await;
                    }
                })
                .await;
                surprises.fetch_add(1, SeqCst);
            });
        }
        runtime.block_on(are_open.recv());
        drop(runtime);
        assert_eq!((census.alive(), surprises.load(SeqCst)), (0, 0));
    }
}

#[test]
fn a_scope_that_outlives_its_runtime_returns_an_error() {
    for (forks, builder) in [(true, Builder::new()), (false, Builder::new().timeout(HOUR))] {
        for first in runtimes() {
            let mut scope = pin!(builder.clone().run(async |s| {
                if forks {
                    s.fork(pending::<Result<()>>()).await;
                }
                pending::<Result<()>>().await
            }));
            first.block_on(poll_once(scope.as_mut()));
            drop(first);
            let [survivor, _] = runtimes();
            let error = survivor.block_on(bounded(scope)).unwrap_err();
            assert_eq!(error.downcast_ref(), Some(&Interrupted::RuntimeShutDown));
        }
    }
}

#[test]
fn forking_onto_a_runtime_that_is_gone_returns_an_error() {
    for blocking in [false, true] {
        let [_, gone] = runtimes();
        let handle = gone.handle().clone();
        drop(gone);
        let ended = handle.block_on(scope(async |s| {
            let fork = if blocking { s.fork_blocking(|_| Ok(1)) } else { s.fork(async { Ok(1) }) };
            Ok(fork.await)
        }));
        assert_eq!(ended.unwrap_err().downcast_ref(), Some(&Interrupted::RuntimeShutDown));
    }
}

#[test]
fn a_blocking_child_is_signalled_so_that_the_runtime_can_end() {
    for runtime in runtimes() {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let (ended, has_ended) = mpsc::channel();
        runtime.spawn(scope(async |s| {
            let blocking = s.fork_blocking(move |stopping| {
                started.send(()).unwrap();
                while !stopping.is_requested() {
                    std::thread::yield_now();
                }
                Ok(ended.send(())?)
            });
            Ok(blocking.await)
        }));
        runtime.block_on(has_started).unwrap();
        drop(runtime);
        assert_eq!(has_ended.try_recv(), Ok(()));
    }
}
