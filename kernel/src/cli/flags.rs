//! What the flags are called, and what they accept. The doc comments here are the `--help` text.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command, ValueEnum};

use crate::{FailurePolicy, Schedule};

const REPORTS: [&str; 4] = ["report", "report_file", "shutdown_report", "shutdown_report_file"];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// Read this config file; a later one overrides an earlier one
    #[arg(long, value_name = "PATH")]
    pub(super) config: Vec<PathBuf>,

    /// Override one config key, such as db.pool=8
    #[arg(long, value_name = "KEY=VALUE", value_parser = OverrideParser)]
    pub(super) set: Vec<Override>,

    /// Also read the config file of this profile, such as FILE.NAME.toml
    #[arg(long, value_name = "NAME")]
    pub(super) profile: Option<String>,

    /// Treat every unknown config key as an error
    #[arg(long)]
    pub(super) strict_config: bool,

    /// Boot only these subsystems and what they need
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name)]
    pub(super) only: Vec<String>,

    /// Leave out these optional subsystems and what depends on them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name)]
    pub(super) without: Vec<String>,

    /// What the failure of an optional subsystem does
    #[arg(long, ignore_case = true)]
    pub(super) policy: Option<PolicyName>,

    /// How the subsystems of a phase share time
    #[arg(long, ignore_case = true)]
    pub(super) schedule: Option<ScheduleName>,

    /// Print the plan and exit
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "text")]
    #[arg(ignore_case = true, conflicts_with = "check", conflicts_with_all = REPORTS)]
    pub(super) plan: Option<PlanFormat>,

    /// Resolve the plan and the config, list the source of each key, and exit
    #[arg(long, conflicts_with_all = REPORTS)]
    pub(super) check: bool,

    /// Print the boot report when the boot ends
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "text")]
    #[arg(ignore_case = true)]
    pub(super) report: Option<ReportFormat>,

    /// Write the boot report to this file; its extension gives the default format
    #[arg(long, value_name = "PATH")]
    pub(super) report_file: Option<PathBuf>,

    /// Print the shutdown report when the shutdown ends
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "text")]
    #[arg(ignore_case = true)]
    pub(super) shutdown_report: Option<ReportFormat>,

    /// Write the shutdown report to this file; its extension gives the default format
    #[arg(long, value_name = "PATH")]
    pub(super) shutdown_report_file: Option<PathBuf>,

    #[cfg(feature = "schema")]
    #[command(flatten)]
    pub(super) config_command: super::config::Optional,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum PlanFormat {
    Text,
    Json,
    Dot,
    Mermaid,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum ReportFormat {
    Text,
    Json,
    Trace,
    Html,
}

// Twins of the public enums, so that those do not implement a trait of clap's for good.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum PolicyName {
    #[value(alias = "failfast", alias = "fail_fast")]
    FailFast,
    Degrade,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum ScheduleName {
    Rounds,
    Sequential,
    Eager,
}

impl From<PolicyName> for FailurePolicy {
    fn from(name: PolicyName) -> Self {
        match name {
            PolicyName::FailFast => FailurePolicy::FailFast,
            PolicyName::Degrade => FailurePolicy::Degrade,
        }
    }
}

impl From<ScheduleName> for Schedule {
    fn from(name: ScheduleName) -> Self {
        match name {
            ScheduleName::Rounds => Schedule::Rounds,
            ScheduleName::Sequential => Schedule::Sequential,
            ScheduleName::Eager => Schedule::Eager,
        }
    }
}

/// An empty name is refused, since `--only "$UNSET"` must not come to mean everything.
fn name(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("expected the name of a subsystem"),
        name => Ok(name.to_owned()),
    }
}

#[derive(Clone)]
pub(super) struct Override {
    pub(super) key: String,
    pub(super) value: String,
}

/// Leaves out the value, which may be a password.
impl fmt::Debug for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Override").field("key", &self.key).finish_non_exhaustive()
    }
}

/// A parser of its own, because clap's message for a plain function quotes the argument.
#[derive(Clone)]
struct OverrideParser;

impl TypedValueParser for OverrideParser {
    type Value = Override;

    fn parse_ref(
        &self,
        app: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> clap::error::Result<Override> {
        match text.to_str().and_then(crate::config::split_assignment) {
            Some((key, value)) if !key.trim().is_empty() => {
                Ok(Override { key: key.trim().to_owned(), value: value.to_owned() })
            }
            _ => Err(app.clone().error(
                ErrorKind::ValueValidation,
                "--set takes KEY=VALUE in UTF-8, such as --set db.pool=8",
            )),
        }
    }
}
