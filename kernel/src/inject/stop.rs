//! What the `stop` key of a function may name.

use std::sync::Arc;

use super::marks::Finished;
use crate::Result;
use crate::boot::{BoxFuture, NamedStop, RunStop, take_back};

/// Infers how `function` takes a `T` and what it returns.
pub const fn named_stop<T, How, F: Stops<T, How>>(function: F) -> NamedStop<Inferred<T, F>> {
    NamedStop { owns: F::OWNS, function: Inferred(function, F::stop) }
}

/// A stop function and the way to call it. It needs no bound, so a wrong function is one error.
#[derive(Debug)]
pub struct Inferred<T, F>(F, fn(F, Arc<T>) -> BoxFuture<'static, Result<()>>);

impl<T, F: Copy> RunStop<T> for Inferred<T, F> {
    fn run(&self, value: Arc<T>) -> BoxFuture<'static, Result<()>> {
        self.1(self.0, value)
    }
}

/// A function that can stop a `T`.
#[diagnostic::on_unimplemented(
    message = "this function cannot stop a `{T}`",
    label = "not a function of `&{T}` or `{T}` alone",
    note = "`stop` names a function, `async` or not, that takes the value and returns `()` or a \
            `Result` of it; its future is `Send`"
)]
pub trait Stops<T, How>: Copy + Send + Sync + 'static {
    /// Whether it takes the value whole.
    const OWNS: bool = false;

    /// Calls it, once the future is polled.
    fn stop(self, value: Arc<T>) -> BoxFuture<'static, Result<()>>;
}

#[derive(Debug)]
pub struct ByReference<How>(How);

#[derive(Debug)]
pub struct ByPointee<How>(How);

#[derive(Debug)]
pub struct ByValue<How>(How);

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static, How, F> Stops<T, ByReference<How>> for F
where
    F: for<'a> Call<'a, &'a T, How> + Copy + Send + Sync + 'static,
{
    fn stop(self, value: Arc<T>) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { self.call(&*value).await })
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + Send + Sync + 'static, How, F> Stops<Arc<T>, ByPointee<How>> for F
where
    F: for<'a> Call<'a, &'a T, How> + Copy + Send + Sync + 'static,
{
    fn stop(self, value: Arc<Arc<T>>) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { self.call(&**value).await })
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static, How, F> Stops<T, ByValue<How>> for F
where
    F: Call<'static, T, How> + Copy + Send + Sync + 'static,
{
    const OWNS: bool = true;

    fn stop(self, value: Arc<T>) -> BoxFuture<'static, Result<()>> {
        let value = take_back(value);
        Box::pin(async move {
            let value = value?;
            self.call(value).await
        })
    }
}

/// A function of one argument, whose future may borrow it for `'a`.
pub trait Call<'a, Argument, How> {
    /// Calls it.
    fn call(self, argument: Argument) -> BoxFuture<'a, Result<()>>;
}

#[derive(Debug)]
pub struct Plain<How>(How);

#[derive(Debug)]
pub struct Awaited<How>(How);

impl<'a, A, How, F: FnOnce(A) -> R, R: Finished<How>> Call<'a, A, Plain<How>> for F {
    fn call(self, argument: A) -> BoxFuture<'a, Result<()>> {
        Box::pin(std::future::ready(self(argument).finished()))
    }
}

impl<'a, A, How, F: FnOnce(A) -> R, R> Call<'a, A, Awaited<How>> for F
where
    R: Future<Output: Finished<How>> + Send + 'a,
{
    fn call(self, argument: A) -> BoxFuture<'a, Result<()>> {
        let future = self(argument);
        Box::pin(async move { future.await.finished() })
    }
}
