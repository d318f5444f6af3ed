use std::process::{Child, Command, Stdio};

use libc::c_int;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Client, eventually};

/// A child process. Dropping it ends it, and prints the end of its log if the test has failed.
pub struct Process {
    child: Child,
    output: NamedTempFile,
    signal_on_drop: c_int,
}

impl Process {
    pub fn jobs(arguments: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jobs"));
        // Away from a developer's own variables and `jobs.toml`.
        command.args(arguments).env_clear().current_dir(env!("CARGO_TARGET_TMPDIR"));
        command.envs(settings.iter().map(|(key, value)| (format!("JOBS_{key}"), value)));
        Self::spawn(&mut command, libc::SIGKILL)
    }

    pub(super) fn spawn(command: &mut Command, signal_on_drop: c_int) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).spawn().unwrap();
        Self { child, output, signal_on_drop }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.output).unwrap()).into_owned()
    }

    /// Waits for a whole line that has `text`.
    pub async fn logs(&mut self, text: &str) -> String {
        eventually(text, async || {
            let (exit, output) = (self.child.try_wait().unwrap(), self.output());
            let mut lines = output.split_inclusive('\n');
            let line = lines.find(|line| line.contains(text) && line.ends_with('\n'));
            assert!(line.is_some() || exit.is_none(), "it exited without logging {text}");
            line.map(str::to_owned)
        })
        .await
    }

    async fn url(&mut self, message: &str) -> String {
        let line: Value = serde_json::from_str(&self.logs(&format!("{message:?}")).await).unwrap();
        format!("http://{}", line["fields"]["address"].as_str().unwrap())
    }

    pub async fn client(&mut self) -> Client {
        Client::connect(self.url("listening").await).await
    }

    /// Whether `/livez` or `/readyz` answers 200.
    pub async fn probe(&mut self, path: &str) -> bool {
        let (status, _) = super::client::get(self.url("listening for probes").await + path).await;
        assert!(matches!(status, 200 | 503), "{path} answered {status}");
        status == 200
    }

    pub async fn becomes_ready(&mut self, ready: bool) {
        let matches = async || (self.probe("/readyz").await == ready).then_some(());
        eventually(&format!("readiness to be {ready}"), matches).await;
    }

    pub fn signal(&mut self, signal: c_int) {
        assert_eq!(self.child.try_wait().unwrap(), None, "it has exited already");
        // SAFETY: `kill` takes no pointer. The id is our child's until we have waited for it.
        assert_eq!(unsafe { libc::kill(self.child.id() as libc::pid_t, signal) }, 0);
    }

    /// Waits for the exit code. There is none if a signal killed it.
    pub async fn exit(&mut self) -> Option<i32> {
        eventually("the exit", async || self.child.try_wait().unwrap()).await.code()
    }

    pub async fn end(&mut self, signal: c_int) -> Option<i32> {
        self.signal(signal);
        self.exit().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            let skipped = output.lines().count().saturating_sub(30);
            let last = Vec::from_iter(output.lines().skip(skipped));
            eprintln!("-- process {}\n{}", self.child.id(), last.join("\n"));
        }
        if let Ok(None) = self.child.try_wait() {
            self.signal(self.signal_on_drop);
            let _ = self.child.wait();
        }
    }
}
