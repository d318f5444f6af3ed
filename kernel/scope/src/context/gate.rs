//! Whether a context is still handed out.

use std::sync::atomic::{AtomicU8, Ordering};

use super::error::Reason;

/// Why a slot is no longer handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    Failed = 1,
    Stopped,
    Disabled,
}

/// Open, or closed for a reason. It guards no data, so relaxed ordering is enough.
pub(super) struct Gate(AtomicU8);

impl Gate {
    const OPEN: u8 = 0;

    pub(super) const fn open() -> Self {
        Self(AtomicU8::new(Self::OPEN))
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0.load(Ordering::Relaxed) == Self::OPEN
    }

    pub(super) fn close(&self, why: Closed) {
        // The first reason stands: a failed subsystem is torn down too, and remains "failed".
        let _ =
            self.0.compare_exchange(Self::OPEN, why as u8, Ordering::Relaxed, Ordering::Relaxed);
    }

    pub(super) fn reopen(&self) {
        self.0.store(Self::OPEN, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Result<(), Reason> {
        match self.0.load(Ordering::Relaxed) {
            Self::OPEN => Ok(()),
            why if why == Closed::Failed as u8 => Err(Reason::Failed),
            why if why == Closed::Stopped as u8 => Err(Reason::Stopped),
            _ => Err(Reason::Disabled),
        }
    }
}
