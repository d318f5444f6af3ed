//! Finds the field that `MAX_IDLE` names where serde lists no fields, as under `flatten`.

use kernel_core::fold;

use crate::de::error::Clue;
use crate::de::node::{Node, Role};
use crate::de::trial::{Trial, below};

/// The styles of `rename_all` in which `max_idle` is likely to be written instead.
pub(crate) const STYLES: [fn(&str) -> String; 2] = [kebab_case, camel_case];

fn kebab_case(name: &str) -> String {
    name.replace('_', "-")
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().chars();
    let rest = words.flat_map(|word| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
    });
    first.chain(rest).collect()
}

/// Whether the spelling of a buffered node is a guess.
pub(super) fn is_open(node: &Node) -> bool {
    node.is_spelling_open && node.seen.get().is_buffered && node.name().contains('_')
}

/// Gives each open name the spelling under which some type reads it, for a field with a default
/// is never missed. The tree must be readable. Returns whether there was any.
pub(super) fn probe(trial: &mut Trial) -> bool {
    let open = trial.root.find(is_open);
    for path in &open {
        let node = trial.root.at_mut(path);
        let (key, name) = (node.key.clone(), node.name().to_owned());
        node.is_spelling_open = false;
        let mut reaction = |spelling: &str| {
            trial.root.at_mut(path).key = key.renamed(spelling);
            let (_, mut clues) = trial.with_role(path, Role::Poisoned, |trial| trial.observe(&[]));
            clues.retain(|clue| matches!(clue, Clue::Poison { .. }));
            (clues, trial.root.at(path).seen.get().is_buffered)
        };
        // A flattened map takes any name, so a field shows by how it differs from no field.
        let unknown = reaction("");
        let mut spellings = std::iter::once(name.clone()).chain(STYLES.map(|style| style(&name)));
        let known = spellings.find(|spelling| reaction(spelling) != unknown);
        let node = trial.root.at_mut(path);
        node.key = key;
        if let Some(known) = known.filter(|known| *known != name) {
            node.rename(&known);
            // Its value may need another reading before the next can be judged.
            break;
        }
    }
    !open.is_empty()
}

/// Renames the node that a variable meant for `field`, a field of the table at `path`.
pub(super) fn adopt(trial: &mut Trial, path: &[usize], field: &str) -> bool {
    let meant = |node: &Node| {
        node.is_spelling_open && node.name() != field && fold(node.name()) == fold(field)
    };
    let found = trial.buffered(path).into_iter().find_map(|parent| {
        let (index, _) = trial.root.at(&parent).shown().find(|(_, child)| meant(child))?;
        Some(below(&parent, index))
    });
    let Some(found) = found else { return false };
    let node = trial.root.at_mut(&found);
    node.is_spelling_open = false;
    node.rename(field);
    true
}
