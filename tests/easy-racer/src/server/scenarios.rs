//! The rules of each scenario.

use std::future::pending;
use std::io;
use std::time::Duration;

use hyper::StatusCode;
use tokio::time::sleep;

use super::load::Loads;
use super::session::{Session, Ticket};
use super::{Reply, ok, status};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Course {
    sessions: [Session; 11],
    loads: Loads,
}

impl Course {
    pub async fn reply(&self, path: &str, query: &str) -> Reply {
        let session = |scenario: usize| &self.sessions[scenario - 1];
        let arrive = |scenario| session(scenario).arrive();
        match (path, query.split_once('=')) {
            ("/1", _) => first_wins(arrive(1)).await,
            ("/2", _) => second_is_dropped(arrive(2)).await,
            ("/3", _) => ten_thousandth_wins(arrive(3)).await,
            ("/4", _) => wins_after_a_cancellation(arrive(4)).await,
            ("/5", _) => error_then_winner(arrive(5), 2).await,
            ("/6", _) => error_then_winner(arrive(6), 3).await,
            ("/7", _) => hedge(arrive(7)).await,
            ("/8", None) if query == "open" => ok(fastrand::u64(..)),
            ("/8", Some(("use", id))) => use_resource(arrive(8), id).await,
            ("/8", Some(("close", id))) => {
                session(8).close_resource(id);
                ok("")
            }
            ("/9", _) => letters(arrive(9)).await,
            ("/10", None) => {
                let _ticket = arrive(10);
                self.loads.hold(query).await
            }
            ("/10", Some((id, load))) => self.loads.report(id, load),
            ("/11", _) => third_wins(arrive(11)).await,
            ("/in-flight", _) => ok(self.sessions.iter().map(Session::in_flight).sum::<usize>()),
            _ => status(StatusCode::NOT_FOUND, "no such scenario"),
        }
    }
}

fn verdict(right: bool) -> Reply {
    ok(if right { "right" } else { "wrong" })
}

fn server_error() -> Reply {
    status(StatusCode::INTERNAL_SERVER_ERROR, "wrong")
}

fn hang_up() -> Reply {
    Err(io::ErrorKind::ConnectionAborted.into())
}

async fn first_wins(ticket: Ticket<'_>) -> Reply {
    if ticket.number > 1 {
        return pending().await;
    }
    ticket.arrival_of(2).await;
    verdict(true)
}

async fn second_is_dropped(ticket: Ticket<'_>) -> Reply {
    if ticket.number > 1 {
        return hang_up();
    }
    ticket.arrival_of(2).await;
    sleep(SECOND).await;
    verdict(true)
}

async fn ten_thousandth_wins(ticket: Ticket<'_>) -> Reply {
    if ticket.concurrent == 10_000 { verdict(true) } else { pending().await }
}

async fn wins_after_a_cancellation(ticket: Ticket<'_>) -> Reply {
    ticket.until(|state| (state.in_flight < state.arrivals.len()).then_some(())).await;
    verdict(true)
}

async fn error_then_winner(ticket: Ticket<'_>, racers: usize) -> Reply {
    ticket.arrival_of(racers).await;
    match ticket.number {
        1 => server_error(),
        2 => {
            sleep(SECOND).await;
            verdict(true)
        }
        _ => pending().await,
    }
}

async fn hedge(ticket: Ticket<'_>) -> Reply {
    if ticket.number > 1 {
        return pending().await;
    }
    verdict(ticket.arrival_of(2).await - ticket.arrival_of(1).await > 2 * SECOND)
}

async fn use_resource(ticket: Ticket<'_>, id: &str) -> Reply {
    ticket.arrival_of(2).await;
    if ticket.number == 1 {
        return server_error();
    }
    verdict(ticket.until(|state| state.closed.first().map(|closed| closed != id)).await)
}

async fn letters(ticket: Ticket<'_>) -> Reply {
    let seed = ticket.until(|state| (state.arrivals.len() >= 10).then_some(state.seed)).await;
    let mut places: Vec<usize> = (0..10).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut places);
    match places.get(ticket.number - 1) {
        Some(&place) if place < 5 => {
            sleep(SECOND * place as u32).await;
            ok(&"right"[place..=place])
        }
        _ => server_error(),
    }
}

async fn third_wins(ticket: Ticket<'_>) -> Reply {
    ticket.arrival_of(3).await;
    if ticket.number == 3 { verdict(true) } else { hang_up() }
}
