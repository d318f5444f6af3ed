//! A notes service with a SQLite file for each tenant and a forwarder for each webhook.

mod api;
mod config;
mod store;
mod tenant;
mod webhooks;

use kernel::http::{Probes, Web};
use kernel::prelude::*;

fn main() -> ExitCode {
    let probes = Probes::bind("127.0.0.1:9090").details();
    Kernel::service("tenants").with::<Web>().probes(probes).main()
}
