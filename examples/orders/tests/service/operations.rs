//! Flags, probes, the config file and its reload.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use crate::harness::{Client, Site, assert_in_order, eventually};

#[test]
fn the_boot_shows_its_phases_and_transport_is_last_up_and_first_down() {
    let site = Site::new();
    let (mut service, _) = site.serve(&[]);
    service.stop();
    let log = service.log();
    assert_in_order(
        &log,
        &["Foundation", "round 1", "Services", "round 2", "Runtime", "listening"],
    );
    assert_in_order(&log, &["started Flow", "started Transport", "SIGTERM"]);
    assert_in_order(&log, &["stopped Transport", "stopped Flow", "stopped Persistence"]);
}

#[test]
fn plan_and_check_answer_without_running_anything() {
    let site = Site::new();
    let (status, plan) = site.run(&["--plan", "--only", "FLOW"], &[]);
    assert!(status.success() && !plan.contains("Transport"), "{plan}");
    assert_in_order(&plan, &["Persistence", "Events", "Flow"]);

    let (status, origins) = site.run(&["--check"], &[("ORDERS_DB__PATH", "hidden.db")]);
    assert!(status.success() && !origins.contains("hidden.db"), "{origins}");
    assert_in_order(&origins, &["db.path", "ORDERS_DB__PATH"]);

    let (status, error) = site.run(&["--only", "transprot"], &[]);
    assert!(!status.success() && error.contains("`Transport`"), "{error}");
    assert!(!site.path("orders.db").exists() && !site.path("hidden.db").exists());
}

#[test]
fn the_example_config_file_is_accepted_as_editors_save_it() {
    let site = Site::new();
    let example = include_str!("../../orders.example.toml");
    let outputs = [
        example.to_owned(),
        example.replace('\n', "\r\n"),
        format!("\u{feff}{example}"),
        example.replace(" = ", "\t=\t").trim_end().to_owned(),
    ]
    .map(|text| {
        fs::write(site.path("app.toml"), text).unwrap();
        let (status, output) = site.run(&["--config", "app.toml", "--check"], &[]);
        assert!(status.success() && !output.contains("warning"), "{output}");
        output
    });
    assert!(outputs[0].contains("app.toml:"), "{}", outputs[0]);
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
}

#[test]
fn editing_the_file_changes_the_log_level_but_not_the_database() {
    let site = Site::new();
    fs::write(site.path("orders.toml"), "log.level = 'info'").unwrap();
    let (mut service, client) = site.serve(&[]);
    client.fulfilled(client.place(&["tea"]));

    fs::write(site.path("orders.toml"), "log.level = 'debug'\ndb.path = 'other.db'").unwrap();
    service.logged("log level applied");
    service.logged("db.path");

    assert_eq!(client.place(&["tea"]), 2);
    service.logged("fulfilled order=2");
    assert!(!service.log().contains("published order=1 status=Placed"));
}

#[test]
fn probes_follow_the_boot_and_the_drain_while_requests_are_still_served() {
    let site = Site::new();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    // As if another process were migrating, which holds this one in its boot.
    let migrating = File::create(site.path("orders.db.lock")).unwrap();
    migrating.lock().unwrap();
    let mut service = site.spawn(&["--probes", &free, "--drain-delay", "20s"], &[]);
    service.logged("Services");
    let probes = Client::new(free);
    let states = || (probes.get("/livez").0, probes.get("/readyz").0);
    assert_eq!(states(), (200, 503));

    migrating.unlock().unwrap();
    let client = service.ready();
    assert_eq!(states(), (200, 200));

    service.signal(libc::SIGTERM);
    eventually("not ready", || (states() == (200, 503)).then_some(()));
    client.fulfilled(client.place(&["tea"]));
}

#[test]
fn every_stop_runs_on_sigterm_though_stderr_is_a_full_pipe() {
    let site = Site::new();
    let (_unread, mut pipe) = std::io::pipe().unwrap();
    let args = ["--shutdown-report-file", "stop.txt"];
    let mut service = site.spawn_with(&args, &[], Some(pipe.try_clone().unwrap().into()));
    let client = service.ready();
    client.fulfilled(client.place(&["tea"]));

    // A byte at a time, so that no room is left for a short line.
    let (progress, wrote) = mpsc::channel();
    std::thread::spawn(move || while pipe.write_all(b"x").is_ok() && progress.send(()).is_ok() {});
    wrote.recv().unwrap();
    while wrote.recv_timeout(Duration::from_millis(500)).is_ok() {}

    service.stop();
    let report = fs::read_to_string(site.path("stop.txt")).unwrap();
    assert_in_order(&report, &["Flow", "Persistence"]);
    // SQLite removes its write-ahead log when the last connection is closed in order.
    assert!(!site.path("orders.db-wal").exists(), "{report}");
}

#[test]
fn the_readme_ends_with_the_reference_and_the_sample_file_loads() {
    let site = Site::new();
    let print = |args: &[&str]| {
        let (status, output) = site.run(args, &[]);
        assert!(status.success(), "{output}");
        output
    };
    let table = print(&["config", "reference", "--format", "markdown"]);
    assert!(table.contains("`db.path`"), "{table}");
    assert!(include_str!("../../README.md").ends_with(&table), "it should end with:\n{table}");

    std::fs::write(site.path("orders.toml"), print(&["config", "sample"])).unwrap();
    assert!(!print(&["--check", "--strict-config"]).contains("warning"));
}
