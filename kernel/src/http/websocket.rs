//! WebSockets as tasks of the subsystem that serves them.

use axum::extract::ws::{OnFailedUpgrade, WebSocket, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::sync::oneshot;

use super::tasks::Tasks;
use crate::Context;
use crate::scope::Stopping;

/// Accepts a WebSocket and runs `session` as a task of the serving subsystem, with the handler's
/// contexts. Use it in place of `upgrade.on_upgrade(..)`, whose task has no owner.
///
/// `session` should end when [`Stopping`] fires; the drain waits for it like for a request. Its
/// error or panic is logged and is not the subsystem's.
///
/// Outside [`serve`](super::serve) no subsystem could own the session, so this logs an error and
/// answers 500.
#[must_use = "the upgrade happens only if this response is returned"]
#[track_caller]
pub fn websocket<Fut>(
    upgrade: WebSocketUpgrade<impl OnFailedUpgrade>,
    session: impl FnOnce(WebSocket, Stopping) -> Fut + Send + 'static,
) -> Response
where
    Fut: Future<Output = crate::Result<()>> + Send + 'static,
{
    let serving = Tasks::try_current().ok().and_then(|tasks| Some((tasks.host.stopping()?, tasks)));
    let Some((stopping, tasks)) = serving else {
        tracing::error!("`kernel::http::websocket` was called outside `kernel::http::serve`");
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let (hand_over, upgraded) = oneshot::channel();
    // Spawned before the response leaves, so the drain cannot end between request and session.
    tasks.spawn("websocket", None, async move {
        if let Ok(socket) = upgraded.await
            && let Err(error) = session(socket, stopping).await
        {
            tracing::warn!(error = format!("{error:#}"), "a WebSocket session failed");
        }
    });
    // axum's own task only passes the socket on, and ends with the connection if there is none.
    upgrade.on_upgrade(async move |socket| drop(hand_over.send(socket)))
}
