//! Serves `GET /1` to `GET /11`, and `GET /in-flight` for tests that look for leaked requests.

mod load;
mod scenarios;
mod session;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};

use scenarios::Course;

/// The service's error, on which hyper closes the connection without an answer.
type Reply = io::Result<(StatusCode, String)>;

/// Listens on loopback, with a backlog for the burst of scenario 3.
pub fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(16_384)
}

/// Serves until accepting fails.
pub async fn serve(listener: TcpListener) -> io::Result<()> {
    let course = Arc::new(Course::default());
    loop {
        let (stream, _) = listener.accept().await?;
        let course = course.clone();
        // When a client hangs up, hyper drops the answer in progress: that is how a scenario
        // learns of a cancellation. Broken connections are part of the course, and not reported.
        let service = service_fn(move |request| answer(course.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer<B>(course: Arc<Course>, request: Request<B>) -> io::Result<Response<String>> {
    let uri = request.uri();
    let (status, body) = course.reply(uri.path(), uri.query().unwrap_or_default()).await?;
    Response::builder().status(status).body(body).map_err(io::Error::other)
}

fn ok(body: impl ToString) -> Reply {
    Ok((StatusCode::OK, body.to_string()))
}

fn status(code: StatusCode, body: &str) -> Reply {
    Ok((code, body.to_owned()))
}
