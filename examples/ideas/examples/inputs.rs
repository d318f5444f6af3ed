//! `main` opens a socket and hands it to the graph as a typed node.

use std::net::TcpListener;

use kernel::prelude::*;

#[kernel::input]
struct Socket(TcpListener);

#[subsystem(phase = Runtime, depends_on = [Socket])]
struct Server;

impl Lifecycle for Server {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        println!("listening on {}", cx.of::<Socket>().0.local_addr()?);
        Ok(Self)
    }
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    let socket = Socket(TcpListener::bind("127.0.0.1:0")?);
    Ok(Kernel::builder().input(socket).run(async { Ok(()) }).await?)
}
