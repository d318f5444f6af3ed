//! Subsystems in the constructor form that follow a [`Script`]. The constructor plays `start`.
//!
//! ```text
//! plain     Table <- Lookup       Patient (retry)      Hurried (retry twice)
//! restart   Pool <- Repo <- Portal        Lone        Fragile (twice an hour)
//!           Feed? <- Digest?     Reader (wants Feed)     Brittle? (once an hour)
//!           Menu (collects from Repo and Feed)     Pool <- Flimsy? (never)
//! both      Repo <- Dogged        Uplink?
//! ```

use std::sync::Arc;
use std::time::Duration;

use kernel::health::SubsystemState;
use kernel::prelude::*;
use kernel::{Collected, Handle, Restart, Stage, Wanted};

use crate::script::{Script, secs};

/// Notes `drop Name` when its subsystem is dropped.
pub struct Part {
    name: &'static str,
    script: Script,
    handle: Handle,
}

impl Part {
    async fn build<S>(script: &Script, cx: &Start<S>) -> kernel::Result<Self> {
        script.play((cx.name(), Stage::Start), cx.handle(), || Some(cx.spawner())).await?;
        Ok(Self { name: cx.name(), script: script.clone(), handle: cx.handle() })
    }

    async fn stop(&self) -> kernel::Result<()> {
        self.script.play((self.name, Stage::Stop), self.handle.clone(), || None).await
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.script.note(format!("drop {}", self.name));
    }
}

/// What `Menu` collects.
#[derive(Clone)]
pub struct Dish(pub &'static str);

macro_rules! built {
    ($(#[$attribute:meta] $name:ident($($field:ident: $needs:ty),*) { $($marks:tt)* })+) => {$(
        #[allow(dead_code, reason = "a dependency is held, as a real subsystem would hold it")]
        pub struct $name {
            part: Part,
            $(pub $field: $needs,)*
        }

        #[$attribute]
        impl $name {
            async fn new(script: &Script, cx: &Start<Self>, $($field: $needs),*) -> kernel::Result<Self> {
                Ok(Self { part: Part::build(script, cx).await?, $($field),* })
            }

            #[stop]
            async fn stop(&self) -> kernel::Result<()> {
                self.part.stop().await
            }

            $($marks)*
        }
    )+};
}

const fn limited(restarts: u32) -> Restart {
    Restart::new().backoff(secs(2), secs(2)).limit(restarts, Duration::from_secs(3600))
}

built! {
    #[subsystem] Table() {}
    #[subsystem] Lookup(table: Arc<Table>) {}
    #[subsystem(retry, start_timeout = "30s")] Patient() {}
    #[subsystem(retry = limited(2))] Hurried() {}

    #[subsystem(restart)] Pool() {}
    #[subsystem(restart)] Repo(pool: Arc<Pool>) {
        #[contribute]
        fn dish(&self) -> Dish { Dish("Repo") }
    }
    #[subsystem(restart, phase = Runtime)] Portal(repo: Arc<Repo>) {}
    #[subsystem(restart)] Lone() {}
    #[subsystem(restart = limited(2))] Fragile() {}

    #[subsystem(restart, optional)] Feed() {
        #[contribute]
        fn dish(&self) -> Dish { Dish("Feed") }
    }
    #[subsystem(restart, optional)] Digest(feed: Arc<Feed>) {}
    #[subsystem] Reader(feed: Wanted<Feed>) {}
    #[subsystem(restart = limited(1), optional)] Brittle() {}
    #[subsystem(restart)] Menu(dishes: Collected<Dish>) {}
    #[subsystem(restart = limited(0), optional)] Flimsy(pool: Arc<Pool>) {}

    #[subsystem(retry, restart)] Dogged(repo: Arc<Repo>) {}
    #[subsystem(retry, restart, optional)] Uplink() {}
}

pub fn state(handle: &Handle, name: &str) -> SubsystemState {
    handle.health().subsystem(name).unwrap().state()
}

pub fn generation(handle: &Handle, name: &str) -> u64 {
    handle.health().subsystem(name).unwrap().generation()
}

impl Script {
    pub fn count(&self, line: &str) -> usize {
        self.lines().iter().filter(|noted| *noted == line).count()
    }

    /// The lines after the first `skipped`, less those that say a hook has returned.
    pub fn since(&self, skipped: usize) -> Vec<String> {
        self.lines().into_iter().skip(skipped).filter(|line| !line.ends_with(" ok")).collect()
    }

    /// Has the constructor of `name` fail on the calls, counted from 1, that `fails` picks.
    pub fn fails_on(self, name: &'static str, fails: fn(usize) -> bool) -> Self {
        self.on(name, Stage::Start, move |hook| async move {
            let call = hook.script.count(&format!("start {name}"));
            anyhow::ensure!(!fails(call), "refused call {call}");
            Ok(())
        })
    }
}
