use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::Postgres;

/// Stands between a process and its database, as an address that moves in a failover does.
pub struct Relay {
    pub url: String,
    failovers: watch::Sender<()>,
}

impl Relay {
    pub async fn to(postgres: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, failovers) = (postgres.port, watch::Sender::new(()));
        let own_port = listener.local_addr().unwrap().port();
        let url = postgres.url().replace(&format!(":{port}/"), &format!(":{own_port}/"));
        let sender = failovers.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut failover = sender.subscribe();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    tokio::select! {
                        _ = copy_bidirectional(&mut client, &mut server) => {}
                        _ = failover.changed() => std::future::pending().await,
                    }
                });
            }
        });
        Self { url, failovers }
    }

    /// The connections so far stay open, and carry nothing more. New ones work.
    pub fn fail_over(&self) {
        self.failovers.send_replace(());
    }
}
