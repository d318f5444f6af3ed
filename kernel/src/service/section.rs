//! Describes a config of the kernel's own, which is not registered, and so only a service reads.

/// Defines `static $node`, the descriptor of `$config` at `[$section]`.
macro_rules! section {
    ($node:ident: $config:ident = $section:literal) => {
        static $node: kernel_core::Descriptor = {
            #[cfg(not(feature = "schema"))]
            use crate::config::Lacking as _;
            use crate::config::{ConfigHooks, Traits};
            static HOOKS: ConfigHooks = ConfigHooks::of::<$config>(Some($section), None).with(
                None,
                Traits::<$config>::SCHEMA,
                &[],
            );
            kernel_core::Descriptor {
                name: stringify!($config),
                module: module_path!(),
                kind: kernel_core::Kind::Config,
                context: std::any::TypeId::of::<$config>,
                hooks: || &HOOKS,
                ..kernel_core::Descriptor::BLANK
            }
        };
    };
}

pub(super) use section;
