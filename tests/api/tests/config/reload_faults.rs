//! Reloads that overlap, and users' code that panics during one.

use std::cell::Cell;
use std::fmt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernel::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::support::*;

#[tokio::test]
async fn a_slow_reload_holds_up_no_other_and_the_newest_read_wins() {
    static GATE: Barrier = Barrier::new(2);
    static ONCE: std::sync::Once = std::sync::Once::new();

    #[config(section = "slow", on_demand)]
    #[derive(Deserialize)]
    struct Slow {
        level: Reloadable<Level>,
    }
    struct Level(u8);
    impl<'de> Deserialize<'de> for Level {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let level = u8::deserialize(deserializer)?;
            if level == 2 {
                ONCE.call_once(|| _ = (GATE.wait(), GATE.wait()));
            }
            Ok(Self(level))
        }
    }

    let dir = Dir::new();
    let (app, slow) = boot::<Slow>(dir.kernel::<Slow>("slow.level = 1")).await;
    dir.write("app.toml", "slow.level = 2");
    let handle = app.handle().clone();
    let older = std::thread::spawn(move || handle.reload());
    GATE.wait();
    dir.write("app.toml", "slow.level = 3");
    assert_eq!(app.handle().reload().unwrap().changed(), ["slow.level"]);
    GATE.wait();
    assert_eq!(older.join().unwrap().unwrap().changed(), [""; 0]);
    assert_eq!(slow.level.get().0, 3);
}

#[tokio::test]
async fn so_it_is_when_the_validation_is_what_is_slow() {
    static GATE: Barrier = Barrier::new(2);
    static CALLS: AtomicUsize = AtomicUsize::new(0);

    #[config(section = "checked", on_demand, validate = pause)]
    #[derive(Deserialize)]
    struct Checked {
        level: Reloadable<u8>,
    }
    /// The second call is the one with the fixed values that are in force.
    fn pause(config: &Checked) -> kernel::Result<()> {
        if *config.level.get() == 2 && CALLS.fetch_add(1, Ordering::SeqCst) == 1 {
            _ = (GATE.wait(), GATE.wait());
        }
        Ok(())
    }

    let dir = Dir::new();
    let (app, checked) = boot::<Checked>(dir.kernel::<Checked>("checked.level = 1")).await;
    dir.write("app.toml", "checked.level = 2");
    let handle = app.handle().clone();
    let older = std::thread::spawn(move || handle.reload());
    GATE.wait();
    dir.write("app.toml", "checked.level = 3");
    assert_eq!(app.handle().reload().unwrap().changed(), ["checked.level"]);
    GATE.wait();
    assert_eq!(older.join().unwrap().unwrap().changed(), [""; 0]);
    assert_eq!(*checked.level.get(), 3);
}

thread_local! {
    /// Which of the user's functions panics.
    static PANICS: Cell<&'static str> = const { Cell::new("") };
}

fn enter(function: &str) {
    assert!(PANICS.get() != function, "on purpose");
}

#[config(section = "fragile", on_demand, validate = validate)]
#[derive(Deserialize)]
struct Fragile {
    first: Reloadable<u8>,
    second: Reloadable<Part>,
}

struct Part(u8);

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        enter("deserialize");
        u8::deserialize(deserializer).map(Self)
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        enter("drop field");
        enter(&format!("drop {}", self.0));
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        enter("drop config");
    }
}

#[derive(Debug)]
struct Unprintable;

impl fmt::Display for Unprintable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("on purpose")
    }
}

impl std::error::Error for Unprintable {}

fn validate(_: &Fragile) -> kernel::Result<()> {
    enter("validate");
    if PANICS.get() == "display" { Err(Unprintable.into()) } else { Ok(()) }
}

#[tokio::test]
async fn a_panic_in_users_code_leaves_the_old_config_standing() {
    let dir = Dir::new();
    let file = |n: u8| format!("[fragile]\nfirst = {n}\nsecond = {n}");
    let (app, fragile) = boot::<Fragile>(dir.kernel::<Fragile>(file(1))).await;
    let values = || (*fragile.first.get(), fragile.second.get().0);
    dir.write("app.toml", file(2));
    for function in ["deserialize", "validate", "display", "drop config", "drop field"] {
        PANICS.set(function);
        let error = app.handle().reload().unwrap_err().to_string();
        PANICS.set("");
        assert!(error.contains("`fragile`") && error.contains("panicked"), "{function}: {error}");
        assert_eq!(values(), (1, 1), "{function}");
    }

    // Only the change itself drops the value that was in use.
    PANICS.set("drop 1");
    let reloaded = app.handle().reload().unwrap();
    PANICS.set("");
    assert_eq!(values(), (2, 2));
    assert!(reloaded.warnings()[0].contains("previous value panicked"), "{reloaded:?}");
}
