//! `setup`: first up, and last down.

use std::sync::Arc;

use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{Builder, ErrorKind};

use super::Till;
use crate::Log;

struct Guard(Log, &'static str);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.push(format!("drop {}", self.1));
    }
}

struct Counter;

#[subsystem]
impl Counter {
    fn new(log: Arc<Log>) -> Self {
        log.push("build");
        Self
    }
}

/// With a first setup, whose config nothing else needs.
fn builder() -> (Builder, Log) {
    let (builder, log) = Log::select::<Counter>();
    let (events, first) = (log.clone(), log.clone());
    let builder = builder.on_event(move |event| match event.kind() {
        EventKind::Planned { .. } => events.push("first event"),
        EventKind::Finished { .. } => events.push("last event"),
        _ => {}
    });
    let builder = builder.setup(move |till: &Till| {
        first.push(format!("till {}", till.number));
        Ok(Guard(first, "first"))
    });
    (builder.set("till.number", 3), log)
}

#[tokio::test]
async fn setups_run_before_the_first_event_and_their_guards_drop_in_reverse_after_the_last() {
    let (builder, log) = builder();
    let builder = builder.setup(|log: &Log| Ok(Guard(log.clone(), "second")));
    builder.run(async { Ok(()) }).await.unwrap();
    let mut lines = log.take();
    // A listener may lag behind the boot.
    lines[1..3].sort();
    assert_eq!(
        lines,
        ["till 3", "build", "first event", "last event", "drop second", "drop first"]
    );
}

#[tokio::test]
async fn one_that_fails_or_panics_ends_the_boot_and_earlier_guards_still_drop_last() {
    type Setup = fn(&Till) -> kernel::Result<()>;
    let cases: [(Setup, _); 2] = [
        (|_| anyhow::bail!("no collector"), "the setup from `Till` failed: no collector"),
        (|_| panic!("twice"), "the setup from `Till` failed: panicked: twice"),
    ];
    for (setup, message) in cases {
        let (builder, log) = builder();
        let error = builder.setup(setup).boot().await.unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Platform, message));
        assert_eq!(log.take(), ["till 3", "first event", "last event", "drop first"]);
    }
}

#[tokio::test]
async fn none_runs_for_a_check_or_with_a_bad_config() {
    let (builder, log) = builder();
    builder.check().unwrap();
    let error = builder.set("till.number", "three").boot().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_eq!(log.take(), ["first event", "last event"]);
}

#[tokio::test]
async fn it_cannot_take_a_subsystem() {
    let error = builder().0.setup(|_: &Counter| Ok(())).boot().await.unwrap_err();
    assert!(error.to_string().contains("it runs before `Counter` exists"), "{error}");
}

#[tokio::test]
async fn a_guard_that_blocks_does_not_outlast_the_shutdown_timeout() {
    struct Stuck(std::sync::mpsc::Receiver<()>);

    impl Drop for Stuck {
        fn drop(&mut self) {
            let _ = self.0.recv();
        }
    }

    let (_until_the_end, released) = std::sync::mpsc::channel();
    let (builder, log) = builder();
    let builder = builder.setup(|_: &Till| Ok(Stuck(released)));
    let builder = builder.shutdown_timeout(std::time::Duration::from_millis(500));
    builder.run(async { Ok(()) }).await.unwrap();
    assert_eq!(log.take().pop().unwrap(), "last event");
}
