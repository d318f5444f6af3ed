use kernel::prelude::*;

struct Pool<R>(R);

#[subsystem]
impl<R: Default> Pool<R> {
    fn new() -> Self {
        Self(R::default())
    }
}

fn main() {}
