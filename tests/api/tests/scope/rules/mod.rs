//! The guarantees of a scope, and the ugly ways in which one can end.

#![allow(clippy::unit_arg, reason = "`Ok(step())` keeps a one-line body on one line")]

/// Runs each `async fn` as a test on both runtimes. A hang fails the test.
macro_rules! on_both_runtimes {
    ($($name:ident),* $(,)?) => {
        mod current_thread {
            $(#[tokio::test]
            async fn $name() {
                crate::rules::support::bounded(super::$name()).await;
            })*
        }
        mod multi_thread {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $name() {
                crate::rules::support::bounded(super::$name()).await;
            })*
        }
    };
}

mod children;
mod depth;
mod descendants;
mod failures;
mod forms;
mod random_trees;
mod runtime;
mod snapshots;
mod support;
mod user_code;
