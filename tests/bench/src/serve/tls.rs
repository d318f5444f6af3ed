//! The request rate of `Web` over TLS against axum-server. Both use rustls with ring.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Result;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use kernel::App;
use kernel::http::Web;
use kernel::prelude::*;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use super::{Connection, Http1, Http2, Pages, Stream, compare_over, connect, router};
use crate::measure::Flavor;

pub fn run() -> Result<()> {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let folder = Arc::new(tempfile::tempdir()?);
    std::fs::write(folder.path().join("cert.pem"), issued.cert.pem())?;
    std::fs::write(folder.path().join("key.pem"), issued.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone())?;
    #[expect(deprecated, reason = "it takes ring, the only provider in this build")]
    let client = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();

    for flavor in Flavor::both()? {
        let (app, servers) = flavor.run(start_both(folder.clone()))?;
        compare::<Http1>("HTTP/1.1, `Web` over TLS", &flavor, servers, &client, b"http/1.1");
        compare::<Http2>("HTTP/2, `Web` over TLS", &flavor, servers, &client, b"h2");
        flavor.run(async move { app.shutdown().await })?;
    }
    Ok(())
}

fn compare<C: Connection>(
    case: &str,
    flavor: &Flavor,
    servers: [SocketAddr; 2],
    client: &ClientConfig,
    protocol: &[u8],
) {
    let mut client = client.clone();
    client.alpn_protocols = vec![protocol.into()];
    let client = Arc::new(client);
    let connect = move |server| -> io::Result<Box<dyn Stream>> {
        let name = "localhost".try_into().expect("it is a name");
        let tls = ClientConnection::new(client.clone(), name).map_err(io::Error::other)?;
        Ok(Box::new(StreamOwned::new(tls, connect(server)?)))
    };
    compare_over::<C>(case, "axum-server", flavor, servers, connect);
}

async fn start_both(folder: Arc<TempDir>) -> Result<(App, [SocketAddr; 2])> {
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
    let builder = Kernel::builder().select::<Web>().select::<Pages>();
    let app = builder
        .set("http.addr", "127.0.0.1:0")
        .set("http.tls.cert", cert.display().to_string())
        .set("http.tls.key", key.display().to_string())
        .boot()
        .await?;
    let web = app.enter(async { Web::current().local_addr() }).await.expect("it has bound a port");

    let theirs = TcpListener::bind("127.0.0.1:0")?;
    theirs.set_nonblocking(true)?;
    let axum = theirs.local_addr()?;
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_pem_file(cert, key).await?);
    let server = axum_server::from_tcp(theirs)?.acceptor(acceptor.acceptor(NoDelayAcceptor::new()));
    tokio::spawn(server.serve(router().into_make_service()));
    Ok((app, [web, axum]))
}
