use kernel::prelude::*;

#[subsystem(phase = Runtime)]
struct Server {
    listener: std::net::TcpListener,
}

impl Lifecycle for Server {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { listener: std::net::TcpListener::bind("127.0.0.1:0")? })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let listener = self.listener;
        cx.spawn_blocking("accept", move |_| Ok(listener.accept().map(drop)?));
        Ok(())
    }
}

fn main() {}
