//! What all routes have in common: who may call them, and how they fail.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowOrigin, Any, CorsLayer};

#[derive(Clone, serde::Deserialize)]
pub struct ApiSettings {
    token: String,
    origin: String,
}

pub fn cors(settings: &ApiSettings) -> anyhow::Result<CorsLayer> {
    let origin = AllowOrigin::list([settings.origin.parse()?]);
    let headers = [header::AUTHORIZATION, header::CONTENT_TYPE];
    Ok(CorsLayer::new().allow_origin(origin).allow_methods(Any).allow_headers(headers))
}

pub async fn require_token(
    State(settings): State<ApiSettings>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let header = request.headers().get(header::AUTHORIZATION);
    match header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")) {
        Some(token) if token.ct_eq(settings.token.as_bytes()).into() => Ok(next.run(request).await),
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}

/// A failed query. The log gets the cause, and the client a 500.
pub(crate) struct QueryFailed(sqlx::Error);

impl From<sqlx::Error> for QueryFailed {
    fn from(error: sqlx::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for QueryFailed {
    fn into_response(self) -> Response {
        tracing::error!(error = %self.0, "a query failed");
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
