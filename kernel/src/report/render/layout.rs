//! A report laid out as rows, which the waterfall and the page each draw in their own way.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use kernel_core::Phase;

use crate::error::Stage;
use crate::event::{HookOutcome, Removal, ShutdownReason};
use crate::report::model::{
    BootOutcome, BootReport, HookTiming, Outage, Short, ShutdownReport, TEARDOWN, Timeline, cover,
    length,
};

/// Its texts are raw: whoever draws it escapes them.
pub(crate) struct Layout<'a> {
    pub(super) timeline: &'a Timeline,
    pub(super) title: String,
    pub(super) columns: [&'static str; 3],
    pub(super) legend: Vec<(Ink, &'static str)>,
    pub(super) rows: Vec<Row>,
    /// Headings, each with at least one entry.
    pub(super) notes: Vec<(String, Vec<String>)>,
}

#[derive(Default)]
pub(super) struct Row {
    pub(super) depth: usize,
    pub(super) label: String,
    pub(super) is_subsystem: bool,
    pub(super) critical: bool,
    pub(super) cells: [Option<Duration>; 3],
    /// Later ones are drawn over earlier ones.
    pub(super) bars: Vec<(Ink, Range<Duration>)>,
    /// Empty if all went well.
    pub(super) state: &'static str,
    /// The time spent in its hooks.
    pub(super) own_time: Duration,
    /// Those of its latest hook.
    attempts: u32,
    generation: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ink {
    /// A phase or a round.
    Group,
    /// `initialize` or `discard`.
    Minor,
    Barrier,
    Drain,
    /// `start` or `stop`.
    Major,
    Constructor,
    /// The wait between two calls of a constructor.
    Backoff,
    Failed,
}

impl Row {
    fn group(depth: usize, label: impl ToString, column: usize, span: Range<Duration>) -> Self {
        let mut row = Row { depth, label: label.to_string(), ..Row::default() };
        row.cells[column] = Some(length(&span));
        row.bars.push((Ink::Group, span));
        row
    }

    fn subsystem(depth: usize, name: &str) -> Self {
        Row { depth, label: name.to_owned(), is_subsystem: true, ..Row::default() }
    }

    /// Its state, attempts and generation, where they are not the usual ones.
    pub(super) fn remarks(&self) -> String {
        let remarks = [
            (!self.state.is_empty()).then(|| self.state.to_owned()),
            (self.attempts > 1).then(|| format!("{} attempts", self.attempts)),
            (self.generation > 1).then(|| format!("generation {}", self.generation)),
        ];
        remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn add(&mut self, column: usize, ink: Ink, hook: Option<&HookTiming>) {
        let Some(hook) = hook else { return };
        *self.cells[column].get_or_insert_default() += hook.elapsed;
        self.own_time += hook.elapsed;
        (self.attempts, self.generation) = (hook.attempts, hook.generation);
        let failed = matches!(hook.outcome, Some(HookOutcome::Failed(_)));
        self.bars.push((if failed { Ink::Failed } else { ink }, hook.span()));
        self.bars.extend(hook.retries.iter().map(|retry| (Ink::Backoff, hook.backoff(retry))));
        self.bars.extend(hook.failed_attempts().map(|(_, span)| (Ink::Failed, span)));
        if !hook.succeeded() && self.state.is_empty() {
            self.state = hook.outcome_name();
        }
    }
}

impl BootReport {
    pub(crate) fn layout(&self) -> Layout<'_> {
        let timeline = &self.timeline;
        let elapsed = Short(timeline.elapsed);
        let title = match self.outcome {
            BootOutcome::Ready => {
                let planned = timeline.plan.subsystems().filter(|s| !s.is_replaced()).count();
                format!("Ready in {elapsed}, {} of {planned} subsystems active", self.active())
            }
            BootOutcome::Booting => format!("Still booting after {elapsed}"),
            outcome => format!("Boot {outcome} after {elapsed}"),
        };
        let removed = self.removed.iter().map(|gone| match &gone.reason {
            Removal::Failed(failure) => format!("{}: failed in {}", gone.subsystem, failure.stage),
            reason => format!("{}: {reason}", gone.subsystem),
        });
        let left_out = timeline.plan.left_out().iter().map(|out| format!("{}: {out}", out.name()));
        let notes = vec![
            ("Error".to_owned(), self.error.iter().cloned().collect()),
            ("Removed".to_owned(), removed.chain(left_out).collect()),
        ];
        let legend =
            [(Ink::Minor, "initialize"), (Ink::Barrier, "barrier"), (Ink::Major, "start"), FAILED];
        Layout::new(timeline, title, ["initialize", "barrier", "start"], legend, self.rows(), notes)
    }

    fn rows(&self) -> Vec<Row> {
        let timeline = &self.timeline;
        let waits: HashMap<_, _> = self.waits.iter().map(|w| (w.subsystem, w.for_round)).collect();
        let removed: HashSet<_> = self.removed.iter().map(|gone| gone.subsystem).collect();
        let down = timeline.outages.iter().filter(|outage| outage.back_as().is_none());
        let down: HashSet<_> = down.map(Outage::subsystem).collect();
        let mut starts = HashMap::<_, Vec<_>>::new();
        for hook in timeline.hooks.iter().filter(|hook| hook.stage == Stage::Start) {
            starts.entry(hook.subsystem).or_default().push(hook);
        }
        let subsystem = |depth: usize, name: &'static str| {
            let mut row = Row::subsystem(depth, name);
            let start = timeline.hook(name, Stage::Start);
            if let Some((start, &wait)) = start.zip(waits.get(name)).filter(|(_, w)| !w.is_zero()) {
                row.cells[1] = Some(wait);
                let began = timeline.turn_began(start);
                row.bars.push((Ink::Barrier, began.saturating_sub(wait)..began));
            }
            row.add(0, Ink::Minor, timeline.hook(name, Stage::Initialize));
            for &start in starts.get(name).into_iter().flatten() {
                // Each generation has an outcome of its own.
                row.state = "";
                row.add(
                    2,
                    if start.constructor { Ink::Constructor } else { Ink::Major },
                    Some(start),
                );
            }
            if row.state.is_empty() && down.contains(name) {
                row.state = "down";
            } else if row.state.is_empty() && start.is_none() {
                row.state = if removed.contains(name) { "removed" } else { "not started" };
            }
            row
        };

        let mut rows = Vec::new();
        rows.extend(self.config_time.map(|time| Row::group(0, "Config", 0, Duration::ZERO..time)));
        let initialize = timeline.hooks.iter().filter(|hook| {
            hook.stage == Stage::Initialize && !timeline.is_deferred(hook.subsystem)
        });
        let initialize = cover(initialize.map(HookTiming::span));
        rows.extend(initialize.map(|span| Row::group(0, "Initialize", 0, span)));
        for &phase in Phase::ALL {
            let members = timeline.plan.subsystems().filter(|member| member.phase() == phase);
            let members: Vec<_> = members.collect();
            let timing = timeline.phases.iter().find(|timing| timing.phase == phase);
            match timing {
                Some(t) => rows.push(Row::group(0, phase, 2, t.began..t.began + t.elapsed)),
                None if members.is_empty() => continue,
                None => rows.push(Row { label: phase.to_string(), ..Row::default() }),
            }
            let mut shown = HashSet::new();
            // A round of Foundation is one subsystem, so a row for it would say nothing new.
            let rounds = timing.filter(|_| phase != Phase::Foundation).map(|t| &t.rounds);
            for round in rounds.into_iter().flatten() {
                let span = round.began..round.began + round.elapsed;
                rows.push(Row::group(1, format!("round {}", round.round), 2, span));
                rows.extend(round.subsystems.iter().map(|name| subsystem(2, name)));
                shown.extend(round.subsystems.iter().copied());
            }
            for member in members.iter().filter(|member| !shown.contains(member.name())) {
                rows.push(if member.is_replaced() {
                    Row { state: "replaced", ..Row::subsystem(1, member.name()) }
                } else {
                    subsystem(1, member.name())
                });
            }
        }
        rows
    }
}

impl ShutdownReport {
    pub(crate) fn layout(&self) -> Layout<'_> {
        let timeline = &self.timeline;
        let verb = if self.finished { "Stopped in" } else { "Still stopping after" };
        let why = match self.reason {
            ShutdownReason::Signal(name) => format!("on {name}"),
            ShutdownReason::Requested => "on request".to_owned(),
            ShutdownReason::Completed => "with its work done".to_owned(),
            ShutdownReason::Failed => "after a failure".to_owned(),
        };
        let title = format!("{verb} {}, {why}", Short(timeline.elapsed));

        let mut rows = Vec::new();
        let delay = timeline.hooks.first().map(|first| first.began).filter(|d| d.as_millis() > 0);
        rows.extend(delay.map(|delay| Row::group(0, "Delay", 0, Duration::ZERO..delay)));
        for timing in &timeline.phases {
            rows.push(Row::group(0, timing.phase, 1, timing.began..timing.began + timing.elapsed));
            for member in timeline.plan.subsystems().rev().filter(|s| s.phase() == timing.phase) {
                let mut row = Row::subsystem(1, member.name());
                let inks = [Ink::Drain, Ink::Major, Ink::Minor];
                for (column, (stage, ink)) in TEARDOWN.into_iter().zip(inks).enumerate() {
                    row.add(column, ink, timeline.hook(member.name(), stage));
                }
                rows.extend(Some(row).filter(|row| !row.bars.is_empty()));
            }
        }
        let legend = [(Ink::Drain, "drain"), (Ink::Major, "stop"), (Ink::Minor, "discard"), FAILED];
        Layout::new(timeline, title, TEARDOWN.map(Stage::name), legend, rows, Vec::new())
    }
}

