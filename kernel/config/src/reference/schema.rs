//! Joins the configs' schemas into that of one file, in the terms in which the kernel reads it.

use std::time::Duration;

use kernel_core::fold;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::fields::{RELOADS, SECRET, TYPE_NAME};
use crate::load::config::Config;
use crate::load::hooks::ConfigHooks;
use crate::model::user_code::contain;

type Object = Map<String, Value>;

/// Keywords that only the rows use.
pub(super) const IS_OPTION: &str = "x-option";
/// A table whose default is not made of the defaults of its keys.
pub(super) const OWN_DEFAULT: &str = "x-own-default";
pub(super) const UNDESCRIBED: &str = "x-undescribed";
pub(super) const ALTERNATIVES: [&str; 3] = ["oneOf", "anyOf", "allOf"];

/// Folded, and in the singular.
const SECRET_WORDS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "signingkey",
];

pub(super) fn of(configs: impl Iterator<Item = Config>) -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut generator = settings.into_generator();
    let mut root = json!({ "type": "object", "properties": {} });
    for Config { hooks, section, .. } in configs {
        // A default is the user's code.
        let made = hooks.schema.and_then(|make| contain(|| make(&mut generator)));
        let mut schema = made.map_or_else(|| names_only(hooks), Value::from);
        mark_own_defaults(&mut schema, hooks);
        if hooks.is_each {
            schema = json!({ "type": "object", "additionalProperties": schema, "default": {}, RELOADS: true });
        }
        for name in section.names().collect::<Vec<_>>().into_iter().rev() {
            schema =
                json!({ "type": "object", "properties": { name: schema }, "required": [name] });
        }
        merge(&mut root, schema);
    }
    // Only recursive types are left there.
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        root["definitions"] = definitions.into();
    }
    normalize(&mut root);
    hide_secrets(&mut root, false);
    root
}

fn names_only(hooks: &ConfigHooks) -> Value {
    let Some(fields) = contain(hooks.fields).flatten() else {
        return json!({ UNDESCRIBED: true, "additionalProperties": true });
    };
    let fields = fields.iter().map(|&name| (name.to_owned(), json!({ UNDESCRIBED: true })));
    json!({ "type": "object", "properties": fields.collect::<Object>() })
}

fn mark_own_defaults(schema: &mut Value, hooks: &ConfigHooks) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        let is_own = hooks.own_defaults.iter().any(|own| fold(own) == fold(name));
        if is_own && property.get("properties").is_some() && property.get("default").is_none() {
            property[OWN_DEFAULT] = true.into();
        }
    }
}

/// Where two configs describe one key, the first counts.
fn merge(into: &mut Value, other: Value) {
    let (Value::Object(into), Value::Object(other)) = (into, other) else { return };
    for (keyword, value) in other {
        match (keyword.as_str(), into.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(known)), Value::Object(added)) => {
                for (name, schema) in added {
                    match known.get_mut(&name) {
                        Some(same) if same.get(UNDESCRIBED).is_none() => merge(same, schema),
                        _ => _ = known.insert(name, schema),
                    }
                }
            }
            ("required", Some(Value::Array(known)), Value::Array(added)) => known.extend(added),
            (_, None, value) if keyword != UNDESCRIBED => _ = into.insert(keyword, value),
            _ => {}
        }
    }
}

/// The schemas directly inside `schema`, each with its keyword, and its name if it is a property.
fn parts(schema: &mut Object) -> Vec<(&str, Option<&str>, &mut Value)> {
    let mut parts = Vec::new();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            (
                keyword @ ("properties" | "patternProperties" | "definitions"),
                Value::Object(named),
            ) => {
                parts.extend(
                    named.iter_mut().map(|(name, part)| (keyword, Some(name.as_str()), part)),
                );
            }
            (
                keyword @ ("oneOf" | "anyOf" | "allOf" | "prefixItems" | "items"),
                Value::Array(list),
            ) => {
                parts.extend(list.iter_mut().map(|part| (keyword, None, part)));
            }
            (keyword @ ("items" | "additionalProperties" | "unevaluatedProperties"), part) => {
                parts.push((keyword, None, part));
            }
            _ => {}
        }
    }
    parts
}

/// Takes out `null`, which TOML lacks, writes durations as text, and hands the default of a table
/// down to its keys.
fn normalize(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    remove_null(schema);
    if schema.get("required") == Some(&json!(["secs", "nanos"])) {
        schema.retain(|keyword, _| !matches!(keyword.as_str(), "required" | "properties"));
        schema.extend([("type".into(), "string".into()), (TYPE_NAME.into(), "duration".into())]);
    }
    if let Some(items) = schema.remove("prefixItems") {
        schema.insert("items".into(), items);
    }
    if let Some(default) = schema.remove("default").and_then(as_written) {
        schema.insert("default".into(), default);
    }
    parts(schema).into_iter().for_each(|(.., part)| normalize(part));
    hand_down(schema);
}

