//! `main` opens a socket and hands it to the graph as a typed node.

use std::net::TcpListener;

use kernel::prelude::*;

#[kernel::input]
struct Socket(TcpListener);

struct Server;

#[subsystem]
impl Server {
    fn new(socket: &Socket) -> kernel::Result<Self> {
        println!("listening on {}", socket.0.local_addr()?);
        Ok(Self)
    }
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    let socket = Socket(TcpListener::bind("127.0.0.1:0")?);
    Ok(Kernel::builder().input(socket).run(async { Ok(()) }).await?)
}
