//! Subsystems whose hooks do what a test tells them to, and keep their own record of it.
//!
//! ```text
//! Foundation   Base   Floor
//! Services     First <- Second <- Third     Left <- Join -> Right
//!              Index? <- Warmer?            Spare?
//! Runtime      Stats? -> Warmer             Api (wants Index)
//! ```

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::bail;
use futures_util::future::BoxFuture;
use kernel::prelude::*;
use kernel::{Builder, Cause, Failure, Handle, KernelError, Result, Spawner, Stage};
use tokio::time::{Instant, sleep};

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

type Act = Arc<dyn Fn(Hook) -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[kernel::input]
#[derive(Clone)]
pub struct Script {
    opened: Instant,
    acts: Arc<Mutex<HashMap<(&'static str, Stage), Act>>>,
    record: Arc<Mutex<Vec<(String, Duration)>>>,
}

/// What an act can reach.
pub struct Hook {
    pub script: Script,
    pub handle: Handle,
    spawner: Option<Spawner>,
}

impl Hook {
    pub fn spawner(&self) -> Spawner {
        self.spawner.clone().expect("only `start` spawns")
    }
}

impl Script {
    pub fn new() -> Self {
        Self { opened: Instant::now(), acts: Arc::default(), record: Arc::default() }
    }

    pub fn kernel(&self, schedule: Schedule, roots: &[&str]) -> Builder {
        let builder = Kernel::builder().schedule(schedule).input(self.clone());
        roots.iter().fold(builder, |builder, root| builder.select_named(*root))
    }

    pub fn on<F>(
        self,
        name: &'static str,
        stage: Stage,
        act: impl Fn(Hook) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.acts.lock().unwrap().insert((name, stage), Arc::new(move |hook| Box::pin(act(hook))));
        self
    }

    pub fn takes(self, name: &'static str, stage: Stage, seconds: u64) -> Self {
        self.on(name, stage, move |_| async move {
            sleep(secs(seconds)).await;
            Ok(())
        })
    }

    pub fn breaks(self, name: &'static str, stage: Stage, how: Break) -> Self {
        self.on(name, stage, move |_| how.now())
    }

    /// Has `name` spawn `task` in its `start`, under the name `work`.
    pub fn spawns<F>(self, name: &'static str, task: fn(Script) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.on(name, Stage::Start, move |hook| async move {
            hook.spawner().spawn("work", task(hook.script));
            Ok(())
        })
    }

    pub fn note(&self, line: impl Into<String>) {
        self.record.lock().unwrap().push((line.into(), self.elapsed()));
    }

    /// Notes `line` when the returned value is dropped.
    pub fn note_on_drop(&self, line: &'static str) -> impl Send + use<> {
        struct Note(Script, &'static str);
        impl Drop for Note {
            fn drop(&mut self) {
                self.0.note(self.1);
            }
        }
        Note(self.clone(), line)
    }

    pub fn elapsed(&self) -> Duration {
        self.opened.elapsed()
    }

    /// `start First` when a hook begins, `start First ok` when it returns `Ok`, and all notes.
    pub fn lines(&self) -> Vec<String> {
        self.record.lock().unwrap().iter().map(|(line, _)| line.clone()).collect()
    }

    /// The subsystems whose hook began, in order.
    pub fn ran(&self, stage: Stage) -> Vec<String> {
        let prefix = format!("{stage} ");
        let name = |line: &String| line.strip_prefix(&prefix).map(str::to_owned);
        self.lines().iter().filter_map(name).filter(|name| !name.contains(' ')).collect()
    }

    /// The same, for hooks that may run side by side.
    pub fn ran_in_any_order(&self, stage: Stage) -> Vec<String> {
        let mut names = self.ran(stage);
        names.sort();
        names
    }

    /// Every `stop` and `discard` that began, in order.
    pub fn teardown(&self) -> Vec<String> {
        let is_teardown = |line: &String| {
            matches!(line.split(' ').collect::<Vec<_>>()[..], ["stop" | "discard", _])
        };
        self.lines().into_iter().filter(is_teardown).collect()
    }

    pub fn has(&self, line: &str) -> bool {
        self.lines().iter().any(|noted| noted == line)
    }

    #[track_caller]
    pub fn time_of(&self, line: &str) -> Duration {
        let place = self.place_of(line);
        self.record.lock().unwrap()[place].1
    }

    #[track_caller]
    pub fn assert_order(&self, lines: &[&str]) {
        let places: Vec<_> = lines.iter().map(|line| self.place_of(line)).collect();
        assert!(places.is_sorted(), "expected the order {lines:?} in {:?}", self.lines());
    }

    #[track_caller]
    fn place_of(&self, line: &str) -> usize {
        let lines = self.lines();
        let places: Vec<_> = (0..lines.len()).filter(|&place| lines[place] == line).collect();
        assert_eq!(places.len(), 1, "expected `{line}` exactly once in {lines:?}");
        places[0]
    }

    pub async fn play(
        &self,
        (name, stage): (&'static str, Stage),
        handle: Handle,
        spawner: impl FnOnce() -> Option<Spawner>,
    ) -> Result<()> {
        self.note(format!("{stage} {name}"));
        let act = self.acts.lock().unwrap().get(&(name, stage)).cloned();
        if let Some(act) = act {
            act(Hook { script: self.clone(), handle, spawner: spawner() }).await?;
        }
        self.note(format!("{stage} {name} ok"));
        Ok(())
    }
}

/// The three ways in which a hook fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Break {
    Error,
    Panic,
    Hang,
}

