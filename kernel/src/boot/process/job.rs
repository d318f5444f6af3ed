//! A process that does one job and exits.

use std::cell::Cell;
use std::fmt;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context as _, anyhow, bail};
use kernel_core::{AnyValue, Dependency, Descriptor, Edge, Key, NodeRef, Own, Plan, Shared, Taken};
use tokio::sync::oneshot;

use super::{Ending, Purpose};
use crate::boot::Keyed;
use crate::boot::builder::Builder;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::handle::Handle;
use crate::error::Cause;
use crate::event::{EventKind, ShutdownReason};
use crate::inject::Wanted;
use crate::inject::parameter::Weakly;
use crate::unwind::{catch_panic, shielded};

impl Builder {
    /// Like [`main`](Self::main), but boots only what the parameters of `job` need, runs it, and
    /// shuts down. See [`Job`] for what it may take.
    ///
    /// Where `Kernel::service` reads the command line, one word before the flags is taken to have
    /// chosen the job, as in `shop migrate`. Any other word is an error, with status 2.
    ///
    /// | The job | Exit status |
    /// |---|---|
    /// | Returned `Ok`, and the shutdown was clean | 0 |
    /// | Was dropped because of a signal | After the shutdown, the process dies by that signal, which a shell shows as 130 or 143 |
    /// | Failed, panicked, or did not finish for another reason | 1, or a code other than 0 that was [requested](Handle::request_exit) |
    ///
    /// ```no_run,standalone_crate
    /// # use std::sync::Arc;
    /// # use kernel::prelude::*;
    /// # struct Db;
    /// # #[subsystem]
    /// # impl Db { fn new() -> Self { Self } }
    /// # impl Db { async fn migrate(&self) -> std::io::Result<()> { Ok(()) } }
    /// fn main() -> ExitCode {
    ///     Kernel::builder().main_job(async |db: Arc<Db>| {
    ///         db.migrate().await?;
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// # Panics
    /// In async code, as `main` does.
    pub fn main_job<P, J: Job<P>>(mut self, job: J) -> ExitCode {
        const { refuse_members(J::EDGES) };
        let mut needed = Vec::new();
        for edge in J::EDGES {
            match edge {
                Edge::Wants(node) => self.selection.wanted.push(node.get()),
                _ => needed.extend(edge.target()),
            }
        }
        self.selection.for_job = true;
        self.settings.is_job = true;
        self.selection.needed.extend(&needed);
        // Whoever holds a `Keyed` keeps running while its keys follow a restart.
        needed.retain(|node| !node.is_key_set);
        let job = async |values: JobValues| job.call(&values).await;
        self.run_process(Purpose::Job, Box::new(|builder| Box::pin(run(builder, needed, job))))
    }
}

const fn refuse_members(mut edges: &[Edge]) {
    while let [edge, rest @ ..] = edges {
        assert!(
            !matches!(edge.target(), Some(node) if node.per.is_some()),
            "a job cannot take what exists for each key\nhelp: take a `kernel::Keyed` and open a key"
        );
        edges = rest;
    }
}

async fn run(
    mut builder: Builder,
    needed: Vec<&'static Descriptor>,
    job: impl AsyncFnOnce(JobValues) -> crate::Result<()>,
) -> Ending {
    let handle = builder.handle();
    let graph = Arc::clone(builder.main.graph.insert(Arc::default()));
    let finished = Cell::new(false);
    let outage = Arc::new(Outage::default());
    let observer = outage.clone();
    let outcome = builder.on_event(move |event| observer.observe(event.kind())).run(async {
        let graph = graph.get().and_then(Weak::upgrade).context("the kernel has stopped")?;
        // Before the values are read, so that no restart falls between the two.
        let went_down = outage.watch(&graph.plan, &needed);
        let values = JobValues::read(&graph, &needed, &handle)?;
        drop(graph);
        let mut job = DropShielded(Some(Box::pin(job(values))));
        let ended = tokio::select! {
            biased;
            ended = catch_panic(job.0.as_mut().expect("only the drop takes it")) => ended,
            Ok(name) = went_down => bail!("`{name}` went down, and the job was using it"),
        };
        ended.unwrap_or_else(|payload| Err(anyhow!("the job {}", Cause::caught(payload))))?;
        finished.set(true);
        Ok(())
    });
    let outcome = outcome.await;

    let reason = handle.shutdown_requested().await;
    let requested = handle.exit_code().filter(|&code| code != 0);
    Ending {
        status: requested.unwrap_or(outcome.is_err().into()),
        signal: match reason {
            ShutdownReason::Signal(name) if !finished.get() => Some(name),
            _ => None,
        },
        error: outcome.err().map(|error| match error.is_interrupted() {
            true => format!("the job was interrupted ({reason})"),
            false => error.to_string(),
        }),
    }
}

