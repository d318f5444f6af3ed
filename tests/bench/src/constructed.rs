//! The constructor form: a call through an injected `Arc`, the time to ready, and a restart.

use std::any::TypeId;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::__private::{Constructed, Constructor, Descriptor, SharedSubsystem, SubsystemHooks};
use kernel::prelude::*;
use kernel::{App, Node};

use crate::catalogue::{self, Catalogue};
use crate::eager::{compare_with_critical_path, nap};
use crate::generate::Graph;
use crate::measure::{Flavor, interleave};
use crate::table;

pub fn run() -> Result<()> {
    let graph = Graph::layered(100);
    let sleepers = constructors::<true>(&graph);
    for flavor in Flavor::both()? {
        injected_call(&flavor)?;
        compare_with_critical_path(&flavor, "100 constructors", &graph, &sleepers);
        restart(&flavor)?;
    }
    Ok(())
}

struct Rates(u64);

#[subsystem]
impl Rates {
    fn new() -> Self {
        Self(black_box(19))
    }
}

#[subsystem]
struct Billing {
    #[inject]
    rates: Arc<Rates>,
}

/// The same as `Billing`, with no attribute.
struct ByHand {
    rates: Arc<Rates>,
}

#[inline(never)]
fn tax(rates: &Rates, amount: u64) -> u64 {
    amount * rates.0
}

fn time_calls(call: impl Fn(u64) -> u64) -> f64 {
    const CALLS: u64 = 200_000;
    let began = Instant::now();
    for amount in 0..CALLS {
        black_box(call(amount));
    }
    began.elapsed().as_secs_f64() / CALLS as f64
}

fn injected_call(flavor: &Flavor) -> Result<()> {
    let app = flavor.run(Kernel::builder().select::<Billing>().boot())?;
    let injected = flavor.run(app.enter(async { Billing::current() }));
    let by_hand = Arc::new(ByHand { rates: Arc::new(Rates::new()) });
    let [ours, theirs] = interleave(
        Duration::from_millis(300),
        [&|| time_calls(|amount| tax(&black_box(&injected).rates, amount)), &|| {
            time_calls(|amount| tax(&black_box(&by_hand).rates, amount))
        }],
    );
    table::ratio(
        ("A call through an injected `Arc`", flavor.name),
        &ours,
        ("by hand", &theirs),
        &[],
    );
    drop(injected);
    Ok(flavor.run(async move { app.shutdown().await })?)
}

/// A subsystem that is described at run time, whose constructor may take its [`nap`].
struct Described<const SLEEPS: bool>;

impl<const SLEEPS: bool> SharedSubsystem for Described<SLEEPS> {}

impl<const SLEEPS: bool> Constructed for Described<SLEEPS> {
    const CONSTRUCTOR: Constructor<Self> = Constructor {
        parameters: &[],
        call: |cx| {
            Box::pin(async {
                if SLEEPS {
                    tokio::time::sleep(nap(cx.name().parse()?)).await;
                }
                Ok(Self)
            })
        },
    };
}

pub fn constructors<const SLEEPS: bool>(graph: &Graph) -> Catalogue {
    catalogue::like(graph, || Descriptor {
        constructed: true,
        context: TypeId::of::<Described<SLEEPS>>,
        hooks: || &const { SubsystemHooks::constructed::<Described<SLEEPS>>() },
        ..Descriptor::BLANK
    })
}

#[subsystem(restart)]
struct Leaf {
    #[inject]
    _rates: Arc<Rates>,
}

fn restart(flavor: &Flavor) -> Result<()> {
    const RESTARTS: u32 = 100;
    let boot = |size: usize| {
        let mut catalogue = constructors::<false>(&Graph::layered(size - 2));
        catalogue.push(Leaf::DESCRIPTOR.get());
        flavor.run(Kernel::builder().__catalogue(catalogue).boot())
    };
    let restarts = |app: &App| {
        let handle = app.handle();
        flavor.run(async move {
            let began = Instant::now();
            for _ in 0..RESTARTS {
                handle.restart::<Leaf>().await.unwrap();
            }
            (began.elapsed() / RESTARTS).as_secs_f64()
        })
    };
    let (small, large) = (boot(10)?, boot(1000)?);
    let [in_large, in_small] =
        interleave(Duration::from_millis(500), [&|| restarts(&large), &|| restarts(&small)]);
    table::ratio(("Restart one leaf of 1,000", flavor.name), &in_large, ("of 10", &in_small), &[]);
    Ok(flavor.run(async move { small.shutdown().await.and(large.shutdown().await) })?)
}
