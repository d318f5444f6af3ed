//! The built-in policies. Each logs the errors that it does not return.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::hooks::{Flow, Policy};
use crate::scope::tree::panic::ignore_panic;
use crate::scope::tree::status::{Interrupted, PendingError};
use crate::{Error, Result};

/// How many causes the message of [`AllFailed`] spells out.
const CAUSES_SHOWN: usize = 10;

/// Drops values that are not returned, so that no destructor's panic replaces the result.
fn discard(values: impl IntoIterator) {
    for value in values {
        ignore_panic(|| drop(value));
    }
}

/// Returns every value in fork order. The first failure cancels the rest and is returned.
///
/// ```
/// use kernel::scope::{AllSucceed, with_policy};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let ports = with_policy(AllSucceed::new(), async |s| {
///     for port in ["80", "443"] {
///         s.fork_into(async move { port.parse::<u16>() });
///     }
///     Ok(())
/// });
/// assert_eq!(ports.await?, [80, 443]);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct AllSucceed<T> {
    values: Vec<Option<T>>,
    errors: Vec<PendingError>,
}

impl<T> AllSucceed<T> {
    /// The policy, for one scope.
    pub fn new() -> Self {
        Self { values: Vec::new(), errors: Vec::new() }
    }
}

impl<T: Send + 'static> Policy<T> for AllSucceed<T> {
    type Output = Vec<T>;

    fn on_fork(&mut self, _: usize) -> Flow {
        self.values.push(None);
        Flow::Continue
    }

    fn on_complete(&mut self, index: usize, result: Result<T>) -> Flow {
        match result {
            Ok(value) => self.values[index] = Some(value),
            Err(error) => self.errors.push(PendingError::new(error)),
        }
        if self.errors.is_empty() { Flow::Continue } else { Flow::Cancel }
    }

    fn finish(self) -> Result<Vec<T>> {
        match self.errors.into_iter().next() {
            Some(first) => {
                discard(self.values);
                Err(first.claim())
            }
            // A gap is a fork that came from outside after the scope had closed.
            None => Ok(self.values.into_iter().flatten().collect()),
        }
    }
}

/// Returns the first success and cancels the rest. If there is none, the error is [`AllFailed`].
///
/// ```
/// use kernel::scope::{FirstSuccess, with_policy};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let price = with_policy(FirstSuccess::new(), async |s| {
///     s.named("primary").fork(std::future::pending());
///     s.named("replica").fork(async { Ok(250) });
///     Ok(())
/// });
/// assert_eq!(price.await?, 250);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FirstSuccess<T> {
    /// Late successes are kept too, so that no destructor runs inside a hook.
    values: Vec<T>,
    errors: Vec<(usize, PendingError)>,
}

impl<T> FirstSuccess<T> {
    /// The policy, for one scope.
    pub fn new() -> Self {
        Self { values: Vec::new(), errors: Vec::new() }
    }
}

impl<T: Send + 'static> Policy<T> for FirstSuccess<T> {
    type Output = T;

    fn on_complete(&mut self, index: usize, result: Result<T>) -> Flow {
        match result {
            Ok(value) => self.values.push(value),
            Err(error) => self.errors.push((index, PendingError::new(error))),
        }
        if self.values.is_empty() { Flow::Continue } else { Flow::Cancel }
    }

    fn finish(mut self) -> Result<T> {
        let mut values = self.values.into_iter();
        let first = values.next();
        discard(values);
        first.ok_or_else(|| {
            self.errors.sort_by_key(|(index, _)| *index);
            let causes = self.errors.into_iter().map(|(_, error)| error.claim()).collect();
            AllFailed { causes }.into()
        })
    }
}

/// No child of a race succeeded.
///
/// ```
/// use kernel::scope::{AllFailed, race};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let answers = ["busy", "down"].map(async |reply| Ok(reply.parse::<u32>()?));
/// let error = race(answers).await.unwrap_err();
/// assert_eq!(error.downcast_ref::<AllFailed>().unwrap().causes().len(), 2);
/// # }
/// ```
#[derive(Debug)]
pub struct AllFailed {
    causes: Vec<Error>,
}

impl AllFailed {
    /// Every child's error, in fork order. Empty if nothing was forked.
    pub fn causes(&self) -> &[Error] {
        &self.causes
    }
}

