//! Expands `#[config]`, `#[input]` and `#[key]`: the nodes that are their own context.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Field};

use crate::args::Macro;
use crate::declaration::{self, Declaration};
use crate::node::{self, Impls, Node, Parts};
use crate::{keys, site};

pub(crate) fn expand(of: Macro, args: TokenStream, item: TokenStream) -> TokenStream {
    let item = match declaration::parse_struct(of, item) {
        Ok(item) => item,
        Err(expansion) => return expansion,
    };
    let declaration = Declaration::of_struct(of, false, args, &item);
    declaration.emit(&item, &glue(&declaration, &own_defaults(&item)))
}

fn glue(declaration: &Declaration, own_defaults: &[String]) -> TokenStream {
    let impls = Impls::on(declaration);
    let is_node = quote!(Self: __k::Node<Context = Self>);
    let is_node = if declaration.is_generic() { is_node } else { quote!() };
    let replaces = quote!(
        const REPLACES: __k::NodeRef = <Self as __k::Node>::DESCRIPTOR;
    );

    let mut glue = impls.of(
        quote!(),
        quote!(__k::Declared),
        quote!(
            type Context = Self;
        ),
    );
    glue.extend(impls.of(quote!(), quote!(__k::Context), quote!()));
    if !keys::is_key(declaration) {
        glue.extend(impls.when(quote!(), quote!(__k::Replacement), is_node.clone(), replaces));
    } else {
        glue.extend(keys::injectable(&impls, is_node.clone()));
        glue.extend(declaration.is_faulty().then(|| keys::stand_in(declaration, &impls)));
    }
    if declaration.of == Macro::Input {
        glue.extend(impls.when(quote!(), quote!(__k::Input), is_node, quote!()));
    }
    let site = site::of_value(&declaration.type_name());
    glue.extend(node::register(declaration, |node| {
        let Parts { fields, items } = match declaration.of {
            Macro::Input => {
                Parts { fields: quote!(kind: __k::Kind::Input, on_demand: true,), items: quote!() }
            }
            Macro::Key => keys::describe(declaration, node, None),
            _ if keys::is_key(declaration) => {
                keys::describe(declaration, node, Some(config(declaration, node, own_defaults)))
            }
            _ => config(declaration, node, own_defaults),
        };
        node.describe_value(Parts { fields: quote!(site: #site, #fields), items })
    }));
    glue
}

fn config(
    declaration: &Declaration,
    Node { ty, section, .. }: &Node,
    own_defaults: &[String],
) -> Parts {
    let each = declaration.args.each.as_ref();
    // Entries are planned with the set of their keys.
    let on_demand = declaration.args.on_demand || each.is_some();
    let (section, each) = (each.or(*section), each.map(|_| quote!(.each::<#ty>())));
    let section = section.map_or_else(|| quote!(__k::None), |text| quote!(__k::Some(#text)));
    let validate = declaration.args.validate.as_ref();
    let validate = validate.map_or_else(
        || quote!(__k::None),
        |path| quote!(__k::Some(|__config| __k::validate::<#ty>(#path, __config))),
    );
    Parts {
        fields: quote!(kind: __k::Kind::Config, on_demand: #on_demand, hooks: || &__HOOKS,),
        items: quote! {
            static __HOOKS: __k::ConfigHooks = {
                #[allow(unused_imports)]
                use __k::Lacking as _;
                __k::config_hooks::<#ty>(#section, #validate).with(
                    __k::Traits::<#ty>::DEBUG,
                    __k::Traits::<#ty>::SCHEMA,
                    &[#(#own_defaults),*],
                ) #each
            };
        },
    }
}

/// The names of the fields that have a `#[serde(default = "..")]`, which serde keeps to itself.
fn own_defaults(item: &DeriveInput) -> Vec<String> {
    let Data::Struct(data) = &item.data else { return Vec::new() };
    let fields = data.fields.iter().filter(|field| !serde_values(field, "default").is_empty());
    let names = fields.flat_map(|field| {
        let ident = field.ident.as_ref().map(|ident| ident.unraw().to_string());
        ident.into_iter().chain(serde_values(field, "rename")).chain(serde_values(field, "alias"))
    });
    names.collect()
}

/// Each `value` of `#[serde(key = "value")]`.
fn serde_values(field: &Field, key: &str) -> Vec<String> {
    let lists = field.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let lists = lists.filter(|list| list.path.is_ident("serde"));
    let tokens: Vec<TokenTree> = lists.flat_map(|list| list.tokens.clone()).collect();
    let values = tokens.windows(3).filter_map(|tokens| match tokens {
        [TokenTree::Ident(name), TokenTree::Punct(_), value] if name == key => {
            syn::parse2::<syn::LitStr>(value.clone().into()).ok()
        }
        _ => None,
    });
    values.map(|value| value.value()).collect()
}
