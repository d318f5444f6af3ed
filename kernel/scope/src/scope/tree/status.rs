//! Why a scope ended early, and the log of what could not be returned.

use std::any::Any;
use std::fmt::Debug;
use std::mem;

use super::label::Label;
use super::panic::panic_message;
use super::panic::{Formatted, ignore_panic};
use crate::internal::problem;

/// A scope ended without its body or a child having failed. Found in an [`anyhow::Error`] with
/// `downcast_ref`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Interrupted {
    /// The scope's deadline passed.
    #[error("the scope timed out")]
    Timeout,
    /// The scope is still being polled although the code that opened it was cancelled or has ended.
    #[error("the scope was cancelled together with its owner")]
    Cancelled,
    /// The runtime dropped the scope's children.
    #[error("the runtime shut down beneath the scope")]
    RuntimeShutDown,
}

/// An error of the scope's own type, which the tree does not know.
pub(in crate::scope) trait AnyError: Any + Debug + Send {}

impl<E: Any + Debug + Send> AnyError for E {}

pub(in crate::scope) enum ScopeFailure {
    Interrupted(Interrupted),
    Error(Box<dyn AnyError>),
    Panic(Box<dyn Any + Send>),
}

/// The payload that unwinds cancelled code which can be neither dropped nor given an error.
/// It is no failure of its own, and does not outrank the one that caused the cancellation.
pub(in crate::scope) struct CancelledUnwind;

impl ScopeFailure {
    pub(in crate::scope) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        if payload.is::<CancelledUnwind>() {
            return Self::Interrupted(Interrupted::Cancelled);
        }
        Self::Panic(payload)
    }

    /// Never panics, whatever the failure's `Debug` and `Drop` do.
    pub(in crate::scope) fn log(self, scope: &Label) {
        let (name, location) = (scope.name.text(), scope.location);
        ignore_panic(|| match &self {
            Self::Interrupted(_) => {}
            Self::Error(error) => {
                let error = Formatted(|f| write!(f, "{error:?}"));
                problem!(target: "kernel::scope", WARN, scope = name, location = display(&location), error = display(&error), "an error was not returned");
            }
            Self::Panic(payload) => {
                let panic = panic_message(&**payload);
                problem!(target: "kernel::scope", ERROR, scope = name, location = display(&location), panic = panic, "a panic was not resumed");
            }
        });
        ignore_panic(|| drop(self));
    }
}

/// Whether a scope has ended early, and why.
#[derive(Default)]
pub(in crate::scope) enum Status {
    #[default]
    Pending,
    /// A policy has cancelled the scope.
    CancelledByPolicy,
    Failed(ScopeFailure),
    /// The scope has returned or was dropped.
    Taken,
}

impl Status {
    /// Keeps the first failure, except that a panic outranks the others. Returns the loser.
    pub(in crate::scope) fn offer(&mut self, failure: ScopeFailure) -> Option<ScopeFailure> {
        let wins = match (&*self, &failure) {
            (Self::Taken | Self::Failed(ScopeFailure::Panic(_)), _) => false,
            (Self::Pending, _)
            | (_, ScopeFailure::Panic(_))
            | (Self::CancelledByPolicy, ScopeFailure::Error(_)) => true,
            _ => false,
        };
        if !wins {
            return Some(failure);
        }
        match mem::replace(self, Self::Failed(failure)) {
            Self::Failed(previous) => Some(previous),
            _ => None,
        }
    }

    pub(in crate::scope) fn cancel_by_policy(&mut self) {
        if matches!(self, Self::Pending) {
            *self = Self::CancelledByPolicy;
        }
    }
}

/// A child's error that a policy holds. It is logged unless the policy returns it.
#[derive(Debug)]
pub(in crate::scope) struct PendingError(Option<crate::Error>);

impl PendingError {
    pub(in crate::scope) fn new(error: crate::Error) -> Self {
        Self(Some(error))
    }

    pub(in crate::scope) fn claim(mut self) -> crate::Error {
        self.0.take().expect("an error is held until it is claimed")
    }
}

impl Drop for PendingError {
    fn drop(&mut self) {
        let Some(error) = self.0.take() else { return };
        ignore_panic(|| {
            let error = Formatted(|f| write!(f, "{error:#}")).to_string();
            problem!(target: "kernel::scope", WARN, error = error, "an error was not returned");
        });
        ignore_panic(|| drop(error));
    }
}
