//! A rotated credential is picked up by a reload and a restart of the one subsystem that uses it.
//!
//! ```sh
//! echo 'payments.api_key = "first-1111"' > rotation.toml
//! cargo run -p ideas --example rotation &
//! curl localhost:8080/pay                                   # paid with the key ending in 1111
//! echo 'payments.api_key = "second-2222"' > rotation.toml
//! sleep 1; curl localhost:8080/pay                          # paid with the key ending in 2222
//! ```

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::{Router, extract::State, routing::get};
use kernel::http::Web;
use kernel::prelude::*;

#[config(section = "payments")]
#[derive(serde::Deserialize)]
struct PaymentsConfig {
    api_key: Reloadable<String>,
}

/// Stands for a client library that takes its key once, when it logs in.
struct Session {
    key_ending: String,
}

async fn log_in(api_key: &str) -> kernel::Result<Session> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    let Some((_, ending)) = api_key.split_once('-') else { anyhow::bail!("the key was refused") };
    Ok(Session { key_ending: ending.to_owned() })
}

struct Payments {
    session: Session,
}

#[subsystem(restart)]
impl Payments {
    async fn new(config: &PaymentsConfig, cx: &Start<Self>) -> kernel::Result<Self> {
        // Subscribed before the key is read, so that no change is missed.
        let (mut keys, handle) = (config.api_key.changes(), cx.handle());
        let session = log_in(&config.api_key.get()).await?;
        cx.spawn("rotate", async move {
            keys.next().await;
            Ok(handle.restart::<Self>().await?)
        });
        Ok(Self { session })
    }

    // During a restart, these requests wait for the next `Payments`.
    #[contribute]
    fn routes(self: Arc<Self>) -> Router {
        let pay = async |State(payments): State<Arc<Self>>| {
            format!("paid with the key ending in {}\n", payments.session.key_ending)
        };
        Router::new().route("/pay", get(pay)).with_state(self)
    }
}

/// Has no use for the key, and so is served throughout.
#[kernel::contribute]
fn catalogue() -> Router {
    Router::new().route("/products", get(async || "tea, coffee\n"))
}

fn shop(config: &Path) -> kernel::Builder {
    Kernel::builder().config_file(config).watch_config().with::<Web>()
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().init();
    shop(Path::new("rotation.toml")).main()
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// The body of an answer that must be 200.
    async fn fetch(address: SocketAddr, path: &str) -> String {
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{response}");
        response.lines().last().unwrap().to_owned()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_new_key_is_used_and_no_request_fails_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("rotation.toml");
        let write = |key: u32| std::fs::write(&file, format!("payments.api_key = 'key-{key}'"));
        write(0).unwrap();
        let app = shop(&file).set("http.addr", "127.0.0.1:0").boot().await.unwrap();
        let address = app.get::<Web>().local_addr().unwrap();

        let mut served_while_down = 0;
        let browse = async {
            loop {
                assert_eq!(fetch(address, "/products").await, "tea, coffee");
                served_while_down += u32::from(!app.handle().health().is_ready());
            }
        };
        let rotate = async {
            for key in 1..=5 {
                write(key).unwrap();
                app.handle().reload().unwrap();
                while !fetch(address, "/pay").await.ends_with(&format!("ending in {key}")) {}
            }
        };
        tokio::select! {
            () = browse => {}
            rotated = tokio::time::timeout(Duration::from_secs(30), rotate) => rotated.unwrap(),
        }
        assert!(served_while_down > 0);
        app.shutdown().await.unwrap();
    }
}
