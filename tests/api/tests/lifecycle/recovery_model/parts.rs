//! Subsystems that behave at random, hold their dependencies, and note all that they do.

use std::any::{Any, TypeId};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::BoxFuture;
use kernel::__private::{
    Constructed, Constructor, Contribution, Descriptor, Group, Inject, NodeRef, PlainContribution,
    Rebuilt, SharedSubsystem, StopFn, SubsystemHooks,
};
use kernel::prelude::*;
use kernel::{Collected, Declared, Handle, Node, RecoveryError, Restart, Subsystem};
use tokio::time::sleep;

use super::world::{NAMES, World, pick};
use crate::script::Break;

/// Something that a subsystem has for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thing {
    Constructor,
    Value,
    Task,
    Stop,
    /// A request for it that awaits its answer.
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    Began(usize, Thing),
    Ended(usize, Thing),
    /// A constructor was given the values of these contributors.
    Collected(usize, Vec<usize>),
    Answered {
        from_task: bool,
    },
}

pub struct Case {
    pub world: World,
    pub calm: AtomicBool,
    /// The part's latest generation has died in a storm.
    dead: [AtomicBool; NAMES.len()],
    rng: Mutex<Rng>,
    notes: Mutex<Vec<Note>>,
}

#[kernel::input]
pub struct TheCase(pub Arc<Case>);

/// Notes the beginning and the end of a [`Thing`].
struct Having(Arc<Case>, usize, Thing);

impl Drop for Having {
    fn drop(&mut self) {
        self.0.note(Note::Ended(self.1, self.2));
    }
}

impl Case {
    pub fn new(world: World) -> Arc<Self> {
        let rng = Mutex::new(Rng::with_seed(!world.seed));
        let (calm, dead, notes) = Default::default();
        Arc::new(Self { world, calm, dead, rng, notes })
    }

    fn current() -> Arc<Self> {
        TheCase::with(|case| case.0.clone())
    }

    pub fn notes(&self) -> Vec<Note> {
        self.notes.lock().unwrap().clone()
    }

    fn note(&self, note: Note) {
        self.notes.lock().unwrap().push(note);
    }

    fn have(self: &Arc<Self>, part: usize, thing: Thing) -> Having {
        self.note(Note::Began(part, thing));
        Having(self.clone(), part, thing)
    }

    pub fn roll<T>(&self, roll: impl FnOnce(&mut Rng) -> T) -> T {
        roll(&mut self.rng.lock().unwrap())
    }

    pub async fn pause(&self, most: u32) {
        let ticks = self.roll(|rng| if rng.u8(0..4) == 0 { 0 } else { rng.u32(0..=most) });
        if ticks > 0 {
            sleep(self.world.tick * ticks).await;
        }
    }

    fn is_calm(&self) -> bool {
        self.calm.load(Ordering::Relaxed)
    }

    /// Takes a while, and may fail. A part that cannot recover would end most cases early.
    async fn act(&self, part: usize, most: u32) -> Result<()> {
        self.pause(most).await;
        let frailty = if self.world.parts[part].restart.is_some() { 1.0 } else { 0.15 };
        if self.is_calm() || self.roll(Rng::f64) >= self.world.fragility * frailty {
            return Ok(());
        }
        self.roll(|rng| pick(rng, [Break::Error, Break::Error, Break::Panic, Break::Hang]))
            .now()
            .await
    }

    /// Fails on a `restart` part that has died, as a real constructor would.
    fn rely_on(&self, part: usize) -> Result<()> {
        ensure!(!self.dead[part].load(Ordering::Relaxed) || self.is_calm(), "{part} is dead");
        Ok(())
    }

    async fn weather_storm(self: Arc<Self>, part: usize) -> Result<()> {
        self.pause(300).await;
        let dies = !self.is_calm() && self.roll(|rng| rng.u8(0..3)) == 0;
        self.dead[part].store(dies, Ordering::Relaxed);
        ensure!(!dies, "struck by lightning");
        Ok(())
    }

