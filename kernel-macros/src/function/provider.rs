//! `#[subsystem]` on a function, which provides what it returns.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit::{self, Visit};
use syn::{Error, GenericArgument, ReturnType, Signature, Type, parse_quote};

use super::{Function, find_word};
use crate::args::Macro;
use crate::constructor::Constructor;
use crate::declaration::Declaration;
use crate::tokens;

/// What a function's return type says.
struct Output {
    /// `None` for a step.
    value: Option<Type>,
    /// The whole type, if it is a `Result`.
    result: Option<Type>,
}

impl Output {
    fn of(signature: &Signature) -> Self {
        let ReturnType::Type(_, ty) = &signature.output else {
            return Self { value: None, result: None };
        };
        let result =
            tokens::last_segment(ty).filter(|(name, _)| name.to_string().ends_with("Result"));
        let value = match result.as_ref().map(|(_, arguments)| arguments.first()) {
            None => (**ty).clone(),
            Some(Some(GenericArgument::Type(value))) => value.clone(),
            // Only here, because rustc tries an impl for such a type for every parameter of a crate.
            Some(_) => parse_quote!(<#ty as __k::Fallible>::Ok),
        };
        let is_unit = matches!(tokens::bare(&value), Type::Tuple(tuple) if tuple.elems.is_empty());
        Self { value: (!is_unit).then_some(value), result: result.map(|_| (**ty).clone()) }
    }
}

pub(crate) fn expand(args: TokenStream, function: &Function) -> TokenStream {
    if function.is_associated() {
        let message = "`#[subsystem]` goes on a free function, and this one is in an `impl`\n\
                       help: put the attribute on the `impl`, and name the constructor `new`";
        let (error, item) = (Error::new(Span::call_site(), message), &function.tokens);
        let error = error.into_compile_error();
        return quote!(#error #item);
    }
    let signature = &function.signature;
    let Output { value, result } = Output::of(signature);
    let mut declaration = function.declare(Macro::Subsystem, args);
    declaration.provides = value.as_ref().map(|value| taken_as(value, signature));
    let verdict = value.as_ref().map_or(Ok(()), validate_value);
    // Beside any other mistake the value is still provided, so that its dependents add no error.
    let value = value.filter(|value| verdict.is_ok() && !is_generic(value, signature));
    declaration.check(|_| verdict);
    declaration.check(|_| function.refuse_stopping());
    declaration.check(Declaration::validate);

    let glue = value.as_ref().map(|value| provide(&declaration, value)).unwrap_or_default();
    let value = value.map_or_else(|| quote!(()), Type::into_token_stream);
    let constructor = || {
        let (name, call) = (&signature.ident, function.call(&declaration, &quote!(__cx)));
        let built = match &result {
            Some(result) => tokens::path_at(result, "Built", "built"),
            None => quote!(__k::Ok),
        };
        let wrap = if signature.asyncness.is_some() { "build" } else { "ready" };
        let wrap = Ident::new(wrap, name.span());
        Constructor {
            parameters: function.parameters(),
            value: Some(value.clone()),
            body: quote_spanned!(name.span()=> __k::#wrap(#call, #built)),
            marks: declaration.args.stop.iter().map(|path| stop(path, &value)).collect(),
            ..Constructor::default()
        }
    };
    function.emit(&declaration, &value, constructor, glue)
}

/// The `T` of a dependent's `&T` or `Wanted<T>`, as near as the tokens tell.
fn taken_as(value: &Type, signature: &Signature) -> Type {
    match (tokens::last_segment(value), value) {
        (_, Type::Path(syn::TypePath { qself: Some(_), .. })) => {
            let name = &signature.ident;
            parse_quote!(#name)
        }
        (Some((name, arguments)), _) if name == "Arc" => match arguments[..] {
            [GenericArgument::Type(pointee)] => pointee.clone(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

fn is_generic(value: &Type, signature: &Signature) -> bool {
    let generics = &signature.generics;
    let is_parameter = |word: &Ident| {
        generics.type_params().any(|parameter| parameter.ident == *word)
            || generics.const_params().any(|parameter| parameter.ident == *word)
    };
    !generics.params.is_empty() && find_word(value.to_token_stream(), &is_parameter).is_some()
}

fn validate_value(value: &Type) -> syn::Result<()> {
    if tokens::has_impl_trait(value) {
        let message = "dependents take a function's value by its type, and `impl Trait` has no name\n\
                       help: return the type itself, or an `Arc<dyn Trait>`";
        return Err(Error::new_spanned(value, message));
    }
    let mut search = Borrows(false);
    search.visit_type(value);
    if search.0 {
        let message = "the kernel keeps what a function provides, so it cannot borrow\n\
                       help: return an owned value; to keep a dependency, take an `Arc` of it";
        return Err(Error::new_spanned(value, message));
    }
    Ok(())
}

/// Whether a type has a lifetime other than `'static`.
struct Borrows(bool);

impl Visit<'_> for Borrows {
    fn visit_lifetime(&mut self, lifetime: &syn::Lifetime) {
        self.0 |= lifetime.ident != "static";
    }

    fn visit_type(&mut self, ty: &Type) {
        match ty {
            Type::Reference(reference) if reference.lifetime.is_none() => self.0 = true,
            // These bind lifetimes of their own.
            Type::TraitObject(object) => object.bounds.iter().for_each(|bound| {
                if let syn::TypeParamBound::Lifetime(lifetime) = bound {
                    self.visit_lifetime(lifetime);
                }
            }),
            Type::FnPtr(_) => {}
            _ => visit::visit_type(self, ty),
        }
    }
}

/// Lets dependents find the function by the type of its value, and refuses a type that it may not
/// provide.
fn provide(declaration: &Declaration, value: &Type) -> TokenStream {
    let (this, check) = (&declaration.ty, tokens::refuse(value, "Provision"));
    // rustc lists the impls when two functions provide one type, so each is at its function's name.
    let name = declaration.ident.span();
    let provided = quote_spanned!(name=> impl __k::ChooseWithFrom<#this> for #value {});
    quote!(#provided #check)
}

fn stop(path: &syn::Expr, value: &TokenStream) -> TokenStream {
    let named = quote_spanned!(tokens::ends(path).0=> __k::named_stop::<#value, _, _>(#path));
    quote!(const STOP: __k::StopFn<#value> = __k::StopFn::Named(&#named);)
}
