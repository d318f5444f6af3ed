//! One TLS connection, before and after its handshake.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, iter};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::{Accept, server};

/// The certificate that a client showed, and that `client_ca` vouches for. Needs the `tls` feature.
///
/// With `client_ca` set, it is in the extensions of every request. Parse it with a crate such as
/// x509-parser.
///
/// ```
/// use axum::Extension;
/// use kernel::http::ClientCertificate;
///
/// async fn size(Extension(certificate): Extension<ClientCertificate>) -> String {
///     format!("your certificate has {} bytes", certificate.der().len())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCertificate(Arc<[Vec<u8>]>);

impl ClientCertificate {
    /// The client's own certificate, in DER.
    pub fn der(&self) -> &[u8] {
        &self.0[0]
    }

    /// The other certificates that the client sent, in DER. It may have added any that it likes.
    pub fn intermediates(&self) -> impl Iterator<Item = &[u8]> {
        self.0[1..].iter().map(Vec::as_slice)
    }
}

/// A connection from a [`TlsListener`](super::TlsListener). Needs the `tls` feature.
pub struct TlsStream<I>(State<I>);

enum State<I> {
    Handshaking(Box<Accept<I>>),
    Open(Box<server::TlsStream<I>>),
    Failed,
}

impl<I: AsyncRead + AsyncWrite + Unpin> TlsStream<I> {
    pub(super) fn new(accept: Accept<I>) -> Self {
        Self(State::Handshaking(Box::new(accept)))
    }

    pub(super) fn inner(&self) -> Option<&I> {
        match &self.0 {
            State::Handshaking(accept) => accept.get_ref(),
            State::Open(stream) => Some(stream.get_ref().0),
            State::Failed => None,
        }
    }

    pub(super) fn inner_mut(&mut self) -> Option<&mut I> {
        match &mut self.0 {
            State::Handshaking(accept) => accept.get_mut(),
            State::Open(stream) => Some(stream.get_mut().0),
            State::Failed => None,
        }
    }

    pub(super) async fn handshake(&mut self) -> io::Result<Option<ClientCertificate>> {
        poll_fn(|cx| {
            let stream = ready!(self.poll_open(cx))?;
            let chain = stream.get_ref().1.peer_certificates().and_then(<[_]>::split_first);
            Poll::Ready(Ok(chain.map(|(own, others)| {
                ClientCertificate(iter::once(own).chain(others).map(|der| der.to_vec()).collect())
            })))
        })
        .await
    }

    /// Reads and writes go through this, for a listener that wraps ours and has no handshake.
    fn poll_open(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Pin<&mut server::TlsStream<I>>>> {
        if let State::Handshaking(accept) = &mut self.0 {
            let stream = ready!(Pin::new(accept).poll(cx));
            self.0 = State::Failed;
            self.0 = State::Open(Box::new(stream?));
        }
        Poll::Ready(match &mut self.0 {
            State::Open(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        })
    }
}

impl<I: AsyncRead + AsyncWrite + Unpin> AsyncRead for TlsStream<I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_read(cx, buf)
    }
}

impl<I: AsyncRead + AsyncWrite + Unpin> AsyncWrite for TlsStream<I> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_open(cx))?.poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_open(cx))?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_shutdown(cx)
    }
}

impl<I> fmt::Debug for TlsStream<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsStream").finish_non_exhaustive()
    }
}
