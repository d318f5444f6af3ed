//! `[log]`, and the subscriber that `main` installs for it.

mod filter;
mod format;

use std::any::Any;
use std::io::{self, IsTerminal, stderr};

use kernel_core::Plan;
use kernel_scope::internal::problem;
use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use self::filter::Filter;
use self::format::{Format, SpanFields, WholeLines};
use super::section::section;
use crate::Builder;
use crate::boot::{BuiltIn, Companion, output};
use crate::config::{Check, Objection, Reloadable, Snapshot};

pub(super) const SECTION: BuiltIn = BuiltIn { config: &NODE, check, adjust: |_, _, _| {}, apply };

section!(NODE: LogConfig = "log");

const DEFAULT_LEVEL: &str = "info";

/// The log on stderr.
// Both are text, so that `check` can suggest the nearest name.
#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct LogConfig {
    /// A level, and any exceptions by target: `info,sqlx=warn`. `RUST_LOG` wins over it.
    level: Reloadable<String>,
    /// `text` or `json`.
    format: String,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { level: Reloadable::new(DEFAULT_LEVEL.to_owned()), format: "text".to_owned() }
    }
}

fn check(_: &Builder, _: &Plan) -> Check {
    Check::new(|config: &LogConfig| {
        let level = Filter::from_config(&config.level.get()).err().map(|why| ("level", why));
        let format = Format::named(&config.format).err().map(|why| ("format", why));
        level.into_iter().chain(format).map(|(key, why)| Objection::new(&[key], why)).collect()
    })
}

fn apply(mut builder: Builder, _: &Plan, config: &dyn Any) -> Builder {
    let config = config.downcast_ref::<LogConfig>().expect("a section is applied by its owner");
    let config = config.clone();
    builder.main.logger =
        Some(Box::new(move |builder, snapshot| install(builder, snapshot, config)));
    builder
}

/// For a boot that is about to fail over its plan or its config, and should say so in the format
/// that the collector expects.
pub(super) fn install_without_config(builder: &mut Builder, snapshot: &Snapshot) {
    let without_files = || builder.sources.without_files().read();
    let read = snapshot.peek(&[&NODE], &[]).or_else(|_| without_files().peek(&[&NODE], &[]));
    let config = read.ok().and_then(|values| values.first()?.downcast_ref().cloned());
    install(builder, snapshot, config.unwrap_or_default());
}

/// For a plain builder that has a `tracing_layer`, and no `[log]`.
pub(super) fn install_default(builder: &mut Builder, snapshot: &Snapshot) {
    install(builder, snapshot, LogConfig::default());
}

/// Does nothing if the process has a subscriber already.
fn install(builder: &mut Builder, snapshot: &Snapshot, config: LogConfig) {
    let format = Format::named(&config.format).unwrap_or(Format::Text);
    let real = std::env::var("RUST_LOG").ok();
    let variable = real.as_deref().or(snapshot.variable("RUST_LOG"));
    let (forced, problems) = Filter::from_variable(variable.unwrap_or_default());
    let is_forced = forced.is_some();
    let (filter, control) =
        reload::Layer::new(forced.unwrap_or_else(|| filter_for(&config.level.get())));

    let log = fmt::layer().with_writer(Stderr).log_internal_errors(false);
    let log = match format {
        Format::Text => log.with_ansi(wants_colour()).boxed(),
        Format::Json => {
            log.with_ansi(false).json().fmt_fields(SpanFields).map_event_format(WholeLines).boxed()
        }
    };
    let mut added = builder.main.layers.get().map(|layers| layers.take()).unwrap_or_default();
    let has_added = !added.is_empty();
    let layers = if has_added {
        added.push(log.with_filter(filter).boxed());
        added.boxed()
    } else {
        filter.and_then(log).boxed()
    };
    if tracing::subscriber::set_global_default(Registry::default().with(layers)).is_err() {
        if has_added {
            let message = "`tracing_layer` has no effect, since the program installed a subscriber";
            output::print(Level::WARN, message);
        }
        return;
    }
    // It fails if the program has a logger of its own for the `log` crate, which then stays.
    let most_verbose = tracing_log::AsLog::as_log(&LevelFilter::current());
    let _ = tracing_log::LogTracer::init_with_filter(most_verbose);

    let line = match format {
        Format::Text => |level, message: &str| Format::Text.line(level, message),
        Format::Json => |level, message: &str| Format::Json.line(level, message),
    };
    output::LoggerFormat { line, is_json: format == Format::Json }.adopt();
    for problem in problems {
        output::print(Level::WARN, &format!("RUST_LOG: {problem}"));
    }
    builder.companions.push(follow_level(config.level, (!is_forced).then_some(control)));
}

fn wants_colour() -> bool {
    stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn filter_for(level: &str) -> Filter {
    Filter::from_config(level).unwrap_or_else(|_| Filter::new(LevelFilter::INFO))
}

/// Without `control`, `RUST_LOG` decides.
fn follow_level(
    level: Reloadable<String>,
    control: Option<reload::Handle<Filter, Registry>>,
) -> Companion {
    let mut changes = level.changes();
    let follow = async move {
        loop {
            let level = changes.next().await;
            match &control {
                // It fails only once the subscriber is gone, and a global one never is.
                Some(control) => {
                    let _ = control.reload(filter_for(&level));
                    tracing::debug!(target: "kernel", "log level applied");
                }
                None => problem!(target: "kernel", WARN, "`log.level` changed, but RUST_LOG wins"),
            }
        }
    };
    Companion { name: "log level", set_up: Box::new(|_| Ok(Box::pin(follow))) }
}

/// The process's queue as tracing-subscriber's output, which gets each event in one `write`.
struct Stderr;

struct Line(Level);

impl fmt::MakeWriter<'_> for Stderr {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line(Level::INFO)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> Line {
        Line(*metadata.level())
    }
}

impl io::Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        output::STDERR.push(line, self.0);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
