use kernel::prelude::*;

mod forged {
    pub mod __private {
        pub use kernel::__private::*;

        pub trait Providable {
            fn share(&self) -> Self;
        }

        impl<T: Clone> Providable for T {
            fn share(&self) -> T {
                self.clone()
            }
        }
    }
}

#[derive(Providers)]
#[providers(crate = crate::forged)]
struct Db {
    #[provide]
    hits: std::cell::Cell<u32>,
}

fn main() {}
