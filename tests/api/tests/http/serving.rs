//! A server at work: what it accepts, and what it survives.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, io};

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::get;
use http::{Request, Response};
use kernel::event::EventKind;
use kernel::http::{Listener, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::client::{self, Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::{Log, Running, api, log, serve, serve_with, start};

fn hello() -> Router {
    Router::new().route("/", get(async || "hello"))
}

#[tokio::test]
async fn a_plain_tower_service_is_served_and_its_error_ends_only_that_request() {
    let service = tower::service_fn(async |request: Request<_>| match request.uri().path() {
        "/bad" => Err(io::Error::other("no")),
        _ => Ok(Response::new(format!("{:?}", request.version()))),
    });
    let Running { app, address, .. } =
        start(move |cx, listener| kernel::http::serve(cx, listener, service), |b| b).await;
    for (version, name) in VERSIONS.into_iter().zip(["HTTP/1.1", "HTTP/2.0"]) {
        Client::connect(address, version).await.get("/bad").await.unwrap_err();
        assert_eq!(Client::connect(address, version).await.get("/").await.unwrap(), ok(name));
    }
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_panic_in_a_handler_is_not_the_subsystems() {
    async fn broken() {
        panic!("a bug in a handler");
    }
    let Running { app, address, .. } = serve(hello().route("/panic", get(broken))).await;
    Client::connect(address, Version::Http1).await.get("/panic").await.unwrap_err();
    let mut multiplexed = Client::connect(address, Version::Http2).await;
    multiplexed.get("/panic").await.unwrap_err();

    assert_eq!(multiplexed.get("/").await.unwrap(), ok("hello"));
    assert_eq!(client::get(address, "/").await, ok("hello"));
    assert!(app.handle().health().is_ready());
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn bytes_that_are_not_http_get_a_400_and_harm_nobody() {
    let Running { app, address, .. } = serve(hello()).await;
    let reply = until_closed(send_raw(address, b"\x00\x01 hello?\r\n\r\n").await).await;
    assert!(reply.starts_with(b"HTTP/1.1 400"));
    assert_eq!(client::get(address, "/").await, ok("hello"));
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_client_that_leaves_takes_its_handler_with_it() {
    let router = Router::new().fallback(async || {
        let _guard = log().on_drop("handler dropped");
        log().push("entered");
        future::pending::<()>().await
    });
    let Running { app, address, log } = serve(router).await;
    let peer = send_raw(address, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    log.seen("entered").await;
    let name = format!("connection {}", peer.local_addr().unwrap());
    assert!(app.handle().tasks().to_string().contains(&name));

    drop(peer);
    log.seen("handler dropped").await;
    app.shutdown().await.unwrap();
    assert!(app.handle().tasks().is_empty());
}

#[tokio::test]
async fn a_panic_in_the_destructor_of_an_abandoned_handler_is_not_the_subsystems() {
    struct Brittle;
    impl Drop for Brittle {
        fn drop(&mut self) {
            log().push("dropped");
            panic!("a bug in a destructor");
        }
    }
    let router = hello().fallback(async || {
        let _brittle = Brittle;
        log().push("entered");
        future::pending::<()>().await
    });
    for version in VERSIONS {
        let Running { app, address, log } = serve(router.clone()).await;
        let mut client = Client::connect(address, version).await;
        tokio::select! {
            answer = client.get("/brittle") => panic!("{answer:?}"),
            () = log.seen("entered") => drop(client),
        }
        log.seen("dropped").await;
        assert_eq!(client::get(address, "/").await, ok("hello"));
        app.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn connect_info_gives_the_peers_address() {
    let router =
        Router::new().fallback(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string());
    let running = serve_with(Server::new().connect_info(), router, |builder| builder).await;
    let stream = TcpStream::connect(running.address).await.unwrap();
    let own = stream.local_addr().unwrap().to_string();
    assert_eq!(Client::over(stream, Version::Http1).await.get("/").await.unwrap(), ok(&own));
}

#[tokio::test]
async fn a_handler_that_blocks_its_thread_is_reported() {
    let router = Router::new().fallback(async || std::thread::sleep(Duration::from_millis(120)));
    let Running { app, address, .. } = serve(router).await;
    assert_eq!(client::get(address, "/").await.0, 200);
    app.shutdown().await.unwrap();
    assert!(app.handle().events().iter().any(|event| matches!(
        event.kind(),
        EventKind::TaskBlocked { subsystem: "Api", task, longest_poll, .. }
            if &**task == "http" && longest_poll.as_millis() >= 120
    )));
}

#[cfg(unix)]
#[tokio::test]
async fn a_unix_socket_is_served() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("api.sock");
    let listener = tokio::net::UnixListener::bind(&path).unwrap();
    let builder = api(&Log::default(), |cx| kernel::http::serve(cx, listener, hello()));
    let app = builder.boot().await.unwrap();
    let stream = tokio::net::UnixStream::connect(&path).await.unwrap();
    assert_eq!(Client::over(stream, Version::Http1).await.get("/").await.unwrap(), ok("hello"));
    app.shutdown().await.unwrap();
}

/// Accepts what a test queues, in memory, so that time can be paused.
struct Queued {
    queue: mpsc::UnboundedReceiver<io::Result<DuplexStream>>,
    attempts: Arc<Mutex<Vec<Instant>>>,
}

impl Listener for Queued {
    type Io = DuplexStream;
    type Addr = ();

    async fn accept(&mut self) -> io::Result<(DuplexStream, ())> {
        self.attempts.lock().unwrap().push(Instant::now());
        Ok((self.queue.recv().await.expect("the test keeps the queue open")?, ()))
    }
}

struct InMemory {
    app: kernel::App,
    queue: mpsc::UnboundedSender<io::Result<DuplexStream>>,
    attempts: Arc<Mutex<Vec<Instant>>>,
}

impl InMemory {
    async fn serve(server: Server, router: Router) -> Self {
        let ((sender, queue), attempts) = (mpsc::unbounded_channel(), Arc::default());
        let listener = Queued { queue, attempts: Arc::clone(&attempts) };
        let builder = api(&Log::default(), |cx| server.serve(cx, listener, router));
        Self { app: builder.boot().await.unwrap(), queue: sender, attempts }
    }

    fn connect(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(4096);
        self.queue.send(Ok(theirs)).unwrap();
        ours
    }

    fn fail(&self, times: usize) {
        (0..times).for_each(|_| self.queue.send(Err(io::Error::other("no files"))).unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn accept_errors_back_off_to_a_second_and_the_server_recovers() {
    let server = InMemory::serve(Server::new(), hello()).await;
    server.fail(10);
    let mut client = Client::over(server.connect(), Version::Http1).await;
    assert_eq!(client.get("/").await.unwrap(), ok("hello"));

    let attempts = server.attempts.lock().unwrap().clone();
    let pauses: Vec<_> = attempts.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
    assert_eq!(pauses[..10], [5, 10, 20, 40, 80, 160, 320, 640, 1000, 1000]);
    server.app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_interrupts_the_pause_after_an_accept_error() {
    let server = InMemory::serve(Server::new(), hello()).await;
    server.fail(100);
    sleep(Duration::from_millis(1300)).await;
    let asked = Instant::now();
    server.app.shutdown().await.unwrap();
    assert_eq!(asked.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_header_that_trickles_in_is_cut_off_at_the_idle_timeout() {
    let server = Server::new().idle_timeout(Duration::from_secs(20));
    let server = InMemory::serve(server, hello()).await;
    let (mut reader, mut writer) = tokio::io::split(server.connect());
    let opened = Instant::now();
    tokio::spawn(async move {
        writer.write_all(b"GET / HTTP/1.1\r\nName: ").await.unwrap();
        while writer.write_all(b"a").await.is_ok() {
            sleep(Duration::from_secs(1)).await;
        }
    });
    assert_eq!(crate::fixture::soon(reader.read(&mut [0])).await.unwrap(), 0);
    assert!((20..=25).contains(&opened.elapsed().as_secs()), "{:?}", opened.elapsed());
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_spares_slow_handlers_and_connections_in_use() {
    let router = hello().route("/slow", get(async || sleep(Duration::from_secs(50)).await));
    let server = InMemory::serve(Server::new().idle_timeout(Duration::from_secs(20)), router).await;
    for version in VERSIONS {
        let mut client = Client::over(server.connect(), version).await;
        assert_eq!(client.get("/slow").await.unwrap().0, 200);
        for _ in 0..5 {
            sleep(Duration::from_secs(19)).await;
            assert_eq!(client.get("/").await.unwrap(), ok("hello"));
        }
        sleep(Duration::from_secs(26)).await;
        client.get("/").await.unwrap_err();
    }
}

#[test]
#[should_panic = "the idle timeout of a server must be longer than zero"]
fn an_idle_timeout_of_zero_is_refused() {
    let _ = Server::new().idle_timeout(Duration::ZERO);
}
