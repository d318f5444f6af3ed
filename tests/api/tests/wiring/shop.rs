//! A whole service as a user writes it, with a stand-in for its database driver.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use kernel::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::sqlx::PgPool;

#[config(section = "db")]
#[derive(serde::Deserialize)]
pub struct DbConfig {
    pub url: String,
}

pub struct Db {
    pub pool: PgPool,
}

#[subsystem(retry)]
impl Db {
    async fn new(config: &DbConfig) -> kernel::Result<Self> {
        let pool = PgPool::connect(&config.url).await?;
        sqlx::migrate!().run(&pool).await?;
        Ok(Self { pool })
    }

    #[check("5s")]
    async fn ping(&self) -> kernel::Result<()> {
        self.pool.execute("select 1").await?;
        Ok(())
    }

    #[stop]
    async fn close(&self) {
        self.pool.close().await
    }
}

#[subsystem]
pub struct Signup {
    #[inject]
    db: Arc<Db>,
    #[inject]
    mailer: Arc<dyn Mailer>,
    served: AtomicU64,
}

#[kernel::hooks]
impl Signup {
    #[contribute]
    fn routes(self: Arc<Self>) -> axum::Router {
        Router::new().route("/signup", post(signup)).with_state(self)
    }

    #[every("1h")]
    async fn expire(&self) -> kernel::Result<()> {
        expire_invitations(&self.db.pool).await
    }
}

#[kernel::interface]
pub trait Mailer: Send + Sync {
    fn queue(&self, mail: Mail);
}

#[subsystem(implements = [dyn Mailer], when = MailConfig::uses_smtp)]
impl Smtp {
    fn new(config: &MailConfig) -> Self {
        Self { relay: config.relay.clone() }
    }

    #[task(restart)]
    async fn deliver(&self, stopping: kernel::Stopping) -> kernel::Result<()> {
        stopping.requested().await;
        record("delivered");
        Ok(())
    }
}

#[expect(dead_code, reason = "it would take over the test's process")]
fn main() -> ExitCode {
    Kernel::service("shop").with::<kernel::http::Web>().main()
}

pub struct Mail(&'static str);

#[config(section = "mail")]
#[derive(serde::Deserialize)]
struct MailConfig {
    relay: String,
}

impl MailConfig {
    fn uses_smtp(&self) -> bool {
        !self.relay.is_empty()
    }
}

struct Smtp {
    relay: String,
}

impl Mailer for Smtp {
    fn queue(&self, mail: Mail) {
        record(&format!("{} via {}", mail.0, self.relay));
    }
}

async fn signup(State(this): State<Arc<Signup>>) -> String {
    this.mailer.queue(Mail("welcome"));
    format!("number {}", this.served.fetch_add(1, Relaxed))
}

async fn expire_invitations(pool: &PgPool) -> kernel::Result<()> {
    Ok(pool.execute("expire").await?)
}

static RECORD: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());

fn record(line: &str) {
    RECORD.lock().unwrap().push(line.to_owned());
}

mod sqlx {
    use std::io::Result;

    pub struct PgPool;

    impl PgPool {
        pub async fn connect(url: &str) -> Result<Self> {
            Self.execute(url).await.map(|()| Self)
        }

        pub async fn execute(&self, statement: &str) -> Result<()> {
            super::record(statement);
            Ok(())
        }

        pub async fn close(&self) {
            super::record("close");
        }
    }

    pub struct Migrator;

    impl Migrator {
        pub async fn run(self, pool: &PgPool) -> Result<()> {
            pool.execute("migrate").await
        }
    }

    macro_rules! migrate {
        () => {
            sqlx::Migrator
        };
    }
    pub(super) use migrate;
}

#[tokio::test]
async fn it_migrates_serves_a_request_and_stops_in_reverse() {
    let builder = Kernel::service("shop").select::<kernel::http::Web>();
    let builder = builder.set("db.url", "connect").set("mail.relay", "relay");
    let response = builder.set("http.addr", "127.0.0.1:0").run(async {
        let address = kernel::http::Web::current().local_addr().unwrap();
        let mut stream = tokio::net::TcpStream::connect(address).await?;
        stream
            .write_all(b"POST /signup HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n\r\n")
            .await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        Ok(response)
    });
    assert!(response.await.unwrap().ends_with("number 0"));

    let mut record = RECORD.lock().unwrap();
    assert_eq!(record.extract_if(.., |line| line == "expire").count(), 1);
    assert!(record.extract_if(.., |line| line == "select 1").count() >= 1);
    assert_eq!(*record, ["connect", "migrate", "welcome via relay", "delivered", "close"]);
}
