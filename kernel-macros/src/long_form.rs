//! Expands `#[subsystem]` on a struct that implements `Lifecycle`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Data, DeriveInput, Field, parse_quote};

use crate::args::Macro;
use crate::declaration::Declaration;
use crate::node::{self, Description, Impls, Node, Parts};
use crate::tokens::replace_self;
use crate::wiring::Form;
use crate::{providers, wiring};

pub(crate) fn expand(args: TokenStream, mut item: DeriveInput) -> TokenStream {
    let declaration = Declaration::of_struct(Macro::Subsystem, false, args, &item);
    let provided = provided_types(&item);
    let mut glue = context(&declaration, &mut item);
    glue.extend(wiring::permissions(&declaration));
    glue.extend(node::register(&declaration, |node| describe(&declaration, &provided, node)));
    declaration.emit(&item, &glue)
}

/// The types of the fields that are provided under every `cfg`.
fn provided_types(item: &DeriveInput) -> Vec<TokenStream> {
    let (Data::Struct(data), true) = (&item.data, item.generics.params.is_empty()) else {
        return Vec::new();
    };
    let ident = &item.ident;
    let is_provided = |field: &&Field| {
        field.attrs.iter().any(providers::is_mark)
            && field.attrs.iter().all(|attribute| !attribute.path().is_ident("cfg"))
    };
    let types = data.fields.iter().filter(is_provided).map(|field| &field.ty);
    types.map(|ty| replace_self(quote!(#ty), &quote!(#ident))).collect()
}

/// Implements `Declared` and `Subsystem`, which depend on whether `Providers` is derived.
fn context(declaration: &Declaration, item: &mut DeriveInput) -> TokenStream {
    let derive_is_below = item.attrs.iter().any(providers::is_derive);
    let mut marked = Vec::new();
    if derive_is_below {
        let krate = declaration.args.krate.iter();
        item.attrs.push(parse_quote!(#[providers(subsystem #(, crate = #krate)*)]));
        if providers::is_supported(item) && !declaration.is_generic() {
            // The derive implements both itself.
            return TokenStream::new();
        }
    } else if let Data::Struct(data) = &mut item.data {
        // A derive above has had its own copy. With none, each mark would be an error of its own.
        for field in &mut data.fields {
            if field.attrs.iter().any(providers::is_mark) {
                marked.push(field.clone());
                field.attrs.retain(|attribute| !providers::is_mark(attribute));
            }
        }
    }

    let impls = Impls::on(declaration);
    let mut glue = TokenStream::new();
    let source = if !providers::is_supported(item) {
        None
    } else if derive_is_below || (declaration.is_generic() && !marked.is_empty()) {
        Some(quote!(__k::Providers))
    } else if marked.is_empty() {
        None
    } else {
        glue = derive_above_or_missing(item, &marked);
        Some(quote!(__k::ContextIf<__DERIVED>))
    };
    // The derive's impl for a generic type holds only where the provided types allow.
    let derived = match &source {
        Some(source) if declaration.is_generic() => {
            quote!(Self: #source<Context: __k::Send + __k::Sync + 'static>)
        }
        _ => quote!(),
    };
    let borrows = item.generics.lifetimes().next().is_some();
    let (context, provide) = match source {
        Some(source) => {
            (quote!(<Self as #source>::Context), quote!(<Self as #source>::context(self)))
        }
        None if borrows => (quote!(()), quote!()),
        None => (quote!(__k::NoProviders<Self>), quote!(__k::Default::default())),
    };
    let context = quote!(type Context = #context;);
    glue.extend(impls.when(quote!(), quote!(__k::Declared), derived.clone(), context));
    let provide = quote!(fn provide(&self) -> Self::Context { #provide });
    glue.extend(impls.when(quote!(), quote!(__k::Subsystem), derived, provide));
    glue
}

/// Lets rustc find out which it is. If the derive is missing, a stand-in with the same fields keeps
/// the dependents compiling.
fn derive_above_or_missing(item: &DeriveInput, marked: &[Field]) -> TokenStream {
    let ident = &item.ident;
    let message = format!(
        "`{ident}` has `#[provide]` fields but does not derive `Providers`\n\
         help: add `#[derive(Providers)]` to `{ident}`"
    );
    let marks = marked.iter().flat_map(|field| &field.attrs);
    let mark =
        marks.filter(|mark| providers::is_mark(mark)).find_map(|mark| mark.path().get_ident());
    let span = mark.unwrap_or(ident).span();
    let require = quote_spanned!(span=> __k::require(__DERIVED, #message));
    let fields = marked.iter().filter(|field| field.ident.is_some()).map(|field| {
        let cfg = field.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        let (name, ty) = (&field.ident, &field.ty);
        let ty = replace_self(quote!(#ty), &quote!(#ident));
        quote!(#(#cfg)* pub #name: #ty)
    });
    let vis = &item.vis;
    quote! {
        #[allow(unused_imports)]
        use __k::NoDerive as _;
        const __DERIVED: bool = #ident::__DERIVES_PROVIDERS;
        const _: () = #require;
        #[allow(dead_code, private_interfaces, missing_debug_implementations)]
        #vis struct __Missing { #(#fields,)* }
        impl<__T> __k::Provides<__T, __k::Field<0>> for __Missing {
            fn provided(&self) -> __T { __k::unreachable!() }
        }
        impl __k::ContextIf<false> for #ident { type Context = __Missing; }
    }
}

fn describe(declaration: &Declaration, provided: &[TokenStream], node: &Node) -> Description {
    let this = &node.ty;
    let depends_on = wiring::slice(&declaration.args.depends_on, |to| wiring::dependency(node, to));
    let arguments = quote!(#depends_on, __k::Hooks::<(#(#provided,)*)>::of::<#this>);
    let mut items = TokenStream::new();
    if !provided.is_empty() {
        items.extend(quote!(
            #[allow(unused_imports)]
            use __k::AlreadyReported as _;
        ));
    }
    let parts = Parts { fields: TokenStream::new(), items };
    let form = Form { function: quote!(long_form::<#this>), arguments, parameters: &[], parts };
    wiring::describe(declaration, node, form)
}
