//! Handlers that run to their end although their client has left.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;

use super::connection::Connection;

tokio::task_local! {
    /// Set around a handler whose client has left.
    static ABANDONED: ();
}

pub(super) type Abandoned = Pin<Box<dyn Future<Output = ()> + Send>>;

thread_local! {
    /// Carries a handler from hyper's drop to the end of the same poll. It has to stay in the task
    /// that began it, since the scopes that it has opened are cancelled when that task ends. A task
    /// is an HTTP/1 connection or an HTTP/2 stream, so it has one handler at a time.
    static JUST_DROPPED: Cell<Option<Abandoned>> = const { Cell::new(None) };
}

/// Each of a server's tasks calls this after it has polled or dropped hyper's future.
pub(super) fn take() -> Option<Abandoned> {
    JUST_DROPPED.try_with(Cell::take).ok().flatten()
}

/// Middleware that drops a handler when its client leaves, whatever the request's method.
///
/// Without it, the handler of a method that changes things, such as `POST`, runs to its end. Use
/// it for a search or a long poll that is sent with such a method. Layers outside it see the
/// status 499.
///
/// ```
/// use axum::{Router, middleware, routing::post};
///
/// let router: Router = Router::new()
///     .route("/search", post(async || "results"))
///     .layer(middleware::from_fn(kernel::http::cancel_on_disconnect));
/// ```
pub async fn cancel_on_disconnect(request: Request, next: Next) -> Response {
    let mut response = pin!(next.run(request));
    poll_fn(|cx| match ABANDONED.try_with(|()| ()) {
        Ok(()) => Poll::Ready(StatusCode::from_u16(499).expect("it is in range").into_response()),
        Err(_) => response.as_mut().poll(cx),
    })
    .await
}

/// A handler that its task goes on polling if hyper drops it before its end.
pub(super) struct RunToEnd<F: Future + Send + 'static> {
    handler: Option<Pin<Box<F>>>,
    connection: Arc<Connection>,
}

impl<F: Future + Send + 'static> RunToEnd<F> {
    pub(super) fn new(handler: F, connection: Arc<Connection>) -> Self {
        Self { handler: Some(Box::pin(handler)), connection }
    }
}

impl<F: Future + Send + 'static> Future for RunToEnd<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // It is taken out for the poll, so that one which panics is not resumed.
        let mut handler = self.handler.take().expect("it is not polled after its end");
        let poll = handler.as_mut().poll(cx);
        if poll.is_pending() {
            self.handler = Some(handler);
        }
        poll
    }
}

impl<F: Future + Send + 'static> Drop for RunToEnd<F> {
    fn drop(&mut self) {
        let Some(handler) = self.handler.take() else { return };
        let connection = self.connection.clone();
        // The connection holds the permit, so the handler still counts against the cap.
        let held = (connection.abandoned.clone(), connection.activity().busy(), connection);
        let rest: Abandoned = Box::pin(async move {
            let _held = held;
            ABANDONED.scope((), handler).await;
        });
        let _ = JUST_DROPPED.try_with(|slot| slot.set(Some(rest)));
    }
}
