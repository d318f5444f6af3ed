//! The service's own routes on `kernel::http::serve` and on `axum::serve`, in one process, taken
//! in turn. Eight keep-alive clients on loopback.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context as _, ensure};
use axum::Router;
use kernel::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const CLIENTS: usize = 8;

/// Takes the place of `Transport`.
#[subsystem(phase = Runtime, on_demand, collects = [Router])]
#[derive(Providers)]
struct Servers {
    #[provide]
    addrs: [SocketAddr; 2],
    listeners: Option<[TcpListener; 2]>,
}

impl Lifecycle for Servers {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        let ours = TcpListener::bind("127.0.0.1:0").await?;
        let axums = TcpListener::bind("127.0.0.1:0").await?;
        let addrs = [ours.local_addr()?, axums.local_addr()?];
        Ok(Self { addrs, listeners: Some([ours, axums]) })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let [ours, axums] = self.listeners.take().context("started twice")?;
        // `with_state` builds the routes now, and not again for each connection.
        let router = cx.collect::<Router>().into_iter().fold(Router::new(), Router::merge);
        let router: Router = router.with_state(());
        kernel::http::serve(cx, ours, router.clone());
        cx.spawn("axum", async { Ok(axum::serve(axums, router).await?) });
        Ok(())
    }
}

/// Sends one request many times. Every answer must be a success with a JSON body.
async fn client(addr: SocketAddr, request: String, count: usize) -> kernel::Result<()> {
    let mut stream = TcpStream::connect(addr).await?;
    let mut answer = Vec::with_capacity(1024);
    for _ in 0..count {
        stream.write_all(request.as_bytes()).await?;
        answer.clear();
        while !matches!(answer.last(), Some(b'}' | b']')) {
            ensure!(stream.read_buf(&mut answer).await? > 0, "the server hung up");
        }
        ensure!(answer.starts_with(b"HTTP/1.1 20"), "{}", String::from_utf8_lossy(&answer));
    }
    Ok(())
}

async fn measure(rounds: usize, count: usize) -> kernel::Result<()> {
    let addrs = ServersContext::current().addrs;
    let body = r#"{"items":[{"sku":"tea","quantity":1}]}"#;
    let head = "POST /orders HTTP/1.1\r\nhost: bench\r\ncontent-type: application/json";
    client(addrs[0], format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()), 1).await?;

    println!("Medians of {rounds} rounds; the ratio with its 10th to 90th percentile\n");
    println!("| Route | `serve`, per second | `axum::serve` | Ratio |\n|---|---|---|---|");
    for path in ["/orders/1", "/products/tea/bought-together"] {
        let request = format!("GET {path} HTTP/1.1\r\nhost: bench\r\n\r\n");
        let mut rates = [Vec::new(), Vec::new()];
        for round in 0..rounds {
            for server in [round % 2, 1 - round % 2] {
                let clients = (0..CLIENTS).map(|_| client(addrs[server], request.clone(), count));
                let began = Instant::now();
                kernel::scope::join_all(clients).await?;
                rates[server].push((CLIENTS * count) as f64 / began.elapsed().as_secs_f64());
            }
        }
        let ratios = rates[0].iter().zip(&rates[1]).map(|(ours, axums)| ours / axums).collect();
        let [[_, ours, _], [_, axums, _]] = rates.map(percentiles);
        let [low, ratio, high] = percentiles(ratios);
        println!("| `GET {path}` | {ours:.0} | {axums:.0} | {ratio:.2} ({low:.2} to {high:.2}) |");
    }
    Ok(())
}

fn percentiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [10, 50, 90].map(|percent| values[values.len() * percent / 100])
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    let full = std::env::args().any(|arg| arg == "--bench");
    let (rounds, count) = if full { (50, 100) } else { (1, 1) };
    let site = tempfile::tempdir()?;
    let database = site.path().join("orders.db").display().to_string();
    let service = orders::service().env_vars([("ORDERS_DB__PATH", database)]);
    Ok(service.select::<Servers>().run(measure(rounds, count)).await?)
}
