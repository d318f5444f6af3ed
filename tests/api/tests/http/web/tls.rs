//! `[http.tls]` and `TlsListener`, against rustls' client and against curl.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use axum::extract::ConnectInfo;
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::future::join_all;
use kernel::ErrorKind;
use kernel::http::{ClientCertificate, TlsConfig, TlsListener};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::grpc::{Channel, health_routes};
use super::{Planned, Shop, site};
use crate::client::{Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::{self, soon};
use crate::slow_peers;

/// An authority, and a folder with its certificate and a server's.
struct Pki {
    authority: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

type Identity = (Certificate, KeyPair);

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    params
}

impl Pki {
    fn new() -> Self {
        let mut params = named("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let pki = Self { authority, folder: tempfile::tempdir().unwrap() };
        pki.write("ca.pem", pki.authority.pem());
        pki.write("app.toml", "[http.tls]\ncert = \"cert.pem\"\nkey = \"key.pem\"\n");
        pki.renew();
        pki
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn issue(&self, name: &str) -> Identity {
        let key = KeyPair::generate().unwrap();
        (named(name).signed_by(&key, &self.authority).unwrap(), key)
    }

    /// Gives the server's new certificate.
    fn renew(&self) -> Vec<u8> {
        let (cert, key) = self.issue("localhost");
        self.write("cert.pem", cert.pem());
        self.write("key.pem", key.serialize_pem());
        cert.der().to_vec()
    }

    fn site(&self) -> Planned {
        let mut planned = site(routes, health_routes);
        planned.builder = planned.builder.config_file(self.path("app.toml"));
        planned
    }

    fn site_for_known_clients(&self) -> Planned {
        self.site().set("http.tls.client_ca", self.path("ca.pem").to_str().unwrap())
    }

    async fn handshake<I: AsyncRead + AsyncWrite + Unpin>(
        &self,
        io: I,
        version: Version,
        identity: Option<&Identity>,
    ) -> io::Result<TlsStream<I>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).unwrap();
        #[expect(deprecated, reason = "it takes ring, the only provider in this build")]
        let config = ClientConfig::builder().with_root_certificates(roots);
        let mut config = match identity {
            None => config.with_no_client_auth(),
            Some((cert, key)) => {
                let key = key.serialize_der().try_into().unwrap();
                config
                    .with_client_auth_cert(
                        vec![cert.der().clone(), self.authority.der().clone()],
                        key,
                    )
                    .unwrap()
            }
        };
        let protocol: &[u8] = if matches!(version, Version::Http2) { b"h2" } else { b"http/1.1" };
        config.alpn_protocols = vec![protocol.into()];
        let connector = TlsConnector::from(Arc::new(config));
        let stream = soon(connector.connect("localhost".try_into().unwrap(), io)).await?;
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(protocol));
        Ok(stream)
    }

    async fn connect(&self, address: SocketAddr, version: Version) -> TlsStream<TcpStream> {
        self.handshake(TcpStream::connect(address).await.unwrap(), version, None).await.unwrap()
    }

    async fn client(&self, address: SocketAddr, version: Version) -> Client {
        Client::over(self.connect(address, version).await, version).await
    }

    async fn certificate_of(&self, address: SocketAddr) -> Vec<u8> {
        let stream = self.connect(address, Version::Http1).await;
        stream.get_ref().1.peer_certificates().unwrap()[0].to_vec()
    }
}

fn routes(_: Arc<Shop>) -> Router {
    let whoami = async |Extension(it): Extension<ClientCertificate>| format!("{:?}", it.der());
    let chain = async |Extension(it): Extension<ClientCertificate>| {
        format!("{:?}", Vec::from_iter(it.intermediates()))
    };
    let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.ip().to_string();
    let endless = async || {
        let chunks = futures_util::stream::pending::<io::Result<String>>();
        (super::streams::EVENTS, axum::body::Body::from_stream(chunks))
    };
    slow_peers::routes()
        .route("/whoami", get(whoami))
        .route("/chain", get(chain))
        .route("/peer", get(peer))
        .route("/endless", get(endless))
}

