//! YAML. The events first become a tree in which an alias shares its anchor's node, so that the
//! expanded size is known before anything is copied.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::text::Text;
use crate::model::entry::{Entry, MAX_DEPTH, MAX_MEBIBYTES, Member, Value, too_deep};
use crate::model::error::Problem;

/// What a copied value counts for beside its text, so that copies of empty lists add up too.
const VALUE_SIZE: usize = 32;

struct Node {
    kind: Kind,
    span: Range<usize>,
    /// With its aliases expanded.
    size: usize,
    height: usize,
    has_alias: Cell<bool>,
}

enum Kind {
    Null,
    Plain(String),
    Quoted(String),
    Unreadable(&'static str),
    List(Vec<Rc<Node>>),
    Table(Vec<[Rc<Node>; 2]>),
    Alias(Rc<Node>),
}

impl Node {
    fn new(kind: Kind, span: Range<usize>) -> Rc<Self> {
        let (length, children) = match &kind {
            Kind::Plain(text) | Kind::Quoted(text) => (text.len(), &[][..]),
            Kind::Null | Kind::Unreadable(_) => (0, &[][..]),
            Kind::List(items) => (0, &items[..]),
            Kind::Table(pairs) => (0, pairs.as_flattened()),
            Kind::Alias(anchor) => (0, std::slice::from_ref(anchor)),
        };
        let size = VALUE_SIZE + length + children.iter().map(|child| child.size).sum::<usize>();
        let level = usize::from(!matches!(kind, Kind::Alias(_)));
        let height = children.iter().map(|child| child.height + level).max().unwrap_or(0);
        Rc::new(Self { kind, span, size, height, has_alias: Cell::new(false) })
    }

    fn resolved(&self) -> &Self {
        if let Kind::Alias(anchor) = &self.kind { anchor } else { self }
    }
}

pub(super) fn document(text: &Text) -> Result<Arc<Entry>, Problem> {
    let parser = Parser::new_from_str(&text.content);
    let mut reader = Reader { text, parser, anchors: HashMap::new(), size: text.content.len() };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentEnd, _) => {}
            (Event::DocumentStart(_), _) if root.is_none() => {}
            (Event::DocumentStart(_), span) => {
                let message = "a second YAML document begins here; a config file holds one";
                return Err(Problem::at(text.origin(span.start), message));
            }
            event => root = Some(reader.node(event, 0)?),
        }
    }
    match root.filter(|root| !matches!(root.kind, Kind::Null)) {
        Some(root) => convert(text, &root, 0),
        None => Ok(Entry::new(text.origin(0), Value::Table(Vec::new()))),
    }
}

type Located<'a> = (Event<'a>, Range<usize>);

