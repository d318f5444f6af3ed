//! The reference, the sample file and the JSON Schema.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::config::{AsSecret, ConfigPath};
use kernel::prelude::*;
use kernel::{Builder, Node};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

#[config(section = "shop", on_demand)]
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(dead_code)]
struct Shop {
    /// The name | in <b>bold</b>, as `<b>`.
    ///
    /// A second paragraph.
    display_name: String,
    #[schemars(with = "AsSecret")]
    key: SecretString,
    #[serde(default = "login")]
    login: Login,
    #[serde(default = "logins")]
    others: Vec<Login>,
    #[serde(default)]
    limits: Limits,
    tls: Option<Tls>,
    #[serde(default)]
    hosts: BTreeMap<String, Tls>,
    store: Option<Store>,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Login {
    user: String,
    password: String,
}

fn login() -> Login {
    Login { user: "a\n`b`".into(), password: "hunter2".into() }
}

fn logins() -> Vec<Login> {
    vec![login()]
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default)]
struct Limits {
    /// How long to wait.
    wait: Reloadable<Duration>,
    level: Level,
    most: Option<u8>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { wait: Duration::from_millis(1500).into(), level: Level::Low, most: None }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    /// Quiet.
    Low,
    High,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Tls {
    cert: ConfigPath,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[expect(dead_code)]
enum Store {
    Memory,
    Disk { size: u32 },
}

fn shop() -> Builder {
    only::<Shop>(&[]).__catalogue(vec![Shop::DESCRIPTOR.get(), Server::DESCRIPTOR.get()])
}

#[test]
fn the_table_has_a_row_for_each_key() {
    assert_eq!(shop().config_reference().to_markdown(), include_str!("reference.md"));
}

#[test]
fn the_text_says_the_same_and_no_form_shows_a_secrets_default() {
    let reference = shop().config_reference();
    let entry = "shop.limits.wait\n    duration; default \"1s 500ms\"; reloads; APP_SHOP__LIMITS__WAIT\n    How long to wait.\n";
    assert!(reference.to_string().contains(entry), "{reference}");
    let forms = [
        reference.to_string(),
        reference.to_markdown(),
        reference.to_sample(),
        reference.to_json_schema(),
    ];
    for form in forms.into_iter().chain([format!("{reference:?}")]) {
        assert!(form.contains("password") && !form.contains("hunter2"), "{form}");
    }
}

#[tokio::test]
async fn the_sample_loads_once_its_required_keys_are_filled_in_and_holds_the_true_defaults() {
    let dir = Dir::new();
    let sample = shop().config_reference().to_sample();
    let builder = |file: &str| shop().config_file(dir.write("app.toml", file)).strict_config();
    assert_eq!(wrong_keys(builder(&sample)), ["shop.display-name", "shop.key"]);
    assert_eq!(sample.matches("; required;").count(), 2);

    let filled = sample.replace("#display-name =", "display-name =").replace("#key =", "key =");
    assert_eq!(dir.warnings(builder(&filled)), [""; 0]);
    let defaults = format!("{:?}", load::<Shop>(builder(&filled)).await);
    let explicit =
        filled.replace("#limits.wait", "limits.wait").replace("#limits.level", "limits.level");
    let explicit = explicit.replace("#login.user", "login.password = 'hunter2'\nlogin.user");
    assert_eq!(format!("{:?}", load::<Shop>(builder(&explicit)).await), defaults);

    let uncomment = |line: &str| {
        format!(
            "{}\n",
            line.strip_prefix('#')
                .filter(|rest| rest.starts_with(char::is_alphabetic))
                .unwrap_or(line)
        )
    };
    let every_key: String = sample.lines().map(uncomment).collect();
    // That key belongs to the variant that the sample does not choose.
    assert_eq!(wrong_keys(builder(&every_key)), ["shop.store.size"]);
}

#[test]
fn the_schema_describes_a_file_as_it_is_written() {
    let schema: serde_json::Value = shop().config_reference().to_json_schema().parse().unwrap();
    assert_eq!(schema["$schema"], "http://json-schema.org/draft-07/schema#");
    let shop = &schema["properties"]["shop"];
    assert_eq!((&shop["additionalProperties"], shop.get("required")), (&json!(false), None));
    let keys = &shop["properties"];
    assert_eq!(keys["key"], json!({ "type": "string", "writeOnly": true, "x-required": true }));
    assert_eq!(
        keys["limits"]["properties"]["wait"],
        json!({
            "type": "string",
            "description": "How long to wait.",
            "default": "1s 500ms",
            "x-type": "duration",
            "x-reloadable": true,
        })
    );
    assert_eq!(keys["store"]["oneOf"][1]["required"], json!(["kind", "size"]));
    assert!(!schema.to_string().contains("null"), "{schema:#}");
}

#[test]
fn the_subcommand_leaves_a_programs_own_alone() {
    #[derive(clap::Parser)]
    struct Cli {
        #[command(subcommand)]
        command: Option<Own>,
        #[command(flatten)]
        kernel: kernel::cli::Args,
    }
    #[derive(Debug, PartialEq, clap::Subcommand)]
    enum Own {
        Migrate,
    }
    let parse = |words: &[&str]| <Cli as clap::Parser>::try_parse_from([&["app"], words].concat());
    assert_eq!(parse(&["migrate"]).unwrap().command, Some(Own::Migrate));
    let cli = parse(&["config", "sample"]).unwrap();
    assert_eq!(cli.command, None);
    assert!(format!("{:?}", cli.kernel).contains("Sample"));
    assert!(parse(&["config", "smaple"]).is_err());
}

#[test]
fn a_service_lists_the_kernels_own_sections_and_its_sample_sets_nothing() {
    let service = || Kernel::service("shop").with::<kernel::http::Web>().__catalogue(Vec::new());
    let reference = service().config_reference();
    let table = reference.to_markdown();
    for row in [
        "| `http.addr` | string | `\"127.0.0.1:8080\"` | `SHOP_HTTP__ADDR` | The ",
        "| `log.level` | string, reloads | `\"info\"` | `SHOP_LOG__LEVEL` | A level",
        "| `kernel.subsystems.<name>.stop_timeout` | duration | none |",
    ] {
        assert!(table.contains(row), "{row}\n{table}");
    }
    let dir = Dir::new();
    let sample = dir.write("shop.toml", reference.to_sample());
    let origins =
        service().env_vars([("A", "")]).config_file(sample).strict_config().check().unwrap();
    assert!(origins.iter().all(|(_, origin)| origin == "default"), "{origins}");
}

#[config(section = "keys", on_demand)]
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Keys {
    apikey: String,
    admin_token: Option<String>,
    secrets: Vec<String>,
    max_tokens: u32,
}

impl Default for Keys {
    fn default() -> Self {
        let key = || "hunter2".to_owned();
        Self { apikey: key(), admin_token: Some(key()), secrets: vec![key()], max_tokens: 4096 }
    }
}

#[test]
fn text_with_a_secrets_name_is_one_however_it_is_spelled_or_wrapped() {
    let builder = only::<Keys>(&[]).__catalogue(vec![Keys::DESCRIPTOR.get()]);
    let text = builder.config_reference().to_string();
    assert!(text.contains("default 4096") && !text.contains("hunter2"), "{text}");
}

#[test]
fn every_setting_of_a_service_is_in_the_manual() {
    let manual = include_str!("../../../../docs/reference.md");
    let service = Kernel::service("shop").__catalogue(Vec::new()).with::<kernel::http::Web>();
    let table = service.config_reference().to_markdown().replace("<name>", "NAME");
    let keys: Vec<_> =
        table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert!(keys.contains(&"log.level") && keys.contains(&"http.tls.cert"), "{table}");
    for key in keys {
        assert!(manual.contains(&format!("`{key}")), "docs/reference.md lacks `{key}`");
    }
}
