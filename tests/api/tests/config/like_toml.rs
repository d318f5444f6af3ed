//! One file reads as the `toml` crate reads it.

use std::collections::BTreeMap;
use std::fmt;

use kernel::prelude::*;
use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use toml::value::{Date, Datetime};
use toml::{Spanned, Table, Value};

use crate::support::*;

/// Asserts that each line gives `x` of that type the same value in both, spans included.
macro_rules! reads_alike {
    ($type:ty: $($line:literal),+) => {{
        #[config(section = "like", on_demand)]
        #[derive(Debug, Deserialize)]
        #[expect(dead_code)]
        struct Like { x: $type }
        #[derive(Deserialize)]
        struct File { like: Like }

        let dir = Dir::new();
        $(for text in [format!("[like]\n{}", $line), format!("\u{feff}# é\r\n[like]\r\n{}\r\n", $line)] {
            let theirs = toml::from_str::<File>(&text).unwrap().like;
            let builder = dir.kernel::<Like>(&text).__catalogue(vec![<Like as kernel::Node>::DESCRIPTOR.get()]);
            assert_eq!(format!("{:?}", load_now::<Like>(builder)), format!("{theirs:?}"), "{text}");
        })+
    }};
}

#[derive(Debug, Deserialize)]
#[expect(dead_code)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[test]
fn numbers() {
    reads_alike!(u8: "x = -0", "x = +0", "x = 0b1_1", "x = 0o17", "x = 0xfF");
    reads_alike!(f64: "x = -0.0", "x = 1_0.5e-0_1", "x = -inf", "x = +nan", "x = 0x10", "x = 3");
    reads_alike!(u128: "x = 340282366920938463463374607431768211455");
    reads_alike!(i128: "x = -170141183460469231731687303715884105728");
    reads_alike!(Flat<BTreeMap<String, u64>>: "x = { a = -0, b = 18446744073709551615 }");
}

#[test]
fn dates() {
    reads_alike!(Datetime: "x = 1979-05-27T07:32:00.5-07:00", "x = 1979-05-27 07:32:00", "x = 07:32:00");
    reads_alike!(Option<Date>: "x = 1979-05-27", "");
    reads_alike!(Flat<BTreeMap<String, Datetime>>: "x.a = 1979-05-27");
    reads_alike!(Flat<Table>: "x = { a = 1979-05-27, b = '1979-05-27', c = '1' }");
    reads_alike!(Value: "x = 1979-05-27", "x = [1, 'a', 07:32:00, { b = [true, -0, 1.5] }]");
}

#[tokio::test]
async fn a_date_is_also_a_string() {
    #[derive(Deserialize)]
    struct Mixed {
        text: String,
        date: Datetime,
    }
    #[config(section = "dated", on_demand)]
    #[derive(Deserialize)]
    struct Dated {
        plain: String,
        json: serde_json::Value,
        #[serde(flatten)]
        mixed: Mixed,
    }
    let dir = Dir::new();
    let file = ["plain", "json", "text", "date"].map(|key| format!("dated.{key} = 1979-05-27\n"));
    let dated = load::<Dated>(dir.kernel::<Dated>(file.concat())).await;
    let (json, date) = (dated.json.as_str().unwrap(), dated.mixed.date.to_string());
    assert_eq!([&dated.plain, json, &dated.mixed.text, &date], ["1979-05-27"; 4]);
}

#[test]
fn spans() {
    reads_alike!(Spanned<String>: "x = 'é'");
    reads_alike!(Spanned<Vec<Spanned<u8>>>: "x = [1,  22]");
    reads_alike!(Spanned<Pool>: "x = { size = 1 }", "[like.x]", "x.size = 1");
    reads_alike!(BTreeMap<Spanned<String>, Spanned<Date>>: "x = { key = 1979-05-27 }");
}

#[test]
fn shapes() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code)]
    enum Shape {
        Unit,
        One(u8),
        Two(u8, String),
        Named { a: u8 },
    }
    reads_alike!(Shape: "x = 'Unit'", "x.Unit = {}", "x.Unit = []", "x.One = 1", "x.Two = [1, 'a']",
        "x.Two = { 0 = 1, 1 = 'a' }", "x.Named.a = 1", "x.Named = [1]");
    reads_alike!(Pool: "x = [1, 2]");
    reads_alike!(std::time::Duration: "x = { secs = 1, nanos = 2 }", "x = [1, 2]");
    reads_alike!((char, Vec<u8>): "x = ['1', []]");
    reads_alike!(BTreeMap<i8, BTreeMap<bool, BTreeMap<char, u8>>>: "x.-1.true.c = 1");
}

#[test]
fn types_that_ask_for_one_thing_and_take_another() {
    #[derive(Debug)]
    #[expect(dead_code)]
    struct Size(String);
    impl<'de> Deserialize<'de> for Size {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            struct Either;
            impl<'de> Visitor<'de> for Either {
                type Value = Size;
                fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.write_str("a size")
                }
                fn visit_i64<E>(self, bytes: i64) -> Result<Size, E> {
                    Ok(Size(bytes.to_string()))
                }
                fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Size, E> {
                    Ok(Size(text.to_owned()))
                }
            }
            deserializer.deserialize_u64(Either)
        }
    }
    reads_alike!(Vec<Size>: "x = [1, '10MB', -1, '5']");
}
