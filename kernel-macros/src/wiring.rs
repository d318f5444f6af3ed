//! What the keys of `#[subsystem]` expand to, in either form.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use crate::declaration::Declaration;
use crate::list::Entry;
use crate::node::{Impls, Node, Parts};
use crate::{site, tokens};

/// The impls that allow each `cx` method for what the lists name.
pub(crate) fn permissions(declaration: &Declaration) -> TokenStream {
    let impls = Impls::on(declaration);
    if declaration.is_faulty() { permit_all(&impls) } else { permit(declaration, &impls) }
}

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
pub(crate) fn parts(declaration: &Declaration, parameters: &[Entry], node: &Node) -> Parts {
    let (args, this) = (&declaration.args, &node.ty);
    let edges = || args.depends_on.iter().chain(&args.wants).chain(parameters);
    let site = site::of_subsystem(&declaration.type_name(), edges().map(|entry| &entry.ty));
    let phase = args.phase.as_ref().map_or_else(|| quote!(Services), |phase| quote!(#phase));
    let mut fields = quote!(phase: __k::Phase::#phase, site: #site,);
    fields.extend(args.when.as_ref().map(when));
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
    Parts { fields, items: checks(edges()) }
}

/// Both halves make the same call, so that rustc folds their errors into one.
fn when(test: &syn::Expr) -> TokenStream {
    let (first, last) = tokens::ends(test);
    let (function, arguments) =
        (quote_spanned!(first=> __k::condition), quote_spanned!(last=> (#test)));
    let config = quote_spanned!(first=> #function #arguments.config());
    quote! {
        when: __k::Some(__k::When {
            config: #config,
            holds: |__config| #function #arguments.holds(__config),
        }),
    }
}

fn group(entry: &Entry) -> TokenStream {
    let (ty, name) = (&entry.ty, entry.text());
    quote!(__k::Group { id: __k::TypeId::of::<#ty>, name: #name })
}

/// One call for each edge, spanned to it, so that a broken rule is reported there.
fn checks<'a>(entries: impl Iterator<Item = &'a Entry>) -> TokenStream {
    let mut entries = entries.peekable();
    if entries.peek().is_none() {
        return TokenStream::new();
    }
    let edges = quote!(__edges);
    let calls = entries.map(|entry| {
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
