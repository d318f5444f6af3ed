//! Which messages an event calls for.

use std::collections::BTreeSet;

use sd_notify::NotifyState;

use super::notifier::Message;
use crate::Handle;
use crate::error::human;
use crate::event::EventKind;
use crate::health::{Health, KernelState, SubsystemState};

/// systemd ignores a datagram over 4,096 bytes, and with it the change of state that it carries.
const MAX_STATUS_CHARS: usize = 500;

pub(super) struct Status {
    kernel: Handle,
    /// The summary that systemd has, from the end of the boot until the shutdown.
    reported: Option<String>,
}

impl Status {
    pub(super) fn new(kernel: Handle) -> Self {
        Self { kernel, reported: None }
    }

    pub(super) fn observe(&mut self, event: &EventKind) -> Vec<Message> {
        match event {
            EventKind::Planned { .. } => vec![message(None, "Initializing")],
            EventKind::PhaseBegan { phase } if self.reported.is_none() => {
                vec![message(None, &format!("Starting {phase}"))]
            }
            EventKind::HookSlow { subsystem, stage, elapsed } if self.reported.is_none() => {
                let text = format!("Waiting for {subsystem} to {stage} ({})", human(*elapsed));
                vec![message(None, &text)]
            }
            EventKind::Ready => {
                let summary = self.reported.insert(summary(&self.kernel.health()));
                vec![message(Some(NotifyState::Ready), summary)]
            }
            EventKind::Reloaded { .. } => self.reloaded(""),
            EventKind::ReloadFailed { message } => {
                self.reloaded(&format!("; reload failed: {message}"))
            }
            EventKind::ShutdownBegan { reason } => {
                self.reported = None;
                vec![message(Some(NotifyState::Stopping), &format!("Stopping ({reason})"))]
            }
            EventKind::Finished { error: None } => vec![message(None, "Stopped")],
            EventKind::Finished { error: Some(error) } => {
                vec![message(None, &format!("Failed: {error}"))]
            }
            _ => self.follow_health().into_iter().collect(),
        }
    }

    fn follow_health(&mut self) -> Option<Message> {
        let reported = self.reported.as_mut()?;
        // Health may be ahead of the events, and the shutdown has messages of its own.
        let health =
            Some(self.kernel.health()).filter(|now| now.state() == KernelState::Running)?;
        let earlier = std::mem::replace(reported, summary(&health));
        (earlier != *reported).then(|| message(None, reported))
    }

    /// `Type=notify-reload` waits for both, and takes the first only if it is later than its signal.
    fn reloaded(&self, note: &str) -> Vec<Message> {
        // While booting, `READY=1` would be taken for the end of the boot.
        let Some(summary) = &self.reported else { return Vec::new() };
        let mut reloading = vec![NotifyState::Reloading];
        reloading.extend(NotifyState::monotonic_usec_now());
        vec![
            Message::new(&reloading),
            message(Some(NotifyState::Ready), &format!("{summary}{note}")),
        ]
    }
}

/// `READY=1` cannot be taken back, so this line is where systemd learns of an outage.
fn summary(health: &Health) -> String {
    use SubsystemState::{Degraded, Down, Failed, Pending, Skipped, Starting, Stopping};

    let (mut down, mut unhealthy) = (BTreeSet::new(), BTreeSet::new());
    for subsystem in health.subsystems() {
        let name = subsystem.name();
        match subsystem.state() {
            Down | Stopping | Pending | Starting => down.insert(name.to_owned()),
            Failed | Skipped | Degraded => unhealthy.insert(name.to_owned()),
            _ => false,
        };
        let failing = subsystem.checks().iter().filter(|check| check.problem().is_some());
        unhealthy.extend(failing.map(|check| format!("{name} ({})", check.name())));
    }
    let lists = [("down", down), ("unhealthy", unhealthy)].into_iter();
    let troubles: String = lists
        .filter(|(_, names)| !names.is_empty())
        .map(|(label, names)| format!("; {label}: {}", Vec::from_iter(names).join(", ")))
        .collect();
    // A check that has no answer yet is not worth a message.
    let state = if health.is_ready() || troubles.is_empty() { "Running" } else { "Not ready" };
    format!("{state}{troubles}")
}

fn message(state: Option<NotifyState<'_>>, status: &str) -> Message {
    // A line break in an error's text would begin a new assignment.
    let printable = status.chars().map(|c| if c.is_control() { ' ' } else { c });
    let line: String = printable.take(MAX_STATUS_CHARS).collect();
    let states: Vec<_> = state.into_iter().chain([NotifyState::Status(&line)]).collect();
    Message::new(&states)
}
