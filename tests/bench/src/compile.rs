//! The time of `cargo check` on generated crates, with and without the macros.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use crate::generate::{Graph, Order};
use crate::measure::{Candidate, take_turns};
use crate::table;

/// Address space for each process, in KiB, so that a blow-up ends as an error.
const MEMORY_LIMIT: u64 = 4 << 20;

pub fn run() -> Result<()> {
    let root = prepare()?;
    let [plain, hundred] = take_turns(7, [&timer(&root, "plain"), &timer(&root, "hundred")]);
    let base = ("plain structs", &plain);
    table::ratio(("`cargo check`, 100 subsystems", ""), &hundred, base, Some(3.0), &[]);
    Ok(())
}

pub fn run_large() -> Result<()> {
    let root = prepare()?;
    let timers = ["hundred", "forwards", "backwards", "shuffled", "chain"].map(|n| timer(&root, n));
    let [hundred, forwards, backwards, shuffled, chain] =
        take_turns(3, timers.each_ref().map(|timer| timer as Candidate));
    for (work, samples, limit) in [
        ("500, dependencies first", &forwards, Some(6.0)),
        ("500, dependents first", &backwards, Some(6.0)),
        ("500, shuffled", &shuffled, Some(6.0)),
        ("a chain of 200, default `recursion_limit`", &chain, None),
    ] {
        let work = format!("`cargo check`, {work}");
        table::ratio((&work, ""), samples, ("the 100", &hundred), limit, &[]);
    }
    Ok(())
}

/// Writes the crates and builds their dependencies.
fn prepare() -> Result<PathBuf> {
    let (hundred, five_hundred) = (Graph::layered(100), Graph::layered(500));
    let root = write_workspace(&[
        ("plain", hundred.plain()),
        ("hundred", hundred.wired(Order::DependenciesFirst)),
        ("forwards", five_hundred.wired(Order::DependenciesFirst)),
        ("backwards", five_hundred.wired(Order::DependentsFirst)),
        ("shuffled", five_hundred.wired(Order::Shuffled)),
        ("chain", Graph::chain(200).wired(Order::Shuffled)),
    ])?;
    check(&root, "plain")?;
    check(&root, "hundred")?;
    Ok(root)
}

fn timer(root: &Path, name: &str) -> impl Fn() -> f64 {
    move || check(root, name).unwrap_or_else(|error| panic!("{error:#}"))
}

fn write_workspace(crates: &[(&str, String)]) -> Result<PathBuf> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let root = repository.join("target/compile-bench");
    for (name, source) in crates {
        let dependency = match *name {
            "plain" => "anyhow = \"1\"".to_owned(),
            _ => "kernel = { path = \"../../../kernel\" }".to_owned(),
        };
        let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
        fs::create_dir_all(root.join(name).join("src"))?;
        fs::write(root.join(name).join("Cargo.toml"), package + "[dependencies]\n" + &dependency)?;
        fs::write(root.join(name).join("src/lib.rs"), source)?;
    }
    let members: Vec<_> = crates.iter().map(|(name, _)| name).collect();
    let workspace = format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n");
    fs::write(root.join("Cargo.toml"), workspace)?;
    fs::copy(repository.join("Cargo.lock"), root.join("Cargo.lock"))?;
    Ok(root)
}

/// Checks one crate from nothing, its dependencies already built, and returns the seconds.
fn check(root: &Path, name: &str) -> Result<f64> {
    let source = fs::File::options().write(true).open(root.join(name).join("src/lib.rs"))?;
    source.set_modified(SystemTime::now())?;
    let began = Instant::now();
    let output = Command::new("sh")
        .args(["-c", &format!("ulimit -v {MEMORY_LIMIT} && exec \"$@\""), "sh"])
        .arg(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["check", "--offline", "--color=never", "--target-dir=target", "-p", name])
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(root)
        .output()
        .context("cannot run cargo")?;
    let elapsed = began.elapsed().as_secs_f64();
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{name}` does not compile:\n{log}");
    ensure!(log.contains(&format!("Checking {name} ")), "cargo skipped `{name}`:\n{log}");
    Ok(elapsed)
}
