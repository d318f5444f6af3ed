//! The tutorial's service and its twin written by hand: they do the same, and ours is shorter.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use kernel_process_tests::{PATIENCE, Process, command};
use tempfile::TempDir;

const PROGRAMS: [&str; 2] =
    [env!("CARGO_BIN_EXE_tutorial"), env!("CARGO_BIN_EXE_tutorial-by-hand")];
const OURS: &str = include_str!("../../../../examples/visits/src/main.rs");
const BY_HAND: &str = include_str!("../../../../examples/visits-by-hand/src/main.rs");
const CONFIG: &str = include_str!("../../../../examples/visits/visits.toml");

/// One of the programs, in a folder that has the tutorial's config file.
struct Site {
    program: &'static str,
    folder: TempDir,
}

fn sites() -> impl Iterator<Item = Site> {
    PROGRAMS.into_iter().map(|program| {
        println!("running {program}");
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("visits.toml"), CONFIG).unwrap();
        Site { program, folder }
    })
}

impl Site {
    fn spawn(&self, variables: &[(&str, &str)]) -> Process {
        let mut command = command(self.program);
        command.current_dir(&self.folder).env("NO_COLOR", "1");
        Process::spawn(command.env("VISITS_HTTP__ADDR", "127.0.0.1:0").envs(variables.to_vec()))
    }

    fn serve(&self, variables: &[(&str, &str)]) -> (Process, SocketAddr) {
        let mut process = self.spawn(variables);
        let line = process.expect_log("listening address=");
        (process, line.rsplit('=').next().unwrap().trim().parse().unwrap())
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.path().join(file)).ok()
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A request whose handler has been called, and waits for the body.
struct Visit(TcpStream);

impl Visit {
    const NAME: &str = "Ada";

    fn begin(address: SocketAddr) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = "POST / HTTP/1.1\r\nhost: test\r\nconnection: close\r\nexpect: 100-continue";
        write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n", Self::NAME.len()).unwrap();
        let mut interim = [0; 25];
        stream.read_exact(&mut interim).unwrap();
        assert_eq!(String::from_utf8_lossy(&interim), "HTTP/1.1 100 Continue\r\n\r\n");
        Self(stream)
    }

    /// Gives the body of the answer.
    fn finish(mut self) -> String {
        self.0.write_all(Self::NAME.as_bytes()).unwrap();
        let mut answer = String::new();
        self.0.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").expect("a whole answer").1.to_owned()
    }
}

#[test]
fn both_answer_a_request_in_flight_at_sigterm_and_then_close_the_store() {
    for site in sites() {
        for count in 1..=2 {
            let (mut process, address) = site.serve(&[]);
            let visit = Visit::begin(address);
            process.signal(libc::SIGTERM);
            eventually(|| TcpStream::connect(address).is_err());

            assert_eq!(visit.finish(), format!("Ada is visitor {count}\n"));
            let ended = process.wait();
            assert!(ended.status.success(), "{ended:#?}");
            assert_eq!(site.read("visits.txt"), Some(count.to_string()));
        }
    }
}

#[test]
fn both_save_periodically_and_go_on_after_a_failed_save() {
    for site in sites() {
        let (mut process, address) = site.serve(&[("VISITS_FILE", "later/count")]);
        process.expect_log_ever("No such file or directory");
        Visit::begin(address).finish();

        fs::create_dir(site.folder.path().join("later")).unwrap();
        eventually(|| site.read("later/count").is_some_and(|count| count == "1"));
    }
}

#[test]
fn both_take_the_environment_over_the_file_and_log_at_the_level_that_it_sets() {
    for site in sites() {
        for (variables, is_logged) in [(&[][..], false), (&[("VISITS_LOG__LEVEL", "debug")], true)]
        {
            let (mut process, address) = site.serve(variables);
            assert!(!CONFIG.contains(&address.to_string()));
            Visit::begin(address).finish();
            process.signal(libc::SIGTERM);
            let log = process.wait().stderr;
            assert_eq!(log.contains("visit name=\"Ada\""), is_logged, "{log}");
        }
    }
}

#[test]
fn both_refuse_to_start_on_a_damaged_store_and_leave_it_alone() {
    for site in sites() {
        fs::write(site.folder.path().join("visits.txt"), "many").unwrap();
        let ended = site.spawn(&[]).wait();
        ended.assert_failed();
        ended.assert_stderr_has(&["invalid digit"]);
        assert_eq!(site.read("visits.txt").unwrap(), "many");
    }
}

/// `cargo fmt --check` keeps both files as rustfmt leaves them.
#[test]
fn ours_has_at_most_three_fifths_of_the_lines_and_the_comparison_gives_both_counts() {
    let page = include_str!("../../../../docs/comparison.md");
    let all = |source: &str| source.lines().count();
    let not_blank = |source: &str| source.lines().filter(|line| !line.trim().is_empty()).count();
    for (label, [ours, by_hand]) in [
        ("Lines", [OURS, BY_HAND].map(all)),
        ("Lines that are not blank", [OURS, BY_HAND].map(not_blank)),
    ] {
        assert!(ours * 5 <= by_hand * 3, "{label}: {ours} against {by_hand}");
        let percent = (100.0 * ours as f64 / by_hand as f64).round();
        let row = format!("| {label} | {ours} | {by_hand} | {percent}% |");
        assert!(page.contains(&row), "docs/comparison.md should say: {row}");
    }
}

#[test]
fn the_tutorial_shows_the_very_files_that_are_tested() {
    let page = include_str!("../../../../docs/tutorial.md");
    assert!(page.contains(&format!("```rust\n{OURS}```")), "main.rs differs");
    assert!(page.contains(&format!("```toml\n{CONFIG}```")), "visits.toml differs");
}
