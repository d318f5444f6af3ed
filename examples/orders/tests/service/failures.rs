//! Things that go wrong for real.

use std::fs;
use std::net::TcpListener;

use crate::harness::{Site, assert_in_order};

const RECOMMENDATIONS: &str = "/products/tea/bought-together";

#[test]
fn with_a_corrupt_index_only_recommendations_are_unavailable() {
    let site = Site::new();
    fs::write(site.path("orders.db.graph"), "{\"last_order\": 3, \"pai").unwrap();
    let (mut service, client) = site.serve(&[]);

    assert_eq!(client.get(RECOMMENDATIONS).0, 503);
    client.fulfilled(client.place(&["tea"]));
    service.logged("cannot load the index orders.db.graph; delete it to rebuild it");
    service.stop();

    let (status, output) = site.run(&["--policy", "fail-fast"], &[]);
    assert_eq!(status.code(), Some(1));
    assert!(output.contains("`Graph` failed to start"), "{output}");
}

#[test]
fn the_graph_can_be_switched_off_or_left_out_without_a_failure() {
    for args in [["--set", "graph.enabled=false"], ["--without", "graph"]] {
        let site = Site::new();
        let (mut service, client) = site.serve(&[args, ["--policy", "fail-fast"]].concat());
        assert_eq!(client.get(RECOMMENDATIONS).0, 503);
        service.stop();
    }
}

#[test]
fn a_database_that_cannot_be_opened_rolls_the_boot_back() {
    let site = Site::new();
    fs::create_dir(site.path("folder")).unwrap();
    fs::write(site.path("letter"), "This is not a database. ".repeat(100)).unwrap();
    for path in ["folder", "letter", "absent/orders.db"] {
        let variables = [("ORDERS_DB__PATH", path), ("ORDERS_LOG__LEVEL", "debug")];
        let (status, output) = site.run(&[], &variables);

        assert_eq!(status.code(), Some(1), "{output}");
        let cause = format!("`Persistence` failed to start: cannot open the database {path}: ");
        assert!(output.lines().last().unwrap().contains(&cause), "{output}");
        assert!(!output.contains("listening") && !output.contains("panicked"), "{output}");
        assert_in_order(&output, &["discarded Transport", "stopped Memory"]);
    }
}

#[test]
fn a_port_in_use_fails_the_boot_before_the_database_is_touched() {
    let site = Site::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = taken.local_addr().unwrap().to_string();
    let (status, output) = site.run(&[], &[("ORDERS_HTTP__ADDR", &addr)]);
    assert_eq!(status.code(), Some(1));
    assert!(output.contains("`Transport` failed to initialize: cannot listen on"), "{output}");
    assert!(!site.path("orders.db").exists());
}

#[test]
fn a_bad_setting_is_named_before_anything_starts() {
    let site = Site::new();
    for (variable, value, named) in [
        ("ORDERS_HTTP__ADDR", "nowhere", "http.addr"),
        ("ORDERS_LOG__LEVEL", "loud", "log.level"),
        ("ORDERS_MEMORY__BUDGET_BYTES", "10", "must be at least `memory.max_body_bytes`"),
        ("ORDERS_EVENTS__POLL_INTERVAL", "0s", "must be more than zero"),
        ("ORDERS_DB__PATH", ":memory:", "must be a path on disk"),
        ("ORDERS_DB__PATH", "file::memory:?cache=shared", "must be a path on disk"),
        ("ORDERS_DB__PATH", "file:orders.db?cache=shared&mode=memory", "must be a path on disk"),
        ("ORDERS_DB__PATH", "file:orders.db?vfs=memdb", "must be a path on disk"),
        ("ORDERS_DB__PATH", "file:", "must be a path on disk"),
    ] {
        let (status, output) = site.run(&[], &[(variable, value)]);
        assert!(
            !status.success() && output.contains(variable) && output.contains(named),
            "{output}"
        );
    }
    assert!(!site.path("orders.db").exists());
}

#[test]
fn a_uri_is_accepted_only_if_sqlite_opens_a_file_for_it() {
    let site = Site::new();
    let (status, output) = site.run(&[], &[("ORDERS_DB__PATH", "file:%3Amemory%3A")]);
    assert!(!status.success() && output.contains("`db.path` must be a path on disk"), "{output}");

    let mut service = site.spawn(&[], &[("ORDERS_DB__PATH", "file:kept.db")]);
    service.ready().place(&["tea"]);
    service.stop();
    assert!(site.path("kept.db").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn the_service_is_not_ready_while_its_disk_is_full() {
    // SAFETY: no handler is installed. The child inherits this, and so gets an error from a write
    // beyond its limit where it would be killed.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let site = Site::new();
    let (mut service, client) = site.serve(&["--only", "transport"]);
    let readiness_is = |status| {
        crate::harness::eventually("readiness to change", || {
            (client.get("/readyz").0 == status).then_some(())
        })
    };
    let first = client.place(&["tea"]);

    service.limit_file_size(fs::metadata(site.path("orders.db-wal")).unwrap().len());
    assert_eq!(client.try_place(&["milk"]).unwrap().0, 500);
    readiness_is(503);
    assert_eq!(client.get("/livez").0, 200);
    assert_eq!(client.get(&format!("/orders/{first}")).0, 200);

    // No request reaches a service that is not ready, so it has to find out by itself.
    service.limit_file_size(libc::RLIM_INFINITY);
    readiness_is(200);
    assert_eq!(client.place(&["milk"]), first + 1);
    service.stop();
}
