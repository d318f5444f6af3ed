//! Attribute and derive macros for the kernel framework. Use them through `kernel`.
//!
//! The docs here list each macro's keys. rustdoc appends them to the summary and the example on
//! `kernel`'s re-export, where an example can be compiled.
//!
//! Each attribute is parsed (`key`, `list`, `args`, `impl_block`), validated (`declaration`) and
//! expanded (`function`, `constructor`, `long_form`, `value`, `interface`). A declaration with a
//! mistake still expands, to impls that accept every use of it, so that one mistake is one error.

mod args;
mod constructor;
mod cron;
mod declaration;
mod function;
mod impl_block;
mod interface;
mod key;
mod keys;
mod list;
mod long_form;
mod marks;
mod node;
mod parameter;
mod projections;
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

/// | Argument | Meaning |
/// |---|---|
/// | `phase = Services` | `Foundation`, `Services` or `Runtime`. Required in the long form; otherwise `Services`. |
/// | `optional` | The kernel can go on without it. |
/// | `on_demand` | It is planned only when selected or needed. |
/// | `when = path` | A `fn(&SomeConfig) -> bool` that decides whether it is present. |
/// | `name = "db"` | Its name in plans, logs and flags. Defaults to the type's. |
/// | `start_timeout`, `stop_timeout` | Its own deadlines, such as `"5s"`. |
/// | `instances = [Pool<A>, Pool<B> { name = "b" }]` | The nodes of a generic type. |
/// | `depends_on = [A, B]` | Subsystems, configs and inputs that `cx.of` may read. |
/// | `wants = [C]` | Subsystems that `cx.maybe` may read. |
/// | `contributes = [T]`, `collects = [T]` | The groups that `cx` may add to and read. |
/// | `crate = path` | Where `kernel` is, if renamed or re-exported. |
/// | **Functions only** | |
/// | `stop = path` | A function of `&T` or `T`, `async` or not, that runs when the subsystem stops. |
/// | **Functions and constructors** | |
/// | `implements = [dyn Trait]` | The interfaces that it implements. |
/// | `retry`, `retry = <a Restart>` | A failed constructor is called again, until `start_timeout`. |
/// | `restart`, `restart = <a Restart>` | The kernel may rebuild it while it runs. |
/// | `per = Tenant` | It exists once for each open key of that type. It then takes no `optional`, `when`, `on_demand`, `implements` or `cancel_dependents`, and has no part in a group. |
/// | `cancel_dependents` | With `restart`, for a lease: when it fails, its dependents' tasks are cancelled at once rather than awaited. |
/// | **Long form only** | |
/// | `init_timeout` | Its own deadline for `initialize`. |
///
/// A parameter, a field and an entry of a list may carry `#[cfg(..)]`.
#[proc_macro_attribute]
pub fn subsystem(args: TokenStream, item: TokenStream) -> TokenStream {
    subsystem::expand(args.into(), item.into()).into()
}

/// | Argument | Meaning |
/// |---|---|
/// | `section = "db"` | The table it is read from. Defaults to the whole file. |
/// | `each = "sources"` | In place of `section`: it is read from each `[sources.NAME]`, and is a key that subsystems can be `per`. |
/// | `validate = path` | A `fn(&Self) -> kernel::Result<()>` that every new value must pass. |
/// | `on_demand` | It is planned only when selected or needed. |
/// | `name = "db"` | Its name in plans and errors. Defaults to the type's. |
/// | `instances = [Db<A> { section = "db.a" }]` | The nodes of a generic type. |
/// | `crate = path` | Where `kernel` is, if renamed or re-exported. |
#[proc_macro_attribute]
pub fn config(args: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(Macro::Config, args.into(), item.into()).into()
}

/// Takes `name`, `instances` and `crate`, as [`macro@config`] does.
#[proc_macro_attribute]
pub fn input(args: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(Macro::Input, args.into(), item.into()).into()
}

/// Takes `name` and `crate`, as [`macro@config`] does.
#[proc_macro_attribute]
pub fn key(args: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(Macro::Key, args.into(), item.into()).into()
}

/// The context is `Clone`, `Debug` (without its values) and a `Context`. That of a generic struct is
/// built with `FooContext::new(fields..)`. For a struct that is no subsystem it is also `From<&Foo>`,
/// and `#[providers(crate = path)]` says where `kernel` is.
#[proc_macro_derive(Providers, attributes(provide, providers))]
pub fn providers(item: TokenStream) -> TokenStream {
    providers::expand(item.into()).into()
}

/// Takes `crate = path`, as [`macro@subsystem`] does.
#[proc_macro_attribute]
pub fn hooks(args: TokenStream, item: TokenStream) -> TokenStream {
    marks::expand_hooks(args.into(), item.into()).into()
}

/// Takes `crate = path`, as [`macro@subsystem`] does.
#[proc_macro_attribute]
pub fn interface(args: TokenStream, item: TokenStream) -> TokenStream {
    interface::expand(args.into(), item.into()).into()
}

macro_rules! marks {
    ($($mark:ident),*) => {$(
        #[proc_macro_attribute]
        pub fn $mark(args: TokenStream, item: TokenStream) -> TokenStream {
            function::expand_mark(stringify!($mark), args.into(), item.into()).into()
        }
    )*};
}

// `#[subsystem]` and `#[hooks]` consume the marks on methods, so these see only free functions and
// mistakes.
marks!(task, every, cron, check, contribute, stop);