struct Reader<'a> {
    text: &'a Text,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    /// That of the file, and of what the aliases so far stand for.
    size: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Located<'a>, Problem> {
        let offset = |marker: saphyr_parser::Marker| self.text.offset_of_char(marker.index());
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, offset(span.start)..offset(span.end))),
            Some(Err(error)) => Err(invalid(self.text, &error)),
            None => Ok((Event::StreamEnd, 0..0)),
        }
    }

    fn node(&mut self, (event, mut span): Located<'a>, depth: usize) -> Result<Rc<Node>, Problem> {
        if depth > MAX_DEPTH {
            return Err(Problem::at(self.text.origin(span.start), too_deep()));
        }
        let (kind, anchor, tag) = match event {
            Event::Alias(anchor) => return self.alias(anchor, span, depth),
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(text.into_owned(), style, anchor != 0, tag.as_deref()), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                (Kind::List(self.children(&mut span, depth)?), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => {
                let children = self.children(&mut span, depth)?;
                (Kind::Table(children.as_chunks().0.to_vec()), anchor, tag)
            }
            _ => return Err(Problem::at(self.text.origin(span.start), "expected a value")),
        };
        let mut node = Node::new(kind, span.clone());
        // `!Tcp { port: 80 }` is how serde's YAML crates write a variant.
        if let Some(tag) = tag.filter(|tag| tag.handle == "!" && !tag.suffix.is_empty()) {
            let variant = Node::new(Kind::Quoted(tag.suffix.clone()), span.clone());
            node = Node::new(Kind::Table(vec![[variant, node]]), span);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Reads to the end of a list or a table, and extends `span` to there.
    fn children(
        &mut self,
        span: &mut Range<usize>,
        depth: usize,
    ) -> Result<Vec<Rc<Node>>, Problem> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, end) => {
                    span.end = end.end;
                    return Ok(children);
                }
                event => children.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn alias(&mut self, id: usize, span: Range<usize>, depth: usize) -> Result<Rc<Node>, Problem> {
        let refuse = |message: String| Err(Problem::at(self.text.origin(span.start), message));
        let Some(anchor) = self.anchors.get(&id) else {
            return refuse("this alias lies inside its own anchor".to_owned());
        };
        self.size += anchor.size;
        if self.size > MAX_MEBIBYTES << 20 {
            let limit = format!("the limit of {MAX_MEBIBYTES} MiB");
            return refuse(format!("with its aliases expanded, the file is larger than {limit}"));
        }
        if depth + anchor.height > MAX_DEPTH {
            return refuse(too_deep());
        }
        anchor.has_alias.set(true);
        Ok(Node::new(Kind::Alias(anchor.clone()), span))
    }
}

fn scalar(text: String, style: ScalarStyle, has_anchor: bool, tag: Option<&Tag>) -> Kind {
    let standard = tag.filter(|tag| tag.is_yaml_core_schema()).map(|tag| tag.suffix.as_str());
    match (standard, text.as_str()) {
        (Some("binary"), _) => Kind::Unreadable("`!!binary` is not supported; write a string"),
        (Some("str"), _) => Kind::Quoted(text),
        (None, _) if style != ScalarStyle::Plain => Kind::Quoted(text),
        (_, "") if has_anchor => {
            Kind::Unreadable("this is an anchor with no value; quote text that begins with `&`")
        }
        (_, "" | "~" | "null" | "Null" | "NULL") => Kind::Null,
        _ => Kind::Plain(text),
    }
}

fn invalid(text: &Text, error: &ScanError) -> Problem {
    let mut offset = text.offset_of_char(error.marker().index());
    // This error points at the scalar before the line that the tab is in.
    if error.info().contains("plain scalar, found a tab") {
        offset += text.content[offset..].find('\t').unwrap_or(0);
    }
    // Such a colon ends no key, which shows only on a later line.
    if error.info().contains("mapping values") || error.info().contains("simple key") {
        offset = text.content[..offset].rfind(":\u{a0}").unwrap_or(offset);
    }
    let line = text.line(offset);
    let indent = &line[..line.len() - line.trim_start().len()];
    let (message, hint) = match error.info() {
        info if info.contains("recursion") => return Problem::at(text.origin(offset), too_deep()),
        _ if indent.contains('\t') => ("a tab is used to indent", Some("use spaces")),
        // The rest of this message quotes the character.
        info if info.starts_with("unexpected character") => {
            ("unexpected character", Some("put the value in quotes"))
        }
        info if info.contains("unknown anchor") => (info, Some("quote text that begins with `*`")),
        info if info.contains("escape") => (info, Some("put a Windows path in 'single quotes'")),
        info => (info, None),
    };
    text.syntax_error(offset, &format!("invalid YAML: {message}"), hint)
}

fn convert(text: &Text, node: &Node, depth: usize) -> Result<Arc<Entry>, Problem> {
    let (origin, span) = text.locate(node.span.clone());
    if depth > MAX_DEPTH {
        return Err(Problem::at(origin, too_deep()));
    }
    let value = match &node.kind {
        Kind::Alias(anchor) => return convert(text, anchor, depth),
        Kind::Null => Value::Null,
        Kind::Plain(scalar) => Value::Plain(scalar.clone()),
        Kind::Quoted(scalar) => Value::String(scalar.clone()),
        Kind::Unreadable(reason) => Value::Unreadable((*reason).to_owned()),
        Kind::List(items) => Value::List(
            items.iter().map(|item| convert(text, item, depth + 1)).collect::<Result<_, _>>()?,
        ),
        Kind::Table(pairs) => Value::Table(members(text, pairs, depth)?),
    };
    Ok(Entry::spanning(origin, span, value))
}

/// A table's own keys win over merged ones, and an earlier merge wins over a later one.
fn members(text: &Text, pairs: &[[Rc<Node>; 2]], depth: usize) -> Result<Vec<Member>, Problem> {
    let refuse = |node: &Node, message| Err(Problem::at(text.origin(node.span.start), message));
    let has_colon = |key: &Node| text.content[key.span.end..].trim_start().starts_with(':');
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    for [key, value] in pairs {
        let name = match &key.resolved().kind {
            Kind::Plain(name) if name == "<<" => {
                let tables = match &value.resolved().kind {
                    Kind::List(tables) => tables,
                    _ => std::slice::from_ref(value),
                };
                for table in tables {
                    let Kind::Table(pairs) = &table.resolved().kind else {
                        return refuse(table, "`<<` takes a table, or a list of tables");
                    };
                    merged.extend(members(text, pairs, depth)?);
                }
                continue;
            }
            // In braces, `token:secret` is a key with no value, and a message would show it.
            Kind::Plain(name) if name.contains([':', '=']) && !has_colon(key) => {
                return refuse(key, "this key has no value; write `key: value`, with the space");
            }
            Kind::Plain(name) | Kind::Quoted(name) => name.clone(),
            Kind::Null => text.content.get(key.span.clone()).unwrap_or_default().to_owned(),
            _ => return refuse(key, "a key must be text; quote a value that begins with `{`"),
        };
        // With `a:` and a line of such spaces, the key would leave its table unnoticed.
        if name.starts_with(['\u{a0}', '\u{202f}', '\u{200b}', '\u{3000}', '\u{feff}']) {
            return refuse(key, "the line is indented with a non-breaking or invisible space");
        }
        let (origin, span) = text.locate(key.span.clone());
        let entry = convert(text, value, depth + 1)?;
        // A key may be there only to hold an anchor.
        if value.has_alias.get() {
            entry.claim();
        }
        own.push(Member { name, origin, span, entry });
    }
    super::refuse_duplicates(&own)?;
    if !merged.is_empty() {
        let mut names: HashSet<String> = own.iter().map(|member| member.name.clone()).collect();
        merged.retain(|member| names.insert(member.name.clone()));
    }
    merged.extend(own);
    Ok(merged)
}
