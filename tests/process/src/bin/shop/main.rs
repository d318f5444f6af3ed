//! A program on `Kernel::service`. The variable `ENTRY` chooses how it uses its builder.

mod subsystems;

use std::sync::Arc;
use std::time::Duration;

use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{Builder, Handle, Keyed, Wanted};
use tokio::signal::unix::{SignalKind, signal};
use tracing_log::log;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::{Layer, Registry};

use crate::subsystems::{Cache, Prices, Rate, Region, Script, StoreContext, Sweeper};

fn service() -> Builder {
    Kernel::service("shop").on_event(|event| match event.kind() {
        EventKind::Ready => println!("ready"),
        EventKind::Finished { .. } => println!("finished"),
        _ => {}
    })
}

/// Holds `Cache` down from the end of the boot until a reload.
fn maintenance() -> Builder {
    let builder = service().with::<Cache>();
    let kernel = builder.handle();
    builder.on_event(move |event| {
        let kernel = kernel.clone();
        match event.kind() {
            EventKind::Ready => drop(tokio::spawn(async move { kernel.stop::<Cache>().await })),
            EventKind::Reloaded { .. } => {
                drop(tokio::spawn(async move { kernel.start::<Cache>().await }))
            }
            _ => {}
        }
    })
}

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        // As an exporter's flush does: it blocks, and needs the runtime.
        tokio::runtime::Handle::current().block_on(tokio::time::sleep(Duration::from_millis(20)));
        tracing::info!("guard dropped");
    }
}

fn own_subscriber(_: &Script) -> kernel::Result<Guard> {
    tracing_subscriber::fmt().with_ansi(false).without_time().init();
    Ok(Guard)
}

/// As a crash reporter does, it passes each panic on to the hook that it found.
fn crash_reporter(_: &Script) -> kernel::Result<()> {
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        println!("crash reported");
        earlier(panic);
    }));
    Ok(())
}

fn debug_to_stdout(_: &Script) -> kernel::Result<(impl Layer<Registry> + use<>, Guard)> {
    let layer = tracing_subscriber::fmt::layer().with_ansi(false).without_time();
    Ok((layer.with_filter(LevelFilter::DEBUG), Guard))
}

/// Waits for a SIGTERM of its own after `main`, having first listened when `ENTRY` says.
fn listen_around_main() -> ExitCode {
    let listen = || signal(SignalKind::terminate()).expect("it may be handled");
    let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
    let entry = std::env::var("ENTRY").unwrap_or_default();
    if entry == "listens-before" {
        drop(runtime.block_on(async { listen() }));
    }
    let during = move |_: &Script| Ok((entry == "listens-during").then(listen));
    service().setup(during).main();
    runtime.block_on(async {
        let mut terminate = listen();
        println!("listening");
        terminate.recv().await;
    });
    ExitCode::from(9)
}

/// A logger for the `log` crate, as `env_logger` is behind a full pipe.
struct StuckLogger;

impl log::Log for StuckLogger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.target().starts_with("kernel") {
            println!("logging {}", record.args());
            wait_for_ever();
        }
    }

    fn flush(&self) {}
}

fn wait_for_ever() -> ! {
    loop {
        std::thread::park();
    }
}

fn main() -> ExitCode {
    println!("pid {}", std::process::id());
    match std::env::var("ENTRY").as_deref().unwrap_or("main") {
        "main" => service().main(),
        "dotenv" => service().env_file(".env").main(),
        "own-args" => service().args(kernel::cli::Args::default()).main(),
        "own-subscriber" => service().setup(own_subscriber).main(),
        "crash-reporter" => service().setup(crash_reporter).main(),
        "systemd-again" => service().systemd().main(),
        "without-systemd" => service().without_systemd().main(),
        "probes" => service().probes(kernel::http::Probes::bind("127.0.0.1:x").details()).main(),
        "slow-to-begin" => {
            println!("begun");
            wait_for_ever()
        }
        "linger" => {
            service().main();
            println!("returned");
            wait_for_ever()
        }
        "twice" => {
            service().main();
            service().main()
        }
        "boot" => {
            let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
            runtime.block_on(service().run(async { Ok(()) })).expect("it boots");
            let is_free = tracing_subscriber::fmt().try_init().is_ok();
            println!("no subscriber: {is_free}");
            ExitCode::SUCCESS
        }
        "stuck-logger" => {
            log::set_logger(&StuckLogger).expect("it is the first");
            log::set_max_level(log::LevelFilter::Info);
            let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
            let web = service().with::<kernel::http::Web>().set("http.addr", "127.0.0.1:0");
            runtime.block_on(web.probes("127.0.0.1:0").run(async { Ok(()) })).expect("it boots");
            ExitCode::SUCCESS
        }
        "job" => service().main_job(job),
        "maintenance" => maintenance().main(),
        "restarting-job" => service().main_job(async |prices: Arc<dyn Prices>, kernel: Handle| {
            println!("price {}", prices.of("tea"));
            kernel.restart::<Cache>().await?;
            std::future::pending().await
        }),
        "keyed-job" => service().main_job(async |regions: Keyed<Region>, kernel: Handle| {
            drop(regions.open(Region).await?);
            kernel.restart::<Cache>().await?;
            drop(regions.open(Region).await?);
            Ok(())
        }),
        "wanting-job" => service().main_job(
            async |prices: Wanted<dyn Prices>, rate: Rate, shared: Arc<Rate>, kernel: Handle| {
                let price = || prices.get().map(|prices| prices.of("tea") * rate.0 * shared.0);
                let before = price();
                kernel.stop::<Cache>().await?;
                let meanwhile = price();
                kernel.start::<Cache>().await?;
                println!("prices {:?}", [before, meanwhile, price()]);
                Ok(())
            },
        ),
        "sweeping-job" => service().main_job(async |sweeper: &Sweeper| {
            sweeper.0.notified().await;
            Ok(())
        }),
        "web" => service().with::<kernel::http::Web>().set("http.addr", "127.0.0.1:0").main(),
        "earlier-hook" => {
            crash_reporter(&Script::default()).expect("it only sets a hook");
            service().main()
        }
        "layer" => service().tracing_layer(debug_to_stdout).main(),
        "listens-before" | "listens-during" | "listens-after" => listen_around_main(),
        "empty-job" => service().main_job(async || Ok(())),
        "closure-job" => service().main_job(async |script: &Script, store: Arc<StoreContext>| {
            tokio::fs::metadata(".").await?;
            println!("job {} in {}", script.job, store.name);
            Ok(())
        }),
        other => panic!("no entry {other:?}"),
    }
}

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        panic!("a transaction was left open");
    }
}

async fn job(store: Arc<StoreContext>, script: &Script, kernel: Handle) -> kernel::Result<()> {
    println!("job began in {}", store.name);
    match script.job.as_str() {
        "fails" => anyhow::bail!("no such column"),
        "panics" => panic!("out of range"),
        "blocks" => wait_for_ever(),
        "waits" => {}
        "waits-badly" => {
            let _open = PanicsWhenDropped;
            println!("job waits");
            std::future::pending().await
        }
        "asks-to-stop" => kernel.request_exit(0),
        "asks-for-7" => kernel.request_exit(7),
        _ => return Ok(()),
    }
    std::future::pending().await
}
