//! Functions whose dependents are in another crate.

use std::net::Ipv6Addr;

use kernel::subsystem;

/// Not `Clone`.
pub struct Catalogue(pub &'static str);

#[subsystem(on_demand)]
fn catalogue() -> Catalogue {
    Catalogue("tea")
}

/// A type that neither crate owns.
#[subsystem(on_demand)]
pub fn loopback() -> Ipv6Addr {
    Ipv6Addr::LOCALHOST
}
