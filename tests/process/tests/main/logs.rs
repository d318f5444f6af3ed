//! The logger of `Kernel::service`.

use std::io::Read;
use std::time::Duration;

use kernel_process_tests::Process;
use libc::{SIGHUP, SIGTERM};
use serde_json::{Value, json};

use crate::{scenario, serve_once, shop, teardown};

const JSON: (&str, &str) = ("SHOP_LOG__FORMAT", "json");
const AWKWARD: &str = "a \"quote\", a \\, a\nbreak, \u{0}, \u{1b}[31m, \u{2028} and }{";

/// The message of each line, all of which must be JSON objects.
#[track_caller]
fn messages(log: &str) -> Vec<String> {
    let message = |line: &str| {
        let object: Value =
            serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(
            ["timestamp", "level", "target"].iter().all(|key| object[key].is_string()),
            "{line}"
        );
        object["fields"]["message"].as_str().expect("a message").to_owned()
    };
    log.lines().map(message).collect()
}

#[test]
fn by_default_it_logs_text_at_info_to_stderr_to_the_last_line() {
    let ended = serve_once(&mut shop(&[]));
    ended.assert_stderr_has(&["INFO kernel: booting", "older: through the log crate"]);
    assert!(!ended.stderr.contains("in detail") && !ended.stderr.contains('\u{1b}'));
    assert!(ended.stderr.lines().last().unwrap().contains("shutdown complete"), "{ended:#?}");
}

#[test]
fn json_is_one_object_a_line_whatever_an_error_or_a_panic_says() {
    for front in ["fails", "panics"] {
        let variables = [JSON, ("SHOP_SCRIPT__FRONT", front), ("RUST_BACKTRACE", "1")];
        let ended = Process::spawn(&mut shop(&variables)).wait();
        assert_eq!(ended.status.code(), Some(1));
        let last = messages(&ended.stderr).pop().unwrap();
        assert!(last.contains("`Front` failed") && last.contains(&AWKWARD[..17]), "{last}");
    }
}

#[test]
fn a_panic_hook_from_a_setup_stays_in_force() {
    let variables = [JSON, ("ENTRY", "crash-reporter"), ("SHOP_SCRIPT__FRONT", "panics")];
    let ended = Process::spawn(&mut shop(&variables)).wait();
    assert!(ended.stdout.contains(&"crash reported".to_owned()), "{ended:#?}");
    assert!(messages(&ended.stderr).iter().any(|message| message.starts_with("thread '")));
}

#[test]
fn a_field_that_cannot_be_shown_spoils_no_line() {
    let ended = serve_once(&mut shop(&[JSON, ("SHOP_SCRIPT__FRONT", "misprints")]));
    let messages = messages(&ended.stderr);
    assert!(messages.iter().any(|message| message.starts_with("cannot format a field of")));
    assert!(messages.contains(&"after the odd one".to_owned()));
}