impl fmt::Display for AllFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.causes.len() {
            0 => return f.write_str("the race had no children"),
            1 => f.write_str("the only child of the race failed")?,
            count => write!(f, "all {count} children of the race failed")?,
        }
        for (index, cause) in self.causes.iter().take(CAUSES_SHOWN).enumerate() {
            write!(f, "{} {cause:#}", if index == 0 { ':' } else { ';' })?;
        }
        match self.causes.len().saturating_sub(CAUSES_SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl std::error::Error for AllFailed {}

/// Each child's result so far, in fork order.
#[derive(Debug)]
struct Results<T>(Vec<Option<Result<T, PendingError>>>);

impl<T> Results<T> {
    fn add(&mut self) -> Flow {
        self.0.push(None);
        Flow::Continue
    }

    fn set(&mut self, index: usize, result: Result<T>) {
        self.0[index] = Some(result.map_err(PendingError::new));
    }

    fn claim(self) -> impl Iterator<Item = Option<Result<T>>> {
        self.0.into_iter().map(|result| Some(result?.map_err(PendingError::claim)))
    }
}

/// Returns every child's result in fork order, failures included. It cancels nothing.
///
/// ```
/// use kernel::scope::{AwaitAll, with_policy};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let ports = with_policy(AwaitAll::new(), async |s| {
///     for port in ["http", "443"] {
///         s.fork_into(async move { port.parse::<u16>() });
///     }
///     Ok(())
/// });
/// assert!(matches!(ports.await?[..], [Err(_), Ok(443)]));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct AwaitAll<T>(Results<T>);

impl<T> AwaitAll<T> {
    /// The policy, for one scope.
    pub fn new() -> Self {
        Self(Results(Vec::new()))
    }
}

impl<T: Send + 'static> Policy<T> for AwaitAll<T> {
    type Output = Vec<Result<T>>;

    fn on_fork(&mut self, _: usize) -> Flow {
        self.0.add()
    }

    fn on_complete(&mut self, index: usize, result: Result<T>) -> Flow {
        self.0.set(index, result);
        Flow::Continue
    }

    fn finish(self) -> Result<Self::Output> {
        Ok(self.0.claim().flatten().collect())
    }
}

/// How one child stood when its scope ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// It returned `Ok`.
    Succeeded(T),
    /// It returned `Err`.
    Failed(Error),
    /// It was cancelled, or never ran.
    Unfinished,
}

/// Cancels the rest once a predicate holds for a result. Returns every [`Outcome`] in fork order.
///
/// ```
/// use kernel::scope::{Outcome, Until, with_policy};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let cheap_enough = Until::new(|quote: &kernel::Result<u32>| matches!(quote, Ok(..100)));
/// let quotes = with_policy(cheap_enough, async |s| {
///     s.fork(std::future::pending());
///     s.fork(async { Ok(80) });
///     Ok(())
/// });
/// assert!(matches!(quotes.await?[..], [Outcome::Unfinished, Outcome::Succeeded(80)]));
/// # Ok(()) }
/// ```
pub struct Until<T, F> {
    results: Results<T>,
    predicate: F,
    held: bool,
    partial: bool,
}

impl<T, F: FnMut(&Result<T>) -> bool> Until<T, F> {
    /// The predicate sees the results in the order they complete, until it first returns `true`.
    pub fn new(predicate: F) -> Self {
        Self { results: Results(Vec::new()), predicate, held: false, partial: false }
    }

    /// Makes a timeout return the outcomes so far, in place of an error.
    #[must_use]
    pub fn or_timeout(mut self) -> Self {
        self.partial = true;
        self
    }
}

impl<T: Send + 'static, F: FnMut(&Result<T>) -> bool + Send + 'static> Policy<T> for Until<T, F> {
    type Output = Vec<Outcome<T>>;

    fn on_fork(&mut self, _: usize) -> Flow {
        self.results.add()
    }

    fn on_complete(&mut self, index: usize, result: Result<T>) -> Flow {
        let held = catch_unwind(AssertUnwindSafe(|| self.held || (self.predicate)(&result)));
        // Also if the predicate has panicked, so that an error is logged.
        self.results.set(index, result);
        self.held = held.unwrap_or_else(|panic| resume_unwind(panic));
        if self.held { Flow::Cancel } else { Flow::Continue }
    }

    fn on_timeout(&mut self) -> Result<()> {
        if self.partial { Ok(()) } else { Err(Interrupted::Timeout.into()) }
    }

    fn finish(self) -> Result<Self::Output> {
        let outcomes = self.results.claim().map(|result| match result {
            Some(Ok(value)) => Outcome::Succeeded(value),
            Some(Err(error)) => Outcome::Failed(error),
            None => Outcome::Unfinished,
        });
        Ok(outcomes.collect())
    }
}

impl<T, F> fmt::Debug for Until<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Until").field("held", &self.held).finish_non_exhaustive()
    }
}

impl<T> Default for AllSucceed<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Default for FirstSuccess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Default for AwaitAll<T> {
    fn default() -> Self {
        Self::new()
    }
}
