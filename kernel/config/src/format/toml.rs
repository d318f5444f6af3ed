//! TOML, in files and inside variables and overrides.

use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::text::Text;
use crate::model::entry::{Entry, MAX_DEPTH, Member, Origin, Value, too_deep};
use crate::model::error::Problem;

/// Gives the origin of a span of the text that was parsed, and its bytes in the file.
type Locate<'a> = &'a dyn Fn(Range<usize>) -> (Origin, Range<usize>);

pub(super) fn document(text: &Text) -> Result<Arc<Entry>, Problem> {
    if let Some(offset) = far_too_deep(&text.content) {
        return Err(Problem::at(text.origin(offset), too_deep()));
    }
    let table = DeTable::parse(&text.content).map_err(|error| {
        if error.message().contains("recurs") {
            return Problem::at(text.path.display(), too_deep());
        }
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.line(offset);
        let hint = if line.contains('\\') {
            Some("a backslash starts an escape, so put a Windows path in 'single quotes'")
        } else if !line.contains('=') && (line.contains(':') || line.starts_with(['{', '-'])) {
            Some("the name of a YAML or JSON file must end in .yaml, .yml or .json")
        } else {
            None
        };
        text.syntax_error(offset, &format!("invalid TOML: {}", error.message()), hint)
    })?;
    let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    convert(&root, 0, &|span| text.locate(span))
}

/// Parses an inline list or table that a variable or an override holds.
pub(crate) fn inline(text: &str, origin: &Origin) -> Result<Arc<Entry>, String> {
    if far_too_deep(text).is_some() {
        return Err(too_deep());
    }
    let value = DeValue::parse(text).map_err(|e| format!("invalid TOML: {}", e.message()))?;
    convert(&value, 0, &|span| (origin.clone(), span))
        .map_err(|problem| problem.message().to_owned())
}

/// Where brackets and dotted keys add up to twice the limit. `toml` limits each to 80 levels, but
/// the two multiply, and dropping a tree of 6,400 levels overflows the stack.
fn far_too_deep(text: &str) -> Option<usize> {
    // The depth at which each open bracket stands.
    let (mut open, mut depth) = (Vec::new(), 0);
    let deepest = toml_parser::Source::new(text).lex().find(|token| {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                open.push(depth);
                depth += 1;
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = open.pop().unwrap_or(0);
            }
            TokenKind::Comma => depth = open.last().map_or(0, |outer| outer + 1),
            TokenKind::Newline if open.is_empty() => depth = 0,
            _ => {}
        }
        depth > 2 * MAX_DEPTH
    });
    deepest.map(|token| token.span().start())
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
