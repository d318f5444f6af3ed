//! Runs a kernel program as a real process, and watches it from outside.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Only a hang takes this long. It is below every deadline that a test expects not to be reached.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A running program. Killed when dropped, so that a failed test leaves nothing behind.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
    seen: Vec<String>,
    stderr: Option<Receiver<String>>,
    logged: String,
}

/// How a program ended, and all that it printed.
#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: Vec<String>,
    pub stderr: String,
}

/// A command with an empty environment, so that it cannot reach the machine's own systemd.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().expect("the program starts");
        let (sender, lines) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
            thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        }
        let stderr = child.stderr.take().map(|stderr| {
            let (sender, logs) = mpsc::channel();
            let mut lines =
                BufReader::new(stderr).lines().map(|line| line.expect("stderr is text"));
            thread::spawn(move || lines.try_for_each(|line| sender.send(line + "\n")));
            logs
        });
        Self { child, lines, seen: Vec::new(), stderr, logged: String::new() }
    }

    /// Reads stderr up to the next line that holds `part`, and gives that line.
    #[track_caller]
    pub fn expect_log(&mut self, part: &str) -> String {
        self.expect_log_among(&[part])
    }

    /// Reads stderr up to the next line that holds any of `parts`, and gives that line.
    #[track_caller]
    pub fn expect_log_among(&mut self, parts: &[&str]) -> String {
        let logs = self.stderr.as_ref().expect("stderr is piped");
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = logs.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let Ok(line) = line else { panic!("no {parts:?} in:\n{}", self.logged) };
            self.logged.push_str(&line);
            if parts.iter().any(|part| line.contains(part)) {
                return line;
            }
        }
    }

    /// Like [`expect_log`](Self::expect_log), but a line that has been read already counts too.
    #[track_caller]
    pub fn expect_log_ever(&mut self, part: &str) {
        if !self.logged.contains(part) {
            self.expect_log(part);
        }
    }

    /// Reads stdout up to the next line that begins with `prefix`, and gives the rest of that line.
    #[track_caller]
    pub fn expect(&mut self, prefix: &str) -> String {
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => {
                    self.seen.push(line.clone());
                    if let Some(rest) = line.strip_prefix(prefix) {
                        return rest.to_owned();
                    }
                }
                Err(RecvTimeoutError::Timeout) => panic!("no {prefix:?} after {:?}", self.seen),
                Err(RecvTimeoutError::Disconnected) => panic!("no {prefix:?}: {:#?}", self.wait()),
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: libc::c_int) {
        let pid = self.id().try_into().expect("a process id fits its own type");
        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ended {
        let began = Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().expect("the child is ours") {
                break status;
            }
            assert!(began.elapsed() < PATIENCE, "still running after {:?}", self.seen);
            thread::sleep(Duration::from_millis(5));
        };
        self.seen.extend(self.lines.iter());
        self.logged.extend(self.stderr.iter().flatten());
        Ended { status, stdout: self.seen.clone(), stderr: self.logged.clone() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// Asserts an exit with a status other than 0, as opposed to death by a signal.
    #[track_caller]
    pub fn assert_failed(&self) {
        assert!(self.status.code().is_some_and(|code| code != 0), "{self:#?}");
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in:\n{}", self.stderr);
        }
    }
}
