//! Which signals `main` handles, and that `run` and `boot` handle none.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::{Duration, Instant};

use kernel_process_tests::Process;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::{FULL_STOP, run_until, scenario, shop, teardown};

#[test]
fn sigterm_and_ctrl_c_stop_in_reverse_order_with_status_0() {
    for (signal, name) in [(SIGTERM, "SIGTERM"), (SIGINT, "SIGINT")] {
        let mut process = run_until("healthy", "ready");
        process.signal(signal);
        assert_eq!(process.expect("shutdown "), name);
        let ended = process.wait();
        assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
        assert_eq!(teardown(&ended), FULL_STOP);
        assert_eq!(ended.stderr, "");
    }
}

#[test]
fn a_second_signal_exits_at_once() {
    let cases = [("stop-hangs", "ready"), ("task-never-yields --workers 1", "stuck")];
    for (args, line) in cases {
        let mut process = run_until(args, line);
        process.signal(SIGTERM);
        // Long enough not to be taken for a repeat of the first.
        std::thread::sleep(Duration::from_secs(1));
        process.signal(SIGINT);
        let ended = process.wait();
        assert_eq!(ended.status.signal(), Some(SIGINT), "{ended:#?}");
        assert!(!teardown(&ended).contains(&"stop Storage"), "{ended:#?}");
    }
}

#[test]
fn one_signal_delivered_twice_is_not_a_second_signal() {
    // Only a pair that really was close together says anything, and the machine may be busy.
    let close_pair = (0..20).find_map(|_| {
        let mut process = run_until("healthy --drain-ms 500", "ready");
        let began = Instant::now();
        process.signal(SIGTERM);
        process.expect("shutdown");
        process.signal(SIGTERM);
        (began.elapsed() < Duration::from_millis(20)).then(|| process.wait())
    });
    let ended = close_pair.expect("two signals within 20 ms");
    assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    assert_eq!(teardown(&ended), FULL_STOP);
}

#[test]
fn sighup_reloads_and_a_bad_file_does_not_end_the_process() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.toml");
    std::fs::write(&path, "worker.greeting = 'hello'").unwrap();
    let mut process = Process::spawn(scenario("reloads --config").arg(&path));
    process.expect("ready");

    std::fs::write(&path, "worker.greeting = ").unwrap();
    process.signal(SIGHUP);
    process.expect("reload failed");

    std::fs::write(&path, "worker.greeting = 'welcome'").unwrap();
    process.signal(SIGHUP);
    assert_eq!(process.expect("greeting "), "welcome");

    process.signal(SIGTERM);
    assert_eq!(process.wait().status.code(), Some(0));
}

#[test]
fn run_and_boot_leave_signals_to_their_default_action() {
    for entry in ["run", "boot"] {
        let mut process = run_until(&format!("healthy --entry {entry}"), "inside");
        #[cfg(target_os = "linux")]
        {
            // Read and not sent: `nohup` and background jobs start with these two ignored.
            let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
            let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
            let caught = u64::from_str_radix(caught.trim(), 16).unwrap();
            assert_eq!(caught & (1 << (SIGINT - 1) | 1 << (SIGHUP - 1)), 0, "{entry}");
        }
        process.signal(SIGTERM);
        let ended = process.wait();
        assert_eq!(ended.status.signal(), Some(SIGTERM), "{entry}: {ended:#?}");
        assert!(teardown(&ended).is_empty(), "{entry}: {ended:#?}");
    }
}

#[test]
fn once_main_has_returned_signals_end_the_process_again() {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        let mut command = shop(&[("ENTRY", "linger")]);
        // SAFETY: `signal` may be called between fork and exec. The test may have inherited
        // this signal as ignored.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut process = Process::spawn(&mut command);
        process.expect("ready");
        process.signal(SIGTERM);
        process.expect("returned");
        process.signal(signal);
        assert_eq!(process.wait().status.signal(), Some(signal));
    }
}

#[test]
fn a_tokio_listener_works_after_main_whenever_the_program_first_listened() {
    for entry in ["listens-before", "listens-during", "listens-after"] {
        let mut process = Process::spawn(&mut shop(&[("ENTRY", entry)]));
        for line in ["ready", "listening"] {
            process.expect(line);
            process.signal(SIGTERM);
        }
        assert_eq!(process.wait().status.code(), Some(9), "{entry}");
    }
}

#[test]
fn a_second_main_hears_signals_too() {
    let mut process = Process::spawn(&mut shop(&[("ENTRY", "twice")]));
    for _ in 0..2 {
        process.expect("ready");
        process.signal(SIGTERM);
        process.expect("stop Store");
    }
    assert_eq!(process.wait().status.code(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs `unshare`, and permission to make user and PID namespaces"]
fn as_process_1_sigterm_is_heard_before_during_and_after_main() {
    let cases = [
        ("slow-to-begin", &["begun"][..], 143),
        ("main", &["ready"], 0),
        ("linger", &["ready", "returned"], 143),
    ];
    for (entry, lines, status) in cases {
        let mut command = kernel_process_tests::command("unshare");
        command.args(["--user", "--map-root-user", "--pid", "--fork", "--kill-child"]);
        let mut process =
            Process::spawn(command.arg(env!("CARGO_BIN_EXE_shop")).env("ENTRY", entry));
        assert_eq!(process.expect("pid "), "1");
        let children = format!("/proc/{0}/task/{0}/children", process.id());
        let child = std::fs::read_to_string(children).unwrap().trim().parse().unwrap();
        for line in lines {
            process.expect(line);
            // SAFETY: `kill` touches no memory, and the id is that of our child's child.
            assert_eq!(unsafe { libc::kill(child, SIGTERM) }, 0);
        }
        assert_eq!(process.wait().status.code(), Some(status), "{entry}");
    }
}

#[test]
fn sigquit_shows_states_and_tasks_while_the_runtime_is_stuck() {
    let mut process = run_until("task-never-yields --workers 1", "stuck");
    process.signal(SIGQUIT);
    process.expect_log("SIGQUIT: the kernel is");
    process.expect_log("Storage");
    process.expect_log("tasks:");
    process.expect_log("subsystems.rs");
}

#[test]
fn sigquit_goes_to_the_log_whatever_its_level_and_the_service_goes_on() {
    let variables = [("SHOP_LOG__LEVEL", "off"), ("SHOP_LOG__FORMAT", "json")];
    let mut process = Process::spawn(&mut shop(&variables));
    process.expect("ready");
    process.signal(SIGQUIT);
    let line: serde_json::Value = serde_json::from_str(&process.expect_log("SIGQUIT")).unwrap();
    let dump = line["fields"]["message"].as_str().unwrap();
    assert!(dump.contains("running, ready") && dump.contains("tick"), "{dump}");
    process.signal(SIGTERM);
    assert_eq!(process.wait().status.code(), Some(0));
}
