//! The kernel's own checks of a config, for what only the plan can tell.

use std::any::Any;

use kernel_core::nearest;

/// Runs after a config of its type has been read, at boot and at every reload.
pub struct Check(Box<Inspect>);

type Inspect = dyn Fn(&dyn Any) -> Vec<Objection> + Send + Sync;

impl Check {
    pub fn new<C: Any>(check: impl Fn(&C) -> Vec<Objection> + Send + Sync + 'static) -> Self {
        Self(Box::new(move |config| config.downcast_ref().map(&check).unwrap_or_default()))
    }

    pub(super) fn run(&self, config: &dyn Any) -> Vec<Objection> {
        (self.0)(config)
    }
}

/// What a [`Check`] has against one key. The message is shown as it is, so it must hold no value.
pub struct Objection {
    /// Relative to the config's section.
    pub(super) path: Vec<String>,
    pub(super) message: String,
    pub(super) severity: Severity,
}

/// A name that a later version added must not stop a rollback, any more than such a key.
pub(super) enum Severity {
    Wrong,
    Typo,
    Unknown,
}

impl Objection {
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        let path = path.iter().map(|&name| name.to_owned()).collect();
        Self { path, message: message.into(), severity: Severity::Wrong }
    }

    /// The last name of `path` should be one of `known`, each of which is a `what`.
    pub fn unknown<'a>(
        path: &[&str],
        what: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (message, severity) = match path.last().and_then(|name| nearest(name, known)) {
            Some(name) => (format!("unknown {what}; did you mean `{name}`?"), Severity::Typo),
            None => (format!("unknown {what}"), Severity::Unknown),
        };
        Self { severity, ..Self::new(path, message) }
    }
}
