//! A listener or a logger that blocks or panics holds nothing up.

use std::sync::mpsc;

use kernel::Schedule;
use kernel::event::EventKind;
use kernel::health::KernelState;

use crate::hostile::Turnstile;
use crate::script::Script;

const QUEUE_LIMIT: u64 = 16_384;

#[tokio::test]
async fn a_stuck_listener_misses_the_oldest_events_and_the_others_miss_none() {
    let (key, turnstile) = Turnstile::locked();
    let (stuck_ear, stuck_heard) = mpsc::channel();
    let (ear, heard) = mpsc::channel();
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Second"]).on_event(move |event| {
        turnstile.pass();
        stuck_ear.send(matches!(event.kind(), EventKind::Finished { .. })).unwrap();
    });
    let kernel = kernel.on_event(|_| std::panic::resume_unwind(Box::new("deaf")));
    let app = kernel.on_event(move |_| ear.send(()).unwrap()).boot().await.unwrap();
    let handle = app.handle();
    assert!(handle.health().is_ready());
    (0..QUEUE_LIMIT + 100).for_each(|_| drop(handle.reload()));

    app.shutdown().await.unwrap();
    assert_eq!(script.teardown(), ["stop Second", "stop First"]);
    assert_eq!(handle.health().state(), KernelState::Stopped);
    drop(key);
    let stuck_heard: Vec<_> = stuck_heard.iter().collect();
    assert!(handle.dropped_events() > 100 && stuck_heard.last() == Some(&true));
    assert_eq!(stuck_heard.len() as u64 + handle.dropped_events(), heard.iter().count() as u64);
}

#[derive(Clone)]
struct FullPipe(Turnstile);

impl std::io::Write for FullPipe {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.0.pass();
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_logger_that_is_stuck_holds_up_neither_the_boot_nor_the_stops() {
    let (_key, turnstile) = Turnstile::locked();
    let logger = tracing_subscriber::fmt().with_writer(move || FullPipe(turnstile.clone()));
    let _default = tracing::subscriber::set_default(logger.finish());
    let script = Script::new();
    script.kernel(Schedule::Rounds, &["Second"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.teardown(), ["stop Second", "stop First"]);
}
