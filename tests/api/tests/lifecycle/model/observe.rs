//! Runs a case on a real kernel. The hooks keep their own record of when they ran.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kernel::__private::{
    Constructed, Constructor, Descriptor, NodeRef, SharedSubsystem, StopFn, SubsystemHooks,
};
use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{Declared, Stage, Subsystem};
use tokio::time::{Instant, sleep};

use super::world::{Act, DEADLINE, Part, Task, World};
use super::{Ending, Time, Trace};
use crate::script::{Break, summary};

type Hook = (&'static str, Stage);

struct Run {
    parts: Vec<Part>,
    began: Instant,
    hooks: Vec<(Hook, (Time, Time))>,
    built: Vec<&'static str>,
    started: Vec<&'static str>,
}

thread_local! {
    /// Descriptors made at run time share one type, whose hooks find their part here by name.
    static RUN: RefCell<Option<Run>> = const { RefCell::new(None) };
}

fn with_run<T>(use_it: impl FnOnce(&mut Run) -> T) -> T {
    RUN.with_borrow_mut(|run| use_it(run.as_mut().unwrap()))
}

fn now() -> Time {
    with_run(|run| run.began.elapsed().as_millis().try_into().unwrap())
}

fn millis(time: Time) -> Duration {
    Duration::from_millis(time)
}

async fn perform(Act(time, how): Act) -> Result<()> {
    if time > 0 {
        sleep(millis(time)).await;
    }
    match how {
        Some(how) => how.now().await,
        None => Ok(()),
    }
}

async fn hook(name: &'static str, stage: Stage, act: Act) -> Result<()> {
    struct Timer(Hook, Time);
    impl Drop for Timer {
        fn drop(&mut self) {
            let entry = (self.0, (self.1, now()));
            with_run(|run| run.hooks.push(entry));
        }
    }
    let _timer = Timer((name, stage), now());
    perform(act).await
}

struct Generated(Part);

fn part(name: &str) -> Part {
    with_run(|run| run.parts.iter().find(|part| part.name == name).cloned()).unwrap()
}

impl Generated {
    fn spawn<S>(&self, cx: &Start<S>) {
        match self.0.task {
            Some(Task::Endless) => cx.spawn("task", Break::Hang.now()),
            Some(Task::Fails(time, how)) => cx.spawn("task", perform(Act(time, Some(how)))),
            Some(Task::Graceful(time)) => cx.spawn_graceful("task", move |stopping| async move {
                stopping.requested().await;
                perform(Act(time, None)).await
            }),
            None => {}
        }
        with_run(|run| run.started.push(self.0.name));
    }
}

/// The same, in the constructor form.
struct Built(Generated);

impl SharedSubsystem for Built {}

impl Constructed for Built {
    const STOP: StopFn<Self> =
        StopFn::Owned(|this| Box::pin(hook(this.0.0.name, Stage::Stop, this.0.0.stop)));

    const CONSTRUCTOR: Constructor<Self> = Constructor {
        parameters: &[],
        call: |cx| {
            Box::pin(async {
                let part = part(cx.name());
                hook(part.name, Stage::Start, part.start).await?;
                with_run(|run| run.built.push(part.name));
                Ok(Self(Generated(part)))
            })
        },
    };

    fn attach(this: &Arc<Self>, cx: &Start<Self>) -> Result<()> {
        this.0.spawn(cx);
        Ok(())
    }
}

impl Declared for Generated {
    type Context = ();
}

impl Subsystem for Generated {
    fn provide(&self) {}
}

impl Lifecycle for Generated {
    async fn initialize(cx: &Init<Self>) -> Result<Self> {
        let part = part(cx.name());
        hook(part.name, Stage::Initialize, part.initialize).await?;
        with_run(|run| run.built.push(part.name));
        Ok(Self(part))
    }

    async fn start(&mut self, cx: &Start<Self>) -> Result<()> {
        hook(self.0.name, Stage::Start, self.0.start).await?;
        self.spawn(cx);
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> Result<()> {
        hook(self.0.name, Stage::Stop, self.0.stop).await
    }

    async fn discard(self, _: &Stop<Self>) -> Result<()> {
        hook(self.0.name, Stage::Discard, self.0.discard).await
    }
}

fn catalogue(parts: &[Part]) -> Vec<&'static Descriptor> {
    static LONG: SubsystemHooks = SubsystemHooks::of::<Generated>();
    static CONSTRUCTED: SubsystemHooks = SubsystemHooks::constructed::<Built>();
    let mut catalogue: Vec<&'static Descriptor> = Vec::new();
    for part in parts {
        let refer = |edges: &[usize]| {
            &*edges.iter().map(|&edge| NodeRef::new(catalogue[edge])).collect::<Vec<_>>().leak()
        };
        let descriptor = Descriptor {
            name: part.name,
            phase: part.phase,
            optional: part.optional,
            depends_on: refer(&part.depends_on),
            wants: refer(&part.wants),
            constructed: part.constructed,
            context: if part.constructed { TypeId::of::<Built> } else { TypeId::of::<()> },
            hooks: if part.constructed { || &CONSTRUCTED } else { || &LONG },
            ..Descriptor::BLANK
        };
        catalogue.push(Box::leak(Box::new(descriptor)));
    }
    catalogue
}

/// The trace, or the invariant that was broken.
pub fn run(world: &World) -> Result<Trace> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build()?.block_on(observe(world))
}

