//! Writes the rows as text, as Markdown and as a sample file.

use serde_json::Value;

use super::rows::{Absence, Row, Step};
use crate::model::key::shout;

pub(super) fn text(rows: &[Row], prefix: Option<&str>) -> String {
    let entries = rows.iter().map(|row| {
        let doc = row.doc.lines().map(|line| format!("    {line}").trim_end().to_owned());
        let lines = [key(&row.path, "<name>"), format!("    {}", facts(row, prefix, true))];
        lines.into_iter().chain(doc).map(|line| line + "\n").collect::<String>()
    });
    entries.collect::<Vec<_>>().join("\n")
}

pub(super) fn markdown(rows: &[Row], prefix: Option<&str>) -> String {
    let line = |cells: [Option<String>; 5]| {
        let cells: Vec<String> =
            cells.into_iter().flatten().map(|cell| cell.replace('|', "\\|")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let has_variables = prefix.is_some() || rows.iter().any(|row| !row.aliases.is_empty());
    let titles = ["Key", "Type", "Default", "Variable", "Meaning"];
    let titles =
        titles.map(|title| (title != "Variable" || has_variables).then(|| title.to_owned()));
    let rule = titles.clone().map(|title| title.map(|_| "---".to_owned()));
    let rows = rows.iter().map(|row| {
        let is_value = |name: &&String| name.contains('"');
        let types = row
            .types
            .iter()
            .map(|name| Some(name).filter(is_value).map_or(name.clone(), |name| code(name)));
        let types = std::iter::once(types.collect::<Vec<_>>().join(" or ")).chain(marks(row));
        let default = match &row.absence {
            Absence::Default(value) => code(&inline(value)),
            other => absence(other),
        };
        line([
            Some(code(&key(&row.path, "<name>"))),
            Some(types.collect::<Vec<_>>().join(", ")),
            Some(default),
            has_variables.then(|| {
                variables(row, prefix).map(|name| code(&name)).collect::<Vec<_>>().join(", ")
            }),
            Some(prose(&row.doc)),
        ])
    });
    [line(titles), line(rule)].into_iter().chain(rows).collect()
}

pub(super) fn sample(rows: &[Row], prefix: Option<&str>) -> String {
    let mut file =
        "# Every key, commented out. Fill in those that are marked as required.\n".to_owned();
    let mut header = None;
    // Keys without a header come first, or they would fall under another's.
    let (headed, bare): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.has_header);
    for row in bare.into_iter().chain(headed) {
        let (table, path) = row.path.split_at(row.has_header.into());
        if row.has_header && header.replace(table) != Some(table) {
            file += &format!("\n[{}]\n", key(table, ""));
        }
        let facts = facts(row, prefix, false);
        file.push('\n');
        for line in row.doc.lines().chain([facts.as_str()]) {
            file += format!("# {}", line.replace(char::is_control, " ")).trim_end();
            file.push('\n');
        }
        let value = if let Absence::Default(value) = &row.absence { value } else { &row.blank };
        let is_above = |other: &Row| {
            other
                .path
                .strip_prefix(&row.path[..])
                .is_some_and(|rest| rest.first() == Some(&Step::Entry))
        };
        if rows.iter().any(is_above) && *value == row.blank {
            // An empty inline table could not be extended by the keys that follow.
            continue;
        }
        // TOML has no key for an item of a list.
        let mark = if path.contains(&Step::Item) { "# In each item: " } else { "#" };
        let path = path.rsplit(|step| *step == Step::Item).next().unwrap_or_default();
        file += &format!("{mark}{} = {}\n", key(path, "NAME"), inline(value));
    }
    file
}

/// The line that says all but a key's name and doc.
fn facts(row: &Row, prefix: Option<&str>, with_value: bool) -> String {
    let default = match &row.absence {
        Absence::Default(value) => with_value.then(|| format!("default {}", inline(value))),
        Absence::HiddenDefault => Some("default not shown".to_owned()),
        Absence::Unset => Some("optional".to_owned()),
        Absence::Unknown => Some("its config does not derive JsonSchema".to_owned()),
        required => Some(absence(required)),
    };
    let facts = [row.types.join(" or ")].into_iter().chain(default).chain(marks(row));
    facts.chain(variables(row, prefix)).collect::<Vec<_>>().join("; ")
}

fn marks(row: &Row) -> impl Iterator<Item = String> {
    let marks = [row.reloads.then_some("reloads"), row.is_secret.then_some("secret")];
    marks.into_iter().flatten().map(str::to_owned)
}

fn absence(absence: &Absence) -> String {
    match absence {
        Absence::Required => "required",
        Absence::RequiredInTable => "needed if its table or variant is used",
        Absence::Unset => "none",
        Absence::Default(_) | Absence::HiddenDefault => "not shown",
        Absence::Unknown => "unknown",
    }
    .to_owned()
}

/// `any_name` stands for a key of a map.
fn key(path: &[Step], any_name: &str) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Name(name) => format!(".{}", bare_or_quoted(name)),
        Step::Entry => format!(".{any_name}"),
        Step::Item => "[<n>]".to_owned(),
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}

fn variables(row: &Row, prefix: Option<&str>) -> impl Iterator<Item = String> {
    row.aliases.iter().cloned().chain(prefix.map(|prefix| variable(&row.path, prefix)))
}

fn variable(path: &[Step], prefix: &str) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Name(name) => shout(name),
        Step::Entry => "<NAME>".to_owned(),
        Step::Item => "<N>".to_owned(),
    });
    format!("{prefix}{}", steps.collect::<Vec<_>>().join("__"))
}

fn bare_or_quoted(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare && !name.is_empty() { name.to_owned() } else { inline(&name.into()) }
}

/// TOML on one line, which `toml` does not promise of a string.
fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) if !members.is_empty() => {
            let members =
                members.iter().map(|(name, v)| format!("{} = {}", bare_or_quoted(name), inline(v)));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string().replace('\u{7f}', "\\u007f"),
    }
}

fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest == 0 { "" } else { " " });
    format!("{fence}{space}{text}{space}{fence}")
}

/// A doc comment, which is Markdown already, on one line and with no HTML in it.
fn prose(doc: &str) -> String {
    let line = doc.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_balanced = line.matches('`').count().is_multiple_of(2);
    let parts = line.split('`').enumerate().map(|(index, part)| match index % 2 {
        1 if is_balanced => part.to_owned(),
        _ => part.replace('<', "&lt;"),
    });
    parts.collect::<Vec<_>>().join("`")
}
