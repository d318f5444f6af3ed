//! Which messages an event calls for.

use std::collections::BTreeSet;

use sd_notify::NotifyState;

use super::notifier::Message;
use crate::error::human;
use crate::event::{EventKind, Removal};

/// systemd ignores a datagram over 4,096 bytes, and with it the change of state that it carries.
const MAX_STATUS_CHARS: usize = 500;

#[derive(Default)]
pub(super) struct Status {
    serving: bool,
    /// Subsystems that are gone or degraded, and checks that fail.
    troubled: BTreeSet<String>,
}

impl Status {
    pub(super) fn observe(&mut self, event: &EventKind) -> Vec<Message> {
        match event {
            EventKind::Planned { .. } => vec![message(None, "Initializing")],
            EventKind::PhaseBegan { phase } => vec![message(None, &format!("Starting {phase}"))],
            EventKind::HookSlow { subsystem, stage, elapsed } => {
                let text = format!("Waiting for {subsystem} to {stage} ({})", human(*elapsed));
                vec![message(None, &text)]
            }
            EventKind::Ready => {
                self.serving = true;
                vec![message(Some(NotifyState::Ready), &self.summary())]
            }
            EventKind::Removed {
                subsystem,
                reason: Removal::Failed(_) | Removal::DependencyFailed(_),
            } => self.mark((*subsystem).to_owned(), true),
            EventKind::Degraded { failure } => self.mark(failure.subsystem().to_owned(), true),
            EventKind::CheckChanged { subsystem, check, problem } => {
                self.mark(format!("{subsystem} ({check})"), problem.is_some())
            }
            EventKind::Reloaded { .. } => self.reloaded(&self.summary()),
            EventKind::ReloadFailed { message } => {
                self.reloaded(&format!("{}; reload failed: {message}", self.summary()))
            }
            EventKind::ShutdownBegan { reason } => {
                self.serving = false;
                vec![message(Some(NotifyState::Stopping), &format!("Stopping ({reason})"))]
            }
            EventKind::Finished { error: None } => vec![message(None, "Stopped")],
            EventKind::Finished { error: Some(error) } => {
                vec![message(None, &format!("Failed: {error}"))]
            }
            _ => Vec::new(),
        }
    }

    fn mark(&mut self, name: String, troubled: bool) -> Vec<Message> {
        let changed =
            if troubled { self.troubled.insert(name) } else { self.troubled.remove(&name) };
        (changed && self.serving).then(|| message(None, &self.summary())).into_iter().collect()
    }

    /// `Type=notify-reload` waits for both, and takes the first only if it is later than its signal.
    fn reloaded(&self, status: &str) -> Vec<Message> {
        // While booting, `READY=1` would be taken for the end of the boot.
        if !self.serving {
            return Vec::new();
        }
        let mut reloading = vec![NotifyState::Reloading];
        reloading.extend(NotifyState::monotonic_usec_now());
        vec![Message::new(&reloading), message(Some(NotifyState::Ready), status)]
    }

    fn summary(&self) -> String {
        if self.troubled.is_empty() {
            return "Running".to_owned();
        }
        let names: Vec<&str> = self.troubled.iter().map(String::as_str).collect();
        format!("Running; unhealthy: {}", names.join(", "))
    }
}

fn message(state: Option<NotifyState<'_>>, status: &str) -> Message {
    // A line break in an error's text would begin a new assignment.
    let printable = status.chars().map(|c| if c.is_control() { ' ' } else { c });
    let line: String = printable.take(MAX_STATUS_CHARS).collect();
    let states: Vec<_> = state.into_iter().chain([NotifyState::Status(&line)]).collect();
    Message::new(&states)
}
