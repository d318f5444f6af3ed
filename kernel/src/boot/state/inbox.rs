//! The queue through which everything reaches a graph's driver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use kernel_core::machine::{self, Action, Hook, Input};
use tokio::sync::oneshot;

use crate::boot::lock;
use crate::error::{Cause, Failure, RecoveryError};

pub(crate) enum Message {
    Input(Input<SharedFailure>),
    /// Through the queue, so that it keeps its place among failures.
    Shutdown,
    Request {
        index: usize,
        action: Action,
        caller: Option<(usize, u64)>,
        answer: Answer,
    },
}

pub(crate) type Answer = oneshot::Sender<Result<(), RecoveryError>>;

#[derive(Default)]
pub(crate) struct Inbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    driver: Option<Waker>,
    closed: bool,
}

impl Inbox {
    /// Gives the message back if the driver has ended.
    pub(crate) fn send(&self, message: Message) -> Result<(), Message> {
        let mut queue = lock(&self.0);
        if queue.closed {
            return Err(message);
        }
        queue.messages.push_back(message);
        let driver = queue.driver.take();
        drop(queue);
        driver.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Exchanges the messages for the `empty` queue, and wakes `driver` at the next one.
    pub(crate) fn receive(&self, empty: &mut VecDeque<Message>, driver: &Waker) {
        let mut queue = lock(&self.0);
        std::mem::swap(&mut queue.messages, empty);
        if empty.is_empty() {
            queue.driver = Some(driver.clone());
        }
    }

    pub(crate) fn shrink_to_fit(&self) {
        lock(&self.0).messages.shrink_to_fit();
    }

    /// Returns the messages that nobody has read.
    pub(crate) fn close(&self) -> VecDeque<Message> {
        let mut queue = lock(&self.0);
        (queue.closed, queue.driver) = (true, None);
        std::mem::take(&mut queue.messages)
    }
}

/// A failure as the machine holds it: cheap to clone, and safe to drop on the driver's task.
#[derive(Clone, Debug)]
pub(crate) struct SharedFailure(Arc<Discarded>);

#[derive(Debug)]
struct Discarded(Failure);

impl Drop for Discarded {
    fn drop(&mut self) {
        std::mem::replace(&mut self.0.cause, Cause::Timeout(Duration::ZERO)).discard();
    }
}

impl SharedFailure {
    pub(crate) fn get(&self) -> &Failure {
        &self.0.0
    }
}

impl From<Failure> for SharedFailure {
    fn from(failure: Failure) -> Self {
        Self(Arc::new(Discarded(failure)))
    }
}

impl machine::Failure for SharedFailure {
    fn timeout(subsystem: &'static str, hook: Hook, limit: Duration) -> Self {
        Failure::new(subsystem, hook.into(), Cause::Timeout(limit)).into()
    }
}
