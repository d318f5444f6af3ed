//! The macros, with their examples. rustdoc appends the arguments that `kernel-macros` lists for each.

/// Declares a subsystem: a part of the program that the kernel builds, starts and stops.
///
/// # On a function
/// The function provides what it returns, and its parameters are its dependencies. It may be `async`,
/// and runs after they have started.
///
/// ```no_run
/// use std::fs::File;
/// use std::io::Write;
/// use kernel::prelude::*;
///
/// #[subsystem(stop = File::sync_all)]
/// fn journal() -> std::io::Result<File> {
///     File::create("journal.txt")
/// }
///
/// #[subsystem]
/// fn begin(mut journal: &File) -> std::io::Result<()> {
///     writeln!(journal, "started")
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let app = Kernel::builder().select::<begin>().boot().await?;
/// assert_eq!(app.get::<journal>().metadata()?.len(), 8);
/// # Ok(app.shutdown().await?)
/// # }
/// ```
///
/// - A return type whose name ends in `Result` provides its first argument, or its `Ok` type if it
///   has none. The error converts into [`Error`](crate::Error), or is a `Box<dyn Error>`.
/// - The value is `Send + Sync + 'static`, and is not itself a `Result`, a subsystem, a config, an
///   input or an interface. A function that provides `()` is a step, for others' `depends_on`.
/// - `stop` names a function of `&T` or `T`, `async` or not, that returns `()` or a `Result`. For a
///   returned `Arc<T>` it may take `&T`.
/// - The function is not generic, and stays one that a test can call. Its name is also a
///   [type](crate::Function) that the whole crate may name, and other crates too if the function is
///   `pub`. A module of that name hides the type. The type would hide a crate, so the signature
///   cannot begin a path with that name.
///
/// # On an `impl`
/// `new` is the constructor, and its parameters are the dependencies. It may be `async`, and returns
/// `Self` or a `Result`. It runs after its dependencies have started. Other methods may carry
/// [marks](mod@crate::hooks).
///
/// ```standalone_crate
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// struct Ledger {
///     currency: &'static str,
/// }
///
/// #[subsystem]
/// impl Ledger {
///     async fn new() -> kernel::Result<Self> {
///         Ok(Self { currency: "EUR" })
///     }
/// }
///
/// // On a struct, the `#[inject]` fields are the dependencies and the others are `Default`.
/// #[subsystem]
/// struct Billing {
///     #[inject]
///     ledger: Arc<Ledger>,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let currency = Kernel::builder().run(async { Ok(Billing::current().ledger.currency) }).await?;
/// assert_eq!(currency, "EUR");
/// # Ok(())
/// # }
/// ```
///
/// The value is `Send + Sync`, and is its own [context](crate::context), so `Ledger::current()` reads
/// it. A generic type lists its `instances`. Each is a subsystem of its own, named as it is written.
///
/// # Parameters
/// A parameter or an `#[inject]` field is recognised by its type, so aliases work. A field cannot be a
/// reference.
///
/// | Type | Gives |
/// |---|---|
/// | `&T`, `Arc<T>` | What a function provides, a config, an input or a constructor-form subsystem. |
/// | `T` | A clone of what a function provides. A provided `Arc<T>` is also taken as `&T` or `Wanted<T>`. |
/// | `&FooContext`, `Arc<FooContext>` | The context of a long-form subsystem. |
/// | `Arc<dyn Trait>` | The implementer of an [interface](macro@crate::interface). |
/// | [`Wanted<T>`](crate::Wanted) | A handle to a subsystem that may be absent or down. |
/// | [`Collected<T>`](crate::Collected) | What other subsystems contributed. |
/// | [`Keyed<K>`](crate::Keyed) | The means to open [keys](macro@crate::key). |
/// | `&K`, [`&KeyName`](crate::KeyName) | With `per = K`: the key, and its name if `K` is a config with `each`. |
/// | [`Handle`](crate::Handle), [`Spawner`](crate::Spawner) | The kernel's handle, and the means to spawn this subsystem's tasks. |
/// | [`&Start<Self>`](crate::Start) | Both of those, and health checks. |
///
/// Where two functions provide one type, `#[from(replica)]` on the parameter or field says which.
///
/// # Names
/// Subsystems that have one name and are in one plan go by their full paths, such as `mail::Client`.
///
/// # Roles
/// With `when`, a subsystem is present if its function is true, and absent if it is false.
///
/// - The config of an absent subsystem is not demanded, and its section is not an unknown key. The
///   same holds under `without` and `select`.
/// - Roles are decided once, and a reload does not change them.
/// - A role is mandatory. One that is also `optional` may fail without ending the process.
///
/// # What is checked, and when
/// | At compile time | When the plan is made, before anything runs |
/// |---|---|
/// | Every parameter has one provider | An interface has one implementer, and a group at most one collector |
/// | No cycle, and no edge to a later phase | The same, through a group or an interface |
/// | A mandatory subsystem never depends on an optional one | The same, through an interface |
/// | What depends on a `restart` subsystem is rebuilt with it | The same, through a group or an interface |
/// | | No subsystem depends on a role that is off |
/// | | Every input was supplied, and every name given to the builder is known |
///
/// # Other crates
/// A declaration registers itself at link time. A C linker drops registrations from a `staticlib`, so
/// link that between `-Wl,--whole-archive` and `-Wl,--no-whole-archive`, or build it with `lto = "fat"`.
/// A `cdylib` needs neither.
///
/// # Limits
/// The compile-time check for cycles covers the first 8,191 subsystems of a crate, and the plan checks
/// them all. An edge that is spelled through an alias, or that `cfg` removes, has rustc search all that
/// the subsystem reaches, which slows the build if hundreds do.
///
/// # The long form
/// A struct with no `#[inject]` field lists its dependencies in the attribute, and implements
/// [`Lifecycle`](crate::Lifecycle). [`Providers`](derive@crate::Providers) has an example.
///
/// In a generic subsystem the lists may use the type's parameters, as in `depends_on = [DbConfig<R>]`.
///
/// # Arguments
pub use kernel_macros::subsystem;

