//! What `#[cron]` expands to.

use std::sync::Arc;

use anyhow::Context as _;

use super::marks::{Attach, Receiver};
use crate::{Cron, Result, Stopping};

/// The first argument of `#[cron]`.
#[diagnostic::on_unimplemented(
    message = "the schedule of a `#[cron]` is a string or a `kernel::Cron`, not `{Self}`",
    label = "expected something like \"0 3 * * *\""
)]
pub trait ToCron {
    /// # Errors
    /// If it is no cron expression.
    fn to_cron(&self) -> Result<Cron>;
}

#[diagnostic::do_not_recommend]
impl ToCron for str {
    fn to_cron(&self) -> Result<Cron> {
        Ok(self.parse()?)
    }
}

#[diagnostic::do_not_recommend]
impl ToCron for String {
    fn to_cron(&self) -> Result<Cron> {
        self.as_str().to_cron()
    }
}

#[diagnostic::do_not_recommend]
impl ToCron for Cron {
    fn to_cron(&self) -> Result<Cron> {
        Ok(self.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<T: ToCron + ?Sized> ToCron for &T {
    fn to_cron(&self) -> Result<Cron> {
        (**self).to_cron()
    }
}

/// The arguments of `#[cron]`.
///
/// # Errors
/// If either is wrong, as one that comes from a config may be.
pub fn cron_schedule(expression: &impl ToCron, zone: Option<&str>) -> Result<Cron> {
    let cron = expression.to_cron()?;
    Ok(zone.into_iter().try_fold(cron, Cron::zone)?)
}

impl<S: Receiver, Owner> Attach<'_, S, Owner> {
    /// `#[cron]`.
    ///
    /// # Errors
    /// Those of `schedule`.
    #[track_caller]
    pub fn cron<F>(
        &self,
        name: &'static str,
        schedule: Result<Cron>,
        run: fn(Arc<S>, Stopping) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let schedule = schedule.with_context(|| format!("the schedule of `{name}`"))?;
        let this = self.0.clone();
        self.1.task(name).cron(schedule).spawn_graceful(move |stop| run(this.clone(), stop));
        Ok(())
    }
}
