//! The result of a rehearsal, and its text.

use std::fmt::{self, Write};

use super::{Case, Outcome};

pub(super) const REPLAY_VARIABLE: &str = "KERNEL_REHEARSE";

/// The outcome of every case of a rehearsal. `Display` is the table of what each takes down.
#[derive(Clone, Debug)]
pub struct Report {
    outcomes: Vec<Outcome>,
}

impl Report {
    pub(super) fn new(outcomes: Vec<Outcome>) -> Self {
        Self { outcomes }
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
        for next in self.outcomes.iter().map(row) {
            match rows.last_mut() {
                // Faults in one hook with one effect share a row.
                Some(last) if last[..2] == next[..2] && last[3..] == next[3..] => {
                    last[2] = format!("{}, {}", last[2], next[2]);
                }
                _ => rows.push(next),
            }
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
        write!(f, "{} cases, {} failed", self.outcomes.len(), self.failed().count())
    }
}

fn row(outcome: &Outcome) -> [String; 6] {
    let (case, removed) = (&outcome.case, outcome.removed());
    let (kernel, takes_down) = match (&outcome.error, outcome.came_up) {
        (Some(error), _) if error.is_interrupted() => ("interrupted", "everything".into()),
        (_, false) => ("rolls back", "everything".into()),
        (_, true) if !removed.is_empty() => ("degrades", removed.join(", ")),
        (Some(_), true) => ("ends in error", "-".into()),
        (None, true) => ("runs", "-".into()),
    };
    [
        case.subsystem().unwrap_or("-").into(),
        case.stage().map_or("-", |stage| stage.name()).into(),
        case.fault().map_or("none".into(), |fault| fault.to_string()),
        kernel.into(),
        takes_down,
        if outcome.problems.is_empty() { "ok" } else { "FAILED" }.into(),
    ]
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
