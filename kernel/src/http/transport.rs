//! A connection's `Io`, where other tasks can look at its send queue while hyper or a session uses it.
//!
//! A copy of the descriptor's number would not do, since an `Io` may close its socket at any time.

use std::any::Any;
use std::pin::Pin;
use std::sync::Mutex;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::send_queue::{self, Queued};
use super::{Listener, lock};

/// The type is erased so that hyper is compiled once for all listeners.
pub(super) trait Io: AsyncRead + AsyncWrite + Any + Unpin + Send {}

impl<I: AsyncRead + AsyncWrite + Any + Unpin + Send> Io for I {}

/// It is open for as long as the connection's `Socket` lives.
#[derive(Default)]
pub(super) struct Transport(Mutex<Option<Open>>);

struct Open {
    io: Box<dyn Io>,
    tcp: fn(&dyn Any) -> Option<&TcpStream>,
}

impl Transport {
    pub(super) fn open<L: Listener>(&self, io: L::Io) {
        let tcp: fn(&dyn Any) -> Option<&TcpStream> = |io| L::tcp_stream(io.downcast_ref()?);
        *lock(&self.0) = Some(Open { io: Box::new(io), tcp });
    }

    pub(super) fn close(&self) {
        let _dropped_outside_the_lock = lock(&self.0).take();
    }

    pub(super) fn with_io<R>(&self, run: impl FnOnce(Pin<&mut dyn Io>) -> R) -> R {
        run(Pin::new(&mut *lock(&self.0).as_mut().expect("only a live `Socket` calls this").io))
    }

    pub(super) fn with_tcp<R>(&self, run: impl FnOnce(&TcpStream) -> R) -> Option<R> {
        lock(&self.0).as_ref().and_then(|open| (open.tcp)(&*open.io)).map(run)
    }

    pub(super) fn queued(&self) -> Queued {
        self.with_tcp(send_queue::read).unwrap_or_default()
    }
}