/// Carries the [marks](mod@crate::hooks) of a `#[subsystem]` struct that has `#[inject]` fields. A struct
/// has one such `impl`.
///
/// ```
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// # #[kernel::input]
/// # struct Db;
/// #[subsystem]
/// struct Invitations {
///     #[inject]
///     db: Arc<Db>,
/// }
///
/// #[kernel::hooks]
/// impl Invitations {
///     #[every("1h")]
///     async fn expire(&self) {}
/// }
/// ```
///
pub use kernel_macros::hooks;

/// Lets subsystems depend on `Arc<dyn Trait>` without naming, or linking, the implementer.
///
/// The trait is `Send + Sync`, dyn-compatible and not generic. That a plan has exactly one
/// implementer is checked when the plan is made; [`verify!`](crate::verify) makes a missing one a
/// compile error. [`Builder::implement`](crate::Builder::implement) supplies one from outside.
///
/// Among several implementers, one that is planned anyway is taken first, then one that is not
/// `on_demand`, then any. An `async fn` in the trait needs the `async-trait` crate.
///
/// ```standalone_crate
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// #[kernel::interface]
/// trait Mailer: Send + Sync {
///     fn queue(&self, to: &str);
/// }
///
/// #[subsystem]
/// struct Signup {
///     #[inject]
///     mailer: Arc<dyn Mailer>,
/// }
///
/// struct Console;
///
/// #[subsystem(implements = [dyn Mailer])]
/// impl Console {
///     fn new() -> Self {
///         Self
///     }
/// }
///
/// impl Mailer for Console {
///     fn queue(&self, to: &str) {
///         println!("mail to {to}");
///     }
/// }
///
/// let plan = Kernel::builder().plan().unwrap();
/// assert!(plan.subsystem("Signup").unwrap().depends_on().eq(["Console"]));
/// ```
///
pub use kernel_macros::interface;

/// Declares a struct as a config, read from the config sources before any subsystem runs. It must
/// also implement `serde::Deserialize`.
///
/// ```standalone_crate
/// use kernel::prelude::*;
///
/// #[config(section = "db")]
/// #[derive(serde::Deserialize)]
/// struct DbConfig {
///     connections: u32,
/// }
///
/// assert!(Kernel::builder().set("db.connections", "8").check().is_ok());
/// assert!(Kernel::builder().set("db.connections", "many").check().is_err());
/// ```
///
pub use kernel_macros::config;

/// Declares a struct as an input: a value that `main` supplies with
/// [`Builder::input`](crate::Builder::input). It is planned only when needed or supplied.
///
/// ```standalone_crate
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// #[kernel::input]
/// struct Arguments(Vec<String>);
///
/// #[subsystem]
/// struct Importer {
///     #[inject]
///     files: Arc<Arguments>,
/// }
///
/// assert!(Kernel::builder().plan().is_err());
/// assert!(Kernel::builder().input(Arguments(std::env::args().collect())).plan().is_ok());
/// ```
///
pub use kernel_macros::input;

/// Declares a struct or an enum as a key, such as a tenant or a shard. A subsystem with `per = ` that
/// type exists once for each key that a [`Keyed`](crate::Keyed) has opened.
///
/// The type is also `Clone`, `Eq`, `Hash` and `Display`. A subsystem of the key may take the key itself,
/// the key's other subsystems, and anything that has no `per`. It needs no `restart` to follow them.
///
/// ```standalone_crate
/// use kernel::Keyed;
/// use kernel::prelude::*;
///
/// #[kernel::key]
/// #[derive(Clone, PartialEq, Eq, Hash)]
/// struct Shard(u8);
///
/// impl std::fmt::Display for Shard {
///     fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
///         self.0.fmt(f)
///     }
/// }
///
/// #[subsystem(per = Shard)]
/// fn file(shard: &Shard) -> std::path::PathBuf {
///     format!("shard-{shard}.db").into()
/// }
///
/// fn main() -> ExitCode {
///     Kernel::builder().main_job(async |shards: Keyed<Shard>| {
///         let lease = shards.open(Shard(7)).await?;
///         assert_eq!(lease.get::<file>().to_str(), Some("shard-7.db"));
///         Ok(())
///     })
/// }
/// ```
///
pub use kernel_macros::key;

/// Generates the context of a struct `Foo`: a `FooContext` with a public clone of each field that
/// is marked `#[provide]`. Those fields must be `Clone + Send + Sync + 'static`, and the others
/// need only be `Send`.
///
/// The context has the visibility of `Foo`, and its fields keep their docs. The derive goes above or
/// below `#[subsystem]`, under its own name. A subsystem without it has the empty context
/// [`NoProviders<Foo>`](crate::NoProviders).
///
/// ```
/// use kernel::prelude::*;
///
/// #[subsystem(phase = Foundation)]
/// #[derive(Providers)]
/// struct Ledger {
///     #[provide]
///     currency: &'static str,
/// }
///
/// impl Lifecycle for Ledger {
///     async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
///         Ok(Self { currency: "EUR" })
///     }
/// }
///
/// #[subsystem(phase = Services, depends_on = [Ledger])]
/// struct Billing;
///
/// impl Lifecycle for Billing {
///     async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
///         let ledger: &LedgerContext = cx.of::<Ledger>();
///         println!("billing in {}", ledger.currency);
///         Ok(Self)
///     }
/// }
/// ```
///
pub use kernel_macros::Providers;
