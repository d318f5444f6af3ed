//! The little of gRPC that a server needs in order to answer in a service's place.

use axum::Router;
use axum::body::Body;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const MEDIA_TYPE: &str = "application/grpc";

const UNIMPLEMENTED: &str = "12";
const UNAVAILABLE: &str = "14";

/// What follows `application/grpc` in the content type: nothing, `+proto` or `-web`, say.
fn variant(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get(CONTENT_TYPE)?.as_bytes().strip_prefix(MEDIA_TYPE.as_bytes())
}

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    variant(headers).is_some()
}

/// gRPC-Web has its status in the body instead.
pub(super) fn ends_with_trailers(headers: &HeaderMap) -> bool {
    variant(headers).is_some_and(|variant| !variant.starts_with(b"-"))
}

pub(super) fn says_unimplemented(headers: &HeaderMap) -> bool {
    headers.get(STATUS).is_some_and(|status| status == UNIMPLEMENTED)
}

/// The status that tells a client to try again.
pub(super) fn unavailable_status() -> HeaderMap {
    HeaderMap::from_iter([
        (STATUS, HeaderValue::from_static(UNAVAILABLE)),
        (MESSAGE, HeaderValue::from_static("the service is stopping or restarting")),
    ])
}

pub(super) fn unavailable() -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.headers_mut() = unavailable_status();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
}

pub(super) fn unimplemented() -> Response<Body> {
    let mut response = Response::new(Body::empty());
    response.headers_mut().insert(STATUS, HeaderValue::from_static(UNIMPLEMENTED));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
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
