//! The two forms of a log line.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use kernel_core::nearest;
use serde_json::{Map, Value};
use tracing::span::Record;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Json,
}

impl Format {
    pub(super) fn named(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "text" => Ok(Format::Text),
            "json" => Ok(Format::Json),
            other => Err(match nearest(other, ["text", "json"]) {
                Some(name) => format!("unknown format; did you mean `{name}`?"),
                None => "unknown format; expected `text` or `json`".to_owned(),
            }),
        }
    }

    /// A line of the process's own, which does not pass through the subscriber and its filter.
    pub(super) fn line(self, level: Level, message: &str) -> String {
        let now = humantime::format_rfc3339_micros(SystemTime::now());
        match self {
            // As under a plain builder.
            Format::Text if level == Level::ERROR => format!("error: {message}\n"),
            Format::Text => format!("{now} {level:>5} kernel: {message}\n"),
            Format::Json => {
                let message = Value::from(message);
                format!(
                    "{{\"timestamp\":\"{now}\",\"level\":\"{level}\",\
                     \"fields\":{{\"message\":{message}}},\"target\":\"kernel\"}}\n"
                )
            }
        }
    }
}

/// Writes a JSON line whole or not at all. When a field's `Display` fails or panics,
/// tracing-subscriber keeps the half that it has written, and puts it before the next line.
pub(super) struct WholeLines<F>(pub(super) F);

impl<S, N, F> FormatEvent<S, N> for WholeLines<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::with_capacity(256);
        let format = || self.0.format_event(context, Writer::new(&mut line), event);
        if !matches!(catch_unwind(AssertUnwindSafe(format)), Ok(Ok(()))) {
            let message = format!("cannot format a field of {}", event.metadata().name());
            line = Format::Json.line(*event.metadata().level(), &message);
        }
        writer.write_str(&line)
    }
}

/// A span's fields as JSON, with one called `name` written as `label`. The span's own name has
/// that key, and a parser keeps only one of two equal keys.
pub(super) struct SpanFields;

impl SpanFields {
    fn read(fields: impl RecordFields) -> Result<Map<String, Value>, fmt::Error> {
        let mut text = String::new();
        JsonFields::new().format_fields(Writer::new(&mut text), fields)?;
        let mut fields: Map<_, _> = serde_json::from_str(&text).map_err(|_| fmt::Error)?;
        if let Some(name) = fields.remove("name") {
            let key = if fields.contains_key("label") { "name_" } else { "label" };
            fields.insert(key.to_owned(), name);
        }
        Ok(fields)
    }
}

impl<'w> FormatFields<'w> for SpanFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        write!(writer, "{}", Value::Object(Self::read(fields)?))
    }

    fn add_fields(&self, current: &'w mut FormattedFields<Self>, more: &Record<'_>) -> fmt::Result {
        let mut fields: Map<_, _> = serde_json::from_str(&current.fields).unwrap_or_default();
        fields.extend(Self::read(more)?);
        current.fields = Value::Object(fields).to_string();
        Ok(())
    }
}
