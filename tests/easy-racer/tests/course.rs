//! Runs the client in this process, where a leaked request would stay open, against the server in
//! another.

use std::process::Stdio;
use std::time::Duration;

use easy_racer::client::{self, Server};
use kernel::context::{Bindings, Context};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

async fn with_server(test: impl Future<Output = ()>) {
    let mut server = Command::new(env!("CARGO_BIN_EXE_easy-racer"))
        .arg("server")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = lines.next_line().await.unwrap().unwrap().parse().unwrap();
    let finished = timeout(Duration::from_secs(240), Server(address).bind(test)).await;
    server.kill().await.unwrap();
    finished.expect("the course hung");
}

/// The server sees a closed socket a moment after the client has closed it.
async fn in_flight_settles_at(expected: usize) {
    let settled = timeout(Duration::from_secs(20), async {
        while client::get("in-flight").await.unwrap() != expected.to_string() {
            sleep(Duration::from_millis(10)).await;
        }
    });
    settled.await.unwrap_or_else(|_| panic!("the server never had {expected} requests in flight"));
}

async fn passes_twice(scenarios: impl Iterator<Item = u8> + Clone) {
    for run in 1..=2 {
        for number in scenarios.clone() {
            let answer = client::scenario(number).await;
            let answer = answer.unwrap_or_else(|e| panic!("run {run}, scenario {number}: {e:#}"));
            assert_eq!(answer, "right", "run {run}, scenario {number}");
            in_flight_settles_at(0).await;
        }
    }
}

macro_rules! quick_scenarios {
    ($($number:literal $name:ident,)*) => {$(
        #[tokio::test]
        async fn $name() {
            with_server(passes_twice([$number].into_iter())).await;
        }
    )*};
}

quick_scenarios! {
    1 the_loser_of_a_race_is_cancelled,
    2 a_dropped_connection_loses,
    4 a_timeout_closes_its_request,
    5 an_error_status_loses,
    6 an_error_status_loses_and_a_straggler_is_cancelled,
    7 a_hedge_is_sent_late,
    8 a_failed_racer_closes_its_resource,
    9 successes_come_in_arrival_order,
    11 a_nested_race_may_fail_as_a_whole,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute, 10,000 sockets and an idle core"]
async fn all_eleven_pass_twice_against_one_server() {
    easy_racer::process::raise_file_limit().unwrap();
    with_server(passes_twice(1..=11)).await;
}

#[tokio::test]
async fn the_server_catches_a_client_that_leaks_its_loser() {
    with_server(async {
        let detached = || tokio::spawn(Bindings::capture().enter(client::get("1")));
        let winner = tokio::select! { won = detached() => won, won = detached() => won };
        assert_eq!(winner.unwrap().unwrap(), "right");
        in_flight_settles_at(1).await;
        assert!(timeout(Duration::from_secs(1), client::scenario(1)).await.is_err());
    })
    .await;
}

#[tokio::test]
async fn the_server_catches_a_hedge_that_is_sent_at_once() {
    with_server(async {
        let winner =
            tokio::select! { won = client::get("7") => won, won = client::get("7") => won };
        assert_eq!(winner.unwrap(), "wrong");
    })
    .await;
}
