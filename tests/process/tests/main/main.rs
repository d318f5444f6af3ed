//! What a program promises as a process: signals, deadlines, flags, sockets and the exit status.

#![cfg(unix)]

mod endings;
mod flags;
mod jobs;
mod logs;
mod service;
mod signals;
mod signups;
mod systemd;
#[cfg(target_os = "linux")]
mod threads;
mod tutorial;
mod web;

use std::process::Command;

use kernel_process_tests::{Ended, Process};

const FULL_STOP: [&str; 3] = ["stop Front", "stop Worker", "stop Storage"];

fn scenario(args: &str) -> Command {
    let mut command = kernel_process_tests::command(env!("CARGO_BIN_EXE_scenarios"));
    command.args(args.split(' '));
    command
}

/// The program on `Kernel::service`, with these variables.
fn shop(variables: &[(&str, &str)]) -> Command {
    let mut command = kernel_process_tests::command(env!("CARGO_BIN_EXE_shop"));
    command.envs(variables.iter().copied());
    command
}

/// Runs `command` until it is ready, and stops it with SIGTERM.
#[track_caller]
fn serve_once(command: &mut Command) -> Ended {
    let mut process = Process::spawn(command);
    process.expect("ready");
    process.signal(libc::SIGTERM);
    process.wait()
}

/// Starts a scenario and waits until it has printed `line`.
#[track_caller]
fn run_until(args: &str, line: &str) -> Process {
    let mut process = Process::spawn(&mut scenario(args));
    process.expect(line);
    process
}

fn teardown(ended: &Ended) -> Vec<&str> {
    let lines = ended.stdout.iter().map(String::as_str);
    lines.filter(|line| line.starts_with("stop ") || line.starts_with("discard ")).collect()
}
