//! A storage subsystem and an API on top of it, whose `start` each test supplies.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use kernel::health::Health;
use kernel::http::Server;
use kernel::prelude::*;
use kernel::{App, Builder, Handle};
use tokio::net::TcpListener;
use tokio::sync::watch;

/// What has happened, in order.
#[derive(Clone, Default)]
pub struct Log(watch::Sender<Vec<&'static str>>);

impl Log {
    pub fn push(&self, entry: &'static str) {
        self.0.send_modify(|entries| entries.push(entry));
    }

    pub fn entries(&self) -> Vec<&'static str> {
        self.0.borrow().clone()
    }

    pub async fn seen(&self, entry: &'static str) {
        soon(self.0.subscribe().wait_for(|entries| entries.contains(&entry))).await.unwrap();
    }

    pub fn on_drop(&self, entry: &'static str) -> impl Send + Sync + use<> {
        struct Guard(Log, &'static str);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.push(self.1);
            }
        }
        Guard(self.clone(), entry)
    }
}

type Serve = Box<dyn FnOnce(&Start<Api>) + Send>;

#[kernel::input]
pub struct Script {
    log: Log,
    serve: Mutex<Option<Serve>>,
}

#[subsystem(phase = Foundation, depends_on = [Script])]
#[derive(Providers)]
pub struct Storage {
    #[provide]
    log: Log,
}

impl Lifecycle for Storage {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { log: cx.of::<Script>().log.clone() })
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        self.log.push("storage closed");
        Ok(())
    }
}

#[subsystem(phase = Runtime, depends_on = [Script, Storage])]
pub struct Api;

impl Lifecycle for Api {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let serve = cx.of::<Script>().serve.lock().unwrap().take();
        serve.expect("one start")(cx);
        Ok(())
    }
}

/// The test's log, from anywhere that sees the API's contexts.
pub fn log() -> Log {
    StorageContext::current().log.clone()
}

pub fn api(log: &Log, start: impl FnOnce(&Start<Api>) + Send + 'static) -> Builder {
    let script = Script { log: log.clone(), serve: Mutex::new(Some(Box::new(start))) };
    Kernel::builder().select::<Api>().input(script)
}

pub struct Running {
    pub app: Arc<App>,
    pub address: SocketAddr,
    pub log: Log,
}

pub async fn serve(router: Router) -> Running {
    serve_with(Server::new(), router, |builder| builder).await
}

pub async fn serve_with(server: Server, router: Router, set: fn(Builder) -> Builder) -> Running {
    start(move |cx, listener| server.serve(cx, listener, router), set).await
}

pub async fn start(
    serve: impl FnOnce(&Start<Api>, TcpListener) + Send + 'static,
    set: fn(Builder) -> Builder,
) -> Running {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, log) = (listener.local_addr().unwrap(), Log::default());
    let app = set(api(&log, |cx| serve(cx, listener))).boot().await.unwrap();
    Running { app: Arc::new(app), address, log }
}

pub fn short_deadline(builder: Builder) -> Builder {
    builder.stop_timeout(Duration::from_millis(700))
}

/// Turns a hang into a failure.
pub async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it hangs")
}

/// Runs `future` on the paused clock. The clock moves a millisecond at a time, since a jump to the
/// next timer would overtake what is waiting in a socket.
///
/// TCP's own timers are not hurried, so it does not suit a peer that leaves data unread.
pub async fn fast_forward<F: Future>(future: F) -> F::Output {
    let steps = async {
        loop {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::pause();
    let output = tokio::select! {
        output = future => output,
        never = steps => never,
    };
    tokio::time::resume();
    output
}

/// Lets `time` pass for the server without waiting for it.
pub async fn skip(time: Duration) {
    fast_forward(tokio::time::sleep(time)).await;
}

pub async fn health_when(handle: &Handle, condition: impl FnMut(&Health) -> bool) -> Health {
    soon(handle.health_changes().wait_for(condition)).await.unwrap().clone()
}
