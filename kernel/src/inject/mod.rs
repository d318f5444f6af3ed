//! The constructor form: what a constructor may take and return, and what marks do.

mod collected;
pub(crate) mod constructor;
mod error;
pub(crate) mod marks;
pub(crate) mod parameter;
mod verify;
mod wanted;

pub use collected::Collected;
pub use wanted::Wanted;
