//! Lists the keys of a schema.

use serde_json::Value;

use super::fields::{RELOADS, SECRET, TYPE_NAME};
use super::schema::{ALTERNATIVES, IS_OPTION, OWN_DEFAULT, UNDESCRIBED};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Name(String),
    /// Any key of a map.
    Entry,
    /// Any item of a list.
    Item,
}

/// What happens when no source sets a key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Absence {
    #[default]
    Required,
    /// Required once its table, item or variant is there.
    RequiredInTable,
    Unset,
    Default(Value),
    /// It has a default, which is a secret or not `Serialize`.
    HiddenDefault,
    /// Its config has no schema.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub(super) path: Vec<Step>,
    /// Any one of them will do.
    pub(super) types: Vec<String>,
    pub(super) absence: Absence,
    /// A value of its type.
    pub(super) blank: Value,
    pub(super) reloads: bool,
    pub(super) is_secret: bool,
    pub(super) doc: String,
    /// The variables that `env_alias` gives it.
    pub(super) aliases: Vec<String>,
    /// Whether a file can have the header of its outermost table without changing any value.
    pub(super) has_header: bool,
}

pub(super) fn of(root: &Value) -> Vec<Row> {
    let mut rows = Vec::new();
    collect(root, Row::default(), &mut rows);
    rows
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ALTERNATIVES.iter().filter_map(|keyword| schema[keyword].as_array()).flatten()
}

/// The schema of a map's values.
fn entries(schema: &Value) -> Option<&Value> {
    let patterned = schema["patternProperties"].as_object().and_then(|all| all.values().next());
    let others = [&schema["additionalProperties"], &schema["unevaluatedProperties"]];
    others.into_iter().chain(patterned).find(|part| part.is_object() || **part == true)
}

fn is_table(schema: &Value) -> bool {
    schema.get("properties").is_some() || alternatives(schema).any(is_table)
}

fn holds_table(schema: &Value) -> bool {
    is_table(schema) || entries(schema).or(schema.get("items")).is_some_and(holds_table)
}

/// `row` is what the tables above say about the key that `schema` describes.
fn collect(schema: &Value, mut row: Row, rows: &mut Vec<Row>) {
    row.reloads |= schema[RELOADS] == true;
    row.is_secret |= schema[SECRET] == true;
    row.doc = schema["description"].as_str().unwrap_or_default().to_owned();
    if schema[UNDESCRIBED] == true {
        row.absence = Absence::Unknown;
    } else if let Some(default) = schema.get("default") {
        row.absence = Absence::Default(default.clone());
    }
    let types = types(schema);
    if !types.is_empty() && !row.path.is_empty() {
        add(Row { types, blank: blank(schema), ..row.clone() }, rows);
    }
    descend(schema, &row, rows);
}

fn descend(schema: &Value, table: &Row, rows: &mut Vec<Row>) {
    let is_there = table.absence == Absence::Required;
    let inner = |step: Step, absence: Absence| Row {
        path: [&table.path[..], &[step]].concat(),
        absence,
        ..table.clone()
    };
    for (name, key) in schema["properties"].as_object().into_iter().flatten() {
        let absence = match requires(schema, name) {
            true if is_there => Absence::Required,
            true if schema[OWN_DEFAULT] != true => Absence::RequiredInTable,
            false if key[IS_OPTION] == true && key[OWN_DEFAULT] != true => Absence::Unset,
            _ => Absence::HiddenDefault,
        };
        let mut row = inner(Step::Name(name.clone()), absence);
        if table.path.is_empty() {
            let demands = key["required"].as_array().is_some_and(|names| !names.is_empty());
            let is_neutral = key[IS_OPTION] != true && key[OWN_DEFAULT] != true && !demands;
            row.has_header = key.get("properties").is_some()
                && alternatives(key).next().is_none()
                && (row.absence == Absence::Required || is_neutral);
        }
        collect(key, row, rows);
    }
    for variant in alternatives(schema).filter(|variant| holds_table(variant)) {
        let first = rows.len();
        descend(variant, &Row { absence: Absence::Unset, ..table.clone() }, rows);
        // Without its tag, an enum that is required cannot be read.
        for row in rows[first..]
            .iter_mut()
            .filter(|row| is_there && row.path.len() == table.path.len() + 1)
        {
            if matches!(row.path.last(), Some(Step::Name(name)) if alternatives(schema).all(|v| requires(v, name)))
            {
                row.absence = Absence::Required;
            }
        }
    }
    let has_own_row = schema.get("properties").is_none() && !table.path.is_empty();
    if let Some(entry) = entries(schema).filter(|entry| !has_own_row || holds_table(entry)) {
        collect(entry, inner(Step::Entry, Absence::Unset), rows);
    }
    if let Some(item) = schema.get("items").filter(|item| holds_table(item)) {
        collect(item, inner(Step::Item, Absence::Unset), rows);
    }
}

