//! However a subsystem behaves, the process ends and says why.

use std::io::pipe;
use std::time::{Duration, Instant};

use kernel_process_tests::{Ended, PATIENCE, Process};
use libc::SIGTERM;

use crate::{FULL_STOP, run_until, scenario, teardown};

fn terminate_at(args: &str, line: &str) -> Ended {
    let mut process = run_until(args, line);
    process.signal(SIGTERM);
    process.wait()
}

#[test]
fn a_signal_during_a_slow_start_rolls_back_with_status_0() {
    let ended = terminate_at("slow-start", "starting");
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert_eq!(teardown(&ended), ["discard Worker", "stop Storage"]);
    assert_eq!(ended.stderr, "");
}

#[test]
fn a_slow_hook_is_logged_while_it_is_waited_for() {
    let mut process = run_until("slow-start --log", "starting");
    let line = std::iter::repeat_with(|| process.expect("")).find(|line| line.contains("waiting"));
    assert!(line.as_ref().unwrap().contains("waiting for `Worker` to start"), "{line:?}");
}

#[test]
fn a_failed_start_rolls_back_and_prints_its_cause() {
    let ended = Process::spawn(&mut scenario("start-fails")).wait();
    ended.assert_failed();
    assert_eq!(teardown(&ended), ["discard Worker", "stop Storage"]);
    ended.assert_stderr_has(&["`Worker` failed to start: no fuel"]);
}

#[test]
fn a_task_that_panics_stops_everything_in_order_and_is_named() {
    let ended = Process::spawn(&mut scenario("task-panics")).wait();
    ended.assert_failed();
    assert_eq!(teardown(&ended), FULL_STOP);
    ended.assert_stderr_has(&["`Worker` failed in task `failing`: panicked: boom"]);
}

#[test]
fn a_stop_that_hangs_is_named_and_the_rest_still_stop() {
    let ended = terminate_at("stop-hangs --stop-ms 1000", "ready");
    ended.assert_failed();
    assert_eq!(teardown(&ended), FULL_STOP);
    ended.assert_stderr_has(&["`Worker` failed to stop: timed out after 1s"]);
}

#[test]
fn a_stuck_blocking_task_is_left_at_the_total_deadline_with_its_origin() {
    for workers in [1, 2] {
        let args = format!("stuck-blocking-task --shutdown-ms 1000 --workers {workers}");
        let ended = terminate_at(&args, "stuck");
        ended.assert_failed();
        ended.assert_stderr_has(&["Worker", "cruncher", "scenarios/subsystems.rs:"]);
    }
}

#[test]
fn a_task_that_never_yields_is_left_at_the_total_deadline_with_its_origin() {
    for workers in [1, 2] {
        let args = format!("task-never-yields --shutdown-ms 1000 --workers {workers}");
        let ended = terminate_at(&args, "stuck");
        ended.assert_failed();
        ended.assert_stderr_has(&["Worker", "spinner", "scenarios/subsystems.rs:"]);
    }
}

#[test]
fn a_stuck_blocking_task_of_tokios_own_does_not_keep_the_process() {
    let mut process = Process::spawn(&mut scenario("stuck-untracked-thread --shutdown-ms 2000"));
    let mut lines = [process.expect(""), process.expect("")];
    lines.sort();
    assert_eq!(lines, ["ready", "stuck"]);
    process.signal(SIGTERM);
    let ended = process.wait();
    assert!(ended.status.code().is_some(), "{ended:#?}");
    assert_eq!(teardown(&ended), FULL_STOP);
}

#[test]
fn a_subsystem_chooses_the_exit_status_and_everything_still_stops() {
    let ended = Process::spawn(&mut scenario("exit-seven")).wait();
    assert_eq!(ended.status.code(), Some(7), "{ended:#?}");
    assert_eq!(teardown(&ended), FULL_STOP);
}

#[test]
fn a_forced_exit_keeps_the_chosen_status_but_is_never_a_success() {
    for (chosen, status) in [(7, 7), (0, 1)] {
        let args = format!("stop-blocks --workers 1 --shutdown-ms 500 --exit {chosen}");
        let ended = Process::spawn(&mut scenario(&args)).wait();
        assert_eq!(ended.status.code(), Some(status), "{ended:#?}");
        ended.assert_stderr_has(&["the shutdown did not end within"]);
    }
}

#[test]
fn a_forced_exit_still_names_the_failure_that_began_the_shutdown() {
    let ended = Process::spawn(&mut scenario("stop-blocks --workers 1 --shutdown-ms 500")).wait();
    ended.assert_failed();
    ended.assert_stderr_has(&["the shutdown did not end within", "task `leave`: the first cause"]);
}

#[test]
fn main_builds_the_runtime_as_it_was_configured() {
    let mut process = Process::spawn(&mut scenario("healthy --workers 3"));
    assert_eq!(process.expect("runtime "), r#"3 Some("scenario-worker")"#);
}

#[test]
fn shutdown_completes_when_nobody_reads_stdout_or_stderr() {
    // With both closed, tracing's subscriber panics as it tries to report that it cannot write.
    let cases = [("healthy", 0), ("healthy --log", 0), ("stop-hangs --stop-ms 1000 --log", 1)];
    for (args, status) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = || std::fs::read_to_string(&path).unwrap_or_default();
        let (reader, writer) = pipe().unwrap();
        let mut command = scenario(args);
        command.arg("--journal").arg(&path).stdout(writer.try_clone().unwrap()).stderr(writer);
        let mut process = Process::spawn(&mut command);
        let began = Instant::now();
        while !journal().contains("ready") {
            assert!(began.elapsed() < PATIENCE, "{args}: never ready");
            std::thread::sleep(Duration::from_millis(5));
        }

        drop(reader);
        process.signal(SIGTERM);

        let mut ended = process.wait();
        ended.stdout = journal().lines().map(str::to_owned).collect();
        assert_eq!(teardown(&ended), FULL_STOP, "{args}");
        assert_eq!(ended.status.code(), Some(status), "{args}");
    }
}
