//! What `Kernel::service` adds under `main`, and leaves out under `boot`.

use std::io::{Read, Write};
use std::net::TcpStream;

use kernel_process_tests::Process;

use crate::{serve_once, shop};

#[test]
fn it_reads_its_file_its_variables_and_its_flags_in_that_order() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shop.toml"), "script.job = 'file'").unwrap();
    let job = |variables: &[_], flags: &[&str]| {
        let mut command = shop(variables);
        command.env("ENTRY", "closure-job").args(flags).current_dir(folder.path());
        Process::spawn(&mut command).expect("job ")
    };
    let variable = [("SHOP_SCRIPT__JOB", "variable")];
    assert_eq!(job(&[], &[]), "file in the store");
    assert_eq!(job(&variable, &[]), "variable in the store");
    assert_eq!(job(&variable, &["--set", "script.job=flag"]), "flag in the store");
}

#[test]
fn a_named_file_replaces_its_own_and_the_log_says_which_were_read() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shop.toml"), "not even TOML").unwrap();
    std::fs::write(folder.path().join("prod.toml"), "").unwrap();
    std::fs::write(folder.path().join("prod.eu.toml"), "").unwrap();
    let flags = ["--config", "prod.toml", "--profile", "eu"];
    let ended = serve_once(shop(&[]).args(flags).current_dir(folder.path()));
    assert!(ended.stderr.contains(r#"read config from "prod.toml", "prod.eu.toml""#), "{ended:#?}");
}

#[test]
fn rust_log_may_come_from_a_dotenv_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".env"), "RUST_LOG=warn").unwrap();
    let logs_info = |command: &mut std::process::Command| {
        serve_once(command.env("ENTRY", "dotenv").current_dir(&folder)).stderr.contains("booting")
    };
    assert!(!logs_info(shop(&[]).env_remove("RUST_LOG")));
    assert!(logs_info(&mut shop(&[("RUST_LOG", "info")])));
}

#[test]
fn it_has_the_command_line_unless_the_program_passes_its_own() {
    let ended = Process::spawn(shop(&[]).arg("--plan")).wait();
    assert!(ended.status.success() && ended.stdout.concat().contains("Front"), "{ended:#?}");
    assert!(!ended.stdout.contains(&"start Front".to_owned()));

    let ended = Process::spawn(shop(&[]).arg("--mine")).wait();
    assert_eq!(ended.status.code(), Some(2));
    assert!(serve_once(shop(&[("ENTRY", "own-args")]).arg("--mine")).status.success());
}

#[test]
fn under_run_it_reads_no_arguments_and_installs_no_logger() {
    let ended = Process::spawn(shop(&[("ENTRY", "boot")]).arg("--mine")).wait();
    assert_eq!(ended.stdout.last().unwrap(), "no subscriber: true", "{ended:#?}");
    assert_eq!(ended.stderr, "");
}

#[test]
fn a_subscriber_from_setup_replaces_ours_and_sees_the_first_event_and_the_last() {
    let mut command = shop(&[("ENTRY", "own-subscriber")]);
    let ended = serve_once(command.args([
        "--set",
        "script.flod=1",
        "--set",
        "kernel.allow_unknown_keys=true",
    ]));
    assert_eq!(ended.stderr, "");
    let position = |part| ended.stdout.iter().position(|line| line.contains(part)).expect(part);
    let order = ["booting", "did you mean `flood`", "start Front", "shutdown complete", "guard"];
    assert!(order.map(position).is_sorted(), "{ended:#?}");
}

#[test]
fn the_config_opens_the_probes_or_moves_those_of_the_code() {
    for (entry, details) in [("main", "404"), ("probes", "200")] {
        let variables = [("ENTRY", entry), ("SHOP_KERNEL__PROBES", "127.0.0.1:0")];
        let mut process = Process::spawn(&mut shop(&variables));
        let line = process.expect_log("listening for probes");
        let address = line.split("address=").nth(1).unwrap().trim();
        process.expect("ready");
        for (path, status) in [("/readyz", "200"), ("/health", details)] {
            let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
            write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            assert_eq!(answer.split(' ').nth(1), Some(status), "{entry} {path}");
        }
    }
}

#[test]
fn the_configured_shutdown_timeout_ends_the_process() {
    // The default is longer than the test's patience.
    let variables =
        [("SHOP_KERNEL__SHUTDOWN_TIMEOUT", "300ms"), ("SHOP_SCRIPT__STOP_HANGS", "true")];
    let began = std::time::Instant::now();
    let ended = serve_once(&mut shop(&variables));
    assert!(began.elapsed().as_secs() < 9, "it waited for the default `stop_timeout`");
    ended.assert_failed();
    ended.assert_stderr_has(&["error: ", "Store"]);
}

#[test]
fn in_kubernetes_a_web_service_drains_unless_the_delay_is_set() {
    // The warning tells what the drain delay leaves of the shutdown's 25 s.
    let time_to_stop = |variables: &[_]| {
        let mut command = shop(variables);
        let ended =
            Process::spawn(command.args(["--check", "--set", "kernel.stop_timeout=1h"])).wait();
        let text = ended.stdout.concat();
        text.split_once("leaves only ").expect(&text).1[..3].to_owned()
    };
    let (pod, web) = (("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("ENTRY", "web"));
    assert_eq!(time_to_stop(&[pod, web]), "20s");
    assert_eq!(time_to_stop(&[pod, web, ("SHOP_KERNEL__DRAIN_DELAY", "0s")]), "25s");
    assert_eq!([time_to_stop(&[pod]), time_to_stop(&[web])], ["25s"; 2]);

    let mut process =
        Process::spawn(&mut shop(&[pod, web, ("SHOP_KERNEL__SHUTDOWN_TIMEOUT", "10s")]));
    process.expect("ready");
    let began = std::time::Instant::now();
    process.signal(libc::SIGTERM);
    process.expect("stop Store");
    assert!(began.elapsed().as_secs() >= 2);
}
