//! A mark on a free function, which makes a subsystem that has that one mark.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse_quote;

use super::{Function, find_word, is_stopping};
use crate::args::Macro;
use crate::constructor::Constructor;
use crate::declaration::Declaration;
use crate::impl_block::Method;
use crate::marks::{self, Marks};
use crate::{key, parameter};

/// How the arguments of a mark are told from the keys of its subsystem.
struct Mark {
    name: &'static str,
    /// Whether its first argument says when it runs.
    is_scheduled: bool,
    keys: &'static [&'static str],
    may_take_stopping: bool,
}

const MARKS: &[Mark] = &[
    Mark { name: "task", is_scheduled: false, keys: &["restart"], may_take_stopping: true },
    Mark { name: "every", is_scheduled: true, keys: &[], may_take_stopping: true },
    Mark { name: "cron", is_scheduled: true, keys: &["zone"], may_take_stopping: true },
    Mark { name: "check", is_scheduled: true, keys: &["timeout"], may_take_stopping: false },
    Mark { name: "contribute", is_scheduled: false, keys: &[], may_take_stopping: false },
];

impl Mark {
    /// Its own arguments, and those of the subsystem.
    fn split(&self, args: TokenStream) -> (Vec<TokenStream>, TokenStream) {
        let mut all = key::split_at_commas(args).into_iter();
        let schedule = self.is_scheduled.then(|| all.next()).flatten();
        let (own, others): (Vec<_>, Vec<_>) = all.partition(|argument| {
            matches!(argument.clone().into_iter().next(), Some(TokenTree::Ident(key))
                if self.keys.iter().any(|own| key == own))
        });
        (schedule.into_iter().chain(own).collect(), quote!(#(#others),*))
    }
}

pub(crate) fn expand_mark(name: &str, args: TokenStream, item: TokenStream) -> TokenStream {
    let mark = MARKS.iter().find(|mark| mark.name == name);
    let function = Function::parse(&item).filter(|function| !function.is_associated());
    let (Some(mark), Some(function)) = (mark, function) else { return marks::stray(name, item) };

    let (own, keys) = mark.split(args);
    let mut declaration = function.declare(Macro::Mark(mark.name, mark.keys), keys);
    declaration.check(Declaration::validate);
    if !mark.may_take_stopping {
        declaration.check(|_| function.refuse_stopping());
    }
    let mut constructor = None;
    declaration.check(|declaration| {
        constructor = Some(match name {
            "contribute" => contribute(declaration, &function)?,
            _ => run(declaration, &function, &own)?,
        });
        Ok(())
    });
    let constructor = || constructor.expect("only a faulty declaration has none");
    function.emit(&declaration, &quote!(()), constructor, quote!())
}

/// The function is the constructor, so unlike a method it may be `async`.
fn contribute(declaration: &Declaration, function: &Function) -> syn::Result<Constructor> {
    let signature = &function.signature;
    let (span, call) = (signature.ident.span(), function.call(declaration, &quote!(__cx)));
    let wait = signature.asyncness.map(|_| quote_spanned!(span=> .await));
    let ty = marks::contributed_type(signature)?;
    let (give, group) = marks::contribution(ty, &quote!(#call #wait));
    let future = quote_spanned!(span=> async move { #give; __k::Ok(()) });
    Ok(Constructor {
        parameters: function.parameters(),
        value: Some(quote!(())),
        body: quote_spanned!(span=> __k::build(#future, |__ended| __ended)),
        groups: Some(quote!(&[#group])),
        ..Constructor::default()
    })
}

/// Treats the function as a marked method whose `self` is the source of its parameters.
fn run(
    declaration: &Declaration,
    function: &Function,
    arguments: &[TokenStream],
) -> syn::Result<Constructor> {
    let name = format_ident!("{}", declaration.of.name());
    let bindings = bind_mentioned(declaration, function, &quote!(#(#arguments)*));
    let mut callee = function.signature.ident.clone();
    if !bindings.is_empty() {
        // A parameter may have the function's name, and this span sees no local of the user's.
        callee.set_span(Span::mixed_site().located_at(callee.span()));
    }
    let marks = Marks::of(&[Method {
        cfg: quote!(),
        marks: vec![parse_quote!(#[#name(#(#arguments),*)])],
        is_new: false,
        signature: Some(function.signature.clone()),
        is_function: true,
        call: Some(function.call_as(&callee, declaration, &quote!(&__this))),
    }]);
    marks.verdict()?;
    let attach = marks.attach();
    Ok(Constructor {
        parameters: function.parameters(),
        value: Some(quote!(())),
        body: quote!(__k::marked(__cx, |__this, __cx| { #bindings #attach })),
        ..Constructor::default()
    })
}

/// Binds the parameters that the mark's arguments mention.
fn bind_mentioned(
    declaration: &Declaration,
    function: &Function,
    arguments: &TokenStream,
) -> TokenStream {
    let is_mentioned = |name: &Ident| find_word(arguments.clone(), &|word| word == name).is_some();
    let mentioned = parameter::typed(&function.signature).filter(|input| {
        !is_stopping(input) && find_word(input.pat.to_token_stream(), &is_mentioned).is_some()
    });
    let bindings = mentioned.map(|input| {
        let entry = parameter::entry(&input.attrs, &input.ty);
        let (cfg, pattern) = (&entry.cfg, &input.pat);
        let value = parameter::inject(declaration, &entry, &quote!(__cx));
        quote!(#cfg #[allow(unused)] let #pattern = #value;)
    });
    bindings.collect()
}
