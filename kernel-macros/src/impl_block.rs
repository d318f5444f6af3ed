//! Finds the constructor and the marked methods of an `impl`.
//!
//! Only their signatures are parsed. Every other token passes through as it came, so half-typed
//! code in one method takes nothing else from an editor, and a long body costs no time.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Generics, Ident, Signature, Token, Type, Visibility};

use crate::parameter;
use crate::tokens::{self, is_punct};

/// The names of the marks.
pub(crate) const MARKS: &[&str] = &["task", "every", "cron", "check", "contribute", "stop"];

pub(crate) struct ImplBlock {
    /// The whole item, less its marks.
    pub tokens: TokenStream,
    pub generics: Generics,
    pub self_ty: Type,
    /// The `for` of a trait's impl.
    pub for_token: Option<Span>,
    pub methods: Vec<Method>,
}

/// A function that is named `new` or has a mark.
pub(crate) struct Method {
    pub cfg: TokenStream,
    pub marks: Vec<Attribute>,
    pub is_new: bool,
    /// `None` if it does not parse, which rustc reports.
    pub signature: Option<Signature>,
    pub is_function: bool,
    /// For a free function, its call, which reads the parameters from `__this`.
    pub call: Option<TokenStream>,
}

impl Method {
    fn has_our_attributes(&self) -> bool {
        let parameters = self.signature.iter().flat_map(parameter::typed);
        !self.marks.is_empty() || parameters.flat_map(|one| &one.attrs).any(parameter::is_from)
    }
}

impl ImplBlock {
    /// `None` for any other item.
    pub(crate) fn parse(item: TokenStream) -> Option<Self> {
        let mut head: Vec<_> = item.into_iter().collect();
        let Some(TokenTree::Group(body)) = head.pop() else { return None };
        let keyword = head.iter().position(|token| matches!(token, TokenTree::Ident(_)))?;
        if body.delimiter() != Delimiter::Brace || !is_word(&head[keyword], "impl") {
            return None;
        }
        let (generics, for_token, self_ty) =
            header.parse2(head[keyword + 1..].iter().cloned().collect()).ok()?;

        let contents: Vec<_> = body.stream().into_iter().flat_map(unwrap_item).collect();
        let (mut rest, mut kept, mut methods) = (&contents[..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (item, after) = rest.split_at(item_len(rest));
            methods.extend(read_item(item, &mut kept));
            rest = after;
        }
        let is_edited = methods.iter().any(Method::has_our_attributes);
        head.push(match is_edited {
            true => tokens::regroup(&body, kept.into_iter().collect()),
            false => body.into(),
        });
        Some(Self { tokens: head.into_iter().collect(), generics, self_ty, for_token, methods })
    }
}

fn header(input: ParseStream) -> syn::Result<(Generics, Option<Span>, Type)> {
    let mut generics: Generics = input.parse()?;
    let mut ty = input.parse()?;
    let for_token = input.parse::<Option<Token![for]>>()?;
    if for_token.is_some() {
        ty = input.parse()?;
    }
    generics.where_clause = input.parse()?;
    Ok((generics, for_token.map(|token| token.span), ty))
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

/// Opens the invisible group in which a `macro_rules!` passes on a whole method.
fn unwrap_item(token: TokenTree) -> Vec<TokenTree> {
    if let TokenTree::Group(group) = &token
        && group.delimiter() == Delimiter::None
    {
        let inner: Vec<_> = group.stream().into_iter().collect();
        if inner.iter().any(|token| is_word(token, "fn")) && inner.last().is_some_and(is_block) {
            return inner;
        }
    }
    vec![token]
}

pub(crate) fn is_block(token: &TokenTree) -> bool {
    let TokenTree::Group(group) = token else { return false };
    match group.delimiter() {
        Delimiter::Brace => true,
        Delimiter::None => group.stream().into_iter().next().as_ref().is_some_and(is_block),
        _ => false,
    }
}

/// An item ends at a `;`, or at a block that is not a generic argument.
fn item_len(tokens: &[TokenTree]) -> usize {
    let ends = |&index: &usize| {
        let next = tokens.get(index + 1);
        is_punct(tokens.get(index), ';')
            || (is_block(&tokens[index]) && !is_punct(next, '>') && !is_punct(next, ','))
    };
    (0..tokens.len()).find(ends).map_or(tokens.len(), |index| index + 1)
}

/// Copies the item to `kept`, less its marks.
fn read_item(mut item: &[TokenTree], kept: &mut Vec<TokenTree>) -> Option<Method> {
    let (mut cfg, mut marks) = (TokenStream::new(), TokenStream::new());
    loop {
        let len = if is_punct(item.get(1), '!') { 3 } else { 2 };
        let (true, Some(TokenTree::Group(group))) =
            (is_punct(item.first(), '#'), item.get(len - 1))
        else {
            break;
        };
        let (attribute, rest) = item.split_at(len);
        match attribute_name(group.stream()) {
            Some(name) if MARKS.iter().any(|mark| name == mark) => marks.extend(attribute.to_vec()),
            Some(name) if name == "cfg" && len == 2 => {
                cfg.extend(attribute.to_vec());
                kept.extend_from_slice(attribute);
            }
            _ => kept.extend_from_slice(attribute),
        }
        item = rest;
    }
    let keyword = item.iter().position(|token| is_word(token, "fn"));
    let is_new = keyword.and_then(|at| item.get(at + 1)).is_some_and(|name| is_word(name, "new"));
    let stripped = |token| is_new.then(|| parameter::strip_from(token)).flatten();
    kept.extend(item.iter().map(|token| stripped(token).unwrap_or_else(|| token.clone())));
    if !is_new && marks.is_empty() {
        return None;
    }
    let signature = |input: ParseStream| input.parse::<Visibility>().and_then(|_| input.parse());
    let head = &item[..item.len().saturating_sub(1)];
    Some(Method {
        cfg,
        marks: Attribute::parse_outer.parse2(marks).unwrap_or_default(),
        is_new,
        signature: signature.parse2(head.iter().cloned().collect()).ok(),
        is_function: keyword.is_some(),
        call: None,
    })
}

/// The name of an attribute whose path is one word, or `kernel::` and one word.
pub(crate) fn attribute_name(contents: TokenStream) -> Option<Ident> {
    match &contents.into_iter().take(5).collect::<Vec<_>>()[..] {
        [TokenTree::Ident(name), rest @ ..] if !is_punct(rest.first(), ':') => Some(name.clone()),
        [krate, _, _, TokenTree::Ident(name), rest @ ..]
            if is_word(krate, "kernel") && !is_punct(rest.first(), ':') =>
        {
            Some(name.clone())
        }
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::None => {
            attribute_name(group.stream())
        }
        _ => None,
    }
}
