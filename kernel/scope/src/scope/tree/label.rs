//! What the tree remembers about each member.

use std::any::type_name;
use std::borrow::Cow;
use std::panic::Location;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Debug)]
pub(in crate::scope) struct Label {
    pub(in crate::scope) name: Name,
    pub(in crate::scope) location: &'static Location<'static>,
    pub(in crate::scope) started: Timestamp,
}

impl Label {
    #[inline]
    pub(in crate::scope) fn new(name: Name, location: &'static Location<'static>) -> Self {
        Self { name, location, started: Timestamp::now() }
    }
}

/// A reading of tokio's clock in half the room of an `Instant`: nanoseconds from the first reading,
/// which a paused clock may precede.
#[derive(Clone, Copy, Debug)]
pub(in crate::scope) struct Timestamp(i64);

impl Timestamp {
    pub(in crate::scope) fn now() -> Self {
        Instant::now().into()
    }

    pub(in crate::scope) fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().0.saturating_sub(self.0).try_into().unwrap_or(0))
    }
}

impl From<Instant> for Timestamp {
    fn from(instant: Instant) -> Self {
        static FIRST: OnceLock<std::time::Instant> = OnceLock::new();
        let first = Instant::from_std(*FIRST.get_or_init(std::time::Instant::now));
        let nanos = |duration: Duration| duration.as_nanos().try_into().unwrap_or(i64::MAX);
        Self(instant.checked_duration_since(first).map_or_else(|| -nanos(first - instant), nanos))
    }
}

/// Two words, and cheap to clone.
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

    #[inline]
    pub(super) fn ptr_eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Static(name), Self::Static(other)) => std::ptr::eq(*name, *other),
            (Self::Shared(name), Self::Shared(other)) => Arc::ptr_eq(name, other),
            _ => false,
        }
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
