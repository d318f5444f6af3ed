//! The flags inside an application's own parser. What they print is tested on a real process.

use clap::{CommandFactory, Parser};
use kernel::ErrorKind;
use kernel::cli::Args;

use crate::shop::shop;

// Named like the kernel's own, as many are.
mod app {
    #[derive(Debug, clap::Parser)]
    pub struct Args {
        #[arg(long)]
        pub verbose: bool,
        #[command(flatten)]
        pub kernel: kernel::cli::Args,
    }
}

fn args(line: &str) -> Args {
    Args::try_parse_from(["app"].into_iter().chain(line.split(' '))).unwrap()
}

#[test]
fn they_flatten_into_a_parser_without_taking_over_its_help() {
    app::Args::command().debug_assert();
    assert!(app::Args::command().get_about().is_none());
    assert!(app::Args::try_parse_from(["app", "--plan", "--verbose"]).unwrap().verbose);
}

#[test]
fn every_flag_is_in_the_manual() {
    let manual = include_str!("../../../../docs/reference.md");
    for flag in Args::command().get_arguments().filter_map(|argument| argument.get_long()) {
        assert!(manual.contains(&format!("`--{flag}")), "--{flag}");
    }
}

#[test]
fn only_replaces_what_the_code_selected() {
    let plan = shop("").args(args("--only db,INDEX")).plan().unwrap();
    assert!(plan.subsystems().map(|subsystem| subsystem.name()).eq(["Memory", "Db", "Index"]));
}

#[test]
fn an_empty_name_is_refused_rather_than_read_as_everything() {
    for names in ["", "db,", " "] {
        assert!(Args::try_parse_from(["app", "--only", names]).is_err(), "{names:?}");
    }
}

#[test]
fn the_value_of_an_override_is_in_no_error_and_no_debug_output() {
    assert!(!format!("{:?}", args("--set db.password=hunter2")).contains("hunter2"));
    for mistake in ["db.password:hunter2", "=hunter2"] {
        let error = Args::try_parse_from(["app", "--set", mistake]).unwrap_err().to_string();
        assert!(error.contains("KEY=VALUE") && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn asking_for_the_plan_never_boots() {
    for flag in ["--plan", "--check"] {
        let builder = shop("").args(args(flag));
        let handle = builder.handle();
        let error = builder.boot().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Platform);
        assert!(error.to_string().starts_with(&format!("`{flag}` works only")), "{error}");
        assert!(handle.boot_report().unwrap().timeline().hooks().is_empty());
    }
}
