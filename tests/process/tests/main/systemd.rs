//! The notify protocol, with a datagram socket in systemd's place.

use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use kernel_process_tests::{PATIENCE, Process};
use libc::{SIGHUP, SIGTERM};
use tempfile::TempDir;

use crate::{scenario, shop};

const EXTEND: &str = "EXTEND_TIMEOUT_USEC=";

struct Manager {
    socket: UnixDatagram,
    name: PathBuf,
    folder: TempDir,
}

impl Manager {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let name = folder.path().join("notify");
        Self { socket: UnixDatagram::bind(&name).unwrap(), name, folder }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = scenario(args);
        command.env("NOTIFY_SOCKET", &self.name);
        command
    }

    /// The next message but for extensions, whose number depends on how busy the machine is.
    fn receive(&self) -> std::io::Result<String> {
        loop {
            let message = self.receive_any()?;
            if !message.starts_with(EXTEND) {
                return Ok(message);
            }
        }
    }

    fn receive_any(&self) -> std::io::Result<String> {
        let mut buffer = vec![0; 65_536];
        let length = self.socket.recv(&mut buffer)?;
        buffer.truncate(length);
        Ok(String::from_utf8(buffer).expect("messages are UTF-8"))
    }

    /// Every message up to and including the first that begins with `prefix`.
    fn until(&self, prefix: &str) -> Vec<String> {
        self.socket.set_nonblocking(false).unwrap();
        self.socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut messages: Vec<String> = Vec::new();
        while !messages.last().is_some_and(|last| last.starts_with(prefix)) {
            let message = self.receive();
            messages.push(message.unwrap_or_else(|_| panic!("no {prefix} in {messages:?}")));
        }
        messages
    }

    fn queued(&self) -> Vec<String> {
        self.socket.set_nonblocking(true).unwrap();
        std::iter::from_fn(|| self.receive().ok()).collect()
    }
}

#[test]
fn a_clean_run_reports_its_phases_then_ready_then_stopping() {
    let manager = Manager::new();
    let mut process = Process::spawn(&mut manager.command("healthy"));
    assert_eq!(
        manager.until("READY=1"),
        [
            "STATUS=Initializing\n",
            "STATUS=Starting Foundation\n",
            "STATUS=Starting Services\n",
            "STATUS=Starting Runtime\n",
            "READY=1\nSTATUS=Running\n",
        ]
    );
    process.signal(SIGTERM);
    assert!(process.wait().status.success());
    assert_eq!(manager.queued(), ["STOPPING=1\nSTATUS=Stopping (SIGTERM)\n", "STATUS=Stopped\n"]);
}

#[test]
fn a_degraded_boot_is_ready_and_says_what_is_missing() {
    let manager = Manager::new();
    let _process = Process::spawn(&mut manager.command("optional-fails"));
    let ready = manager.until("READY=1").pop().unwrap();
    assert_eq!(ready, "READY=1\nSTATUS=Running; unhealthy: Extra\n");
}

#[test]
fn a_failed_boot_is_never_ready_and_its_error_stays_one_short_line() {
    let manager = Manager::new();
    Process::spawn(&mut manager.command("start-fails")).wait().assert_failed();
    let messages = manager.queued();
    assert!(messages.concat().lines().all(|line| line != "READY=1"), "{messages:?}");
    let last = messages.last().unwrap();
    assert!(last.starts_with("STATUS=Failed: `Worker` failed to start: no fuel READY=1 é"));
    assert_eq!(last.lines().count(), 1);
    assert!(last.len() < 4096);
}

#[test]
fn a_reload_is_acknowledged_whether_or_not_the_file_is_good() {
    let manager = Manager::new();
    let path = manager.folder.path().join("app.toml");
    std::fs::write(&path, "").unwrap();
    let process = Process::spawn(manager.command("reloads --config").arg(&path));
    manager.until("READY=1");
    let mut earlier = 0;
    for (file, failed) in [("", false), ("worker.greeting = 'hi'", false), ("[worker", true)] {
        std::fs::write(&path, file).unwrap();
        process.signal(SIGHUP);
        let [reloading, ready] = manager.until("READY=1").try_into().unwrap();
        let at = reloading.strip_prefix("RELOADING=1\nMONOTONIC_USEC=").unwrap();
        let at: u64 = at.trim_end().parse().unwrap();
        assert!(at > earlier);
        earlier = at;
        assert_eq!(ready.contains("reload failed"), failed, "{ready}");
    }
}

#[test]
fn the_watchdog_is_fed_again_and_again() {
    let manager = Manager::new();
    let _process = Process::spawn(manager.command("healthy").env("WATCHDOG_USEC", "100000"));
    for _ in 0..5 {
        assert_eq!(manager.until("WATCHDOG").pop().unwrap(), "WATCHDOG=1\n");
    }
}

