//! Notices an empty variable that would erase a value. Compose writes one for each that is unset.

use crate::de::node::Node;
use crate::model::entry::{Entry, Value};
use crate::model::error::Problem;

pub(super) fn check(node: &Node, problems: &mut Vec<Problem>) {
    problems.extend(erasure(node));
    node.shown().for_each(|(_, child)| check(child, problems));
}

fn erasure(node: &Node) -> Option<Problem> {
    let (top, lower) = node.stack.split_last()?;
    let variable = top.origin.variable().filter(|_| top.is_blank() && node.is_leaf())?;
    let erased = lower.iter().rfind(|entry| !entry.is_blank()).filter(|entry| !is_empty(entry))?;
    let mut ways = format!("`--set {}=`", node.key);
    if erased.members().is_none() && node.key.last_name().is_some() && cfg!(unix) {
        ways += &format!(" or {}_FILE=/dev/null", variable.name.escape_debug());
    }
    let message = format!(
        "the variable is empty, which would erase the value from {}; unset it, or clear the key on \
         purpose with {ways}",
        erased.origin
    );
    Some(Problem::new(Some(&node.key), Some(top.origin.to_string()), message))
}

fn is_empty(entry: &Entry) -> bool {
    match &entry.value {
        Value::Null => true,
        Value::List(items) => items.is_empty(),
        _ => entry.text() == Some(""),
    }
}
