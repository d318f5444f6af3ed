//! The expansion that subsystems, configs and inputs share: a registered descriptor for each node.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Generics, LitStr, parse_quote};

use crate::args::Macro;
use crate::declaration::Declaration;
use crate::projections::Projections;

/// One node of a declaration: the type itself, or one of its instances.
pub(crate) struct Node<'a> {
    pub ty: TokenStream,
    pub name: String,
    pub section: Option<&'a LitStr>,
}

/// What only one kind of node has.
pub(crate) struct Parts {
    /// Fields of its `Descriptor`.
    pub fields: TokenStream,
    /// Items that can see that descriptor as `__NODE`.
    pub items: TokenStream,
}

/// A node's `Descriptor`, as an expression, and the items that can see it as `__NODE`.
pub(crate) struct Description {
    pub descriptor: TokenStream,
    pub items: TokenStream,
}

impl Node<'_> {
    /// The description of a config or an input.
    pub(crate) fn describe_value(&self, Parts { fields, items }: Parts) -> Description {
        let Self { ty, name, .. } = self;
        let descriptor = quote! {
            __k::Descriptor {
                name: #name,
                module: __k::module_path!(),
                context: __k::context_id::<#ty>,
                #fields
                ..__k::Descriptor::BLANK
            }
        };
        Description { descriptor, items }
    }
}

/// Implements `Node` for the type or for each of its instances, and registers them.
pub(crate) fn register(
    declaration: &Declaration,
    describe: impl Fn(&Node) -> Description,
) -> TokenStream {
    let Declaration { args, ty, .. } = declaration;
    if declaration.is_faulty() {
        return stand_in(declaration);
    }
    if !declaration.is_generic() {
        let name = args.name.as_ref().map_or_else(|| declaration.type_name(), LitStr::value);
        let node = Node { ty: ty.clone(), name, section: args.section.as_ref() };
        return define(&node, describe(&node), declaration);
    }
    let mut projections = Projections::new(declaration);
    let instances = args.instances.iter().map(|instance| {
        let entry = &instance.entry;
        let name = instance.name.as_ref().map_or_else(|| entry.text(), LitStr::value);
        // An alias, because the parameters bound below could shadow a name in the instance.
        let alias = Ident::new("__Instance", entry.ends().0);
        let node = Node { ty: quote!(#alias), name, section: instance.section.as_ref() };
        let (cfg, ty) = (&entry.cfg, &entry.ty);
        let parameters = declaration.bind_parameters(entry).unwrap_or_default();
        let description = projections.rewrite(define(&node, describe(&node), declaration));
        quote!(#cfg const _: () = { type #alias = #ty; const _: () = { #parameters #description }; };)
    });
    let mut glue: TokenStream = instances.collect();
    glue.extend(projections.items());
    glue
}

/// Implements `Node` for a declaration that has a compile error, so that its dependents add none.
pub(crate) fn stand_in(declaration: &Declaration) -> TokenStream {
    let (name, constant) = node_trait(declaration);
    let body = quote!(
        const #constant: __k::NodeRef = __k::FAULTY;
    );
    let declared = if declaration.is_generic() { quote!(Self: __k::Declared) } else { quote!() };
    Impls::on(declaration).when(quote!(), name, declared, body)
}

/// The trait that leads from the type to its descriptor, and the constant that does so.
fn node_trait(declaration: &Declaration) -> (TokenStream, TokenStream) {
    match declaration.is_function {
        true => (quote!(__k::Marker), quote!(NODE)),
        false => (quote!(__k::Node), quote!(DESCRIPTOR)),
    }
}

fn define(
    Node { ty, .. }: &Node,
    description: Description,
    declaration: &Declaration,
) -> TokenStream {
    let Description { descriptor, items } = description;
    let submit = (!declaration.args.unregistered)
        .then(|| quote!(__k::inventory::submit!(__k::NodeRef::new(&__NODE));));
    let (name, constant) = node_trait(declaration);
    quote! {
        static __NODE: __k::Descriptor = #descriptor;
        impl #name for #ty {
            const #constant: __k::NodeRef = __k::NodeRef::new(&__NODE);
        }
        #submit
        #items
    }
}

/// Writes impls for a declared type with all its generic parameters.
#[derive(Clone)]
pub(crate) struct Impls {
    span: Span,
    parameters: TokenStream,
    ty: TokenStream,
    predicates: TokenStream,
}

impl Impls {
    pub(crate) fn on(declaration: &Declaration) -> Self {
        let mut generics = declaration.generics.clone();
        // A subsystem with a lifetime has its error, and the user's impls must not add more.
        let borrows = generics.lifetimes().next().is_some();
        if declaration.is_generic() && !(borrows && declaration.of == Macro::Subsystem) {
            let bounds = match declaration.of {
                Macro::Subsystem if !declaration.constructed => quote!('static),
                _ => quote!(__k::Send + __k::Sync + 'static),
            };
            generics.make_where_clause().predicates.push(parse_quote!(Self: #bounds));
        }
        Self::new(&generics, declaration.ty.clone())
    }

    pub(crate) fn new(generics: &Generics, ty: TokenStream) -> Self {
        let parameters = generics.params.iter().cloned().map(|mut parameter| {
            match &mut parameter {
                syn::GenericParam::Type(parameter) => parameter.default = None,
                syn::GenericParam::Const(parameter) => parameter.default = None,
                syn::GenericParam::Lifetime(_) => {}
            }
            parameter
        });
        let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        Self {
            span: Span::call_site(),
            parameters: quote!(#(#parameters,)*),
            ty,
            predicates: quote!(#(#predicates,)*),
        }
    }

    /// Places the impls at `span`, for errors that point at one.
    pub(crate) fn at(&self, span: Span) -> Self {
        Self { span, ..self.clone() }
    }

    /// `impl<.., extra> name for Type<..> { body }`.
    pub(crate) fn of(
        &self,
        extra: TokenStream,
        name: TokenStream,
        body: TokenStream,
    ) -> TokenStream {
        self.when(extra, name, quote!(), body)
    }

    /// The same, with one more `where` predicate.
    pub(crate) fn when(
        &self,
        extra: TokenStream,
        name: TokenStream,
        predicate: TokenStream,
        body: TokenStream,
    ) -> TokenStream {
        let Self { span, parameters, ty, predicates } = self;
        quote_spanned!(*span=> impl<#parameters #extra> #name for #ty where #predicates #predicate { #body })
    }
}
