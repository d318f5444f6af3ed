use std::net::TcpListener;
use std::process::Command;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use super::{Process, eventually};

/// A server of one test's own, run by the README's script.
pub struct Postgres {
    server: Option<Process>,
    folder: TempDir,
    pub(super) port: u16,
    password: String,
}

impl Postgres {
    /// Has an address, but does not run yet.
    pub fn absent() -> Self {
        // Below the ephemeral ports, so that no client takes it while the server is stopped.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..32_000));
        let port = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
        let password = format!("{:x}", fastrand::u128(..));
        Self { server: None, folder: TempDir::new().unwrap(), port, password }
    }

    pub async fn migrated() -> Self {
        let mut postgres = Self::absent();
        postgres.start().await;
        postgres.migrate().await;
        postgres
    }

    pub async fn start(&mut self) {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/postgres.sh"));
        script.arg(self.port.to_string()).arg(self.folder.path()).env("PGPASSWORD", &self.password);
        // After SIGKILL it would leave its shared memory behind.
        let mut server = Process::spawn(&mut script, libc::SIGQUIT);
        server.logs("ready to accept connections").await;
        self.server = Some(server);
    }

    /// Ends every session, as `pg_ctl stop` does.
    pub async fn stop(&mut self) {
        assert_eq!(self.server.take().unwrap().end(libc::SIGINT).await, Some(0));
    }

    pub async fn migrate(&self) {
        assert_eq!(self.jobs(&["migrate"], &[]).exit().await, Some(0));
    }

    pub fn url(&self) -> String {
        format!("postgres://jobs:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// The statement that undoes a change of the password.
    pub fn restore_password(&self) -> String {
        format!("alter role jobs password '{}'", self.password)
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.unwrap()
    }

    /// Starts the binary against this server. `settings` are variables, less their prefix.
    pub fn jobs(&self, arguments: &[&str], settings: &[(&str, &str)]) -> Process {
        let url = self.url();
        let usual = [
            ("DB__URL", &*url),
            // Tests hold statements up on purpose.
            ("DB__TIMEOUT", "2m"),
            ("HTTP__ADDR", "127.0.0.1:0"),
            ("KERNEL__PROBES", "127.0.0.1:0"),
            ("LOG__FORMAT", "json"),
            ("WORKER__POLL", "100ms"),
            ("WORKER__BACKOFF", "50ms"),
        ];
        Process::jobs(arguments, &[&usual, settings].concat())
    }

    /// A ready process with this role.
    pub async fn node(&self, roles: &str, settings: &[(&str, &str)]) -> Process {
        let mut settings = [&[("ROLES", roles)], settings].concat();
        settings.extend(roles.contains("api").then_some(("API__TOKEN", super::TOKEN)));
        let mut node = self.jobs(&[], &settings);
        node.becomes_ready(true).await;
        node
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await).await.unwrap();
    }

    /// While this connection is open, a worker that has a result waits to commit it.
    pub async fn block_completions(&self) -> PgConnection {
        let mut connection = self.connect().await;
        sqlx::raw_sql("begin; lock table charges").execute(&mut connection).await.unwrap();
        connection
    }

    /// The number of rows in `rows`, such as `"jobs where state = 'done'"`.
    pub async fn count(&self, rows: &str) -> i64 {
        let count = sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {rows}")));
        count.fetch_one(&mut self.connect().await).await.unwrap()
    }

    pub async fn reaches(&self, count: i64, rows: &str) {
        let reached = async || (self.count(rows).await == count).then_some(());
        eventually(&format!("{count} {rows}"), reached).await;
    }

    /// Waits for exactly these jobs to be done, and checks each result and that each was charged once.
    pub async fn completes_once(&self, mut expected: Vec<(i64, String)>) {
        self.reaches(0, "jobs where due_at is not null").await;
        expected.sort();
        let mut connection = self.connect().await;
        let done = sqlx::query_as("select id, digest from jobs where state = 'done' order by id");
        let done: Vec<(i64, String)> = done.fetch_all(&mut connection).await.unwrap();
        assert_eq!(done, expected);
        let charged = sqlx::query_scalar("select job_id from charges order by job_id");
        let charged: Vec<i64> = charged.fetch_all(&mut connection).await.unwrap();
        assert_eq!(charged, Vec::from_iter(expected.iter().map(|(id, _)| *id)));
    }
}
