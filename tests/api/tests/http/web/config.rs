//! The `[http]` section.

use kernel::ErrorKind;
use kernel::http::{Web, WebConfig};
use kernel::prelude::*;

use super::{address_of, blog_routes, shop_routes, site, web};
use crate::client::{self, ok, send_raw, until_closed};

#[test]
fn a_bad_value_is_a_config_error_with_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.toml");
    for (line, key, problem) in [
        (r#"addr = "8080""#, "addr", "a host and a port"),
        (r#"addr = ":8080""#, "addr", "a host and a port"),
        (r#"addr = "localhost""#, "addr", "a host and a port"),
        (r#"addr = "0.0.0.0:80800""#, "addr", "a host and a port"),
        (r#"addr = "300.0.0.1:80""#, "addr", "a host and a port"),
        (r#"addr = "http://localhost:80""#, "addr", "a host and a port"),
        (r#"idle_timeout = "0s""#, "idle_timeout", "longer than zero"),
        (r#"host = "0.0.0.0:80""#, "host", "an IP address alone"),
        ("port = 80800", "port", "from 0 to 65535"),
        ("max_connections = 0", "max_connections", "at least 1"),
        ("max_concurrent_streams = 0", "max_concurrent_streams", "at least 1"),
        (r#"drain_timeout = "soon""#, "drain_timeout", "a duration"),
        (r#"adr = "127.0.0.1:0""#, "adr", "did you mean `addr`"),
    ] {
        std::fs::write(&file, format!("[http]\n{line}\n")).unwrap();
        let builder = Kernel::builder().select::<Web>().config_file(&file).strict_config();
        let error = builder.check().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{line}");
        let text = error.to_string();
        for part in ["app.toml:2", &format!("`http.{key}`"), problem] {
            assert!(text.contains(part), "no {part:?} in {text}");
        }
    }
}

#[test]
fn the_section_may_be_missing_and_a_host_may_be_a_name() {
    Kernel::builder().select::<Web>().check().unwrap();
    for addr in ["localhost:80", "[::]:80", "web-1.internal:8080"] {
        web().set("http.addr", addr).check().unwrap();
    }
}

#[tokio::test]
async fn host_and_port_replace_their_part_of_addr_unless_its_source_wins() {
    let first = web().boot().await.unwrap();
    let taken = address_of(&first).await.unwrap();
    let port = taken.port().to_string();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.yaml");
    for keys in ["addr: 127.0.0.1:0", "{addr: 'localhost:0', host: 127.0.0.1}", "port: 0"] {
        std::fs::write(&file, format!("application:\n  {keys}")).unwrap();
        let builder = || {
            let moved = Kernel::builder().select::<Web>().section::<WebConfig>("application");
            let aliased = moved.config_file(&file).env_alias("PORT", "application.port");
            aliased.env_vars([("PORT", &port)]).strict_config()
        };
        let error = builder().boot().await.unwrap_err().to_string();
        assert!(error.contains(&format!("cannot listen on {taken}")), "{error}");
        let app = builder().set("application.addr", "127.0.0.1:0").boot().await.unwrap();
        assert_ne!(address_of(&app).await.unwrap(), taken);
    }
    web().set("http.host", "::").check().unwrap();
}

#[tokio::test]
async fn a_port_that_is_taken_fails_the_boot_with_the_address() {
    let first = web().boot().await.unwrap();
    let taken = address_of(&first).await.unwrap().to_string();
    let error = site(shop_routes, blog_routes).set("http.addr", &taken).boot_error().await;
    assert!(error.contains(&format!("cannot listen on {taken}")), "{error}");
}

#[tokio::test]
async fn the_limits_on_connections_reach_the_server() {
    let running = site(shop_routes, blog_routes).set("http.idle_timeout", "50ms").boot().await;
    assert!(until_closed(send_raw(running.address, b"GET /").await).await.is_empty());

    let running = site(shop_routes, blog_routes).set("http.max_connections", "1").boot().await;
    let idle = send_raw(running.address, b"").await;
    assert_eq!(client::get(running.address, "/blog").await, ok("blog"));
    assert!(until_closed(idle).await.is_empty());
}

#[tokio::test]
async fn the_longest_durations_overflow_nothing() {
    let mut planned = site(shop_routes, blog_routes);
    for key in ["idle_timeout", "drain_timeout", "stream_timeout", "restart_wait"] {
        planned = planned.set(&format!("http.{key}"), &format!("{}s", u64::MAX));
    }
    let running = planned.boot().await;
    running.restart_shop().await;
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 2"));
    running.shut_down_promptly().await;
}
