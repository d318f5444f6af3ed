//! `.env` files. Their readers disagree about `$`, `#` and a name that is set twice, so a value
//! that depends on the reader is refused. That happens only if a config reads it, because the file
//! may serve other programs too.

use std::collections::BTreeMap;
use std::path::Path;

use super::text::Text;
use crate::model::error::Problem;

/// Each variable's line, and its value or why it has none.
pub(crate) type Assignments = BTreeMap<String, (usize, Result<String, String>)>;

#[cfg(not(feature = "dotenv"))]
pub(crate) fn assignments(path: &Path, saved: &str) -> Result<Assignments, Problem> {
    Err(Text::new(path, saved).needs_feature("dotenv"))
}

#[cfg(feature = "dotenv")]
pub(crate) fn assignments(path: &Path, saved: &str) -> Result<Assignments, Problem> {
    let text = Text::new(path, saved);
    let document = adotenv::parse_strict(&text.content).map_err(|error| {
        text.syntax_error(error.span().start, &format!("invalid line: {}", error.message()), None)
    })?;
    let mut assignments = Assignments::new();
    for entry in document.entries() {
        // `export NAME` alone passes on a variable that is set elsewhere.
        if entry.exported() && entry.value().is_none() {
            continue;
        }
        let Some(value) = entry.value() else {
            return Err(text.syntax_error(entry.key_span().start, "expected NAME=value", None));
        };
        let value = match (ambiguity(entry), assignments.get(entry.key())) {
            (Some(reason), _) => Err(reason.to_owned()),
            (None, Some((line, earlier))) if earlier.as_deref() != Ok(value) => {
                Err(format!("it is set on line {line} too; remove one"))
            }
            (None, _) => Ok(value.to_owned()),
        };
        assignments.insert(entry.key().to_owned(), (entry.line(), value));
    }
    Ok(assignments)
}

#[cfg(feature = "dotenv")]
fn ambiguity(entry: adotenv::Entry<'_>) -> Option<&'static str> {
    use adotenv::Quote;

    let raw = entry.raw_value().unwrap_or_default();
    let unescaped = raw.replace("\\\\", "").replace("\\$", "");
    let is_name =
        |after: &str| after.starts_with(|c: char| c.is_alphanumeric() || "_{($".contains(c));
    let has_reference = unescaped.match_indices('$').any(|(at, _)| is_name(&unescaped[at + 1..]));
    let comment = entry.inline_comment().map(|comment| comment.trim_start_matches('#'));
    match entry.quote() {
        Quote::Single => None,
        _ if has_reference => {
            Some("`$` is not expanded here; put the value in 'single quotes' to keep it as written")
        }
        Quote::None if raw.contains("\\$") => {
            Some("`\\$` may be an escape; write the value as it is, in 'single quotes'")
        }
        Quote::None
            if comment.is_some_and(|text| text.starts_with(|c: char| !c.is_whitespace())) =>
        {
            Some("`#` may be part of the value; quote the value, or put a space after the `#`")
        }
        Quote::None if raw.starts_with(['“', '”', '‘', '’', '„']) => {
            Some("the value has typographic quotes, where straight ones are needed")
        }
        _ => None,
    }
}
