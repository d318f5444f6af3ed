//! `Context::with` against tokio's `task_local!`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::__private::Descriptor;
use kernel::Kernel;
use kernel::context::{Bindings, Context};

use crate::catalogue::{Empty, describe};
use crate::measure::{Flavor, interleave};
use crate::{alloc, table};

const READS: u64 = 200_000;

#[derive(Default)]
struct Value<const TENS: usize, const UNITS: usize>(u64);
impl<const TENS: usize, const UNITS: usize> Context for Value<TENS, UNITS> {}

/// The one that is read. It is bound first, so it is the outermost of the hundred.
type Wanted = Value<0, 0>;

tokio::task_local! {
    static LOCAL: Wanted;
}

/// An array of `$each::<Value<_, _>>` for a hundred distinct types.
macro_rules! hundred {
    ($each:ident) => { hundred!(@tens $each 0 1 2 3 4 5 6 7 8 9).concat() };
    (@tens $each:ident $($tens:literal)*) => { [$(hundred!(@units $each $tens 0 1 2 3 4 5 6 7 8 9)),*] };
    (@units $each:ident $tens:literal $($units:literal)*) => { [$($each::<Value<$tens, $units>> as _),*] };
}

fn add<T: Context + Default>(bindings: Bindings) -> Bindings {
    bindings.with(T::default())
}

fn provider<T: Context + Default>(index: usize) -> &'static Descriptor {
    describe::<Empty<T>>(index)
}

pub fn run() -> Result<()> {
    let adders: Vec<fn(Bindings) -> Bindings> = hundred!(add);
    let providers: Vec<fn(usize) -> &'static Descriptor> = hundred!(provider);
    for flavor in Flavor::both()? {
        for count in [1, 100] {
            let bound = adders[..count].iter().fold(Bindings::new(), |outer, add| add(outer));
            compare(&flavor, &format!("`Context::with`, {count} bound by `bind`"), &bound);

            let catalogue = (0..count).map(|index| providers[index](index)).collect();
            let app = flavor.run(Kernel::builder().__catalogue(catalogue).boot())?;
            let bound = flavor.run(app.enter(async { Bindings::capture() }));
            compare(&flavor, &format!("`Context::with`, {count} bound by a kernel"), &bound);
            flavor.run(async move { app.shutdown().await })?;
        }
        first_read(&flavor, &adders);
    }
    Ok(())
}

/// The worst case: the bindings change before every read, so none finds the thread's cache warm.
fn first_read(flavor: &Flavor, adders: &[fn(Bindings) -> Bindings]) {
    let bind_all = || adders.iter().fold(Bindings::new(), |outer, add| add(outer));
    let both = [bind_all(), bind_all()];
    let ours = || {
        let [a, b] = both.clone();
        let read = move || a.enter_sync(read_context) + b.enter_sync(read_context);
        flavor.run(async { time_reads(read) }) / 2.0
    };
    let read_local = || LOCAL.sync_scope(Wanted::default(), read_task_local);
    let local = || flavor.run(async move { time_reads(read_local) });
    let [ours, local] = interleave(Duration::from_millis(300), [&ours, &local]);
    let title = ("Enter 100 bindings and read for the first time", flavor.name);
    table::ratio(title, &ours, ("one `task_local!`", &local), &[]);
}

fn compare(flavor: &Flavor, work: &str, bindings: &Bindings) {
    let [ours, local] = interleave(
        Duration::from_millis(300),
        [&|| flavor.run(bindings.enter(async { time_reads(read_context) })), &|| {
            flavor.run(LOCAL.scope(Wanted::default(), async { time_reads(read_task_local) }))
        }],
    );
    let allocations = flavor.run(bindings.enter(async {
        alloc::start();
        time_reads(read_context);
        alloc::stop().calls
    }));
    assert_eq!(allocations, 0, "reading a context allocated");
    table::ratio((work, flavor.name), &ours, ("`task_local!`", &local), &[]);
}

// Neither is inlined, so no part of a lookup is hoisted out of the loop.
#[inline(never)]
fn read_context() -> u64 {
    Wanted::with(|value| value.0)
}

#[inline(never)]
fn read_task_local() -> u64 {
    LOCAL.with(|value| value.0)
}

fn time_reads(read: impl Fn() -> u64) -> f64 {
    let began = Instant::now();
    for _ in 0..READS {
        black_box(read());
    }
    began.elapsed().as_secs_f64() / READS as f64
}
