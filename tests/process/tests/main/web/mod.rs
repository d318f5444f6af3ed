//! An HTTP server as a real process: a real signal, and a real lack of descriptors.

#[cfg(target_os = "linux")]
mod site;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use kernel_process_tests::{PATIENCE, Process, command};

fn launch(arguments: &[&str]) -> (Process, String) {
    let mut server = Process::spawn(command(env!("CARGO_BIN_EXE_web")).args(arguments));
    let address = server.expect("listening on ");
    (server, address)
}

fn finish(mut stream: TcpStream, rest_of_request: &str) -> String {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(rest_of_request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn on_sigterm_the_port_closes_then_a_request_in_flight_is_answered_then_storage_closes() {
    let (mut server, address) = launch(&[]);
    let mut client = TcpStream::connect(&address).unwrap();
    client.write_all(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\n").unwrap();
    server.expect("entered");

    server.signal(libc::SIGTERM);
    let signalled = Instant::now();
    while TcpStream::connect(&address).is_ok() {
        assert!(signalled.elapsed() < PATIENCE, "the port is still open");
        std::thread::sleep(Duration::from_millis(5));
    }
    let response = finish(client, "late");
    assert!(response.starts_with("HTTP/1.1 200") && response.ends_with("late"), "{response}");

    let ended = server.wait();
    assert!(ended.status.success(), "{ended:#?}");
    let steps =
        ended.stdout.iter().filter(|line| ["answered", "storage closed"].contains(&&***line));
    assert_eq!(steps.collect::<Vec<_>>(), ["answered", "storage closed"]);
}

#[test]
fn running_out_of_descriptors_neither_kills_the_server_nor_spins_it() {
    const REQUEST: &str = "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    let (mut server, address) = launch(&["files=32", "uncapped"]);
    let connect = || TcpStream::connect(&address).unwrap();
    let (early, crowd) = (connect(), (0..40).map(|_| connect()).collect::<Vec<_>>());

    let began = Instant::now();
    let warnings: Vec<_> =
        (0..7).map(|_| server.expect("subsystem{name=Api}: cannot accept")).collect();
    assert!(warnings.iter().all(|line| line.contains("Too many open files")), "{warnings:#?}");
    assert!(warnings[6].contains("retry_in=320ms"), "{warnings:#?}");
    assert!(finish(early, REQUEST).ends_with("hello"));

    drop(crowd);
    assert!(finish(connect(), REQUEST).ends_with("hello"));
    server.signal(libc::SIGTERM);
    let ended = server.wait();
    assert!(ended.status.success(), "{ended:#?}");
    let tries = ended.stdout.iter().filter(|line| line.contains("cannot accept")).count();
    assert!(tries < 50, "{tries} tries in {:?}", began.elapsed());
}

#[test]
fn idle_connections_past_the_descriptor_limit_leave_room_for_probes_files_and_requests() {
    let arguments = ["files=256", "probes"];
    let mut server = Process::spawn(command(env!("CARGO_BIN_EXE_web")).args(arguments));
    let (probes, address) = (server.expect("probes on "), server.expect("listening on "));
    let get = |address: &str, path: &str| {
        finish(TcpStream::connect(address).unwrap(), &format!("GET {path} HTTP/1.0\r\n\r\n"))
    };
    let _idle: Vec<_> = (0..500).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let _idle_probes: Vec<_> = (0..100).map(|_| TcpStream::connect(&probes).unwrap()).collect();

    assert!(get(&address, "/file").ends_with("Ok(())"));
    assert!(get(&probes, "/livez").starts_with("HTTP/1.0 200"));
    server.signal(libc::SIGTERM);
    let ended = server.wait();
    assert!(ended.status.success(), "{ended:#?}");
    assert!(!ended.stdout.iter().any(|line| line.contains("cannot accept")), "{ended:#?}");
    let at_cap = ended.stdout.iter().filter(|line| line.contains("at the cap on connections"));
    assert!(
        matches!(&at_cap.collect::<Vec<_>>()[..], [one] if one.contains("max_connections=192"))
    );
    if cfg!(target_os = "linux") {
        assert!(ended.stdout.contains(&"thread web".into()), "{ended:#?}");
        assert!(!ended.stdout.contains(&"thread kernel-probes".into()), "{ended:#?}");
    }
}

#[test]
fn a_server_whose_share_of_descriptors_is_taken_by_another_still_answers_and_stops() {
    let (mut server, address) = launch(&["files=128", "admin"]);
    let admin = server.expect("admin on ");
    let occupy = |_| {
        let mut client = TcpStream::connect(&address).unwrap();
        client.write_all(b"POST / HTTP/1.0\r\nContent-Length: 4\r\n\r\n").unwrap();
        server.expect("entered");
        client
    };
    let busy: Vec<_> = (0..128 / 4 * 3).map(occupy).collect();

    let waiting = TcpStream::connect(&admin).unwrap();
    assert!(finish(waiting, "GET / HTTP/1.0\r\n\r\n").ends_with("admin"));
    let _silent = TcpStream::connect(&admin).unwrap();
    server.signal(libc::SIGTERM);
    server.expect("admin closed");
    busy.into_iter().for_each(|client| assert!(finish(client, "late").ends_with("late")));
    let ended = server.wait();
    assert!(ended.status.success(), "{ended:#?}");
}
