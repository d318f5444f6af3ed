//! The clients of other crates as dependencies, with no wrapper around them.

use axum::Router;
use axum::routing::get;
use kernel::http::Web;
use kernel::prelude::*;
use tonic::service::Routes;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

type Http = reqwest::Client;
type Grpc = Channel;

#[kernel::contribute]
fn pages() -> Router {
    Router::new().route("/", get(async || "hello"))
}

#[kernel::contribute]
fn grpc() -> Router {
    Routes::new(tonic_health::server::health_reporter().1).into_axum_router()
}

fn url(web: &Web) -> String {
    format!("http://{}", web.local_addr().unwrap())
}

#[subsystem]
fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}

#[subsystem(phase = Runtime)]
async fn channel(web: &Web) -> Result<Grpc, tonic::transport::Error> {
    Endpoint::new(url(web))?.connect().await
}

#[subsystem(phase = Runtime)]
async fn page(web: &Web, client: &Http) -> reqwest::Result<String> {
    client.get(url(web)).send().await?.text().await
}

#[subsystem(phase = Runtime)]
async fn status(channel: Channel) -> Result<ServingStatus, tonic::Status> {
    Ok(HealthClient::new(channel).check(HealthCheckRequest::default()).await?.get_ref().status())
}

#[tokio::test]
async fn an_http_client_and_a_grpc_channel_reach_the_server() {
    let app = Kernel::builder().set("http.addr", "127.0.0.1:0").boot().await.unwrap();
    assert_eq!(*app.get::<page>(), "hello");
    assert_eq!(*app.get::<status>(), ServingStatus::Serving);
    app.shutdown().await.unwrap();
}
