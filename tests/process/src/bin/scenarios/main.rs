//! A program of three subsystems whose middle one misbehaves as its command line says.

mod subsystems;

use std::io::Write as _;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use kernel::event::EventKind;
use kernel::prelude::*;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    Healthy,
    SlowStart,
    StartFails,
    TaskPanics,
    StopHangs,
    StopBlocks,
    StuckBlockingTask,
    StuckUntrackedThread,
    TaskNeverYields,
    ExitSeven,
    Reloads,
    OptionalFails,
}

#[derive(Clone, Copy, ValueEnum)]
enum Entry {
    Main,
    Run,
    Boot,
}

#[kernel::input]
#[derive(Clone, Parser)]
struct Args {
    scenario: Scenario,
    #[arg(long, default_value = "main")]
    entry: Entry,
    #[arg(long, default_value_t = 2)]
    workers: usize,
    #[arg(long, default_value_t = 30_000)]
    stop_ms: u64,
    #[arg(long, default_value_t = 60_000)]
    shutdown_ms: u64,
    #[arg(long, default_value_t = 0)]
    drain_ms: u64,
    /// The status that `stop-blocks` asks for. Without one, a task fails instead.
    #[arg(long)]
    exit: Option<u8>,
    #[arg(long)]
    config: Option<PathBuf>,
    /// Installs tracing's usual subscriber, which writes to stdout.
    #[arg(long)]
    log: bool,
    /// Where to report progress in place of stdout.
    #[arg(long)]
    journal: Option<PathBuf>,
}

static JOURNAL: std::sync::OnceLock<std::fs::File> = std::sync::OnceLock::new();

fn say(line: impl std::fmt::Display) {
    let line = format!("{line}\n");
    let written = match JOURNAL.get() {
        Some(mut journal) => journal.write_all(line.as_bytes()),
        None => std::io::stdout().write_all(line.as_bytes()),
    };
    written.expect("the test is listening");
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(path) = &args.journal {
        JOURNAL.get_or_init(|| std::fs::File::create(path).expect("the journal opens"));
    }
    if args.log {
        tracing_subscriber::fmt().with_ansi(false).init();
    }
    let workers = args.workers;
    let mut builder = Kernel::builder()
        .input(args.clone())
        .policy(FailurePolicy::Degrade)
        .stop_timeout(Duration::from_millis(args.stop_ms))
        .shutdown_timeout(Duration::from_millis(args.shutdown_ms))
        .drain_delay(Duration::from_millis(args.drain_ms))
        .runtime(move |runtime| {
            runtime.worker_threads(workers).thread_name("scenario-worker");
        })
        .systemd()
        .on_event(|event| match event.kind() {
            EventKind::Ready => say("ready"),
            EventKind::ShutdownBegan { reason, .. } => say(format!("shutdown {reason}")),
            EventKind::ReloadFailed { .. } => say("reload failed"),
            _ => {}
        });
    if let Some(path) = &args.config {
        builder = builder.config_file(path);
    }
    let runtime = || tokio::runtime::Runtime::new().expect("a runtime starts");
    let outcome = match args.entry {
        Entry::Main => return builder.main(),
        Entry::Run => runtime().block_on(builder.run(async {
            say("inside");
            std::future::pending().await
        })),
        Entry::Boot => runtime().block_on(async {
            let app = builder.boot().await?;
            say("inside");
            app.wait().await
        }),
    };
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
