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

type Writer = fn(&Graph, Order) -> String;

/// Each form's prefix in the names of crates, its name in the table, and its source.
const FORMS: [(&str, &str, Writer); 3] = [
    ("long", "long form", Graph::long_form),
    ("constructor", "constructor form", Graph::constructor_form),
    ("function", "functions", Graph::function_form),
];

const HUNDREDS: [&str; 4] = ["plain", "long-hundred", "constructor-hundred", "function-hundred"];

pub fn run() -> Result<()> {
    let root = prepare()?;
    let timers = HUNDREDS.map(|name| timer(&root, name.into()));
    let [plain, long, constructor, function] =
        take_turns(7, timers.each_ref().map(|timer| timer as Candidate));
    for (form, samples) in [("long form", &long), ("constructor form", &constructor)] {
        let work = format!("`cargo check`, 100 subsystems, {form}");
        table::ratio((&work, ""), samples, ("plain structs", &plain), &[]);
    }
    let work = "`cargo check`, 100 subsystems, functions";
    table::ratio((work, ""), &function, ("constructors", &constructor), &[]);
    Ok(())
}

pub fn run_large() -> Result<()> {
    let root = prepare()?;
    for (prefix, form, _) in FORMS {
        let shapes = ["hundred", "forwards", "backwards", "shuffled", "chain"];
        let timers = shapes.map(|shape| timer(&root, format!("{prefix}-{shape}")));
        let [hundred, forwards, backwards, shuffled, chain] =
            take_turns(3, timers.each_ref().map(|timer| timer as Candidate));
        for (work, samples) in [
            ("500, dependencies first", &forwards),
            ("500, dependents first", &backwards),
            ("500, shuffled", &shuffled),
            ("a chain of 200, default `recursion_limit`", &chain),
        ] {
            let work = format!("`cargo check`, {form}, {work}");
            table::ratio((&work, ""), samples, ("the 100", &hundred), &[]);
        }
    }
    Ok(())
}

/// Writes the crates and builds their dependencies.
fn prepare() -> Result<PathBuf> {
    let (hundred, five_hundred) = (Graph::layered(100), Graph::layered(500));
    let mut crates = vec![("plain".to_owned(), hundred.plain())];
    for (prefix, _, write) in FORMS {
        let shapes = [
            ("hundred", write(&hundred, Order::DependenciesFirst)),
            ("forwards", write(&five_hundred, Order::DependenciesFirst)),
            ("backwards", write(&five_hundred, Order::DependentsFirst)),
            ("shuffled", write(&five_hundred, Order::Shuffled)),
            ("chain", write(&Graph::chain(200), Order::Shuffled)),
        ];
        crates.extend(shapes.map(|(shape, source)| (format!("{prefix}-{shape}"), source)));
    }
    let root = write_workspace(&crates)?;
    for name in HUNDREDS {
        check(&root, name)?;
    }
    Ok(root)
}

fn timer(root: &Path, name: String) -> impl Fn() -> f64 {
    move || check(root, &name).unwrap_or_else(|error| panic!("{error:#}"))
}

fn write_workspace(crates: &[(String, String)]) -> Result<PathBuf> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let root = repository.join("target/compile-bench");
    for (name, source) in crates {
        let dependency = match name.as_str() {
            "plain" => "anyhow = \"1\"".to_owned(),
            _ => "anyhow = \"1\"\nkernel = { path = \"../../../kernel\" }".to_owned(),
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
