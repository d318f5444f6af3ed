//! The adopted service against the same one wired by hand: a rebuild after an edit, and its size.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use crate::measure::take_turns;
use crate::table;

const PROGRAMS: [&str; 2] = ["with-kernel", "by-hand"];
const HANDLER: &str = "examples/newsletter/src/subscribers.rs";
const MESSAGE: &str = "an address needs an @";

pub fn run() -> Result<()> {
    // A copy, since a handler is edited.
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = format!("target/rebuild-bench-{}/", std::process::id());
    let mut git = Command::new("git");
    succeed(git.args(["checkout-index", "--all", "--prefix", &folder]).current_dir(&repository))?;
    let copy = repository.join(folder);
    let result = rebuild(&copy).and_then(|()| size(&copy));
    fs::remove_dir_all(copy)?;
    result
}

fn rebuild(copy: &Path) -> Result<()> {
    let source = fs::read_to_string(copy.join(HANDLER))?;
    ensure!(source.contains(MESSAGE), "{HANDLER} lacks the message that is to be edited");
    let edits = Cell::new(0);
    let edit_and_build = |program| -> Result<f64> {
        edits.set(edits.get() + 1);
        let edited = source.replace(MESSAGE, &format!("{MESSAGE} ({})", edits.get()));
        fs::write(copy.join(HANDLER), edited)?;
        let began = Instant::now();
        let log = succeed(&mut cargo_build(copy, program))?;
        ensure!(log.contains("Compiling newsletter "), "cargo missed the edit:\n{log}");
        Ok(began.elapsed().as_secs_f64())
    };
    for program in PROGRAMS {
        edit_and_build(program)?;
    }
    let [ours, by_hand] = PROGRAMS
        .map(|program| move || edit_and_build(program).unwrap_or_else(|error| panic!("{error:#}")));
    let [ours, by_hand] = take_turns(9, [&ours, &by_hand]);
    let work = "Rebuild of the adopted service after editing one handler";
    table::ratio((work, ""), &ours, ("by hand", &by_hand), &[]);
    Ok(())
}

fn size(copy: &Path) -> Result<()> {
    let megabytes = |program| -> Result<f64> {
        let mut cargo = cargo_build(copy, program);
        succeed(cargo.arg("--release").env("CARGO_PROFILE_RELEASE_STRIP", "symbols"))?;
        let file = format!("target/release/{program}{}", env::consts::EXE_SUFFIX);
        Ok(fs::metadata(copy.join(file))?.len() as f64 / 1e6)
    };
    let (ours, by_hand) = (megabytes(PROGRAMS[0])?, megabytes(PROGRAMS[1])?);
    table::row([
        "Stripped release binary of the adopted service",
        "",
        &format!("{ours:.1} MB"),
        &format!("by hand {by_hand:.1} MB"),
        &format!("{:.2}x", ours / by_hand),
        "",
    ]);
    Ok(())
}

fn cargo_build(copy: &Path, program: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--locked", "--color=never", "--target-dir=target"]);
    cargo.args(["--package=newsletter", "--bin", program]).current_dir(copy);
    // As a developer builds: incrementally, and with no compiler cache.
    cargo.env_remove("CARGO_INCREMENTAL").env("RUSTC_WRAPPER", "");
    cargo
}

/// Runs `command`, and gives what it wrote to stderr.
fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{command:?} failed:\n{log}");
    Ok(log)
}
