//! A scope's memory follows its live children, and a million of them are cancelled cleanly.
//!
//! `cargo run --release -p ideas --example million_children`

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::ensure;
use kernel::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;

const MILLION: usize = 1_000_000;

#[tokio::main]
async fn main() -> Result<()> {
    accept_loop().await?;
    cancel_parked().await
}

/// One child for each connection. A channel stands in for the listener.
async fn accept_loop() -> Result<()> {
    const CLIENTS: usize = 100;
    let (connect, mut listener) = mpsc::channel::<oneshot::Sender<()>>(CLIENTS);
    kernel::scope(async |s| {
        for connect in vec![connect; CLIENTS] {
            s.fork(async move {
                for _ in 0..MILLION / CLIENTS {
                    let (connection, answer) = oneshot::channel();
                    connect.send(connection).await?;
                    answer.await?;
                }
                Ok(())
            });
        }
        let mut accepted = 0;
        while let Some(connection) = listener.recv().await {
            s.fork(async move { Ok(connection.send(()).is_ok()) });
            accepted += 1;
            if accepted % (MILLION / 5) == 0 {
                let heap = HEAP.load(Relaxed);
                println!("{accepted:>7} accepted, heap {} kB", heap / 1000);
                ensure!(heap < MILLION, "finished children are being kept");
            }
        }
        Ok(())
    })
    .await
}

async fn cancel_parked() -> Result<()> {
    let cancelled_at = kernel::scope(async |s| {
        for _ in 0..MILLION {
            s.fork(park());
        }
        while PARKED.load(Relaxed) < MILLION {
            yield_now().await;
        }
        println!("{MILLION} parked, heap {} MB", HEAP.load(Relaxed) / MILLION);
        let now = Instant::now();
        s.cancel();
        Ok(now)
    });
    let (took, left) = (cancelled_at.await?.elapsed(), PARKED.load(Relaxed));
    println!("cancelled in {took:.0?}, {left} left");
    ensure!(left == 0, "a child outlived its scope");
    Ok(())
}

static PARKED: AtomicUsize = AtomicUsize::new(0);

async fn park() -> Result<()> {
    struct Parked;
    impl Drop for Parked {
        fn drop(&mut self) {
            PARKED.fetch_sub(1, Relaxed);
        }
    }
    PARKED.fetch_add(1, Relaxed);
    let _parked = Parked;
    std::future::pending().await
}

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` with its arguments unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(block, layout) }
    }
}
