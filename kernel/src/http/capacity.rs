//! The cap on connections, and the choice of which idle one makes room.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slab::Slab;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::activity::Activity;

/// A connection that has been idle for less is about to send a request, most likely.
const SHORTEST_IDLE: Duration = Duration::from_millis(100);

/// How long to wait for an evicted connection to close, or for a busy one to fall idle.
const RETRY_AFTER: Duration = Duration::from_millis(25);

/// The soft limit on this process's descriptors.
pub(super) fn open_files_limit() -> usize {
    #[cfg(unix)]
    if let Ok((soft, _)) = rlimit::Resource::NOFILE.get() {
        return usize::try_from(soft).unwrap_or(usize::MAX);
    }
    usize::MAX
}

pub(super) struct Capacity {
    cap: usize,
    pool: Arc<Pool>,
    /// Each permit from this server holds a clone.
    own: Arc<()>,
}

#[derive(Default)]
struct Pool {
    connections: Mutex<Connections>,
    released: Notify,
}

#[derive(Default)]
struct Connections {
    open: Slab<Connection>,
    /// Where the search for an idle one goes on, so that an eviction does not cost a whole scan.
    cursor: usize,
    /// Set by a scan that found nothing.
    next_scan: Option<Instant>,
}

struct Connection {
    activity: Activity,
    /// Its count of requests when a scan first found it idle, and when that was. Requests
    /// themselves never touch the pool.
    idle: Option<(u64, Instant)>,
}

/// One connection's part of a [`Capacity`]. It lives as long as the socket.
pub(super) struct Permit {
    pool: Arc<Pool>,
    key: usize,
    activity: Activity,
    own: Option<Arc<()>>,
}

impl Capacity {
    pub(super) fn of(cap: usize) -> Self {
        Self { cap, pool: Arc::default(), own: Arc::default() }
    }

    /// The limit on descriptors is the process's, so every server that goes by it counts together.
    pub(super) fn shared() -> Self {
        static POOL: LazyLock<Arc<Pool>> = LazyLock::new(Arc::default);
        Self { cap: (open_files_limit() / 4 * 3).max(1), pool: POOL.clone(), own: Arc::default() }
    }

    /// Waits for room, and makes it where it can.
    ///
    /// A server that has no connection always has room for one. Otherwise those of another could
    /// keep it from stopping, which it may have to do before they are told to end.
    pub(super) async fn admit(&self) -> Permit {
        loop {
            let released = self.pool.released.notified();
            let evicted = {
                let mut connections = self.pool.connections();
                if connections.open.len() < self.cap || Arc::strong_count(&self.own) == 1 {
                    let activity = Activity::default();
                    let idle = Some((0, Instant::now()));
                    let key =
                        connections.open.insert(Connection { activity: activity.clone(), idle });
                    return Permit {
                        pool: self.pool.clone(),
                        key,
                        activity,
                        own: Some(self.own.clone()),
                    };
                }
                connections.find_idle(Instant::now())
            };
            evicted.inspect(Activity::evict);
            let _ = timeout(RETRY_AFTER, released).await;
        }
    }
}

impl Pool {
    fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connections {
    fn find_idle(&mut self, now: Instant) -> Option<Activity> {
        if self.next_scan.is_some_and(|next| now < next) {
            return None;
        }
        for _ in 0..self.open.capacity() {
            let key = self.cursor;
            self.cursor = (key + 1) % self.open.capacity();
            if let Some(connection) = self.open.get_mut(key)
                && connection.idle_for(now) >= SHORTEST_IDLE
            {
                return Some(connection.activity.clone());
            }
        }
        self.next_scan = Some(now + RETRY_AFTER);
        None
    }
}

impl Connection {
    fn idle_for(&mut self, now: Instant) -> Duration {
        let requests = self.activity.requests();
        self.idle = match self.idle {
            _ if !self.activity.is_evictable() => None,
            Some((before, since)) if before == requests => Some((before, since)),
            _ => Some((requests, now)),
        };
        self.idle.map_or(Duration::ZERO, |(_, since)| now - since)
    }
}

impl Permit {
    pub(super) fn activity(&self) -> &Activity {
        &self.activity
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pool.connections().open.remove(self.key);
        drop(self.own.take());
        self.pool.released.notify_waiters();
    }
}
