//! Notices a `_FILE` variable that would add a key to a map. If it was meant to name a mounted
//! secret, the path would pass for the secret itself.

use std::sync::Arc;

use crate::de::node::Node;
use crate::model::entry::Entry;
use crate::model::error::Problem;

pub(super) fn check(node: &Node, problems: &mut Vec<Problem>) {
    for (_, child) in node.shown() {
        problems.extend(node.is_map().then(|| ambiguity(child)).flatten());
        check(child, problems);
    }
}

fn ambiguity(member: &Node) -> Option<Problem> {
    let (name, secret) = (member.name(), member.name().strip_suffix("_file")?);
    // The underscores leave out a map of the whole file, which gets other programs' variables too.
    let ending = format!("__{}", name.to_uppercase());
    let is_doubtful = |entry: &Arc<Entry>| {
        entry.origin.variable().is_some_and(|it| !it.is_alias && it.name.ends_with(&ending))
    };
    if member.stack.is_empty() || !member.stack.iter().all(is_doubtful) {
        return None;
    }
    let message = format!(
        "this may set `{name}`, or name the secret for `{secret}`; give the key that is meant a \
         value in a file"
    );
    Some(Problem::new(Some(&member.key), member.origins(), message))
}
