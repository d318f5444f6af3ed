//! Config as a deployment already has it: its own variables, `.env` files, profiles and sections.

use kernel::Builder;
use kernel::prelude::*;

use crate::support::*;

fn aliased(variables: &[(&str, &str)]) -> Builder {
    only::<Db>(variables).env_alias("DATABASE_URL", "db.url").strict_config()
}

fn with_dotenv(dir: &Dir, text: &str) -> Builder {
    aliased(&[]).env_file(dir.write(".env", text))
}

#[test]
fn each_kind_of_variable_wins_over_the_ones_before_it() {
    let dir = Dir::new();
    let origins = ["DATABASE_URL (.env:1)", "APP_DB__URL (.env:2)", "DATABASE_URL", "APP_DB__URL"];
    for secret in [None, Some(0), Some(1), Some(2), Some(3)] {
        let variables: Vec<(String, String)> = (0..4)
            .map(|rank| match (["DATABASE_URL", "APP_DB__URL"][rank % 2], rank.to_string()) {
                (name, value) if secret == Some(rank) => {
                    (format!("{name}_FILE"), dir.write("secret", value).display().to_string())
                }
                (name, value) => (name.to_owned(), value),
            })
            .collect();
        for (top, origin) in origins.into_iter().enumerate() {
            let (in_file, real) = variables[..=top].split_at(top.min(1) + 1);
            let text: String =
                in_file.iter().map(|(name, value)| format!("{name}='{value}'\n")).collect();
            let builder = with_dotenv(&dir, &text).env_vars(real.to_vec());
            let builder = builder.config_file(dir.write("app.toml", "db.url = 'file'"));
            let shown = dir.relative(builder.check().unwrap().get("db.url").unwrap());
            assert_eq!(shown.replace("_FILE", ""), origin);
            assert_eq!(load_now::<Db>(builder).url, top.to_string(), "{secret:?}");
        }
    }
}

#[test]
fn an_alias_is_shown_by_its_name() {
    let dir = Dir::new();
    assert_eq!(
        dir.problems(aliased(&[])),
        ["`db.url`: missing; set it with DATABASE_URL or with APP_DB__URL"]
    );
    let both = aliased(&[("DATABASE_URL", "x"), ("DATABASE_URL_FILE", "y")]);
    assert_eq!(
        dir.problems(both),
        ["DATABASE_URL_FILE: `db.url`: DATABASE_URL is set too; unset one"]
    );
    let port =
        |key| Kernel::builder().select::<Server>().env_alias("PORT", key).env_vars([("PORT", "x")]);
    assert_eq!(
        dir.problems(port("server.port")),
        ["PORT: `server.port`: expected an integer from 0 to 65535"]
    );
    assert_eq!(wrong_keys(port("server.colour")), ["server.port", "server.colour"]);
    assert!(
        dir.problems(port("server..port"))[0]
            .starts_with("env_alias(\"PORT\", ..): expected a key")
    );

    let reference = aliased(&[]).config_reference();
    assert!(reference.to_string().contains("; DATABASE_URL; APP_DB__URL\n"));
    assert!(reference.to_markdown().contains("| `DATABASE_URL`, `APP_DB__URL` |"));
}

#[test]
fn an_alias_may_have_the_prefix_and_is_not_erased_by_an_empty_variable() {
    let builder = only::<Db>(&[("APP_URL", "x")]).env_alias("APP_URL", "db.url");
    assert_eq!(builder.check().unwrap().warnings(), [""; 0]);
    let problem = problem(builder.env_vars([("APP_DB__URL", "")]));
    assert!(problem.message().contains("would erase the value from APP_URL"), "{problem}");
}

#[test]
fn a_dotenv_value_is_read_as_written() {
    let dir = Dir::new();
    for (written, value) in [
        ("plain", "plain"),
        ("two words  # it's a comment", "two words"),
        ("pa#ss", "pa#ss"),
        ("pa'ss'word", "pa'ss'word"),
        ("pass$", "pass$"),
        (r"C:\new", r"C:\new"),
        ("'pa$word ${A} #x \\n'", "pa$word ${A} #x \\n"),
        (r#""pa\$word #x \"q\"\n" # note"#, "pa$word #x \"q\"\n"),
        ("'two\nlines'", "two\nlines"),
        ("postgres://u:p@db/shop?a=b&c=d", "postgres://u:p@db/shop?a=b&c=d"),
    ] {
        let text = format!(
            "export DATABASE_URL={written}\n\n# Not read:\nOTHER=$HOME\nAPP_DB__POOL__SIZE = 2"
        );
        for form in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let db = load_now::<Db>(with_dotenv(&dir, &form));
            assert_eq!((db.url.as_str(), db.pool.size), (value, 2), "{form:?}");
        }
    }
    assert_eq!(std::env::var_os("APP_DB__POOL__SIZE"), None);
}

