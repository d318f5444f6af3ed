//! Immutable values that are bound for the extent of a future and read by type.
//!
//! A binding reaches everything the future awaits, the children it forks and its destructors. It
//! does not reach `tokio::spawn` or another thread unless [`Bindings`] carries it there.
//!
//! Reads are checked at run time. In a hook, prefer `cx.of` and `cx.get`, which the compiler
//! checks.
//!
//! # Where contexts come from
//!
//! | Declaration | Context | Bound by |
//! |---|---|---|
//! | `#[config]` or `#[kernel::input]` on `Db` | `Db` | The kernel, before any hook |
//! | `#[subsystem]` on `impl Search`, or with `#[inject]` | `Search` | The kernel, when the constructor returns |
//! | `#[derive(Providers)]` on a subsystem `Store` | `StoreContext` | The kernel, when `initialize` returns |
//! | `#[derive(Providers)]` on a plain struct `Request` | `RequestContext` | You |
//! | `impl Context for Tenant {}` | `Tenant` | You |
//!
//! # What a subsystem sees
//!
//! | Code | Sees |
//! |---|---|
//! | `initialize` | Every config and input in the plan, and the contexts of what it `depends_on`, directly or not |
//! | A constructor, `start`, tasks, `stop` | The same, its own context, and what it or its dependencies `wants`, if that started |
//! | The future given to `run` or `App::enter` | Everything in the plan, and what the caller has bound |
//!
//! A subsystem's context is gone once the subsystem has been removed or has stopped, from captured
//! `Bindings` too. An `Arc` that was read earlier stays valid. The kernel lets go of a long-form
//! context by the end of the shutdown, but captured bindings that have read it keep it alive. So close a
//! provided pool or channel in `stop`, and do not count on its destructor.
//!
//! # What a read costs
//!
//! Use `with` on hot paths. `current` writes a reference count that all threads share. `with` reads a
//! per-thread cache, so its cost does not grow with the number of contexts. The first read of a type
//! under other bindings refills the cache, and a subsystem's first read of an indirect dependency walks
//! the graph once. A constructor-form subsystem is never cached, because the kernel has to get it back:
//! each read takes a lock, so keep the injected `Arc`.
//!
//! # Why a read fails
//!
//! | `error.reason()` | Means | Fix |
//! |---|---|---|
//! | `OutsideKernel` | No kernel is above this code and nothing bound the type. Usually a `tokio::spawn` is in between. | Fork in a scope, or carry `Bindings` |
//! | `Undeclared` | The reading subsystem has no path to its owner. | Add it to `depends_on` or `wants` |
//! | `NotSelected` | Nothing in the plan provides it and nothing bound it. | Select it, depend on it or bind it |
//! | `NotInitialized` | A subsystem read its own context in its constructor or `initialize`. | Use the local value |
//! | `NotStarted` | It is only wanted, and this is `initialize`. | Read it from `start` on |
//! | `Failed`, `Disabled` | Its subsystem was removed during the boot. | Use `try_current` or `cx.maybe` for what is wanted |
//! | `Stopped` | Its subsystem has stopped, for good or for a restart. | Give the reading task to a subsystem that depends on it |

#[doc(inline)]
pub use kernel_scope::context::{Bindings, Bound, Context, ContextError, Reason};
pub(crate) use kernel_scope::internal::{Closed, LiveSlot, Pins, SlotSpec, Slots, Value, Viewer};
