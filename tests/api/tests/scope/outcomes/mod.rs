//! What a scope returns under each policy and deadline, on both runtimes. The cases restate those
//! of OpenJDK's `StructuredTaskScope`.

mod built_in;
mod custom;
mod deadlines;
mod nesting;

use std::sync::Arc;

use kernel::Result;
use kernel::scope::{Interrupted, Outcome};
use tokio::sync::watch;

/// Makes children that never finish, and counts those not yet dropped.
#[derive(Default)]
struct Sleepers(Arc<()>);

impl Sleepers {
    fn one<T>(&self) -> impl Future<Output = Result<T>> + use<T> {
        let token = self.0.clone();
        async move {
            let _token = token;
            std::future::pending().await
        }
    }

    fn alive(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// Makes children that finish in a set order, whatever the order of their forks.
#[derive(Default)]
struct Turns(watch::Sender<usize>);

impl Turns {
    fn take<T>(&self, turn: usize, result: Result<T>) -> impl Future<Output = Result<T>> + use<T> {
        let now = self.0.clone();
        async move {
            now.subscribe().wait_for(|&now| now == turn).await?;
            now.send_replace(turn + 1);
            result
        }
    }
}

fn failure<T>(message: &'static str) -> Result<T> {
    Err(anyhow::anyhow!(message))
}

async fn fail<T>(message: &'static str) -> Result<T> {
    failure(message)
}

fn describe(outcomes: Vec<Outcome<u32>>) -> Vec<String> {
    let text = |outcome| match outcome {
        Outcome::Succeeded(value) => format!("{value}"),
        Outcome::Failed(error) => format!("{error}"),
        Outcome::Unfinished => "unfinished".to_owned(),
        other => panic!("unknown outcome {other:?}"),
    };
    outcomes.into_iter().map(text).collect()
}

#[track_caller]
fn assert_timed_out<T: std::fmt::Debug>(ended: Result<T>) {
    assert_eq!(ended.unwrap_err().downcast_ref(), Some(&Interrupted::Timeout));
}
