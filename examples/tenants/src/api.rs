//! The routes.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::get};
use serde_json::{Value, json};

use crate::store::{Note, Store};
use crate::tenant::{Directory, Tenant};

#[kernel::contribute]
fn routes(directory: Arc<Directory>) -> Router {
    Router::new()
        .route("/tenants/{name}/notes", get(list).post(add))
        .layer(DefaultBodyLimit::max(64 * 1024))
        .with_state(directory)
}

async fn add(
    State(directory): State<Arc<Directory>>,
    Caller(tenant): Caller,
    text: String,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let id = directory.write(&tenant, &text).await.map_err(|error| failed(&tenant, error))?;
    Ok((StatusCode::CREATED, Json(json!({ "id": id }))))
}

#[derive(serde::Deserialize)]
struct Page {
    #[serde(default)]
    after: i64,
}

async fn list(
    State(directory): State<Arc<Directory>>,
    Caller(tenant): Caller,
    Query(page): Query<Page>,
) -> Result<Json<Vec<Note>>, Refusal> {
    let lease = directory.open(&tenant).await.map_err(|error| failed(&tenant, error))?;
    let notes = lease.get::<Store>().notes_after(page.after).await;
    notes.map(Json).map_err(|error| failed(&tenant, error.into()))
}

/// The tenant in the path, whose token the request has.
struct Caller(Tenant);

impl FromRequestParts<Arc<Directory>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        directory: &Arc<Directory>,
    ) -> Result<Self, Refusal> {
        let tenant = Path::<Tenant>::from_request_parts(parts, directory).await;
        let credentials = parts.headers.get(header::AUTHORIZATION);
        match (tenant, credentials.and_then(|value| value.to_str().ok()?.split_once(' '))) {
            (Ok(Path(tenant)), Some((scheme, token)))
                if scheme.eq_ignore_ascii_case("bearer") && directory.admits(&tenant, token) =>
            {
                Ok(Self(tenant))
            }
            _ => Err(Refusal::Unauthorized),
        }
    }
}

enum Refusal {
    /// Also for an unknown tenant, so that the answer does not tell which exist.
    Unauthorized,
    Unavailable,
}

/// The cause can name a path, so it goes to the log and not to the client.
fn failed(tenant: &Tenant, error: kernel::Error) -> Refusal {
    tracing::warn!(%tenant, %error, "a request failed");
    Refusal::Unavailable
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Unauthorized => {
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")]).into_response()
            }
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}
