//! Expands `#[subsystem]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Data, Field, parse_quote};

use crate::args::Args;
use crate::declaration::Declaration;
use crate::list::{Entry, replace_self};
use crate::node::{self, Impls, Node, Parts};
use crate::{providers, site};

pub(crate) fn expand(declaration: &mut Declaration) -> TokenStream {
    let provided = provided_types(declaration);
    let mut glue = context(declaration);
    let impls = Impls::on(declaration);
    glue.extend(if declaration.faulty { permit_all(&impls) } else { permit(declaration, &impls) });
    glue.extend(node::register(declaration, |node| parts(declaration, &provided, node)));
    glue
}

/// The types of the fields that are provided under every `cfg`.
fn provided_types(declaration: &Declaration) -> Vec<TokenStream> {
    let (Data::Struct(data), false) = (&declaration.item.data, declaration.is_generic()) else {
        return Vec::new();
    };
    let ident = &declaration.item.ident;
    let is_provided = |field: &&Field| {
        field.attrs.iter().any(providers::is_mark)
            && field.attrs.iter().all(|attribute| !attribute.path().is_ident("cfg"))
    };
    let types = data.fields.iter().filter(is_provided).map(|field| &field.ty);
    types.map(|ty| replace_self(quote!(#ty), &quote!(#ident))).collect()
}

/// Implements `Declared` and `Subsystem`, which depend on whether `Providers` is derived.
fn context(declaration: &mut Declaration) -> TokenStream {
    let derive_is_below = declaration.item.attrs.iter().any(providers::is_derive);
    let mut marked = Vec::new();
    if derive_is_below {
        let krate = declaration.args.krate();
        declaration.item.attrs.push(parse_quote!(#[providers(subsystem, crate = #krate)]));
    } else if let Data::Struct(data) = &mut declaration.item.data {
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
    let source = if !providers::is_supported(&declaration.item) {
        None
    } else if derive_is_below || (declaration.is_generic() && !marked.is_empty()) {
        Some(quote!(__k::Providers))
    } else if marked.is_empty() {
        None
    } else {
        glue = derive_above_or_missing(declaration, &marked);
        Some(quote!(__k::ContextIf<__DERIVED>))
    };
    // The derive's impl for a generic type holds only where the provided types allow.
    let derived = match &source {
        Some(source) if declaration.is_generic() => {
            quote!(Self: #source<Context: __k::Send + __k::Sync + 'static>)
        }
        _ => quote!(),
    };
    let borrows = declaration.item.generics.lifetimes().next().is_some();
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
fn derive_above_or_missing(declaration: &Declaration, marked: &[Field]) -> TokenStream {
    let ident = &declaration.item.ident;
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
    let (vis, thread_safe) = (&declaration.item.vis, providers::thread_safe(&quote!(__Missing)));
    quote! {
        #[allow(unused_imports)]
        use __k::NoDerive as _;
        const __DERIVED: bool = #ident::__DERIVES_PROVIDERS;
        const _: () = #require;
        #[allow(dead_code, private_interfaces, missing_debug_implementations)]
        #vis struct __Missing { #(#fields,)* }
        #thread_safe
        impl<__T> __k::Provides<__T, __k::Field<0>> for __Missing {
            fn provided(&self) -> __T { __k::unreachable!() }
        }
        impl __k::ContextIf<false> for #ident { type Context = __Missing; }
    }
}

/// The impls that allow each `cx` method for what the lists name.
fn permit(declaration: &Declaration, impls: &Impls) -> TokenStream {
    let args = &declaration.args;
    let mut glue = TokenStream::new();
    for entry @ Entry { cfg, ty } in &args.depends_on {
        let span = Span::call_site().located_at(entry.ends().0);
        let via = quote!(__k::Via<#ty, __F>);
        let leads = quote_spanned!(span=> #via: __k::Route<__T>);
        let has =
            impls.at(span).when(quote!(__T, __F), quote!(__k::Has<__T, #via>), leads, quote!());
        glue.extend(quote!(#cfg #[diagnostic::do_not_recommend] #has));
    }
    let lists = [
        (quote!(Wants), &args.wants),
        (quote!(Contributes), &args.contributes),
        (quote!(Collects), &args.collects),
    ];
    for (name, list) in lists {
        for Entry { cfg, ty } in list {
            let permission = impls.of(quote!(), quote!(__k::#name<#ty>), quote!());
            glue.extend(quote!(#cfg #[diagnostic::do_not_recommend] #permission));
        }
    }
    if args.optional {
        let optional = impls.of(quote!(), quote!(__k::Optional), quote!());
        glue.extend(quote!(#[diagnostic::do_not_recommend] #optional));
    }
    glue
}

/// Allows every `cx` method, because what the lists were meant to say is not known.
fn permit_all(impls: &Impls) -> TokenStream {
    let permissions = [
        quote!(__k::Has<__T, __k::Anything>),
        quote!(__k::Has<__k::Listed, __k::Via<__T, __k::Listed>>),
        quote!(__k::Wants<__T>),
        quote!(__k::Contributes<__T>),
        quote!(__k::Collects<__T>),
    ];
    let mut glue = impls.of(quote!(), quote!(__k::Optional), quote!());
    glue.extend(permissions.map(|permission| impls.of(quote!(__T), permission, quote!())));
    glue
}

/// Fields that keep their default are left out: every token here is paid for in each user's build.
fn parts(declaration: &Declaration, provided: &[TokenStream], node: &Node) -> Parts {
    let (args, this) = (&declaration.args, &node.ty);
    let (phase, site) = (&args.phase, site::of_subsystem(declaration));
    let mut fields = quote! {
        phase: __k::Phase::#phase,
        site: #site,
        hooks: __k::Hooks::<(#(#provided,)*)>::of::<#this>,
    };
    fields.extend(args.optional.then(|| quote!(optional: true,)));
    fields.extend(args.on_demand.then(|| quote!(on_demand: true,)));
    for (key, duration) in &args.timeouts {
        let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
        fields.extend(quote!(#key: __k::deadline(#seconds, #nanos),));
    }
    let mut list = |key: TokenStream, list: &[Entry], value: &dyn Fn(&Entry) -> TokenStream| {
        let (cfgs, values) = (list.iter().map(|entry| &entry.cfg), list.iter().map(value));
        fields.extend((!list.is_empty()).then(|| quote!(#key: &[#(#cfgs #values),*],)));
    };
    list(
        quote!(depends_on),
        &args.depends_on,
        &|Entry { ty, .. }| quote!(<#ty as __k::DependencyOf<#this>>::NODE),
    );
    list(
        quote!(wants),
        &args.wants,
        &|Entry { ty, .. }| quote!(<#ty as __k::WantedBy<#this>>::NODE),
    );
    list(quote!(contributes), &args.contributes, &group);
    list(quote!(collects), &args.collects, &group);
    let fallback = quote!(
        #[allow(unused_imports)]
        use __k::AlreadyReported as _;
    );
    let (fallback, checks) = ((!provided.is_empty()).then_some(fallback), checks(args));
    Parts { fields, items: quote!(#fallback #checks) }
}

fn group(entry: &Entry) -> TokenStream {
    let (ty, name) = (&entry.ty, entry.text());
    quote!(__k::Group { id: __k::TypeId::of::<#ty>, name: #name })
}

/// One call for each edge, spanned to it, so that a broken rule is reported there.
fn checks(args: &Args) -> TokenStream {
    if args.depends_on.is_empty() && args.wants.is_empty() {
        return TokenStream::new();
    }
    let edges = quote!(__edges);
    let calls = args.depends_on.iter().chain(&args.wants).map(|entry| {
        let (cfg, (first, last)) = (&entry.cfg, entry.ends());
        let function = quote_spanned!(first=> __k::Edges::check);
        let arguments = quote_spanned!(last=> (&mut #edges));
        quote!(#cfg #function #arguments;)
    });
    quote! {
        #[allow(long_running_const_eval)]
        const _: () = { let mut #edges = __k::Edges::of(&__NODE); #(#calls)* };
    }
}
