//! What one scenario remembers. It forgets only when none of its requests is in flight, so a
//! leaked loser breaks the next run.

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Default)]
pub struct State {
    pub arrivals: Vec<Instant>,
    pub in_flight: usize,
    /// The resources of scenario 8 that have been closed.
    pub closed: Vec<String>,
    /// Gives every request of a run the same shuffle.
    pub seed: u64,
}

#[derive(Default)]
pub struct Session(watch::Sender<State>);

impl Session {
    pub fn arrive(&self) -> Ticket<'_> {
        let (mut number, mut concurrent) = (0, 0);
        self.0.send_if_modified(|state| {
            if state.arrivals.is_empty() {
                state.seed = fastrand::u64(..);
            }
            state.arrivals.push(Instant::now());
            state.in_flight += 1;
            (number, concurrent) = (state.arrivals.len(), state.in_flight);
            true
        });
        Ticket { session: self, number, concurrent }
    }

    pub fn close_resource(&self, id: &str) {
        self.0.send_modify(|state| {
            if state.in_flight > 0 {
                state.closed.push(id.to_owned());
            }
        });
    }

    pub fn in_flight(&self) -> usize {
        self.0.borrow().in_flight
    }
}

/// A request in flight.
pub struct Ticket<'a> {
    session: &'a Session,
    /// Its place in the order of arrival, from 1.
    pub number: usize,
    /// How many were in flight when it arrived, itself included.
    pub concurrent: usize,
}

impl Ticket<'_> {
    /// Waits until `find` finds something.
    pub async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.session.0.subscribe();
        loop {
            if let Some(found) = find(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("the ticket borrows the sender");
        }
    }

    pub async fn arrival_of(&self, number: usize) -> Instant {
        self.until(|state| state.arrivals.get(number - 1).copied()).await
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.session.0.send_modify(|state| {
            state.in_flight -= 1;
            if state.in_flight == 0 {
                *state = State::default();
            }
        });
    }
}
