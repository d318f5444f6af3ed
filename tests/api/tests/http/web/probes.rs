//! The probes on `Web`'s own port.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::{get, post};
use kernel::http::Web;

use super::{blog_routes, site};
use crate::client::{self, ok};

#[tokio::test]
async fn probes_on_web_pass_no_layer_and_take_nothing_else_from_the_routers() {
    let refuse = async |_: Request| Err::<Request, _>(StatusCode::UNAUTHORIZED);
    let shop = move |_| {
        let routes = Router::new().route("/{page}", get("page")).route("/livez", post("posted"));
        routes.layer(map_request(refuse))
    };
    let app = site(shop, blog_routes).builder.probes_on_web().boot().await.unwrap();
    let address = app.get::<Web>().local_addr().unwrap();
    for path in ["/livez", "/readyz", "/readyz?verbose"] {
        assert_eq!(client::get(address, path).await, ok("ok\n"), "{path}");
    }
    assert_eq!(client::get(address, "/livez2").await.0, 401);
    assert_eq!(client::get(address, "/blog").await, ok("blog"));
    let post = b"POST /livez HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n";
    let answer = client::until_closed(client::send_raw(address, post).await).await;
    assert!(answer.starts_with(b"HTTP/1.1 401"));
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_route_that_the_probes_would_hide_fails_the_boot() {
    let shop = |_| Router::new().route("/readyz", get("mine"));
    let error = site(shop, blog_routes).builder.probes_on_web().boot().await.unwrap_err();
    assert!(error.to_string().contains("a router has the route `GET /readyz`"), "{error}");
}
