//! The request rate of `kernel::http::serve` and of `Web` against `axum::serve`, over the loopback interface.
//!
//! The handler does nothing and the client little, so that the server's own cost shows.

#[cfg(feature = "tls")]
pub mod tls;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::serve::ListenerExt;
use axum::{Router, routing::get};
use kernel::http::{Layers, Web};
use kernel::prelude::*;
use kernel::{App, Builder};
use tokio::net::TcpListener;
use tower_http::cors::CorsLayer;
use tower_http::trace::TraceLayer;

use crate::measure::{Flavor, interleave};
use crate::table;

const CONNECTIONS: usize = 32;
const REQUESTS_EACH: usize = 32;
const BODY: &str = "hello\n";

pub fn run() -> Result<()> {
    for flavor in Flavor::both()? {
        let (app, [serve, web, axum]) = flavor.run(start_all())?;
        compare::<Http1>("HTTP/1.1", &flavor, [serve, axum]);
        compare::<Http2>("HTTP/2", &flavor, [serve, axum]);
        compare::<Http1>("HTTP/1.1, `Web`", &flavor, [web, axum]);
        compare::<Http2>("HTTP/2, `Web`", &flavor, [web, axum]);
        flavor.run(async move { app.shutdown().await })?;

        let (app, servers) = flavor.run(start_layered())?;
        compare::<Http1>("HTTP/1.1, `Web` with `Layers`", &flavor, servers);
        compare::<Http2>("HTTP/2, `Web` with `Layers`", &flavor, servers);
        flavor.run(async move { app.shutdown().await })?;
    }
    Ok(())
}

fn compare<C: Connection>(case: &str, flavor: &Flavor, servers: [SocketAddr; 2]) {
    compare_over::<C>(case, "`axum::serve`", flavor, servers, connect);
}

fn compare_over<C: Connection>(
    case: &str,
    peer: &str,
    flavor: &Flavor,
    servers: [SocketAddr; 2],
    connect: impl Fn(SocketAddr) -> io::Result<Box<dyn Stream>> + Clone + Send + 'static,
) {
    let turn = |server| {
        let connect = connect.clone();
        let load =
            async move { tokio::task::spawn_blocking(move || load::<C>(|| connect(server))).await };
        flavor.run(load).expect("the client does not panic").expect("every request is answered")
    };
    let [ours, axum] =
        interleave(Duration::from_secs(5), [&|| turn(servers[0]), &|| turn(servers[1])]);
    let rates = axum.over(&ours);
    let (low, median, high) = (rates.quantile(0.25), rates.median(), rates.quantile(0.75));
    table::row([
        &format!("Request rate, {case}"),
        flavor.name,
        &format!("{:.0}/s", ours.median().recip()),
        &format!("{peer} {:.0}/s", axum.median().recip()),
        &format!("{median:.2}x ({low:.2}-{high:.2})"),
        "",
    ]);
}

fn router() -> Router {
    Router::new().route("/", get(async || BODY))
}

#[kernel::input]
struct Socket(Mutex<Option<TcpListener>>);

#[subsystem(phase = Runtime, on_demand, depends_on = [Socket])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let listener = cx.of::<Socket>().0.lock().unwrap().take().expect("one start");
        kernel::http::serve(cx, listener, router());
        Ok(())
    }
}

struct Pages;

#[subsystem(on_demand)]
impl Pages {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn measured(&self) -> Router {
        router()
    }

    /// So that `Web` has routers to choose between.
    #[contribute]
    fn other(&self) -> Router {
        Router::new().route("/other", get(async || BODY))
    }
}

struct Middleware;

#[subsystem(on_demand)]
impl Middleware {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn layers(&self) -> Layers {
        Layers::new().layer(CorsLayer::permissive()).layer(TraceLayer::new_for_http())
    }
}

async fn start_all() -> Result<(App, [SocketAddr; 3])> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let serve = listener.local_addr()?;
    let builder = Kernel::builder().select::<Api>().input(Socket(Some(listener).into()));
    let (app, [web, axum]) = start_web_and_axum(builder, router()).await?;
    Ok((app, [serve, web, axum]))
}

