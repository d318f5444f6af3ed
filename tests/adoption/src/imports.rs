//! Which module names which, read from the tokens of the source.

use std::collections::HashMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::files;

/// The segments of a path, counted from the crate's root.
pub type Segments = Vec<String>;

/// One file of a crate.
pub struct Source {
    /// Where it is.
    pub file: PathBuf,
    /// The module that it holds.
    pub module: Segments,
    /// Its text.
    pub text: String,
    /// Where each thing that it names through `crate` or `super` is defined, past any re-export.
    pub names: Vec<Segments>,
}

/// Every file below a crate's `src` folder.
pub fn sources(folder: &Path) -> Vec<Source> {
    let mut imports = HashMap::new();
    let read = |file: PathBuf| {
        let relative = file.strip_prefix(folder).unwrap().with_extension("");
        let segments = relative.iter().map(|segment| segment.to_str().unwrap().to_owned());
        let module: Segments = segments.filter(|name| name != "mod" && name != "lib").collect();
        let text = read_to_string(&file).unwrap();
        let tokens = flat(text.parse().unwrap());
        imports.extend(imports_of(&tokens, &module));
        let mut names = Vec::new();
        find_paths(&tokens, &module, &mut names);
        Source { file, module, text, names }
    };
    let mut sources: Vec<_> = files(folder, "rs").into_iter().map(read).collect();
    // `scope` is a module and a function. As a path's beginning it is the module.
    for source in &sources {
        imports.remove(&source.module);
    }
    for name in sources.iter_mut().flat_map(|source| &mut source.names) {
        follow(name, &imports);
    }
    sources
}

fn follow(path: &mut Segments, imports: &HashMap<Segments, Segments>) {
    // Bounded, since a crate may import another of the same name.
    for _ in 0..8 {
        let imported = (1..=path.len()).find_map(|end| Some((end, imports.get(&path[..end])?)));
        let Some((end, origin)) = imported else { return };
        path.splice(..end, origin.iter().cloned());
    }
}

fn flat(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    match token {
        Some(TokenTree::Ident(ident)) => ident == text,
        Some(TokenTree::Punct(punct)) => text.chars().eq([punct.as_char()]),
        _ => false,
    }
}

/// For each name that the file's `use` items bring into `module`, what it stands for.
fn imports_of(tokens: &[TokenTree], module: &[String]) -> Vec<(Segments, Segments)> {
    let uses = (0..tokens.len()).filter(|&at| is(tokens.get(at), "use"));
    let leaves = uses.flat_map(|at| leaves(&tokens[at + 1..], module.to_vec()));
    leaves.map(|(path, name)| ([module, &[name]].concat(), path)).collect()
}

fn find_paths(tokens: &[TokenTree], module: &[String], found: &mut Vec<Segments>) {
    for (at, token) in tokens.iter().enumerate() {
        let before = |steps: usize| at.checked_sub(steps).map(|at| &tokens[at]);
        if let TokenTree::Group(group) = token {
            let inline = before(1).filter(|_| is(before(2), "mod")).map(ToString::to_string);
            find_paths(&flat(group.stream()), &[module, inline.as_slice()].concat(), found);
        }
        let continues = is(before(1), ":") && is(before(2), ":");
        // `$crate` is resolved where a macro is called, and `pub(in crate::x)` names nothing.
        let begins = !continues && !is(before(1), "$") && !is(before(1), "in");
        let is_root = is(Some(token), "crate") || is(Some(token), "super");
        if begins && is_root && is(tokens.get(at + 1), ":") {
            found.extend(leaves(&tokens[at..], module.to_vec()).into_iter().map(|(path, _)| path));
        }
    }
}

/// The paths that `tokens` begin with, below `path`, each with the name that it is imported as.
fn leaves(mut tokens: &[TokenTree], mut path: Segments) -> Vec<(Segments, String)> {
    loop {
        match tokens.first() {
            Some(TokenTree::Ident(ident)) => match ident.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.to_owned()),
            },
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let list = flat(group.stream());
                let items = list.split(|token| is(Some(token), ",")).filter(|i| !i.is_empty());
                return items.flat_map(|item| leaves(item, path.clone())).collect();
            }
            _ => return vec![(path, "*".to_owned())],
        }
        if !(is(tokens.get(1), ":") && is(tokens.get(2), ":")) {
            let renamed = tokens.get(2).filter(|_| is(tokens.get(1), "as"));
            let name = renamed.map(ToString::to_string).or(path.last().cloned());
            return vec![(path, name.unwrap_or_default())];
        }
        tokens = &tokens[3..];
    }
}
