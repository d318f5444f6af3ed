//! The cap on connections, and the choice of which one makes room.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use slab::Slab;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::activity::{Activity, Flag};
use super::lock;
use super::upload::SILENCE;

/// A connection that has been idle for less is about to send a request, most likely.
const SHORTEST_IDLE: Duration = Duration::from_millis(100);

/// A distant client needs two round trips for a TLS handshake, and can send no request until then.
const SHORTEST_HANDSHAKE: Duration = Duration::from_secs(1);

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
    /// A new connection waits and none is idle, so the next to answer a request should close.
    is_turn_to_close: Flag,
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
    activity: Arc<Activity>,
    /// Its signs of use when a scan first found it idle, and when that was. Requests
    /// themselves never touch the pool.
    idle: Option<(u64, Instant)>,
}

/// One connection's part of a [`Capacity`]. It lives as long as the socket, and as any handler
/// that runs on after its client has left.
pub(super) struct Permit {
    pool: Arc<Pool>,
    key: usize,
    activity: Arc<Activity>,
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

    pub(super) fn cap(&self) -> usize {
        self.cap
    }

    /// A server that has no connection always has room for one, so another cannot starve it.
    pub(super) fn try_admit(&self) -> Option<Permit> {
        let mut connections = lock(&self.pool.connections);
        let has_room = connections.open.len() < self.cap || Arc::strong_count(&self.own) == 1;
        has_room.then(|| self.permit(&mut connections))
    }

    /// Waits for room, and makes it where it can.
    pub(super) async fn admit(&self) -> Permit {
        loop {
            let released = self.pool.released.notified();
            if let Some(permit) = self.try_admit() {
                return permit;
            }
            let idle = lock(&self.pool.connections).find_idle(Instant::now());
            self.pool.is_turn_to_close.set(idle.is_none());
            idle.inspect(|idle| idle.evict());
            let _ = timeout(RETRY_AFTER, released).await;
        }
    }

    pub(super) fn admit_over_cap(&self) -> Permit {
        self.permit(&mut lock(&self.pool.connections))
    }

    fn permit(&self, connections: &mut Connections) -> Permit {
        self.pool.is_turn_to_close.set(false);
        let activity = Arc::<Activity>::default();
        let idle = Some((0, Instant::now()));
        let key = connections.open.insert(Connection { activity: activity.clone(), idle });
        Permit { pool: self.pool.clone(), key, activity, own: Some(self.own.clone()) }
    }
}

impl Connections {
    fn find_idle(&mut self, now: Instant) -> Option<Arc<Activity>> {
        if self.next_scan.is_some_and(|next| now < next) {
            return None;
        }
        for _ in 0..self.open.capacity() {
            let key = self.cursor;
            self.cursor = (key + 1) % self.open.capacity();
            if let Some(connection) = self.open.get_mut(key)
                && connection.idle_for(now) >= connection.shortest_idle()
            {
                if connection.activity.transport.queued().unsent == 0 {
                    return Some(connection.activity.clone());
                }
                // Its peer is still reading the last answer.
                connection.idle = None;
            }
        }
        self.next_scan = Some(now + RETRY_AFTER);
        None
    }
}

impl Connection {
    fn shortest_idle(&self) -> Duration {
        if self.activity.is_duplex.get() {
            // Its peer may be reading an answer that has arrived, and a reset would make it give up.
            SILENCE
        } else if self.activity.has_handshake.get() && self.activity.requests() == 0 {
            SHORTEST_HANDSHAKE
        } else {
            SHORTEST_IDLE
        }
    }

    fn idle_for(&mut self, now: Instant) -> Duration {
        let signs = self.activity.signs_of_use();
        self.idle = match self.idle {
            _ if !self.activity.is_evictable() => None,
            Some((before, since)) if before == signs => Some((before, since)),
            _ => Some((signs, now)),
        };
        self.idle.map_or(Duration::ZERO, |(_, since)| now - since)
    }
}

impl Permit {
    pub(super) fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    /// Whether this connection should close for one that waits. Only one of them is told so.
    pub(super) fn take_turn_to_close(&self) -> bool {
        self.pool.is_turn_to_close.get() && self.pool.is_turn_to_close.replace(false)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.pool.connections).open.remove(self.key);
        drop(self.own.take());
        self.pool.released.notify_waiters();
    }
}
