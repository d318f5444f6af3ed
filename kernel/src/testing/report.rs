//! The result of a rehearsal, and its text.

use std::fmt::{self, Write};

use kernel_core::OneLine;

use super::keys;
use super::{Case, Fault, Outcome};
use crate::event::EventKind;

pub(super) const REPLAY_VARIABLE: &str = "KERNEL_REHEARSE";

/// The outcome of every case of a rehearsal. `Display` is the table of what each takes down.
#[derive(Clone, Debug)]
pub struct Report {
    outcomes: Vec<Outcome>,
    /// The hooks that were not cancelled at each of their waits, with the number of those.
    sampled: Vec<(&'static str, u32)>,
}

impl Report {
    pub(super) fn new(sampled: Vec<(&'static str, u32)>) -> Self {
        Self { outcomes: Vec::new(), sampled }
    }

    pub(super) fn add(&mut self, outcome: Outcome) {
        self.outcomes.push(outcome);
    }

    /// Every case that ran, the clean one first.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// The case of this name, such as `Cache:start:hang`, if it ran.
    pub fn outcome(&self, case: &str) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| outcome.case.is_named(case))
    }

    fn failed(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().filter(|outcome| !outcome.problems.is_empty())
    }

    pub(super) fn into_result(self) -> Result<Report, RehearsalError> {
        let failed = self.failed().count();
        if failed == 0 {
            return Ok(self);
        }
        let mut message = format!("{failed} of {} cases failed", self.outcomes.len());
        // The test harness names each test's thread after it.
        let thread = std::thread::current();
        let test = thread.name().filter(|name| *name != "main");
        let command = test.map_or("<the same command>".into(), |test| format!("cargo test {test}"));
        for outcome in self.failed() {
            let case = outcome.case.to_string();
            let _ = write!(message, "\n\n{case}");
            for problem in &outcome.problems {
                let _ = write!(message, "\n  - {}", problem.replace('\n', "\n    "));
            }
            let quoted = case.replace('\'', r"'\''");
            let _ = write!(message, "\n  replay: {REPLAY_VARIABLE}='{quoted}' {command}");
        }
        Err(RehearsalError { message, report: self })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["subsystem", "stage", "fault", "kernel", "takes down", "verdict"];
        let mut rows = vec![header.map(String::from)];
        // Faults in one hook or task with one effect share a row.
        let share_a_row = |a: &Outcome, b: &Outcome| {
            let cancels =
                |outcome: &Outcome| matches!(outcome.case.fault(), Some(Fault::Cancel(_)));
            let (row_a, row_b) = (row(a), row(b));
            row_a[..2] == row_b[..2] && row_a[3..] == row_b[3..] && cancels(a) == cancels(b)
        };
        for alike in self.outcomes.chunk_by(|a, b| a.case.stage().is_some() && share_a_row(a, b)) {
            let mut shared = row(&alike[0]);
            let faults: Vec<_> = alike.iter().filter_map(|outcome| outcome.case.fault()).collect();
            match faults[..] {
                [Fault::Cancel(first), .., Fault::Cancel(last)] => {
                    shared[2] = format!("cancel@{first} to {last}");
                }
                [_, _, ..] => {
                    shared[2] = Vec::from_iter(faults.iter().map(Fault::to_string)).join(", ");
                }
                _ => {}
            }
            rows.push(shared);
        }
        let widths: [usize; 6] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for [cells @ .., verdict] in &rows {
            for (cell, width) in cells.iter().zip(widths) {
                write!(f, "{cell:width$}  ")?;
            }
            writeln!(f, "{verdict}")?;
        }
        for (subsystem, waits) in &self.sampled {
            writeln!(
                f,
                "`{subsystem}` waits {waits} times to start, and is not cancelled at each"
            )?;
        }
        write!(f, "{} cases, {} failed", self.outcomes.len(), self.failed().count())
    }
}

fn row(outcome: &Outcome) -> [String; 6] {
    let case = &outcome.case;
    let (kernel, takes_down) = effect(outcome);
    let stage = match (case.task(), case.stage()) {
        (Some(task), _) => format!("task {}", OneLine(task)),
        (None, stage) => stage.map_or("-", |stage| stage.name()).into(),
    };
    let no_fault = if case.is_restart() { "restart" } else { "none" };
    [
        case.subsystem().unwrap_or("-").into(),
        stage,
        case.fault().map_or(no_fault.into(), |fault| fault.to_string()),
        kernel.into(),
        takes_down,
        if outcome.problems.is_empty() { "ok" } else { "FAILED" }.into(),
    ]
}

/// What the kernel did, and what was lost for good or for a time.
fn effect(outcome: &Outcome) -> (&'static str, String) {
    let (case, removed, rebuilt) = (&outcome.case, outcome.removed(), outcome.rebuilt());
    let reaction = outcome.events.iter().find_map(|event| match event.kind() {
        EventKind::Degraded { failure } if case.injected(failure) => Some("degrades"),
        kind if !case.caused(kind) => None,
        EventKind::Retrying { .. } => Some("retries"),
        EventKind::TaskRestarting { .. } => Some("restarts task"),
        _ => None,
    });
    let closes_a_key = outcome.events.iter().any(|event| {
        matches!(event.kind(), EventKind::KeyClosed { failure: Some(why), .. } if case.injected(why))
    });
    match (&outcome.error, outcome.came_up) {
        (None, true) if closes_a_key => ("closes the key", "-".into()),
        (None, true) if case.interrupts() && keys::faulty_set(outcome).is_some() => {
            ("shuts down", "everything".into())
        }
        (Some(error), _) if error.is_interrupted() => ("interrupted", "everything".into()),
        (_, false) => ("rolls back", "everything".into()),
        (Some(_), true) if case.task().is_some() && reaction.is_none() => {
            ("shuts down", "everything".into())
        }
        (_, true) if !removed.is_empty() => ("degrades", removed.join(", ")),
        (Some(_), true) => ("ends in error", "-".into()),
        (None, true) if !rebuilt.is_empty() => ("rebuilds", rebuilt.join(", ")),
        (None, true) => (reaction.unwrap_or("runs"), "-".into()),
    }
}

/// A rehearsal that did not pass. `Display` has each failed case, and how to replay it alone.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct RehearsalError {
    message: String,
    report: Report,
}

impl RehearsalError {
    pub(super) fn unknown_case(name: &str, cases: &[Case], report: Report) -> Self {
        let cases: Vec<String> = cases.iter().map(Case::to_string).collect();
        let help = match kernel_core::nearest(name, cases.iter().map(String::as_str)) {
            Some(nearest) => format!("the nearest is `{nearest}`"),
            None => format!("it has `{}`", cases.join("`, `")),
        };
        let message = format!("this rehearsal has no case `{name}`; {help}");
        Self { message, report }
    }

    /// The cases that ran, passed or not.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// The same as `Display`, so that `unwrap` prints something readable.
impl fmt::Debug for RehearsalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
