//! Owns one state machine: gives it messages and the time, and carries out its effects.
//!
//! Users' hooks, tasks and destructors run elsewhere, and it waits only briefly for a listener, so
//! none of them can keep it from the next failure, request or deadline.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::anyhow;
use kernel_core::machine::{Effect, Hook, Input, Machine, Outcome, Progress, Request, after};
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};
use tracing::Span;

use super::stop::Teardown;
use super::{events, hook};
use crate::boot::BoxFuture;
use crate::boot::state::epoch::Access;
use crate::boot::state::graph::Graph;
use crate::boot::state::inbox::{Answer, Message, SharedFailure};
use crate::context::Bindings;
use crate::error::{Cause, Failure};
use crate::event::ShutdownReason;
use crate::scope::{Owner, TaskSpec};

/// How many times it goes round before it lets other tasks have the thread.
const TURNS_PER_POLL: usize = 64;

pub(crate) struct Driver {
    graph: Arc<Graph>,
    machine: Machine<SharedFailure>,
    messages: VecDeque<Message>,
    answers: BTreeMap<u64, Answer>,
    requests: u64,
    timer: Option<Pin<Box<Sleep>>>,
    /// One stop runs on this task, which is all that most shutdowns need. Others are spawned.
    stop: Option<BoxFuture<'static, ()>>,
    /// Owns the stops that were spawned.
    spawned_stops: Option<Owner>,
    /// Whether the last event of the boot has been emitted: `Ready` or `ShutdownBegan`.
    announced: bool,
}

impl Driver {
    pub(crate) fn new(graph: Arc<Graph>) -> Self {
        let now = Instant::now().into_std();
        graph.send(Input::Timer);
        Self {
            machine: Machine::new(graph.shape.clone(), now, fastrand::Rng::new()),
            graph,
            messages: VecDeque::new(),
            answers: BTreeMap::new(),
            requests: 0,
            timer: None,
            stop: None,
            spawned_stops: None,
            announced: false,
        }
    }

    /// Returns whether the graph became ready before a shutdown began.
    pub(crate) async fn boot(&mut self) -> bool {
        self.run_until(|driver| driver.announced).await;
        self.machine.progress() == Progress::Ready
    }

    /// Like [`boot`](Self::boot), but a failure that would be retried is reported as fatal. The
    /// caller then begins the shutdown.
    pub(crate) async fn boot_without_retries(&mut self) -> bool {
        self.run_until(|driver| driver.announced || driver.machine.retrying().is_some()).await;
        if let Some(failure) = self.machine.retrying() {
            self.graph.report(failure.get().clone(), true);
        }
        self.machine.progress() == Progress::Ready
    }

    /// Returns when a shutdown has begun.
    pub(crate) async fn serve(&mut self) {
        // From here it mostly waits, and there is one for each open key.
        self.machine.shrink_to_fit();
        self.messages.shrink_to_fit();
        self.graph.inbox.shrink_to_fit();
        self.run_until(|driver| driver.machine.cutoff().is_some()).await;
    }

