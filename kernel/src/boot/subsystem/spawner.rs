//! Tasks that belong to a subsystem.

use std::borrow::Cow;
use std::fmt;

use super::env::HookEnv;
use super::task_builder::TaskBuilder;
use super::task_env::WeakEnv;
use crate::Restart;
use crate::Result;
use crate::scope::Stopping;

/// Spawns tasks that one subsystem owns, from [`Start::spawner`](crate::Start::spawner).
///
/// Such a task sees the subsystem's contexts and span, and has ended before its `stop` runs.
/// Returning `Ok` is fine. An error or a panic shuts the kernel down with that cause; under
/// [`Degrade`](crate::FailurePolicy::Degrade) it only marks an optional subsystem as degraded, and
/// a `restart` subsystem is rebuilt.
///
/// It works from any thread, and its tasks run on the kernel's runtime. While the subsystem's
/// graceful tasks are being awaited, a new one sees the signal at once and is awaited with them.
/// After that, and so after a restart too, a task is dropped without having run.
#[derive(Clone)]
pub struct Spawner(WeakEnv);

impl Spawner {
    pub(crate) fn new(env: &HookEnv) -> Self {
        Self(WeakEnv::of(env))
    }

    /// Describes a task: whether it restarts or repeats, where it runs and when it ends.
    #[track_caller]
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> TaskBuilder {
        TaskBuilder::new(self.0.clone(), name.into())
    }

    /// Spawns one-off work that a request leaves behind, such as sending a mail.
    ///
    /// Unlike other tasks, it keeps the caller's contexts and trace, and its error or panic is
    /// logged and fails nothing. When the subsystem stops, the work is awaited until the
    /// `stop_timeout`. Work that takes longer is dropped, and that is a failure.
    ///
    /// Nothing limits how much of it runs at once, and none of it survives a crash.
    ///
    /// ```
    /// # async fn send_welcome(_: String) -> kernel::Result<()> { Ok(()) }
    /// fn sign_up(spawner: &kernel::Spawner, address: String) {
    ///     spawner.background("welcome mail", send_welcome(address));
    /// }
    /// ```
    #[track_caller]
    pub fn background(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.task(name).spawn_background(Box::pin(work));
    }

    /// Spawns a task that is dropped, at an await, when the subsystem stops.
    #[track_caller]
    pub fn spawn(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.task(name).spawn(task);
    }

    /// Spawns a task that is signalled when the subsystem stops, and awaited until its
    /// `stop_timeout`. One that takes longer is dropped, and that is a failure.
    #[track_caller]
    pub fn spawn_graceful<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl FnOnce(Stopping) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.task(name).spawn_graceful(task);
    }

    /// Runs `work` on the blocking pool. It cannot be dropped, so it should poll
    /// [`Stopping::is_requested`]. Work that outlasts the `stop_timeout` is a failure.
    #[track_caller]
    pub fn spawn_blocking(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce(Stopping) -> Result<()> + Send + 'static,
    ) {
        self.task(name).spawn_blocking(work);
    }

    /// Like [`spawn`](Self::spawn), but an error or a panic calls `task` again after a backoff.
    ///
    /// All that an attempt forked has ended before the next begins. A failure past the limit of
    /// `restart` is the subsystem's. Nothing restarts once a shutdown has been requested.
    ///
    /// For a task that takes a [`Stopping`], write `.task(name).restart(restart).spawn_graceful(..)`.
    #[track_caller]
    pub fn spawn_supervised<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        restart: Restart,
        task: impl FnMut() -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.task(name).restart(restart).spawn(task);
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.0.subsystem).finish()
    }
}
