//! One black-box test for both programs, with the same files and variables.

#![cfg(unix)]

mod cases;
mod counts;
mod harness;

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::{cases, harness::Deployment};

            #[tokio::test]
            async fn by_hand() {
                cases::$case(Deployment::new(env!("CARGO_BIN_EXE_by-hand")).await).await;
            }

            #[tokio::test]
            async fn with_kernel() {
                cases::$case(Deployment::new(env!("CARGO_BIN_EXE_with-kernel")).await).await;
            }
        }
    )*};
}

on_both!(
    an_issue_reaches_the_confirmed_subscribers,
    the_layers_cover_both_routers_and_not_the_probes,
    requests_are_counted_by_route_and_status,
    the_purge_runs_on_its_schedule,
    sigterm_finishes_the_work_in_flight_and_closes_the_pool_last,
    the_profile_is_local_unless_one_is_named,
    a_bad_setting_ends_the_program_and_is_named,
);
