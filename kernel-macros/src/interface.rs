//! Expands `#[interface]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Error, ItemTrait, TraitItem, TypeParamBound, parse_quote};

use crate::args::{Args, Macro};
use crate::{declaration, site};

pub(crate) fn expand(args: TokenStream, tokens: TokenStream) -> TokenStream {
    let mut item = match syn::parse2(tokens.clone()) {
        Ok(syn::Item::Trait(item)) => item,
        Ok(_) => {
            let message = "`#[kernel::interface]` goes on a trait\n\
                           help: a subsystem says what it implements with `implements = [dyn Trait]`";
            let error = Error::new(Span::call_site(), message).into_compile_error();
            return quote!(#error #tokens);
        }
        // rustc reports a malformed trait itself.
        Err(_) => return tokens,
    };
    let (args, mut errors) = Args::parse(Macro::Interface, args);
    let tokens = match refuse_async(&mut item) {
        Some(error) => {
            errors.push(error);
            item.to_token_stream()
        }
        None => tokens,
    };
    let glue = match validate(&item) {
        Ok(()) => Some(declaration::scoped(&args.krate(), &glue(&item))),
        Err(error) => {
            errors.push(error);
            None
        }
    };
    let errors = errors.iter().map(Error::to_compile_error);
    quote!(#(#errors)* #tokens #glue)
}

/// Also takes those methods out of the trait object, or rustc would object at each `dyn Trait`.
fn refuse_async(item: &mut ItemTrait) -> Option<Error> {
    // Any other attribute may be a macro that has yet to box the futures.
    let inert = ["doc", "allow", "expect", "cfg"];
    if !item.attrs.iter().all(|attr| inert.iter().any(|name| attr.path().is_ident(name))) {
        return None;
    }
    let mut first = None;
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else { continue };
        if let (Some(keyword), None) = (method.sig.asyncness, &method.sig.generics.where_clause) {
            first.get_or_insert(keyword.span);
            method.sig.generics.where_clause = Some(parse_quote!(where Self: Sized));
        }
    }
    let message = "an interface is used as `dyn`, which cannot have a plain `async fn`\n\
                   help: put `#[async_trait::async_trait]` on the trait and its impls, or return a \
                   `Pin<Box<dyn Future<Output = ..> + Send + '_>>`";
    first.map(|span| Error::new(span, message))
}

fn validate(item: &ItemTrait) -> syn::Result<()> {
    let name = item.ident.unraw();
    if !item.generics.params.is_empty() {
        let message = format!(
            "the interface `{name}` cannot be generic: it is one node of the plan\n\
             help: mark a trait for each use, like `trait Users: {name}<User>`"
        );
        return Err(Error::new_spanned(&item.generics, message));
    }
    // Any other supertrait may bring both with it, which is for rustc to judge.
    let is = |bound: &TypeParamBound, marker: &str| matches!(bound, TypeParamBound::Trait(bound) if bound.path.is_ident(marker));
    let only = |marker: &str| {
        let mut bounds = item.supertraits.iter();
        bounds.all(|bound| is(bound, marker) || matches!(bound, TypeParamBound::Lifetime(_)))
    };
    if item.generics.where_clause.is_none() && (only("Send") || only("Sync")) {
        let message = format!(
            "the interface `{name}` is shared between threads, so it must be `Send` and `Sync`\n\
             help: write `trait {name}: Send + Sync`"
        );
        return Err(Error::new(item.ident.span(), message));
    }
    Ok(())
}

/// Names `dyn Trait` once, so that a trait which cannot be one gives one error.
fn glue(item: &ItemTrait) -> TokenStream {
    let ident = &item.ident;
    let (name, site) = (format!("dyn {}", ident.unraw()), site::of_value(&ident.to_string()));
    let object = quote_spanned!(ident.span()=> dyn #ident);
    quote! {
        static __NODE: __k::Descriptor = __k::Descriptor {
            name: #name,
            module: __k::module_path!(),
            kind: __k::Kind::Input,
            interface: true,
            context: __k::TypeId::of::<__k::Implementation>,
            site: #site,
            ..__k::Descriptor::BLANK
        };
        impl __k::Injectable for #object {
            type Form = __k::Dynamic;
            const NODE: __k::NodeRef = __k::NodeRef::new(&__NODE);
        }
    }
}
