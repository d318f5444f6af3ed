//! Expands `#[config]` and `#[input]`: the nodes that are their own context.

use proc_macro2::TokenStream;
use quote::quote;

use crate::args::Macro;
use crate::declaration::{self, Declaration};
use crate::node::{self, Impls, Node, Parts};
use crate::site;

pub(crate) fn expand(of: Macro, args: TokenStream, item: TokenStream) -> TokenStream {
    let item = match declaration::parse_struct(of, item) {
        Ok(item) => item,
        Err(expansion) => return expansion,
    };
    let declaration = Declaration::of_struct(of, false, args, &item);
    declaration.emit(&item, &glue(&declaration))
}

fn glue(declaration: &Declaration) -> TokenStream {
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
    glue.extend(impls.when(quote!(), quote!(__k::Replacement), is_node.clone(), replaces));
    if declaration.of == Macro::Input {
        glue.extend(impls.when(quote!(), quote!(__k::Input), is_node, quote!()));
    }
    let site = site::of_value(&declaration.type_name());
    glue.extend(node::register(declaration, |node| {
        let Parts { fields, items } = match declaration.of {
            Macro::Input => {
                Parts { fields: quote!(kind: __k::Kind::Input, on_demand: true,), items: quote!() }
            }
            _ => config(declaration, node),
        };
        Parts { fields: quote!(site: #site, #fields), items }
    }));
    glue
}

fn config(declaration: &Declaration, Node { ty, section, .. }: &Node) -> Parts {
    let on_demand = declaration.args.on_demand;
    let section = section.map_or_else(|| quote!(__k::None), |text| quote!(__k::Some(#text)));
    let validate = declaration.args.validate.as_ref();
    let validate = validate.map_or_else(
        || quote!(__k::None),
        |path| quote!(__k::Some(|__config| __k::validate::<#ty>(#path, __config))),
    );
    Parts {
        fields: quote!(kind: __k::Kind::Config, on_demand: #on_demand, hooks: || &__HOOKS,),
        items: quote! {
            static __HOOKS: __k::ConfigHooks = __k::config_hooks::<#ty>(#section, #validate);
        },
    }
}
