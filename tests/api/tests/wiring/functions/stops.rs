//! The shapes of a function's `stop`.

use std::sync::Arc;

use kernel::prelude::*;

use crate::Log;

struct Connection<const N: u8>(Log);

impl<const N: u8> Connection<N> {
    fn flush(&self) {
        self.0.push(format!("flush {N}"));
    }

    #[expect(clippy::manual_async_fn, reason = "the shape under test")]
    fn close(&self) -> impl Future<Output = ()> + '_ {
        async move { self.0.push(format!("close {N}")) }
    }

    fn finish(self) -> std::io::Result<()> {
        self.0.push(format!("finish {N}"));
        Ok(())
    }

    async fn shut_down(self) -> kernel::Result<()> {
        tokio::task::yield_now().await;
        self.0.push(format!("shut down {N}"));
        Ok(())
    }

    async fn refuse(&self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Err("still in use".into())
    }
}

#[subsystem(stop = Connection::flush)]
fn first(log: &Log) -> Connection<1> {
    Connection(log.clone())
}

#[subsystem(stop = Connection::close)]
fn second(before: &Connection<1>) -> Connection<2> {
    Connection(before.0.clone())
}

#[subsystem(stop = Connection::finish)]
fn third(before: &Connection<2>) -> Connection<3> {
    Connection(before.0.clone())
}

#[subsystem(stop = Connection::shut_down)]
fn fourth(before: Arc<Connection<3>>) -> Connection<4> {
    Connection(before.0.clone())
}

#[subsystem(stop = Connection::<5>::close)]
fn fifth(before: &Connection<4>) -> Arc<Connection<5>> {
    Arc::new(Connection(before.0.clone()))
}

#[subsystem(stop = Connection::refuse)]
fn stubborn(log: &Log) -> Connection<6> {
    Connection(log.clone())
}

#[tokio::test]
async fn each_shape_of_stop_runs_in_reverse_order() {
    let (builder, log) = Log::select::<fifth>();
    builder.run(async { Ok(()) }).await.unwrap();
    assert_eq!(log.take(), ["close 5", "shut down 4", "finish 3", "close 2", "flush 1"]);
}

#[tokio::test]
async fn the_error_of_a_stop_is_reported() {
    let error = Log::select::<stubborn>().0.run(async { Ok(()) }).await.unwrap_err().to_string();
    assert!(error.contains("`stubborn`") && error.contains("still in use"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_clone_that_is_kept_from_a_stop_that_takes_the_value_is_reported() {
    let app = Log::select::<third>().0.boot().await.unwrap();
    let _kept = app.get::<third>();
    let error = app.shutdown().await.unwrap_err().to_string();
    assert!(error.contains("`third`") && error.contains("has leaked"), "{error}");
}

#[tokio::test]
async fn the_rehearsal_covers_functions() {
    kernel::testing::Rehearsal::new(|| Log::select::<fifth>().0).run().await.unwrap();
}
