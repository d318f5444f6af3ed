//! Configuration, through the builder.

mod conversions;
mod errors;
mod files;
mod layers;
mod overlay;
mod reload;
mod reload_faults;
mod secrets;
mod support;
mod unknown;
mod watch;
