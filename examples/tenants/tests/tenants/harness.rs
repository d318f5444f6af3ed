//! Runs the real program, beside a stand-in for its webhooks.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::{Json, Router, extract, routing::post};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tempfile::TempDir;
use tokio::net::TcpListener;

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Every token and webhook URL has this in it.
pub const SECRET: &str = "open-sesame-please";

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

pub fn token(tenant: &str) -> String {
    format!("{SECRET}-{tenant}")
}

pub fn tokens(tenants: &[impl AsRef<str>]) -> String {
    let line = |tenant: &str| format!("'{tenant}' = '{}'\n", token(tenant));
    tenants.iter().fold("[tokens]\n".to_owned(), |text, tenant| text + &line(tenant.as_ref()))
}

pub async fn connect(file: &Path) -> SqliteConnection {
    SqliteConnectOptions::new().filename(file).connect().await.unwrap()
}

/// Keeps what is posted to each of its paths. It refuses the first post to each.
pub struct Receiver {
    url: String,
    posts: Arc<Mutex<HashMap<String, Vec<Value>>>>,
}

impl Receiver {
    pub async fn new() -> Self {
        let posts = Arc::new(Mutex::new(HashMap::<String, Vec<Value>>::new()));
        let kept = posts.clone();
        let receive = async move |extract::Path(path): extract::Path<String>, Json(body)| {
            let mut posts = kept.lock().unwrap();
            if let Some(accepted) = posts.get_mut(&path) {
                accepted.push(body);
                return StatusCode::OK;
            }
            posts.insert(path, Vec::new());
            StatusCode::BAD_GATEWAY
        };
        let router = Router::new().route(&format!("/{SECRET}/{{path}}"), post(receive));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/{SECRET}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, posts }
    }

    pub fn entry(&self, name: &str, tenant: &str, path: &str) -> String {
        format!("[webhooks.{name}]\ntenant = '{tenant}'\nurl = '{}/{path}'\n", self.url)
    }

    /// Waits for the note with this text, and gives all that `path` has accepted.
    pub async fn until(&self, path: &str, text: &str) -> Vec<Value> {
        eventually(text, async || {
            let posts = self.posts.lock().unwrap();
            posts.get(path).filter(|posts| posts.iter().any(|it| it["text"] == text)).cloned()
        })
        .await
    }
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    address: String,
}

impl Api {
    pub fn post(&self, tenant: &str, token: &str) -> RequestBuilder {
        self.client.post(self.url(tenant)).bearer_auth(token)
    }

    /// Gives the note's id, or the status of a refusal, or `None` if no whole answer came.
    pub async fn write(&self, tenant: &str, text: &str) -> Result<i64, Option<StatusCode>> {
        let request = self.post(tenant, &token(tenant)).body(text.to_owned());
        let answer = request.send().await.map_err(|_| None)?;
        if answer.status() != StatusCode::CREATED {
            return Err(Some(answer.status()));
        }
        Ok(answer.json::<Value>().await.map_err(|_| None)?["id"].as_i64().unwrap())
    }

    pub async fn read(&self, tenant: &str) -> Value {
        let answer = self.client.get(self.url(tenant)).bearer_auth(token(tenant)).send().await;
        answer.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    fn url(&self, tenant: &str) -> String {
        format!("http://{}/tenants/{tenant}/notes", self.address)
    }
}

/// A process that is killed when dropped, and its folder.
pub struct Service {
    child: Child,
    folder: TempDir,
    probes: String,
    pub api: Api,
}

impl Service {
    pub fn spawn(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tenants.toml"), config).unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_tenants"))
            .current_dir(&folder)
            .env_clear()
            .env("TENANTS_DATA", "data")
            .env("TENANTS_HTTP__ADDR", "127.0.0.1:0")
            .env("TENANTS_KERNEL__PROBES", "127.0.0.1:0")
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let client = Client::builder().no_proxy().timeout(TIMEOUT).build().unwrap();
        Self { child, folder, probes: String::new(), api: Api { client, address: String::new() } }
    }

    pub async fn start(config: &str) -> Self {
        let mut service = Self::spawn(config);
        service.probes = service.logged("listening for probes address=").await;
        service.api.address = service.logged("listening address=").await;
        service.logged("ready elapsed=").await;
        service
    }

    /// Waits for a whole line that has `text`, and gives the word that follows it.
    async fn logged(&mut self, text: &str) -> String {
        eventually(text, async || {
            let ended = self.child.try_wait().unwrap().is_some();
            let log = self.log();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || !ended, "ended without logging {text:?}");
            Some(rest?.0.split(' ').next()?.to_owned())
        })
        .await
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn file(&self, tenant: &str) -> PathBuf {
        self.folder.path().join(format!("data/tenant-{tenant}.db"))
    }

    /// How many names in the data folder end in this way.
    pub fn count_files(&self, ending: &str) -> usize {
        let names = fs::read_dir(self.folder.path().join("data")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(ending)).count()
    }

    /// How many keys of this type are open, and how many have failed.
    pub async fn keys(&self, name: &str) -> (u64, u64) {
        let answer = self.api.client.get(format!("http://{}/health", self.probes)).send().await;
        let health: Value = answer.unwrap().json().await.unwrap();
        assert_eq!(health["ready"], true, "{health}");
        let mut subsystems = health["subsystems"].as_array().unwrap().iter();
        let keys = &subsystems.find(|it| it["name"] == name).unwrap()["keys"];
        (keys["open"].as_u64().unwrap(), keys["failed"].as_u64().unwrap())
    }

    /// Waits until the log has `outcome` once more.
    pub async fn reload(&self, config: &str, outcome: &str) {
        let count = || self.log().matches(outcome).count();
        let before = count();
        fs::write(self.folder.path().join("tenants.toml"), config).unwrap();
        self.signal(libc::SIGHUP);
        eventually(outcome, async || (count() > before).then_some(())).await;
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(self.child.id().try_into().unwrap(), signal) }, 0);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        let status = eventually("the exit", async || self.child.try_wait().unwrap()).await;
        assert!(!self.log().contains(SECRET), "a secret is in the log");
        status
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            log.lines().filter(|it| !it.contains("a key of")).for_each(|it| eprintln!("{it}"));
        }
    }
}
