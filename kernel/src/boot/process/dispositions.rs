//! What a signal does before `main` listens for it, and after.
//!
//! tokio installs its handler once and never removes it, so a signal that nothing waits for is
//! swallowed. This module puts the earlier action back, and tokio's again for a later `main`.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::{io, mem, ptr};

use crate::boot::lock;

static SIGNALS: Mutex<BTreeMap<c_int, Record>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Record {
    listeners: usize,
    /// The action that is not in force: the earlier one while there are listeners, else tokio's.
    set_aside: Option<Action>,
}

/// The signals that one `main` listens for. Dropping the last such gives them back.
#[derive(Default)]
pub(super) struct Installed(Vec<c_int>);

impl Installed {
    /// `listen` asks tokio for `signal`.
    pub(super) fn add<T>(
        &mut self,
        signal: c_int,
        listen: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut signals = lock(&SIGNALS);
        let record = signals.entry(signal).or_default();
        let earlier = Action::of(signal);
        let listener = listen()?;
        if record.listeners == 0
            && let Some(tokios) = record.set_aside.replace(earlier)
        {
            tokios.install(signal);
        }
        record.listeners += 1;
        self.0.push(signal);
        Ok(listener)
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        let mut signals = lock(&SIGNALS);
        for &signal in &self.0 {
            let record = signals.entry(signal).or_default();
            record.listeners -= 1;
            if record.listeners == 0
                && let Some(earlier) = record.set_aside.replace(Action::of(signal))
            {
                earlier.install(signal);
            }
        }
    }
}

/// An action that is sound to install: one that has been in force, or this module's own.
struct Action(libc::sigaction);

impl Action {
    fn of(signal: c_int) -> Self {
        // SAFETY: all zeroes is a valid `sigaction`, and with a null action the call only reads.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            Self(action)
        }
    }

    fn install(&self, signal: c_int) {
        // SAFETY: by the type's invariant. It fails only for a signal that cannot be caught.
        unsafe { libc::sigaction(signal, &self.0, ptr::null_mut()) };
    }
}

/// Linux discards a signal that process 1 has no handler for, so a container that is stopped while
/// it starts would run on. From before the program's first line, process 1 therefore exits on
/// SIGTERM and SIGINT as any other process would. No other process is touched.
#[cfg(target_os = "linux")]
mod first_process {
    use super::{Action, c_int};

    #[used]
    // SAFETY: `install` needs nothing of Rust's runtime, and cannot unwind.
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = install;

    extern "C" fn install() {
        if std::process::id() != 1 {
            return;
        }
        for signal in [libc::SIGTERM, libc::SIGINT] {
            let mut action = Action::of(signal);
            if action.0.sa_sigaction == libc::SIG_DFL {
                action.0.sa_sigaction = handler();
                action.install(signal);
            }
        }
    }

    fn handler() -> libc::sighandler_t {
        exit_unless_replaced as extern "C" fn(c_int) as libc::sighandler_t
    }

    /// tokio and signal-hook call the handler that they replaced, which must then do nothing.
    // Never inlined, so that it has one address.
    #[inline(never)]
    extern "C" fn exit_unless_replaced(signal: c_int) {
        if Action::of(signal).0.sa_sigaction == handler() {
            // SAFETY: `_exit`, like `sigaction`, may be called in a signal handler.
            unsafe { libc::_exit(128 + signal) }
        }
    }
}
