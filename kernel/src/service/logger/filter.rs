//! Reads and applies a filter such as `info,sqlx=warn`.
//!
//! It is not tracing-subscriber's `EnvFilter`, which compiles a regex engine into every service
//! and takes a misspelled level for the name of a crate. Nor is it `Targets`, for which `tokio`
//! covers `tokio_postgres`.

use kernel_core::nearest;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::layer::{self, Context, Layer};

use crate::boot::is_subsystem_span;

const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];

pub(super) struct Filter {
    default: LevelFilter,
    /// With `_` for `-`, as in a crate's module paths.
    targets: Vec<(String, LevelFilter)>,
}

impl Filter {
    pub(super) fn new(default: LevelFilter) -> Self {
        Self { default, targets: Vec::new() }
    }

    /// `[log] level`. Targets that it does not name are at `info`, unless it gives another level.
    pub(super) fn from_config(text: &str) -> Result<Self, String> {
        let mut filter = Self::new(LevelFilter::INFO);
        directives(text).try_for_each(|directive| filter.add(directive))?;
        Ok(filter)
    }

    /// `RUST_LOG`, and what is wrong with it. A name on its own turns on all of that target, and
    /// targets that it does not name are at `warn`. `None` if nothing in it can be used.
    pub(super) fn from_variable(text: &str) -> (Option<Self>, Vec<String>) {
        let (mut filter, mut is_usable) = (Self::new(LevelFilter::WARN), false);
        let mut problems = Vec::new();
        for directive in directives(text) {
            match filter.add(directive) {
                Ok(()) => is_usable = true,
                Err(_) if is_target(directive) => {
                    filter.set(directive, LevelFilter::TRACE);
                    is_usable = true;
                    problems.extend(nearest(&directive.to_lowercase(), LEVELS).map(|level| {
                        format!("taking {directive:?} for a target; did you mean `{level}`?")
                    }));
                }
                Err(why) => problems.push(format!("ignoring {directive:?}: {why}")),
            }
        }
        (is_usable.then_some(filter), problems)
    }

    fn add(&mut self, directive: &str) -> Result<(), String> {
        match directive.split_once('=').map(|(target, level)| (target.trim(), level.trim())) {
            _ if directive.contains('[') => {
                return Err("filters on spans and fields are not supported".into());
            }
            None => self.default = level(directive)?,
            Some((target, name)) if is_target(target) => self.set(target, level(name)?),
            Some(_) => return Err("expected a target and a level, such as `sqlx=warn`".into()),
        }
        Ok(())
    }

    fn set(&mut self, target: &str, level: LevelFilter) {
        self.targets.push((target.trim_end_matches([':', '.']).replace('-', "_"), level));
    }

    /// The longest target that matches decides, and of two equal ones the later.
    fn allows(&self, metadata: &Metadata<'_>) -> bool {
        let matching = self.targets.iter().filter(|(name, _)| covers(name, metadata.target()));
        let level = matching.max_by_key(|(name, _)| name.len()).map(|(_, level)| *level);
        *metadata.level() <= level.unwrap_or(self.default) || is_subsystem_span(metadata)
    }

    fn most_verbose(&self) -> LevelFilter {
        self.targets.iter().map(|(_, level)| *level).fold(self.default, Ord::max)
    }
}

/// Whether `target` is `name`, or a module inside it.
fn covers(name: &str, target: &str) -> bool {
    let mut target = target.bytes().map(|byte| if byte == b'-' { b'_' } else { byte });
    name.bytes().all(|byte| target.next() == Some(byte))
        && matches!(target.next(), None | Some(b':' | b'.'))
}

/// For the whole subscriber, when the log is its only layer.
impl<S: Subscriber> Layer<S> for Filter {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.allows(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.allows(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_verbose())
    }
}

/// For the log alone, beside other layers.
impl<S> layer::Filter<S> for Filter {
    /// Never `always`: tracing-subscriber would then skip `enabled`, and judge the line by the
    /// answer that an earlier `enabled!` has left behind.
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.allows(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    /// The log takes every span that another layer has asked for. In a task that inherits a span
    /// which it had refused, it would find no parents, and so no subsystem.
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        metadata.is_span() || self.allows(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_verbose())
    }
}

fn directives(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|directive| !directive.is_empty())
}

fn is_target(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-:.".contains(c))
}

fn level(name: &str) -> Result<LevelFilter, String> {
    let name = name.to_lowercase();
    if name == "warning" {
        return Ok(LevelFilter::WARN);
    }
    name.parse().ok().filter(|_| !name.is_empty()).ok_or_else(|| {
        let longer_form = LEVELS.into_iter().find(|level| name.starts_with(level));
        match longer_form.or_else(|| nearest(&name, LEVELS)) {
            Some(level) => format!("unknown level; did you mean `{level}`?"),
            None => format!("unknown level; expected one of `{}`", LEVELS.join("`, `")),
        }
    })
}
