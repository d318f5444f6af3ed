//! The parameters of a function or a constructor, and `#[inject]` fields.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, FnArg, GenericParam, Ident, PatType, Signature, Type};

use crate::args::Macro;
use crate::declaration::Declaration;
use crate::list::Entry;
use crate::{tokens, wiring};

pub(crate) fn is_from(attribute: &Attribute) -> bool {
    attribute.path().is_ident("from")
}

/// The function that `#[from(..)]` names.
pub(crate) fn source(attributes: &[Attribute]) -> syn::Result<Option<Type>> {
    let mut all = attributes.iter().filter(|attribute| is_from(attribute));
    let Some(first) = all.next() else { return Ok(None) };
    let message = "`#[from]` names one function, without quotes\n\
                   help: write it like `#[from(replica)]`";
    match (first.parse_args(), all.next()) {
        (Ok(ty @ (Type::Path(_) | Type::Group(_))), None) => Ok(Some(ty)),
        (_, second) => Err(Error::new_spanned(second.unwrap_or(first), message)),
    }
}

/// Removes each `#[from]` if `token` is a list of parameters, since rustc knows no such attribute.
pub(crate) fn strip_from(token: &TokenTree) -> Option<TokenTree> {
    let TokenTree::Group(list) = token else { return None };
    if list.delimiter() != Delimiter::Parenthesis {
        return None;
    }
    let (mut kept, mut found) = (Vec::new(), false);
    for token in list.stream() {
        let is_from = matches!(&token, TokenTree::Group(group)
            if group.stream().into_iter().next().is_some_and(|word| word.to_string() == "from"));
        if is_from && tokens::is_punct(kept.last(), '#') {
            kept.pop();
            found = true;
        } else {
            kept.push(token);
        }
    }
    found.then(|| tokens::regroup(list, kept.into_iter().collect()))
}

pub(crate) fn validate(signature: &Signature) -> syn::Result<()> {
    let refuse = |at: &dyn ToTokens, message: &str| Err(Error::new_spanned(at, message));
    let name = tokens::text(&signature.ident);
    let generic = format!(
        "`{name}` cannot be generic: the types of its parameters are its dependencies\n\
         help: name the type, or take `Arc<dyn Trait>` of a `#[kernel::interface]`"
    );
    let is_lifetime = |parameter: &&GenericParam| matches!(parameter, GenericParam::Lifetime(_));
    if let Some(parameter) = signature.generics.params.iter().find(|one| !is_lifetime(one)) {
        return refuse(parameter, &generic);
    }
    for input in &signature.inputs {
        let FnArg::Typed(input) = input else {
            return refuse(input, "`new` builds the value, so it has no `self`\nhelp: remove it");
        };
        if tokens::has_impl_trait(&input.ty) {
            return refuse(&input.ty, &generic);
        }
        if matches!(tokens::bare(&input.ty), Type::Reference(ty) if ty.mutability.is_some()) {
            let message = "a dependency is shared, so it cannot be taken as `&mut`\n\
                           help: take `&T` or `Arc<T>`, and keep what changes behind a lock in `T`";
            return refuse(&input.ty, message);
        }
        source(&input.attrs)?;
    }
    Ok(())
}

/// The parameters besides `self`.
pub(crate) fn typed(signature: &Signature) -> impl Iterator<Item = &PatType> {
    signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input),
        FnArg::Receiver(_) => None,
    })
}

/// A parameter or a field. Its named lifetimes mean nothing in the glue, so they are erased.
pub(crate) fn entry(attributes: &[Attribute], ty: &Type) -> Entry {
    struct EraseLifetimes;

    impl VisitMut for EraseLifetimes {
        fn visit_lifetime_mut(&mut self, lifetime: &mut syn::Lifetime) {
            if lifetime.ident != "static" {
                lifetime.ident = Ident::new("_", lifetime.ident.span());
            }
        }

        // These bind lifetimes of their own.
        fn visit_type_trait_object_mut(&mut self, _: &mut syn::TypeTraitObject) {}
    }

    let mut ty = ty.clone();
    EraseLifetimes.visit_type_mut(&mut ty);
    Entry { cfg: tokens::cfg(attributes), ty, from: source(attributes).ok().flatten() }
}

/// The parameter's `Inject` impl. Its value and its edge spell it alike, so that rustc folds their
/// errors into one.
fn injected(declaration: &Declaration, entry @ Entry { ty, from, .. }: &Entry) -> TokenStream {
    let how = syn::Token![_](entry.ends().0);
    let is_rebuilt = declaration.args.is_rebuilt() || matches!(declaration.of, Macro::Mark(..));
    let calls = if is_rebuilt { quote!(Rebuilt) } else { quote!(BuiltOnce) };
    let (name, arguments) = match from {
        Some(from) => ("InjectFrom", quote!(#from)),
        None => ("Inject", quote!(__k::#calls)),
    };
    let name = Ident::new(name, proc_macro2::Span::call_site());
    quote!(<#ty as __k::#name<'_, Self, #arguments, #how>>)
}

/// The value of a parameter, read from the `&Start` that `cx` gives.
pub(crate) fn inject(declaration: &Declaration, entry: &Entry, cx: &TokenStream) -> TokenStream {
    let parameter = injected(declaration, entry);
    quote!(#parameter::inject(#cx))
}

/// `Descriptor::parameters`, over `Self`.
pub(crate) fn edges(declaration: &Declaration, parameters: &[Entry]) -> TokenStream {
    wiring::slice(parameters, |entry| {
        let parameter = injected(declaration, entry);
        quote!(#parameter::EDGE)
    })
}