async fn observe(world: &World) -> Result<Trace> {
    let (parts, began) = (world.parts.clone(), Instant::now());
    RUN.set(Some(Run { parts, began, hooks: vec![], built: vec![], started: vec![] }));
    let kernel = Kernel::builder()
        .__catalogue(catalogue(&world.parts))
        .policy(world.policy)
        .schedule(world.schedule)
        .drain_delay(millis(world.drain_delay))
        .init_timeout(millis(DEADLINE))
        .start_timeout(millis(DEADLINE))
        .stop_timeout(millis(DEADLINE))
        .shutdown_timeout(Duration::MAX);

    let handle = kernel.handle();
    let request = async {
        perform(Act(world.request, None)).await?;
        handle.request_shutdown();
        Break::Hang.now().await
    };
    let life = async {
        match kernel.boot().await {
            Ok(app) => (true, app.wait().await),
            Err(error) => (false, Err(error)),
        }
    };
    let (came_up, result) = tokio::select! {
        biased;
        _ = request => unreachable!(),
        life = life => life,
    };
    let ended_at = now();
    ensure!(handle.tasks().is_empty(), "tasks were left:\n{}", handle.tasks());

    let run = RUN.take().unwrap();
    for &Part { name, constructed, .. } in &world.parts {
        let count = |stage| run.hooks.iter().filter(|(hook, _)| *hook == (name, stage)).count();
        let (built, started) = (run.built.contains(&name), run.started.contains(&name));
        ensure!(
            count(Stage::Initialize) <= 1
                && count(Stage::Start) <= usize::from(built || constructed)
        );
        ensure!(count(Stage::Stop) == usize::from(started), "`stop` of {name}");
        ensure!(count(Stage::Discard) == usize::from(built && !started), "`discard` of {name}");
    }

    let failure = |kind: &EventKind| match kind {
        EventKind::Failed { failure, .. } => Some(summary(failure)),
        _ => None,
    };
    let failures: Vec<_> =
        handle.events().iter().filter_map(|event| failure(event.kind())).collect();
    let ending = match &result {
        Ok(()) => Ending::Clean,
        Err(error) if error.is_interrupted() => Ending::Interrupted,
        Err(error) => {
            ensure!(
                crate::script::failures(error) == failures,
                "the error differs from the events"
            );
            Ending::Failed
        }
    };
    let distinct = failures.iter().copied().collect::<std::collections::BTreeSet<_>>();
    ensure!(distinct.len() == failures.len(), "a failure was reported twice");
    Ok(Trace {
        hooks: run.hooks.into_iter().collect(),
        failures: distinct,
        came_up,
        ending,
        ended_at,
    })
}
