//! A whole response in a form that can be compared.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Empty};

use crate::client::{Client, Version};
use crate::fixture::soon;

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    /// Each as `name: value`, without the date.
    pub headers: BTreeSet<String>,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// `line` is a method and a path.
pub async fn ask(address: SocketAddr, line: &str, headers: &[(&str, &str)]) -> Answer {
    Client::connect(address, Version::Http1).await.ask(line, headers).await
}

impl Client {
    pub async fn ask(&mut self, line: &str, headers: &[(&str, &str)]) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("http://localhost{path}"));
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        let request = request.body(Empty::new()).unwrap();
        let response = match self {
            Self::Http1(sender) => {
                sender.ready().await.unwrap();
                soon(sender.send_request(request)).await
            }
            Self::Http2(sender) => soon(sender.send_request(request)).await,
        };
        let (head, body) = response.unwrap().into_parts();
        let headers = head.headers.iter().filter(|(name, _)| *name != "date");
        Answer {
            status: head.status.as_u16(),
            headers: headers.map(|(k, v)| format!("{k}: {}", v.to_str().unwrap())).collect(),
            body: soon(body.collect()).await.unwrap().to_bytes(),
        }
    }
}
