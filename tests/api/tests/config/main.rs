//! Configuration, through the builder.

mod aliases;
mod buffered;
mod conversions;
mod defaults;
mod deployed;
mod each;
mod empty;
mod errors;
mod files;
mod formats;
mod layers;
mod like_toml;
mod mistakes;
mod overlay;
mod paths;
mod reference;
mod reload;
mod reload_faults;
mod secrets;
mod silent;
mod split;
mod support;
mod typos;
mod unknown;
mod watch;
