//! Parses the bracketed lists: types with their `cfg`s, and instances.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Ident, LitStr, Result, Token, Type, braced, bracketed, token};

use crate::args::{self, Args, Macro};

/// A type in a list.
pub(crate) struct Entry {
    /// Its `#[cfg]` attributes, to go on everything that is generated for it.
    pub cfg: TokenStream,
    pub ty: Type,
}

impl Entry {
    fn parse(key: &Ident, input: ParseStream) -> Result<Self> {
        let attributes = Attribute::parse_outer(input)?;
        if let Some(other) = attributes.iter().find(|attribute| !attribute.path().is_ident("cfg")) {
            return Err(Error::new_spanned(other, format!("only `#[cfg]` is allowed in `{key}`")));
        }
        let span = input.span();
        match input.parse() {
            Ok(Type::Infer(_) | Type::ImplTrait(_)) | Err(_) => {
                let help = "help: name the type itself, without quotes";
                Err(Error::new(span, format!("expected a type in `{key}`\n{help}")))
            }
            Ok(ty) => Ok(Self { cfg: quote!(#(#attributes)*), ty }),
        }
    }

    /// The type as a person writes it.
    pub(crate) fn text(&self) -> String {
        let spaced = self.ty.to_token_stream().to_string().replace("r#", "");
        let words: Vec<_> = spaced.split_whitespace().collect();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut text = String::new();
        for word in words {
            if text.ends_with(',') || (text.ends_with(is_word) && word.starts_with(is_word)) {
                text.push(' ');
            }
            text.push_str(word);
        }
        text
    }

    /// The last name in its path, which is the type's own unless it is an alias.
    pub(crate) fn last_name(&self) -> String {
        let text = self.text();
        let path = text.split('<').next().unwrap_or_default();
        path.rsplit("::").find(|name| !name.is_empty()).unwrap_or_default().to_owned()
    }

    /// Whether both are written alike and are sure to be compiled together.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        let together = self.cfg.is_empty()
            || other.cfg.is_empty()
            || self.cfg.to_string() == other.cfg.to_string();
        together && self.text() == other.text()
    }

    /// The spans of its first and last token, from which rustc makes one that covers it.
    pub(crate) fn ends(&self) -> (Span, Span) {
        let mut spans = self.ty.to_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        (first, spans.last().unwrap_or(first))
    }
}

/// One node of a generic type.
pub(crate) struct Instance {
    pub entry: Entry,
    pub name: Option<LitStr>,
    pub section: Option<LitStr>,
}

pub(crate) fn entries(key: &Ident, input: ParseStream) -> Result<Vec<Entry>> {
    list(key, input, "[A, B]", |input| Entry::parse(key, input))
}

pub(crate) fn instances(of: Macro, key: &Ident, input: ParseStream) -> Result<Vec<Instance>> {
    list(key, input, "[Pool<A>, Pool<B>]", |input| {
        let entry = Entry::parse(key, input)?;
        let mut own = TokenStream::new();
        if input.peek(token::Brace) {
            let content;
            braced!(content in input);
            own = content.parse()?;
        }
        let (Args { name, section, .. }, errors) = Args::parse_keys(of, of.instance_keys(), own);
        errors.into_iter().next().map_or(Ok(Instance { entry, name, section }), Err)
    })
}

fn list<T>(
    key: &Ident,
    input: ParseStream,
    example: &str,
    parse: impl Fn(ParseStream) -> Result<T>,
) -> Result<Vec<T>> {
    let content: TokenStream = args::value(key, input, example, |input| {
        let content;
        bracketed!(content in input);
        content.parse()
    })?;
    let items = |input: ParseStream| {
        let mut items = Vec::new();
        while !input.is_empty() {
            items.push(parse(input)?);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(items)
    };
    items.parse2(content)
}

/// Replaces `Self`, which means nothing where the lists are expanded.
pub(crate) fn replace_self(tokens: TokenStream, with: &TokenStream) -> TokenStream {
    let replace = |token| match token {
        TokenTree::Ident(ident) if ident == "Self" => {
            let relocate = |mut token: TokenTree| {
                token.set_span(token.span().located_at(ident.span()));
                token
            };
            with.clone().into_iter().map(relocate).collect()
        }
        TokenTree::Group(old) => {
            let mut new =
                proc_macro2::Group::new(old.delimiter(), replace_self(old.stream(), with));
            new.set_span(old.span());
            TokenTree::Group(new).into()
        }
        other => TokenStream::from(other),
    };
    tokens.into_iter().flat_map(replace).collect()
}
