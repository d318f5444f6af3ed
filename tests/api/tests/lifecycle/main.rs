//! The life of a kernel: order, failures, rollback, shutdown and the tasks of subsystems.

/// Runs each named `async fn(Schedule)` as three tests, on paused time.
macro_rules! under_every_schedule {
    ($($test:ident),+ $(,)?) => { $(under_every_schedule!(@ [start_paused = true] $test);)+ };
    (on threads: $($test:ident),+ $(,)?) => {
        $(under_every_schedule!(@ [flavor = "multi_thread", worker_threads = 2] $test);)+
    };
    (@ [$($runtime:tt)*] $test:ident) => {
        mod $test {
            #[tokio::test($($runtime)*)]
            async fn rounds() {
                super::$test(kernel::Schedule::Rounds).await;
            }

            #[tokio::test($($runtime)*)]
            async fn sequential() {
                super::$test(kernel::Schedule::Sequential).await;
            }

            #[tokio::test($($runtime)*)]
            async fn eager() {
                super::$test(kernel::Schedule::Eager).await;
            }
        }
    };
}

mod built;
mod constructors;
mod cron;
mod deadlines;
mod defaults;
mod degrade;
mod endings;
mod events;
mod hostile;
mod independence;
mod interruption;
mod keys;
mod listeners;
mod logs;
mod model;
mod order;
mod ownership;
mod races;
mod recovery;
mod recovery_model;
mod requests;
mod reserve;
mod retry;
mod rollback;
mod script;
mod selection;
mod service;
mod shutdown;
mod supervision;
mod task_builder;
mod tasks;
