//! Types that have a graph for each value, and the key `per` that puts a subsystem in that graph.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Error;

use crate::args::Macro;
use crate::declaration::Declaration;
use crate::node::{Impls, Node, Parts};

const WHOLE: &str = "a key opens with all its subsystems or with none";

/// The keys that `per` refuses, with the reason and the cure.
const REFUSED: &[(&str, &str, &str)] = &[
    ("optional", WHOLE, "remove `optional`; to go on without a value, provide an `Option`"),
    ("when", WHOLE, "remove `when`; to go on without a value, provide an `Option`"),
    (
        "on_demand",
        WHOLE,
        "remove `on_demand`; the keys are planned when something takes their `Keyed`",
    ),
    ("cancel_dependents", "a key that fails closes whole", "remove `cancel_dependents`"),
    (
        "implements",
        "an interface has one implementer",
        "remove `implements`, and take the type itself",
    ),
    (
        "contributes",
        "groups are collected once, for the whole kernel",
        "contribute from a subsystem that takes a `kernel::Keyed`",
    ),
    (
        "collects",
        "groups are collected once, for the whole kernel",
        "collect in a subsystem without `per`, and depend on that",
    ),
];

/// Whether it is a `#[key]`, or a config with `each`.
pub(crate) fn is_key(declaration: &Declaration) -> bool {
    declaration.of == Macro::Key || declaration.args.span_of("each").is_some()
}

pub(crate) fn validate_key(declaration: &Declaration) -> syn::Result<()> {
    if !is_key(declaration) {
        return Ok(());
    }
    if declaration.is_generic() {
        let message = format!(
            "the key `{}` cannot be generic\nhelp: declare a type for each kind of key",
            declaration.type_name()
        );
        return Err(Error::new_spanned(&declaration.generics, message));
    }
    let message = "`each` already names the table\nhelp: remove `section`";
    declaration.args.span_of("section").map_or(Ok(()), |span| Err(Error::new(span, message)))
}

pub(crate) fn validate_per(declaration: &Declaration) -> syn::Result<()> {
    let (args, name) = (&declaration.args, declaration.type_name());
    let Some(per) = args.span_of("per") else { return Ok(()) };
    if !declaration.constructed {
        let message = format!(
            "`per` needs a function or a constructor, and `{name}` is in the long form\n\
             help: move `#[subsystem]` to an `impl {name}` with `fn new`, or mark its dependencies \
             `#[inject]`"
        );
        return Err(Error::new(per, message));
    }
    REFUSED.iter().try_for_each(|(key, reason, help)| {
        let message =
            || format!("`{name}` has `per`, so it cannot have `{key}`: {reason}\nhelp: {help}");
        args.span_of(key).map_or(Ok(()), |span| Err(Error::new(span, message())))
    })
}

/// What `per` adds to a subsystem.
pub(crate) fn per(declaration: &Declaration, Node { ty: this, .. }: &Node) -> Option<Parts> {
    let (key, span) = (declaration.args.per.as_ref()?, declaration.args.span_of("per")?);
    let node = quote!(&__NODE);
    let check = quote_spanned!(span=> __k::check_member(#node));
    Some(Parts {
        fields: quote!(per: __k::Some(<#key as __k::Key>::SET),),
        items: quote!(#[diagnostic::do_not_recommend] impl __k::PerKey<#key> for #this {} #check;),
    })
}

/// The impls that let a key's subsystems take it. It is no `Replacement`, since no one value could
/// stand for it.
pub(crate) fn injectable(impls: &Impls, is_node: TokenStream) -> TokenStream {
    let body = quote! {
        type Form = __k::Concrete;
        const NODE: __k::NodeRef = <Self as __k::Node>::DESCRIPTOR;
        fn share(__value: __k::AnyValue, _: &__k::Descriptor) -> __k::Arc<Self> {
            __k::downcast(__value)
        }
    };
    impls.when(quote!(), quote!(__k::Injectable), is_node, body)
}

/// The node of a key's value, and beside it the set of all such keys. `entries` is the config that
/// declares them, if one does.
pub(crate) fn describe(declaration: &Declaration, node: &Node, entries: Option<Parts>) -> Parts {
    let Node { ty, name, .. } = node;
    let on_demand = entries.is_none() || declaration.args.on_demand;
    let (id, source) = match &entries {
        Some(_) => (quote!(__k::KeyName), quote!(__k::Some(__k::NodeRef::new(&__ENTRIES)))),
        None => (ty.clone(), quote!(__k::None)),
    };
    let entries = entries.map(|Parts { fields, items }| {
        quote! {
            static __ENTRIES: __k::Descriptor = __k::Descriptor {
                name: #name,
                module: __k::module_path!(),
                context: __k::TypeId::of::<__k::Entries>,
                #fields
                ..__k::Descriptor::BLANK
            };
            #items
        }
    });
    let items = quote! {
        static __SET: __k::Descriptor =
            __k::Descriptor { on_demand: #on_demand, ..__k::key_set::<#ty>(#name, __k::module_path!()) };
        __k::inventory::submit!(__k::NodeRef::new(&__SET));
        #entries
        impl __k::Key for #ty {
            type Id = #id;
            const SET: __k::NodeRef = __k::NodeRef::new(&__SET);
            const VALUE: __k::NodeRef = __k::NodeRef::new(&__NODE);
            const ENTRIES: __k::Option<__k::NodeRef> = #source;
        }
    };
    let fields = quote! {
        kind: __k::Kind::Input, on_demand: true, per: __k::Some(__k::NodeRef::new(&__SET)),
    };
    Parts { fields, items }
}

/// What a key with a compile error implements, so that its uses add none.
pub(crate) fn stand_in(declaration: &Declaration, impls: &Impls) -> TokenStream {
    let id = if declaration.of == Macro::Key { quote!(Self) } else { quote!(__k::KeyName) };
    let body = quote! {
        type Id = #id;
        const SET: __k::NodeRef = __k::FAULTY;
        const VALUE: __k::NodeRef = __k::FAULTY;
    };
    match declaration.is_generic() {
        true => quote!(),
        false => impls.of(quote!(), quote!(__k::Key), body),
    }
}
