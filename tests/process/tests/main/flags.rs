//! What the kernel's flags print and write, and the status that they leave.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_flags");

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

fn run_in(folder: &Path, line: &str) -> Ran {
    let output = Command::new(PROGRAM).args(line.split(' ')).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

fn run(line: &str) -> Ran {
    run_in(&std::env::temp_dir(), line)
}

#[test]
fn plan_prints_each_format_and_runs_no_user_code() {
    for (line, beginning) in [
        ("--plan", "Configs: DbConfig\nServices\n"),
        ("--plan=json", "{"),
        ("--plan DOT", "digraph plan {"),
        ("--plan mermaid --config absent.toml", "flowchart LR"),
    ] {
        let ran = run(line);
        assert!(ran.out.starts_with(beginning) && ran.out.contains("Cache"), "{ran:?}");
        assert_eq!((ran.status, &*ran.err), (Some(0), ""));
    }
}

#[test]
fn only_and_without_choose_what_runs() {
    for line in ["--only db", "--without CACHE"] {
        let ran = run(line);
        assert_eq!((ran.status, &*ran.err), (Some(0), "ran Db with built-in and 0\n"));
    }
}

#[test]
fn an_unknown_name_fails_with_the_nearest_before_anything_runs() {
    for line in ["--only cach", "--without cach --plan", "--only db,cach --check"] {
        let ran = run(line);
        assert!(ran.err.contains("did you mean `Cache`?") && !ran.err.contains("ran "), "{ran:?}");
        assert_eq!((ran.status, &*ran.out), (Some(1), ""));
    }
}

#[test]
fn set_overrides_the_code_and_the_files_and_a_later_file_an_earlier() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), "[db]\nurl = 'a'\npool = 1").unwrap();
    fs::write(folder.path().join("b.toml"), "[db]\npool = 2").unwrap();
    let ran = run_in(folder.path(), "--only db --config a.toml --config b.toml --set db.url=x=y");
    assert_eq!(ran.err, "ran Db with x=y and 2\n");
}

#[test]
fn profile_reads_its_file_and_strict_config_refuses_an_unknown_key() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), "[db]\npool = 1\npoool = 4").unwrap();
    fs::write(folder.path().join("a.live.toml"), "[db]\npool = 2").unwrap();
    let ran = run_in(folder.path(), "--only db --config a.toml --profile live");
    assert!(ran.err.ends_with("ran Db with built-in and 2\n"), "{ran:?}");

    let ran = run_in(folder.path(), "--check --config a.toml --strict-config");
    assert!(ran.status == Some(1) && ran.err.contains("poool"), "{ran:?}");
}

#[test]
fn check_lists_each_source_and_warning_but_no_value() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), "[db]\npool = 3\npoool = 4").unwrap();
    let ran = run_in(folder.path(), "--check --config a.toml --set db.url=hunter2");
    assert_eq!((ran.status, &*ran.err), (Some(0), ""));
    let line = |key| ran.out.lines().find(|line| line.starts_with(key)).unwrap();
    assert!(line("db.pool ").contains("a.toml:2:"), "{ran:?}");
    assert!(line("warning:").contains("poool"), "{ran:?}");
    assert!(ran.out.contains("db.url") && !ran.out.contains("hunter2"), "{ran:?}");

    let ran = run("--check --set db.pool=300");
    assert!(ran.status == Some(1) && ran.err.contains("db.pool"), "{ran:?}");
}

#[test]
fn policy_and_schedule_override_the_code_and_a_failed_boot_is_reported() {
    let ran = run("--policy fail-fast --schedule eager --report json");
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(ran.status, Some(1));
    assert_eq!(
        [&report["outcome"], &report["policy"], &report["schedule"]],
        ["failed", "fail-fast", "eager"]
    );
}

#[test]
fn piped_reports_are_plain_and_each_comes_once() {
    let ran = run("--report --shutdown-report");
    assert!(ran.out.starts_with("Ready in ") && ran.out.is_ascii(), "{ran:?}");
    assert!(ran.out.contains("no cache today") && !ran.out.contains('\x1b'), "{ran:?}");
    assert_eq!(["Ready in ", "Stopped in "].map(|title| ran.out.matches(title).count()), [1, 1]);
}

#[test]
fn a_report_file_takes_its_format_from_the_flag_or_else_its_extension() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, file, mark) in [
        ("--report-file", "boot.html", "<!doctype html>"),
        ("--report-file", "boot.json", "\"kind\": \"boot\""),
        ("--report-file", "boot.trace.json", "traceEvents"),
        ("--report trace --report-file", "other.json", "traceEvents"),
        ("--shutdown-report-file", "stop.log", "Stopped in "),
    ] {
        let ran = run_in(folder.path(), &format!("{flags} {file}"));
        assert_eq!((ran.status, &*ran.out), (Some(0), ""));
        assert!(fs::read_to_string(folder.path().join(file)).unwrap().contains(mark), "{file}");
    }
}

#[test]
fn a_report_file_that_cannot_work_is_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    for (line, message) in [
        (
            "--shutdown-report-file absent/stop.json",
            "cannot write the report to absent/stop.json: ",
        ),
        ("--report-file a.json --shutdown-report-file ./a.json", "both reports would be written"),
    ] {
        let ran = run_in(folder.path(), line);
        assert!(ran.err.contains(message) && !ran.err.contains("ran "), "{ran:?}");
        assert_eq!(ran.status, Some(1));
    }
}

#[test]
fn flags_that_contradict_each_other_are_a_usage_error() {
    for line in ["--plan --check", "--plan --report", "--check --report-file x", "--plan html"] {
        assert_eq!(run(line).status, Some(2), "{line}");
    }
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    for flag in ["--plan", "--report"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(PROGRAM).arg(flag).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(0), "{output:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::ptr::{null, null_mut};

    let on_terminal = |no_color: &str| {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: the pointers are valid or null, and nothing else owns the new descriptors.
        let [mut ours, theirs] = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
            [ours, theirs].map(|descriptor| fs::File::from_raw_fd(descriptor))
        };
        let mut command = Command::new(PROGRAM);
        command.arg("--report").env("TERM", "xterm").env("NO_COLOR", no_color).stdout(theirs);
        assert!(command.output().unwrap().status.success());
        let mut beginning = [0; 8];
        ours.read_exact(&mut beginning).unwrap();
        beginning
    };
    assert_eq!(&on_terminal(""), b"\x1b[1mRead");
    assert_eq!(&on_terminal("1"), b"Ready in");
}
