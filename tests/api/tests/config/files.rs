//! Files as people and their editors save them.

use crate::support::*;

const PLAIN: &str = "[db]\nurl = \"\"\"\né\nb\"\"\"\n\n[db.pool]\nsize = 2\n";

#[tokio::test]
async fn the_way_a_file_was_saved_does_not_change_its_values() {
    let dir = Dir::new();
    for form in [
        PLAIN.to_owned(),
        format!("\u{feff}{PLAIN}"),
        PLAIN.replace('\n', "\r\n"),
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        PLAIN.replacen('\n', "\r\n", 3),
        PLAIN.trim_end().to_owned(),
        PLAIN.replace(" = ", "\t=\t").replace("]\n", "]  # note \n"),
    ] {
        let db = load::<Db>(dir.kernel::<Db>(&form).strict_config()).await;
        assert_eq!((db.url.as_str(), db.pool.size), ("é\nb", 2), "{form:?}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_do_not_move_positions() {
    let dir = Dir::new();
    let origins = dir.kernel::<Db>("\u{feff}db.url = 'x'\r\ndb.pool.size = 1\r\n").check().unwrap();
    assert_eq!(dir.relative(origins.get("db.url").unwrap()), "app.toml:1:10");
    assert_eq!(dir.relative(origins.get("db.pool.size").unwrap()), "app.toml:2:16");
}

#[test]
fn another_encoding_is_refused_by_name() {
    let dir = Dir::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let latin1 = b"[db]\nurl = '\xe9'".to_vec();
    for (bytes, line) in [(utf16("\u{feff}[db]"), 1), (utf16("[db]"), 1), (latin1, 2)] {
        assert_eq!(
            dir.problems(dir.kernel::<Db>(bytes)),
            [format!("app.toml: the file is not UTF-8 text (see line {line}); save it as UTF-8")]
        );
    }
}

#[test]
fn a_mistake_that_is_hard_to_see_is_named() {
    let dir = Dir::new();
    for (file, hint) in [
        ("[db]\nurl = “x”", "typographic quotes"),
        ("[db]\nurl\u{a0}= 'x'", "non-breaking"),
        ("[db]\nurl = \"C:\\Users\"", "Windows path"),
        ("\n```toml\n[db]\n```", "Markdown fence"),
        ("\n[db]\rurl = 'x'\r", "CR alone"),
    ] {
        let problem = dir.relative(problem(dir.kernel::<Db>(file)));
        assert!(problem.starts_with("app.toml:2:") && problem.contains(hint), "{problem}");
    }
}

#[test]
fn every_unreadable_file_is_named_with_its_cause() {
    let dir = Dir::new();
    std::fs::create_dir(dir.path("folder.toml")).unwrap();
    let builder = only::<Db>(&[]).config_file(dir.path("absent.toml"));
    assert_eq!(
        dir.problems(builder.optional_config_file(dir.path("folder.toml"))),
        ["absent.toml: the file does not exist", "folder.toml: this is a directory, not a file"]
    );
}

#[test]
fn a_file_may_be_sixteen_mebibytes_and_no_more() {
    let dir = Dir::new();
    let file = |size: usize| format!("db.url = 'x'\n{}", "#".repeat(size - 13));
    assert!(dir.kernel::<Db>(file(16 << 20)).check().is_ok());
    assert_eq!(
        dir.problems(dir.kernel::<Db>(file((16 << 20) + 1))),
        ["app.toml: the file is larger than the limit of 16 MiB"]
    );
}

#[test]
fn values_may_nest_sixty_four_deep_and_no_more() {
    #[kernel::config(section = "any", on_demand)]
    #[derive(serde::Deserialize)]
    struct Any(#[expect(dead_code)] serde_json::Value);

    let dir = Dir::new();
    let lists = |depth: usize| format!("any = {}{}", "[".repeat(depth), "]".repeat(depth));
    let dotted = |depth: usize| format!("any{} = ", ".a".repeat(depth - 1));
    assert!(dir.kernel::<Any>(lists(64)).check().is_ok());
    assert!(dir.kernel::<Any>(dotted(64) + "1").check().is_ok());
    let product =
        format!("{}{}1{}", dotted(1), format!("{{{}", dotted(78)).repeat(78), "}".repeat(78));
    for file in [lists(65), lists(100_000), dotted(65) + "1", dotted(100_000) + "1", product] {
        let problem = problem(dir.kernel::<Any>(file));
        assert_eq!(problem.message(), "nested deeper than the limit of 64 levels");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_pipe_is_read_if_it_has_a_writer_and_refused_if_not() {
    let dir = Dir::new();
    let pipe = dir.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let refusal = "this is a pipe that nothing writes to";
    assert_eq!(dir.problems(only::<Db>(&[]).config_file(&pipe)), [format!("pipe: {refusal}")]);
    let secret = || only::<Db>(&[]).env_vars([("APP_DB__URL_FILE", &pipe)]);
    assert!(problem(secret()).message().ends_with(refusal));

    for (builder, content) in
        [(only::<Db>(&[]).config_file(&pipe), "db.url = 'x'"), (secret(), "x")]
    {
        let pipe = pipe.clone();
        let writer = std::thread::spawn(move || std::fs::write(pipe, content));
        assert_eq!(load::<Db>(builder).await.url, "x");
        writer.join().unwrap().unwrap();
    }
    let endless = problem(only::<Db>(&[]).config_file("/dev/zero"));
    assert_eq!(endless.message(), "the file is larger than the limit of 16 MiB");
}

#[test]
fn the_work_on_a_large_file_is_linear_even_if_every_entry_needs_a_second_look() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static READS: AtomicUsize = AtomicUsize::new(0);

    fn counted<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
        READS.fetch_add(1, Relaxed);
        serde::Deserialize::deserialize(deserializer)
    }
    #[derive(serde::Deserialize)]
    #[serde(tag = "kind")]
    enum Host {
        Tcp {
            #[serde(deserialize_with = "counted")]
            port: u16,
        },
    }
    #[kernel::config(section = "many", on_demand)]
    #[derive(serde::Deserialize)]
    struct Many(std::collections::HashMap<String, Host>);

    let dir = Dir::new();
    let reads = |hosts: usize, quote: &str| {
        let host = |n| format!("h{n} = {{ kind = 'Tcp', port = {quote}80{quote} }}\n");
        let file = format!("[many]\n{}", (0..hosts).map(host).collect::<String>());
        let many = load_now::<Many>(dir.kernel::<Many>(file));
        assert_eq!(many.0.values().filter(|Host::Tcp { port }| *port == 80).count(), hosts);
        READS.swap(0, Relaxed)
    };
    assert!((50_000..50_010).contains(&reads(50_000, "")));
    assert!(reads(2000, "'") <= 10 * reads(200, "'"));
}
