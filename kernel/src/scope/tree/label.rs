//! What the tree remembers about each member.

use std::any::type_name;
use std::borrow::Cow;
use std::panic::Location;
use std::sync::Arc;

use tokio::time::Instant;

#[derive(Clone, Debug)]
pub(in crate::scope) struct Label {
    pub(in crate::scope) name: Name,
    pub(in crate::scope) location: &'static Location<'static>,
    pub(in crate::scope) born: Instant,
}

impl Label {
    #[inline]
    pub(in crate::scope) fn new(name: Name, location: &'static Location<'static>) -> Self {
        Self { name, location, born: Instant::now() }
    }
}

/// Two words, since every parked child holds one.
#[derive(Clone, Debug)]
pub(in crate::scope) enum Name {
    Static(&'static str),
    Shared(Arc<String>),
}

impl Name {
    /// The type of an `async fn`'s future is named after the function.
    pub(in crate::scope) fn of<F>() -> Self {
        Self::Static(type_name::<F>())
    }

    pub(in crate::scope) fn text(&self) -> &str {
        match self {
            Self::Static(name) => name.trim_end_matches("::{{closure}}"),
            Self::Shared(name) => name,
        }
    }
}

impl From<Cow<'static, str>> for Name {
    fn from(name: Cow<'static, str>) -> Self {
        match name {
            Cow::Borrowed(name) => Self::Static(name),
            Cow::Owned(name) => Self::Shared(Arc::new(name)),
        }
    }
}

/// How a member takes part in its parent's cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::scope) enum Role {
    /// A task that is dropped.
    Task,
    /// A task that its owner signals first, and that is then dropped like any other.
    Signalled,
    /// A task that is signalled and ends itself. What it opened keeps working meanwhile.
    Graceful,
    /// A closure on the blocking pool, which is signalled and cannot be dropped.
    Blocking,
    /// A scope opened by the code that runs as the parent.
    Scope,
    /// A borrowed future that someone else polls and drops.
    Inline,
}
