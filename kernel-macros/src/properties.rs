//! Whatever is written in an attribute, the macros answer with Rust or with an error.

use proc_macro2::TokenStream;
use proptest::prelude::*;
use proptest::sample::select;
use quote::quote;

use crate::args::{Args, Macro};
use crate::{function, interface, marks, providers, subsystem, value};

const KEYS: &str = "phase depends_on wants optional on_demand name contributes collects instances \
                    init_timeout start_timeout stop_timeout crate section validate when retry restart \
                    implements per each stop timeout cancel_dependents r#phase fase";
const WORDS: &str = "= , :: < > # ! & * - ; : ? _ 'a Self self dyn impl fn A B S Services Foundation \
                     S<A> S<A,B> S<'a> #[cfg(x)] #[doc] 5 1.5 true \"\" \"5s\" \"0s\" \"a..b\" \"é\" \
                     \"99999999999999999999y\" b\"x\" r#type";
const ITEMS: &[&str] = &[
    "struct S;",
    "pub struct r#S(#[provide] u8, u8, #[provide] Box<Self>);",
    "#[derive(Providers)] struct S { #[provide(x)] a: u8, #[cfg(x)] #[provide] b: u8 }",
    "#[derive(Providers)] struct S<A: Copy = u8> where A: Send { #[provide] a: A }",
    "struct S<A, const B: usize>(#[provide] [A; B]);",
    "struct S<'a>(&'a u8);",
    "enum S { A }",
    "union S { a: u8 }",
    "fn s() {}",
    "pub async fn r#s<'a>(#[from(a)] (a, _): &'a A, #[cfg(x)] s: Stopping) -> io::Result<A> {}",
    "fn s<A>(#[from] a: impl A) -> s::Result {}",
    "#[kernel::task] fn s(self) -> &A {}",
    "struct S(#[inject] Arc<A>, #[cfg(x)] u8, #[inject(x)] &'static B);",
    "struct S<A> { #[inject] a: Arc<A>, #[cfg(x)] b: u8 }",
    "impl S {}",
    "impl Clone for S { fn new() {} }",
    "impl<A> S<A> { async fn new<'a>(a: &'a A, #[cfg(x)] _: &Start<Self>) -> Self {} }",
    "impl S { const A: A = A { a: 1 }; fn new() -> Self {} #[stop] fn a(self) {} \
     #[task(restart)] async fn b(&self, s: S) {} #[every(self.a)] fn c(self: Arc<Self>) {} \
     #[check(\"1s\", timeout = A)] fn d(&self) {} #[contribute] fn e(&self) -> A<{ 1 }> {} }",
    "trait S: Send + Sync {}",
    "trait S<A> {}",
];

fn words(all: &'static str) -> impl Strategy<Value = String> {
    select(all.split_whitespace().collect::<Vec<_>>()).prop_map(String::from)
}

fn soup() -> impl Strategy<Value = String> {
    prop_oneof![4 => words(WORDS), 1 => words(KEYS)].prop_recursive(3, 16, 4, |inner| {
        let delimiters = select(&[("[", "]"), ("[", "]"), ("(", ")"), ("{", "}"), ("", "")][..]);
        (prop::collection::vec(inner, 0..4), select(&[" ", ", "][..]), delimiters).prop_map(
            |(parts, between, (open, close))| format!("{open}{}{close}", parts.join(between)),
        )
    })
}

/// Mostly well-formed, or nothing would get past the parser to the expansion.
fn arguments() -> impl Strategy<Value = String> {
    let valid = [
        "optional",
        "per = A",
        "each = \"a\"",
        "retry, restart = Restart::new()",
        "when = A::b, implements = [dyn A]",
        "depends_on = [A, #[cfg(x)] b::B<u8>, Self]",
        "instances = [S<u8>]",
        "instances = [S<'a>]",
        "instances = [S<5>]",
        "instances = [S<u8, 3> { name = \"s\" }]",
        "stop_timeout = \"1m 30s\"",
    ];
    let one = prop_oneof![
        select(valid.to_vec()).prop_map(String::from),
        (words(KEYS), soup()).prop_map(|(key, value)| format!("{key} = {value}")),
        soup(),
    ];
    (select(&["", "phase = Services,"][..]), prop::collection::vec(one, 0..3))
        .prop_map(|(phase, others)| format!("{phase} {}", others.join(", ")))
}

fn tokens(text: &str) -> TokenStream {
    text.parse().expect("the strategies only make balanced tokens")
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_arguments_expand_to_items(args in arguments(), item in select(ITEMS)) {
        let (args, item) = (tokens(&args), tokens(item));
        let expansions = [
            subsystem::expand(args.clone(), item.clone()),
            value::expand(Macro::Config, args.clone(), item.clone()),
            value::expand(Macro::Input, args.clone(), item.clone()),
            function::expand_mark("task", args.clone(), item.clone()),
            function::expand_mark("check", quote!(a.period, #args), item.clone()),
            function::expand_mark("contribute", args.clone(), item.clone()),
            value::expand(Macro::Key, args.clone(), item.clone()),
            marks::expand_hooks(args.clone(), item.clone()),
            interface::expand(args.clone(), item.clone()),
            providers::expand(quote!(#[subsystem(#args)] #item)),
            providers::expand(quote!(#[providers(#args)] #item)),
        ];
        for expansion in expansions {
            prop_assert!(syn::parse2::<syn::File>(expansion.clone()).is_ok(), "{expansion}");
        }
    }

    #[test]
    fn a_mistake_in_one_argument_does_not_lose_the_crate(mistake in soup()) {
        let (args, _) = Args::parse(Macro::Subsystem, tokens(&format!("nonsense {mistake}, crate = k")));
        prop_assume!(!mistake.contains("crate"));
        prop_assert_eq!(args.krate().to_string(), "k");
    }

    #[test]
    fn any_text_is_a_positive_duration_or_one_error(text in "[0-9a-z .µ]{0,24}|[0-9]{1,21}[smhdy]") {
        let (args, errors) = Args::parse(Macro::Subsystem, quote!(start_timeout = #text));
        prop_assert_eq!(args.timeouts.len() + errors.len(), 1);
        prop_assert!(args.timeouts.iter().all(|(_, duration)| !duration.is_zero()));
    }
}
