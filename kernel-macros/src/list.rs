//! Parses the bracketed lists: types with their `cfg`s.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Ident, LitStr, Result, Token, Type, bracketed};

use crate::{key, tokens};

/// A type in a list, or that of a constructor's parameter.
pub(crate) struct Entry {
    /// Its `#[cfg]` attributes, to go on everything that is generated for it.
    pub cfg: TokenStream,
    pub ty: Type,
    /// The function that a parameter names with `#[from]`.
    pub from: Option<Type>,
}

impl Entry {
    pub(crate) fn parse(key: &Ident, input: ParseStream) -> Result<Self> {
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
            Ok(ty) => Ok(Self { cfg: quote!(#(#attributes)*), ty, from: None }),
        }
    }

    /// The type as a person writes it.
    pub(crate) fn text(&self) -> String {
        tokens::text(&self.ty)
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
        tokens::ends(&self.ty)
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

pub(crate) fn list<T>(
    key: &Ident,
    input: ParseStream,
    example: &str,
    parse: impl Fn(ParseStream) -> Result<T>,
) -> Result<Vec<T>> {
    let content: TokenStream = key::value(key, input, example, |input| {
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
