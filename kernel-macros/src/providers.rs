//! Expands `#[derive(Providers)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Error, Generics, Ident, Member, Meta, Path, Token};

use crate::args::{Args, Macro};
use crate::node::Impls;
use crate::tokens::replace_self;

/// Whether this is a `#[derive(.., Providers, ..)]`.
pub(crate) fn is_derive(attribute: &Attribute) -> bool {
    let derives = || attribute.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated);
    ends_in(attribute.path(), "derive")
        && derives().is_ok_and(|all| all.iter().any(|path| ends_in(path, "Providers")))
}

/// Whether this is a `#[provide]`.
pub(crate) fn is_mark(attribute: &Attribute) -> bool {
    attribute.path().is_ident("provide")
}

/// Whether the derive makes a context for this kind of item.
pub(crate) fn is_supported(item: &DeriveInput) -> bool {
    matches!(item.data, Data::Struct(_)) && item.generics.lifetimes().next().is_none()
}

fn ends_in(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}

/// Declares a context `Send` and `Sync` whatever its fields, so that a field that is not gives one
/// error instead of one at every use of the context.
///
/// Soundness: the context has no generic parameters, and the same expansion requires the unsafe trait
/// `Providable`, and so `Send + Sync`, of each field. A crate in which these impls are wrong does not
/// compile. A `crate` key can make that name mean any trait, so with one they are not emitted.
fn thread_safe(context: &TokenStream) -> TokenStream {
    quote! {
        unsafe impl ::core::marker::Send for #context {}
        unsafe impl ::core::marker::Sync for #context {}
    }
}

/// Where `#[subsystem]` stands in relation to the derive.
#[derive(PartialEq)]
enum Subsystem {
    Absent,
    Above,
    Below,
}

struct Provided<'a> {
    source: Member,
    target: Member,
    ty: TokenStream,
    docs: Vec<&'a Attribute>,
}

struct Derive<'a> {
    item: &'a DeriveInput,
    krate: TokenStream,
    has_crate_key: bool,
    subsystem: Subsystem,
    /// The deriving type, with its parameters.
    owner: TokenStream,
    context: Ident,
    fields: Vec<Provided<'a>>,
    errors: Vec<Error>,
}

pub(crate) fn expand(tokens: TokenStream) -> TokenStream {
    let item: DeriveInput = match syn::parse2(tokens) {
        Ok(item) => item,
        Err(error) => return error.into_compile_error(),
    };
    let derive = Derive::parse(&item);
    if !is_supported(&item) {
        let message = "`Providers` is derived for a struct without lifetimes\n\
                       help: a context holds owned clones of a struct's `#[provide]` fields";
        // `#[subsystem]` says so itself.
        return match derive.subsystem {
            Subsystem::Absent => Error::new(item.ident.span(), message).into_compile_error(),
            Subsystem::Above | Subsystem::Below => TokenStream::new(),
        };
    }
    let errors = derive.errors.iter().map(Error::to_compile_error);
    // An attribute below sees neither this derive nor a mark, so it assumes `NoProviders`.
    let unseen = derive.subsystem == Subsystem::Below && derive.fields.is_empty();
    let (definition, glue) = if unseen { derive.alias() } else { (derive.define(), derive.glue()) };
    let krate = &derive.krate;
    let summary = format!("The values that `{}` provides.", item.ident.unraw());
    let (vis, detection) = (&item.vis, derive.detection());
    quote! {
        #(#errors)*
        #[doc = #summary]
        #[allow(dead_code, private_interfaces, non_camel_case_types, type_alias_bounds)]
        #[allow(clippy::pub_underscore_fields, clippy::struct_field_names)]
        #vis #definition
        const _: () = {
            use #krate::__private as __k;
            #glue
            #detection
        };
    }
}

