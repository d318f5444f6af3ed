//! Attribute and derive macros for the kernel framework. Use them through `kernel`.
//!
//! Each attribute is parsed (`key`, `list`, `args`, `impl_block`), validated (`declaration`) and
//! expanded (`constructor`, `long_form`, `value`, `interface`). A declaration with a mistake still
//! expands, to impls that accept every use of it, so that one mistake is one error.

mod args;
mod constructor;
mod declaration;
mod impl_block;
mod interface;
mod key;
mod list;
mod long_form;
mod marks;
mod node;
#[cfg(test)]
mod properties;
mod providers;
mod site;
mod subsystem;
mod tokens;
mod value;
mod wiring;

use proc_macro::TokenStream;

use crate::args::Macro;

/// Declares a struct as a subsystem. It must also implement `Lifecycle`.
///
/// | Key | Meaning |
/// |---|---|
/// | `phase = Services` | Required: `Foundation`, `Services` or `Runtime`. |
/// | `depends_on = [A, B]` | Subsystems, configs and inputs that it cannot work without. |
/// | `wants = [C]` | Subsystems that it uses when they run. |
/// | `contributes = [T]`, `collects = [T]` | The groups that it adds to and reads. |
/// | `optional` | The kernel can go on without it. |
/// | `on_demand` | It is planned only when selected or needed. |
/// | `name = "db"` | Its name in plans, logs and flags. Defaults to the type's. |
/// | `init_timeout`, `start_timeout`, `stop_timeout` | Its own deadlines, such as `"5s"`. |
/// | `instances = [Pool<A>, Pool<B> { name = "b" }]` | The nodes of a generic type. |
/// | `crate = path` | Where `kernel` is, if renamed or re-exported. |
///
/// An entry of a list may carry `#[cfg(..)]`.
#[proc_macro_attribute]
pub fn subsystem(args: TokenStream, item: TokenStream) -> TokenStream {
    subsystem::expand(args.into(), item.into()).into()
}

/// Declares a struct as a config, read from the config sources before any subsystem runs. It must
/// also implement `serde::Deserialize`.
///
/// | Key | Meaning |
/// |---|---|
/// | `section = "db"` | The table it is read from. Defaults to the whole file. |
/// | `validate = path` | A `fn(&Self) -> kernel::Result<()>` that every new value must pass. |
/// | `on_demand` | It is planned only when selected or needed. |
/// | `name = "db"` | Its name in plans and errors. Defaults to the type's. |
/// | `instances = [Db<A> { section = "db.a" }]` | The nodes of a generic type. |
/// | `crate = path` | Where `kernel` is, if renamed or re-exported. |
#[proc_macro_attribute]
pub fn config(args: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(Macro::Config, args.into(), item.into()).into()
}

/// Declares a struct as an input: a value that `main` supplies with `Builder::input`, and that
/// subsystems list in `depends_on`. It is planned only when needed or supplied.
///
/// Takes `name`, `instances` and `crate`, as [`macro@config`] does.
#[proc_macro_attribute]
pub fn input(args: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(Macro::Input, args.into(), item.into()).into()
}

/// Generates the context of a struct `Foo`: a `FooContext` with a public clone of each field that
/// is marked `#[provide]`. Those fields must be `Clone + Send + Sync + 'static`.
///
/// The context is `Clone`, `Debug` (without its values) and a `Context`. That of a generic struct is
/// built with `FooContext::new(fields..)`. For a struct that is no subsystem it is also `From<&Foo>`,
/// and `#[providers(crate = path)]` says where `kernel` is.
#[proc_macro_derive(Providers, attributes(provide, providers))]
pub fn providers(item: TokenStream) -> TokenStream {
    providers::expand(item.into()).into()
}

/// Gives marks to a `#[subsystem]` struct that has `#[inject]` fields.
#[proc_macro_attribute]
pub fn hooks(args: TokenStream, item: TokenStream) -> TokenStream {
    marks::expand_hooks(args.into(), item.into()).into()
}

/// Lets subsystems depend on `Arc<dyn Trait>` without naming the implementer.
#[proc_macro_attribute]
pub fn interface(args: TokenStream, item: TokenStream) -> TokenStream {
    interface::expand(args.into(), item.into()).into()
}

macro_rules! stray_marks {
    ($($mark:ident),*) => {$(
        #[proc_macro_attribute]
        pub fn $mark(_: TokenStream, item: TokenStream) -> TokenStream {
            marks::stray(stringify!($mark), item.into()).into()
        }
    )*};
}

// `#[subsystem]` and `#[hooks]` consume the marks, so these run only on one that is elsewhere.
stray_marks!(task, every, check, contribute, stop);
