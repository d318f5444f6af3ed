//! Notices a `_FILE` variable that would add a key to a map. If it was meant to name a mounted
//! secret, the path would pass for the secret itself.

use crate::de::node::Node;
use crate::model::error::Problem;

pub(super) fn check(node: &Node, problems: &mut Vec<Problem>) {
    for (_, child) in node.shown() {
        problems.extend(node.is_map().then(|| ambiguity(child)).flatten());
        check(child, problems);
    }
}

fn ambiguity(member: &Node) -> Option<Problem> {
    let [entry] = &member.stack[..] else { return None };
    let variable = entry.origin.variable().filter(|it| !it.is_alias && entry.text().is_some())?;
    let (name, secret) = (member.name(), member.name().strip_suffix("_file")?);
    // A map of the whole file is left alone, since it gets other programs' variables too.
    variable.name.strip_suffix(&name.to_uppercase())?.strip_suffix("__")?;
    let message = format!(
        "this may set `{name}`, or name the secret for `{secret}`; give the key that is meant a \
         value in a file"
    );
    Some(Problem::new(Some(&member.key), Some(entry.origin.to_string()), message))
}