fn remove_null(schema: &mut Object) {
    let mut is_option = false;
    if let Some(Value::Array(any)) = schema.get_mut("anyOf") {
        let is_null =
            |part: &Value| part["type"] == "null" || part.get("const") == Some(&Value::Null);
        is_option = any.extract_if(.., |part| is_null(part)).count() > 0;
        if let ([Value::Object(only)], true) = (&any[..], is_option) {
            let only = only.clone();
            schema.remove("anyOf");
            only.into_iter()
                .for_each(|(keyword, value)| _ = schema.entry(keyword).or_insert(value));
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        is_option |= types.extract_if(.., |name| *name == "null").count() > 0;
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    if is_option {
        schema.insert(IS_OPTION.into(), true.into());
    }
}

/// A serialized default as a file gives it.
fn as_written(value: Value) -> Option<Value> {
    Some(match value {
        Value::Null => return None,
        Value::Array(items) => items.into_iter().filter_map(as_written).collect(),
        Value::Object(members) => {
            match serde_json::from_value::<Duration>(members.clone().into()) {
                Ok(duration) => humantime::format_duration(duration).to_string().into(),
                Err(_) => members
                    .into_iter()
                    .filter_map(|(name, v)| Some((name, as_written(v)?)))
                    .collect(),
            }
        }
        scalar => scalar,
    })
}

fn hand_down(table: &mut Object) {
    if !table.contains_key("properties") {
        return;
    }
    let default = table.remove("default");
    let mut is_own = table.contains_key(OWN_DEFAULT);
    let properties =
        table.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (name, key) in properties.filter_map(|(name, key)| Some((name, key.as_object_mut()?))) {
        match default.as_ref().and_then(|default| default.get(name)) {
            Some(value) => {
                let before = key.insert("default".into(), value.clone());
                hand_down(key);
                is_own |= key.contains_key(OWN_DEFAULT);
                is_own |= key.contains_key("default") && before.as_ref() != Some(value);
            }
            None if default.is_none() && is_own => {
                key.remove("default");
                key.insert(OWN_DEFAULT.into(), true.into());
                hand_down(key);
            }
            None if default.is_some() => is_own |= key.remove("default").is_some(),
            None => {}
        }
    }
    if is_own {
        table.insert(OWN_DEFAULT.into(), true.into());
    }
}

/// Removes each default and example that is or holds a secret. Returns whether `schema` does.
fn hide_secrets(schema: &mut Value, is_inside_one: bool) -> bool {
    let Value::Object(schema) = schema else { return false };
    let is_secret = is_inside_one || schema.get(SECRET) == Some(&true.into());
    // The type that a `$ref` names is not looked at, so it may hold a secret.
    let mut holds_one = is_secret || schema.contains_key("$ref");
    for (keyword, name, part) in parts(schema) {
        let is_named = keyword == "properties" && name.is_some_and(names_a_secret);
        if (is_named && is_text(part)) || part["format"] == "password" {
            part[SECRET] = true.into();
        }
        holds_one |= hide_secrets(part, is_secret);
    }
    if holds_one {
        schema.remove("default");
        schema.remove("examples");
    }
    holds_one
}

fn names_a_secret(name: &str) -> bool {
    let name = fold(name);
    SECRET_WORDS.iter().any(|word| name.strip_suffix('s').unwrap_or(&name).ends_with(word))
}

/// Whether it is a string, an optional one, or a list of them.
fn is_text(schema: &Value) -> bool {
    let kind = &schema["type"];
    let is = |name| kind == name || kind.as_array().is_some_and(|all| all.contains(&json!(name)));
    (is("string") && schema.get("enum").is_none()) || (is("array") && is_text(&schema["items"]))
}

pub(super) fn for_editors(mut root: Value) -> Value {
    finish(&mut root, true);
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root
}

/// `is_merged` if other sources can add keys to it. In a variant, required keys tell which it is.
fn finish(schema: &mut Value, is_merged: bool) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|keyword, _| ![IS_OPTION, OWN_DEFAULT, UNDESCRIBED].contains(&keyword.as_str()));
    let has_alternatives = ALTERNATIVES.iter().any(|keyword| schema.contains_key(*keyword));
    if is_merged && schema.contains_key("properties") && !has_alternatives {
        let is_open = schema.contains_key("unevaluatedProperties");
        schema.entry("additionalProperties").or_insert(is_open.into());
    }
    let required = if is_merged { schema.remove("required") } else { None };
    let required = required.as_ref().and_then(Value::as_array);
    for (keyword, name, part) in parts(schema) {
        let is_required = name.zip(required).is_some_and(|(name, all)| all.contains(&name.into()));
        if is_required && part.is_object() && part.get("properties").is_none() {
            part["x-required"] = true.into();
        }
        finish(part, is_merged && !ALTERNATIVES.contains(&keyword));
    }
}
