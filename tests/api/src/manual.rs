//! Compiles the Rust snippets of the README and the manual as doctests.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    config = "docs/config.md",
    context = "docs/context.md",
    deployment = "docs/deployment.md",
    http = "docs/http.md",
    keys = "docs/keys.md",
    lifecycle = "docs/lifecycle.md",
    long_form = "docs/long-form.md",
    recipes = "docs/recipes.md",
    recovery = "docs/recovery.md",
    scopes = "docs/scopes.md",
    service = "docs/service.md",
    tasks = "docs/tasks.md",
    testing = "docs/testing.md",
    wiring = "docs/wiring.md",
}