async fn start_layered() -> Result<(App, [SocketAddr; 2])> {
    let layered = router().layer(CorsLayer::permissive()).layer(TraceLayer::new_for_http());
    start_web_and_axum(Kernel::builder().select::<Middleware>(), layered).await
}

/// Every server sets `TCP_NODELAY` and waits for a graceful shutdown.
async fn start_web_and_axum(builder: Builder, for_axum: Router) -> Result<(App, [SocketAddr; 2])> {
    let app =
        builder.select::<Web>().select::<Pages>().set("http.addr", "127.0.0.1:0").boot().await?;
    let web = app.enter(async { Web::current().local_addr() }).await.expect("it has bound a port");

    let theirs = TcpListener::bind("127.0.0.1:0").await?;
    let axum = theirs.local_addr()?;
    let theirs = theirs.tap_io(|stream| stream.set_nodelay(true).expect("the peer is there"));
    let handle = app.handle();
    let stopped = async move { drop(handle.wait().await) };
    tokio::spawn(axum::serve(theirs, for_axum).with_graceful_shutdown(stopped).into_future());
    Ok((app, [web, axum]))
}

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

fn connect(server: SocketAddr) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    Ok(Box::new(stream))
}

/// The seconds per request, with one in flight on each connection. Connecting is not timed.
fn load<C: Connection>(connect: impl Fn() -> io::Result<Box<dyn Stream>>) -> io::Result<f64> {
    let open = |_| C::open(BufReader::new(connect()?));
    let mut connections = (0..CONNECTIONS).map(open).collect::<io::Result<Vec<C>>>()?;
    let mut wave = || {
        connections.iter_mut().try_for_each(C::ask)?;
        connections.iter_mut().try_for_each(C::hear)
    };
    wave()?;
    let began = Instant::now();
    (0..REQUESTS_EACH).try_for_each(|_| wave())?;
    Ok(began.elapsed().as_secs_f64() / (CONNECTIONS * REQUESTS_EACH) as f64)
}

trait Connection: Sized + 'static {
    fn open(stream: BufReader<Box<dyn Stream>>) -> io::Result<Self>;
    fn ask(&mut self) -> io::Result<()>;
    /// Reads up to the end of the expected body.
    fn hear(&mut self) -> io::Result<()>;
}

struct Http1 {
    stream: BufReader<Box<dyn Stream>>,
    line: String,
}

impl Connection for Http1 {
    fn open(stream: BufReader<Box<dyn Stream>>) -> io::Result<Self> {
        Ok(Self { stream, line: String::new() })
    }

    fn ask(&mut self) -> io::Result<()> {
        self.stream.get_mut().write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
    }

    fn hear(&mut self) -> io::Result<()> {
        loop {
            self.line.clear();
            if self.stream.read_line(&mut self.line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if self.line == BODY {
                return Ok(());
            }
        }
    }
}

struct Http2 {
    stream: BufReader<Box<dyn Stream>>,
    next_id: u32,
    payload: Vec<u8>,
}

impl Connection for Http2 {
    fn open(mut stream: BufReader<Box<dyn Stream>>) -> io::Result<Self> {
        // The preface, and a SETTINGS frame that changes nothing.
        stream.get_mut().write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0")?;
        Ok(Self { stream, next_id: 1, payload: Vec::new() })
    }

    fn ask(&mut self) -> io::Result<()> {
        // A HEADERS frame that ends its stream: GET, http, / and the authority `a`.
        let mut frame = *b"\0\0\x06\x01\x05\0\0\0\0\x82\x86\x84\x01\x01a";
        frame[5..9].copy_from_slice(&self.next_id.to_be_bytes());
        self.next_id += 2;
        self.stream.get_mut().write_all(&frame)
    }

    fn hear(&mut self) -> io::Result<()> {
        const DATA: u8 = 0;
        loop {
            let mut head = [0; 9];
            self.stream.read_exact(&mut head)?;
            self.payload.resize(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize, 0);
            self.stream.read_exact(&mut self.payload)?;
            if head[3] == DATA && self.payload == BODY.as_bytes() {
                return Ok(());
            }
        }
    }
}
