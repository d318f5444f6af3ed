//! `main_job`: what it boots, and its exit status.

use kernel_process_tests::Process;
use libc::{SIGINT, SIGTERM};

use crate::{shop, teardown};

fn job(script: &str) -> std::process::Command {
    shop(&[("ENTRY", "job"), ("SHOP_SCRIPT__JOB", script)])
}

#[test]
fn it_boots_only_what_it_takes_and_stops_that_afterwards() {
    let ended = Process::spawn(job("").args(["migrate", "--set", "log.level=off"])).wait();
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert_eq!(ended.stdout[1..], ["ready", "job began in the store", "stop Store", "finished"]);
    assert_eq!(ended.stderr, "");

    let ended = Process::spawn(&mut shop(&[("ENTRY", "empty-job")])).wait();
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert_eq!(teardown(&ended), [""; 0]);
}

#[test]
fn only_a_job_that_returned_ok_gives_status_0() {
    for (script, status, message) in [
        ("fails", 1, "no such column"),
        ("panics", 1, "the job panicked: out of range"),
        ("asks-to-stop", 1, "the job was interrupted (requested)"),
        ("asks-for-7", 7, "the job was interrupted (requested)"),
    ] {
        let ended = Process::spawn(&mut job(script)).wait();
        assert_eq!(ended.status.code(), Some(status), "{ended:#?}");
        assert_eq!(teardown(&ended), ["stop Store"]);
        ended.assert_stderr_has(&[message]);
    }
}

#[test]
fn a_signal_gives_128_plus_its_number() {
    for (script, signal) in [("waits", SIGTERM), ("waits", SIGINT), ("blocks", SIGTERM)] {
        let mut command = job(script);
        command.args(["--set", "kernel.shutdown_timeout=2s", "--set", "kernel.stop_timeout=500ms"]);
        let mut process = Process::spawn(&mut command);
        process.expect("job began");
        process.signal(signal);
        let ended = process.wait();
        assert_eq!(ended.status.code(), Some(128 + signal), "{ended:#?}");
        assert_eq!(teardown(&ended), ["stop Store"]);
    }
}

#[test]
fn a_job_that_panics_as_it_is_dropped_changes_neither_the_shutdown_nor_the_status() {
    let mut process = Process::spawn(&mut job("waits-badly"));
    process.expect("job waits");
    process.signal(SIGTERM);
    let ended = process.wait();
    assert_eq!(ended.status.code(), Some(128 + SIGTERM), "{ended:#?}");
    assert_eq!(teardown(&ended), ["stop Store"]);
    ended.assert_stderr_has(&["a transaction was left open"]);
}

#[test]
fn a_job_leaves_the_service_its_probe_port_and_does_not_drain() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = job("");
    command.env("SHOP_KERNEL__PROBES", taken.local_addr().unwrap().to_string());
    command.env("SHOP_KERNEL__DRAIN_DELAY", "1h").env("SHOP_KERNEL__SHUTDOWN_TIMEOUT", "2h");
    assert_eq!(Process::spawn(&mut command).wait().status.code(), Some(0));
}

#[test]
fn a_job_takes_an_interface_and_fails_rather_than_outlive_its_implementer() {
    let ended = Process::spawn(&mut shop(&[("ENTRY", "restarting-job")])).wait();
    assert!(ended.stdout.contains(&"price 3".to_owned()), "{ended:#?}");
    assert_eq!(ended.status.code(), Some(1));
    ended.assert_stderr_has(&["`Cache` went down, and the job was using it"]);
}
