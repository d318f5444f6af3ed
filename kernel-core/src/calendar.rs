//! Reads cron expressions and time zones, so that the macros and the runtime accept the same ones.

pub use croner::Cron as Expression;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Reads five fields, or six with the seconds first.
///
/// # Errors
/// Says what is wrong. An expression that no date matches is wrong too.
pub fn expression(text: &str) -> Result<Expression, String> {
    // As in Vixie cron, `0 2,14 * * *` names fixed times, and `0/10` is a step.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
    let parsed = parser.sloppy_ranges(true).build().parse(text);
    let expression = parsed.map_err(|error| match error {
        CronError::InvalidPattern(why) | CronError::ComponentError(why) => {
            format!("not a cron expression: {why}")
        }
        other => format!("not a cron expression: {other}"),
    })?;
    match next_after(&expression, &TimeZone::UTC, Timestamp::UNIX_EPOCH) {
        Some(_) => Ok(expression),
        None => Err("no date matches this cron expression".to_owned()),
    }
}

/// Looks a zone up by its IANA name.
///
/// # Errors
/// If there is none of that name.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| "not the name of a time zone".to_owned())
}

/// The first time that matches after the second in which `time` lies.
pub fn next_after(expression: &Expression, zone: &TimeZone, time: Timestamp) -> Option<Timestamp> {
    let second = ZonedDateTime::new(Timestamp::from_second(time.as_second()).ok()?, zone.clone());
    expression.find_next_occurrence(&second, false).ok().map(|next| next.timestamp())
}