#[test]
fn a_mistake_in_the_config_or_the_plan_is_json_too() {
    for (flags, problem) in [
        (["--set", "script.flood=many"], "`script.flood`"),
        (["--set", "log.level=inof"], "did you mean `info`?"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--only", "Frnt"], "Front"),
    ] {
        let ended = Process::spawn(shop(&[JSON]).args(flags)).wait();
        assert_eq!(ended.status.code(), Some(1));
        assert!(messages(&ended.stderr).pop().unwrap().contains(problem), "{ended:#?}");
    }
}

#[test]
fn the_level_follows_a_reload_unless_the_new_one_is_bad() {
    let folder = tempfile::tempdir().unwrap();
    let write =
        |level| std::fs::write(folder.path().join("shop.toml"), format!("log.level = '{level}'"));
    write("info").unwrap();
    let mut process = Process::spawn(shop(&[]).current_dir(folder.path()));
    process.expect("ready");

    write("trac").unwrap();
    process.signal(SIGHUP);
    process.expect_log("did you mean `trace`?");

    write("warn,older=trace").unwrap();
    process.signal(SIGHUP);
    process.expect_log("tock");
    process.signal(SIGTERM);
    let log = process.wait().stderr;
    assert!(!log.contains(": tick") && !log.contains("shutdown complete"), "{log}");
}

#[test]
fn rust_log_wins_over_the_config() {
    for (variable, shown, hidden) in [
        ("debug", "front in detail", "tock"),
        ("WARN", "", "booting"),
        ("shop", "front in detail", "booting"),
        ("info, kernel=off,", "through the log crate", "booting"),
        ("", "booting", "through the log crate"),
        ("kernel=lots", "RUST_LOG: ignoring \"kernel=lots\"", "through the log crate"),
        ("debug,[span]=trace", "spans and fields are not supported", "tock"),
    ] {
        let variables = [("RUST_LOG", variable), ("SHOP_LOG__LEVEL", "error,kernel=info")];
        let log = serve_once(&mut shop(&variables)).stderr;
        assert!(log.contains(shown) && !log.contains(hidden), "RUST_LOG={variable}:\n{log}");
    }
}

#[test]
fn what_is_logged_just_before_an_exit_is_written() {
    let ended = Process::spawn(&mut shop(&[("SHOP_SCRIPT__FRONT", "exits")])).wait();
    assert_eq!(ended.status.code(), Some(3));
    ended.assert_stderr_has(&["giving up", "the last line"]);
}

#[test]
fn a_reader_that_keeps_up_loses_nothing() {
    let ended = serve_once(&mut shop(&[JSON, ("SHOP_SCRIPT__FLOOD", "2000")]));
    let messages = messages(&ended.stderr);
    assert_eq!(messages.iter().filter(|message| *message == "flood").count(), 4000);
    assert_eq!(messages.last().unwrap(), "shutdown complete");
}

#[test]
fn a_stderr_that_nobody_reads_or_that_is_closed_does_not_hold_up_the_shutdown() {
    for closed in [false, true] {
        let (unread, stderr) = std::io::pipe().unwrap();
        let _unread = (!closed).then_some(unread);
        let ended = serve_once(shop(&[("SHOP_SCRIPT__FLOOD", "500")]).stderr(stderr));
        assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
        assert_eq!(teardown(&ended), ["stop Store"]);
    }
}

#[test]
fn a_reader_that_comes_late_is_told_what_it_missed_and_gets_the_last_line() {
    let (mut reader, stderr) = std::io::pipe().unwrap();
    let mut process = Process::spawn(shop(&[JSON, ("SHOP_SCRIPT__FLOOD", "9000")]).stderr(stderr));
    process.expect("ready");
    process.signal(SIGTERM);
    let mut log = String::new();
    reader.read_to_string(&mut log).unwrap();
    let messages = messages(&log);
    let dropped = messages.iter().filter_map(|message| message.strip_prefix("dropped "));
    let dropped: usize =
        dropped.map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    let kept = messages.iter().filter(|message| *message == "flood").count();
    assert!(dropped > 0 && (18_000..18_050).contains(&(dropped + kept)), "{dropped} and {kept}");
    assert_eq!(messages.last().unwrap(), "shutdown complete");
}

#[test]
fn a_reader_too_slow_for_the_deadline_still_gets_the_last_line() {
    let (mut reader, stderr) = std::io::pipe().unwrap();
    let variables = [JSON, ("SHOP_SCRIPT__FLOOD", "1000"), ("SHOP_KERNEL__SHUTDOWN_TIMEOUT", "3s")];
    let mut process = Process::spawn(shop(&variables).stderr(stderr));
    process.expect("ready");
    process.signal(SIGTERM);
    let mut log = Vec::new();
    while reader.by_ref().take(4096).read_to_end(&mut log).unwrap() > 0 {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(messages(&String::from_utf8(log).unwrap()).last().unwrap(), "shutdown complete");
    assert_eq!(process.wait().status.code(), Some(0));
}

#[test]
fn a_span_keeps_both_its_own_name_and_a_field_of_that_name() {
    let log = serve_once(&mut shop(&[JSON])).stderr;
    let line: Value =
        serde_json::from_str(log.lines().find(|l| l.contains("sold")).unwrap()).unwrap();
    let spans = line["spans"].as_array().unwrap();
    assert!(spans.contains(&json!({ "name": "subsystem", "label": "Front" })), "{line}");
    assert_eq!(line["span"], json!({ "name": "sale", "label": "tea", "price": 3 }));
}

#[test]
fn a_slow_reader_is_told_why_the_process_gave_up_even_if_more_is_logged_after_that() {
    for chatters in ["false", "true"] {
        let (mut reader, stderr) = std::io::pipe().unwrap();
        let variables = [
            JSON,
            ("SHOP_SCRIPT__FLOOD", "3000"),
            ("SHOP_SCRIPT__STOP_HANGS", "true"),
            ("SHOP_SCRIPT__CHATTERS", chatters),
        ];
        let mut process = Process::spawn(shop(&variables).stderr(stderr));
        let reading = std::thread::spawn(move || {
            let mut log = Vec::new();
            while reader.by_ref().take(4096).read_to_end(&mut log).unwrap() > 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
            String::from_utf8(log).unwrap()
        });
        process.expect("ready");
        process.signal(SIGTERM);
        process.expect("Store hangs");
        // Until a signal no longer counts as an echo of the first.
        std::thread::sleep(Duration::from_millis(150));
        process.signal(SIGTERM);
        let messages = messages(&reading.join().unwrap());
        let is_told = messages.iter().any(|message| message.contains("exiting at once"));
        assert!(is_told, "chatters: {chatters}");
    }
}

#[test]
fn a_stuck_logger_of_the_log_crate_holds_up_neither_the_boot_nor_the_shutdown() {
    let ended = Process::spawn(&mut shop(&[("ENTRY", "stuck-logger")])).wait();
    assert!(ended.stdout.iter().any(|line| line.starts_with("logging ")), "{ended:#?}");
    assert_eq!((ended.status.code(), teardown(&ended)), (Some(0), vec!["stop Store"]));
}

#[test]
fn a_filter_hides_only_what_it_names() {
    let warning = "WARN subsystem{name=Front}: shop::subsystems: running low";
    for (variable, shown, hidden) in [
        ("older=debug", "WARN kernel: shop.toml", "booting"),
        ("warning", warning, "booting"),
        ("off,shop=warn", warning, "elsewhere"),
        ("my-shop=debug", "from a hyphenated crate", "in detail"),
        ("tokio=off", "from a longer name", "from a module"),
        ("inof", "did you mean `info`?", "booting"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("shop.toml"), "elsewhere.key = 1").unwrap();
        let variables = [("RUST_LOG", variable), ("SHOP_SCRIPT__FRONT", "warns")];
        let log = serve_once(shop(&variables).current_dir(folder.path())).stderr;
        assert!(log.contains(shown) && !log.contains(hidden), "RUST_LOG={variable}:\n{log}");
    }
}

#[test]
fn with_no_subscriber_warnings_go_to_stderr_and_a_fatal_error_once() {
    let ended = serve_once(&mut scenario("optional-fails"));
    ended.assert_stderr_has(&[
        "warning: a fork did not run: its scope had returned",
        "warning: `Extra` failed to initialize: out of order",
    ]);
    let ended = Process::spawn(&mut scenario("start-fails")).wait();
    assert_eq!(ended.stderr.matches("no fuel").count(), 1, "{ended:#?}");
}

#[test]
fn panics_do_not_block_on_a_stderr_that_nobody_reads() {
    for entry in ["main", "earlier-hook"] {
        let (_unread, stderr) = std::io::pipe().unwrap();
        let script = [("SHOP_SCRIPT__FLOOD", "500"), ("SHOP_SCRIPT__FRONT", "survives-panics")];
        let ended = serve_once(shop(&script).env("ENTRY", entry).stderr(stderr));
        assert_eq!(ended.status.code(), Some(0), "{ended:#?}");
    }
}

#[test]
fn a_panic_hook_from_before_main_stays_in_force() {
    for format in ["text", "json"] {
        let variables = [("ENTRY", "earlier-hook"), ("SHOP_SCRIPT__FRONT", "panics")];
        let ended = Process::spawn(shop(&variables).env("SHOP_LOG__FORMAT", format)).wait();
        assert!(ended.stdout.contains(&"crash reported".to_owned()), "{ended:#?}");
    }
}

#[test]
fn an_added_layer_and_the_log_each_keep_their_own_level() {
    let variables =
        [("ENTRY", "layer"), ("SHOP_LOG__LEVEL", "warn"), ("SHOP_SCRIPT__FRONT", "warns")];
    let ended = serve_once(&mut shop(&variables));
    ended.assert_stderr_has(&["subsystem{name=Front}: shop::subsystems: running low"]);
    assert!(!ended.stderr.contains("INFO") && !ended.stderr.contains("DEBUG"), "{ended:#?}");
    let position = |part| ended.stdout.iter().position(|line| line.contains(part)).expect(part);
    let order =
        ["booting", "DEBUG shop::subsystems: front in detail", "shutdown complete", "guard"];
    assert!(order.map(position).is_sorted(), "{ended:#?}");
}
