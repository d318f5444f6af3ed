//! Small jobs on tokens.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, GenericArgument, PathArguments, Type};

/// A type as a person writes it.
pub(crate) fn text(ty: &impl ToTokens) -> String {
    let spaced = ty.to_token_stream().to_string().replace("r#", "");
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut text = String::new();
    for word in spaced.split_whitespace() {
        if text.ends_with(',') || (text.ends_with(is_word) && word.starts_with(is_word)) {
            text.push(' ');
        }
        text.push_str(word);
    }
    text
}

/// The spans of the first and last token, from which rustc makes one that covers them all.
pub(crate) fn ends(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// The path `__k::owner::item`, placed so that an error in it is reported at `place`.
pub(crate) fn path_at(place: &impl ToTokens, owner: &str, item: &str) -> TokenStream {
    let (first, last) = ends(place);
    let (owner, item) = (syn::Ident::new(owner, first), syn::Ident::new(item, last));
    quote_spanned!(first=> __k::#owner::#item)
}

/// A statement that fails the build at `ty` if the probe of this name has an objection to it.
pub(crate) fn refuse(ty: &Type, probe: &str) -> TokenStream {
    let ((first, last), probe) = (ends(ty), syn::Ident::new(probe, Span::call_site()));
    let objection = quote!(<__k::#probe<#ty>>::OBJECTION);
    let (refuse, arguments) =
        (quote_spanned!(first=> __k::refuse), quote_spanned!(last=> (#objection)));
    quote!({ use __k::NoObjection as _; #refuse #arguments; })
}

/// The `#[cfg]`s among `attributes`.
pub(crate) fn cfg(attributes: &[Attribute]) -> TokenStream {
    let cfgs = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote!(#(#cfgs)*)
}

/// The type without the parentheses around it, which a `macro_rules!` leaves invisible.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// The last name in a type's path, and the arguments of that name.
pub(crate) fn last_segment(ty: &Type) -> Option<(&syn::Ident, Vec<&GenericArgument>)> {
    let Type::Path(ty) = bare(ty) else { return None };
    let last = ty.path.segments.last()?;
    let arguments = match &last.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().collect(),
        _ => Vec::new(),
    };
    Some((&last.ident, arguments))
}

/// Whether the type has an `impl Trait` in it.
pub(crate) fn has_impl_trait(ty: &Type) -> bool {
    struct Search(bool);
    impl syn::visit::Visit<'_> for Search {
        fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    syn::visit::Visit::visit_type(&mut search, ty);
    search.0
}

/// Replaces `Self`, which means nothing outside an item.
pub(crate) fn replace_self(tokens: TokenStream, with: &TokenStream) -> TokenStream {
    replace(tokens, &|word, _| (word == "Self").then(|| with.clone()))
}

/// Replaces each word for which `rule`, given the tokens after it, has a substitute.
pub(crate) fn replace(
    tokens: TokenStream,
    rule: &impl Fn(&syn::Ident, &[TokenTree]) -> Option<TokenStream>,
) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut replaced = Vec::with_capacity(tokens.len());
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Ident(word) => match rule(word, &tokens[index + 1..]) {
                Some(substitute) => replaced.extend(substitute.into_iter().map(|mut token| {
                    token.set_span(token.span().located_at(word.span()));
                    token
                })),
                None => replaced.push(token.clone()),
            },
            TokenTree::Group(old) => replaced.push(regroup(old, replace(old.stream(), rule))),
            _ => replaced.push(token.clone()),
        }
    }
    replaced.into_iter().collect()
}

/// `group` with other contents.
pub(crate) fn regroup(group: &Group, contents: TokenStream) -> TokenTree {
    let mut new = Group::new(group.delimiter(), contents);
    new.set_span(group.span());
    new.into()
}

pub(crate) fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}