    /// Keeps the machine going while `future` runs.
    pub(crate) async fn alongside<F: Future>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let _never_ready = self.poll(cx, |_| false);
            future.as_mut().poll(cx)
        })
        .await
    }

    pub(crate) async fn stop_all(mut self) {
        self.graph.send(Input::StopAll);
        self.run_until(|driver| driver.machine.progress() == Progress::Finished).await;
        if let Some(stops) = &self.spawned_stops {
            // A stop tells the machine of its end just before its task leaves the tree.
            let _ = timeout_at(self.graph.grace(), stops.drained()).await;
        }
    }

    async fn run_until(&mut self, is_done: fn(&Self) -> bool) {
        poll_fn(|cx| self.poll(cx, is_done)).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>, is_done: fn(&Self) -> bool) -> Poll<()> {
        for _ in 0..TURNS_PER_POLL {
            if is_done(self) {
                return Poll::Ready(());
            }
            let fed = self.feed(cx);
            let stopped = self.stop.take_if(|stop| stop.as_mut().poll(cx).is_ready()).is_some();
            if !fed && !stopped && self.poll_timer(cx).is_pending() {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Returns whether there was any input.
    fn feed(&mut self, cx: &Context<'_>) -> bool {
        self.graph.inbox.receive(&mut self.messages, cx.waker());
        let (now, mut fed) = (Instant::now().into_std(), !self.messages.is_empty());
        while let Some(message) = self.messages.pop_front() {
            let input = match message {
                Message::Input(input) => input,
                Message::Shutdown => {
                    Input::Shutdown { cutoff: after(now, self.graph.settings.shutdown_timeout) }
                }
                Message::Request { index, action, caller, answer } => {
                    self.requests += 1;
                    self.answers.insert(self.requests, answer);
                    Input::Request(Request { id: self.requests, index, action, caller })
                }
            };
            self.step(now, input);
        }
        if self.machine.next_timer().is_some_and(|at| at <= now) {
            self.step(now, Input::Timer);
            fed = true;
        }
        fed
    }

    /// Who gets a value changes first, then health, and then the rest happens in the machine's order.
    fn step(&mut self, now: std::time::Instant, input: Input<SharedFailure>) {
        self.machine.handle(now, input);
        let mut rest = Vec::new();
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                Effect::Offer { .. } | Effect::Withdraw { .. } => self.carry_out(effect),
                _ => rest.push(effect),
            }
        }
        self.publish();
        rest.into_iter().for_each(|effect| self.carry_out(effect));
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(at) = self.machine.next_timer().map(Instant::from_std) else {
            self.timer = None;
            return Poll::Pending;
        };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(at)));
        if timer.deadline() != at {
            timer.as_mut().reset(at);
        }
        timer.as_mut().poll(cx)
    }

    /// Shows the machine's state to other tasks, before any effect or event that follows from it.
    fn publish(&mut self) {
        let (graph, machine) = (&self.graph, &mut self.machine);
        graph.present.store(machine.present(), Ordering::Relaxed);
        if let Some(cutoff) = machine.cutoff().filter(|_| !graph.cutoff.initialized()) {
            let _ = graph.cutoff.set(cutoff.into());
            if graph.key.is_none() {
                graph.handle.shutdown_began(cutoff.into());
                graph.key_sets().for_each(|(_, keys)| keys.end());
            }
        }
        if graph.key.is_some() {
            // Health shows a key only as a whole.
            return while machine.next_changed().is_some() {};
        }
        let draining = graph.handle.shutdown_reason() != ShutdownReason::Failed;
        graph.handle.update_health(|health| {
            let mut changed = health.show_progress(machine.progress(), draining);
            while let Some(index) = machine.next_changed() {
                changed |= health.show(index, &machine.status(index), SharedFailure::get);
            }
            changed
        });
    }

    fn carry_out(&mut self, effect: Effect<SharedFailure>) {
        let graph = &self.graph;
        match effect {
            Effect::Run { index, epoch, hook } => self.run(index, epoch, hook),
            Effect::Interrupt { index } => graph.unit(index).epoch().interrupt_hook(),
            Effect::Offer { index } => {
                graph.slots.offer(index, graph.unit(index).epoch().advance(Access::Offered));
            }
            Effect::Withdraw { index, tasks } => {
                graph.slots.offer(index, false);
                graph.unit(index).epoch().withdraw(tasks);
                graph.key_set(index).into_iter().for_each(|keys| keys.cut_off(tasks));
            }
            Effect::Stop { index, reason, started, held } => {
                graph.slots.offer(index, false);
                graph.unit(index).epoch().advance(Access::Closed { held });
                let generation = self.machine.status(index).generation;
                let stop = Box::pin(Teardown::new(graph, index, generation, reason, started).run());
                if self.stop.is_none() {
                    self.stop = Some(stop);
                    return;
                }
                let spec = TaskSpec {
                    name: format!("stop {}", graph.name(index)).into(),
                    location: Location::caller(),
                    bindings: Bindings::new(),
                    span: Span::current(),
                };
                self.spawned_stops
                    .get_or_insert_with(|| graph.root.group())
                    .spawn(spec, stop, drop);
            }
            Effect::Answer { id, result } => {
                if let Some(answer) = self.answers.remove(&id) {
                    let _ = answer.send(result.map_err(|refusal| events::refusal(graph, refusal)));
                }
            }
            Effect::Emit(event) => {
                use kernel_core::machine::Event::{Ready, ShutdownBegan};
                self.announced |= matches!(event, Ready | ShutdownBegan);
                events::emit(graph, event);
            }
        }
    }

    fn run(&self, index: usize, number: u64, hook: Hook) {
        let (graph, unit) = (&self.graph, self.graph.unit(index));
        let mut epoch = unit.epoch();
        if epoch.number != number {
            if !epoch.owner.is_idle() {
                let cause = Cause::error(anyhow!("its last generation has not ended"));
                let stuck = Some(epoch.owner.tree().to_string().into());
                let failure =
                    Failure { stuck, ..Failure::new(graph.name(index), hook.into(), cause) };
                return graph.send(Input::HookEnded {
                    index,
                    epoch: number,
                    outcome: Outcome::Failed(failure.into()),
                    at: Instant::now().into_std(),
                    longest_poll: Duration::ZERO,
                    has_value: epoch.has_value(),
                });
            }
            epoch = unit.renew(number, &graph.root);
        }
        hook::bring_up(graph, index, epoch, hook);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.graph.inbox.close().into_iter().for_each(|unread| self.graph.log_unread(unread));
    }
}
