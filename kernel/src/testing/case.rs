//! The cases of a rehearsal.

use std::fmt;
use std::time::Duration;

use super::Fault;
use crate::event::{Event, EventKind};
use crate::{Cause, Failure, Stage};

/// Long enough for the rest of a round to overtake the delayed hook.
const DELAY: Duration = Duration::from_millis(20);

const FAULTS: [Fault; 5] =
    [Fault::Error, Fault::Panic, Fault::Hang, Fault::Delay(DELAY), Fault::Shutdown];

/// One boot of a [`Rehearsal`](super::Rehearsal).
///
/// `Display` gives the name that replays it: `clean`, `shutdown` (requested before the boot), or
/// `<subsystem>:<stage>:<fault>`, such as `Cache:start:hang`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    pub(super) hook: Option<(&'static str, Stage)>,
    pub(super) fault: Option<Fault>,
}

impl Case {
    pub(super) const CLEAN: Case = Case { hook: None, fault: None };

    /// Every fault in every hook that ran in the clean case. The others could not strike.
    pub(super) fn faulty(clean: &[Event]) -> Vec<Case> {
        let mut hooks = Vec::new();
        for event in clean {
            if let EventKind::HookBegan { subsystem, stage } = *event.kind()
                && matches!(stage, Stage::Initialize | Stage::Start | Stage::Stop)
            {
                hooks.push((subsystem, stage));
            }
        }
        // Hooks of one round begin in any order, and the table should not.
        hooks.sort_unstable();
        let in_hooks = (hooks.into_iter())
            .flat_map(|hook| FAULTS.map(|fault| Case { hook: Some(hook), fault: Some(fault) }));
        [Case { hook: None, fault: Some(Fault::Shutdown) }].into_iter().chain(in_hooks).collect()
    }

    /// The subsystem whose hook gets the fault.
    pub fn subsystem(&self) -> Option<&'static str> {
        self.hook.map(|(subsystem, _)| subsystem)
    }

    /// The hook that gets the fault.
    pub fn stage(&self) -> Option<Stage> {
        self.hook.map(|(_, stage)| stage)
    }

    /// The fault, unless this is the clean case.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// The hook that this case makes fail.
    pub(super) fn failing_hook(&self) -> Option<(&'static str, Stage)> {
        self.hook.filter(|_| self.fault.is_some_and(Fault::fails))
    }

    pub(super) fn injected(&self, failure: &Failure) -> bool {
        self.hook == Some((failure.subsystem(), failure.stage()))
            && matches!(
                (self.fault, failure.cause()),
                (Some(Fault::Error), Cause::Error(_))
                    | (Some(Fault::Panic), Cause::Panic(_))
                    | (Some(Fault::Hang), Cause::Timeout(_))
            )
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.to_string().eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((subsystem, stage)) = self.hook {
            write!(f, "{subsystem}:{stage}:")?;
        }
        match self.fault {
            Some(fault) => write!(f, "{fault}"),
            None => f.write_str("clean"),
        }
    }
}
