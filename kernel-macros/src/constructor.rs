//! Expands `#[subsystem]` in the constructor form: on an `impl` with `new`, or on a struct with
//! `#[inject]` fields.
//!
//! Each instance of a generic type gets impls of its own, so that no glue needs a bound.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Attribute, Data, DeriveInput, Error, Field, GenericParam, Generics, Ident, Meta, ReturnType,
    Signature, Type,
};

use crate::args::Macro;
use crate::declaration::Declaration;
use crate::impl_block::ImplBlock;
use crate::key::Backoff;
use crate::list::Entry;
use crate::marks::Marks;
use crate::node::{self, Description, Impls, Node, Parts};
use crate::wiring::Form;
use crate::{keys, parameter, providers, tokens, wiring};

/// What a function, an `impl` and a struct differ in.
#[derive(Default)]
pub(crate) struct Constructor {
    pub parameters: Vec<Entry>,
    /// What a function builds. A struct builds itself.
    pub value: Option<TokenStream>,
    /// The body of `Constructor::call`.
    pub body: TokenStream,
    /// The items of `Constructed` that come from marks.
    pub marks: TokenStream,
    /// `Descriptor::contributed_by_marks`, over `Self`.
    pub groups: Option<TokenStream>,
    /// Statements for rustc to evaluate, over `Self`.
    pub checks: TokenStream,
}

pub(crate) fn expand_impl(args: TokenStream, block: &ImplBlock) -> TokenStream {
    let ty = &block.self_ty;
    let Some((ident, _)) = tokens::last_segment(ty) else {
        let message = "`#[subsystem]` goes on the `impl` of a struct\nhelp: name the struct here";
        let (error, item) = (Error::new_spanned(ty, message).into_compile_error(), &block.tokens);
        return quote!(#error #item);
    };
    let subject = (ident.clone(), block.generics.clone(), ty.to_token_stream());
    let mut declaration = Declaration::new(Macro::Subsystem, true, args, subject);
    declaration.check(|declaration| validate_header(declaration, block));
    declaration.check(Declaration::validate);

    // There are several only under `cfg`s that exclude each other.
    let news = || block.methods.iter().filter(|method| method.is_new);
    declaration.check(|declaration| {
        let name = declaration.type_name();
        let message = format!(
            "`{name}` has no constructor\n\
             help: add `fn new(..) -> Self` to this `impl`; its parameters are the dependencies"
        );
        news().next().ok_or_else(|| Error::new_spanned(ty, message))?;
        news().filter_map(|new| new.signature.as_ref()).try_for_each(parameter::validate)
    });
    let marks = Marks::parse(block);
    let mut glue = common(&declaration);
    if declaration.is_faulty() || news().any(|new| new.signature.is_none()) {
        glue.extend(node::stand_in(&declaration));
    } else {
        for (cfg, new) in news().filter_map(|new| Some((&new.cfg, new.signature.as_ref()?))) {
            let nodes = register(&declaration, &from_signature(&declaration, new, &marks));
            glue.extend(if cfg.is_empty() {
                nodes
            } else {
                quote!(#cfg const _: () = { #nodes };)
            });
        }
    }
    glue.extend(marks.errors());
    declaration.emit(&block.tokens, &glue)
}

fn validate_header(declaration: &Declaration, block: &ImplBlock) -> syn::Result<()> {
    let name = declaration.type_name();
    if let Some(span) = block.for_token {
        let message = format!(
            "`#[subsystem]` does not go on the `impl` of a trait\n\
             help: put it on `impl {name}`, beside `fn new`, or on the struct"
        );
        return Err(Error::new(span, message));
    }
    let arguments = tokens::last_segment(&block.self_ty).map(|(_, all)| all).unwrap_or_default();
    if declaration.is_generic() && !arguments.iter().map(tokens::text).eq(names(&block.generics)) {
        let message = format!(
            "a generic `#[subsystem] impl` covers the whole type\n\
             help: give `{name}` the parameters of the `impl`, and only those, in their order"
        );
        return Err(Error::new_spanned(&block.self_ty, message));
    }
    Ok(())
}

fn names(generics: &Generics) -> impl Iterator<Item = String> {
    generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) => tokens::text(&parameter.ident),
        GenericParam::Const(parameter) => tokens::text(&parameter.ident),
        GenericParam::Lifetime(parameter) => tokens::text(&parameter.lifetime),
    })
}

