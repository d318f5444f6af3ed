//! Contexts: binding, inheritance, and what a kernel lets each subsystem see.

mod binding;
mod inheritance;
mod model;
mod visibility;

use kernel::Context;
use kernel::context::Reason;

#[derive(Debug, PartialEq)]
struct User(u32);
impl Context for User {}

#[derive(Debug, PartialEq)]
struct Tenant(&'static str);
impl Context for Tenant {}

/// Whether `T` is readable here. Borrowing goes through a cache and sharing does not, so this
/// tries both, and the cache both cold and warm.
fn sees<T: Context>() -> Result<(), Reason> {
    let shared = T::try_current().map(drop);
    assert_eq!(T::try_with(|_| ()), shared);
    assert_eq!(T::try_with(|_| ()), shared);
    shared.map_err(|error| error.reason())
}

fn user() -> Option<u32> {
    User::try_with(|user| user.0).ok()
}

/// Reports the bound user when it is dropped.
struct Witness(std::sync::mpsc::Sender<Option<u32>>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.send(user()).unwrap();
    }
}
