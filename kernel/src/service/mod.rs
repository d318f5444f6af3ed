//! `Kernel::service`: a builder with what nearly every service sets.

mod kernel_config;
mod logger;
mod section;
mod tracing_layer;

use crate::{Builder, FailurePolicy, Kernel, Schedule};

impl Kernel {
    /// A [`builder`](Self::builder) with what nearly every service sets. Needs the `service`
    /// feature.
    ///
    /// | For `"shop"` | To change it |
    /// |---|---|
    /// | Variables that begin with `SHOP_` | [`env_prefix`](Builder::env_prefix) |
    /// | `shop.toml`, if there is one | [`config_file`](Builder::config_file), [`without_config_files`](Builder::without_config_files) |
    /// | [`Schedule::Eager`] | [`schedule`](Builder::schedule) |
    /// | [`FailurePolicy::Degrade`] | [`policy`](Builder::policy) |
    /// | Reports to [systemd](Builder::systemd), if it is there | [`without_systemd`](Builder::without_systemd) |
    /// | Under `main`, the [command line](crate::cli::Args) | [`args`](Builder::args) |
    /// | Under `main`, a logger on stderr | Install a subscriber first, or in [`setup`](Builder::setup) |
    ///
    /// It also reads the config sections `[log]` (`level`, `format`) and `[kernel]` (`probes`,
    /// `drain_delay`, the deadlines and the limits on keys), which win over the builder. A root that is
    /// selected by name is mandatory, even if it is `optional`. Under a plain builder it stays
    /// optional, but the kernel is not ready once no root runs.
    ///
    /// Under [`boot`](Builder::boot) and [`run`](Builder::run) it reads no arguments and installs
    /// nothing, so tests can boot the same builder.
    ///
    /// ```no_run
    /// use kernel::prelude::*;
    ///
    /// fn main() -> ExitCode {
    ///     Kernel::service("shop").main()
    /// }
    /// ```
    ///
    /// # Logs
    /// The logger is tracing-subscriber's, and also takes the records of the `log` crate. Text is
    /// coloured on a terminal unless `NO_COLOR` is set.
    ///
    /// `log.level` is a list of levels, each alone or as `target=level`. A target covers the modules
    /// inside it, and `-` stands for `_`. `RUST_LOG` replaces the list: there a bare name turns on all
    /// of that target, and other targets stay at `warn`. For filters on spans and fields, which need a
    /// regex engine, install `EnvFilter` in [`setup`](Builder::setup).
    ///
    /// A failure that keeps coming back is logged once, and then once a minute with `repeats`, the
    /// number of times in between. The `debug` level shows each.
    ///
    /// Each hook, task, run and request has a new root span, `subsystem`, and so begins a trace of its
    /// own. A periodic run and background work also have a `task` span.
    ///
    /// In JSON, each line is one object with `timestamp`, `level`, `target`, `fields.message`, the
    /// other fields, and the spans. A span's field called `name` is written as `label`. Config errors,
    /// panics and the final error are such lines too.
    ///
    /// A thread writes the lines, within the limits that [`main`](Builder::main) gives. SIGKILL and an
    /// abort lose those that are still waiting.
    ///
    /// # Panics
    /// If `name` is empty.
    #[track_caller]
    pub fn service(name: impl Into<String>) -> Builder {
        let name = name.into();
        assert!(!name.is_empty(), "a service needs a name, for its variables and its config file");
        let mut builder = Self::builder()
            .env_prefix(variable_name(&name))
            .schedule(Schedule::Eager)
            .policy(FailurePolicy::Degrade)
            .systemd();
        builder.sources.add_file(format!("{name}.toml").into(), crate::config::FileKind::Default);
        builder.selection.named_are_mandatory = true;
        builder.built_in.extend([kernel_config::SECTION, logger::SECTION]);
        builder.main.command_line = Some(Box::new(Builder::process_args));
        builder.main.logger = Some(Box::new(logger::install_without_config));
        builder
    }
}

/// `MY_SHOP` for `my-shop`, since a shell cannot set a variable with other characters.
fn variable_name(name: &str) -> String {
    let upper = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    name.chars().map(upper).collect()
}
