//! Names and error texts stay text in every form.

use kernel::prelude::*;
use kernel::report::PlanReport;
use serde_json::Value;

use crate::shop::finished;

const NAME: &str = r#"<b>"A" &lt; \N]`é"#;
const ERROR: &str = "</li><script>alert(1)</script>\x1b[2J\rReady\nFailures\u{202e}";

#[subsystem(phase = Services, name = r#"<b>"A" &lt; \N]`é"#)]
struct Odd;

impl Lifecycle for Odd {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        anyhow::bail!(ERROR)
    }
}

async fn report() -> kernel::report::BootReport {
    finished(Kernel::builder().select::<Odd>()).await.boot_report().unwrap()
}

#[tokio::test]
async fn in_the_waterfall() {
    let text = report().await.to_string();
    assert!(text.contains(NAME), "{text}");
    assert!(text.contains("</script>\\u{1b}[2J\\rReady\n    Failures\\u{202e}\n"), "{text}");
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
}

#[tokio::test]
async fn in_the_page() {
    let page = report().await.to_html();
    assert!(!page.contains("<b>") && !page.contains("<script") && !page.contains('\x1b'));
    assert!(page.contains(r"<title>&lt;b&gt;&quot;A&quot; &amp;lt; \N]`é</title>"), "{page}");
    assert!(page.contains("&lt;/li&gt;&lt;script&gt;alert(1)"));
}

#[tokio::test]
async fn in_json_and_the_trace() {
    let report = report().await;
    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(json["hooks"][0]["subsystem"], NAME);
    assert_eq!(json["hooks"][0]["error"], ERROR);
    let trace: Value = serde_json::from_str(&report.to_trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(events.iter().any(|event| event["args"]["name"] == NAME));
    assert!(events.iter().any(|event| event["args"]["error"] == ERROR));
}

#[test]
fn in_dot_and_mermaid() {
    let plan = Kernel::builder().select::<Odd>().plan().unwrap();
    let (dot, mermaid) = (PlanReport::new(&plan).to_dot(), PlanReport::new(&plan).to_mermaid());
    assert!(dot.contains(r#"n0 [label="<b>\"A\" &amp;lt; \\N]`é", "#), "{dot}");
    assert!(
        mermaid.contains(r##"n0("#60;b#62;#34;A#34; #38;lt#59; #92;N#93;#96;é")"##),
        "{mermaid}"
    );
}
