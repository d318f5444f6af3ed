//! The order of hooks when nothing fails.

use kernel::Stage::{self, Initialize, Start as Starting, Stop as Stopping};
use kernel::event::EventKind;
use kernel::prelude::*;

use crate::script::{Script, scripted, secs};

scripted! {
    #[subsystem(phase = Services, name = "epsilon", depends_on = [Script, Beta])] Epsilon;
    #[subsystem(phase = Services, name = "gamma", depends_on = [Script])] Gamma;
    #[subsystem(phase = Services, name = "delta", depends_on = [Script, Alpha])] Delta;
    #[subsystem(phase = Services, name = "beta", depends_on = [Script])] Beta;
    #[subsystem(phase = Services, name = "alpha", depends_on = [Script])] Alpha;

    #[subsystem(phase = Services, depends_on = [Script, West, East])] Apex;
    #[subsystem(phase = Services, depends_on = [Script, Zenith])] West;
    #[subsystem(phase = Services, depends_on = [Script, Zenith])] East;
    #[subsystem(phase = Services, depends_on = [Script])] Zenith;

    #[subsystem(phase = Services, depends_on = [Script, Silent])] Above;
}

#[subsystem(phase = Services, depends_on = [Zenith])]
struct Silent;

impl Lifecycle for Silent {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

under_every_schedule!(
    the_smallest_ready_name_is_initialized_first,
    a_diamond_runs_each_hook_once_along_every_edge,
    order_passes_through_a_subsystem_without_hooks,
    every_initialize_ends_before_the_next_hook_begins,
    foundation_goes_one_at_a_time_and_phases_do_not_overlap,
    the_schedule_decides_what_starts_side_by_side,
    only_the_eager_schedule_stops_side_by_side,
);

async fn the_smallest_ready_name_is_initialized_first(schedule: Schedule) {
    let script = Script::new();
    let kernel = script.kernel(schedule, &["epsilon", "gamma", "delta"]);
    kernel.run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.ran(Initialize), ["alpha", "beta", "delta", "epsilon", "gamma"]);
    if schedule != Schedule::Eager {
        assert_eq!(script.ran(Stopping), ["gamma", "epsilon", "delta", "beta", "alpha"]);
    }
}

async fn a_diamond_runs_each_hook_once_along_every_edge(schedule: Schedule) {
    let script = Script::new().takes("East", Starting, 2).takes("West", Stopping, 2);
    script.kernel(schedule, &["Apex"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.ran(Initialize), ["Zenith", "East", "West", "Apex"]);
    for (user, used) in [("Apex", "East"), ("Apex", "West"), ("East", "Zenith"), ("West", "Zenith")]
    {
        script.assert_order(&[&format!("start {used} ok"), &format!("start {user}")]);
        script.assert_order(&[&format!("stop {user} ok"), &format!("stop {used}")]);
    }
    assert!(script.ran(Stage::Discard).is_empty());
}

async fn order_passes_through_a_subsystem_without_hooks(schedule: Schedule) {
    let script = Script::new().takes("Zenith", Starting, 1).takes("Above", Stopping, 1);
    script.kernel(schedule, &["Above"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["start Zenith ok", "start Above", "stop Above ok", "stop Zenith"]);
}

async fn every_initialize_ends_before_the_next_hook_begins(schedule: Schedule) {
    let script = Script::new().takes("Left", Initialize, 1).takes("Api", Initialize, 1);
    let _app = script.kernel(schedule, &["Base", "Left", "Right", "Api"]).boot().await.unwrap();
    script.assert_order(&[
        "initialize Left ok",
        "initialize Right",
        "initialize Api ok",
        "start Base",
    ]);
}

async fn foundation_goes_one_at_a_time_and_phases_do_not_overlap(schedule: Schedule) {
    let names = ["Base", "Floor", "Index", "Api"];
    let slow = |script: Script, name| script.takes(name, Starting, 1).takes(name, Stopping, 1);
    let script =
        slow(names.into_iter().fold(Script::new(), slow), "Left").takes("Left", Starting, 3);
    let kernel = script.kernel(schedule, &["Base", "Floor", "Left", "Api"]);
    kernel.run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["start Base ok", "start Floor", "start Floor ok", "start Left"]);
    script.assert_order(&["start Left ok", "start Api", "stop Api ok", "stop Left"]);
    script.assert_order(&["stop Left ok", "stop Floor", "stop Floor ok", "stop Base"]);
}

async fn the_schedule_decides_what_starts_side_by_side(schedule: Schedule) {
    let script = Script::new().takes("First", Starting, 1).takes("Second", Starting, 2);
    let script = script.takes("Left", Starting, 4);
    let _app = script.kernel(schedule, &["Second", "Left"]).boot().await.unwrap();
    let expected = match schedule {
        Schedule::Rounds => [0, 4, 6],
        Schedule::Sequential => [1, 5, 7],
        _ => [0, 1, 4],
    };
    let observed = [script.time_of("start Left"), script.time_of("start Second"), script.elapsed()];
    assert_eq!(observed, expected.map(secs));
}

async fn only_the_eager_schedule_stops_side_by_side(schedule: Schedule) {
    let script = Script::new().takes("Left", Stopping, 2).takes("Right", Stopping, 3);
    script.kernel(schedule, &["Join"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.elapsed(), secs(if schedule == Schedule::Eager { 3 } else { 5 }));
}

#[tokio::test(start_paused = true)]
async fn rounds_are_the_default_and_the_events_name_them() {
    let kernel = Kernel::builder().input(Script::new()).select_named("Join").select_named("Base");
    let handle = kernel.handle();
    kernel.run(async { Ok(()) }).await.unwrap();
    let outline = handle.events().into_iter().filter_map(|event| match event.kind() {
        EventKind::Planned { schedule, policy, .. } => Some(format!("{schedule:?} {policy:?}")),
        EventKind::RoundBegan { phase, round, subsystems, .. } => {
            Some(format!("{phase} {round} {}", subsystems.join("+")))
        }
        EventKind::Ready => Some("ready".into()),
        EventKind::ShutdownBegan { reason, .. } => Some(reason.to_string()),
        EventKind::Finished { error, .. } => Some(format!("finished {error:?}")),
        _ => None,
    });
    let expected = [
        "Rounds FailFast",
        "Foundation 1 Base",
        "Services 1 Left+Right",
        "Services 2 Join",
        "ready",
        "completed",
        "finished None",
    ];
    assert_eq!(outline.collect::<Vec<_>>(), expected);
}