/// A job that is dropped half-way runs destructors, and a panic there must not skip the shutdown.
struct DropShielded<F>(Option<F>);

impl<F> Drop for DropShielded<F> {
    fn drop(&mut self) {
        shielded(|| drop(self.0.take()));
    }
}

/// Tells a job that one of its parameters is being rebuilt, and so is dead.
#[derive(Default)]
struct Outage(Mutex<Option<(Vec<&'static str>, oneshot::Sender<&'static str>)>>);

impl Outage {
    fn watch(&self, plan: &Plan, needed: &[&Descriptor]) -> oneshot::Receiver<&'static str> {
        let providers = needed.iter().filter_map(|node| plan.index_of(node));
        let names = providers.map(|index| plan.nodes()[index].descriptor.name).collect();
        let (sender, went_down) = oneshot::channel();
        *lock(&self.0) = Some((names, sender));
        went_down
    }

    fn observe(&self, event: &EventKind) {
        if let EventKind::Down { subsystem, .. } = event
            && let Some((_, sender)) = lock(&self.0).take_if(|(names, _)| names.contains(subsystem))
        {
            let _ = sender.send(subsystem);
        }
    }
}

/// An async closure or function that [`Builder::main_job`] can run.
///
/// It returns `kernel::Result<()>` and has up to eight parameters, each with its type written out:
///
/// | Parameter | Gives |
/// |---|---|
/// | `Arc<T>`, `&T` | a config, an input, a constructor-form subsystem, or a long-form one's context |
/// | `Arc<T>`, `&T`, `T` | what a `#[subsystem]` function provides |
/// | [`Of<f>`](crate::Of) | what the function `f` provides, where another provides the same type |
/// | `Arc<dyn Trait>` | the implementer of an interface |
/// | [`Wanted<T>`](Wanted) | any of those while it runs, and nothing while it is absent or down |
/// | [`Keyed<K>`](Keyed) | the means to open keys |
/// | [`Handle`] | the kernel's handle |
///
/// What it takes without `Wanted` is mandatory, even if that is `optional`. If that goes down for a
/// restart, the job is dropped and fails.
///
/// ```standalone_crate
/// use kernel::Of;
/// use kernel::prelude::*;
///
/// #[subsystem]
/// fn first() -> u16 {
///     8000
/// }
///
/// #[subsystem]
/// fn last() -> u16 {
///     8010
/// }
///
/// #[subsystem]
/// fn host() -> String {
///     "localhost".into()
/// }
///
/// fn main() -> ExitCode {
///     Kernel::builder().main_job(async |host: &String, from: Of<first>, to: Of<last>| {
///         assert_eq!(format!("{host}:{}-{}", *from, *to), "localhost:8000-8010");
///         Ok(())
///     })
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "this is not a job that the kernel can run",
    label = "expected an async closure such as `async |db: Arc<Db>| {{ ..; Ok(()) }}`",
    note = "write each parameter's type: `Arc<T>` or `&T` of a config, an input, a subsystem or \
            what a `#[subsystem] fn` returns, `Arc<dyn Trait>`, or `Handle`",
    note = "return `kernel::Result<()>`"
)]
pub trait Job<Parameters> {
    #[doc(hidden)]
    const EDGES: &'static [Edge];

    #[doc(hidden)]
    fn call(self, values: &JobValues) -> impl Future<Output = crate::Result<()>>;
}

/// A parameter of a [`Job`].
pub trait JobParameter<How> {
    /// What the plan needs for it.
    const EDGE: Edge;

    /// `Self`, with the lifetime of the values if it borrows.
    type Given<'a>;

    /// Reads it.
    fn read(values: &JobValues) -> Self::Given<'_>;
}

impl<T, Form, By> JobParameter<(Form, By)> for T
where
    T: Dependency<(Form, By)> + Taken<(Form, By)>,
{
    const EDGE: Edge = Edge::DependsOn(<T as Dependency<_>>::NODE);

    type Given<'a> = <T as Dependency<(Form, By)>>::Given<'a>;

    fn read(values: &JobValues) -> Self::Given<'_> {
        let Held { provider, value, .. } = values.of(<T as Dependency<_>>::NODE);
        <T as Dependency<_>>::read(value, provider)
    }
}

