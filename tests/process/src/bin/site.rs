//! A program on `Web`, which takes its config from `SITE_*`. It answers with its process id. The
//! variable `SECOND_ROUTE` gives the path of a second router's only route, whose handler panics.
//! A constructor runs `CHILD_SCRIPT` in a shell.

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Sse;
use axum::response::sse::Event;
use axum::{Router, routing::get};
use futures_util::{StreamExt, stream};
use kernel::http::Web;
use kernel::prelude::*;

struct Pages;

#[subsystem]
impl Pages {
    fn new() -> Self {
        if let Ok(script) = std::env::var("CHILD_SCRIPT") {
            std::process::Command::new("/bin/sh").args(["-c", &script]).status().expect("a shell");
        }
        Self
    }

    #[contribute]
    fn routes(&self) -> Router {
        let whoami = async || {
            // Long enough for a signal to find requests in flight.
            tokio::time::sleep(Duration::from_millis(5)).await;
            std::process::id().to_string()
        };
        let events = async || {
            let first = Ok::<_, Infallible>(Event::default().data("first"));
            Sse::new(stream::iter([first]).chain(stream::pending()))
        };
        Router::new().route("/", get(whoami)).route("/events", get(events))
    }

    #[contribute]
    fn second_router(&self) -> Router {
        let path = std::env::var("SECOND_ROUTE").unwrap_or("/bug".into());
        Router::new().route(&path, get(bug))
    }
}

async fn bug() {
    panic!("a bug in a handler");
}

struct Announcer;

#[subsystem(phase = Runtime)]
impl Announcer {
    fn new(web: Arc<Web>) -> Self {
        println!("listening on {}", web.local_addr().map_or("no port".into(), |a| a.to_string()));
        Self
    }
}

fn main() -> ExitCode {
    Kernel::builder().env_prefix("SITE").with::<Web>().main()
}
