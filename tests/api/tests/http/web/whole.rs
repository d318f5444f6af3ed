//! What `Web` has accepted is answered, whole, through a shutdown and a restart.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::middleware::map_request;
use axum::routing::{any, get, post};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::BodyExt;
use tokio::net::TcpStream;
use tokio::sync::Barrier;
use tokio::time::{Instant, sleep};

use super::streams::{EVENTS, Stop};
use super::{Running, Shop, blog_routes, log, site};
use crate::abandoned::{request, send_and_leave, two_steps};
use crate::client::{Client, VERSIONS, Version, send_raw, until_closed};
use crate::fixture::{fast_forward, skip, soon};
use crate::slow_peers::{self, STALLED_UPLOAD};

const STOPS: [Stop; 2] = [Stop::Shutdown, Stop::Restart];
const TICK: Duration = Duration::from_millis(200);

fn ticks(count: usize) -> Body {
    Body::from_stream(stream::iter(0..count).then(async |_| {
        sleep(TICK).await;
        Ok::<_, Infallible>("x")
    }))
}

fn routes(_: Arc<Shop>) -> Router {
    let countdown = async |upgrade: WebSocketUpgrade| {
        kernel::http::websocket(upgrade, async |mut socket, stopping| {
            stopping.requested().await;
            for _ in 0..8 {
                sleep(TICK).await;
                socket.send(Message::text("x")).await?;
            }
            Ok(socket.send(Message::Close(None)).await?)
        })
    };
    let grpc = [(CONTENT_TYPE, "application/grpc")];
    let admitted = async |request: axum::extract::Request| {
        log().push("admitted");
        request
    };
    slow_peers::routes()
        .route_layer(map_request(admitted))
        .route("/finite", get(async || (EVENTS, ticks(10))))
        .route("/endless", get(async || (EVENTS, ticks(usize::MAX))))
        .route("/countdown", any(countdown))
        .route("/transfer", post(async || two_steps(log()).await))
        .route("/watch", post(async || (grpc, ticks(usize::MAX))))
}

impl Running {
    /// Unlike `stop_shop`, it does not expect the stop to be quick.
    async fn drain(&self, how: Stop) {
        match how {
            Stop::Shutdown => soon(self.app.shutdown()).await.unwrap(),
            Stop::Restart => self.restart_shop().await,
        }
    }
}

async fn for_each_stop(case: impl AsyncFn(Running, Stop)) {
    join_all(STOPS.map(async |how| case(site(routes, blog_routes).boot().await, how).await)).await;
}

#[tokio::test]
async fn a_finite_event_stream_that_outlasts_the_stream_timeout_is_delivered() {
    for version in VERSIONS {
        for_each_stop(async |running, how| {
            let mut client = Client::connect(running.address, version).await;
            let events = client.send("/finite").await.unwrap().into_body();
            running.drain(how).await;
            assert_eq!(soon(events.collect()).await.unwrap().to_bytes(), "x".repeat(10));
        })
        .await;
    }
}

#[tokio::test]
async fn a_session_that_is_still_sending_goes_on() {
    for_each_stop(async |running, how| {
        let stream = TcpStream::connect(running.address).await.unwrap();
        let (socket, _) =
            tokio_tungstenite::client_async("ws://a/countdown", stream).await.unwrap();
        let hear = socket.take(9).map(Result::unwrap).collect::<Vec<_>>();
        let (messages, ()) = tokio::join!(hear, running.drain(how));
        assert!(messages[8].is_close(), "{messages:?}");
    })
    .await;
}

#[tokio::test]
async fn an_endless_stream_is_cut_just_before_the_deadline_and_fails_nothing() {
    let cases = [
        (Stop::Shutdown, 4, 25, 3.0..4.0),
        (Stop::Shutdown, 60, 5, 3.0..5.0),
        (Stop::Restart, 60, 25, 2.5..4.5),
        (Stop::Restart, 2, 25, 1.5..2.5),
    ];
    for (how, stop, shutdown, expected) in cases {
        let mut planned = site(routes, blog_routes);
        planned.builder = planned.builder.stop_timeout(Duration::from_secs(stop));
        planned.builder = planned.builder.shutdown_timeout(Duration::from_secs(shutdown));
        let running = planned.boot().await;
        let mut client = Client::connect(running.address, Version::Http1).await;
        let events = client.send("/endless").await.unwrap().into_body();
        let began = Instant::now();
        fast_forward(running.drain(how)).await;
        let took = began.elapsed().as_secs_f64();
        assert!(expected.contains(&took), "{how:?} took {took}, not {expected:?}");
        soon(events.collect()).await.unwrap_err();
    }
}

