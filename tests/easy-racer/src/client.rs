//! The eleven scenarios, with scopes for all concurrency.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use http_body_util::BodyExt;
use hyper::{Request, StatusCode, client::conn::http1};
use hyper_util::rt::TokioIo;
use kernel::scope::{Builder, race};
use kernel::{Context, scope};
use tokio::{net::TcpStream, time::sleep};

use crate::process::cpu_time;

const SECOND: Duration = Duration::from_secs(1);

/// Where requests go. Bind it around [`scenario`], and every racer inherits it.
pub struct Server(pub SocketAddr);
impl Context for Server {}

/// Runs one scenario and returns its answer, which should be `right`.
pub async fn scenario(number: u8) -> Result<String> {
    let requests = |count| (0..count).map(move |_| get(number.to_string()));
    match number {
        1 | 2 | 5 => race(requests(2)).await,
        3 => race(requests(10_000)).await,
        4 => race([SECOND, Duration::MAX].map(|limit| within(limit, "4"))).await,
        6 => race(requests(3)).await,
        7 => race([Duration::ZERO, 3 * SECOND].map(|delay| after(delay, "7"))).await,
        8 => race([use_resource(), use_resource()]).await,
        9 => letters().await,
        10 => busy_while_held(fastrand::u64(..)).await,
        11 => race([race(requests(1)), race(requests(2))]).await,
        _ => bail!("there is no scenario {number}; they run from 1 to 11"),
    }
}

async fn within(limit: Duration, path: &str) -> Result<String> {
    Builder::new().timeout(limit).run(async |_| get(path).await).await
}

async fn after(delay: Duration, path: &str) -> Result<String> {
    sleep(delay).await;
    get(path).await
}

/// The close is a graceful child, so it happens however the use ends, even by cancellation.
async fn use_resource() -> Result<String> {
    let id = get("8?open").await?;
    let close = format!("8?close={id}");
    scope(async move |s| {
        s.fork_graceful(|stopping| async move {
            stopping.requested().await;
            get(close).await
        });
        let answer = get(format!("8?use={id}")).await?;
        s.cancel();
        Ok(answer)
    })
    .await
}

async fn letters() -> Result<String> {
    scope(async |s| {
        let mut answers = s.as_completed([(); 10].map(|()| async { Ok(get("9").await) }));
        let mut word = String::new();
        while let Some(answer) = answers.next().await {
            word.extend(answer);
        }
        Ok(word)
    })
    .await
}

async fn busy_while_held(id: u64) -> Result<String> {
    scope(async |s| {
        s.fork(scope(async move |held| {
            held.fork_blocking(|stopping| {
                while !stopping.is_requested() {}
                Ok(())
            });
            get(format!("10?{id}")).await?;
            held.cancel();
            Ok(())
        }));
        loop {
            let (began, used) = (Instant::now(), cpu_time()?);
            sleep(SECOND).await;
            let load = (cpu_time()? - used).div_duration_f64(began.elapsed());
            match request(&format!("10?{id}={load}")).await? {
                (StatusCode::FOUND, _) => {}
                (StatusCode::OK, body) => return Ok(body),
                (status, body) => bail!("{status}: {body}"),
            }
        }
    })
    .await
}

/// The body of `GET /path`. Any status but 200 is an error.
pub async fn get(path: impl AsRef<str>) -> Result<String> {
    let (status, body) = request(path.as_ref()).await?;
    ensure!(status == StatusCode::OK, "{status}: {body}");
    Ok(body)
}

/// The connection is a child of the request, so its socket is closed when a race returns.
async fn request(path: &str) -> Result<(StatusCode, String)> {
    let address = Server::current().0;
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = http1::handshake(stream).await?;
    let request = Request::get(format!("/{path}")).header("host", address.to_string());
    scope(async move |s| {
        s.fork_into(connection);
        let (head, body) = sender.send_request(request.body(String::new())?).await?.into_parts();
        Ok((head.status, String::from_utf8(body.collect().await?.to_bytes().into())?))
    })
    .await
}
