//! A task for each connection. They are forks of one scope, so a stop drains them all.

use kernel::Stopping;
use kernel::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

struct Echo(TcpListener);

#[subsystem]
impl Echo {
    async fn new() -> std::io::Result<Self> {
        Ok(Self(TcpListener::bind("127.0.0.1:0").await?))
    }

    #[task(restart)]
    async fn accept(&self, stopping: Stopping) -> kernel::Result<()> {
        kernel::scope(async |scope| {
            loop {
                let (socket, peer) = tokio::select! {
                    () = stopping.requested() => return Ok(()),
                    accepted = self.0.accept() => accepted?,
                };
                let session = echo(socket, stopping.clone());
                // A child's error would end the scope, and every other connection with it.
                scope.fork(async move {
                    session.await.unwrap_or_else(|error| eprintln!("{peer}: {error}"));
                    Ok(())
                });
            }
        })
        .await
    }
}

async fn echo(mut socket: TcpStream, stopping: Stopping) -> std::io::Result<()> {
    let (reader, mut writer) = socket.split();
    let mut lines = BufReader::new(reader).lines();
    loop {
        let line = tokio::select! {
            () = stopping.requested() => None,
            line = lines.next_line() => line?,
        };
        let Some(line) = line else { return Ok(()) };
        writer.write_all(format!("{line}\n").as_bytes()).await?;
    }
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    let app = Kernel::builder().boot().await?;
    let address = app.enter(async { Echo::current().0.local_addr() }).await?;
    let (mut client, mut line) =
        (BufReader::new(TcpStream::connect(address).await?), String::new());
    client.write_all(b"hello\n").await?;
    client.read_line(&mut line).await?;
    assert_eq!(line, "hello\n");

    app.shutdown().await?;
    assert_eq!(client.read_line(&mut line).await?, 0, "the session has ended");
    Ok(())
}
