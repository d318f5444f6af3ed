//! An HTTP/2 client that takes frames from its socket only when told to, as a rate limit makes it.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::client::send_raw;
use crate::fixture::soon;

/// Four frames, which fit in a stream's first window and in the client's socket.
pub const MEDIUM: usize = 60_000;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

pub struct Frames(TcpStream);

impl Frames {
    pub async fn connect(address: SocketAddr) -> Self {
        let mut client = Self(send_raw(address, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await);
        client.write(SETTINGS, 0, 0, b"").await;
        client.widen_window(1 << 20).await;
        client
    }

    async fn write(&mut self, kind: u8, flags: u8, stream: u8, payload: &[u8]) {
        let head = [0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream];
        self.0.write_all(&[&head[..], payload].concat()).await.expect("the connection is open");
    }

    /// That of the connection. A stream keeps its first window.
    async fn widen_window(&mut self, bytes: usize) {
        self.write(WINDOW_UPDATE, 0, 0, &(bytes as u32).to_be_bytes()).await;
    }

    /// Returns once the response has begun.
    pub async fn get(&mut self, stream: u8, path: &str) {
        // In HPACK: GET, http, the authority "a", and a path of this length.
        let fields = [&[0x82, 0x86, 1, 1, b'a', 4, path.len() as u8][..], path.as_bytes()].concat();
        self.write(HEADERS, END_STREAM | END_HEADERS, stream, &fields).await;
        self.next(HEADERS, stream).await;
    }

    /// Skips to the next such frame, and gives its length and flags.
    async fn next(&mut self, kind: u8, stream: u8) -> (usize, u8) {
        loop {
            let mut head = [0; 9];
            soon(self.0.read_exact(&mut head)).await.unwrap();
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            soon(self.0.read_exact(&mut payload)).await.unwrap();
            if (head[3], head[8]) == (kind, stream) {
                return (payload.len(), head[4]);
            }
        }
    }

    /// Gives the length of the body. Like any client, it fails if it cannot make room for more.
    pub async fn read_slowly(mut self, stream: u8) -> usize {
        let mut total = 0;
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let (length, flags) = self.next(DATA, stream).await;
            total += length;
            if flags & END_STREAM != 0 {
                return total;
            }
            self.widen_window(length).await;
        }
    }
}
