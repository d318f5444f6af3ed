//! Takes lines from any thread and writes them to stderr on one of its own, so that a stderr that
//! nobody reads holds nobody up.
//!
//! tracing-appender does a similar job, but when it is full it drops the newest lines, which are
//! those of the shutdown.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tracing::Level;

/// Past this many bytes, the oldest lines are dropped.
const CAPACITY: usize = 8 << 20;
/// A pipe takes a write of this size whole, so no line that fits is ever cut or interleaved.
const BATCH: usize = 4096;
/// How long the caller waits for an error to be written, since the process may be about to end.
const ERROR_WAIT: Duration = Duration::from_millis(100);
/// At the end, a stderr that takes nothing for this long is given up on.
const STALL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(5);

pub(crate) struct Queue {
    state: Mutex<State>,
    filled: Condvar,
    written: Condvar,
    /// Gives the line that stands for this many dropped ones.
    notice: fn(u64) -> String,
}

struct State {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Lines that were dropped since the last notice.
    dropped: u64,
    /// How many lines were ever pushed, and how many of those are written or dropped.
    pushed: u64,
    done: u64,
    /// The number of the line that says why the process ends, or 0.
    final_error: u64,
    /// A wait has timed out, so nobody waits again until the queue has been empty.
    behind: bool,
    /// The process may end at any moment, so every line is waited for.
    closed: bool,
    /// Until there is a thread, callers write for themselves.
    has_writer: bool,
    /// A notification is a system call, so it is made only when it wakes someone.
    writer_is_idle: bool,
    waiters: usize,
}

impl Queue {
    pub(super) const fn new(notice: fn(u64) -> String) -> Self {
        let state = State {
            lines: VecDeque::new(),
            bytes: 0,
            dropped: 0,
            pushed: 0,
            done: 0,
            final_error: 0,
            behind: false,
            closed: false,
            has_writer: false,
            writer_is_idle: false,
            waiters: 0,
        };
        Self { state: Mutex::new(state), filled: Condvar::new(), written: Condvar::new(), notice }
    }

    /// Starts the writer's thread, unless an earlier `main` has.
    pub(super) fn open(&'static self) -> io::Result<()> {
        let mut state = self.lock();
        if !state.has_writer {
            thread::Builder::new().name("kernel-stderr".into()).spawn(|| self.drain())?;
        }
        (state.has_writer, state.closed) = (true, false);
        Ok(())
    }

    pub(crate) fn push(&self, line: &[u8], level: Level) {
        self.add(line, level, false);
    }

    /// Pushes the error that the process ends with, which `close` does not skip.
    pub(super) fn push_final_error(&self, line: &[u8]) {
        self.add(line, Level::ERROR, true);
    }

    fn add(&self, line: &[u8], level: Level, is_final_error: bool) {
        let line = line.to_vec();
        let mut state = self.lock();
        if !state.has_writer {
            drop(state);
            return write(&line);
        }
        state.pushed += 1;
        if is_final_error {
            state.final_error = state.pushed;
        }
        state.bytes += line.len();
        state.lines.push_back(line);
        state.shrink_to(CAPACITY, 1);
        if std::mem::take(&mut state.writer_is_idle) {
            self.filled.notify_one();
        }
        if level == Level::ERROR || state.closed {
            self.catch_up(state);
        }
    }

    /// Waits a moment for the lines so far, and says whether stderr has taken them.
    pub(super) fn flush_briefly(&self) -> bool {
        self.catch_up(self.lock())
    }

    fn catch_up(&self, state: MutexGuard<'_, State>) -> bool {
        if state.behind {
            return false;
        }
        let last = state.pushed;
        let mut state = self.wait(state, ERROR_WAIT, last);
        state.behind |= state.done < last;
        !state.behind
    }

    /// Waits until every line is written, stderr has stalled, or `limit` has passed. Half-way
    /// there, a slow reader loses the older lines so that it gets the last ones. Lines that
    /// come after the call are not waited for, and displace none of those.
    pub(super) fn close(&self, limit: Duration) {
        let began = Instant::now();
        let mut state = self.lock();
        state.closed = true;
        let last = state.pushed;
        let (mut done, mut progressed, mut skipped) = (state.done, began, false);
        while state.done < last {
            if state.done > done {
                (done, progressed) = (state.done, Instant::now());
            }
            if began.elapsed() >= limit || progressed.elapsed() >= STALL {
                state.behind = true;
                return;
            }
            if began.elapsed() >= limit / 2 && !std::mem::replace(&mut skipped, true) {
                state.skip_to(last);
            }
            state = self.wait(state, RETRY, last);
        }
    }

    fn wait<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        limit: Duration,
        line: u64,
    ) -> MutexGuard<'a, State> {
        state.waiters += 1;
        let waited = self.written.wait_timeout_while(state, limit, |state| state.done < line);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state
    }

    fn drain(&self) -> ! {
        let mut batch = Vec::with_capacity(BATCH);
        let mut state = self.lock();
        loop {
            while state.lines.is_empty() {
                (state.behind, state.writer_is_idle) = (false, true);
                state = self.filled.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
            let dropped = std::mem::take(&mut state.dropped);
            state.take_batch(&mut batch);
            let taken = state.pushed - state.lines.len() as u64;
            drop(state);

            if dropped > 0 {
                write((self.notice)(dropped).as_bytes());
            }
            write(&batch);
            batch.clear();
            batch.shrink_to(BATCH);

            state = self.lock();
            state.done = taken;
            if state.waiters > 0 {
                self.written.notify_all();
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// The newest `keep` lines stay, however long they are.
    fn shrink_to(&mut self, capacity: usize, keep: usize) {
        while self.bytes > capacity && self.lines.len() > keep {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
            self.dropped += 1;
        }
    }

    /// Drops what comes before the batch that ends with line number `last`, except the final error.
    fn skip_to(&mut self, last: u64) {
        let newer = (self.pushed - last) as usize;
        let newer_bytes: usize = self.lines.iter().rev().take(newer).map(Vec::len).sum();
        let after_final_error = (self.pushed - self.final_error) as usize;
        let final_error = self.lines.iter().nth_back(after_final_error).cloned();
        self.shrink_to(newer_bytes + BATCH, newer + 1);
        if let Some(final_error) = final_error.filter(|_| self.lines.len() <= after_final_error) {
            self.dropped -= 1;
            self.bytes += final_error.len();
            self.lines.push_front(final_error);
        }
    }

    fn take_batch(&mut self, batch: &mut Vec<u8>) {
        while let Some(line) = self.lines.front()
            && (batch.is_empty() || batch.len() + line.len() <= BATCH)
        {
            batch.extend_from_slice(line);
            self.bytes -= line.len();
            self.lines.pop_front();
        }
    }
}

/// Like `write_all`, but it also waits for a stderr that another process has made non-blocking.
fn write(mut bytes: &[u8]) {
    let mut stderr = io::stderr().lock();
    while !bytes.is_empty() {
        match stderr.write(bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(RETRY),
            // There is nowhere left to report it.
            _ => return,
        }
    }
}
