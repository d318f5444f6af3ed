//! Parses and expands the marks on a subsystem's methods, and `#[hooks]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Error, Expr, FnArg, GenericArgument, GenericParam, Ident, Lit, Meta, ReceiverKind,
    Result, ReturnType, Signature, Type, parse_quote,
};

use crate::args::{Args, Macro};
use crate::impl_block::{ImplBlock, Method};
use crate::key::{self, Backoff};
use crate::{declaration, function, parameter, tokens};

/// What the marks of one `impl` expand to. A mark with a mistake is left out.
#[derive(Default)]
pub(crate) struct Marks {
    statements: Vec<TokenStream>,
    /// Each with its `cfg`s.
    stops: Vec<(TokenStream, TokenStream)>,
    groups: Vec<TokenStream>,
    errors: Vec<Error>,
}

/// One mark and its method.
struct Marked<'a> {
    mark: &'a Attribute,
    name: String,
    signature: &'a Signature,
    /// See [`Method::call`].
    free_call: Option<&'a TokenStream>,
}

/// How a method takes `self`.
#[derive(PartialEq)]
enum Receiver {
    Borrowed,
    Arc,
    Owned,
}

pub(crate) fn expand_hooks(args: TokenStream, item: TokenStream) -> TokenStream {
    let block = ImplBlock::parse(item.clone());
    let Some(block) = block.as_ref().filter(|block| block.for_token.is_none()) else {
        let message = "`#[kernel::hooks]` goes on an inherent `impl`\n\
                       help: put the marked methods in `impl Foo`, beside the `#[subsystem]` struct";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        let item = block.map_or(item, |block| block.tokens);
        return quote!(#error #item);
    };
    let ((args, errors), marks) = (Args::parse(Macro::Hooks, args), Marks::parse(block));
    let (ty, mut generics) = (&block.self_ty, block.generics.clone());
    if !generics.params.is_empty() {
        let bound = parse_quote!(Self: __k::Send + __k::Sync + 'static);
        generics.make_where_clause().predicates.push(bound);
    }
    let (parameters, _, clause) = generics.split_for_impl();
    let attach = marks.attach().unwrap_or_else(|| quote!(__k::Ok(())));
    let stop = marks.stop().unwrap_or_else(|| quote!(__k::StopFn::None));
    let groups = marks.groups().unwrap_or_else(|| quote!(&[]));
    let glue = quote! {
        impl #parameters #ty #clause {
            #[doc(hidden)]
            #[allow(unreachable_pub)]
            pub const __HOOKS: __k::Marks<Self> = {
                let () = <#ty as __k::TakesHooks>::CHECK;
                __k::Marks { attach: |__this, __cx| #attach, stop: #stop, groups: #groups }
            };
        }
    };
    let errors = errors.iter().map(Error::to_compile_error).chain([marks.errors()]);
    let (item, glue) = (&block.tokens, declaration::scoped(&args.krate(), &glue));
    quote!(#(#errors)* #item #glue)
}

/// Expands a mark that no `#[subsystem]` or `#[hooks]` has consumed.
pub(crate) fn stray(name: &str, item: TokenStream) -> TokenStream {
    let message = format!(
        "nothing would run this `#[{name}]`\n\
         help: put `#[kernel::hooks]` on this `impl`, or move the method to the `#[subsystem] impl`"
    );
    let error = Error::new(Span::call_site(), message).into_compile_error();
    quote!(#error #item)
}

impl Marks {
    pub(crate) fn parse(block: &ImplBlock) -> Self {
        Self::of(&block.methods)
    }

    pub(crate) fn of(methods: &[Method]) -> Self {
        let mut marks = Self::default();
        for method in methods {
            for mark in &method.marks {
                let outcome = marks.read(method, mark);
                marks.errors.extend(outcome.err());
            }
        }
        marks
    }

    pub(crate) fn errors(&self) -> TokenStream {
        self.errors.iter().map(Error::to_compile_error).collect()
    }

    /// The first mistake, if there is one.
    pub(crate) fn verdict(&self) -> Result<()> {
        self.errors.first().cloned().map_or(Ok(()), Err)
    }

    /// The body of `Constructed::attach`.
    pub(crate) fn attach(&self) -> Option<TokenStream> {
        let statements = &self.statements;
        (!statements.is_empty()).then(|| quote!({ #(#statements)* __k::Ok(()) }))
    }

    /// `Constructed::STOP`.
    pub(crate) fn stop(&self) -> Option<TokenStream> {
        let (cfgs, stops): (Vec<_>, Vec<_>) = self.stops.iter().cloned().unzip();
        (!stops.is_empty()).then(|| quote!(__k::only_stop([#(#cfgs #stops),*])))
    }

    /// `Descriptor::contributed_by_marks`.
    pub(crate) fn groups(&self) -> Option<TokenStream> {
        let groups = &self.groups;
        (!groups.is_empty()).then(|| quote!(&[#(#groups),*]))
    }

    fn read(&mut self, method: &Method, mark: &Attribute) -> Result<()> {
        let name = mark.path().segments.last().map(tokens::text).unwrap_or_default();
        if !method.is_function {
            let message = format!("`#[{name}]` goes on a method\nhelp: remove it from this item");
            return Err(Error::new_spanned(mark, message));
        }
        let Some(signature) = &method.signature else { return Ok(()) };
        let (marked, cfg) =
            (Marked { mark, name, signature, free_call: method.call.as_ref() }, &method.cfg);
        let statement = match marked.name.as_str() {
            "task" => marked.task()?,
            "every" => marked.every()?,
            "cron" => marked.cron()?,
            "check" => marked.check()?,
            "contribute" => {
                let (statement, group) = marked.contribute()?;
                self.groups.push(quote!(#cfg #group));
                statement
            }
            _ => return self.add_stop(&marked, cfg),
        };
        self.statements.push(quote!(#cfg #statement;));
        Ok(())
    }

    fn add_stop(&mut self, marked: &Marked, cfg: &TokenStream) -> Result<()> {
        if self.stops.iter().any(|(other, _)| other.is_empty() || cfg.is_empty()) {
            let message =
                "a subsystem has one `#[stop]`\nhelp: call this method from the other one";
            return Err(Error::new_spanned(marked.mark, message));
        }
        self.stops.push((cfg.clone(), marked.stop()?));
        Ok(())
    }
}

impl Marked<'_> {
    fn task(&self) -> Result<TokenStream> {
        let mut restart = None;
        self.keys(&self.arguments()?, "restart", |key, input| {
            key::backoff(key, input).map(|backoff| restart = Some(backoff))
        })?;
        if self.signature.asyncness.is_none() {
            let message = "a `#[task]` that is not `async` would block a worker thread\n\
                           help: write `async fn`; for blocking work, take a `kernel::Spawner` and \
                           call its `spawn_blocking`";
            return Err(Error::new(self.signature.fn_token.span, message));
        }
        let restart = restart.as_ref().map_or_else(|| quote!(__k::None), Backoff::to_token_stream);
        let (restart, run) = (over_self(restart), self.future(true)?);
        let is_graceful = match self.free_call {
            Some(_) => parameter::typed(self.signature).any(function::is_stopping),
            None => self.signature.inputs.len() > 1,
        };
        Ok(match is_graceful {
            false => self.attach("task", quote!(#restart, |__this| #run)),
            true => self.attach("graceful_task", quote!(#restart, |__this, __stopping| #run)),
        })
    }

    fn every(&self) -> Result<TokenStream> {
        let arguments = self.arguments()?;
        let (period, run) = (self.period(&arguments)?, self.future(true)?);
        self.no_arguments(&arguments[1..], "#[every(\"60s\")]")?;
        let call = self.attach("every", quote!(#period, |__this, __stopping| #run));
        Ok(quote!(#call?))
    }

    fn cron(&self) -> Result<TokenStream> {
        let schedule = over_self(crate::cron::schedule(self.mark, &self.arguments()?)?);
        let run = self.future(true)?;
        let call = self.attach("cron", quote!(#schedule, |__this, __stopping| #run));
        Ok(quote!(#call?))
    }

    fn check(&self) -> Result<TokenStream> {
        let arguments = self.arguments()?;
        let (period, mut timeout) = (self.period(&arguments)?, quote!(__k::None));
        self.keys(&arguments[1..], "timeout", |key, input| {
            let value = key::value(key, input, "\"1s\"", |input| input.parse())?;
            duration("`timeout`", &value).map(|value| timeout = quote!(__k::Some(#value)))
        })?;
        let run = self.future(false)?;
        let call = self.attach("check", quote!(#period, #timeout, |__this| #run));
        Ok(quote!(#call?))
    }

    /// The statement that contributes, and the group.
    fn contribute(&self) -> Result<(TokenStream, TokenStream)> {
        self.no_arguments(&self.arguments()?, "#[contribute]")?;
        if let Some(token) = &self.signature.asyncness {
            let message = "a `#[contribute]` method cannot be `async`\n\
                           help: await in `new`, and keep the result in a field";
            return Err(Error::new(token.span, message));
        }
        let ty = contributed_type(self.signature)?;
        let this = match self.receiver(false)? {
            Receiver::Arc => quote!(__k::Arc::clone(__this)),
            _ => quote!(__this),
        };
        Ok(contribution(ty, &self.call(this, false)?))
    }

    fn stop(&self) -> Result<TokenStream> {
        self.no_arguments(&self.arguments()?, "#[stop]")?;
        let variant = match self.receiver(true)? {
            Receiver::Owned => quote!(Owned),
            Receiver::Borrowed | Receiver::Arc => quote!(Shared),
        };
        let run = self.future(false)?;
        let run = quote_spanned!(self.signature.ident.span()=> __k::stopping(#run));
        Ok(quote!(__k::StopFn::#variant(|__this| #run)))
    }

    /// A call of `Attach`, placed at the method so that the task tree shows its line.
    fn attach(&self, function: &str, arguments: TokenStream) -> TokenStream {
        let span = self.signature.ident.span();
        let (function, name) =
            (Ident::new(function, span), self.signature.ident.unraw().to_string());
        let receiver = quote!(__k::Attach(__this, __cx));
        quote_spanned!(span=> #receiver.#function(#name, #arguments))
    }

    /// A future that calls the method on `__this` and gives a `kernel::Result<()>`.
    fn future(&self, may_take_stopping: bool) -> Result<TokenStream> {
        let Signature { ident, asyncness, output, .. } = self.signature;
        let call = match self.free_call {
            Some(call) => call.clone(),
            None => match self.receiver(self.name == "stop")? {
                Receiver::Borrowed => self.call(quote!(&__this), may_take_stopping)?,
                Receiver::Arc | Receiver::Owned => self.call(quote!(__this), may_take_stopping)?,
            },
        };
        let wait = asyncness.map(|_| quote_spanned!(ident.span()=> .await));
        let finished = match output {
            ReturnType::Type(_, ty) => tokens::path_at(ty, "Finished", "finished"),
            ReturnType::Default => quote!(__k::Finished::finished),
        };
        // As a value, so that a wrong return type is reported there and not at the call.
        Ok(quote_spanned!(ident.span()=> async move { __k::apply(#call #wait, #finished) }))
    }

    fn call(&self, this: TokenStream, may_take_stopping: bool) -> Result<TokenStream> {
        let (name, Signature { ident, inputs, generics, .. }) = (&self.name, self.signature);
        if let Some(generic) =
            generics.params.iter().find(|p| !matches!(p, GenericParam::Lifetime(_)))
        {
            let message = format!("a `#[{name}]` method cannot be generic\nhelp: name the type");
            return Err(Error::new_spanned(generic, message));
        }
        if let Some(extra) = inputs.iter().nth(1 + usize::from(may_take_stopping)) {
            let others = if may_take_stopping { " and a `kernel::Stopping`" } else { "" };
            let message = format!(
                "a `#[{name}]` method takes only `self`{others}\n\
                 help: take a dependency in `new`, and keep it in a field"
            );
            return Err(Error::new_spanned(extra, message));
        }
        let stopping = match inputs.iter().nth(1) {
            Some(FnArg::Typed(syn::PatType { ty, .. })) => {
                Some(quote!(<#ty as __k::TakesStopping>::from(__stopping)))
            }
            _ => None,
        };
        Ok(quote_spanned!(ident.span()=> Self::#ident(#this, #stopping)))
    }

    fn receiver(&self, may_own: bool) -> Result<Receiver> {
        let name = &self.name;
        let Some(receiver) = self.signature.receiver() else {
            let message = format!("a `#[{name}]` is a method\nhelp: add `&self` as its parameter");
            return Err(Error::new(self.signature.ident.span(), message));
        };
        let (kind, mutable) = match &receiver.kind {
            ReceiverKind::Reference(_, _, mutable) => (Receiver::Borrowed, mutable.is_some()),
            ReceiverKind::Typed(_, ty) => match tokens::bare(ty) {
                Type::Reference(ty) => (Receiver::Borrowed, ty.mutability.is_some()),
                Type::Path(ty) if ty.path.is_ident("Self") => (Receiver::Owned, false),
                _ => (Receiver::Arc, false),
            },
            _ => (Receiver::Owned, false),
        };
        if !mutable && (may_own || kind != Receiver::Owned) {
            return Ok(kind);
        }
        let help = match may_own {
            true => "take `mut self`, which a `#[stop]` gets back, or `&self`",
            false => "take `&self` or `self: Arc<Self>`, and keep what changes behind a lock",
        };
        let taken = if mutable { "&mut self" } else { "self" };
        let message =
            format!("a subsystem is shared, so a `#[{name}]` cannot take `{taken}`\nhelp: {help}");
        Err(Error::new_spanned(receiver, message))
    }

    fn arguments(&self) -> Result<Vec<TokenStream>> {
        match &self.mark.meta {
            Meta::Path(_) => Ok(Vec::new()),
            Meta::List(list) => Ok(key::split_at_commas(list.tokens.clone())),
            Meta::NameValue(_) => {
                let name = &self.name;
                let message = format!("`#[{name}]` takes no `=`\nhelp: write `#[{name}(..)]`");
                Err(Error::new_spanned(self.mark, message))
            }
        }
    }

    fn no_arguments(&self, arguments: &[TokenStream], example: &str) -> Result<()> {
        let message = format!("`#[{}]` has no such argument\nhelp: write `{example}`", self.name);
        arguments.first().map_or(Ok(()), |extra| Err(Error::new_spanned(extra, message)))
    }

    /// Reads the one key that a mark has.
    fn keys(
        &self,
        arguments: &[TokenStream],
        known: &str,
        mut read: impl FnMut(&Ident, ParseStream) -> Result<()>,
    ) -> Result<()> {
        for (index, argument) in arguments.iter().enumerate() {
            let one = |input: ParseStream| match input.parse::<Ident>() {
                Ok(key) if key == known && index == 0 => read(&key, input),
                _ => {
                    let name = &self.name;
                    let message =
                        format!("`#[{name}]` has no such argument\nhelp: its one key is `{known}`");
                    Err(Error::new_spanned(argument, message))
                }
            };
            one.parse2(argument.clone())?;
        }
        Ok(())
    }

    fn period(&self, arguments: &[TokenStream]) -> Result<TokenStream> {
        let name = &self.name;
        let missing = |at: &dyn ToTokens| {
            let holder = if self.free_call.is_some() { "config" } else { "self" };
            let message = format!(
                "`#[{name}]` needs a period\n\
                 help: write it like `#[{name}(\"30s\")]`, or `#[{name}({holder}.period)]`"
            );
            Error::new_spanned(at, message)
        };
        let first = arguments.first().ok_or_else(|| missing(self.mark))?;
        match syn::parse2(first.clone()) {
            Ok(Expr::Assign(_)) | Err(_) => Err(missing(first)),
            Ok(period) => duration(&format!("the period of `#[{name}]`"), &period),
        }
    }
}

/// A literal such as `"5s"`, or an expression over `self`.
fn duration(subject: &str, value: &Expr) -> Result<TokenStream> {
    let literal = match value {
        Expr::Group(group) => return duration(subject, &group.expr),
        Expr::Lit(literal) => &literal.lit,
        _ => return Ok(over_self(value.to_token_stream())),
    };
    let text = match literal {
        Lit::Str(text) => text.clone(),
        other => syn::LitStr::new("", other.span()),
    };
    let duration = key::parse_duration(subject, &text)?;
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    Ok(quote!(__k::Duration::new(#seconds, #nanos)))
}

/// Makes `self` the new value, except where it starts a path.
fn over_self(expression: TokenStream) -> TokenStream {
    tokens::replace(expression, &|word, after: &[TokenTree]| {
        (word == "self" && !tokens::is_punct(after.first(), ':')).then(|| quote!(__this))
    })
}

pub(crate) fn contributed_type(signature: &Signature) -> Result<&Type> {
    let unnamed = "a `#[contribute]` function returns a value, whose type names the group\n\
                   help: write that type as the return type, like `-> axum::Router`";
    match &signature.output {
        ReturnType::Type(_, ty) if !tokens::has_impl_trait(ty) => Ok(ty),
        ReturnType::Type(_, ty) => Err(Error::new_spanned(ty, unnamed)),
        ReturnType::Default => Err(Error::new(signature.ident.span(), unnamed)),
    }
}

/// The statement that contributes `call`, whose type is `ty`, and the group.
pub(crate) fn contribution(ty: &Type, call: &TokenStream) -> (TokenStream, TokenStream) {
    let name = match tokens::last_segment(ty) {
        Some((name, arguments)) if name == "Result" => match arguments.first() {
            Some(GenericArgument::Type(value)) => tokens::text(value),
            _ => tokens::text(ty),
        },
        _ => tokens::text(ty),
    };
    let import = quote!(
        #[allow(unused_imports)]
        use __k::PlainContribution as _;
    );
    (
        quote!({ #import <__k::Contribution<#ty>>::give(__cx, #call)? }),
        quote!(__k::Group { name: #name, ..{ #import <__k::Contribution<#ty>>::GROUP } }),
    )
}
