//! Signal handlers that are removed again when `main` returns.
//!
//! tokio's cannot be: it installs each once for the life of the process. With it left in place a
//! later signal is swallowed, and with it removed a later tokio listener hears nothing.

use std::ffi::{c_int, c_void};
use std::io::{self, Read as _, Write as _};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::{mem, ptr};

use tokio::sync::broadcast;

use crate::boot::lock;

const SIGNALS: [c_int; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

/// The handler writes each signal's number to the first. Never closed, since it may be running.
static PIPE: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();
/// Several `main`s may run at once, as in tests. The one that reads a signal tells them all.
static RECEIVED: LazyLock<broadcast::Sender<u8>> = LazyLock::new(|| broadcast::Sender::new(64));
static INSTALLED: Mutex<Installed> =
    Mutex::new(Installed { listeners: 0, earlier: [const { None }; 4] });
/// For each signal, the handler that ours replaced, and whether it takes three arguments.
static CHAINED: [(AtomicUsize, AtomicBool); 4] =
    [const { (AtomicUsize::new(libc::SIG_DFL), AtomicBool::new(false)) }; 4];

struct Installed {
    listeners: usize,
    /// For each signal, what to put back. `None` while our handler is not installed.
    earlier: [Option<Action>; 4],
}

/// Hears the four signals. Dropping the last listener gives them their earlier actions back.
pub(super) struct Listener {
    pipe: tokio::net::UnixStream,
    received: broadcast::Receiver<u8>,
}

impl Listener {
    /// Call it inside the runtime that will wait for the signals.
    pub(super) fn new() -> io::Result<Self> {
        let mut installed = lock(&INSTALLED);
        let (_, reader) = match PIPE.get() {
            Some(pipe) => pipe,
            None => {
                let (writer, reader) = UnixStream::pair()?;
                writer.set_nonblocking(true)?;
                reader.set_nonblocking(true)?;
                PIPE.get_or_init(|| (writer, reader))
            }
        };
        if installed.listeners == 0 {
            // What is still there was meant for an earlier `main`.
            while matches!((&*reader).read(&mut [0; 64]), Ok(1..)) {}
        }
        let pipe = tokio::net::UnixStream::from_std(reader.try_clone()?)?;
        let listener = Self { pipe, received: RECEIVED.subscribe() };
        installed.listeners += 1;
        for (index, earlier) in installed.earlier.iter_mut().enumerate() {
            earlier.get_or_insert_with(|| install(index));
        }
        Ok(listener)
    }

    pub(super) async fn next(&mut self) -> c_int {
        loop {
            tokio::select! {
                biased;
                received = self.received.recv() => {
                    if let Ok(signal) = received {
                        return signal.into();
                    }
                }
                _ = self.pipe.readable() => {
                    let mut signal = [0];
                    if let Ok(1) = self.pipe.try_read(&mut signal) {
                        let _ = RECEIVED.send(signal[0]);
                    }
                }
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut installed = lock(&INSTALLED);
        installed.listeners -= 1;
        if installed.listeners > 0 {
            return;
        }
        for (signal, earlier) in SIGNALS.into_iter().zip(&mut installed.earlier) {
            // A handler that was installed over ours, such as tokio's, stays and goes on calling it.
            let is_ours = Action::of(signal).0.sa_sigaction == handler_address();
            if let Some(earlier) = earlier.take_if(|_| is_ours) {
                earlier.install(signal);
            }
        }
    }
}

/// Returns the action that it replaced.
fn install(index: usize) -> Action {
    let earlier = Action::of(SIGNALS[index]);
    CHAINED[index].0.store(earlier.0.sa_sigaction, SeqCst);
    CHAINED[index].1.store(earlier.0.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
    let mut ours = Action(earlier.0);
    ours.0.sa_sigaction = handler_address();
    ours.0.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
    ours.install(SIGNALS[index]);
    earlier
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn handler_address() -> libc::sighandler_t {
    handler as Handler as libc::sighandler_t
}

/// It only loads atomics and sends a byte, which a signal handler may do. The send fails, and so
/// changes `errno`, only with hundreds of signals unread.
// Never inlined, so that it has one address.
#[inline(never)]
extern "C" fn handler(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if let Some((writer, _)) = PIPE.get() {
        let _ = (&*writer).write(&[signal as u8]);
    }
    let Some(index) = SIGNALS.iter().position(|&known| known == signal) else { return };
    let (address, takes_info) = (CHAINED[index].0.load(SeqCst), CHAINED[index].1.load(SeqCst));
    if address == libc::SIG_DFL || address == libc::SIG_IGN {
        return;
    }
    // SAFETY: `address` was this signal's handler, and its flags told which signature it has.
    unsafe {
        if takes_info {
            mem::transmute::<usize, Handler>(address)(signal, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(address)(signal);
        }
    }
}

/// Gives `signal` its default action and raises it. Only process 1 survives that.
pub(super) fn raise_unhandled(signal: c_int) {
    // SAFETY: neither call touches memory, and the default action is always sound.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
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

    /// `main`, tokio and signal-hook call the handler that they replaced, which must then do nothing.
    // Never inlined, so that it has one address.
    #[inline(never)]
    extern "C" fn exit_unless_replaced(signal: c_int) {
        if Action::of(signal).0.sa_sigaction == handler() {
            // SAFETY: `_exit`, like `sigaction`, may be called in a signal handler.
            unsafe { libc::_exit(128 + signal) }
        }
    }
}
