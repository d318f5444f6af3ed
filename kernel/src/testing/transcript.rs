//! The events of a run as lines of text.

use crate::Cause;
use crate::event::{Event, EventKind, HookOutcome};

/// One line for each hook that ended, in order, such as `start Cache: timeout`.
///
/// A line is `<stage> <subsystem>: <ending>`, and the ending is one of `ok`, `error`, `panic`,
/// `timeout`, `cancelled` and `disabled`. The wait for a subsystem's tasks appears only when it
/// failed (`drain Flow: timeout`), and so does a task (`task Flow/fulfil: panic`). The lines hold
/// no times and no error texts, so they can be compared as they are.
///
/// A constructor is a `start`. Each attempt that is retried has a line (`retry Db: error`), and so
/// has a subsystem that goes down (`down Db`). A subsystem of a key has the key after its name
/// (`start store[acme]: ok`).
pub fn transcript(events: &[Event]) -> Vec<String> {
    events.iter().filter_map(line).collect()
}

fn line(event: &Event) -> Option<String> {
    let key = event.key().map(|key| format!("[{key}]")).unwrap_or_default();
    match event.kind() {
        EventKind::HookEnded { subsystem, stage, outcome, .. } => {
            let ending = match outcome {
                HookOutcome::Succeeded if *stage == crate::Stage::Drain => return None,
                HookOutcome::Succeeded => "ok",
                HookOutcome::Failed(cause) => word(cause),
                HookOutcome::Cancelled => "cancelled",
                HookOutcome::Disabled => "disabled",
            };
            Some(format!("{stage} {subsystem}{key}: {ending}"))
        }
        EventKind::Failed { failure, .. } => {
            let task = failure.task()?;
            Some(format!("task {}{key}/{task}: {}", failure.subsystem(), word(failure.cause())))
        }
        EventKind::Retrying { subsystem, failure, .. } => {
            Some(format!("retry {subsystem}{key}: {}", word(failure.cause())))
        }
        EventKind::Down { subsystem, .. } => Some(format!("down {subsystem}{key}")),
        _ => None,
    }
}

fn word(cause: &Cause) -> &'static str {
    match cause {
        Cause::Error(_) => "error",
        Cause::Panic(_) => "panic",
        Cause::Timeout(_) => "timeout",
    }
}
