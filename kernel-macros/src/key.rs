//! Parses the value of one key, for attributes and marks alike.

use std::time::Duration;

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::ParseStream;
use syn::{Error, Expr, Ident, LitStr, Path, Result, Token};

pub(crate) fn split_at_commas(tokens: TokenStream) -> Vec<TokenStream> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    tokens
        .split(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ','))
        .filter(|one| !one.is_empty())
        .map(|one| one.iter().cloned().collect())
        .collect()
}

/// Parses `= value`. Any mistake is answered with an example, which says more than syn's list of
/// the tokens it expected.
pub(crate) fn value<T>(
    key: &Ident,
    input: ParseStream,
    example: &str,
    parse: impl FnOnce(ParseStream) -> Result<T>,
) -> Result<T> {
    let help = format!("help: write it like `{key} = {example}`");
    if input.parse::<Token![=]>().is_err() || input.is_empty() {
        return Err(Error::new(key.span(), format!("`{key}` needs `=` and a value\n{help}")));
    }
    let span = input.span();
    parse(input).map_err(|_| Error::new(span, format!("not a valid `{key}`\n{help}")))
}

pub(crate) fn flag(key: &Ident, input: ParseStream) -> Result<bool> {
    if input.peek(Token![=]) {
        let message = format!("`{key}` takes no value\nhelp: write `{key}` alone, or leave it out");
        return Err(Error::new(key.span(), message));
    }
    Ok(true)
}

/// The value of `retry` or `restart`.
pub(crate) enum Backoff {
    /// The key stands alone.
    Forever,
    Given(Box<Expr>),
}

/// An `Option<Restart>`.
impl ToTokens for Backoff {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Backoff::Forever => quote!(__k::Some(__k::Restart::forever())),
            Backoff::Given(restart) => {
                quote!({ let __restart: __k::Restart = #restart; __k::Some(__restart) })
            }
        });
    }
}

pub(crate) fn backoff(key: &Ident, input: ParseStream) -> Result<Backoff> {
    if !input.peek(Token![=]) {
        return Ok(Backoff::Forever);
    }
    value(key, input, "kernel::Restart::new()", |input| input.parse()).map(Backoff::Given)
}

pub(crate) fn text(key: &Ident, input: ParseStream) -> Result<LitStr> {
    let literal: LitStr = value(key, input, "\"db\"", |input| input.parse())?;
    if literal.value().trim().is_empty() {
        let message = format!("`{key}` is empty\nhelp: fill it in, or leave the key out");
        return Err(Error::new(literal.span(), message));
    }
    Ok(literal)
}

/// Also accepts the quoted form that serde's `crate` key has taught people.
pub(crate) fn crate_path(input: ParseStream) -> Result<Path> {
    let path = match input.peek(LitStr) {
        true => input.parse::<LitStr>()?.parse_with(Path::parse_mod_style)?,
        false => Path::parse_mod_style(input)?,
    };
    match path.segments.iter().find(|segment| segment.ident == "Self") {
        Some(segment) => Err(Error::new_spanned(segment, "`Self` is a type, not a module")),
        None => Ok(path),
    }
}

pub(crate) fn duration(key: &Ident, input: ParseStream) -> Result<Duration> {
    let literal: LitStr = value(key, input, "\"5s\"", |input| input.parse())?;
    parse_duration(&format!("`{key}`"), &literal)
}

/// `subject` is what an error calls it.
pub(crate) fn parse_duration(subject: &str, literal: &LitStr) -> Result<Duration> {
    let problem = match humantime::parse_duration(&literal.value()) {
        Ok(Duration::ZERO) => "is zero, which no hook could meet",
        Ok(duration) => return Ok(duration),
        Err(humantime::DurationError::NumberOverflow) => "is too long",
        Err(_) => "is not a duration",
    };
    let help = "help: write a number and a unit, like \"500ms\", \"5s\" or \"1m 30s\"";
    Err(Error::new(literal.span(), format!("{subject} {problem}\n{help}")))
}

pub(crate) fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    kernel_core::nearest(written, known.iter().copied())
}

pub(crate) fn suggest(written: &str, known: &[&str]) -> String {
    match nearest(written, known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use {}", one_of(known)),
    }
}

pub(crate) fn one_of(known: &[&str]) -> String {
    match known {
        [others @ .., last] if !others.is_empty() => {
            format!("`{}` or `{last}`", others.join("`, `"))
        }
        _ => format!("`{}`", known.concat()),
    }
}