    /// Asks for something at random, of a part at random.
    pub async fn request(self: &Arc<Self>, handle: &Handle, from_task: bool) {
        let (part, action) = self.roll(|rng| (rng.usize(..self.world.parts.len()), rng.u8(0..4)));
        let _awaiting = self.have(part, Thing::Request);
        let _: Result<(), RecoveryError> = match action {
            0 => handle.stop_named(NAMES[part]).await,
            1 => handle.start_named(NAMES[part]).await,
            _ => handle.restart_named(NAMES[part]).await,
        };
        self.note(Note::Answered { from_task });
    }

    /// `may_ask` tasks are awaited, so that a request without an answer shows.
    fn spawn<S>(self: &Arc<Self>, part: usize, cx: &Start<S>, may_ask: bool) {
        for _ in 0..self.roll(|rng| rng.u8(0..3)) {
            let (case, handle, having) = (self.clone(), cx.handle(), self.have(part, Thing::Task));
            match self.roll(|rng| rng.u8(0..if may_ask { 4 } else { 2 })) {
                0 => cx.spawn("frail", async move {
                    let _having = having;
                    case.act(part, 3000).await
                }),
                1 => cx.task("lasting").outlives_stop().spawn(async move {
                    let _having = having;
                    Break::Hang.now().await
                }),
                2 => cx.spawn_graceful("graceful", move |stopping| async move {
                    let _having = having;
                    stopping.requested().await;
                    case.act(part, 300).await
                }),
                _ => cx.spawn_graceful("asking", move |stopping| async move {
                    let _having = having;
                    tokio::select! {
                        () = sleep(case.world.tick * case.roll(|rng| rng.u32(1..3000))) => {}
                        () = stopping.requested() => {}
                    }
                    if !case.is_calm() {
                        case.request(&handle, true).await;
                    }
                    Ok(())
                }),
            }
        }
    }

    fn stop(self: &Arc<Self>, part: usize) -> BoxFuture<'static, Result<()>> {
        let (case, having) = (self.clone(), self.have(part, Thing::Stop));
        Box::pin(async move {
            let _having = having;
            case.act(part, 300).await
        })
    }
}

type Held = Arc<dyn Any + Send + Sync>;