impl<T: ?Sized, Form, By> JobParameter<(Shared<Weakly<Form>>, By)> for Wanted<T>
where
    Arc<T>: for<'a> Dependency<(Form, By), Given<'a> = Arc<T>> + Taken<(Form, By)>,
{
    const EDGE: Edge = Edge::Wants(<Arc<T> as Dependency<_>>::NODE);

    type Given<'a> = Self;

    fn read(values: &JobValues) -> Self {
        let graph = values.graph();
        let index = graph.plan.index_of(<Arc<T> as Dependency<_>>::NODE.get());
        index.map_or_else(Self::absent, |index| {
            let provider = graph.plan.nodes()[index].descriptor;
            Self::live(graph.slots.live(index), provider, <Arc<T> as Dependency<_>>::read)
        })
    }
}

impl<K: Key> JobParameter<Own> for Keyed<K> {
    const EDGE: Edge = Edge::DependsOn(K::SET);

    type Given<'a> = Self;

    fn read(values: &JobValues) -> Self {
        Self::of(&values.graph()).expect("what a job takes is planned")
    }
}

impl JobParameter<Own> for Handle {
    const EDGE: Edge = Edge::None;

    type Given<'a> = Handle;

    fn read(values: &JobValues) -> Handle {
        values.handle.clone()
    }
}

/// The first bound lets rustc infer the parameters; the second lets them borrow.
macro_rules! jobs {
    ($(($($parameter:ident $how:ident),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<F, $($parameter: JobParameter<$how>, $how),*> Job<($(($parameter, $how),)*)> for F
        where
            F: AsyncFnOnce($($parameter),*) -> crate::Result<()>,
            F: for<'a> AsyncFnOnce($($parameter::Given<'a>),*) -> crate::Result<()>,
        {
            const EDGES: &'static [Edge] = &[$($parameter::EDGE),*];

            async fn call(self, _values: &JobValues) -> crate::Result<()> {
                #[allow(non_snake_case, reason = "named after their types")]
                async fn apply<$($parameter),*>(
                    job: impl AsyncFnOnce($($parameter),*) -> crate::Result<()>,
                    ($($parameter,)*): ($($parameter,)*),
                ) -> crate::Result<()> {
                    job($($parameter),*).await
                }
                apply::<$($parameter::Given<'_>),*>(self, ($($parameter::read(_values),)*)).await
            }
        }
    )*};
}

jobs! {
    ()
    (P1 H1)
    (P1 H1, P2 H2)
    (P1 H1, P2 H2, P3 H3)
    (P1 H1, P2 H2, P3 H3, P4 H4)
    (P1 H1, P2 H2, P3 H3, P4 H4, P5 H5)
    (P1 H1, P2 H2, P3 H3, P4 H4, P5 H5, P6 H6)
    (P1 H1, P2 H2, P3 H3, P4 H4, P5 H5, P6 H6, P7 H7)
    (P1 H1, P2 H2, P3 H3, P4 H4, P5 H5, P6 H6, P7 H7, P8 H8)
}

/// What the parameters of a job are read from. It is dropped with the job.
pub struct JobValues {
    graph: Weak<Graph>,
    handle: Handle,
    held: Vec<Held>,
}

struct Held {
    node: &'static Descriptor,
    /// The node itself, or the implementer of an interface.
    provider: &'static Descriptor,
    value: AnyValue,
}

impl JobValues {
    fn read(
        graph: &Arc<Graph>,
        needed: &[&'static Descriptor],
        handle: &Handle,
    ) -> crate::Result<Self> {
        let hold = |&node: &&'static Descriptor| {
            let held = graph.plan.index_of(node).and_then(|index| {
                let provider = graph.plan.nodes()[index].descriptor;
                Some(Held { node, provider, value: graph.slots.get(index)? })
            });
            held.with_context(|| format!("`{}` is not running", node.name))
        };
        let held = needed.iter().map(hold).collect::<crate::Result<_>>()?;
        Ok(Self { graph: Arc::downgrade(graph), handle: handle.clone(), held })
    }

    fn graph(&self) -> Arc<Graph> {
        self.graph.upgrade().expect("the kernel outlives its job")
    }

    fn of(&self, node: NodeRef) -> &Held {
        let held = self.held.iter().find(|held| NodeRef::new(held.node) == node);
        held.expect("each parameter names its node")
    }
}

impl fmt::Debug for JobValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.held.iter().map(|held| held.node.name)).finish()
    }
}
