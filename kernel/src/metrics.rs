//! The figures of the reports, through the `metrics` facade.

use std::time::Duration;

use metrics::{Unit, counter, describe_counter, describe_gauge, gauge};

use crate::event::{Event, EventKind};
use crate::report::{BootReport, Completed, Recorder, Timeline};
use crate::{Builder, Stage};

impl Builder {
    /// Publishes the figures of the boot and the shutdown to the installed `metrics` recorder,
    /// and counts failures and restarts. Install the recorder before the boot.
    ///
    /// Needs the `metrics` feature, and an exporter built on `metrics` 0.25, such as
    /// `metrics-exporter-prometheus` 0.19. One built on another version receives nothing.
    ///
    /// Every name begins with `kernel_`. Labels hold subsystem, phase and stage names, and never
    /// an error's text or a task's name, of which there could be any number.
    ///
    /// ```no_run
    /// // Install the exporter first.
    /// kernel::Kernel::builder().metrics().main();
    /// ```
    pub fn metrics(self) -> Self {
        let recorder = Recorder::default();
        self.on_event(move |event| {
            follow(event);
            let Completed { boot: booted, shutdown } = recorder.observe(event);
            booted.iter().for_each(boot);
            shutdown.iter().for_each(|report| timeline("shutdown", report.timeline()));
        })
    }
}

fn follow(event: &Event) {
    match *event.kind() {
        EventKind::Planned { ref plan, .. } => {
            describe();
            plan.subsystems().filter(|s| !s.is_replaced()).for_each(|s| start_counting(s.name()));
            gauge!("kernel_running").set(0);
        }
        EventKind::Ready => gauge!("kernel_running").set(1),
        EventKind::ShutdownBegan { .. } => gauge!("kernel_running").set(0),
        EventKind::Failed { ref failure, .. } => {
            let labels = [("subsystem", failure.subsystem()), ("stage", failure.stage().name())];
            counter!("kernel_failures_total", &labels).increment(1);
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
fn start_counting(subsystem: &'static str) {
    use Stage::{Discard, Drain, Initialize, Start, Stop, Task};
    for stage in [Initialize, Start, Task, Drain, Stop, Discard] {
        let labels = [("subsystem", subsystem), ("stage", stage.name())];
        counter!("kernel_failures_total", &labels).increment(0);
    }
    counter!("kernel_task_restarts_total", "subsystem" => subsystem).increment(0);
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
    for hook in timeline.hooks() {
        let labels = [("subsystem", hook.subsystem()), ("stage", hook.stage().name())];
        seconds("kernel_hook_seconds", &labels, hook.elapsed());
        seconds("kernel_hook_longest_poll_seconds", &labels, hook.longest_poll());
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
        ("kernel_hook_seconds", "One hook of a subsystem"),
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
    metrics::describe_histogram!(
        "kernel_task_blocked_seconds",
        Unit::Seconds,
        "Each new longest time, from 50 ms up, that a task held its thread"
    );
}