impl<'a> Derive<'a> {
    fn parse(item: &'a DeriveInput) -> Self {
        let (ident, (_, arguments, _)) = (&item.ident, item.generics.split_for_impl());
        let mut derive = Self {
            item,
            krate: quote!(::kernel),
            has_crate_key: false,
            subsystem: Subsystem::Absent,
            owner: quote!(#ident #arguments),
            context: format_ident!("{}Context", ident, span = ident.span()),
            fields: Vec::new(),
            errors: Vec::new(),
        };
        item.attrs.iter().for_each(|attribute| derive.read_attribute(attribute));
        if let Data::Struct(data) = &item.data {
            data.fields.iter().zip(data.fields.members()).for_each(|one| derive.read_field(one));
        }
        derive
    }

    fn read_attribute(&mut self, attribute: &Attribute) {
        if ends_in(attribute.path(), "subsystem") {
            self.subsystem = Subsystem::Below;
            if let Meta::List(list) = &attribute.meta {
                let (args, _) = Args::parse(Macro::Subsystem, list.tokens.clone());
                (self.krate, self.has_crate_key) = (args.krate(), args.krate.is_some());
            }
        } else if attribute.path().is_ident("providers") {
            let parsed = attribute.parse_nested_meta(|meta| {
                if meta.path.is_ident("subsystem") {
                    self.subsystem = Subsystem::Above;
                } else if meta.path.is_ident("crate") {
                    let path = crate::key::crate_path(meta.value()?)?;
                    (self.krate, self.has_crate_key) = (quote!(#path), true);
                } else {
                    return Err(meta.error("unknown key in `#[providers]`\nhelp: use `crate`"));
                }
                Ok(())
            });
            self.errors.extend(parsed.err());
        } else if is_mark(attribute) {
            let message = "`#[provide]` goes on a field\nhelp: mark each field to be provided";
            self.errors.push(Error::new_spanned(attribute, message));
        }
    }

    fn read_field(&mut self, (field, source): (&'a syn::Field, Member)) {
        let Some(mark) = field.attrs.iter().find(|attribute| is_mark(attribute)) else { return };
        if !matches!(mark.meta, Meta::Path(_)) {
            let message = "`#[provide]` takes no arguments\nhelp: write `#[provide]` alone";
            self.errors.push(Error::new_spanned(mark, message));
        }
        let target = field.ident.clone().map_or_else(|| self.fields.len().into(), Member::Named);
        let ty = &field.ty;
        let docs =
            field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")).collect();
        self.fields.push(Provided {
            source,
            target,
            ty: replace_self(quote!(#ty), &self.owner),
            docs,
        });
    }

    fn is_generic(&self) -> bool {
        !self.item.generics.params.is_empty()
    }

    fn is_tuple(&self) -> bool {
        matches!(self.fields.first(), Some(Provided { target: Member::Unnamed(_), .. }))
    }

    fn alias(&self) -> (TokenStream, TokenStream) {
        let Self { krate, owner, context, .. } = self;
        let generics = &self.item.generics;
        let body = quote! {
            type Context = __k::NoProviders<Self>;
            fn context(&self) -> Self::Context { __k::Default::default() }
        };
        (
            quote!(type #context #generics = #krate::NoProviders<#owner>;),
            Impls::new(generics, owner.clone()).of(quote!(), quote!(__k::Providers), body),
        )
    }

    fn define(&self) -> TokenStream {
        let Self { krate, owner, context, .. } = self;
        let (generics, clause) = (&self.item.generics, &self.item.generics.where_clause);
        let fields = self.fields.iter().map(|Provided { target, ty, docs, .. }| {
            let docs = if docs.is_empty() {
                quote!(#[doc = "A provided value."])
            } else {
                quote!(#(#docs)*)
            };
            let name = (!self.is_tuple()).then(|| quote!(#target:));
            quote!(#docs pub #name #ty,)
        });
        // Each instance has a context type of its own, even if no field mentions the parameters.
        let marker = self.is_generic().then(|| {
            let name = (!self.is_tuple()).then(|| quote!(__instance:));
            quote!(#name #krate::NoProviders<#owner>,)
        });
        if self.is_tuple() {
            quote!(struct #context #generics (#(#fields)* #marker) #clause;)
        } else {
            quote!(struct #context #generics #clause { #(#fields)* #marker })
        }
    }

    /// A context literal, with `value` for each field.
    fn construct(&self, value: impl Fn(&Provided) -> TokenStream) -> TokenStream {
        let context = &self.context;
        let (targets, values) =
            (self.fields.iter().map(|f| &f.target), self.fields.iter().map(value));
        let marker = self.is_generic().then(|| {
            let index = Member::from(self.fields.len());
            let name = if self.is_tuple() { quote!(#index) } else { quote!(__instance) };
            quote!(#name: __k::Default::default())
        });
        quote!(#context { #(#targets: #values,)* #marker })
    }

    /// The struct's generics, with what a context needs of them.
    fn bounded_generics(&self) -> Generics {
        let mut generics = self.item.generics.clone();
        if self.is_generic() {
            let (owner, predicates) = (&self.owner, &mut generics.make_where_clause().predicates);
            predicates.push(syn::parse_quote!(#owner: 'static));
            for Provided { ty, .. } in &self.fields {
                let bounds = quote!(__k::Clone + __k::Send + __k::Sync + 'static);
                predicates.push(syn::parse_quote!(#ty: #bounds));
            }
        }
        generics
    }

    fn glue(&self) -> TokenStream {
        let (owner, name, generics) = (&self.owner, &self.context, self.bounded_generics());
        let (parameters, arguments, clause) = generics.split_for_impl();
        let context = quote!(#name #arguments);
        let impls = Impls::new(&generics, context.clone());
        // Every clone is this one call, so rustc folds the errors for a bad field into one.
        let share = |ty: &TokenStream, member: &Member| quote!(<#ty as __k::Providable>::share(&self.#member));
        let from_owner = self.construct(|field| share(&field.ty, &field.source));
        let from_context = self.construct(|field| share(&field.ty, &field.target));
        let label = name.to_string();

        let source = if self.subsystem == Subsystem::Above && !self.is_generic() {
            quote! {
                impl __k::Declared for #owner #clause { type Context = #context; }
                impl __k::Subsystem for #owner #clause { fn provide(&self) -> #context { #from_owner } }
            }
        } else {
            quote! {
                impl #parameters __k::Providers for #owner #clause {
                    type Context = #context;
                    fn context(&self) -> #context { #from_owner }
                }
            }
        };
        let mut glue = quote! {
            #source
            #[automatically_derived]
            impl #parameters __k::Clone for #context #clause {
                fn clone(&self) -> Self { #from_context }
            }
            impl #parameters __k::fmt::Debug for #context #clause {
                fn fmt(&self, __f: &mut __k::fmt::Formatter<'_>) -> __k::fmt::Result {
                    __k::opaque(__f, #label)
                }
            }
            impl #parameters __k::Context for #context #clause {}
        };
        for (index, Provided { target, ty, .. }) in self.fields.iter().enumerate() {
            let value = share(ty, target);
            let body = quote!(fn provided(&self) -> #ty { #value });
            glue.extend(impls.of(quote!(), quote!(__k::Provides<#ty, __k::Field<#index>>), body));
        }
        if self.subsystem == Subsystem::Absent {
            let body =
                quote!(fn from(__owner: &#owner) -> Self { __k::Providers::context(__owner) });
            glue.extend(impls.of(quote!(), quote!(__k::From<&#owner>), body));
        } else {
            let is_node = if self.is_generic() { quote!(#owner: __k::Node) } else { quote!() };
            let body = quote!(const REPLACES: __k::NodeRef = <#owner as __k::Node>::DESCRIPTOR;);
            glue.extend(impls.when(quote!(), quote!(__k::Replacement), is_node, body));
        }
        if self.is_generic() {
            let constructor = self.constructor();
            glue.extend(quote!(impl #parameters #context #clause { #constructor }));
        } else if !self.has_crate_key {
            glue.extend(thread_safe(&context));
        }
        if self.fields.is_empty() {
            let empty = self.construct(|_| quote!());
            let body = quote!(fn default() -> Self { #empty });
            glue.extend(impls.of(quote!(), quote!(__k::Default), body));
        }
        glue
    }

    fn constructor(&self) -> TokenStream {
        let name = |field: &Provided| match &field.target {
            Member::Named(ident) => quote!(#ident),
            Member::Unnamed(index) => {
                let ident = format_ident!("value{}", index.index);
                quote!(#ident)
            }
        };
        let (names, types) = (self.fields.iter().map(name), self.fields.iter().map(|f| &f.ty));
        let value = self.construct(name);
        quote! {
            /// Makes a context from its fields, in the order of their declaration.
            #[allow(dead_code, private_interfaces, clippy::too_many_arguments)]
            #[allow(clippy::redundant_field_names, clippy::must_use_candidate)]
            pub fn new(#(#names: #types),*) -> Self { #value }
        }
    }

    /// The answer to a `#[subsystem]` that cannot see this derive.
    fn detection(&self) -> Option<TokenStream> {
        let owner = &self.owner;
        (self.subsystem != Subsystem::Above && !self.is_generic()).then(
            || quote!(impl #owner { #[allow(dead_code)] const __DERIVES_PROVIDERS: bool = true; }),
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_context_carries_the_docs_of_its_fields() {
        let item = quote::quote!(
            struct Db {
                #[doc = "Open connections."]
                #[provide]
                pool: Pool,
            }
        );
        let file: syn::File = syn::parse2(super::expand(item)).unwrap();
        let syn::Item::Struct(context) = &file.items[0] else { panic!("the context comes first") };
        let docs = &context.fields.iter().next().unwrap().attrs;
        assert_eq!(quote::quote!(#(#docs)*).to_string(), r#"# [doc = "Open connections."]"#);
    }
}