fn from_signature(declaration: &Declaration, new: &Signature, marks: &Marks) -> Constructor {
    let parameters = parameter::typed(new).map(|input| parameter::entry(&input.attrs, &input.ty));
    let parameters: Vec<_> = parameters.collect();
    let arguments = parameters.iter().map(|entry| {
        let (cfg, value) = (&entry.cfg, parameter::inject(declaration, entry, &quote!(__cx)));
        quote!(#cfg #value)
    });
    let name = &new.ident;
    let built = match &new.output {
        ReturnType::Type(_, ty) => tokens::path_at(ty, "Built", "built"),
        ReturnType::Default => tokens::path_at(name, "Built", "built"),
    };
    let wrap = if new.asyncness.is_some() { "build" } else { "ready" };
    let wrap = Ident::new(wrap, name.span());
    let body = quote_spanned!(name.span()=> __k::#wrap(Self::#name(#(#arguments),*), #built));
    let (stop, attach) = (marks.stop(), marks.attach());
    let attach = attach.map(|body| {
        quote!(fn attach(__this: &__k::Arc<Self>, __cx: &__k::Start<Self>) -> __k::Result<()> #body)
    });
    let stop = stop.map(|stop| quote!(const STOP: __k::StopFn<Self> = #stop;));
    Constructor {
        parameters,
        value: None,
        body,
        marks: quote!(#stop #attach),
        groups: marks.groups(),
        checks: quote!(),
    }
}

fn is_inject(attribute: &Attribute) -> bool {
    attribute.path().is_ident("inject")
}

/// Whether the struct is in the constructor form.
pub(crate) fn injects(item: &DeriveInput) -> bool {
    let Data::Struct(data) = &item.data else { return false };
    data.fields.iter().any(|field| field.attrs.iter().any(is_inject))
}

pub(crate) fn expand_struct(args: TokenStream, mut item: DeriveInput) -> TokenStream {
    let mut declaration = Declaration::of_struct(Macro::Subsystem, true, args, &item);
    let (mut parameters, mut values, mut checks) = (Vec::new(), Vec::new(), quote!());
    if let Data::Struct(data) = &mut item.data {
        for field in &mut data.fields {
            declaration.check(|_| validate_field(field));
            let (cfg, ty) = (tokens::cfg(&field.attrs), &field.ty);
            let value = if field.attrs.iter().any(is_inject) {
                let entry = parameter::entry(&field.attrs, ty);
                let value = parameter::inject(&declaration, &entry, &quote!(__cx));
                parameters.push(entry);
                value
            } else {
                let check = tokens::refuse(ty, "Uninjected");
                checks.extend(quote!(#cfg #check));
                quote!(<#ty as __k::Unmarked>::initial())
            };
            let name = field.ident.as_ref().map(|name| quote!(#name:));
            values.push(quote!(#cfg #name #value));
            let is_ours = [is_inject, parameter::is_from, providers::is_mark];
            field.attrs.retain(|attribute| !is_ours.iter().any(|is| is(attribute)));
        }
    }
    let is_tuple =
        matches!(&item.data, Data::Struct(data) if matches!(data.fields, syn::Fields::Unnamed(_)));
    let value = if is_tuple { quote!(Self(#(#values),*)) } else { quote!(Self { #(#values),* }) };
    let constructor = Constructor {
        parameters,
        value: None,
        body: quote!(__k::ready::<Self, Self>(#value, __k::Ok)),
        marks: quote! {
            const STOP: __k::StopFn<Self> = <Self>::__HOOKS.stop;
            fn attach(__this: &__k::Arc<Self>, __cx: &__k::Start<Self>) -> __k::Result<()> {
                (<Self>::__HOOKS.attach)(__this, __cx)
            }
        },
        groups: Some(quote!(<Self>::__HOOKS.groups)),
        checks,
    };
    let mut glue = common(&declaration);
    let impls = Impls::new(&declaration.generics, declaration.ty.clone());
    glue.extend(impls.of(quote!(), quote!(__k::HasHooks), quote!()));
    glue.extend(quote!(
        #[allow(unused_imports)]
        use __k::HasHooks as _;
    ));
    glue.extend(register(&declaration, &constructor));
    let (expansion, krate) = (declaration.emit(&item, &glue), declaration.args.krate());
    // Gives a mark whose `impl` lacks `#[kernel::hooks]` an error of ours. A glob clashes with
    // no name that the module defines or imports.
    quote!(#expansion #[allow(unused_imports)] use #krate::__private::marks::*;)
}

fn validate_field(field: &Field) -> syn::Result<()> {
    if let Some(mark) = field.attrs.iter().find(|attribute| providers::is_mark(attribute)) {
        let message = "a subsystem with `#[inject]` fields is shared whole, so it provides nothing\n\
                       help: remove `#[provide]`; dependents take an `Arc` of it and read the field";
        return Err(Error::new_spanned(mark, message));
    }
    let Some(mark) = field.attrs.iter().find(|attribute| is_inject(attribute)) else {
        let message = "`#[from]` is for a field that is injected\nhelp: add `#[inject]`";
        let from = field.attrs.iter().find(|attribute| parameter::is_from(attribute));
        return from.map_or(Ok(()), |from| Err(Error::new_spanned(from, message)));
    };
    parameter::source(&field.attrs)?;
    if !matches!(mark.meta, Meta::Path(_)) {
        let message = "`#[inject]` takes no arguments\nhelp: the field's type says what it gets";
        return Err(Error::new_spanned(mark, message));
    }
    if matches!(tokens::bare(&field.ty), Type::Reference(_)) {
        let message = "a field outlives the constructor, so it cannot borrow a dependency\n\
                       help: write `Arc<T>` for `&T`";
        return Err(Error::new_spanned(&field.ty, message));
    }
    Ok(())
}

/// The impls that hold for all the type's arguments.
fn common(declaration: &Declaration) -> TokenStream {
    let span = Span::call_site().located_at(declaration.ident.span());
    let mut glue = wiring::permissions(declaration);
    // One with a lifetime has its error, and could not meet the bounds.
    if declaration.generics.lifetimes().next().is_none() {
        let impls = Impls::on(declaration).at(span);
        glue.extend(impls.of(quote!(), quote!(__k::SharedSubsystem), quote!()));
        // The bound keeps a field that is not `Sync` to one error, and the binder keeps rustc
        // from checking the bound itself.
        glue.extend(impls.when(
            quote!(),
            quote!(__k::Context),
            quote!(for<'__a> Self: __k::SharedSubsystem),
            quote!(),
        ));
    }
    glue
}

fn register(declaration: &Declaration, constructor: &Constructor) -> TokenStream {
    node::register(declaration, |node| describe(declaration, constructor, node))
}

pub(crate) fn describe(
    declaration: &Declaration,
    constructor: &Constructor,
    node: &Node,
) -> Description {
    let Constructor { parameters, value, body, marks, groups, checks } = constructor;
    let (args, this) = (&declaration.args, &node.ty);
    let value = value.as_ref().unwrap_or(this);
    let mut fields = TokenStream::new();
    fields.extend(matches!(declaration.of, Macro::Mark(..)).then(|| quote!(follows: true,)));
    fields.extend(args.restart.is_some().then(|| quote!(restart: true,)));
    fields.extend(args.cancel_dependents.then(|| quote!(cancel_dependents: true,)));
    fields.extend(wiring::field("depends_on", &args.depends_on, |to| wiring::dependency(node, to)));
    fields.extend(wiring::field("implements", &args.implements, |entry| implements(entry, value)));
    let groups = groups.as_ref().map(|groups| quote!(contributed_by_marks: #groups,));
    fields.extend(groups.map(|groups| tokens::replace_self(groups, this)));
    let edges = parameter::edges(declaration, parameters);

    let policies = [(quote!(retry), &args.retry), (quote!(restart), &args.restart)];
    let policies = policies.into_iter().filter_map(|(name, backoff)| {
        let backoff = backoff.as_ref().map(Backoff::to_token_stream)?;
        Some(quote!(fn #name() -> __k::Option<__k::Restart> { #backoff }))
    });
    let checks = tokens::replace_self(checks.clone(), this);
    let mut items = quote! {
        impl __k::Constructed<#value> for #this {
            const CONSTRUCTOR: __k::Constructor<Self, #value> =
                __k::Constructor { parameters: #edges, call: |__cx| #body };
            #marks
            #(#policies)*
        }
        #checks
    };
    if let Some(per) = keys::per(declaration, node) {
        fields.extend(per.fields);
        items.extend(per.items);
    }
    let (function, arguments) = match (&constructor.value, &declaration.provides) {
        (None, _) => (quote!(constructed::<#this>), quote!()),
        (Some(_), provides) => {
            let provides = provides.as_ref().map_or_else(|| "()".into(), tokens::text);
            (quote!(function::<#this, #value>), quote!(#provides))
        }
    };
    let form = Form { function, arguments, parameters, parts: Parts { fields, items } };
    wiring::describe(declaration, node, form)
}

fn implements(entry @ Entry { ty, .. }: &Entry, this: &TokenStream) -> TokenStream {
    let coerce = quote_spanned!(entry.ends().1=> |__value| __value);
    quote! {
        __k::Implements {
            interface: <#ty as __k::Interface>::DESCRIPTOR,
            cast: |__any, __out| __k::cast::<#this, #ty>(__any, __out, #coerce),
        }
    }
}