#[test]
fn a_dotenv_value_that_readers_disagree_about_is_refused_by_its_line() {
    let dir = Dir::new();
    for written in [
        "pa$hunter2",
        "\"${hunter2}\"",
        "pa$$hunter2",
        "pa #hunter2",
        "pa\\$hunter2",
        "“hunter2”",
        "'hunter2",
        "'a'hunter2",
    ] {
        let error =
            dir.relative(error(with_dotenv(&dir, &format!("A=1\nDATABASE_URL={written}\n"))));
        assert!(error.contains(".env:2") && !error.contains("hunter2"), "{written}: {error}");
    }
    let leading = with_dotenv(&dir, "DATABASE_URL=#hunter2");
    assert!(leading.check().is_err() || load_now::<Db>(leading).url == "#hunter2");
    assert_eq!(
        dir.problems(with_dotenv(&dir, "DATABASE_URL=a\nDATABASE_URL=b")),
        ["DATABASE_URL (.env:2): `db.url`: it is set on line 1 too; remove one"]
    );
    assert_eq!(dir.problems(with_dotenv(&dir, "A=1\nhunter2")), [".env:2:1: expected NAME=value"]);
    assert!(aliased(&[("DATABASE_URL", "x")]).env_file(dir.path("absent")).check().is_ok());
}

#[test]
fn a_profile_comes_from_the_flag_or_the_variable_or_the_code() {
    let dir = Dir::new();
    for name in ["base", "local", "staging", "production"] {
        dir.write(&format!("{name}.yaml"), format!("db:\n  url: {name}"));
    }
    let builder = |profile: &str| {
        let builder =
            only::<Db>(&[("APP_ENVIRONMENT", profile)]).profile_file(dir.path("{profile}.yaml"));
        builder.config_file(dir.path("base.yaml")).profile_env("APP_ENVIRONMENT").profile("local")
    };
    assert_eq!(dir.warnings(builder("staging")), [""; 0]);
    assert_eq!(load_now::<Db>(builder("")).url, "local");
    assert_eq!(load_now::<Db>(builder("staging")).url, "staging");
    assert_eq!(
        dir.warnings(builder("").env_vars([("APP_ENVIROMENT", "staging")])),
        ["APP_ENVIROMENT: sets no key; did you mean APP_ENVIRONMENT?"]
    );
    let dotenv = dir.write(".env", "APP_ENVIRONMENT=staging");
    assert_eq!(load_now::<Db>(builder("").env_file(dotenv)).url, "staging");
    let flag = clap::Parser::parse_from(["app", "--profile", "production"]);
    assert_eq!(load_now::<Db>(builder("staging").args(flag)).url, "production");
    assert_eq!(
        dir.problems(builder("prdo")),
        [r#"APP_ENVIRONMENT: the profile "prdo" has no file; tried "prdo.yaml""#]
    );
    assert!(
        problem(builder("").profile_file("x.yaml")).message().contains("must hold `{profile}`")
    );
}

#[tokio::test]
async fn a_config_can_be_moved_to_another_section() {
    let dir = Dir::new();
    let builder = |file: &str| {
        dir.kernel::<Db>(file).select::<Server>().section::<Db>("a.b").section::<Server>("")
    };
    let moved = builder("port = 1\n[a.b]\nurl = 'x'").env_vars([("APP_A__B__POOL__SIZE", "2")]);
    assert!(moved.config_reference().to_string().contains("a.b.url\n"));
    let values = async { Ok((Server::current().port, Db::current().pool.size)) };
    assert_eq!(moved.strict_config().run(values).await.unwrap(), (1, 2));
    assert_eq!(wrong_keys(builder("port = 1\ndb.url = 'x'").strict_config()), ["a.b.url", "db"]);
}

#[test]
fn so_can_a_table_of_entries() {
    #[config(each = "feeds", on_demand)]
    #[derive(serde::Deserialize)]
    struct Feed {
        url: String,
    }
    #[kernel::task(per = Feed)]
    async fn pull(feed: &Feed) {
        println!("{}", feed.url);
    }
    let builder = || only::<pull>(&[("APP_INPUTS__EU__URL", "x")]).section::<Feed>("inputs");
    assert_eq!(builder().check().unwrap().get("inputs.eu.url"), Some("APP_INPUTS__EU__URL"));
    assert!(builder().config_reference().to_string().contains("inputs.<name>.url\n"));
    assert_eq!(wrong_keys(builder().set("feeds.eu.url", "x")), ["feeds"]);
    assert!(problem(builder().section::<pull>("a")).message().ends_with("which `pull` is not"));
}