#[test]
fn a_frozen_runtime_starves_the_watchdog() {
    let manager = Manager::new();
    let mut command = manager.command("task-never-yields --workers 1");
    let mut process = Process::spawn(command.env("WATCHDOG_USEC", "100000"));
    process.expect("stuck");
    assert!(!manager.queued().is_empty());
    manager.socket.set_nonblocking(false).unwrap();
    manager.socket.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert_eq!(manager.receive().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_watchdog_that_is_off_or_meant_for_another_process_is_not_fed() {
    let parent = std::process::id().to_string();
    for variables in [
        &[("WATCHDOG_USEC", "0")][..],
        &[("WATCHDOG_USEC", "soon")],
        &[("WATCHDOG_USEC", "2000"), ("WATCHDOG_PID", &parent)],
    ] {
        let manager = Manager::new();
        let mut command = manager.command("exit-seven --drain-ms 100");
        let mut process = Process::spawn(command.envs(variables.iter().copied()));
        let messages = manager.until("STATUS=Stopped").concat();
        assert!(!messages.contains("WATCHDOG"), "{variables:?}: {messages}");
        assert_eq!(process.wait().stderr, "");
    }
}

#[test]
fn a_full_socket_does_not_hold_up_the_boot_and_ready_still_arrives() {
    let manager = Manager::new();
    let filler = || {
        let socket = UnixDatagram::unbound().unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    };
    while filler().send_to(b"filler", &manager.name).is_ok() {}
    let mut process = Process::spawn(&mut manager.command("healthy"));
    process.expect("ready");
    assert_eq!(manager.until("READY=1").pop().unwrap(), "READY=1\nSTATUS=Running\n");
}

#[test]
fn an_unusable_socket_is_logged_once_and_changes_nothing_else() {
    let manager = Manager::new();
    for name in [manager.folder.path().join("absent"), PathBuf::from("relative")] {
        let mut command = scenario("exit-seven --log");
        command.env("NOTIFY_SOCKET", name).current_dir(manager.folder.path());
        let ended = Process::spawn(&mut command).wait();
        assert_eq!(ended.status.code(), Some(7));
        let warnings = ended.stdout.iter().filter(|line| line.contains("kernel::systemd"));
        assert_eq!(warnings.count(), 1, "{ended:#?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_abstract_socket_is_reached() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    let folder = tempfile::tempdir().unwrap();
    let unique = folder.path().to_str().unwrap();
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(unique).unwrap()).unwrap();
    let manager = Manager { socket, name: format!("@{unique}").into(), folder };
    let _process = Process::spawn(&mut manager.command("healthy"));
    assert_eq!(manager.until("READY=1").pop().unwrap(), "READY=1\nSTATUS=Running\n");
}

#[test]
fn more_time_is_asked_for_during_a_slow_start_or_stop_and_not_in_between() {
    let expect_extensions = |manager: &Manager| {
        for _ in 0..2 {
            let mut messages = std::iter::repeat_with(|| manager.receive_any().unwrap());
            let extension = messages.find(|message| message.starts_with(EXTEND)).unwrap();
            assert_eq!(extension, "EXTEND_TIMEOUT_USEC=30000000\n");
        }
    };
    let manager = Manager::new();
    let _process = Process::spawn(&mut manager.command("slow-start"));
    manager.until("STATUS=Starting Services");
    expect_extensions(&manager);

    let manager = Manager::new();
    let process = Process::spawn(&mut manager.command("stop-hangs"));
    manager.until("READY=1");
    manager.socket.set_read_timeout(Some(Duration::from_millis(1200))).unwrap();
    assert_eq!(manager.receive_any().unwrap_err().kind(), ErrorKind::WouldBlock);
    process.signal(SIGTERM);
    manager.until("STOPPING=1");
    expect_extensions(&manager);
}

#[test]
fn a_service_reports_once_unless_told_not_to() {
    for (entry, expected) in [("main", 1), ("systemd-again", 1), ("without-systemd", 0)] {
        let manager = Manager::new();
        let mut command = shop(&[("ENTRY", entry)]);
        let mut process = Process::spawn(command.env("NOTIFY_SOCKET", &manager.name));
        process.expect("ready");
        process.signal(SIGTERM);
        process.wait();
        assert_eq!(manager.queued().concat().matches("READY=1").count(), expected, "{entry}");
    }
}

#[test]
fn the_status_says_what_is_down_until_it_is_back() {
    let manager = Manager::new();
    let mut command = shop(&[("ENTRY", "maintenance")]);
    let process = Process::spawn(command.env("NOTIFY_SOCKET", &manager.name));
    while !manager.until("").concat().ends_with("STATUS=Not ready; down: Cache\n") {}
    process.signal(SIGHUP);
    manager.until("RELOADING=1");
    manager.until("STATUS=Running\n");
}
