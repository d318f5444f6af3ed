//! Turns TOML into entries. Its errors give a position and never quote the text.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::BYTE_ORDER_MARK;
use crate::model::entry::{Entry, MAX_DEPTH, Member, Origin, Value};
use crate::model::error::Problem;

/// Gives the origin of a span of the text that was parsed, and its bytes in the file.
type Locate<'a> = &'a dyn Fn(Range<usize>) -> (Origin, Range<usize>);

/// Parses a whole file.
pub(crate) fn document(path: &Path, saved: &str) -> Result<Arc<Entry>, Problem> {
    // Otherwise a multi-line string would keep its carriage returns.
    let text = saved.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
    let (origin, offset) = (locator(path.into(), &text), saved_offset(saved));
    let locate = |span: Range<usize>| (origin(span.start), offset(span.start)..offset(span.end));
    let parse = || match DeTable::parse(&text) {
        Ok(table) => {
            convert(&Spanned::new(table.span(), DeValue::Table(table.into_inner())), 0, &locate)
        }
        Err(error) if error.message().contains("recurs") => {
            Err(Problem::at(path.display(), too_deep()))
        }
        Err(error) => {
            let offset = error.span().map_or(0, |span| span.start);
            let message = format!("invalid TOML: {}{}", error.message(), hint(&text, offset));
            Err(Problem::at(origin(offset), message))
        }
    };
    on_deep_stack(parse).unwrap_or_else(|error| Err(Problem::at(path.display(), error)))
}

/// Parses an inline list or table that a variable or an override holds.
pub(crate) fn inline(text: &str, origin: &Origin) -> Result<Arc<Entry>, String> {
    on_deep_stack(|| {
        let value = DeValue::parse(text).map_err(|e| format!("invalid TOML: {}", e.message()))?;
        convert(&value, 0, &|span| (origin.clone(), span))
            .map_err(|problem| problem.message().to_owned())
    })?
}

pub(crate) fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}

/// `toml` limits brackets and dotted keys to 80 levels each, but the two multiply, and dropping a
/// tree of 6,400 levels overflows an ordinary stack.
fn on_deep_stack<T: Send>(parse: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("kernel-config".into()).stack_size(32 << 20);
        let thread = thread.spawn_scoped(scope, parse).map_err(|e| format!("cannot parse: {e}"))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn convert(node: &Spanned<DeValue>, depth: usize, locate: Locate) -> Result<Arc<Entry>, Problem> {
    let (origin, span) = locate(node.span());
    if depth > MAX_DEPTH {
        return Err(Problem::at(origin, too_deep()));
    }
    let value = match node.get_ref() {
        DeValue::String(text) => Value::String(text.to_string()),
        DeValue::Integer(number) if number.radix() == 10 => Value::Integer(number.as_str().into()),
        DeValue::Integer(number) => match u128::from_str_radix(number.as_str(), number.radix()) {
            Ok(number) => Value::Integer(number.to_string()),
            Err(_) => Value::Unreadable("the integer is too large".to_owned()),
        },
        DeValue::Float(number) => Value::Float(number.as_str().to_owned()),
        DeValue::Boolean(value) => Value::Boolean(*value),
        DeValue::Datetime(value) => Value::Datetime(value.to_string()),
        DeValue::Array(items) => Value::List(
            items.iter().map(|item| convert(item, depth + 1, locate)).collect::<Result<_, _>>()?,
        ),
        DeValue::Table(table) => {
            let members = table.iter().map(|(name, value)| {
                let entry = convert(value, depth + 1, locate)?;
                let (origin, span) = locate(name.span());
                Ok(Member { name: name.get_ref().to_string(), origin, span, entry })
            });
            let mut members = members.collect::<Result<Vec<_>, Problem>>()?;
            // `toml` can keep the order itself, but by a feature that would change it for all.
            members.sort_by_cached_key(first_mention);
            Value::Table(members)
        }
    };
    Ok(Entry::spanning(origin, span, value))
}

/// Where a name first stands. A table's own header may come after that of a table inside it.
fn first_mention(member: &Member) -> usize {
    let inner = member.entry.members().and_then(<[Member]>::first).map(first_mention);
    inner.map_or(member.span.start, |inner| inner.min(member.span.start))
}

/// Maps an offset in the text that is parsed to one in the file as it was saved.
fn saved_offset(saved: &str) -> impl Fn(usize) -> usize + Sync + use<> {
    let text = saved.trim_start_matches(BYTE_ORDER_MARK);
    let mark = saved.len() - text.len();
    let returns: Vec<usize> =
        text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    move |offset| mark + offset + returns.partition_point(|&at| at < offset)
}

/// Maps a byte offset to a line and a column in characters, in logarithmic time.
fn locator(path: Arc<Path>, text: &str) -> impl Fn(usize) -> Origin + Sync + use<> {
    let offsets = |test: fn(u8) -> bool| -> Vec<usize> {
        text.bytes().enumerate().filter(|&(_, byte)| test(byte)).map(|(at, _)| at).collect()
    };
    let newlines = offsets(|byte| byte == b'\n');
    let continuations = offsets(|byte| byte & 0xC0 == 0x80);
    move |offset| {
        let chars_before = |offset: usize| offset - continuations.partition_point(|&c| c < offset);
        let line = newlines.partition_point(|&newline| newline < offset);
        let start = line.checked_sub(1).map_or(0, |previous| newlines[previous] + 1);
        let column = chars_before(offset) - chars_before(start) + 1;
        Origin::File { path: path.clone(), line: line + 1, column }
    }
}

/// Names the mistakes that are hard to see in an editor.
fn hint(text: &str, offset: usize) -> &'static str {
    let (before, after) = text.split_at_checked(offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = &text[start..before.len() + after.find('\n').unwrap_or(after.len())];
    if line.contains('\r') {
        "; lines must end in LF or CRLF, not in CR alone"
    } else if line.contains(['“', '”', '‘', '’', '„']) {
        "; the line has typographic quotes, where TOML needs straight ones"
    } else if line.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{3000}', '\u{feff}']) {
        "; the line has a non-breaking or invisible space"
    } else if line.starts_with("```") {
        "; remove the Markdown fence around the file"
    } else if line.contains('\\') {
        "; a backslash starts an escape, so put a Windows path in 'single quotes'"
    } else {
        ""
    }
}
