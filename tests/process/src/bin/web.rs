//! An HTTP server over a storage subsystem. The argument `files=N` limits its descriptors,
//! `uncapped` lets it use them all, `probes` adds a port for probes, and `admin` a second server.

use std::process::ExitCode;

use axum::{Router, routing::get};
use kernel::http::{Probes, Server};
use kernel::prelude::*;

#[subsystem(phase = Foundation)]
struct Storage;

impl Lifecycle for Storage {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        println!("storage closed");
        Ok(())
    }
}

#[subsystem(phase = Runtime, depends_on = [Storage])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("listening on {}", listener.local_addr()?);
        let router = Router::new().route("/", get(async || "hello").post(echo));
        let mut server = Server::new();
        if std::env::args().any(|argument| argument == "uncapped") {
            server = server.max_connections(usize::MAX);
        }
        server.serve(cx, listener, router.route("/file", get(open_a_file)));
        Ok(())
    }
}

/// It stops before `Api` does.
#[subsystem(phase = Runtime, depends_on = [Api])]
struct Admin;

impl Lifecycle for Admin {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        if std::env::args().any(|argument| argument == "admin") {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
            println!("admin on {}", listener.local_addr()?);
            kernel::http::serve(cx, listener, Router::new().route("/", get(async || "admin")));
        }
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        println!("admin closed");
        Ok(())
    }
}

/// Stays in flight for as long as the client withholds the body.
async fn echo(body: axum::body::Body) -> axum::body::Bytes {
    println!("entered");
    let body = axum::body::to_bytes(body, 1024).await.expect("the whole body");
    println!("answered");
    body
}

async fn open_a_file() -> String {
    format!("{:?}", std::fs::File::open("/dev/null").map(drop))
}

fn main() -> ExitCode {
    let warnings = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    warnings.without_time().with_level(false).with_target(false).with_ansi(false).init();
    #[cfg(unix)]
    if let Some(files) = std::env::args().find_map(|a| a.strip_prefix("files=")?.parse().ok()) {
        let limit = libc::rlimit { rlim_cur: files, rlim_max: files };
        // SAFETY: the pointer is to a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    }
    if !std::env::args().any(|argument| argument == "probes") {
        return Kernel::builder().main();
    }
    let probes = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
    println!("probes on {}", probes.local_addr().expect("it is bound"));
    let code = Kernel::builder().probes(Probes::from_listener(probes)).main();
    for thread in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let name = std::fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
        println!("thread {}", name.trim());
    }
    code
}
