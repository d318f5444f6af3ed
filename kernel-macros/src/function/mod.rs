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
use syn::visit::{self, Visit};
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
    paths: Paths,
}

/// What the paths of a signature begin with.
struct Paths {
    name: String,
    has_self: bool,
    /// Where one begins with the function's own name.
    shadowed: Option<Span>,
}

impl Visit<'_> for Paths {
    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (path.leading_colon, path.segments.first()) {
            let word = first.ident.to_string();
            self.has_self |= word == "Self";
            if word == self.name && path.segments.len() > 1 {
                self.shadowed.get_or_insert(first.ident.span());
            }
        }
        visit::visit_path(self, path);
    }
}

impl Function {
    /// `None` for any other item.
    pub(crate) fn parse(item: &TokenStream) -> Option<Self> {
        let mut head: Vec<_> = item.clone().into_iter().collect();
        let body = head.pop().filter(is_block)?;
        let parts = |input: ParseStream| {
            Ok((Attribute::parse_outer(input)?, input.parse()?, input.parse()?))
        };
        let (attributes, vis, signature): (_, _, Signature) =
            parts.parse2(head.iter().cloned().collect()).ok()?;
        let is_attribute = |pair: &&[TokenTree]| tokens::is_punct(pair.first(), '#');
        let rest = head.chunks(2).skip_while(is_attribute).flatten();
        let (mut ours, others): (Vec<_>, Vec<_>) = attributes.into_iter().partition(declares);
        let has_from =
            parameter::typed(&signature).flat_map(|one| &one.attrs).any(parameter::is_from);
        let tokens = if has_from || !ours.is_empty() {
            let rest =
                rest.map(|token| parameter::strip_from(token).unwrap_or_else(|| token.clone()));
            quote!(#(#others)* #(#rest)* #body)
        } else {
            item.clone()
        };
        let mut paths =
            Paths { name: signature.ident.to_string(), has_self: false, shadowed: None };
        paths.visit_signature(&signature);
        Some(Self { tokens, vis, signature, second: ours.pop(), paths })
    }

    /// Whether it can only be in an `impl`, where no marker can stand beside it.
    fn is_associated(&self) -> bool {
        self.signature.receiver().is_some() || self.paths.has_self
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
        if let Some(shadowed) = self.paths.shadowed {
            let message = format!(
                "the function `{name}` is also a type, which would hide this `{name}`\n\
                 help: rename the function, such as `open_{name}`; `name = \"{name}\"` keeps its name \
                 in plans and logs"
            );
            return Err(Error::new(shadowed, message));
        }
        parameter::validate(&self.signature)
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
        let import = self.paths.shadowed.is_none().then(|| quote!(#vis use #module::*;));
        let expansion = declaration.emit(&self.tokens, &glue);
        quote!(#expansion mod #module { #[doc(hidden)] pub struct #marker {} } #import)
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
