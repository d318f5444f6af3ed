//! Why a context could not be read.

use std::any::type_name;

/// A context was read where it is not bound.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("context `{type_name}` is not available: {}", reason.explain())]
pub struct ContextError {
    type_name: &'static str,
    reason: Reason,
}

impl ContextError {
    pub(super) fn new<T>(reason: Reason) -> Self {
        Self { type_name: type_name::<T>(), reason }
    }

    /// The path of the type that was asked for.
    pub fn type_name(&self) -> &'static str {
        self.type_name
    }

    /// Why it is not bound.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    #[cold]
    #[track_caller]
    pub(super) fn raise(self) -> ! {
        panic!("{self}")
    }
}

/// Why a context is not bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// No kernel is above this code, and nothing bound the type.
    OutsideKernel,
    /// It belongs to a subsystem that the reading one neither depends on nor wants.
    Undeclared,
    /// Nothing in the kernel's plan provides the type, and nothing bound it.
    NotSelected,
    /// Its subsystem's constructor or `initialize` has not returned yet.
    NotInitialized,
    /// The reading subsystem only wants its subsystem, and is still in `initialize`.
    NotStarted,
    /// Its subsystem failed, or was removed with one that did.
    Failed,
    /// Its subsystem has stopped, for good or for a restart.
    Stopped,
    /// Its subsystem disabled itself, or was removed with one that did.
    Disabled,
}

impl Reason {
    fn explain(self) -> &'static str {
        match self {
            Self::OutsideKernel => {
                "this code runs outside a kernel and nothing bound it; `tokio::spawn` and threads \
                 inherit no context, so fork in a scope or carry `Bindings::capture()` there; \
                 after `boot`, use `App::enter`"
            }
            Self::Undeclared => {
                "it is undeclared; add its subsystem to the reader's `depends_on` or `wants`"
            }
            Self::NotSelected => {
                "it is not selected in this kernel's plan, and nothing bound it with `bind`"
            }
            Self::NotInitialized => "its subsystem is not yet initialized",
            Self::NotStarted => {
                "its subsystem has not started; what a subsystem `wants` is visible from `start` on"
            }
            Self::Failed => {
                "its subsystem failed, or one that it depends on did; read an optional \
                 subsystem's context with `try_current`"
            }
            Self::Stopped => "its subsystem has stopped",
            Self::Disabled => "its subsystem is disabled, or one that it depends on is",
        }
    }
}
