//! The `config` subcommand, which documents the program's keys. The doc comments are its `--help`.

use clap::{ArgMatches, FromArgMatches, Subcommand, ValueEnum};

/// By hand, because a derive would make the application's own subcommand optional, and take over
/// one that it calls `config`.
#[derive(Clone, Debug, Default)]
pub(super) struct Optional(pub(super) Option<Command>);

impl FromArgMatches for Optional {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Command::from_arg_matches(matches).ok()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl clap::Args for Optional {
    fn augment_args(command: clap::Command) -> clap::Command {
        match command.find_subcommand("config") {
            Some(_) => command,
            None => Command::augment_subcommands(command),
        }
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

#[derive(Clone, Debug, Subcommand)]
pub(super) enum Command {
    /// Describe the config keys and exit
    #[command(subcommand)]
    Config(Document),
}

#[derive(Clone, Debug, Subcommand)]
pub(super) enum Document {
    /// List every key with its type, default and variable
    Reference {
        #[arg(long, ignore_case = true, default_value = "text")]
        format: Format,
    },
    /// Print a config file with every key commented out
    Sample,
    /// Print a JSON Schema of the config file, for editors
    Schema,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
}