#[tokio::test]
async fn http_grpc_and_websockets_are_served_and_plain_http_is_not() {
    let pki = Pki::new();
    let running = pki.site().boot().await;
    for version in VERSIONS {
        let mut client = pki.client(running.address, version).await;
        assert_eq!(client.get("/peer").await.unwrap(), ok("127.0.0.1"));
    }
    let channel = Channel::over(pki.connect(running.address, Version::Http2).await).await;
    channel.check("").await.unwrap();
    Client::connect(running.address, Version::Http1).await.get("/").await.unwrap_err();

    let stream = pki.connect(running.address, Version::Http1).await;
    slow_peers::hear_farewell_over(stream, async { running.app.shutdown().await.unwrap() }).await;
}

#[tokio::test]
async fn a_shutdown_serves_a_slow_reader_in_full_and_resets_a_cut_http_1_0_response() {
    let pki = Pki::new();
    let running = pki.site().boot().await;
    let mut cut = pki.connect(running.address, Version::Http1).await;
    cut.write_all(b"GET /endless HTTP/1.0\r\n\r\n").await.unwrap();
    cut.read_u8().await.unwrap();
    let slow = slow_peers::throttled(running.address).await;
    let slow = pki.handshake(slow, Version::Http2, None).await.unwrap();

    let stop = async { running.app.shutdown().await.unwrap() };
    slow_peers::download_slowly(Client::over(slow, Version::Http2).await, stop).await;
    let error = cut.read_to_end(&mut Vec::new()).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn with_a_client_ca_a_handler_reads_the_certificate_and_strangers_are_refused() {
    let pki = Pki::new();
    let running = pki.site_for_known_clients().boot().await;
    let (known, stranger) = (pki.issue("alice"), Pki::new().issue("alice"));
    for version in VERSIONS {
        let tcp = async || TcpStream::connect(running.address).await.unwrap();
        let stream = pki.handshake(tcp().await, version, Some(&known)).await.unwrap();
        let mut client = Client::over(stream, version).await;
        let (own, others) = (&**known.0.der(), [&**pki.authority.der()]);
        assert_eq!(client.get("/whoami").await.unwrap(), ok(&format!("{own:?}")));
        assert_eq!(client.get("/chain").await.unwrap(), ok(&format!("{others:?}")));

        for identity in [None, Some(&stranger)] {
            // In TLS 1.3, a client learns of its refusal only at its first read.
            let mut stream = pki.handshake(tcp().await, version, identity).await.unwrap();
            let error = soon(stream.read_u8()).await.unwrap_err();
            assert!(error.to_string().contains("fatal alert"), "{error}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_certificate_is_renewed_under_load_and_no_request_fails() {
    let pki = Pki::new();
    let running = pki.site().boot().await;
    let done = AtomicBool::new(false);
    let load = join_all(VERSIONS.map(async |version| {
        let mut kept = pki.client(running.address, version).await;
        while !done.load(Ordering::Relaxed) {
            assert_eq!(kept.get("/").await.unwrap(), ok("hello"));
            let mut new = pki.client(running.address, version).await;
            assert_eq!(new.get("/").await.unwrap(), ok("hello"));
        }
    }));
    let renew = async {
        for _ in 0..20 {
            let renewed = pki.renew();
            running.app.handle().reload().unwrap();
            assert_eq!(pki.certificate_of(running.address).await, renewed);
        }
        done.store(true, Ordering::Relaxed);
    };
    tokio::join!(load, renew);
}

#[tokio::test]
async fn a_bad_renewal_keeps_the_old_certificate_and_a_reload_follows_new_paths() {
    let pki = Pki::new();
    let old = pki.renew();
    let running = pki.site().boot().await;
    let (cert, key) = pki.issue("localhost");
    pki.write("cert.pem", cert.pem());
    let error = running.app.handle().reload().unwrap_err().to_string();
    assert!(error.contains("`http.tls.key`"), "{error}");
    assert_eq!(pki.certificate_of(running.address).await, old);

    pki.write("next.pem", key.serialize_pem());
    pki.write("app.toml", "[http.tls]\ncert = \"cert.pem\"\nkey = \"next.pem\"\n");
    running.app.handle().reload().unwrap();
    assert_eq!(pki.certificate_of(running.address).await, **cert.der());
}

#[tokio::test]
async fn the_files_are_read_again_each_minute_without_a_reload() {
    let pki = Pki::new();
    let running = pki.site().boot().await;
    let renewed = pki.renew();
    assert_ne!(pki.certificate_of(running.address).await, renewed);
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!(pki.certificate_of(running.address).await, renewed);
}

#[test]
fn a_bad_file_is_a_config_error_that_names_its_key_and_shows_no_secret() {
    let other = Pki::new().issue("localhost");
    let (secret, cert) = (other.1.serialize_pem(), other.0.pem());
    let encrypted = secret.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let cases: [(_, Option<&[u8]>, _, _); 10] = [
        ("cert.pem", None, "cert", "cannot read the file"),
        ("key.pem", None, "key", "cannot read the file"),
        ("ca.pem", None, "client_ca", "cannot read the file"),
        ("key.pem", Some(secret.as_bytes()), "key", "does not match"),
        ("cert.pem", Some(other.0.der()), "cert", "expected PEM"),
        ("cert.pem", Some(secret.as_bytes()), "cert", "expected PEM"),
        ("ca.pem", Some(b""), "client_ca", "expected PEM"),
        ("key.pem", Some(cert.as_bytes()), "key", "expected PEM"),
        ("key.pem", Some(&secret.as_bytes()[..100]), "key", "cut short"),
        ("key.pem", Some(encrypted.as_bytes()), "key", "encrypted"),
    ];
    for (file, content, key, problem) in cases {
        let pki = Pki::new();
        match content {
            Some(content) => pki.write(file, content),
            None => fs::remove_file(pki.path(file)).unwrap(),
        }
        let error = pki.site_for_known_clients().builder.check().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        let text = error.to_string();
        assert!(text.contains(&format!("`http.tls.{key}`")) && text.contains(problem), "{text}");
        assert!(!text.contains(secret.lines().nth(1).unwrap()), "{text}");
    }
}

#[test]
fn a_section_with_a_missing_or_an_unknown_key_is_an_error() {
    let pki = Pki::new();
    let whole = fs::read_to_string(pki.path("app.toml")).unwrap();
    let unknown = format!("{whole}trusted = \"ca.pem\"\n");
    for (text, named) in [("[http.tls]\ncert = \"cert.pem\"\n", "key"), (&unknown, "trusted")] {
        pki.write("app.toml", text);
        let error = pki.site().builder.check().unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[tokio::test]
async fn files_are_read_as_editors_save_them_and_may_be_one() {
    let pki = Pki::new();
    let (cert, key) = pki.issue("localhost");
    let text = format!("\u{feff}{}a comment\n  {}", cert.pem(), key.serialize_pem());
    pki.write("both.pem", text.replace('\n', "\r\n").trim_end());
    pki.write("app.toml", "[http.tls]\ncert = \"both.pem\"\nkey = \"both.pem\"\n");
    let running = pki.site().boot().await;
    assert_eq!(pki.certificate_of(running.address).await, **cert.der());
}

const HALF_A_HELLO: &[u8] = b"\x16\x03\x01\x02\x00\x01";

#[tokio::test]
async fn clients_that_never_finish_a_handshake_hold_up_no_request_and_no_shutdown() {
    for cap in ["1000", "4"] {
        let pki = Pki::new();
        let running = pki.site().set("http.max_connections", cap).boot().await;
        let mut stalled = Vec::new();
        for opening in [HALF_A_HELLO, b""].repeat(6) {
            stalled.push(send_raw(running.address, opening).await);
        }
        let began = Instant::now();
        let answer = pki.client(running.address, Version::Http1).await.get("/").await;
        assert_eq!(answer.unwrap(), ok("hello"));
        running.app.shutdown().await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
    }
}

#[tokio::test]
async fn at_the_cap_a_distant_client_has_time_to_finish_its_handshake() {
    let pki = Pki::new();
    let running = pki.site().set("http.max_connections", "1").boot().await;
    let tcp = TcpStream::connect(running.address).await.unwrap();
    let mut handshake = std::pin::pin!(pki.handshake(tcp, Version::Http1, None));
    // It sends its hello, and the reply takes a while to reach it.
    assert!(futures_util::FutureExt::now_or_never(handshake.as_mut()).is_none());
    let _newcomer = send_raw(running.address, b"").await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    let mut distant = Client::over(handshake.await.unwrap(), Version::Http1).await;
    assert_eq!(distant.get("/").await.unwrap(), ok("hello"));
}

#[tokio::test]
async fn a_handshake_has_ten_seconds() {
    let pki = Pki::new();
    let running = pki.site().boot().await;
    let stalled = send_raw(running.address, HALF_A_HELLO).await;
    // Connections are accepted in order.
    pki.connect(running.address, Version::Http1).await;
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(5)).await;
    tokio::time::resume();
    assert_eq!(stalled.try_read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(6)).await;
    tokio::time::resume();
    let closed = tokio::time::timeout(Duration::from_secs(2), until_closed(stalled));
    assert!(closed.await.unwrap().is_empty());
}

#[tokio::test]
async fn serve_takes_the_same_listener_and_keeps_its_certificate_when_a_renewal_is_bad() {
    let pki = Pki::new();
    let config = TlsConfig::new(pki.path("cert.pem"), pki.path("key.pem"));
    let running = fixture::start(
        move |cx, tcp| {
            kernel::http::serve(
                cx,
                TlsListener::new(cx, tcp, &config).unwrap(),
                slow_peers::routes(),
            );
        },
        |builder| builder,
    );
    let running = running.await;
    let renewed = pki.renew();
    running.app.handle().reload().unwrap();
    pki.write("key.pem", "");
    running.app.handle().reload().unwrap();
    assert_eq!(pki.certificate_of(running.address).await, renewed);
    assert_eq!(
        pki.client(running.address, Version::Http2).await.get("/").await.unwrap(),
        ok("hello")
    );
}

#[tokio::test]
#[ignore = "needs curl; .ci/peers runs it"]
async fn peer_curl_speaks_both_versions_of_http_and_of_tls_with_a_client_certificate() {
    let pki = Pki::new();
    let running = pki.site_for_known_clients().boot().await;
    let (cert, key) = pki.issue("alice");
    pki.write("alice.pem", cert.pem() + &key.serialize_pem());
    let port = running.address.port();
    let curl = async |arguments: &[&str]| {
        let mut curl = tokio::process::Command::new("curl");
        curl.current_dir(pki.path("")).args(["--disable", "--silent", "--show-error"]);
        curl.args(["--noproxy", "*", "--resolve", &format!("localhost:{port}:127.0.0.1")]);
        curl.args(["--cacert", "ca.pem", "--write-out", " %{http_version}"]).args(arguments);
        soon(curl.arg(format!("https://localhost:{port}/whoami")).output()).await.unwrap()
    };
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        for tls in ["1.2", "1.3"] {
            let output = curl(&[flag, "--tls-max", tls, "--cert", "./alice.pem"]).await;
            assert!(output.status.success(), "{output:?}");
            let expected = format!("{:?} {version}", &**cert.der());
            assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
            assert!(!curl(&[flag, "--tls-max", tls]).await.status.success());
        }
    }
}
