//! Expands `#[subsystem]` and the marks on a free function.
//!
//! The function stays as it is. Its subsystem is an empty struct of the same name, the marker, which
//! gets the impls of a constructor.

mod marked;
mod provider;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Generics, Ident, PatType, Signature, Visibility};

pub(crate) use self::marked::expand_mark;
pub(crate) use self::provider::expand;
use crate::args::Macro;
use crate::constructor::{self, Constructor};
use crate::declaration::Declaration;
use crate::impl_block::{MARKS, attribute_name, is_block};
use crate::list::Entry;
use crate::{node, parameter, tokens, wiring};

/// A function with a body. As in an `impl`, only its signature is parsed.
pub(crate) struct Function {
    /// The whole item, less the attributes that are ours.
    tokens: TokenStream,
    vis: Visibility,
    signature: Signature,
    /// Another attribute that would make a subsystem of it.
    second: Option<Attribute>,
}

impl Function {
    /// `None` for any other item.
    pub(crate) fn parse(item: &TokenStream) -> Option<Self> {
        let mut head: Vec<_> = item.clone().into_iter().collect();
        let body = head.pop().filter(is_block)?;
        let parts = |input: ParseStream| {
            let attributes = Attribute::parse_outer(input)?;
            let rest = input.cursor().token_stream();
            Ok((attributes, rest, input.parse()?, input.parse()?))
        };
        let (attributes, rest, vis, signature) = parts.parse2(head.into_iter().collect()).ok()?;
        let (mut ours, others): (Vec<_>, Vec<_>) = attributes.into_iter().partition(declares);
        let rest = rest.into_iter().map(|token| parameter::strip_from(&token).unwrap_or(token));
        let tokens = quote!(#(#others)* #(#rest)* #body);
        Some(Self { tokens, vis, signature, second: ours.pop() })
    }

    /// Whether it can only be in an `impl`, where no marker can stand beside it.
    fn is_associated(&self) -> bool {
        self.signature.receiver().is_some()
            || find_word(self.signature.to_token_stream(), &|word| word == "Self").is_some()
    }

    fn module(&self) -> Ident {
        format_ident!("__kernel_{}", self.signature.ident.unraw(), span = Span::call_site())
    }

    /// The name of the marker, at the function's own but out of the reach of lints.
    fn marker(&self) -> Ident {
        let mut marker = self.signature.ident.clone();
        marker.set_span(Span::call_site().located_at(marker.span()));
        marker
    }

    fn declare(&self, of: Macro, args: TokenStream) -> Declaration {
        let (mut module, marker) = (self.module(), self.marker());
        module.set_span(marker.span());
        let subject = (self.signature.ident.clone(), Generics::default(), quote!(#module::#marker));
        let mut declaration = Declaration::new(of, true, args, subject);
        declaration.is_function = true;
        declaration.check(|_| self.validate());
        declaration
    }

    fn validate(&self) -> syn::Result<()> {
        let name = self.signature.ident.unraw();
        if let Some(second) = &self.second {
            let message = format!(
                "`{name}` is already a subsystem, and a function has one attribute that makes it so\n\
                 help: put this one on another function, which may call `{name}`"
            );
            return Err(Error::new_spanned(second, message));
        }
        if let Some(shadowed) = self.shadowed() {
            let message = format!(
                "the function `{name}` is also a type, which would hide this `{name}`\n\
                 help: rename the function, such as `open_{name}`; `name = \"{name}\"` keeps its name \
                 in plans and logs"
            );
            return Err(Error::new(shadowed, message));
        }
        parameter::validate(&self.signature)
    }

    /// Where the signature begins a path with the function's own name.
    fn shadowed(&self) -> Option<Span> {
        struct Search<'a>(&'a Ident, Option<Span>);
        impl syn::visit::Visit<'_> for Search<'_> {
            fn visit_path(&mut self, path: &syn::Path) {
                let first = path.segments.first().filter(|first| first.ident == *self.0);
                if path.leading_colon.is_none() && path.segments.len() > 1 {
                    self.1 = self.1.or(first.map(|first| first.ident.span()));
                }
                syn::visit::visit_path(self, path);
            }
        }
        let mut search = Search(&self.signature.ident, None);
        syn::visit::Visit::visit_signature(&mut search, &self.signature);
        search.1
    }

    /// The dependencies.
    fn parameters(&self) -> Vec<Entry> {
        let inputs = parameter::typed(&self.signature).filter(|input| !is_stopping(input));
        inputs.map(|input| parameter::entry(&input.attrs, &input.ty)).collect()
    }

    /// A call that reads each parameter from the `&Start` that `cx` gives.
    fn call(&self, declaration: &Declaration, cx: &TokenStream) -> TokenStream {
        self.call_as(&self.signature.ident, declaration, cx)
    }

    fn call_as(&self, callee: &Ident, declaration: &Declaration, cx: &TokenStream) -> TokenStream {
        let arguments = parameter::typed(&self.signature).map(|input| {
            let entry @ Entry { cfg, ty, .. } = &parameter::entry(&input.attrs, &input.ty);
            let value = match is_stopping(input) {
                true => quote!(<#ty as __k::TakesStopping>::from(__k::Clone::clone(&__stopping))),
                false => parameter::inject(declaration, entry, cx),
            };
            quote!(#cfg #value)
        });
        quote::quote_spanned!(self.signature.ident.span()=> #callee(#(#arguments),*))
    }

    fn refuse_stopping(&self) -> syn::Result<()> {
        let message = "only a function that runs as a task can be asked to stop\n\
                       help: remove this parameter, or move the work to a `#[kernel::task]`";
        let stopping = parameter::typed(&self.signature).find(|input| is_stopping(input));
        stopping.map_or(Ok(()), |input| Err(Error::new_spanned(&input.ty, message)))
    }

    /// The function, its marker, and the impls of a subsystem that builds a `value`.
    fn emit(
        &self,
        declaration: &Declaration,
        value: &TokenStream,
        constructor: impl FnOnce() -> Constructor,
        mut glue: TokenStream,
    ) -> TokenStream {
        let this = &declaration.ty;
        glue.extend(quote! {
            impl<__V: __k::Send + __k::Sync + 'static> __k::Builds for #this
            where
                #value: __k::Same<Type = __V>,
            {
                type Value = __V;
            }
        });
        glue.extend(wiring::permissions(declaration));
        glue.extend(if declaration.is_faulty() {
            node::stand_in(declaration)
        } else {
            let constructor = constructor();
            node::register(declaration, |node| {
                constructor::describe(declaration, &constructor, node)
            })
        });

        // The marker is `pub`, because rustc refuses to infer a type that the dependent may not
        // name. A glob yields to a module of the same name, as in `mod routes; fn routes()`.
        let (module, marker) = (self.module(), self.marker());
        let vis = match &self.vis {
            Visibility::Public(_) => quote!(pub),
            _ => quote!(pub(crate)),
        };
        let import = self.shadowed().is_none().then(|| quote!(#vis use #module::*;));
        let expansion = declaration.emit(&self.tokens, &glue);
        quote!(#expansion #[doc(hidden)] mod #module { #[doc(hidden)] pub struct #marker {} } #import)
    }
}

fn declares(attribute: &Attribute) -> bool {
    let name = attribute_name(attribute.meta.to_token_stream());
    // Under one word, a mark's name may be another crate's attribute.
    let is_mark =
        |name: &Ident| attribute.path().segments.len() > 1 && MARKS.iter().any(|mark| name == mark);
    name.is_some_and(|name| name == "subsystem" || is_mark(&name))
}

/// Told by its name, since a task with one is spawned in another way.
pub(crate) fn is_stopping(input: &PatType) -> bool {
    tokens::last_segment(&input.ty).is_some_and(|(name, _)| name == "Stopping")
}

/// The first word for which `test` holds.
fn find_word(tokens: TokenStream, test: &impl Fn(&Ident) -> bool) -> Option<Ident> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(word) => test(&word).then_some(word),
        TokenTree::Group(group) => find_word(group.stream(), test),
        _ => None,
    })
}
