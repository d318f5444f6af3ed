//! Reports as JSON. Spelled out here, so that no change to a Rust type can change the format.

use std::time::Duration;

use kernel_core::PlannedSubsystem;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::plan::PlanReport;
use crate::error::Cause;
use crate::event::{DownReason, HookOutcome, Removal};
use crate::report::model::{BootReport, HookTiming, Outage, ShutdownReport, Timeline};

/// Raised when a field is removed or changes its meaning, and not when one is added.
const VERSION: u32 = 1;

pub(super) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(super) fn hook_error(hook: &HookTiming) -> Option<String> {
    match &hook.outcome {
        Some(HookOutcome::Failed(cause)) => Some(cause.to_string()),
        _ => None,
    }
}

fn list<T>(items: impl IntoIterator<Item = T>, entry: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(entry).collect()
}

impl PlanReport<'_> {
    /// The plan as JSON, with `"kind": "plan"` and `"version": 1`.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.value())
    }

    fn value(&self) -> Value {
        let plan = self.plan;
        json!({
            "kind": "plan",
            "version": VERSION,
            "configs": Value::from_iter(plan.configs()),
            "inputs": Value::from_iter(plan.inputs()),
            "subsystems": list(plan.subsystems(), planned),
            "left_out": list(plan.left_out(), |out| json!({
                "name": out.name(),
                "because_of": out.because_of(),
                "switched_off_by": out.switched_off_by(),
            })),
        })
    }
}

fn planned(subsystem: PlannedSubsystem<'_>) -> Value {
    let has_keys = subsystem.per_key().next().is_some();
    json!({
        "name": subsystem.name(),
        "phase": subsystem.phase().name(),
        "round": subsystem.round(),
        "optional": subsystem.is_optional(),
        "replaced": subsystem.is_replaced(),
        "constructor": subsystem.is_constructed(),
        "deferred": subsystem.is_deferred(),
        "restart": subsystem.is_restartable(),
        "depends_on": Value::from_iter(subsystem.depends_on()),
        "wants": Value::from_iter(subsystem.wants()),
        "collects_from": Value::from_iter(subsystem.collects_from()),
        "per_key": has_keys.then(|| list(subsystem.per_key(), planned)),
    })
}

impl BootReport {
    /// The report as JSON, with `"kind": "boot"` and `"version": 1`. Times are in microseconds.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.value())
    }

    fn value(&self) -> Value {
        let mut report = timeline("boot", &self.timeline);
        report["outcome"] = json!(self.outcome.to_string());
        report["error"] = json!(self.error);
        report["time_to_ready_us"] = json!(self.time_to_ready().map(micros));
        report["config_us"] = json!(self.config_time.map(micros));
        report["active"] = json!(self.active());
        report["plan"] = PlanReport::new(&self.timeline.plan).value();
        report["waits"] = list(&self.waits, |wait| {
            json!({
                "subsystem": wait.subsystem,
                "for_phase_us": micros(wait.for_phase),
                "for_round_us": micros(wait.for_round),
            })
        });
        report["removed"] = list(&self.removed, |gone| {
            let because_of = match gone.reason {
                Removal::Failed(_) | Removal::Disabled => None,
                Removal::DependencyFailed(name) | Removal::DependencyDisabled(name) => Some(name),
            };
            json!({
                "subsystem": gone.subsystem,
                "reason": gone.code(),
                "because_of": because_of,
                "message": gone.reason.to_string(),
            })
        });
        report
    }
}

impl ShutdownReport {
    /// The report as JSON, with `"kind": "shutdown"` and `"version": 1`. Times are in
    /// microseconds.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.value())
    }

    fn value(&self) -> Value {
        let mut report = timeline("shutdown", &self.timeline);
        report["reason"] = json!(self.reason.to_string());
        report["finished"] = json!(self.finished);
        report["since_boot_us"] = json!(micros(self.timeline.origin));
        report
    }
}

fn timeline(kind: &str, timeline: &Timeline) -> Value {
    json!({
        "kind": kind,
        "version": VERSION,
        "schedule": timeline.schedule_name(),
        "policy": timeline.policy_name(),
        "elapsed_us": micros(timeline.elapsed),
        "phases": list(&timeline.phases, |phase| json!({
            "phase": phase.phase.name(),
            "began_us": micros(phase.began),
            "elapsed_us": micros(phase.elapsed),
            "rounds": list(&phase.rounds, |round| json!({
                "round": round.round,
                "began_us": micros(round.began),
                "elapsed_us": micros(round.elapsed),
                "subsystems": round.subsystems,
            })),
        })),
        "hooks": list(&timeline.hooks, |hook| json!({
            "subsystem": hook.subsystem,
            "stage": hook.stage.name(),
            "began_us": micros(hook.began),
            "elapsed_us": micros(hook.elapsed),
            "longest_poll_us": micros(hook.longest_poll),
            "outcome": hook.outcome_name(),
            "error": hook_error(hook),
            "constructor": hook.constructor,
            "generation": hook.generation,
            "attempts": hook.attempts,
            "retries": list(&hook.retries, |retry| json!({
                "attempt": retry.attempt,
                "failed_at_us": micros(retry.failed_at),
                "delay_us": micros(retry.delay),
                "message": retry.failure.to_string(),
            })),
        })),
        "outages": list(&timeline.outages, outage),
        "leaks": list(&timeline.leaks, |leak| json!({
            "subsystem": leak.subsystem(),
            "clones": leak.clones(),
        })),
        "failures": list(&timeline.failures, |failure| json!({
            "subsystem": failure.subsystem(),
            "stage": failure.stage().name(),
            "task": failure.task(),
            "cause": match failure.cause() {
                Cause::Error(_) => "error",
                Cause::Panic(_) => "panic",
                Cause::Timeout(_) => "timeout",
            },
            "message": failure.to_string(),
        })),
        "blocked": list(&timeline.blocked, |blocked| json!({
            "subsystem": blocked.subsystem,
            "stage": blocked.stage.name(),
            "task": blocked.task(),
            "longest_poll_us": micros(blocked.longest_poll),
        })),
        "critical_path": timeline.critical_path(),
        "critical_path_us": micros(timeline.critical_path_time()),
        "eager_saving_us": micros(timeline.eager_saving()),
    })
}

pub(super) fn outage(outage: &Outage) -> Value {
    let because_of = match outage.reason() {
        DownReason::Following(name) => Some(name),
        _ => None,
    };
    json!({
        "subsystem": outage.subsystem(),
        "reason": outage.reason().code(),
        "because_of": because_of,
        "since_boot_us": micros(outage.since_boot()),
        "elapsed_us": micros(outage.elapsed()),
        "back_as": outage.back_as(),
    })
}

impl Serialize for PlanReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl Serialize for BootReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl Serialize for ShutdownReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}
