//! The macros, with their examples. rustdoc appends the keys that `kernel-macros` lists for each.

/// Declares a subsystem: a part of the program that the kernel builds, starts and stops.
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
/// | Parameter or field | Gives |
/// |---|---|
/// | `&T`, `Arc<T>` | A config, an input or a constructor-form subsystem. |
/// | `&FooContext`, `Arc<FooContext>` | The context of a long-form subsystem. |
/// | `Arc<dyn Trait>` | The implementer of an [interface](macro@crate::interface). |
/// | [`Wanted<T>`](crate::Wanted) | A handle to a subsystem that may be absent or down. |
/// | [`Collected<T>`](crate::Collected) | What other subsystems contributed. |
/// | [`&Start<Self>`](crate::Start) | Tasks, checks and the kernel's handle. |
///
/// # The long form
/// A struct with no `#[inject]` field lists its dependencies in the attribute, and implements
/// [`Lifecycle`](crate::Lifecycle). [`Providers`](derive@crate::Providers) has an example.
///
/// # Keys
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

/// Generates the context of a struct `Foo`: a `FooContext` with a public clone of each field that
/// is marked `#[provide]`. Those fields must be `Clone + Send + Sync + 'static`.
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
