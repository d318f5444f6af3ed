//! WebSockets as tasks of the subsystem that serves them.

use std::sync::Arc;

use axum::extract::ws::{OnFailedUpgrade, WebSocket, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use kernel_scope::internal::problem;
use tokio::sync::oneshot;

use super::activity::StreamLink;
use super::tasks::Tasks;
use super::web::Sessions;
use crate::Context;
use crate::scope::Stopping;

const TASK: &str = "websocket";

/// Accepts a WebSocket and runs `session` as a task of the serving subsystem, with the handler's
/// contexts. Use it in place of `upgrade.on_upgrade(..)`, whose task has no owner.
///
/// `session` should end when [`Stopping`] fires. [`serve`](super::serve) waits for it like for a
/// request, and [`Web`](super::Web) like for a stream. Its error or panic is logged and is not the
/// subsystem's.
///
/// Under any other server no subsystem could own the session, so this logs an error and answers
/// 500. Needs the `websocket` feature.
///
/// ```
/// use axum::extract::ws::{Message, WebSocketUpgrade};
///
/// async fn greet(upgrade: WebSocketUpgrade) -> axum::response::Response {
///     kernel::http::websocket(upgrade, async |mut socket, stopping| {
///         socket.send("hello".into()).await?;
///         stopping.requested().await;
///         Ok(socket.send(Message::Close(None)).await?)
///     })
/// }
/// ```
#[must_use = "the upgrade happens only if this response is returned"]
#[track_caller]
pub fn websocket<Fut>(
    upgrade: WebSocketUpgrade<impl OnFailedUpgrade>,
    session: impl FnOnce(WebSocket, Stopping) -> Fut + Send + 'static,
) -> Response
where
    Fut: Future<Output = crate::Result<()>> + Send + 'static,
{
    let (hand_over, upgraded) = oneshot::channel();
    let run = async move |stopping| {
        if let Ok(socket) = upgraded.await
            && let Err(error) = session(socket, stopping).await
        {
            problem!(WARN, error = format!("{error:#}"), "a WebSocket session failed");
        }
    };
    let link = Arc::<StreamLink>::default();
    // Spawned before the response leaves, so the drain cannot end between request and session.
    if let Ok(sessions) = Sessions::try_current() {
        sessions.spawn(TASK, link.clone(), run);
    } else if let Ok(tasks) = Tasks::try_current()
        && let Some(stopping) = tasks.host.stopping()
    {
        let (link, session) = (link.clone(), run(stopping.clone()));
        tasks.spawn(TASK, None, async move {
            session.await;
            drop(link);
        });
    } else {
        problem!(ERROR, "`kernel::http::websocket` was called outside `kernel::http::serve`");
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    // axum's own task only passes the socket on, and ends with the connection if there is none.
    let mut response = upgrade.on_upgrade(async move |socket| drop(hand_over.send(socket)));
    response.extensions_mut().insert(link);
    response
}
