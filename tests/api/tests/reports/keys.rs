//! Reports show the subsystems of a key once, and a key's text stays text.

use std::fmt;

use kernel::Keyed;
use kernel::prelude::*;
use kernel::report::PlanReport;
use serde_json::{Value, json};

use crate::metrics::{exporter, scrape};

const STRANGER: &str = "</li><script>alert(1)</script>\x1b[2J\r\nFailures\u{202e}\"";

#[kernel::key]
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tenant(&'static str);

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

struct Ledger;

impl Ledger {
    fn close(&self) -> kernel::Result<()> {
        anyhow::bail!("disk full")
    }
}

#[subsystem(per = Tenant, stop = Ledger::close)]
fn ledger(_: &Tenant) -> Ledger {
    Ledger
}

#[kernel::every("1h", per = Tenant)]
async fn audit(_: &Ledger) {}

#[subsystem(on_demand)]
struct Desk(#[inject] Keyed<Tenant>);

#[test]
fn the_diagrams_and_the_json_of_a_plan_show_the_subsystems_of_a_key() {
    let plan = Kernel::builder().select::<Desk>().plan().unwrap();
    let report = PlanReport::new(&plan);
    let dot = report.to_dot();
    for part in [
        r#"n0 [label="Tenant (keys)""#,
        r#"n1 [label="ledger (per Tenant)""#,
        r#"n2 [label="audit (per Tenant)""#,
        "n0 -> n1;\n  n1 -> n2;\n  n0 -> n3 [style=dashed];\n}",
    ] {
        assert!(dot.contains(part), "{part} is not in {dot}");
    }
    let mermaid = report.to_mermaid();
    assert!(mermaid.contains(r#"n2("audit #40;per Tenant#41;")"#), "{mermaid}");
    assert!(mermaid.contains("n0 --> n1\n  n1 --> n2\n"), "{mermaid}");

    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    let [set, desk] = &json["subsystems"].as_array().unwrap()[..] else { panic!("{json}") };
    assert_eq!((&json["version"], &desk["per_key"]), (&json!(1), &Value::Null));
    assert_eq!(set["per_key"][1]["name"], "audit");
    assert_eq!(set["per_key"][1]["depends_on"], json!(["ledger"]));
}

#[tokio::test(start_paused = true)]
async fn a_strangers_key_stays_text_in_every_report() {
    let app = Kernel::builder().select::<Desk>().boot().await.unwrap();
    for tenant in [STRANGER, "acme"] {
        app.get::<Desk>().0.open(Tenant(tenant)).await.unwrap();
    }
    let desk = app.get::<Desk>().0.clone();
    desk.close(&Tenant("acme")).await.unwrap_err();
    let handle = app.handle();
    let tree = handle.tasks().to_string();
    let error = app.shutdown().await.unwrap_err().to_string();
    let report = handle.shutdown_report().unwrap();
    let transcript = kernel::testing::transcript(&handle.events()).join("\n");
    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    let message = json["failures"][0]["message"].as_str().unwrap().to_owned();

    for text in [tree, error, report.to_string(), transcript, message] {
        assert!(text.contains(r"</script>\u{1b}[2J\r\nFailures\u{202e}"), "{text}");
        assert!(!text.contains(|c: char| c == '\u{202e}' || c.is_control() && c != '\n'), "{text}");
    }
    let trace = report.to_trace();
    assert!(serde_json::from_str::<Value>(&trace).is_ok() && !trace.contains('\x1b'));
    let page = report.to_html();
    assert!(page.contains("&lt;/li&gt;&lt;script&gt;alert(1)") && !page.contains("<script"));
    assert_eq!(page.matches("<title>ledger</title>").count(), 1, "{page}");
    assert_eq!(page.matches(">per Tenant</text>").count(), 2, "{page}");
}

#[tokio::test(start_paused = true)]
async fn the_failures_of_keys_are_counted_from_zero_and_no_key_adds_a_series() {
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    let app = Kernel::builder().select::<Desk>().metrics().boot().await.unwrap();
    let (desk, before) = (app.get::<Desk>().0.clone(), scrape(&exporter));
    for tenant in [Tenant("acme"), Tenant("globex")] {
        desk.open(tenant.clone()).await.unwrap();
        desk.close(&tenant).await.unwrap_err();
    }
    let (after, failures) =
        (scrape(&exporter), "kernel_failures_total subsystem=ledger stage=stop");
    assert_eq!((before[failures], after[failures]), (0.0, 2.0));
    assert_eq!(Vec::from_iter(before.keys()), Vec::from_iter(after.keys()));
}
