//! What must hold of real values and tasks in every run. The simulator judges the machine's decisions.

use anyhow::{Context, Result, bail, ensure};
use kernel::Stage;
use kernel::event::{DownReason, EventKind, HookOutcome};
use kernel::health::SubsystemState;

use super::director::Run;
use super::parts::{Note, Thing, index_of};
use super::world::{NAMES, World};

pub fn check(run: &Run) -> Result<()> {
    let (world, notes) = (&run.case.world, run.case.notes());
    let took = run.shutdown_took.context("the kernel or a request never ended")?;
    if let Some(ticks) = world.shutdown_timeout {
        // Each timer rounds up to a millisecond.
        ensure!(took <= world.tick * (ticks + 2), "the shutdown took {took:?}");
    }
    ensure!(run.handle.tasks().is_empty(), "tasks were left:\n{}", run.handle.tasks());

    let count = |is_counted: fn(&Note) -> bool| notes.iter().filter(|it| is_counted(it)).count();
    let asked = count(|note| matches!(note, Note::Began(_, Thing::Request)));
    let answered = count(|note| matches!(note, Note::Answered { .. }));
    ensure!(asked == answered, "{asked} requests got {answered} answers");

    let at_end = replay(world, &notes)?;
    ensure!(at_end.iter().all(|part| part.alive == 0), "something was never dropped");
    if let Some((health, seen)) = &run.calm {
        let parts = replay(world, &notes[..*seen])?;
        ensure!(health.is_ready(), "not ready once calm: {health}");
        for (index, part) in world.parts.iter().enumerate() {
            let state = health.subsystem(NAMES[index]).unwrap().state();
            let runs = matches!(state, SubsystemState::Running | SubsystemState::Degraded);
            ensure!(runs == parts[index].serves(), "health is wrong of {index}: {health}");
            let can_run = part.depends_on.iter().all(|&it| parts[it].serves());
            ensure!(runs || part.restart.is_none() || !can_run, "{index} is still down: {health}");
            let mut contributors = part.collects_from.clone();
            contributors.retain(|&it| parts[it].serves());
            let collected = &parts[index].collected;
            ensure!(!runs || *collected == contributors, "{index} collected {collected:?}");
        }
    }
    only_what_follows_is_rebuilt(run, &notes)
}

#[derive(Clone, Default)]
struct Seen {
    /// Its constructor, value, tasks and stop, counted together.
    alive: usize,
    has_value: bool,
    stops: usize,
    collected: Vec<usize>,
}

impl Seen {
    fn serves(&self) -> bool {
        self.has_value && self.stops == 0
    }
}

fn replay(world: &World, notes: &[Note]) -> Result<Vec<Seen>> {
    let mut seen = vec![Seen::default(); world.parts.len()];
    // A shutdown that is short of time gives up the order, but not a stop.
    let ordered = world.shutdown_timeout.is_none();
    for (place, note) in notes.iter().enumerate() {
        match *note {
            Note::Began(_, Thing::Request) | Note::Ended(_, Thing::Request) => {}
            Note::Began(part, thing) => {
                if thing == Thing::Constructor {
                    ensure!(seen[part].alive == 0, "generations of {part} overlap at {place}");
                    let up = world.parts[part].depends_on.iter().all(|&it| seen[it].serves());
                    ensure!(up, "{part} was built on one that is down at {place}");
                }
                if thing == Thing::Stop {
                    ensure!(
                        seen[part].serves(),
                        "{part} was stopped twice, or unbuilt, at {place}"
                    );
                    seen[part].stops += 1;
                    let holder = (0..seen.len()).find(|&other| {
                        let mut held =
                            world.parts[other].depends_on.iter().chain(&seen[other].collected);
                        seen[other].alive > 0 && held.any(|&it| it == part)
                    });
                    ensure!(!ordered || holder.is_none(), "{holder:?} outlived {part} at {place}");
                }
                if thing == Thing::Value {
                    (seen[part].has_value, seen[part].stops) = (true, 0);
                }
                seen[part].alive += 1;
            }
            Note::Ended(part, thing) => {
                if thing == Thing::Value {
                    // Out of order, a `#[stop]` that takes `self` may find it still held.
                    let excused = !ordered && world.parts[part].constructed && part % 2 == 1;
                    ensure!(seen[part].stops == 1 || excused, "{part} was not stopped at {place}");
                    seen[part].has_value = false;
                }
                seen[part].alive -= 1;
            }
            Note::Collected(part, ref contributors) => {
                let live = contributors.iter().all(|&it| seen[it].serves());
                ensure!(live, "{part} collected from one that is down at {place}");
                seen[part].collected = contributors.clone();
                seen[part].collected.sort_unstable();
            }
            Note::Answered { .. } => {}
        }
    }
    Ok(seen)
}

