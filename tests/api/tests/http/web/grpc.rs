//! tonic's routers and clients, on the same port as plain HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use axum::Router;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::{Code, Status, Streaming};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::util::BoxCloneService;
use tower::{Service, ServiceExt};

use super::{Shop, blog_routes, shop_routes, site};
use crate::client::{self, ok};
use crate::fixture::soon;

pub fn health_routes() -> Router {
    Routes::new(tonic_health::server::health_reporter().1).into_axum_router()
}

/// A second service, which refuses every call in a way of its own.
#[derive(Clone)]
struct Vault;

impl NamedService for Vault {
    const NAME: &str = "test.Vault";
}

impl Service<Request<Body>> for Vault {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        std::future::ready(Ok(Status::permission_denied("").into_http()))
    }
}

#[derive(Clone)]
pub struct Channel(BoxCloneService<Request<Body>, Response<Incoming>, hyper::Error>);

impl Channel {
    async fn connect(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap()).await
    }

    pub async fn over(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let io = TokioIo::new(io);
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        tokio::spawn(connection);
        Self(tower::service_fn(move |request| sender.send_request(request)).boxed_clone())
    }

    fn health(
        &self,
    ) -> HealthClient<BoxCloneService<Request<Body>, Response<Incoming>, hyper::Error>> {
        HealthClient::with_origin(self.0.clone(), "http://localhost".parse().unwrap())
    }

    pub async fn check(&self, service: &str) -> Result<ServingStatus, Code> {
        let answer = self.health().check(HealthCheckRequest { service: service.into() }).await;
        answer.map(|answer| answer.get_ref().status()).map_err(|status| status.code())
    }

    /// An open `Watch` that has given its first answer.
    async fn watch(&self) -> Streaming<HealthCheckResponse> {
        let watch = self.health().watch(HealthCheckRequest::default()).await;
        let mut watch = watch.unwrap().into_inner();
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
        watch
    }

    async fn code_of(&self, path: &str) -> Code {
        let request = Request::post(format!("http://localhost{path}"));
        let request = request.header("content-type", "application/grpc").body(Body::empty());
        let response = self.0.clone().oneshot(request.unwrap()).await.unwrap();
        Status::from_header_map(response.headers()).expect("a gRPC status").code()
    }
}

#[tokio::test]
async fn grpc_and_http_share_the_port_and_each_gets_its_own_kind_of_not_found() {
    let running = site(shop_routes, health_routes).boot().await;
    let channel = Channel::connect(running.address).await;
    assert_eq!(channel.check("").await, Ok(ServingStatus::Serving));
    assert_eq!(channel.check("other").await, Err(Code::NotFound));
    assert_eq!(channel.code_of("/test.Nothing/Get").await, Code::Unimplemented);
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 1"));
    assert_eq!(client::get(running.address, "/nothing").await.0, 404);
}

#[tokio::test]
async fn the_fallbacks_of_two_tonic_routers_do_not_clash() {
    let running = site(|_| Routes::new(Vault).into_axum_router(), health_routes).boot().await;
    let channel = Channel::connect(running.address).await;
    for _ in 0..2 {
        assert_eq!(channel.check("").await, Ok(ServingStatus::Serving));
        assert_eq!(channel.code_of("/test.Vault/Open").await, Code::PermissionDenied);
        assert_eq!(channel.code_of("/test.Nothing/Get").await, Code::Unimplemented);
        running.restart_shop().await;
    }
}

#[tokio::test]
async fn tonics_fallback_yields_to_one_that_a_user_wrote() {
    let running =
        site(|shop| shop_routes(shop).fallback(async || "app"), health_routes).boot().await;
    assert_eq!(client::get(running.address, "/nothing").await, ok("app"));
    assert_eq!(Channel::connect(running.address).await.check("").await, Ok(ServingStatus::Serving));
}

#[tokio::test]
async fn an_open_watch_ends_as_unavailable_and_does_not_slow_the_shutdown() {
    let running = site(shop_routes, health_routes).boot().await;
    let channel = Channel::connect(running.address).await;
    let mut watch = channel.watch().await;
    running.shut_down_promptly().await;
    assert_eq!(soon(watch.message()).await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test]
async fn a_channel_outlives_a_stop_of_its_service_and_gets_unavailable_meanwhile() {
    // A `Watch` would end by itself if the reporter were dropped with the router.
    let (_reporter, service) = tonic_health::server::health_reporter();
    let shop = move |_| Routes::new(service.clone()).into_axum_router();
    let running = site(shop, blog_routes).boot().await;
    let channel = Channel::connect(running.address).await;
    let mut watch = channel.watch().await;

    running.app.handle().stop::<Shop>().await.unwrap();
    assert_eq!(soon(watch.message()).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(channel.check("").await, Err(Code::Unavailable));
    running.app.handle().start::<Shop>().await.unwrap();
    channel.watch().await;
}
