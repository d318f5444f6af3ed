//! Command-line flags to flatten into an application's own clap parser.
//!
//! ```no_run
//! use clap::Parser;
//!
//! #[derive(Parser)]
//! struct Cli {
//!     #[command(flatten)]
//!     kernel: kernel::cli::Args,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     kernel::Kernel::builder().env_prefix("APP").args(Cli::parse().kernel).main()
//! }
//! ```

#[cfg(feature = "schema")]
mod config;
mod flags;
mod inspect;
mod reports;

use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};

use crate::Builder;
use flags::Flags;

/// The kernel's flags. Flatten them into a parser, or parse them alone with [`Args::parse`], and
/// pass them to [`Builder::args`].
///
/// | Flag | Does |
/// |---|---|
/// | `--config PATH`, `--set KEY=VALUE` | Adds a config file, or overrides one key |
/// | `--profile NAME`, `--strict-config` | Chooses the config profile, or refuses every unknown key |
/// | `--only A,B`, `--without A,B` | Chooses subsystems by name, in any letter case |
/// | `--policy`, `--schedule` | Overrides the builder's |
/// | `--plan [FORMAT]` | Prints the plan and exits, running no subsystem |
/// | `--check` | Resolves the plan and the config, lists each key's source, and exits |
/// | `--report [FORMAT]`, `--report-file PATH` | Writes the boot report |
/// | `--shutdown-report [FORMAT]`, `--shutdown-report-file PATH` | Writes the shutdown report |
/// | `config reference`, `config sample`, `config schema` | With the feature `schema`, describes the config keys and exits |
// A wrapper, because a derive would make this text the application's own `--help`.
#[derive(Clone, Debug, Default)]
pub struct Args(Flags);

impl Args {
    /// Parses the process's command line, for a program that has no flags of its own and so need
    /// not depend on clap. Exits the process after `--help` or a bad flag.
    pub fn parse() -> Self {
        clap::Parser::parse()
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Flags::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}

impl CommandFactory for Args {
    fn command() -> Command {
        <Self as clap::Args>::augment_args(Command::new("kernel"))
    }

    fn command_for_update() -> Command {
        <Self as clap::Args>::augment_args_for_update(Command::new("kernel"))
    }
}

impl clap::Parser for Args {}

impl Builder {
    /// Applies the command line. Call it last, so that flags override what the code chose:
    /// `--only` replaces earlier calls of [`select`](Self::select), and `--config` files come
    /// after the others, in place of the one that `Kernel::service` names.
    ///
    /// `--plan` and `--check` need [`main`](Self::main). With `run` or `boot` they are an error,
    /// so that asking for the plan never starts the service.
    ///
    /// After this call, `Kernel::service` leaves the process's arguments alone. A program that
    /// wants none of the flags passes `Args::default()`.
    pub fn args(mut self, args: Args) -> Self {
        let Args(flags) = args;
        self.main.command_line = None;
        if !flags.only.is_empty() {
            self.selection.roots.clear();
        }
        self = flags.only.into_iter().fold(self, Builder::select_named);
        self = flags.without.into_iter().fold(self, Builder::without_named);
        self = flags.config.into_iter().fold(self, Builder::config_file);
        self = flags.set.into_iter().fold(self, |builder, set| builder.set(set.key, set.value));
        self.sources.profile_flag = flags.profile.or(self.sources.profile_flag);
        if flags.strict_config {
            self = self.strict_config();
        }
        if let Some(policy) = flags.policy {
            self = self.policy(policy.into());
        }
        if let Some(schedule) = flags.schedule {
            self = self.schedule(schedule.into());
        }
        #[cfg(feature = "schema")]
        if let Some(command) = flags.config_command.0 {
            return inspect::config(self, command);
        }
        match flags.plan {
            Some(format) => inspect::plan(self, format),
            None if flags.check => inspect::check(self),
            None => reports::attach(
                self,
                reports::Output::new(flags.report, flags.report_file),
                reports::Output::new(flags.shutdown_report, flags.shutdown_report_file),
            ),
        }
    }

    /// Applies the process's own arguments. Exits the process after `--help` or a bad flag.
    #[cfg(feature = "service")]
    pub(crate) fn process_args(self) -> Self {
        let mut arguments = std::env::args_os().peekable();
        let program = arguments.next();
        // One word is how the program chose this job: `shop migrate`. Nothing has read a second.
        arguments
            .next_if(|word| self.settings.is_job && !word.as_encoded_bytes().starts_with(b"-"));
        self.args(clap::Parser::parse_from(program.into_iter().chain(arguments)))
    }
}