/// Between the boot and the shutdown, a hook runs only for a subsystem that is down for a reason.
fn only_what_follows_is_rebuilt(run: &Run, notes: &[Note]) -> Result<()> {
    let (world, events) = (&run.case.world, run.handle.events());
    ensure!(events.len() < 1024, "too many events to have been kept");
    let (mut steady, mut down, mut failed) = (false, [false; NAMES.len()], [false; NAMES.len()]);
    for event in &events {
        match event.kind() {
            EventKind::Ready => steady = true,
            EventKind::ShutdownBegan { .. } => steady = false,
            EventKind::Restarting { subsystem, .. } => failed[index_of(subsystem)] = true,
            EventKind::Removed { subsystem, .. } => down[index_of(subsystem)] = true,
            EventKind::Down { subsystem, reason, .. } => {
                let part = index_of(subsystem);
                let justified = match *reason {
                    DownReason::Failed => failed[part],
                    DownReason::Following(leader) => world.follows(part, index_of(leader)),
                    _ => world.calms_down || notes.contains(&Note::Began(part, Thing::Request)),
                };
                ensure!(justified && world.parts[part].restart.is_some(), "unjustified: {event:?}");
                down[part] = true;
            }
            EventKind::HookBegan { subsystem, .. } if steady => {
                ensure!(down[index_of(subsystem)], "outside the rebuilt set: {event:?}");
            }
            EventKind::HookEnded {
                subsystem,
                stage: Stage::Start,
                outcome: HookOutcome::Succeeded,
                ..
            } => down[index_of(subsystem)] = false,
            EventKind::Leaked { .. } if world.shutdown_timeout.is_none() => bail!("{event:?}"),
            _ => {}
        }
    }
    Ok(())
}

pub const KINDS: usize = 9;

/// The kinds of thing that the run has exercised.
pub fn coverage(run: &Run) -> impl Iterator<Item = &'static str> {
    let events = run.handle.events();
    let has = |is_it: fn(&EventKind) -> bool| events.iter().any(|event| is_it(event.kind()));
    let notes = run.case.notes();
    let kinds: [_; KINDS] = [
        ("retried", has(|it| matches!(it, EventKind::Retrying { .. }))),
        ("failed and recovered", has(|it| matches!(it, EventKind::Restarting { .. }))),
        ("held", has(|it| matches!(it, EventKind::Down { reason: DownReason::Held, .. }))),
        (
            "followed",
            has(|it| matches!(it, EventKind::Down { reason: DownReason::Following(_), .. })),
        ),
        ("reloaded", has(|it| matches!(it, EventKind::Reloaded { .. }))),
        ("fatal", has(|it| matches!(it, EventKind::Failed { fatal: true, .. }))),
        ("asked from a task", notes.contains(&Note::Answered { from_task: true })),
        (
            "collected",
            notes.iter().any(|it| matches!(it, Note::Collected(_, from) if !from.is_empty())),
        ),
        ("calmed down", run.calm.is_some()),
    ];
    kinds.into_iter().filter_map(|(kind, seen)| seen.then_some(kind))
}
