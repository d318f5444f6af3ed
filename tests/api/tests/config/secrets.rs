//! Mounted secrets, and values that must never be shown.

use kernel::prelude::*;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::support::*;

#[config(section = "vault", on_demand, validate = careless)]
#[derive(Default, Deserialize)]
#[serde(default)]
struct Vault {
    password: SecretString,
    log: String,
    log_file: String,
    pin: u32,
    kind: Option<Kind>,
    list: Vec<u8>,
    letter: char,
    #[serde(deserialize_with = "tattle")]
    custom: (),
    either: Option<Either>,
    url: String,
}

#[derive(Deserialize)]
enum Kind {
    Plain,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Either {
    Left,
}

fn tattle<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    let text = String::deserialize(deserializer)?;
    let message = format!("bad token {text:?} ({}), near '{}'", text.to_uppercase(), &text[..6]);
    Err(serde::de::Error::custom(message))
}

fn careless(vault: &Vault) -> kernel::Result<()> {
    match vault.url.split_once(':') {
        Some((_, password)) => anyhow::bail!("{password} is too weak for {}", vault.url),
        None => Ok(()),
    }
}

#[tokio::test]
async fn a_file_variable_reads_a_mounted_secret() {
    let dir = Dir::new();
    for (content, secret) in
        [("007", "007"), (" a \n", " a "), ("\u{feff}a\r\n", "a"), ("a\n\n", "a\n")]
    {
        let builder = dir.kernel::<Vault>("vault.password = 'old'").strict_config();
        let builder =
            builder.env_vars([("APP_VAULT__PASSWORD_FILE", dir.write("secret", content))]);
        let origins = builder.check().unwrap();
        assert_eq!(origins.get("vault.password"), Some("APP_VAULT__PASSWORD_FILE"));
        assert_eq!(load::<Vault>(builder).await.password.expose_secret(), secret);
    }
}

#[tokio::test]
async fn a_field_whose_name_ends_in_file_gets_the_path_itself() {
    let vault = load::<Vault>(only::<Vault>(&[("APP_VAULT__LOG_FILE", "/nowhere")])).await;
    assert_eq!((vault.log_file.as_str(), vault.log.as_str()), ("/nowhere", ""));
}

#[test]
fn a_secret_that_is_missing_or_set_twice_is_an_error() {
    let builder = || only::<Vault>(&[("APP_VAULT__PASSWORD_FILE", "/nowhere")]);
    let start = "APP_VAULT__PASSWORD_FILE: `vault.password`:";
    assert_eq!(
        problem(builder()).to_string(),
        format!("{start} cannot read the secret that it names: the file does not exist")
    );
    assert_eq!(
        problem(builder().env_vars([("APP_VAULT__PASSWORD", "x")])).to_string(),
        format!("{start} APP_VAULT__PASSWORD is set too; unset one")
    );
    assert!(builder().set("vault.password", "x").check().is_ok());
}

#[tokio::test]
async fn no_error_event_or_debug_output_shows_a_value() {
    let dir = Dir::new();
    let lines = [
        "pin = 'hunter2'",
        "pin = 987654321987654321",
        "password = 987654321",
        "password = 987654321.5",
        "password = hunter2",
        "password = \"hunter2",
        "password = \"hunter2\\q\"",
        "password = 'a' hunter2",
        "hunter2",
        "password = 'a'\npassword = 'hunter2'",
        "kind = 'hunter2'",
        "list = ['hunter2']",
        "letter = 'hunter2'",
        "custom = \"hunter2\\n\\\"x\"",
        "either.type = 'hunter2'",
        "url = 'admin:hunter2'",
        "unknown = 'hunter2'",
    ];
    let names = ["PIN", "KIND", "LIST", "LETTER", "CUSTOM", "EITHER", "URL", "PASSWORD_FILE", "X"];
    let files = lines.iter().enumerate().map(|(n, line)| {
        only::<Vault>(&[]).config_file(dir.write(&format!("{n}.toml"), format!("[vault]\n{line}")))
    });
    let variables = names.iter().flat_map(|name| {
        ["a:hunter2", "[a:hunter2]", "{a:hunter2}"]
            .map(|value| only::<Vault>(&[(&format!("APP_VAULT__{name}"), value)]))
    });
    let overridden = only::<Vault>(&[]).set("vault.pin", "hunter2");
    for builder in files.chain(variables).chain([overridden]) {
        let (debug, handle) = (format!("{builder:?}"), builder.handle());
        let error = builder.strict_config().boot().await.unwrap_err();
        let shown = format!("{debug} {error} {error:?} {:?}", handle.events());
        let shown = dir.relative(shown).to_lowercase();
        assert!(!shown.contains("hunter") && !shown.contains("987654321"), "{shown}");
    }
}

#[test]
fn a_message_from_user_code_keeps_all_but_the_values() {
    let problem = problem(only::<Vault>(&[("APP_VAULT__URL", "admin:hunter2")]));
    assert_eq!(problem.message(), "<value> is too weak for <value>");
}

#[config(section = "clients", on_demand)]
#[derive(Deserialize)]
struct Clients {
    tokens: std::collections::BTreeMap<String, String>,
}

#[test]
fn in_a_map_the_path_of_a_secret_never_passes_for_a_value() {
    let dir = Dir::new();
    let path = dir.write("token", "hunter2");
    let with =
        |file| dir.kernel::<Clients>(file).env_vars([("APP_CLIENTS__TOKENS__ACME_FILE", &path)]);
    let problems = dir.problems(with(""));
    assert!(problems[0].contains("`acme_file`, or name the secret for `acme`"), "{problems:?}");
    let dotenv = dir.write(".env", "APP_CLIENTS__TOKENS__ACME_FILE=elsewhere");
    assert_eq!(wrong_keys(with("").env_file(dotenv)), ["clients.tokens.acme_file"]);
    assert_eq!(load_now::<Clients>(with("clients.tokens.acme = ''")).tokens["acme"], "hunter2");
    let named = load_now::<Clients>(with("clients.tokens.acme_file = ''"));
    assert_eq!(named.tokens["acme_file"], path.to_str().unwrap());
}
