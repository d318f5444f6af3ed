//! Knows tonic's routers, whose fallback must not act as a user's does.

use axum::Router;
use http::HeaderMap;

use crate::http::grpc::{STATUS, Status};

pub(super) fn says_unimplemented(headers: &HeaderMap) -> bool {
    headers.get(STATUS).is_some_and(|status| status == Status::Unimplemented.code())
}

/// Whether `router` has the shape that tonic gives it: only services, each at `/NAME/{*rest}`, and
/// a handler as its fallback.
///
/// `Debug` is the only list of routes that axum offers. Should its form change, the answer is `false`,
/// and two fallbacks then clash with a message that says what to do.
pub(super) fn is_tonic_router(router: &Router) -> bool {
    let text = format!("{router:?}");
    let Some((routes, fallback)) = text.split_once("fallback_router:") else { return false };
    let has_handler = |part: &str| part.contains("MethodRouter(");
    let mut paths = routes.split('"').skip(1).step_by(2);
    router.has_routes()
        && paths.all(|path| path.ends_with("/{*rest}") && path.matches('/').count() == 2)
        && !has_handler(routes)
        && has_handler(fallback)
}
