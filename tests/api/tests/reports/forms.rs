use kernel::prelude::*;
use kernel::report::PlanReport;
use serde_json::{Value, json};

use crate::shop::{finished, shop};

const MANUAL: &str = include_str!("../../../../kernel/src/report/details.md");

/// The manual's samples are the expected output, so neither can drift.
#[track_caller]
fn assert_in_manual(language: &str, text: &str) {
    // Polls are timed on the real clock, so a busy machine can make any hook seem to block.
    let parts: Vec<_> = text.split("\n\n").filter(|part| !part.starts_with("Blocked")).collect();
    let block = format!("```{language}\n{}```", parts.join("\n\n"));
    assert!(MANUAL.replace("\r\n", "\n").contains(&block), "the docs of reports lack:\n{block}");
}

#[tokio::test(start_paused = true)]
async fn the_waterfall_is_as_the_manual_shows_it() {
    assert_in_manual("text", &finished(shop("")).await.boot_report().unwrap().to_string());
}

#[tokio::test(start_paused = true)]
async fn the_shutdown_waterfall_is_as_the_manual_shows_it() {
    assert_in_manual("text", &finished(shop("")).await.shutdown_report().unwrap().to_string());
}

#[test]
fn the_plan_is_as_the_manual_shows_it() {
    let plan = shop("").plan().unwrap();
    let report = PlanReport::new(&plan);
    assert_in_manual("text", &report.to_string());
    assert_in_manual("mermaid", &report.to_mermaid());
}

#[test]
fn dot_has_a_cluster_for_each_phase_and_every_edge() {
    let dot = PlanReport::new(&shop("").plan().unwrap()).to_dot();
    assert_eq!(dot.matches("subgraph cluster_").count(), 3);
    assert!(dot.contains(r#"n4 [label="Search", style="rounded,dashed"];"#), "{dot}");
    let edges: Vec<_> = dot.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    assert_eq!(
        edges,
        ["n0 -> n1;", "n1 -> n2;", "n3 -> n4;", "n2 -> n5;", "n4 -> n5 [style=dashed];"]
    );
}

#[tokio::test(start_paused = true)]
async fn json_is_versioned_and_holds_the_figures() {
    let handle = finished(shop("Index").policy(FailurePolicy::Degrade)).await;
    let report = handle.boot_report().unwrap();
    let boot: Value = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(boot, serde_json::to_value(&report).unwrap());
    assert_eq!((&boot["kind"], &boot["version"]), (&json!("boot"), &json!(1)));
    assert_eq!((&boot["time_to_ready_us"], &boot["active"]), (&json!(140_000), &json!(3)));
    assert_eq!(boot["critical_path"], json!(["Memory", "Db", "Web"]));
    assert_eq!(boot["phases"][1]["rounds"][0]["subsystems"], json!(["Db", "Index"]));
    assert_eq!(boot["failures"][0]["cause"], "error");
    assert!(boot["removed"].as_array().unwrap().contains(&json!({
        "subsystem": "Search",
        "reason": "dependency_failed",
        "because_of": "Index",
        "message": "depends on `Index`, which failed",
    })));
    assert_eq!(
        boot["plan"]["subsystems"][4],
        json!({
            "name": "Web", "phase": "Runtime", "round": 1, "optional": false, "replaced": false,
            "depends_on": ["Db"], "wants": ["Search"], "collects_from": [],
            "constructor": false, "deferred": false, "restart": false, "per_key": null,
        })
    );

    let shutdown = serde_json::to_value(handle.shutdown_report()).unwrap();
    assert_eq!((&shutdown["kind"], &shutdown["version"]), (&json!("shutdown"), &json!(1)));
    assert_eq!(shutdown["since_boot_us"], 140_000);
    assert_eq!(shutdown["elapsed_us"], 60_000);

    let reports = [&boot, &boot["plan"], &shutdown];
    for field in reports.iter().flat_map(|report| report.as_object().unwrap().keys()) {
        assert!(MANUAL.contains(&format!("`{field}`")), "the docs of reports lack `{field}`");
    }
}

#[tokio::test(start_paused = true)]
async fn the_trace_has_a_named_track_for_each_subsystem() {
    let trace = finished(shop("")).await.boot_report().unwrap().to_trace();
    let trace: Value = serde_json::from_str(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let track = &events.iter().find(|event| event["args"]["name"] == "Search").unwrap()["tid"];
    let slices = events.iter().filter(|event| event["ph"] == "X" && event["tid"] == *track);
    assert_eq!(
        Value::from_iter(slices.map(|slice| json!([slice["name"], slice["ts"], slice["dur"]]))),
        json!([
            ["initialize", 6_000, 2_000],
            ["start", 120_000, 90_000],
            ["barrier", 50_000, 70_000]
        ])
    );
}

// On the real clock, where nothing falls on a whole microsecond.
#[tokio::test(flavor = "multi_thread")]
async fn slices_of_one_track_nest_as_trace_viewers_demand() {
    let handle = finished(shop("")).await;
    for trace in
        [handle.boot_report().unwrap().to_trace(), handle.shutdown_report().unwrap().to_trace()]
    {
        let trace: Value = serde_json::from_str(&trace).unwrap();
        let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|e| e["ph"] == "X");
        let number = |slice: &Value, key: &str| slice[key].as_u64().unwrap();
        let slices: Vec<_> = slices
            .map(|s| (number(s, "tid"), number(s, "ts"), number(s, "ts") + number(s, "dur")))
            .collect();
        assert!(slices.len() >= 9);
        for (a, b) in slices.iter().flat_map(|a| slices.iter().map(move |b| (a, b))) {
            assert!(!(a.0 == b.0 && a.1 < b.1 && b.1 < a.2 && a.2 < b.2), "{a:?} overlaps {b:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_page_has_the_timeline_and_the_graph_and_fetches_nothing() {
    let page = finished(shop("")).await.boot_report().unwrap().to_html();
    assert!(page.contains(r#"class="major" style="left:52.17%;width:39.13%""#), "Search's start");
    assert_eq!(page.matches(r#"<g class="node"#).count(), 5);
    assert_eq!(page.matches(r#"<path class="edge"#).count(), 4);
    for outside in ["<script", "<link", "src=", "href=", "@import", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
}
