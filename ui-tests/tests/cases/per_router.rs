use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

struct Router;

#[kernel::contribute(per = Tenant)]
fn routes() -> Router {
    Router
}

fn main() {}
