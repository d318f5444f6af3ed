//! Scopes nested in one task, which share its stack.

use std::future::pending;
use std::pin::Pin;

use kernel::{Result, scope};
use tokio::task::yield_now;

use crate::rules::support::poll_once;

/// The figure in the docs of `kernel::scope`, for an unoptimized build on a worker's default stack.
const DEPTH: usize = 1_000;
const STACK: usize = 2 << 20;

fn nest(left: usize, returns: bool) -> Pin<Box<dyn Future<Output = Result<usize>> + Send>> {
    Box::pin(scope(async move |_| match left {
        0 if returns => Ok(yield_now().await).map(|()| 0),
        0 => pending().await,
        _ => Ok(nest(left - 1, returns).await? + 1),
    }))
}

#[test]
fn the_documented_depth_can_be_polled_and_dropped() {
    let run = || {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            poll_once(std::pin::pin!(nest(DEPTH, false))).await;
            nest(DEPTH, true).await.unwrap()
        })
    };
    let thread = std::thread::Builder::new().stack_size(STACK).spawn(run).unwrap();
    assert_eq!(thread.join().unwrap(), DEPTH);
}
