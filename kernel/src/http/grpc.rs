//! The little of gRPC that a server needs in order to answer in a service's place.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

pub(super) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const MEDIA_TYPE: &str = "application/grpc";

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

/// The call's `grpc-timeout`, which is up to eight digits and a unit. Like tonic's server, this
/// ignores any other form.
pub(super) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(TIMEOUT).filter(|_| ends_with_trailers(headers))?.to_str().ok()?;
    let (digits, unit) = text.split_at(text.len().checked_sub(1).filter(|&digits| digits <= 8)?);
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * digits.parse().ok()?)
}

#[derive(Clone, Copy)]
pub(super) enum Status {
    DeadlineExceeded,
    Unimplemented,
    /// Tells a client to try again.
    Unavailable,
}

impl Status {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::DeadlineExceeded => "4",
            Self::Unimplemented => "12",
            Self::Unavailable => "14",
        }
    }

    pub(super) fn trailers(self) -> HeaderMap {
        let message = match self {
            Self::DeadlineExceeded => "the call's deadline has passed",
            Self::Unimplemented => "no such service",
            Self::Unavailable => "the service is stopping or restarting",
        };
        HeaderMap::from_iter([
            (STATUS, HeaderValue::from_static(self.code())),
            (MESSAGE, HeaderValue::from_static(message)),
        ])
    }

    /// A whole answer, given an empty body.
    pub(super) fn response<B>(self, empty: B) -> Response<B> {
        let mut response = Response::new(empty);
        *response.headers_mut() = self.trailers();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
        response
    }
}