/// A contributor's index, and its value.
#[derive(Clone)]
struct Token(usize, #[allow(dead_code, reason = "held, as a router would hold it")] Held);

/// The part at index `N`, in the constructor form.
struct Built<const N: usize> {
    value: Having,
    _held: (Vec<Held>, Collected<Token>),
}

impl<const N: usize> SharedSubsystem for Built<N> {}

impl<const N: usize> kernel::Context for Built<N> {}

impl<const N: usize> Constructed for Built<N> {
    const STOP: StopFn<Self> = if N.is_multiple_of(2) {
        StopFn::Shared(|this| this.value.0.stop(N))
    } else {
        StopFn::Owned(|this| {
            let stop = this.value.0.stop(N);
            Box::pin(async move {
                let _this = this;
                stop.await
            })
        })
    };

    const CONSTRUCTOR: Constructor<Self> = Constructor {
        parameters: &[],
        call: |cx| {
            Box::pin(async {
                let case = Case::current();
                let _constructing = case.have(N, Thing::Constructor);
                let part = &case.world.parts[N];
                let constructed =
                    part.depends_on.iter().filter(|&&it| case.world.parts[it].constructed);
                let held = constructed.map(|&it| (SHAPES[it].current)()).collect();
                let tokens = <Collected<Token> as Inject<'_, Self, Rebuilt>>::inject(cx);
                case.note(Note::Collected(N, tokens.iter().map(|token| token.0).collect()));
                case.dead[N].store(false, Ordering::Relaxed);
                case.spawn(N, cx, false);
                case.act(N, 300).await?;
                let collected = tokens.iter().map(|token| token.0);
                part.depends_on
                    .iter()
                    .copied()
                    .chain(collected)
                    .try_for_each(|it| case.rely_on(it))?;
                Ok(Self { value: case.have(N, Thing::Value), _held: (held, tokens) })
            })
        },
    };

    fn attach(this: &Arc<Self>, cx: &Start<Self>) -> Result<()> {
        let case = &this.value.0;
        case.spawn(N, cx, true);
        if case.world.stormy && case.world.parts[N].restart.is_some() {
            cx.spawn("mortal", case.clone().weather_storm(N));
        }
        <Contribution<Token> as PlainContribution<Token>>::give(cx, Token(N, this.clone()))
    }

    fn retry() -> Option<Restart> {
        Case::current().world.parts[N].retry
    }

    fn restart() -> Option<Restart> {
        Case::current().world.parts[N].restart
    }
}

struct Shape {
    hooks: fn() -> &'static (dyn Any + Send + Sync),
    context: fn() -> TypeId,
    current: fn() -> Held,
}

const fn shape<const N: usize>() -> Shape {
    Shape {
        hooks: || const { &SubsystemHooks::constructed::<Built<N>>() },
        context: TypeId::of::<Built<N>>,
        current: || Built::<N>::current(),
    }
}

static SHAPES: [Shape; NAMES.len()] = [
    shape::<0>(),
    shape::<1>(),
    shape::<2>(),
    shape::<3>(),
    shape::<4>(),
    shape::<5>(),
    shape::<6>(),
];

/// Any part in the long form. Its value counts from a `start` that succeeds.
struct Long(Option<Having>);

impl Declared for Long {
    type Context = ();
}

impl Subsystem for Long {
    fn provide(&self) {}
}

impl Lifecycle for Long {
    async fn initialize(_: &Init<Self>) -> Result<Self> {
        Ok(Self(None))
    }

    async fn start(&mut self, cx: &Start<Self>) -> Result<()> {
        let (case, part) = (Case::current(), index_of(cx.name()));
        let _starting = case.have(part, Thing::Constructor);
        case.act(part, 300).await?;
        self.0 = Some(case.have(part, Thing::Value));
        case.spawn(part, cx, true);
        Ok(())
    }

    async fn stop(self, cx: &Stop<Self>) -> Result<()> {
        Case::current().stop(index_of(cx.name())).await
    }

    async fn discard(self, cx: &Stop<Self>) -> Result<()> {
        // On a real clock, a `start` that returned too late has failed all the same.
        if self.0.is_some() { self.stop(cx).await } else { Ok(()) }
    }
}

pub fn index_of(name: &str) -> usize {
    NAMES.iter().position(|&it| it == name).unwrap()
}

pub fn catalogue(world: &World) -> Vec<&'static Descriptor> {
    static LONG: SubsystemHooks = SubsystemHooks::of::<Long>();
    const TOKENS: &[Group] = &[Group::of::<Token>("Token")];
    let mut catalogue: Vec<&'static Descriptor> = Vec::new();
    for (index, part) in world.parts.iter().enumerate() {
        let refer = |edges: &[usize]| -> Vec<_> {
            edges.iter().map(|&edge| NodeRef::new(catalogue[edge])).collect()
        };
        let contributes = world.parts.iter().any(|other| other.collects_from.contains(&index));
        let descriptor = Descriptor {
            name: NAMES[index],
            phase: part.phase,
            optional: part.optional,
            constructed: part.constructed,
            restart: part.restart.is_some(),
            depends_on: [refer(&part.depends_on), vec![TheCase::DESCRIPTOR]].concat().leak(),
            wants: refer(&part.wants).leak(),
            contributes: if contributes { TOKENS } else { &[] },
            collects: if part.collects_from.is_empty() { &[] } else { TOKENS },
            context: if part.constructed { SHAPES[index].context } else { TypeId::of::<()> },
            hooks: if part.constructed { SHAPES[index].hooks } else { || &LONG },
            ..Descriptor::BLANK
        };
        catalogue.push(Box::leak(Box::new(descriptor)));
    }
    catalogue
}
