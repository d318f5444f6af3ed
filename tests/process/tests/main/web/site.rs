//! `Web` as a real process: SIGTERM with a stream open, and sockets passed as systemd passes them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use kernel_process_tests::{PATIENCE, Process, command};

use crate::web::finish;

const SITE: &str = env!("CARGO_BIN_EXE_site");
const REQUEST: &str = "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";

/// The shell moves its stdin to descriptor 3, and knows the process id before the program runs.
fn activated(socket: &impl AsFd) -> Command {
    let mut command = command("/bin/sh");
    command.args(["-c", r#"LISTEN_PID=${LISTEN_PID:-$$} exec "$0" 3<&0 4<&2 0</dev/null"#, SITE]);
    command.env("LISTEN_FDS", "1").env("SITE_HTTP__ADDR", "127.0.0.1:0");
    command.stdin::<OwnedFd>(socket.as_fd().try_clone_to_owned().unwrap());
    command
}

fn terminate(site: &mut Process) {
    site.signal(libc::SIGTERM);
    let ended = site.wait();
    assert!(ended.status.success(), "{ended:#?}");
}

#[test]
fn sigterm_with_a_silent_stream_open_exits_0_within_two_seconds() {
    let mut site = Process::spawn(command(SITE).env("SITE_HTTP__ADDR", "127.0.0.1:0"));
    let mut stream = TcpStream::connect(site.expect("listening on ")).unwrap();
    stream.write_all(b"GET /events HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "data: first"));

    let signalled = Instant::now();
    terminate(&mut site);
    assert!(signalled.elapsed() < Duration::from_secs(2), "{:?}", signalled.elapsed());
    assert!(lines.all(|line| line != "0"), "a stream that was cut has a last chunk");
}

#[test]
fn on_a_passed_socket_the_process_is_replaced_under_load_and_every_request_is_answered() {
    const PROCESSES: usize = 6;
    const CLIENTS: usize = 8;
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let (answered_by, news) = (Mutex::new(BTreeSet::new()), Condvar::new());
    let (done, began) = (AtomicBool::new(false), Instant::now());
    let client = || {
        while !done.load(Ordering::Relaxed) && began.elapsed() < PATIENCE {
            let response = finish(TcpStream::connect(address).unwrap(), REQUEST);
            assert!(response.starts_with("HTTP/1.1 200"), "{response:?}");
            let id: u32 = response.rsplit('\n').next().unwrap().parse().unwrap();
            answered_by.lock().unwrap().insert(id);
            news.notify_all();
        }
    };
    let start = || {
        let mut site = Process::spawn(&mut activated(&socket));
        assert_eq!(site.expect("listening on "), address.to_string());
        let silent = |ids: &mut BTreeSet<u32>| !ids.contains(&site.id());
        drop(news.wait_timeout_while(answered_by.lock().unwrap(), PATIENCE, silent));
        site
    };

    let mut last = std::thread::scope(|threads| {
        (0..CLIENTS).for_each(|_| drop(threads.spawn(client)));
        // As systemd does, each is started only when the one before it has exited.
        (1..PROCESSES).for_each(|_| terminate(&mut start()));
        let last = start();
        done.store(true, Ordering::Relaxed);
        last
    });
    terminate(&mut last);
    assert_eq!(answered_by.into_inner().unwrap().len(), PROCESSES);
}

#[test]
fn a_passed_unix_socket_is_served() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("site.sock");
    let mut site = Process::spawn(&mut activated(&UnixListener::bind(&path).unwrap()));
    assert_eq!(site.expect("listening on "), "no port");

    let (mut stream, mut response) = (UnixStream::connect(&path).unwrap(), String::new());
    stream.write_all(REQUEST.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.ends_with(&site.id().to_string()), "{response}");
    terminate(&mut site);
}

#[test]
fn among_several_descriptors_only_the_one_named_http_is_taken() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = activated(&socket);
    // The second is a pipe, which would fail the boot.
    let mut site = Process::spawn(command.env("LISTEN_FDS", "2").env("LISTEN_FDNAMES", "http:log"));
    assert_eq!(site.expect("listening on "), socket.local_addr().unwrap().to_string());
    terminate(&mut site);
}

#[test]
fn a_socket_is_served_only_if_it_is_named_http_or_has_no_name_of_its_own() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    for (name, is_served) in [("metrics", false), ("site.socket", true), ("unknown", true)] {
        let mut site = Process::spawn(activated(&socket).env("LISTEN_FDNAMES", name));
        let address = site.expect("listening on ");
        assert_eq!(address == socket.local_addr().unwrap().to_string(), is_served, "{name}");
        terminate(&mut site);
    }
}

#[test]
fn a_child_that_a_constructor_spawns_does_not_inherit_a_passed_socket() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    // Descriptor 4 is not among the passed ones, so it shows that the check can tell.
    let script =
        "for fd in 3 4; do [ -e /proc/$$/fd/$fd ] && has=$has$fd; done; echo child has $has";
    let mut site = Process::spawn(activated(&socket).env("CHILD_SCRIPT", script));
    assert_eq!(site.expect("child has "), "4");
    site.expect("listening on ");
    terminate(&mut site);
}

#[test]
fn a_socket_that_was_meant_for_another_process_is_left_alone() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let parent = std::process::id().to_string();
    let mut site = Process::spawn(activated(&socket).env("LISTEN_PID", parent));
    assert_ne!(site.expect("listening on "), socket.local_addr().unwrap().to_string());
    terminate(&mut site);
}

#[test]
fn a_passed_socket_of_the_wrong_kind_fails_the_boot_and_says_why() {
    let ended = Process::spawn(&mut activated(&UdpSocket::bind("127.0.0.1:0").unwrap())).wait();
    ended.assert_failed();
    ended.assert_stderr_has(&["descriptor 3", "ListenStream=", "not a listening stream socket"]);
}

#[test]
fn a_clash_is_an_error_with_no_panic_message_while_a_real_panic_is_still_printed() {
    let site = || {
        let mut command = command(SITE);
        command.env("SITE_HTTP__ADDR", "127.0.0.1:0");
        command
    };
    let ended = Process::spawn(site().env("SECOND_ROUTE", "/")).wait();
    assert_eq!(ended.status.code(), Some(1));
    ended.assert_stderr_has(&["two routers of `Pages` clash", "GET /"]);
    assert!(!ended.stderr.contains("panicked"), "{ended:#?}");

    let mut site = Process::spawn(&mut site());
    finish(TcpStream::connect(site.expect("listening on ")).unwrap(), "GET /bug HTTP/1.0\r\n\r\n");
    site.signal(libc::SIGTERM);
    site.wait().assert_stderr_has(&["panicked", "a bug in a handler"]);
}
