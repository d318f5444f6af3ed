//! Reads a filter such as `info,sqlx=warn`.
//!
//! It is not tracing-subscriber's `EnvFilter`, which compiles a regex engine into every service
//! and takes a misspelled level for the name of a crate.

use kernel_core::nearest;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];

/// `[log] level`. Targets that it does not name are at `info`, unless it gives another level.
pub(super) fn from_config(text: &str) -> Result<Targets, String> {
    directives(text).try_fold(Targets::new().with_default(LevelFilter::INFO), add)
}

/// `RUST_LOG`, and what was ignored in it. As in `env_logger`, a name on its own turns on all of
/// that target, and only what is named is logged. `None` if nothing in it can be used.
pub(super) fn from_variable(text: &str) -> (Option<Targets>, Vec<String>) {
    let (mut filter, mut ignored) = (None::<Targets>, Vec::new());
    for directive in directives(text) {
        let earlier = filter.clone().unwrap_or_default();
        let added = match is_target(directive) && level(directive).is_err() {
            true => Ok(earlier.with_target(directive, LevelFilter::TRACE)),
            false => add(earlier, directive),
        };
        match added {
            Ok(added) => filter = Some(added),
            Err(why) => ignored.push(format!("ignoring {directive:?}: {why}")),
        }
    }
    (filter, ignored)
}

fn directives(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|directive| !directive.is_empty())
}

fn add(filter: Targets, directive: &str) -> Result<Targets, String> {
    match directive.split_once('=').map(|(target, level)| (target.trim(), level.trim())) {
        _ if directive.contains('[') => Err("filters on spans and fields are not supported".into()),
        None => Ok(filter.with_default(level(directive)?)),
        Some((target, name)) if is_target(target) => Ok(filter.with_target(target, level(name)?)),
        Some(_) => Err("expected a target and a level, such as `sqlx=warn`".into()),
    }
}

fn is_target(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-:.".contains(c))
}

fn level(name: &str) -> Result<LevelFilter, String> {
    name.parse().ok().filter(|_| !name.is_empty()).ok_or_else(|| {
        let name = name.to_lowercase();
        let longer_form = LEVELS.into_iter().find(|level| name.starts_with(level));
        match longer_form.or_else(|| nearest(&name, LEVELS)) {
            Some(level) => format!("unknown level; did you mean `{level}`?"),
            None => format!("unknown level; expected one of `{}`", LEVELS.join("`, `")),
        }
    })
}