#[tokio::test]
async fn slow_readers_get_all_that_was_sent() {
    for_each_stop(async |running, how| {
        let io = slow_peers::throttled(running.address).await;
        slow_peers::download_slowly(Client::over(io, Version::Http2).await, running.drain(how))
            .await;
    })
    .await;
    for_each_stop(async |running, how| {
        slow_peers::hear_farewell_while_pinging(running.address, running.drain(how)).await;
    })
    .await;
}

#[tokio::test]
async fn a_silent_upload_gets_two_seconds_and_then_408() {
    for_each_stop(async |running, how| {
        let stalled = send_raw(running.address, STALLED_UPLOAD).await;
        running.log.seen("admitted").await;
        let began = Instant::now();
        running.drain(how).await;
        assert!((2..6).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
        assert!(until_closed(stalled).await.starts_with(b"HTTP/1.1 408"));
    })
    .await;
}

#[tokio::test]
async fn a_post_whose_client_has_left_ends_before_its_contributor_stops() {
    for version in VERSIONS {
        for how in STOPS {
            let running = site(routes, blog_routes).boot().await;
            let transfer = request(Method::POST, "/transfer");
            send_and_leave(running.address, version, transfer, &running.log).await;
            let release = async {
                skip(TICK).await;
                running.log.push("released");
            };
            tokio::join!(running.drain(how), release);
            let steps = ["debited", "released", "credited", "handler ended", "shop's task stopped"];
            assert_eq!(running.log.entries()[..5], steps);
        }
    }
}

#[tokio::test]
async fn a_thousand_calls_run_at_once_on_one_connection() {
    const CALLS: usize = 1000;
    let shop = |_| {
        let all_in = Arc::new(Barrier::new(CALLS));
        Router::new().route("/", get(async move || _ = all_in.wait().await))
    };
    let running = site(shop, blog_routes).boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    // The server's limit arrives before this answer.
    client.get("/blog").await.unwrap();
    let Client::Http2(sender) = client else { unreachable!() };
    let call = async |_| Client::Http2(sender.clone()).get("/").await.unwrap().0;
    assert_eq!(join_all((0..CALLS).map(call)).await, [200; CALLS]);
}

#[tokio::test]
async fn a_call_past_max_concurrent_streams_waits() {
    let running = site(routes, blog_routes).set("http.max_concurrent_streams", "1").boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    let open = client.send("/endless").await.unwrap();
    let second = tokio::spawn(async move { client.get("/").await.unwrap().0 });
    skip(TICK).await;
    assert!(!second.is_finished());
    drop(open);
    assert_eq!(second.await.unwrap(), 200);
}

#[tokio::test]
async fn a_grpc_call_ends_at_its_timeout_before_or_after_its_response_began() {
    let running = site(routes, blog_routes).boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    let call = |path, timeout| {
        let request = request(Method::POST, path).header(CONTENT_TYPE, "application/grpc");
        request.header("grpc-timeout", timeout)
    };
    let unary = client.request(call("/transfer", "100m")).await.unwrap();
    assert_eq!(unary.headers()["grpc-status"], "4");
    running.log.seen("handler ended").await;

    let stream = client.request(call("/watch", "500000u")).await.unwrap().into_body();
    assert_eq!(soon(stream.collect()).await.unwrap().trailers().unwrap()["grpc-status"], "4");

    for timeout in ["99999999H", "", "m", "123456789n", "1x"] {
        let mut stream = client.request(call("/watch", timeout)).await.unwrap().into_body();
        assert!(stream.frame().await.unwrap().unwrap().is_data(), "{timeout:?}");
    }
}

#[tokio::test]
async fn an_event_source_is_told_to_come_back_since_a_503_would_end_it_for_good() {
    let running = site(routes, blog_routes).boot().await;
    running.app.handle().stop::<Shop>().await.unwrap();
    let mut client = Client::connect(running.address, Version::Http2).await;
    let events = |method| request(method, "/endless").header(ACCEPT, "text/event-stream");

    let response = client.request(events(Method::GET)).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()[CONTENT_TYPE], "text/event-stream");
    assert_eq!(response.collect().await.unwrap().to_bytes(), "retry: 1000\n\n");
    assert_eq!(client.request(events(Method::POST)).await.unwrap().status(), 503);
    assert_eq!(client.get("/endless").await.unwrap().0, 503);
}
