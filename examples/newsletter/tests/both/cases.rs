//! What the service does, seen from outside.

use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Deployment, Service, TOKEN, eventually, status, text};

fn subscribe(service: &Service, email: &str) -> RequestBuilder {
    service.post("/subscribers").json(&json!({ "email": email }))
}

pub async fn an_issue_reaches_the_confirmed_subscribers(mut deployment: Deployment) {
    let service = deployment.serve(&[]).await;
    for (email, id) in [("ada@example.com", "1"), ("bob@example.com", "2")] {
        assert_eq!(text(subscribe(&service, email)).await, id);
        assert_eq!(deployment.next_mail().await.answer(StatusCode::OK)["to"], email);
    }
    assert_eq!(status(subscribe(&service, "ada@example.com")).await, 409);
    assert_eq!(status(subscribe(&service, "ada")).await, 422);
    assert_eq!(status(service.post("/subscribers/2/confirm")).await, 204);
    assert_eq!(status(service.post("/subscribers/3/confirm")).await, 404);

    assert_eq!(text(service.post("/issues").body("News")).await, "1");
    let mail = json!({ "from": "news@example.com", "to": "bob@example.com", "text": "News" });
    assert_eq!(deployment.next_mail().await.answer(StatusCode::BAD_GATEWAY), mail);
    assert_eq!(deployment.next_mail().await.answer(StatusCode::OK), mail);
}

pub async fn the_layers_cover_both_routers_and_not_the_probes(deployment: Deployment) {
    let mut service = deployment.serve(&[("APP_LOG__LEVEL", Some("info,tower_http=debug"))]).await;
    let origin = "https://news.example.com";
    for path in ["/subscribers", "/issues", "/unknown"] {
        let request = service.anonymous(Method::POST, path).header("origin", origin);
        let refused = request.bearer_auth("wrong").send().await.unwrap();
        assert_eq!(refused.status(), 401, "{path}");
        assert_eq!(refused.headers()["access-control-allow-origin"], origin);

        let preflight = service.anonymous(Method::OPTIONS, path).header("origin", origin);
        let allowed = preflight.header("access-control-request-method", "POST").send().await;
        assert_eq!(allowed.unwrap().headers()["access-control-allow-methods"], "*", "{path}");
        service.logged(&format!("uri={path}")).await;
    }
    assert_eq!(status(service.get("/unknown")).await, 404);
    assert_eq!(status(service.get("/issues")).await, 405);
    for path in ["/livez", "/readyz", "/metrics"] {
        assert_eq!(status(service.anonymous(Method::GET, path)).await, 200, "{path}");
    }
}

pub async fn requests_are_counted_by_route_and_status(deployment: Deployment) {
    let service = deployment.serve(&[]).await;
    for path in ["/subscribers/7/confirm", "/subscribers/8/confirm", "/made-up"] {
        assert_eq!(status(service.post(path)).await, 404);
    }
    let metrics = text(service.anonymous(Method::GET, "/metrics")).await;
    let parts = [
        "http_server_request_duration_seconds_count{",
        r#"http_request_method="POST""#,
        r#"http_route="/subscribers/{id}/confirm""#,
        r#"http_response_status_code="404""#,
    ];
    let series = metrics.lines().find(|line| parts.iter().all(|part| line.contains(part)));
    assert!(series.is_some_and(|line| line.ends_with(" 2")), "{metrics}");
    assert!(!metrics.contains("made-up"), "{metrics}");
}

pub async fn the_purge_runs_on_its_schedule(mut deployment: Deployment) {
    let mut service = deployment.serve(&[]).await;
    for email in ["ada@example.com", "bob@example.com"] {
        text(subscribe(&service, email)).await;
        deployment.next_mail().await.answer(StatusCode::OK);
    }
    text(service.post("/subscribers/1/confirm")).await;
    service.terminate();
    assert!(service.exit().await.success());

    let every_second = ("APP_PURGE__SCHEDULE", Some("* * * * * *"));
    let mut service = deployment.serve(&[every_second, ("APP_PURGE__AFTER_DAYS", Some("0"))]).await;
    service.logged("purged=1").await;
    assert_eq!(text(service.get("/subscribers")).await, r#"["ada@example.com"]"#);
}

pub async fn sigterm_finishes_the_work_in_flight_and_closes_the_pool_last(
    mut deployment: Deployment,
) {
    let mut service = deployment.serve(&[]).await;
    text(subscribe(&service, "ada@example.com")).await;
    let mail = deployment.next_mail().await;

    // The interim answer shows that the handler waits for the body.
    let mut upload = TcpStream::connect(&service.address).await.unwrap();
    let head = format!(
        "POST /issues HTTP/1.1\r\nhost: test\r\nauthorization: Bearer {TOKEN}\r\n\
         connection: close\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n"
    );
    upload.write_all(head.as_bytes()).await.unwrap();
    let mut interim = [0; 25];
    upload.read_exact(&mut interim).await.unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");

    service.terminate();
    eventually("the port to close", async || TcpStream::connect(&service.address).await.err())
        .await;
    upload.write_all(b"News").await.unwrap();
    let mut answer = String::new();
    upload.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 202"), "{answer}");

    // SQLite removes its write-ahead log when the last connection is closed.
    assert!(deployment.path("news.db-wal").exists());
    mail.answer(StatusCode::OK);
    assert!(service.exit().await.success());
    assert!(!deployment.path("news.db-wal").exists());

    // The worker recorded the first mail as sent, or that one would come again.
    let service = deployment.serve(&[]).await;
    text(subscribe(&service, "bob@example.com")).await;
    assert_eq!(deployment.next_mail().await.body["to"], "bob@example.com");
}

pub async fn the_profile_is_local_unless_one_is_named(deployment: Deployment) {
    let service = deployment.serve(&[("APP_ENVIRONMENT", None), ("APP_API__TOKEN", None)]).await;
    let request = service.anonymous(Method::GET, "/subscribers").bearer_auth("local");
    assert_eq!(text(request).await, "[]");
    assert!(deployment.path("news.db").exists(), "`DATABASE_URL` outranks the profile's file");
}

pub async fn a_bad_setting_ends_the_program_and_is_named(deployment: Deployment) {
    for (change, named) in [
        (("APP_API__TOKEN", None), "token"),
        (("DATABASE_URL", None), "url"),
        (("APP_ENVIRONMENT", Some("prdo")), "config/prdo.yaml"),
        (("APP_APPLICATION__PORT", Some("http")), "application.port"),
        (("APP_PURGE__SCHEDULE", Some("at night")), "purge"),
    ] {
        let mut service = deployment.spawn(&[change]);
        assert_eq!(service.exit().await.code(), Some(1), "{change:?}");
        assert!(service.log().contains(named), "{change:?}");
    }
}
