use kernel::prelude::*;

#[kernel::task]
async fn migrate() {}

#[subsystem(depends_on = [migrate])]
fn serve() {}

fn main() {}
