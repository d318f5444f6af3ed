//! Random graphs that obey the rules which the compiler and the plan enforce.

use std::time::Duration;

use fastrand::Rng;
use kernel_core::machine::{Edge, EdgeKind, Initialize, Restart, Shape, Spec};
use kernel_core::{Phase, Schedule};

const NAMES: [&str; 10] = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J"];
/// So long that the shutdown never gives up its order.
pub const AMPLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub retry: Option<Restart>,
    pub restart: Option<Restart>,
}

pub struct Graph {
    pub shape: Shape,
    pub rules: Vec<Rules>,
    pub shutdown_timeout: Duration,
}

pub fn random(rng: &mut Rng) -> Graph {
    let degrades = rng.u8(..4) > 0;
    let mut phases: Vec<_> =
        (0..rng.usize(2..=NAMES.len())).map(|_| Phase::ALL[rng.usize(..3)]).collect();
    phases.sort();
    let (mut specs, mut rules) = (Vec::<Spec>::new(), Vec::new());
    for (place, phase) in phases.into_iter().enumerate() {
        let constructed = rng.u8(..5) > 0;
        let follows = constructed && rng.u8(..4) > 0;
        let optional = phase != Phase::Foundation && rng.bool();
        let mut edges = Vec::new();
        for (index, other) in specs.iter().enumerate() {
            let may_need = (optional || !other.optional) && (follows || !other.follows);
            let kind = match rng.u8(..9) {
                0..3 if may_need => EdgeKind::Needs,
                3 if follows => EdgeKind::Collects,
                4 => EdgeKind::Wants,
                _ => continue,
            };
            edges.push(Edge { index, kind });
        }
        let is_late = |edge: &Edge| {
            edge.kind == EdgeKind::Needs && specs[edge.index].initialize != Initialize::Early
        };
        let initialize = match (constructed, edges.iter().any(is_late)) {
            (true, _) => Initialize::Never,
            (false, true) => Initialize::Deferred,
            (false, false) => Initialize::Early,
        };
        let retry = (constructed && rng.u8(..3) == 0).then(|| rule(rng));
        // One that follows with no rule of its own is a marked function.
        let restart = (follows && rng.u8(..6) > 0).then(|| rule(rng));
        rules.push(Rules { retry, restart });
        specs.push(Spec {
            name: NAMES[place],
            runs: true,
            phase,
            optional,
            tolerated: optional && degrades,
            follows,
            cancel_dependents: restart.is_some() && rng.u8(..4) == 0,
            initialize,
            init_timeout: Duration::from_secs(rng.u64(1..20)),
            start_timeout: Duration::from_secs(rng.u64(1..90)),
            stop_timeout: Duration::from_secs(rng.u64(1..10)),
            edges: edges.into(),
        });
    }
    let schedule = [Schedule::Rounds, Schedule::Sequential, Schedule::Eager][rng.usize(..3)];
    let shutdown_timeout = if rng.bool() { AMPLE } else { Duration::from_secs(rng.u64(1..25)) };
    Graph { shape: Shape::new(specs.into(), schedule, shutdown_timeout), rules, shutdown_timeout }
}

fn rule(rng: &mut Rng) -> Restart {
    match rng.u8(..4) {
        0 => Restart::new().limit(rng.u32(..3), Duration::from_secs(60)),
        _ => Restart::forever(),
    }
}
