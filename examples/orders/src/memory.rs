//! A byte budget for request bodies in flight, so that a burst is refused and not swapped.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kernel::prelude::*;
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::problem::Problem;

/// In the long form, since a constructor here would put off the `initialize` of `Transport`.
#[subsystem(phase = Foundation, depends_on = [Config])]
#[derive(Providers)]
pub struct Memory {
    #[provide]
    budget: Budget,
}

impl Lifecycle for Memory {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let config = &cx.of::<Config>().memory;
        let budget = Budget {
            bytes: Arc::new(Semaphore::new(config.budget_bytes.get().try_into()?)),
            max_body: config.max_body_bytes.get(),
            timeout: config.body_timeout,
        };
        Ok(Self { budget })
    }
}

#[derive(Clone)]
pub struct Budget {
    bytes: Arc<Semaphore>,
    max_body: u32,
    timeout: Duration,
}

/// Middleware that reads a body into reserved memory, and holds that until the handler is done.
pub async fn admit(
    State(Budget { bytes, max_body, timeout }): State<Budget>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {max_body} bytes"))
    };
    let (head, body) = request.into_parts();
    // A body of unknown length may turn out to be the largest allowed.
    let size = body.size_hint().exact().unwrap_or(max_body.into());
    let size = u32::try_from(size).ok().filter(|size| *size <= max_body).ok_or_else(too_large)?;
    let _reserved = bytes.try_acquire_many(size).map_err(|_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many requests in flight; try again")
    })?;

    let body = match tokio::time::timeout(timeout, Limited::new(body, size as usize).collect())
        .await
    {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(error)) => return Err(Problem::bad_request(format!("unreadable body: {error}"))),
        Err(_) => {
            return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"));
        }
    };
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}