const FAILED: (Ink, &str) = (Ink::Failed, "failed");

/// The latest failed attempt of a constructor.
fn retries(hook: &HookTiming) -> Option<String> {
    let last = hook.retries.last()?;
    Some(format!("attempt {} of {}: {}", last.attempt, hook.attempts, last.failure))
}

/// The latest outage of each subsystem, since there may be hundreds.
fn outages(timeline: &Timeline) -> Vec<String> {
    let mut seen = HashSet::new();
    let latest = timeline.outages.iter().rev().filter(|outage| seen.insert(outage.subsystem()));
    let mut lines: Vec<_> = latest.map(ToString::to_string).collect();
    lines.reverse();
    lines
}

impl<'a> Layout<'a> {
    fn new(
        timeline: &'a Timeline,
        title: String,
        columns: [&'static str; 3],
        legend: [(Ink, &'static str); 4],
        mut rows: Vec<Row>,
        mut notes: Vec<(String, Vec<String>)>,
    ) -> Self {
        let critical: HashSet<&str> = timeline.critical_path().iter().copied().collect();
        for row in &mut rows {
            row.critical = row.is_subsystem && critical.contains(row.label.as_str());
        }
        let failures = timeline.failures.iter().map(ToString::to_string);
        notes.push(("Failures".to_owned(), failures.collect()));
        notes.push(("Retries".to_owned(), timeline.hooks.iter().filter_map(retries).collect()));
        notes.push(("Outages".to_owned(), outages(timeline)));
        notes.push(("Leaks".to_owned(), timeline.leaks.iter().map(ToString::to_string).collect()));
        let blocked = timeline.blocked.iter().map(ToString::to_string);
        notes.push(("Blocked threads".to_owned(), blocked.collect()));
        if !critical.is_empty() {
            let mut lines = vec![timeline.critical_path().join(" -> ")];
            let saving = timeline.eager_saving();
            if !saving.is_zero() {
                lines.push(format!("The eager schedule would save {}.", Short(saving)));
            }
            notes.push((format!("Critical path: {}", Short(timeline.critical_path_time())), lines));
        }
        notes.retain(|(_, entries)| !entries.is_empty());
        let is_drawn = |ink| rows.iter().flat_map(|row| &row.bars).any(|bar| bar.0 == ink);
        let rare = [(Ink::Constructor, "constructor"), (Ink::Backoff, "backoff")];
        let legend = legend.into_iter().chain(rare.into_iter().filter(|entry| is_drawn(entry.0)));
        Self { timeline, title, columns, legend: legend.collect(), rows, notes }
    }

    pub(super) fn subtitle(&self) -> String {
        let timeline = self.timeline;
        format!("schedule: {}, policy: {}", timeline.schedule_name(), timeline.policy_name())
    }

    /// How far along the timeline `time` is, from 0 to 1.
    pub(super) fn fraction(&self, time: Duration) -> f64 {
        let total = self.timeline.elapsed;
        if total.is_zero() { 0.0 } else { time.div_duration_f64(total).min(1.0) }
    }
}
