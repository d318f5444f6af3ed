//! For listeners that act on each report as soon as it is complete.

use std::sync::{Mutex, PoisonError};

use super::boot::BootReport;
use super::shutdown::ShutdownReport;
use crate::error::Stage;
use crate::event::{Event, EventKind};

/// A kernel may run for months, so only this many events about tasks are kept.
const TASK_EVENTS: usize = 1024;

/// Keeps the events that reports are made of.
#[derive(Default)]
pub(crate) struct Recorder(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    events: Vec<Event>,
    about_tasks: usize,
    ready: bool,
}

/// The reports that one event completed.
#[derive(Default)]
pub(crate) struct Completed {
    pub(crate) boot: Option<BootReport>,
    pub(crate) shutdown: Option<ShutdownReport>,
}

impl Recorder {
    /// Gives each report once: the boot's at readiness, or at the end if that never came.
    pub(crate) fn observe(&self, event: &Event) -> Completed {
        let about_task = match &event.kind {
            EventKind::ConfigWarning { .. }
            | EventKind::HookSlow { .. }
            | EventKind::Degraded { .. }
            | EventKind::TaskRestarting { .. }
            | EventKind::CheckChanged { .. }
            | EventKind::Reloaded { .. }
            | EventKind::ReloadFailed { .. } => return Completed::default(),
            EventKind::TaskBlocked { .. } => true,
            EventKind::Failed { failure, fatal } => failure.stage == Stage::Task && !fatal,
            _ => false,
        };
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !about_task || kept.about_tasks < TASK_EVENTS {
            kept.about_tasks += usize::from(about_task);
            kept.events.push(event.clone());
        }
        match event.kind {
            EventKind::Ready => {
                kept.ready = true;
                Completed { boot: BootReport::from_events(&kept.events), shutdown: None }
            }
            EventKind::Finished { .. } => Completed {
                boot: if kept.ready { None } else { BootReport::from_events(&kept.events) },
                shutdown: ShutdownReport::from_events(&kept.events),
            },
            _ => Completed::default(),
        }
    }
}