fn requires(table: &Value, name: &str) -> bool {
    table["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
}

/// Several variants may have one key, such as their tag.
fn add(row: Row, rows: &mut Vec<Row>) {
    let Some(same) = rows.iter_mut().find(|other| other.path == row.path) else {
        return rows.push(row);
    };
    extend(&mut same.types, row.types);
    same.is_secret |= row.is_secret;
    if same.is_secret && matches!(same.absence, Absence::Default(_)) {
        same.absence = Absence::HiddenDefault;
    }
}

fn extend(types: &mut Vec<String>, more: Vec<String>) {
    for name in more {
        if !types.contains(&name) {
            types.push(name);
        }
    }
}

/// Empty for a struct, which has a row for each key instead.
fn types(schema: &Value) -> Vec<String> {
    let values = schema["enum"].as_array().map(Vec::as_slice);
    if let Some(values) = values.or(schema.get("const").map(std::slice::from_ref)) {
        return values.iter().map(Value::to_string).collect();
    }
    if schema.get("properties").is_some() {
        return Vec::new();
    }
    if alternatives(schema).next().is_some() {
        let mut all = Vec::new();
        alternatives(schema).for_each(|variant| extend(&mut all, types(variant)));
        return all;
    }
    let of = |part: &Value| match &types(part)[..] {
        [] => "table".to_owned(),
        [only] => only.clone(),
        several => format!("({})", several.join(" or ")),
    };
    let name = match (schema[TYPE_NAME].as_str().or(schema["type"].as_str()), &schema["items"]) {
        (Some("array"), Value::Array(items)) => {
            format!("[{}]", items.iter().map(of).collect::<Vec<_>>().join(", "))
        }
        (Some("array"), item) => format!("list of {}", of(item)),
        (Some("object"), _) => format!("map of {}", entries(schema).map_or("any".to_owned(), of)),
        (Some("null"), _) => return Vec::new(),
        (Some(name), _) => name.to_owned(),
        _ if schema.get("$ref").is_some() => "table".to_owned(),
        _ if schema[UNDESCRIBED] == true => "unknown".to_owned(),
        _ => "any".to_owned(),
    };
    vec![name]
}

fn blank(schema: &Value) -> Value {
    if let Some(value) = schema.get("const").or(schema["enum"].get(0)) {
        return value.clone();
    }
    if let Some(variant) = alternatives(schema).find(|variant| !types(variant).is_empty()) {
        return blank(variant);
    }
    match schema[TYPE_NAME].as_str().or(schema["type"].as_str()) {
        Some("duration") => "1s".into(),
        Some("integer" | "number") => {
            schema.get("minimum").filter(|least| least.is_u64()).cloned().unwrap_or(0.into())
        }
        Some("boolean") => false.into(),
        Some("array") => schema["items"].as_array().into_iter().flatten().map(blank).collect(),
        Some("object") => Value::Object(Default::default()),
        _ => "".into(),
    }
}
