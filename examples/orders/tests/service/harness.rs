//! Runs the real binary in a folder of its own, and talks to it as a client does.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The working folder of a deployment: its config, database and index.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn spawn(&self, args: &[&str], variables: &[(&str, &str)]) -> Service {
        self.spawn_with(args, variables, None)
    }

    /// Without `stderr`, that goes to [`Service::log`].
    pub fn spawn_with(
        &self,
        args: &[&str],
        variables: &[(&str, &str)],
        stderr: Option<Stdio>,
    ) -> Service {
        let log = self.path(&format!("{}.log", fastrand::u64(..)));
        let output = File::create(&log).unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_orders"))
            .args(args)
            .current_dir(&self.0)
            .env_clear()
            .env("ORDERS_HTTP__ADDR", "127.0.0.1:0")
            .envs(variables.iter().copied())
            .stdout(output.try_clone().unwrap())
            .stderr(stderr.unwrap_or(output.into()))
            .spawn()
            .unwrap();
        Service { child, log }
    }

    /// Starts the service and waits until it is ready.
    pub fn serve(&self, args: &[&str]) -> (Service, Client) {
        let mut service = self.spawn(args, &[]);
        let client = service.ready();
        (service, client)
    }

    /// Runs to the end, and gives the status and the output.
    pub fn run(&self, args: &[&str], variables: &[(&str, &str)]) -> (ExitStatus, String) {
        let mut service = self.spawn(args, variables);
        (service.wait(), service.log())
    }
}

/// A process that is killed when dropped.
pub struct Service {
    child: Child,
    log: PathBuf,
}

impl Service {
    pub fn log(&self) -> String {
        read(&self.log)
    }

    /// Waits for a whole line that has `text`, and gives what follows it there.
    #[track_caller]
    pub fn logged(&mut self, text: &str) -> String {
        eventually(text, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let log = self.log();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || !ended, "ended without logging {text:?}");
            rest.map(|(rest, _)| rest.to_owned())
        })
    }

    pub fn ready(&mut self) -> Client {
        let client = Client::new(self.logged("listening on http://"));
        eventually("readiness", || (client.get("/readyz").0 == 200).then_some(()));
        client
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(self.child.id().try_into().unwrap(), signal) }, 0);
    }

    /// Makes each write beyond this offset in a file fail, as it does on a full disk.
    #[cfg(target_os = "linux")]
    pub fn limit_file_size(&self, bytes: libc::rlim_t) {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        let id = self.child.id().try_into().unwrap();
        // SAFETY: `limit` outlives the call, and the id is that of our own child.
        let set = unsafe { libc::prlimit(id, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        assert_eq!(set, 0);
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the exit", || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(libc::SIGTERM);
        assert_eq!(self.wait().code(), Some(0));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- output of orders ---\n{}", self.log());
        }
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub struct Client {
    agent: ureq::Agent,
    addr: String,
}

/// The status, and the body as JSON if it is that.
pub type Answer = (u16, Value);

impl Client {
    pub fn new(addr: String) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { agent: config.timeout_global(Some(PATIENCE)).build().into(), addr }
    }

    pub fn get(&self, path: &str) -> Answer {
        answer(self.agent.get(format!("http://{}{path}", self.addr)).call().unwrap()).unwrap()
    }

    pub fn post(&self, content_type: &str, body: &str) -> Result<Answer, ureq::Error> {
        let request = self.agent.post(format!("http://{}/orders", self.addr));
        answer(request.content_type(content_type).header("connection", "close").send(body)?)
    }

    pub fn try_place(&self, skus: &[&str]) -> Result<Answer, ureq::Error> {
        let items: Vec<_> = skus.iter().map(|sku| json!({ "sku": sku, "quantity": 1 })).collect();
        self.post("application/json", &json!({ "items": items }).to_string())
    }

    #[track_caller]
    pub fn place(&self, skus: &[&str]) -> i64 {
        let (status, body) = self.try_place(skus).unwrap();
        assert_eq!(status, 201, "{body}");
        body["id"].as_i64().unwrap()
    }

    /// Waits until an order, which must exist, is fulfilled.
    #[track_caller]
    pub fn fulfilled(&self, id: i64) -> Value {
        eventually("fulfilment", || {
            let (status, order) = self.get(&format!("/orders/{id}"));
            assert_eq!(status, 200, "{order}");
            (order["status"] == "fulfilled").then_some(order)
        })
    }

    /// A bare connection, for requests that no well-behaved client would send.
    pub fn connect(&self) -> std::io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.addr)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }
}

fn answer(response: ureq::http::Response<ureq::Body>) -> Result<Answer, ureq::Error> {
    let status = response.status().as_u16();
    let text = response.into_body().read_to_string()?;
    Ok((status, serde_json::from_str(&text).unwrap_or(Value::String(text))))
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}
