//! Parses the arguments of the three attributes.

use std::time::Duration;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Path, Result, Token};

use crate::list::{self, Entry, Instance};

const PHASES: &[&str] = &["Foundation", "Services", "Runtime"];

/// Which attribute is being expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Macro {
    Subsystem,
    Config,
    Input,
}

impl Macro {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Macro::Subsystem => "subsystem",
            Macro::Config => "config",
            Macro::Input => "input",
        }
    }

    fn keys(self) -> &'static [&'static str] {
        match self {
            Macro::Subsystem => &[
                "phase",
                "depends_on",
                "wants",
                "optional",
                "on_demand",
                "name",
                "contributes",
                "collects",
                "instances",
                "init_timeout",
                "start_timeout",
                "stop_timeout",
                "crate",
            ],
            Macro::Config => &["section", "validate", "on_demand", "name", "instances", "crate"],
            Macro::Input => &["name", "instances", "crate"],
        }
    }

    /// The keys that one instance may set for itself.
    pub(crate) fn instance_keys(self) -> &'static [&'static str] {
        match self {
            Macro::Config => &["name", "section"],
            Macro::Subsystem | Macro::Input => &["name"],
        }
    }
}

/// The arguments that could be parsed.
#[derive(Default)]
pub(crate) struct Args {
    pub phase: Option<Ident>,
    pub depends_on: Vec<Entry>,
    pub wants: Vec<Entry>,
    pub contributes: Vec<Entry>,
    pub collects: Vec<Entry>,
    pub instances: Vec<Instance>,
    pub optional: bool,
    pub on_demand: bool,
    pub name: Option<LitStr>,
    pub section: Option<LitStr>,
    pub validate: Option<Expr>,
    pub timeouts: Vec<(Ident, Duration)>,
    pub krate: Option<Path>,
    keys: Vec<Ident>,
}

impl Args {
    /// Parses each argument by itself, so that a mistake in one does not lose `crate`.
    pub(crate) fn parse(of: Macro, tokens: TokenStream) -> (Self, Vec<Error>) {
        Self::parse_keys(of, of.keys(), tokens)
    }

    pub(crate) fn parse_keys(of: Macro, keys: &[&str], tokens: TokenStream) -> (Self, Vec<Error>) {
        let mut args = Self::default();
        let errors = split_at_commas(tokens)
            .into_iter()
            .filter_map(|one| (|input: ParseStream| args.read(of, keys, input)).parse2(one).err())
            .collect();
        (args, errors)
    }

    /// Where `key` was written.
    pub(crate) fn span_of(&self, key: &str) -> Option<Span> {
        self.keys.iter().find(|written| *written == key).map(Ident::span)
    }

    /// The path of the `kernel` crate.
    pub(crate) fn krate(&self) -> TokenStream {
        self.krate.as_ref().map_or_else(|| quote!(::kernel), Path::to_token_stream)
    }

    fn read(&mut self, of: Macro, keys: &[&str], input: ParseStream) -> Result<()> {
        let key = Ident::parse_any(input).map_err(|error| {
            Error::new(error.span(), format!("expected a key\nhelp: use {}", one_of(keys)))
        })?;
        let text = key.to_string();
        if !keys.contains(&text.as_str()) {
            let help = match nearest(&text, PHASES) {
                Some(phase) if phase == text && keys.contains(&"phase") => {
                    format!("write `phase = {phase}`")
                }
                _ => suggest(&text, keys),
            };
            let message = format!("unknown key `{text}` in `#[{}]`\nhelp: {help}", of.name());
            return Err(Error::new(key.span(), message));
        }
        if self.keys.contains(&key) {
            let message = format!("`{key}` is given twice\nhelp: keep one, or merge them");
            return Err(Error::new(key.span(), message));
        }
        self.keys.push(key.clone());
        self.read_value(of, &key, input)?;
        if !input.is_empty() {
            return Err(input.error(format!("expected `,` after `{key}`")));
        }
        Ok(())
    }