impl Break {
    pub const ALL: [Break; 3] = [Break::Error, Break::Panic, Break::Hang];

    pub async fn now(self) -> Result<()> {
        match self {
            Break::Error => bail!("broken"),
            // Skips the panic hook, whose backtraces would take most of the tests' time.
            Break::Panic => std::panic::resume_unwind(Box::new("shattered")),
            Break::Hang => pending().await,
        }
    }

    pub async fn after(self, seconds: u64) -> Result<()> {
        sleep(secs(seconds)).await;
        self.now().await
    }
}

pub type Summary = (&'static str, Stage, Break);

pub fn summary(failure: &Failure) -> Summary {
    let how = match failure.cause() {
        Cause::Error(_) => Break::Error,
        Cause::Panic(_) => Break::Panic,
        Cause::Timeout(_) => Break::Hang,
        other => panic!("unknown cause: {other}"),
    };
    (failure.subsystem(), failure.stage(), how)
}

pub fn failures(error: &KernelError) -> Vec<Summary> {
    error.failures().iter().map(summary).collect()
}

/// Declares subsystems that follow the script. Their `depends_on` must list `Script`.
macro_rules! scripted {
    ($($(#[$attribute:meta])+ $name:ident;)+) => {$(
        $(#[$attribute])+
        pub struct $name(Script);

        impl Lifecycle for $name {
            async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
                let script = cx.of::<Script>().clone();
                script.play((cx.name(), Stage::Initialize), cx.handle(), || None).await?;
                Ok(Self(script))
            }

            async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
                self.0.play((cx.name(), Stage::Start), cx.handle(), || Some(cx.spawner())).await
            }

            async fn stop(self, cx: &Stop<Self>) -> kernel::Result<()> {
                self.0.play((cx.name(), Stage::Stop), cx.handle(), || None).await
            }

            async fn discard(self, cx: &Stop<Self>) -> kernel::Result<()> {
                self.0.play((cx.name(), Stage::Discard), cx.handle(), || None).await
            }
        }
    )+};
}
pub(crate) use scripted;

scripted! {
    #[subsystem(phase = Foundation, depends_on = [Script])] Base;
    #[subsystem(phase = Foundation, depends_on = [Script])] Floor;

    #[subsystem(phase = Services, depends_on = [Script])] First;
    #[subsystem(phase = Services, depends_on = [Script, First])] Second;
    #[subsystem(phase = Services, depends_on = [Script, Second])] Third;

    #[subsystem(phase = Services, depends_on = [Script])] Left;
    #[subsystem(phase = Services, depends_on = [Script])] Right;
    #[subsystem(phase = Services, depends_on = [Script, Left, Right])] Join;

    #[subsystem(phase = Services, optional, depends_on = [Script])] Index;
    #[subsystem(phase = Services, optional, depends_on = [Script, Index])] Warmer;
    #[subsystem(phase = Services, optional, depends_on = [Script])] Spare;
    #[subsystem(phase = Runtime, optional, depends_on = [Script, Warmer])] Stats;
    #[subsystem(phase = Runtime, depends_on = [Script], wants = [Index])] Api;
}
