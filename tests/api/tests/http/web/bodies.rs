//! `Web` reads the first frame of a body of known length early, and no client can tell.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};

use super::{blog_routes, site};
use crate::client::{Client, VERSIONS, Version, ok};

/// Says that it has four bytes, and gives these frames.
struct Script(VecDeque<&'static str>);

impl hyper::body::Body for Script {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(self.0.pop_front().map(|frame| match frame {
            "error" => Err("the disk has failed"),
            "trailers" => {
                Ok(Frame::trailers(HeaderMap::from_iter([(http::header::ETAG, 1.into())])))
            }
            data => Ok(Frame::data(data.into())),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(4)
    }
}

#[tokio::test]
async fn a_body_of_known_length_keeps_its_frames_its_trailers_and_its_error() {
    let frames = async |uri: http::Uri| {
        let known =
            |name| ["ab", "cd", "abcd", "error", "trailers"].into_iter().find(|it| *it == name);
        Body::new(Script(uri.query().unwrap().split(',').filter_map(known).collect()))
    };
    let running = site(move |_| Router::new().route("/", get(frames)), blog_routes).boot().await;
    for version in VERSIONS {
        let get = async |path| Client::connect(running.address, version).await.get(path).await;
        assert_eq!(get("/?abcd").await.unwrap(), ok("abcd"));
        assert_eq!(get("/?ab,cd").await.unwrap(), ok("abcd"));
        for broken in ["/?error", "/?ab,error", "/?ab"] {
            get(broken).await.expect_err(broken);
        }
    }
    let mut client = Client::connect(running.address, Version::Http2).await;
    let body = client.send("/?abcd,trailers").await.unwrap().into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["etag"], "1");
}
