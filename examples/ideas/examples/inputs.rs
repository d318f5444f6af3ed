//! `main` opens a socket and hands it to the graph as a typed node.

use std::net::TcpListener;

use kernel::prelude::*;

#[kernel::input]
struct Socket(TcpListener);

#[subsystem]
fn announce(socket: &Socket) -> std::io::Result<()> {
    println!("listening on {}", socket.0.local_addr()?);
    Ok(())
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    let socket = Socket(TcpListener::bind("127.0.0.1:0")?);
    Ok(Kernel::builder().input(socket).run(async { Ok(()) }).await?)
}
