//! Runs a program as its deployment does, beside a stand-in for the mail provider.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::{Json, Router, routing::post};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(30);

pub const TOKEN: &str = "sesame";

/// Polls, since another process has no event to offer.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A mail that the provider has received and not yet answered.
pub struct Mail {
    pub body: Value,
    answer: oneshot::Sender<StatusCode>,
}

impl Mail {
    pub fn answer(self, status: StatusCode) -> Value {
        self.answer.send(status).expect("the service waits for the answer");
        self.body
    }
}

/// A program, the folder of its database, and its mail provider.
pub struct Deployment {
    program: &'static str,
    folder: TempDir,
    mail_url: String,
    mails: mpsc::UnboundedReceiver<Mail>,
}

impl Deployment {
    pub async fn new(program: &'static str) -> Self {
        let (sender, mails) = mpsc::unbounded_channel();
        let receive = async move |Json(body)| {
            let (answer, status) = oneshot::channel();
            let _ = sender.send(Mail { body, answer });
            status.await.unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mail_url = format!("http://{}/send", listener.local_addr().unwrap());
        let provider = Router::new().route("/send", post(receive));
        tokio::spawn(axum::serve(listener, provider).into_future());
        Self { program, folder: tempfile::tempdir().unwrap(), mail_url, mails }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn next_mail(&mut self) -> Mail {
        tokio::time::timeout(TIMEOUT, self.mails.recv()).await.expect("a mail").unwrap()
    }

    /// Starts the program with the variables of production. A change to `None` unsets one.
    pub fn spawn(&self, changes: &[(&str, Option<&str>)]) -> Service {
        let log = self.path("log");
        let output = File::create(&log).unwrap();
        let mut command = Command::new(self.program);
        command.current_dir(env!("CARGO_MANIFEST_DIR")).env_clear().envs([
            ("NO_COLOR", "1"),
            ("DATABASE_URL", &format!("sqlite://{}", self.path("news.db").display())),
            ("APP_ENVIRONMENT", "production"),
            ("APP_APPLICATION__HOST", "127.0.0.1"),
            ("APP_APPLICATION__PORT", "0"),
            ("APP_API__TOKEN", TOKEN),
            ("APP_MAIL__URL", &self.mail_url),
        ]);
        for &(name, value) in changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        Service { child, log, address: String::new() }
    }

    /// Starts the program and waits until it is ready.
    pub async fn serve(&self, changes: &[(&str, Option<&str>)]) -> Service {
        let mut service = self.spawn(changes);
        let rest = service.logged("listening").await;
        service.address = rest[rest.find("127.0.0.1:").unwrap()..].trim().to_owned();
        let is_ready = async || status(service.anonymous(Method::GET, "/readyz")).await == 200;
        eventually("readiness", async || is_ready().await.then_some(())).await;
        service
    }
}

pub async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

pub async fn text(request: RequestBuilder) -> String {
    request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// A process that is killed when dropped.
pub struct Service {
    child: Child,
    log: PathBuf,
    pub address: String,
}

impl Service {
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build().unwrap();
        client.request(method, format!("http://{}{path}", self.address))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.anonymous(Method::GET, path).bearer_auth(TOKEN)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.anonymous(Method::POST, path).bearer_auth(TOKEN)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a whole line that has `text`, and gives what follows it there.
    pub async fn logged(&mut self, text: &str) -> String {
        eventually(text, async || {
            let ended = self.child.try_wait().unwrap().is_some();
            let log = self.log();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || !ended, "ended without logging {text:?}");
            rest.map(|(rest, _)| rest.to_owned())
        })
        .await
    }

    pub fn terminate(&self) {
        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(self.child.id().try_into().unwrap(), libc::SIGTERM) }, 0);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the exit", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
