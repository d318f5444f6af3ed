//! `main_job`: what it boots, and its exit status.

use std::os::unix::process::ExitStatusExt;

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
fn after_its_stops_an_interrupted_job_dies_by_the_signal() {
    for (script, signal) in [("waits", SIGTERM), ("waits", SIGINT), ("blocks", SIGTERM)] {
        let mut command = job(script);
        command.args(["--set", "kernel.shutdown_timeout=2s", "--set", "kernel.stop_timeout=500ms"]);
        let mut process = Process::spawn(&mut command);
        process.expect("job began");
        process.signal(signal);
        let ended = process.wait();
        assert_eq!(ended.status.signal(), Some(signal), "{ended:#?}");
        assert_eq!(teardown(&ended), ["stop Store"]);
    }
}

#[test]
fn a_job_that_panics_as_it_is_dropped_changes_neither_the_shutdown_nor_the_status() {
    let mut process = Process::spawn(&mut job("waits-badly"));
    process.expect("job waits");
    process.signal(SIGTERM);
    let ended = process.wait();
    assert_eq!(ended.status.signal(), Some(SIGTERM), "{ended:#?}");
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

#[test]
fn a_job_goes_on_without_what_it_only_wants() {
    let ended = Process::spawn(&mut shop(&[("ENTRY", "wanting-job")])).wait();
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert!(ended.stdout.contains(&"prices [Some(12), None, Some(12)]".to_owned()), "{ended:#?}");
}

#[test]
fn a_job_goes_on_while_its_keys_follow_a_restart() {
    let ended = Process::spawn(&mut shop(&[("ENTRY", "keyed-job")])).wait();
    let opened = ended.stdout.iter().filter(|line| *line == "tariff").count();
    assert_eq!((ended.status.code(), opened), (Some(0), 2), "{ended:#?}");
}

#[test]
fn a_job_refuses_words_that_nothing_has_read() {
    for words in [&["migrate", "dry-run"][..], &["migrate", "--set", "log.level=off", "dry-run"]] {
        let ended = Process::spawn(job("").args(words)).wait();
        assert_eq!((ended.status.code(), &ended.stdout[1..]), (Some(2), &[][..]), "{ended:#?}");
        ended.assert_stderr_has(&["dry-run"]);
    }
}

#[test]
fn no_periodic_run_begins_after_the_job_and_one_that_is_cut_is_only_a_warning() {
    let variables = [("ENTRY", "sweeping-job"), ("SHOP_KERNEL__STOP_TIMEOUT", "2s")];
    let ended = Process::spawn(&mut shop(&variables)).wait();
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert!(!ended.stdout.contains(&"late run".to_owned()), "{ended:#?}");
    ended.assert_stderr_has(&["WARN", "task `sweep`: its run was dropped 1s 800ms after the job"]);
}
