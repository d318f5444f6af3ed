//! A process that can get no more threads.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use kernel_process_tests::Process;
use libc::{SIGHUP, SIGQUIT, SIGTERM};

use crate::{shop, teardown};

/// Without those of the pool that writes events, which grows when all of it is busy.
fn threads(process: &Process) -> Vec<String> {
    let entries = std::fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let name = |entry: &std::fs::DirEntry| std::fs::read_to_string(entry.path().join("comm"));
    let others = entries.flatten().filter(|it| name(it).is_ok_and(|name| name != "kernel-pool\n"));
    others.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// Reloads and dumps, and waits for both.
fn reload_and_dump(process: &mut Process) {
    process.signal(SIGHUP);
    process.expect_log("config reloaded");
    process.signal(SIGQUIT);
    process.expect_log("SIGQUIT: the kernel is running");
}

#[test]
fn a_reload_and_a_dump_start_no_thread() {
    let mut process = Process::spawn(&mut shop(&[]));
    process.expect("ready");
    let before = threads(&process);
    reload_and_dump(&mut process);
    assert!(threads(&process).iter().all(|thread| before.contains(thread)));
}

/// The limit counts all threads of a user and spares root, so this runs as a user who has no other.
fn limited_to(threads: u64, program: &Path) -> Command {
    let mut command = kernel_process_tests::command(program.to_str().unwrap());
    let user = 1_000_000 + std::process::id();
    command.uid(user).gid(user).current_dir(program.parent().unwrap());
    command.env("TOKIO_WORKER_THREADS", "2");
    let limit = libc::rlimit { rlim_cur: threads, rlim_max: threads };
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe {
        command.pre_exec(move || match libc::setrlimit(libc::RLIMIT_NPROC, &limit) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    command
}

#[test]
#[ignore = "needs root, to run the program as another user"]
fn at_any_thread_limit_the_boot_fails_with_an_error_or_the_signals_all_work() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let program = folder.path().join("shop");
    std::fs::copy(env!("CARGO_BIN_EXE_shop"), &program).unwrap();

    let served = (1..=12).filter(|&limit| {
        let mut process = Process::spawn(&mut limited_to(limit, &program));
        let line = process.expect_log_among(&["kernel: ready", "error: "]);
        let is_ready = line.contains("kernel: ready");
        if is_ready {
            reload_and_dump(&mut process);
            process.signal(SIGTERM);
        }
        let ended = process.wait();
        assert!(!ended.stderr.contains("panicked"), "at {limit}: {ended:#?}");
        assert_eq!(ended.status.code(), Some((!is_ready).into()), "at {limit}: {ended:#?}");
        if is_ready {
            assert_eq!(teardown(&ended), ["stop Store"]);
        } else {
            ended.assert_stderr_has(&["Resource temporarily unavailable"]);
        }
        is_ready
    });
    let served: Vec<_> = served.collect();
    assert!(!served.contains(&1) && served.ends_with(&[10, 11, 12]), "{served:?}");
}
