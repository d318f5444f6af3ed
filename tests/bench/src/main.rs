//! Benchmarks of `kernel` against its peers: `cargo run --release -p kernel-bench [SUITE]...`.
//!
//! Candidates take turns within one run, so a ratio holds even where the times drift. The output
//! is a Markdown table. The suite `tls` needs `--features tls`.

mod alloc;
mod boot;
mod build;
mod cancel;
mod catalogue;
mod compile;
mod constructed;
mod context;
mod eager;
mod fork;
mod generate;
mod keys;
mod measure;
mod memory;
mod rebuild;
mod recovery;
mod serve;
mod stack;
mod table;

use std::process::ExitCode;

type Suite = fn() -> anyhow::Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("fork", fork::run),
    ("million", fork::run_million),
    ("memory", memory::run),
    ("cancel", cancel::run),
    ("context", context::run),
    ("serve", serve::run),
    #[cfg(feature = "tls")]
    ("tls", serve::tls::run),
    ("boot", boot::run),
    ("eager", eager::run),
    ("constructed", constructed::run),
    ("recovery", recovery::run),
    ("keys", keys::run),
    ("compile", compile::run),
    ("compile-large", compile::run_large),
    ("build", build::run),
    ("rebuild", rebuild::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = SUITES.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("error: no suite is named `{unknown}`; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this is a debug build; pass `--release` for figures that mean anything"
        );
    }
    table::header();
    for &(name, suite) in SUITES {
        if (wanted.is_empty() || wanted.iter().any(|other| other == name))
            && let Err(error) = suite()
        {
            eprintln!("error: suite `{name}` failed: {error:#}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
