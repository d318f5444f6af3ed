//! Reloads the config when one of its files changes.
//!
//! An event only triggers a check. Whether anything changed is decided by comparing the files
//! with what the last load read, so it does not matter how an editor or a platform swaps them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use kernel_scope::internal::problem;
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Builder;
use crate::Handle;
use crate::config::Stamp;
use crate::unwind::pool;

/// How long the files must stay the same before they are read.
const QUIET: Duration = Duration::from_millis(200);
/// How long a paused clock waits for the files to be read.
const READ_TIME: Duration = Duration::from_secs(10);
/// How many such periods a file is given while its writer still has it open.
const PERIODS_WHILE_OPEN: u32 = 10;

impl Builder {
    /// Reloads the config when one of its files or mounted secrets is edited, replaced or created.
    ///
    /// The outcome is an event, as for [`Handle::reload`]. The boot fails if the system refuses to
    /// create a watcher.
    ///
    /// It follows config, profile and `.env` files through edits, renames, a bind mount of the file
    /// alone, and the symlink swap of a Kubernetes volume. It reloads once they have been unchanged
    /// for 200 ms, so about 0.4 s after a save.
    ///
    /// - On Linux, a file that its writer still has open must be unchanged for 2 s. A writer that
    ///   pauses for longer, after a valid part, gets that part applied, so write to another name
    ///   and rename.
    /// - A file that has been emptied counts as half-written. To apply it, send SIGHUP or leave a
    ///   comment in it.
    /// - A file that is bind-mounted alone must be edited in place, because the mount does not follow
    ///   a rename on the host.
    /// - Network file systems may send no events.
    ///
    /// ```no_run
    /// # fn main() -> std::process::ExitCode {
    /// kernel::Kernel::builder().config_file("app.toml").watch_config().main()
    /// # }
    /// ```
    pub fn watch_config(mut self) -> Self {
        if self.sources.observer.is_some() {
            return self;
        }
        let (observer, loaded) = watch::channel(Vec::new());
        self.sources.observer = Some(observer);
        self.companion("config watcher", move |handle| {
            let watcher = Watcher::new(loaded).context("cannot watch the config files")?;
            Ok(Box::pin(watcher.run(handle)))
        })
    }
}

/// What the system's events have told.
#[derive(Default)]
struct Activity {
    /// Where the config files really are.
    targets: BTreeSet<PathBuf>,
    /// Those that have been written to and not closed since. Only Linux tells.
    unfinished: BTreeSet<PathBuf>,
}

impl Activity {
    /// Returns whether the event is a reason to read the files.
    fn note(&mut self, event: &Event) -> bool {
        let paths = event.paths.iter().filter(|path| self.targets.contains(*path));
        match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                self.unfinished.extend(paths.cloned());
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                paths.for_each(|path| _ = self.unfinished.remove(path));
            }
            // Reading the files causes these.
            EventKind::Access(_) => return false,
            _ => {}
        }
        true
    }
}

struct Watcher {
    system: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
    /// Those that could not be watched, so that each is reported once.
    refused: BTreeSet<PathBuf>,
    activity: Arc<watch::Sender<Activity>>,
    /// The files as the last attempt to load found them.
    loaded: watch::Receiver<Vec<Stamp>>,
}

impl Watcher {
    fn new(loaded: watch::Receiver<Vec<Stamp>>) -> notify::Result<Self> {
        let activity = Arc::new(watch::Sender::new(Activity::default()));
        let sender = activity.clone();
        let system = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // An error may stand for lost events.
            sender.send_if_modified(|activity| event.map_or(true, |event| activity.note(&event)));
        })?;
        let (watched, refused) = Default::default();
        Ok(Self { system, watched, refused, activity, loaded })
    }

    async fn run(mut self, handle: Handle) {
        let mut events = self.activity.subscribe();
        loop {
            tokio::select! {
                Ok(()) = self.loaded.changed() => {}
                _ = events.changed() => {}
            }
            // Watch first and look second, so that no change falls between the two.
            self.arm();
            if self.settle().await && !handle.is_shutting_down() {
                let handle = handle.clone();
                // The handle reports the outcome.
                pool::run(READ_TIME, move || drop(handle.reload())).await;
            }
        }
    }

    /// Waits until the files are at rest, and returns whether they differ from what was loaded.
    async fn settle(&self) -> bool {
        let (mut seen, mut periods) = (None, 0);
        loop {
            // First, so that a busy directory costs one look a period.
            sleep(QUIET).await;
            let loaded = self.loaded.borrow().clone();
            let stamps = loaded.clone();
            let look =
                pool::run(READ_TIME, move || stamps.iter().map(Stamp::renew).collect::<Vec<_>>());
            let Some(now) = look.await else { return false };
            if now == loaded {
                return false;
            }
            periods = if seen.as_ref() == Some(&now) { periods + 1 } else { 0 };
            let is_open = !self.activity.borrow().unfinished.is_empty();
            if periods >= if is_open { PERIODS_WHILE_OPEN } else { 1 } {
                // A writer that was replaced rather than closed must not slow the next change.
                self.activity.send_if_modified(|activity| {
                    activity.unfinished.clear();
                    false
                });
                return !now.iter().zip(&loaded).any(|(now, before)| now.is_emptied(before));
            }
            seen = Some(now);
        }
    }

    /// Watches directories, because a watch on a file is lost when the file is replaced; and the
    /// files too, because the directory hears nothing of one that is bind-mounted alone.
    fn arm(&mut self) {
        let files: Vec<PathBuf> = self.loaded.borrow().iter().map(|s| s.path.clone()).collect();
        let targets: BTreeSet<PathBuf> = files.iter().filter_map(|file| target(file)).collect();
        let mut wanted: BTreeSet<PathBuf> =
            targets.iter().filter(|file| file.is_file()).cloned().collect();
        self.activity.send_if_modified(|activity| {
            activity.targets = targets;
            false
        });
        for file in files.iter().filter_map(|file| std::path::absolute(file).ok()) {
            directories(&file, &mut wanted, 0);
        }
        for stale in self.watched.difference(&wanted) {
            // It fails if the path is gone, and then so is the watch.
            let _ = self.system.unwatch(stale);
        }
        // All of them again: one may have been replaced by another of its name.
        for path in &wanted {
            if let Err(error) = self.system.watch(path, RecursiveMode::NonRecursive)
                && path.exists()
                && self.refused.insert(path.clone())
            {
                problem!(target: "kernel", WARN, "cannot watch {}: {error}", path.display());
            }
        }
        self.watched = wanted;
    }
}

/// The path under which events name `file`, which need not exist yet.
fn target(file: &Path) -> Option<PathBuf> {
    let yet_to_exist = || {
        let directory = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
        Some(directory.join(file.file_name()?))
    };
    file.canonicalize().ok().or_else(yet_to_exist)
}

/// Adds the directories in which a change can alter what `path` reads as: the nearest that exists
/// above it, and that of each symbolic link on the way.
fn directories(path: &Path, found: &mut BTreeSet<PathBuf>, links: usize) {
    const MAX_LINKS: usize = 8;
    found.extend(path.ancestors().skip(1).find_map(|above| above.canonicalize().ok()));
    for ancestor in path.ancestors().filter(|_| links < MAX_LINKS) {
        if let (Ok(target), Some(parent)) = (ancestor.read_link(), ancestor.parent()) {
            found.extend(parent.canonicalize());
            directories(&parent.join(target), found, links + 1);
        }
    }
}
