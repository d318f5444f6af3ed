//! Reports in Chrome's trace event format: a track for the kernel, and one for each subsystem.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::json::{hook_error, micros, outage};
use crate::error::Stage;
use crate::report::model::{BootReport, HookTiming, ShutdownReport, Timeline};

const KERNEL_TRACK: usize = 1;

impl BootReport {
    /// A Chrome trace, which Perfetto opens.
    pub fn to_trace(&self) -> String {
        let mut trace = Trace::new("boot", &self.timeline);
        if let Some(time) = self.config_time {
            trace.slice(KERNEL_TRACK, "config", Duration::ZERO, time, json!({}));
        }
        for wait in self.waits.iter().filter(|wait| micros(wait.for_round) > 0) {
            if let Some(start) = self.timeline.hook(wait.subsystem, Stage::Start) {
                let began = self.timeline.turn_began(start).saturating_sub(wait.for_round);
                trace.slice(
                    trace.track(wait.subsystem),
                    "barrier",
                    began,
                    wait.for_round,
                    json!({}),
                );
            }
        }
        for gone in &self.removed {
            let args = json!({ "reason": gone.reason.to_string() });
            trace.instant(trace.track(gone.subsystem), "removed", gone.at, args);
        }
        for down in &self.timeline.outages {
            trace.instant(trace.track(down.subsystem()), "down", down.since_boot(), outage(down));
        }
        let args = json!({ "error": self.error });
        trace.instant(KERNEL_TRACK, &self.outcome.to_string(), self.timeline.elapsed, args);
        trace.finish()
    }
}

impl ShutdownReport {
    /// A Chrome trace, which Perfetto opens.
    pub fn to_trace(&self) -> String {
        Trace::new("shutdown", &self.timeline).finish()
    }
}

struct Trace<'a> {
    timeline: &'a Timeline,
    events: Vec<Value>,
}

impl<'a> Trace<'a> {
    fn new(title: &str, timeline: &'a Timeline) -> Self {
        let mut trace = Self { timeline, events: Vec::new() };
        trace.describe(KERNEL_TRACK, "process_name", json!({ "name": title }));
        let subsystems = timeline.plan.subsystems().map(|s| (trace.track(s.name()), s.name()));
        let tracks: Vec<_> = [(KERNEL_TRACK, "kernel")].into_iter().chain(subsystems).collect();
        for (track, name) in tracks {
            trace.describe(track, "thread_name", json!({ "name": name }));
            trace.describe(track, "thread_sort_index", json!({ "sort_index": track }));
        }
        trace.slice(KERNEL_TRACK, title, Duration::ZERO, timeline.elapsed, json!({}));
        for phase in &timeline.phases {
            trace.slice(KERNEL_TRACK, phase.phase.name(), phase.began, phase.elapsed, json!({}));
            for round in &phase.rounds {
                let name = format!("round {}", round.round);
                let args = json!({ "subsystems": round.subsystems });
                trace.slice(KERNEL_TRACK, &name, round.began, round.elapsed, args);
            }
        }
        timeline.hooks.iter().for_each(|hook| trace.hook(hook));
        trace
    }

    fn hook(&mut self, hook: &HookTiming) {
        let track = self.track(hook.subsystem);
        let args = json!({
            "outcome": hook.outcome_name(),
            "error": hook_error(hook),
            "longest_poll_us": micros(hook.longest_poll),
            "constructor": hook.constructor,
            "generation": hook.generation,
            "attempts": hook.attempts,
        });
        self.slice(track, hook.stage.name(), hook.began, hook.elapsed, args);

        // The times of events are taken a little after a hook's own, and slices have to nest.
        let mut free = hook.began;
        let mut inner = |name: &str, span: Range<Duration>, args| {
            let began = span.start.clamp(free, hook.ended());
            free = span.end.clamp(began, hook.ended());
            self.slice(track, name, began, free - began, args);
        };
        for (retry, span) in hook.failed_attempts() {
            let args = json!({ "error": retry.failure.to_string() });
            inner(&format!("attempt {}", retry.attempt), span, args);
            inner("backoff", hook.backoff(retry), json!({}));
        }
    }

    fn track(&self, subsystem: &str) -> usize {
        self.timeline.index_of(subsystem).map_or(KERNEL_TRACK, |index| KERNEL_TRACK + 1 + index)
    }

    fn describe(&mut self, track: usize, name: &str, args: Value) {
        self.events.push(json!({ "ph": "M", "pid": 1, "tid": track, "name": name, "args": args }));
    }

    fn slice(&mut self, track: usize, name: &str, began: Duration, elapsed: Duration, args: Value) {
        // Rounding both ends, not the length, keeps a round inside its phase, as viewers demand.
        let (ts, end) = (micros(began), micros(began + elapsed));
        self.events.push(json!({
            "ph": "X", "pid": 1, "tid": track, "name": name, "ts": ts, "dur": end - ts, "args": args,
        }));
    }

    fn instant(&mut self, track: usize, name: &str, at: Duration, args: Value) {
        self.events.push(json!({
            "ph": "i", "s": "t", "pid": 1, "tid": track, "name": name, "ts": micros(at), "args": args,
        }));
    }

    fn finish(self) -> String {
        format!("{}\n", json!({ "displayTimeUnit": "ms", "traceEvents": self.events }))
    }
}
