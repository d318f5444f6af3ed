//! A service made of functions alone, on a YAML file and `DATABASE_URL`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use kernel_process_tests::{Process, command};

#[test]
fn a_service_of_functions_serves_works_and_closes_its_pool_last() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("config")).unwrap();
    let config = "http:\n  addr: 127.0.0.1:0\ndatabase:\n  url: sqlite://missing/other.db\n";
    fs::write(folder.path().join("config/base.yaml"), config).unwrap();
    let mut command = command(env!("CARGO_BIN_EXE_signups"));
    command.current_dir(&folder).env("DATABASE_URL", "sqlite://shop.db?mode=rwc");
    let mut process = Process::spawn(command.env("NO_COLOR", "1"));

    let line = process.expect_log("listening address=");
    let address = line.rsplit('=').next().unwrap().trim();
    let mut stream = TcpStream::connect(address).unwrap();
    let head = "POST /signup HTTP/1.1\r\nhost: test\r\nconnection: close\r\norigin: http://a.test";
    write!(stream, "{head}\r\ncontent-length: 10\r\n\r\nada@a.test").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(answer.contains("access-control-allow-origin: *"), "{answer}");
    process.expect("mail to ada@a.test");

    process.signal(libc::SIGTERM);
    let ended = process.wait();
    assert!(ended.status.success(), "{ended:#?}");
    let stopped = |name| ended.stderr.find(&format!("stopped {name}")).expect(name);
    for user in ["Web", "routes", "deliver", "purge", "mailer"] {
        assert!(stopped(user) < stopped("pool"), "{}", ended.stderr);
    }
    assert!(folder.path().join("shop.db").exists());
}
