use std::net::TcpListener;

use kernel::prelude::*;

use crate::lifecycle;

#[kernel::input]
struct Socket(TcpListener);

#[subsystem(phase = Runtime, depends_on = [Socket])]
#[derive(Providers)]
struct Server {
    #[provide]
    port: u16,
}
lifecycle!(Server, |cx| Self { port: cx.of::<Socket>().0.local_addr()?.port() });

#[tokio::test]
async fn an_input_from_main_reaches_its_dependents() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let builder = Kernel::builder().select::<Server>().input(Socket(listener));
    assert!(builder.plan().unwrap().inputs().eq(["Socket"]));
    assert_eq!(builder.run(async { Ok(ServerContext::current().port) }).await.unwrap(), port);
}

#[test]
fn an_input_that_is_not_supplied_is_a_plan_error_naming_who_needs_it() {
    let error = Kernel::builder().select::<Server>().plan().unwrap_err().to_string();
    assert!(error.contains("`Socket`") && error.contains("`Server`"), "{error}");
}
