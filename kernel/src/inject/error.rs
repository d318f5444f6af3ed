//! The errors that a constructor or a marked method may return.

use std::error::Error as StdError;
use std::iter::successors;

use crate::Error;

/// `Into<Error>`, and the boxes that anyhow cannot take that way. rustc infers `How`, which keeps
/// the impls from overlapping.
pub trait IntoError<How> {
    /// Converts it, with its chain of causes.
    fn into_error(self) -> Error;
}

#[derive(Debug)]
pub enum Converted {}

#[derive(Debug)]
pub enum Unboxed {}

impl<E: Into<Error>> IntoError<Converted> for E {
    fn into_error(self) -> Error {
        self.into()
    }
}

impl IntoError<Unboxed> for Box<dyn StdError + Send + Sync> {
    fn into_error(self) -> Error {
        Error::from_boxed(self)
    }
}

/// It cannot leave its thread, so only the texts are kept.
impl IntoError<Unboxed> for Box<dyn StdError> {
    fn into_error(self) -> Error {
        let causes = successors(Some(&*self), |&error| error.source());
        let mut texts: Vec<_> = causes.map(ToString::to_string).collect();
        let root = Error::msg(texts.pop().unwrap_or_default());
        texts.into_iter().rfold(root, Error::context)
    }
}
