//! Parses the arguments of the attributes.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Path, Result, braced, token};

use crate::key::{
    Backoff, backoff, crate_path, duration, flag, nearest, one_of, split_at_commas, suggest, text,
    value,
};
use crate::list::{self, Entry, Instance};

const PHASES: &[&str] = &["Foundation", "Services", "Runtime"];

/// The keys of every subsystem, a marked function included.
const SUBSYSTEM_KEYS: &[&str] = &[
    "phase",
    "depends_on",
    "wants",
    "optional",
    "on_demand",
    "name",
    "when",
    "per",
    "retry",
    "restart",
    "start_timeout",
    "stop_timeout",
    "crate",
];

/// The further keys of `#[subsystem]`.
const VALUE_KEYS: &[&str] = &[
    "contributes",
    "collects",
    "implements",
    "instances",
    "cancel_dependents",
    "stop",
    "init_timeout",
];

const CONFIG_KEYS: &[&str] =
    &["section", "each", "validate", "on_demand", "name", "instances", "crate"];

/// Which attribute is being expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Macro {
    Subsystem,
    /// A mark of this name on a free function, with the keys that it has for itself.
    Mark(&'static str, &'static [&'static str]),
    Config,
    Input,
    Key,
    Interface,
    Hooks,
}

impl Macro {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Macro::Subsystem => "subsystem",
            Macro::Mark(name, _) => name,
            Macro::Config => "config",
            Macro::Input => "input",
            Macro::Key => "key",
            Macro::Interface => "interface",
            Macro::Hooks => "hooks",
        }
    }

    pub(crate) fn is_subsystem(self) -> bool {
        matches!(self, Macro::Subsystem | Macro::Mark(..))
    }

    fn keys(self) -> Vec<&'static str> {
        match self {
            Macro::Subsystem => [SUBSYSTEM_KEYS, VALUE_KEYS].concat(),
            Macro::Mark(_, own) => {
                let shared = SUBSYSTEM_KEYS.iter().filter(|key| !own.contains(key));
                own.iter().chain(shared).copied().collect()
            }
            Macro::Config => CONFIG_KEYS.to_vec(),
            Macro::Input => vec!["name", "instances", "crate"],
            Macro::Key => vec!["name", "crate"],
            Macro::Interface | Macro::Hooks => vec!["crate"],
        }
    }

    /// The keys that one instance may set for itself.
    pub(crate) fn instance_keys(self) -> &'static [&'static str] {
        match self {
            Macro::Config => &["name", "section"],
            _ => &["name"],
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
    pub implements: Vec<Entry>,
    pub instances: Vec<Instance>,
    pub optional: bool,
    pub on_demand: bool,
    /// Kept out of the link-time catalogue, so that only its type leads to it.
    pub unregistered: bool,
    pub when: Option<Expr>,
    pub retry: Option<Backoff>,
    pub restart: Option<Backoff>,
    pub cancel_dependents: bool,
    pub stop: Option<Expr>,
    pub per: Option<syn::Type>,
    pub each: Option<LitStr>,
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
        Self::parse_keys(of, &of.keys(), tokens)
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

    /// Whether its constructor may be called more than once.
    pub(crate) fn is_rebuilt(&self) -> bool {
        self.retry.is_some() || self.restart.is_some()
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
        // `unregistered` is for the kernel's own nodes, so no message offers it.
        if !keys.contains(&text.as_str()) && text != "unregistered" {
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
            "unregistered" => self.unregistered = flag(key, input)?,
            "retry" => self.retry = Some(backoff(key, input)?),
            "restart" => self.restart = Some(backoff(key, input)?),
            "cancel_dependents" => self.cancel_dependents = flag(key, input)?,
            "stop" => self.stop = Some(value(key, input, "Pool::close", |i| i.parse())?),
            "per" => self.per = Some(value(key, input, "Tenant", |i| i.parse())?),
            "each" => self.each = Some(section(key, input)?),
            "when" => self.when = Some(value(key, input, "MailConfig::is_on", |i| i.parse())?),
            "implements" => self.implements = list::entries(key, input)?,
            "phase" => self.phase = Some(phase(key, input)?),
            "depends_on" => self.depends_on = list::entries(key, input)?,
            "wants" => self.wants = list::entries(key, input)?,
            "contributes" => self.contributes = list::entries(key, input)?,
            "collects" => self.collects = list::entries(key, input)?,
            "instances" => self.instances = instances(of, key, input)?,
            "name" => self.name = Some(text(key, input)?),
            "section" => self.section = Some(section(key, input)?),
            "validate" => self.validate = Some(value(key, input, "Self::check", |i| i.parse())?),
            "crate" => self.krate = Some(value(key, input, "my_kernel", crate_path)?),
            _ => self.timeouts.push((key.clone(), duration(key, input)?)),
        }
        Ok(())
    }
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

fn section(key: &Ident, input: ParseStream) -> Result<LitStr> {
    let literal = text(key, input)?;
    if literal.value().split('.').any(str::is_empty) {
        let message =
            format!("`{key}` has an empty part\nhelp: write it like \"db\" or \"db.replica\"");
        return Err(Error::new(literal.span(), message));
    }
    Ok(literal)
}

fn instances(of: Macro, key: &Ident, input: ParseStream) -> Result<Vec<Instance>> {
    list::list(key, input, "[Pool<A>, Pool<B>]", |input| {
        let entry = Entry::parse(key, input)?;
        let mut own = TokenStream::new();
        if input.peek(token::Brace) {
            let content;
            braced!(content in input);
            own = content.parse()?;
        }
        let (Args { name, section, .. }, errors) = Args::parse_keys(of, of.instance_keys(), own);
        errors.into_iter().next().map_or(Ok(Instance { entry, name, section }), Err)
    })
}
