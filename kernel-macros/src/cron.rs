//! The arguments of `#[cron]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Expr, Lit, Result};

const EXPRESSION_HELP: &str =
    "write minute, hour, day, month and weekday, like `#[cron(\"0 3 * * *\")]` for 03:00 each day";
const ZONE_HELP: &str = "write its IANA name, like `zone = \"Europe/Berlin\"`";

/// Checks the literals among `arguments`, and gives an expression for a `kernel::Result<Cron>`.
pub(crate) fn schedule(mark: &dyn ToTokens, arguments: &[TokenStream]) -> Result<TokenStream> {
    if !cfg!(feature = "cron") {
        let help = "add `features = [\"cron\"]` to the dependency on kernel";
        return Err(error(mark, "`#[cron]` needs the `cron` feature", help));
    }
    let missing = |at: &dyn ToTokens| error(at, "`#[cron]` needs a schedule", EXPRESSION_HELP);
    let (first, keys) = arguments.split_first().ok_or_else(|| missing(mark))?;
    let expression = match syn::parse2(first.clone()) {
        Ok(Expr::Assign(_)) | Err(_) => return Err(missing(first)),
        Ok(expression) => expression,
    };
    check_literal(&expression, check_expression, EXPRESSION_HELP)?;

    let mut zone = quote!(__k::None);
    for (index, key) in keys.iter().enumerate() {
        let name = match syn::parse2(key.clone()) {
            Ok(Expr::Assign(set)) if index == 0 && crate::tokens::text(&set.left) == "zone" => {
                set.right
            }
            _ => return Err(error(key, "`#[cron]` has no such argument", "its one key is `zone`")),
        };
        check_literal(&name, check_zone, ZONE_HELP)?;
        zone = quote!(__k::Some(&(#name)));
    }
    Ok(quote!(__k::cron_schedule(&(#expression), #zone)))
}

/// Anything but a literal is checked when the subsystem is built.
fn check_literal(value: &Expr, check: fn(&str) -> Option<String>, help: &str) -> Result<()> {
    let problem = match value {
        Expr::Group(group) => return check_literal(&group.expr, check, help),
        Expr::Lit(literal) => match &literal.lit {
            Lit::Str(text) => check(&text.value()),
            _ => Some("expected a string".to_owned()),
        },
        _ => None,
    };
    problem.map_or(Ok(()), |problem| Err(error(value, &problem, help)))
}

fn check_expression(_text: &str) -> Option<String> {
    #[cfg(feature = "cron")]
    return kernel_core::calendar::expression(_text).err();
    #[cfg(not(feature = "cron"))]
    None
}

fn check_zone(_name: &str) -> Option<String> {
    #[cfg(feature = "cron")]
    return kernel_core::calendar::zone(_name).err();
    #[cfg(not(feature = "cron"))]
    None
}

fn error(at: &dyn ToTokens, problem: &str, help: &str) -> Error {
    Error::new_spanned(at, format!("{problem}\nhelp: {help}"))
}
