//! `--plan`, `--check` and `config`: what `main` does in place of a boot.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};

#[cfg(feature = "schema")]
use super::config::{Command, Document, Format};
use super::flags::PlanFormat;
use crate::Builder;
use crate::report::PlanReport;

pub(super) fn plan(builder: Builder, format: PlanFormat) -> Builder {
    answer(builder, "--plan", move |builder| {
        let plan = builder.plan()?;
        let report = PlanReport::new(&plan);
        Ok(match format {
            PlanFormat::Text => report.to_string(),
            PlanFormat::Json => report.to_json(),
            PlanFormat::Dot => report.to_dot(),
            PlanFormat::Mermaid => report.to_mermaid(),
        })
    })
}

pub(super) fn check(builder: Builder) -> Builder {
    answer(builder, "--check", |builder| {
        Ok(format!("{}The plan and the config are valid.\n", builder.check()?))
    })
}

#[cfg(feature = "schema")]
pub(super) fn config(builder: Builder, Command::Config(document): Command) -> Builder {
    answer(builder, "config", move |builder| {
        let reference = builder.config_reference();
        Ok(match document {
            Document::Reference { format: Format::Text } => reference.to_string(),
            Document::Reference { format: Format::Markdown } => reference.to_markdown(),
            Document::Sample => reference.to_sample(),
            Document::Schema => reference.to_json_schema(),
        })
    })
}

fn answer(
    builder: Builder,
    flag: &'static str,
    text: impl FnOnce(&Builder) -> crate::Result<String> + Send + 'static,
) -> Builder {
    // `main` returns before it sets up any companion, so only `run` and `boot` meet this one.
    let builder = builder.companion("flags", move |_| {
        bail!("`{flag}` works only in a program that ends its builder with `.main()`")
    });
    builder.instead(|builder| match text(builder).and_then(|text| print(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    })
}

/// A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(text: &str) -> crate::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
