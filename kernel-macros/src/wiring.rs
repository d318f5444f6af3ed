//! What the keys of `#[subsystem]` expand to, in either form.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use crate::declaration::Declaration;
use crate::list::Entry;
use crate::node::{Description, Impls, Node, Parts};
use crate::{site, tokens};

/// The impls that allow each `cx` method for what the lists name.
pub(crate) fn permissions(declaration: &Declaration) -> TokenStream {
    let impls = Impls::on(declaration);
    if declaration.is_faulty() { permit_all(&impls) } else { permit(declaration, &impls) }
}

fn permit(declaration: &Declaration, impls: &Impls) -> TokenStream {
    let args = &declaration.args;
    let mut glue = TokenStream::new();
    for entry @ Entry { cfg, ty, .. } in &args.depends_on {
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
        for Entry { cfg, ty, .. } in list {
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
        quote!(__k::PerKey<__T>),
    ];
    let mut glue = impls.of(quote!(), quote!(__k::Optional), quote!());
    glue.extend(permissions.map(|permission| impls.of(quote!(__T), permission, quote!())));
    glue
}

/// What the two forms put in a descriptor.
pub(crate) struct Form<'a> {
    /// The function that makes the descriptor of a subsystem with no further keys.
    pub function: TokenStream,
    /// Its arguments, after those that both forms have.
    pub arguments: TokenStream,
    pub parameters: &'a [Entry],
    pub parts: Parts,
}

/// Fields that keep their default are left out: every token here is paid for in each user's build.
pub(crate) fn describe(declaration: &Declaration, node: &Node, form: Form) -> Description {
    let Form { function, arguments, parameters, parts: Parts { mut fields, mut items } } = form;
    let (args, this, name) = (&declaration.args, &node.ty, &node.name);
    let edges = || args.depends_on.iter().chain(&args.wants).chain(parameters);
    // Dependents spell a function as the type that it provides.
    let spelled = declaration.provides.as_ref().and_then(site::target_name);
    let spelled = spelled.unwrap_or_else(|| declaration.type_name());
    let site = site::of_subsystem(&spelled, edges().map(|entry| &entry.ty));
    let phase = args.phase.as_ref().map_or_else(|| quote!(Services), |phase| quote!(#phase));
    fields.extend(args.when.as_ref().map(when));
    fields.extend(args.optional.then(|| quote!(optional: true,)));
    fields.extend(args.on_demand.then(|| quote!(on_demand: true,)));
    for (key, duration) in &args.timeouts {
        let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
        fields.extend(quote!(#key: __k::deadline(#seconds, #nanos),));
    }
    let wanted = |Entry { ty, .. }: &Entry| quote!(<#ty as __k::WantedBy<#this>>::NODE);
    fields.extend(field("wants", &args.wants, wanted));
    fields.extend(field("contributes", &args.contributes, group));
    fields.extend(field("collects", &args.collects, group));
    items.extend(checks(edges()));

    let mut descriptor = quote! {
        __k::#function(#name, __k::module_path!(), __k::Phase::#phase, #site, #arguments)
    };
    if !fields.is_empty() {
        descriptor = quote!(__k::Descriptor { #fields ..#descriptor });
    }
    Description { descriptor, items }
}

/// A slice with a value for each entry, under the entry's `cfg`s.
pub(crate) fn slice(list: &[Entry], value: impl Fn(&Entry) -> TokenStream) -> TokenStream {
    let (cfgs, values) = (list.iter().map(|entry| &entry.cfg), list.iter().map(value));
    quote!(&[#(#cfgs #values),*])
}

/// Such a slice as a field of the descriptor, unless it is empty.
pub(crate) fn field(
    name: &str,
    list: &[Entry],
    value: impl Fn(&Entry) -> TokenStream,
) -> Option<TokenStream> {
    (!list.is_empty()).then(|| {
        let (name, values) = (Ident::new(name, Span::call_site()), slice(list, value));
        quote!(#name: #values,)
    })
}

/// An entry of `depends_on`.
pub(crate) fn dependency(node: &Node, Entry { ty, .. }: &Entry) -> TokenStream {
    let this = &node.ty;
    quote!(<#ty as __k::DependencyOf<#this>>::NODE)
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
    quote!(__k::Group::of::<#ty>(#name))
}

/// One call for each edge, spanned to it, so that a broken rule is reported there. These are
/// statements of the constant that holds the glue, which spares rustc one of their own.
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
    quote!(let mut #edges = __k::Edges::of(&__NODE); #(#calls)*)
}
