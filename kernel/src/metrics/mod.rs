//! The figures of the reports, through the `metrics` facade.

#[cfg(feature = "prometheus")]
pub(crate) mod prometheus;

use std::time::Duration;

use metrics::{Unit, counter, describe_counter, describe_gauge, gauge};

use crate::event::{DownReason, EventKind, HookOutcome};
use crate::report::{BootReport, Timeline};
use crate::{Builder, Handle, PlannedSubsystem, Stage};

impl Builder {
    /// Publishes the figures of the boot and the shutdown to the installed `metrics` recorder,
    /// and counts failures, retries and restarts. Install the recorder before the boot.
    ///
    /// Needs the `metrics` feature, and an exporter built on `metrics` 0.25, such as
    /// `metrics-exporter-prometheus` 0.19. One built on another version receives nothing, and no
    /// error says so. `cargo tree --invert metrics` calls the name ambiguous if a program has two.
    ///
    /// A report's gauges are set when it is complete, and a hook's each time it ends. Counters are
    /// there from the start, at 0. The recorder is called on the kernel's own tasks, so it must not
    /// block. Two kernels in one process write to the same series.
    ///
    /// Every name begins with `kernel_`. Labels hold subsystem, phase and stage names, and never
    /// an error's text or a task's name, of which there could be any number.
    ///
    /// ```no_run
    /// // Install the exporter first.
    /// kernel::Kernel::builder().metrics().main();
    /// ```
    pub fn metrics(self) -> Self {
        // Not a listener: on a thread of its own, that would miss a thread-local recorder.
        self.handle().shared.observer.get_or_init(|| publish);
        self
    }
}

fn publish(handle: &Handle, event: &EventKind) {
    follow(event);
    counter!("kernel_dropped_events_total").absolute(handle.dropped_events());
    let (booted, shutdown) = handle.reports_completed_by(event);
    booted.iter().for_each(boot);
    shutdown.iter().for_each(|report| timeline("shutdown", report.timeline()));
}

fn follow(event: &EventKind) {
    let up = |subsystem: &'static str| gauge!("kernel_subsystem_up", "subsystem" => subsystem);
    match *event {
        EventKind::Planned { ref plan, .. } => {
            describe();
            for planned in plan.subsystems().filter(|planned| !planned.is_replaced()) {
                up(planned.name()).set(0);
                [planned].into_iter().chain(planned.per_key()).for_each(start_counting);
                if planned.is_restartable() {
                    start_counting_restarts(planned.name());
                }
            }
            gauge!("kernel_running").set(0);
        }
        EventKind::Ready => gauge!("kernel_running").set(1),
        EventKind::ShutdownBegan { .. } => gauge!("kernel_running").set(0),
        EventKind::HookBegan { subsystem, stage } if stage > Stage::Task => up(subsystem).set(0),
        EventKind::HookEnded { subsystem, stage, ref outcome, elapsed, longest_poll, .. } => {
            let labels = [("subsystem", subsystem), ("stage", stage.name())];
            seconds("kernel_hook_seconds", &labels, elapsed);
            seconds("kernel_hook_longest_poll_seconds", &labels, longest_poll);
            if let (Stage::Start, HookOutcome::Succeeded) = (stage, outcome) {
                up(subsystem).set(1);
            }
        }
        EventKind::Failed { ref failure, .. } => {
            let labels = [("subsystem", failure.subsystem()), ("stage", failure.stage().name())];
            counter!("kernel_failures_total", &labels).increment(1);
        }
        EventKind::Retrying { subsystem, .. } => {
            counter!("kernel_retries_total", "subsystem" => subsystem).increment(1);
        }
        EventKind::Down { subsystem, reason } => {
            up(subsystem).set(0);
            let labels = [("subsystem", subsystem), ("reason", reason.code())];
            counter!("kernel_down_total", &labels).increment(1);
        }
        EventKind::Rebuilding { subsystem, generation } => {
            gauge!("kernel_generation", "subsystem" => subsystem).set(generation as f64);
        }
        EventKind::Leaked { subsystem, .. } => {
            counter!("kernel_leaks_total", "subsystem" => subsystem).increment(1);
        }
        EventKind::TaskRestarting { subsystem, .. } => {
            counter!("kernel_task_restarts_total", "subsystem" => subsystem).increment(1);
        }
        EventKind::TaskBlocked { subsystem, longest_poll, .. } => {
            let polls =
                metrics::histogram!("kernel_task_blocked_seconds", "subsystem" => subsystem);
            polls.record(longest_poll);
        }
        _ => {}
    }
}

