//! An HTTP server over a storage subsystem. With the argument `few-files` it has few descriptors.

use std::process::ExitCode;

use axum::{Router, routing::get};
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
        kernel::http::serve(cx, listener, router);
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

fn main() -> ExitCode {
    let warnings = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    warnings.without_time().with_level(false).with_target(false).with_ansi(false).init();
    #[cfg(unix)]
    if std::env::args().any(|argument| argument == "few-files") {
        let limit = libc::rlimit { rlim_cur: 32, rlim_max: 32 };
        // SAFETY: the pointer is to a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    }
    Kernel::builder().main()
}
