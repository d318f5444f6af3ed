//! Lets the glue of an instance name an associated type as its generic declaration does.
//!
//! In that glue a parameter `B` is an alias, and rustc refuses `B::Conn` of an alias. So each such
//! path is resolved in an impl that has the declaration's bounds, and read from there.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Type};

use crate::declaration::Declaration;
use crate::node::Impls;
use crate::tokens;

pub(crate) struct Projections<'a> {
    declaration: &'a Declaration,
    paths: Vec<Type>,
}

impl<'a> Projections<'a> {
    pub(crate) fn new(declaration: &'a Declaration) -> Self {
        Self { declaration, paths: Vec::new() }
    }

    /// Rewrites the paths in the statements of one instance.
    pub(crate) fn rewrite(&mut self, glue: TokenStream) -> TokenStream {
        let Ok(mut statements) = Block::parse_within.parse2(glue.clone()) else { return glue };
        statements.iter_mut().for_each(|statement| self.visit_stmt_mut(statement));
        quote!(#(#statements)*)
    }

    /// The items that the rewritten paths refer to.
    pub(crate) fn items(&self) -> Option<TokenStream> {
        let impls = Impls::new(&self.declaration.generics, self.declaration.ty.clone());
        let impls = self.paths.iter().enumerate().map(|(index, path)| {
            impls.of(quote!(), quote!(__Projection<#index>), quote!(type Type = #path;))
        });
        let declaration = quote!(
            trait __Projection<const N: usize> {
                type Type: ?Sized;
            }
        );
        (!self.paths.is_empty()).then(|| quote!(#declaration #(#impls)*))
    }

    fn is_projection(&self, ty: &Type) -> bool {
        let Type::Path(ty) = ty else { return false };
        let (path, mut parameters) = (&ty.path, self.declaration.generics.type_params());
        (ty.qself.is_none() && path.leading_colon.is_none() && path.segments.len() > 1)
            && parameters.any(|parameter| parameter.ident == path.segments[0].ident)
    }
}

impl VisitMut for Projections<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if !self.is_projection(ty) {
            return visit_mut::visit_type_mut(self, ty);
        }
        let known = self.paths.iter().position(|path| tokens::text(path) == tokens::text(ty));
        let index = known.unwrap_or_else(|| {
            self.paths.push(ty.clone());
            self.paths.len() - 1
        });
        let ((first, last), owner) = (tokens::ends(ty), &self.declaration.ty);
        let mut path = quote_spanned!(first=> <#owner as __Projection<#index>>::);
        syn::Ident::new("Type", last).to_tokens(&mut path);
        *ty = Type::Verbatim(path);
    }
}
