//! An attribute together with its item, and the mistakes that show in their tokens alone.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, GenericArgument, GenericParam, PathArguments, Type};

use crate::args::{Args, Macro};
use crate::list::{self, Entry};

pub(crate) struct Declaration {
    pub of: Macro,
    pub args: Args,
    pub item: DeriveInput,
    /// A mistake was reported, so `args` may be incomplete.
    pub faulty: bool,
}

/// Emits the item, any errors, and the impls that `glue` makes. Those see `kernel::__private` as
/// `__k`.
pub(crate) fn expand(
    of: Macro,
    args: TokenStream,
    tokens: TokenStream,
    glue: fn(&mut Declaration) -> TokenStream,
) -> TokenStream {
    let Ok(item) = syn::parse2::<DeriveInput>(tokens.clone()) else {
        // rustc reports a malformed struct itself.
        let error = syn::parse2::<syn::Item>(tokens.clone()).ok().map(|item| {
            let span = match item {
                syn::Item::Fn(function) => function.sig.fn_token.span,
                _ => Span::call_site(),
            };
            not_a_struct(of, span).into_compile_error()
        });
        return quote!(#error #tokens);
    };
    let (_, arguments, _) = item.generics.split_for_impl();
    let (ident, turbofish) = (&item.ident, arguments.as_turbofish());
    let (args, mut errors) = Args::parse(of, list::replace_self(args, &quote!(#ident #turbofish)));
    let mut declaration = Declaration { of, args, item, faulty: false };
    // Whatever else looks wrong may only follow from what could not be parsed.
    if errors.is_empty() {
        errors.extend(declaration.validate().err());
    }
    declaration.faulty = !errors.is_empty();

    let glue = glue(&mut declaration);
    let (item, krate) = (&declaration.item, declaration.args.krate());
    let errors = errors.into_iter().map(Error::into_compile_error);
    quote! {
        #(#errors)*
        #item
        const _: () = {
            use #krate::__private as __k;
            #glue
        };
    }
}

fn not_a_struct(of: Macro, span: Span) -> Error {
    let help = match of {
        Macro::Subsystem => {
            "declare a struct that holds the state, and implement `Lifecycle` for it"
        }
        Macro::Config | Macro::Input => "wrap the value in a struct, and put the attribute on that",
    };
    Error::new(span, format!("`#[{}]` goes on a struct\nhelp: {help}", of.name()))
}

impl Declaration {
    /// The type's name, without `r#`.
    pub(crate) fn type_name(&self) -> String {
        self.item.ident.unraw().to_string()
    }

    pub(crate) fn is_generic(&self) -> bool {
        !self.item.generics.params.is_empty()
    }

    fn validate(&self) -> syn::Result<()> {
        self.validate_item()?;
        self.validate_instances()?;
        if self.of == Macro::Subsystem {
            self.validate_phase()?;
            self.validate_lists()?;
        }
        Ok(())
    }

    fn validate_item(&self) -> syn::Result<()> {
        match &self.item.data {
            Data::Struct(_) => {}
            Data::Enum(data) => return Err(not_a_struct(self.of, data.enum_token.span)),
            Data::Union(data) => return Err(not_a_struct(self.of, data.union_token.span)),
        }
        let Some(parameter) = self.item.generics.lifetimes().next() else { return Ok(()) };
        let message = format!(
            "`{}` cannot have a lifetime: the kernel owns it for as long as it runs\n\
             help: hold owned values, or share them with `Arc`",
            self.type_name(),
        );
        Err(Error::new_spanned(&parameter.lifetime, message))
    }

    fn validate_phase(&self) -> syn::Result<()> {
        let name = self.type_name();
        match (&self.args.phase, self.args.span_of("optional")) {
            (None, _) => {
                let help = "add `phase = Foundation`, `phase = Services` or `phase = Runtime`";
                Err(Error::new(Span::call_site(), format!("`{name}` has no phase\nhelp: {help}")))
            }
            (Some(phase), Some(optional)) if phase == "Foundation" => {
                let message = format!(
                    "`{name}` is in Foundation, which everything stands on, so it cannot be optional\n\
                     help: remove `optional`, or move `{name}` to Services"
                );
                Err(Error::new(optional, message))
            }
            _ => Ok(()),
        }
    }

    fn validate_lists(&self) -> syn::Result<()> {
        let Args { depends_on, wants, contributes, collects, .. } = &self.args;
        self.no_repeats("depends_on", depends_on.iter())?;
        self.no_repeats("wants", wants.iter())?;
        self.no_repeats("contributes", contributes.iter())?;
        self.no_repeats("collects", collects.iter())?;
        let name = self.type_name();
        let both = |first: &[Entry], second: &[Entry], keys: &str, help: &str| {
            let common = second.iter().find(|b| first.iter().any(|a| a.repeats(b)));
            common.map_or(Ok(()), |entry| {
                let message = format!("`{name}` lists `{}` in both {keys}", entry.text());
                Err(Error::new_spanned(&entry.ty, format!("{message}\nhelp: {help}")))
            })
        };
        let help =
            format!("keep it in `depends_on` if `{name}` cannot work without it, else in `wants`");
        both(depends_on, wants, "`depends_on` and `wants`", &help)?;
        let help =
            "a collector starts after its contributors; add its own values after `cx.collect()`";
        both(contributes, collects, "`contributes` and `collects`", help)
    }

    fn no_repeats<'a>(&self, key: &str, list: impl Iterator<Item = &'a Entry>) -> syn::Result<()> {
        let mut earlier: Vec<&Entry> = Vec::new();
        for entry in list {
            if earlier.iter().any(|other| other.repeats(entry)) {
                let (name, text) = (self.type_name(), entry.text());
                let message = format!("`{name}` lists `{text}` twice in `{key}`\nhelp: remove one");
                return Err(Error::new_spanned(&entry.ty, message));
            }
            earlier.push(entry);
        }
        Ok(())
    }

    fn validate_instances(&self) -> syn::Result<()> {
        let (name, instances) = (self.type_name(), &self.args.instances);
        if !self.is_generic() {
            let message = format!("`{name}` is not generic\nhelp: remove `instances`");
            return self
                .args
                .span_of("instances")
                .map_or(Ok(()), |at| Err(Error::new(at, message)));
        }
        if instances.is_empty() {
            let message = format!(
                "`{name}` is generic but names no instances, so it would never be in a plan\n\
                 help: add `instances = [{name}<A>, {name}<B>]`, with the types you need"
            );
            return Err(Error::new_spanned(&self.item.generics, message));
        }
        for key in self.of.instance_keys() {
            if let Some(span) = self.args.span_of(key) {
                let message = format!(
                    "each instance of `{name}` has its own `{key}`\n\
                     help: move it there, like `{name}<A> {{ {key} = \"a\" }}`"
                );
                return Err(Error::new(span, message));
            }
        }
        instances
            .iter()
            .try_for_each(|instance| self.bind_parameters(&instance.entry).map(drop))?;
        self.no_repeats("instances", instances.iter().map(|instance| &instance.entry))
    }

    /// Items that give each generic parameter its value in `instance`, so that the lists mean there
    /// what they mean on the type.
    pub(crate) fn bind_parameters(&self, instance: &Entry) -> syn::Result<TokenStream> {
        let parameters = &self.item.generics.params;
        let arguments = self.arguments(&instance.ty).filter(|all| all.len() == parameters.len());
        let Some(arguments) = arguments else {
            let message = format!(
                "`{}` is not an instance of `{name}`\nhelp: write `{name}<..>` with every argument",
                instance.text(),
                name = self.type_name(),
            );
            return Err(Error::new_spanned(&instance.ty, message));
        };
        let bind = |(parameter, argument): (&GenericParam, &GenericArgument)| {
            let (ident, item) = match parameter {
                GenericParam::Type(syn::TypeParam { ident, .. }) => (ident, quote!(type #ident)),
                GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                    (ident, quote!(const #ident: #ty))
                }
                GenericParam::Lifetime(_) => return None,
            };
            let differs = *ident != argument.to_token_stream().to_string();
            differs.then(|| quote!(#[allow(dead_code)] #item = #argument;))
        };
        let items: TokenStream = parameters.iter().zip(arguments).filter_map(bind).collect();
        if syn::parse2::<syn::File>(items.clone()).is_err() {
            let message = format!(
                "the arguments of `{}` do not fit its parameters\n\
                 help: give a type for each type parameter and a value for each constant",
                instance.text(),
            );
            return Err(Error::new_spanned(&instance.ty, message));
        }
        Ok(items)
    }

    fn arguments<'a>(&self, ty: &'a Type) -> Option<Vec<&'a GenericArgument>> {
        match ty {
            Type::Group(group) => self.arguments(&group.elem),
            Type::Path(ty) => {
                let last = ty.path.segments.last().filter(|last| last.ident == self.item.ident)?;
                let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
                Some(list.args.iter().collect())
            }
            _ => None,
        }
    }
}
