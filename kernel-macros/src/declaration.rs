//! An attribute with the type that it declares, and the mistakes that show in their tokens alone.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, GenericArgument, GenericParam, Generics, Ident};

use crate::args::{Args, Macro};
use crate::list::Entry;
use crate::{keys, tokens};

pub(crate) struct Declaration {
    pub of: Macro,
    /// Whether it is a subsystem in the constructor form.
    pub constructed: bool,
    pub is_function: bool,
    /// For a function that provides a value, the type that dependents take.
    pub provides: Option<syn::Type>,
    pub args: Args,
    pub ident: Ident,
    pub generics: Generics,
    /// The type, with its parameters, in a form that also starts an expression.
    pub ty: TokenStream,
    errors: Vec<Error>,
}

/// Parses the item of an attribute that goes on a struct. If it is none, gives the expansion.
pub(crate) fn parse_struct(of: Macro, tokens: TokenStream) -> Result<DeriveInput, TokenStream> {
    syn::parse2(tokens.clone()).map_err(|_| {
        // rustc reports a malformed struct itself.
        let error = syn::parse2::<syn::Item>(tokens.clone()).ok().map(|item| {
            let span = match item {
                syn::Item::Fn(function) => function.sig.fn_token.span,
                _ => Span::call_site(),
            };
            not_a_struct(of, span).into_compile_error()
        });
        quote!(#error #tokens)
    })
}

/// Puts `glue` in a block of its own, where it sees `kernel::__private` as `__k`.
pub(crate) fn scoped(krate: &TokenStream, glue: &TokenStream) -> TokenStream {
    quote!(#[allow(long_running_const_eval)] const _: () = { use #krate::__private as __k; #glue };)
}

fn not_a_struct(of: Macro, span: Span) -> Error {
    let message = match of {
        Macro::Subsystem => {
            "`#[subsystem]` goes on a function, a struct, or the `impl` that has its `new`\n\
             help: return the value from a `#[subsystem] fn`"
                .to_owned()
        }
        _ => format!(
            "`#[{}]` goes on a struct\nhelp: wrap the value in a struct, and put the attribute on that",
            of.name()
        ),
    };
    Error::new(span, message)
}

impl Declaration {
    pub(crate) fn new(
        of: Macro,
        constructed: bool,
        args: TokenStream,
        (ident, generics, ty): (Ident, Generics, TokenStream),
    ) -> Self {
        let (args, errors) = Args::parse(of, tokens::replace_self(args, &ty));
        Self {
            of,
            constructed,
            is_function: false,
            provides: None,
            args,
            ident,
            generics,
            ty,
            errors,
        }
    }

    pub(crate) fn of_struct(
        of: Macro,
        constructed: bool,
        args: TokenStream,
        item: &DeriveInput,
    ) -> Self {
        let (_, arguments, _) = item.generics.split_for_impl();
        let (ident, turbofish) = (&item.ident, arguments.as_turbofish());
        let ty = quote!(#ident #turbofish);
        let mut declaration =
            Self::new(of, constructed, args, (ident.clone(), item.generics.clone(), ty));
        declaration.check(|_| match &item.data {
            Data::Struct(_) => Ok(()),
            Data::Enum(_) if of == Macro::Key => Ok(()),
            Data::Enum(data) => Err(not_a_struct(of, data.enum_token.span)),
            Data::Union(data) => Err(not_a_struct(of, data.union_token.span)),
        });
        declaration.check(Self::validate);
        declaration
    }

    /// Applies `rule` unless a mistake is known: what else looks wrong may only follow from that.
    pub(crate) fn check(&mut self, rule: impl FnOnce(&Self) -> syn::Result<()>) {
        if !self.is_faulty() {
            self.errors.extend(rule(self).err());
        }
    }

    /// Whether a mistake was reported, so that `args` may be incomplete.
    pub(crate) fn is_faulty(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Any errors, the user's item, and the impls in `glue`.
    pub(crate) fn emit(&self, item: &impl ToTokens, glue: &TokenStream) -> TokenStream {
        let errors = self.errors.iter().map(Error::to_compile_error);
        let glue = scoped(&self.args.krate(), glue);
        quote!(#(#errors)* #item #glue)
    }

    /// The type's name, without `r#`.
    pub(crate) fn type_name(&self) -> String {
        self.ident.unraw().to_string()
    }

    pub(crate) fn is_generic(&self) -> bool {
        !self.generics.params.is_empty()
    }

    pub(crate) fn validate(&self) -> syn::Result<()> {
        self.validate_lifetimes()?;
        keys::validate_key(self)?;
        self.validate_instances()?;
        if self.of.is_subsystem() {
            keys::validate_per(self)?;
            self.validate_form()?;
            self.validate_phase()?;
            self.validate_lists()?;
        }
        Ok(())
    }

    /// Refuses the keys that belong to the other form.
    fn validate_form(&self) -> syn::Result<()> {
        let name = self.type_name();
        if let Some(span) = self.args.span_of("stop").filter(|_| self.provides.is_none()) {
            let message = format!(
                "`stop` is for the value that a function provides, and `{name}` provides none\n\
                 help: on a struct, mark a method `#[stop]`; the long form has `Lifecycle::stop`"
            );
            return Err(Error::new(span, message));
        }
        if self.constructed {
            let cancels = self.args.span_of("cancel_dependents");
            if let Some(span) = cancels.filter(|_| self.args.restart.is_none()) {
                let message = format!(
                    "`cancel_dependents` acts when `{name}` restarts, and it is not `restart`\n\
                     help: add `restart`, or remove `cancel_dependents`"
                );
                return Err(Error::new(span, message));
            }
            if let Some(span) = self.args.span_of("collects").filter(|_| self.args.is_rebuilt()) {
                let message = format!(
                    "`{name}` may be built again, and `cx.collect()` gives a group only once\n\
                     help: remove `collects`, and take a `kernel::Collected<T>`"
                );
                return Err(Error::new(span, message));
            }
            let message = format!(
                "`{name}` has a constructor, so it has no `initialize` for `init_timeout` to limit\n\
                 help: write `start_timeout`, under which the constructor runs"
            );
            let span = self.args.span_of("init_timeout");
            return span.map_or(Ok(()), |span| Err(Error::new(span, message)));
        }
        for key in ["retry", "restart", "cancel_dependents", "implements"] {
            if let Some(span) = self.args.span_of(key) {
                let message = format!(
                    "`{key}` needs the constructor form, and `{name}` is in the long form\n\
                     help: move `#[subsystem]` to an `impl {name}` with `fn new`, or mark its \
                     dependencies `#[inject]`"
                );
                return Err(Error::new(span, message));
            }
        }
        Ok(())
    }

    fn validate_lifetimes(&self) -> syn::Result<()> {
        let Some(parameter) = self.generics.lifetimes().next() else { return Ok(()) };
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
            (None, _) if !self.constructed => {
                let help = "add `phase = Foundation`, `phase = Services` or `phase = Runtime`\n\
                            note: for the constructor form, mark a field `#[inject]`, or move the \
                            attribute to the `impl` that has `new`";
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
        self.no_repeats("implements", self.args.implements.iter())?;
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
            return Err(Error::new_spanned(&self.generics, message));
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
        let parameters = &self.generics.params;
        let fits = |(ident, all): &(&Ident, Vec<_>)| {
            **ident == self.ident && all.len() == parameters.len()
        };
        let Some((_, arguments)) = tokens::last_segment(&instance.ty).filter(fits) else {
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
}