    fn read_value(&mut self, of: Macro, key: &Ident, input: ParseStream) -> Result<()> {
        match key.to_string().as_str() {
            "optional" => self.optional = flag(key, input)?,
            "on_demand" => self.on_demand = flag(key, input)?,
            "phase" => self.phase = Some(phase(key, input)?),
            "depends_on" => self.depends_on = list::entries(key, input)?,
            "wants" => self.wants = list::entries(key, input)?,
            "contributes" => self.contributes = list::entries(key, input)?,
            "collects" => self.collects = list::entries(key, input)?,
            "instances" => self.instances = list::instances(of, key, input)?,
            "name" => self.name = Some(text(key, input)?),
            "section" => self.section = Some(section(key, input)?),
            "validate" => self.validate = Some(value(key, input, "Self::check", |i| i.parse())?),
            "crate" => self.krate = Some(value(key, input, "my_kernel", crate_path)?),
            _ => self.timeouts.push((key.clone(), duration(key, input)?)),
        }
        Ok(())
    }
}

fn split_at_commas(tokens: TokenStream) -> Vec<TokenStream> {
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

fn flag(key: &Ident, input: ParseStream) -> Result<bool> {
    if input.peek(Token![=]) {
        let message = format!("`{key}` takes no value\nhelp: write `{key}` alone, or leave it out");
        return Err(Error::new(key.span(), message));
    }
    Ok(true)
}

fn phase(key: &Ident, input: ParseStream) -> Result<Ident> {
    let mut path = value(key, input, "Services", Path::parse_mod_style)?.segments.into_iter();
    let phase = path.next_back().map_or_else(|| key.clone(), |segment| segment.ident);
    let text = phase.to_string();
    if !PHASES.contains(&text.as_str()) {
        let message = format!("unknown phase `{text}`\nhelp: {}", suggest(&text, PHASES));
        return Err(Error::new(phase.span(), message));
    }
    Ok(phase)
}

fn text(key: &Ident, input: ParseStream) -> Result<LitStr> {
    let literal: LitStr = value(key, input, "\"db\"", |input| input.parse())?;
    if literal.value().trim().is_empty() {
        let message = format!("`{key}` is empty\nhelp: fill it in, or leave the key out");
        return Err(Error::new(literal.span(), message));
    }
    Ok(literal)
}

fn section(key: &Ident, input: ParseStream) -> Result<LitStr> {
    let literal = text(key, input)?;
    if literal.value().split('.').any(str::is_empty) {
        let message = "`section` has an empty part\nhelp: write it like \"db\" or \"db.replica\"";
        return Err(Error::new(literal.span(), message));
    }
    Ok(literal)
}

/// Also accepts the quoted form that serde's `crate` key has taught people.
pub(crate) fn crate_path(input: ParseStream) -> Result<Path> {
    if input.peek(LitStr) {
        return input.parse::<LitStr>()?.parse_with(Path::parse_mod_style);
    }
    Path::parse_mod_style(input)
}

fn duration(key: &Ident, input: ParseStream) -> Result<Duration> {
    let literal: LitStr = value(key, input, "\"5s\"", |input| input.parse())?;
    let problem = match humantime::parse_duration(&literal.value()) {
        Ok(Duration::ZERO) => "is zero, which no hook could meet",
        Ok(duration) => return Ok(duration),
        Err(humantime::DurationError::NumberOverflow) => "is too long",
        Err(_) => "is not a duration",
    };
    let help = "help: write a number and a unit, like \"500ms\", \"5s\" or \"1m 30s\"";
    Err(Error::new(literal.span(), format!("`{key}` {problem}\n{help}")))
}

fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let written = written.to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&written, &known.to_lowercase());
    let best = known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) > 0.8).then_some(best)
}

fn suggest(written: &str, known: &[&str]) -> String {
    match nearest(written, known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use {}", one_of(known)),
    }
}

fn one_of(known: &[&str]) -> String {
    match known {
        [others @ .., last] if !others.is_empty() => {
            format!("`{}` or `{last}`", others.join("`, `"))
        }
        _ => format!("`{}`", known.concat()),
    }
}