/// A counter that first appears at 1 shows no increase, so an alert would miss the first failure.
fn start_counting(planned: PlannedSubsystem<'_>) {
    use Stage::{Discard, Drain, Initialize, Start, Stop, Task};

    let subsystem = ("subsystem", planned.name());
    for stage in [Initialize, Start, Task, Drain, Stop, Discard] {
        counter!("kernel_failures_total", &[subsystem, ("stage", stage.name())]).increment(0);
    }
    counter!("kernel_task_restarts_total", &[subsystem]).increment(0);
    if planned.is_constructed() {
        counter!("kernel_retries_total", &[subsystem]).increment(0);
        counter!("kernel_leaks_total", &[subsystem]).increment(0);
    }
}

fn start_counting_restarts(name: &'static str) {
    use DownReason::{Failed, Following, Held, Restarted};

    let subsystem = ("subsystem", name);
    gauge!("kernel_generation", &[subsystem]).set(1);
    for reason in [Failed, Restarted, Held, Following("")] {
        counter!("kernel_down_total", &[subsystem, ("reason", reason.code())]).increment(0);
    }
}

fn seconds(name: &'static str, labels: &[(&'static str, &'static str)], time: Duration) {
    gauge!(name, labels).set(time);
}

fn boot(report: &BootReport) {
    if let Some(time) = report.time_to_ready() {
        seconds("kernel_time_to_ready_seconds", &[], time);
    }
    gauge!("kernel_active_subsystems").set(report.active() as f64);
    for wait in report.waits() {
        for (barrier, time) in [("phase", wait.for_phase()), ("round", wait.for_round())] {
            let labels = [("subsystem", wait.subsystem()), ("barrier", barrier)];
            seconds("kernel_barrier_wait_seconds", &labels, time);
        }
    }
    for removed in report.removed() {
        let labels = [("subsystem", removed.subsystem()), ("reason", removed.code())];
        gauge!("kernel_removed", &labels).set(1);
    }
    timeline("boot", report.timeline());
}

fn timeline(during: &'static str, timeline: &Timeline) {
    let during = ("during", during);
    seconds("kernel_elapsed_seconds", &[during], timeline.elapsed());
    seconds("kernel_critical_path_seconds", &[during], timeline.critical_path_time());
    seconds("kernel_eager_saving_seconds", &[during], timeline.eager_saving());
    for timing in timeline.phases() {
        let phase = timing.phase().name();
        seconds("kernel_phase_seconds", &[during, ("phase", phase)], timing.elapsed());
        for round in timing.rounds() {
            let number = round.round().to_string();
            gauge!("kernel_round_seconds", "phase" => phase, "round" => number)
                .set(round.elapsed());
        }
    }
}

fn describe() {
    for (name, text) in [
        ("kernel_time_to_ready_seconds", "From the beginning of the boot to readiness"),
        ("kernel_elapsed_seconds", "The whole boot or shutdown, whether or not it succeeded"),
        ("kernel_critical_path_seconds", "The time that no schedule could overlap"),
        ("kernel_eager_saving_seconds", "What the eager schedule would have saved"),
        ("kernel_phase_seconds", "Starting or stopping the subsystems of a phase"),
        ("kernel_round_seconds", "Starting the subsystems of a round"),
        ("kernel_hook_seconds", "The latest run of one hook of a subsystem"),
        ("kernel_hook_longest_poll_seconds", "The longest that a hook held its thread"),
        ("kernel_barrier_wait_seconds", "How long a subsystem that could start was held back"),
    ] {
        describe_gauge!(name, Unit::Seconds, text);
    }
    describe_gauge!("kernel_running", "1 from the end of the boot until the shutdown begins");
    describe_gauge!("kernel_active_subsystems", "Subsystems running at the end of the boot");
    describe_gauge!("kernel_removed", "1 for each subsystem that the boot went on without");
    describe_counter!("kernel_failures_total", "Hooks and tasks that failed");
    describe_counter!("kernel_task_restarts_total", "Restarts of supervised tasks");
    describe_gauge!(
        "kernel_subsystem_up",
        "1 from the end of a subsystem's start until it goes down"
    );
    describe_gauge!("kernel_generation", "How often the kernel has begun to build a subsystem");
    describe_counter!("kernel_retries_total", "Failed calls of a constructor that is tried again");
    describe_counter!("kernel_down_total", "Times that a subsystem was put or kept out of service");
    describe_counter!("kernel_leaks_total", "Values that were still held after their stop");
    describe_counter!("kernel_dropped_events_total", "Events that the log or a listener missed");
    metrics::describe_histogram!(
        "kernel_task_blocked_seconds",
        Unit::Seconds,
        "Each new longest time, from 50 ms up, that a task held its thread"
    );
}
