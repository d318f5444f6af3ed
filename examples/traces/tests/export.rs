//! Runs the real binary against an OTLP receiver on loopback.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

const REQUEST: &str = "POST /orders/{id}";

/// Gives its URL, and the spans that it has received.
fn receiver() -> (String, Arc<Mutex<Vec<Span>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v1/traces", listener.local_addr().unwrap());
    let spans = Arc::new(Mutex::new(Vec::new()));
    let received = spans.clone();
    let receive = move |body: Bytes| async move {
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        let scopes = resources.into_iter().flat_map(|resource| resource.scope_spans);
        received.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    };
    let serve = async {
        let router = axum::Router::new().route("/v1/traces", post(receive));
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
    };
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve));
    (url, spans)
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Places three orders over one connection, the first with a `traceparent`, and stops the service
/// at once. Gives the exported spans and the log.
fn run(level: &str) -> (Vec<Span>, String) {
    let (url, spans) = receiver();
    let mut command = Command::new(env!("CARGO_BIN_EXE_traces"));
    command.env_clear().stderr(Stdio::piped()).envs([
        ("TRACES_TELEMETRY__ENDPOINT", &*url),
        ("TRACES_HTTP__ADDR", "127.0.0.1:0"),
        ("TRACES_LOG__LEVEL", &format!("{level},kernel::http=info")),
        // So that only the flush at the end exports anything.
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
    ]);
    let mut service = KillOnDrop(command.spawn().unwrap());
    let (mut stderr, mut log) = (BufReader::new(service.0.stderr.take().unwrap()), String::new());
    while !log.contains("address=") {
        assert_ne!(stderr.read_line(&mut log).unwrap(), 0, "{log}");
    }
    let address = log.split("address=").nth(1).unwrap().split_whitespace().next().unwrap();

    let mut client = TcpStream::connect(address).unwrap();
    let traceparent = format!("traceparent: 00-{}-{}-01\r\n", "ab".repeat(16), "cd".repeat(8));
    for header in [&*traceparent, "", "connection: close\r\n"] {
        write!(client, "POST /orders/7 HTTP/1.1\r\nhost: a\r\n{header}\r\n").unwrap();
    }
    let mut answers = String::new();
    client.read_to_string(&mut answers).unwrap();
    assert_eq!(answers.matches("201 Created").count(), 3, "{answers}");

    // SAFETY: `kill` takes no pointer. The id is our child's until we have waited for it.
    assert_eq!(unsafe { libc::kill(service.0.id() as libc::pid_t, libc::SIGTERM) }, 0);
    stderr.read_to_string(&mut log).unwrap();
    assert!(service.0.wait().unwrap().success(), "{log}");
    (std::mem::take(&mut spans.lock().unwrap()), log)
}

fn children<'a>(spans: &'a [Span], parent: &Span) -> Vec<&'a Span> {
    let is_child =
        |span: &&Span| span.parent_span_id == parent.span_id && span.trace_id == parent.trace_id;
    let mut children: Vec<_> = spans.iter().filter(is_child).collect();
    children.sort_by_key(|span| &span.name);
    children
}

fn names<'a>(spans: &[&'a Span]) -> Vec<&'a str> {
    spans.iter().map(|span| &*span.name).collect()
}

#[test]
fn each_request_is_a_trace_with_its_forks_and_its_background_work_whatever_the_log_level() {
    for level in ["debug", "info", "warn"] {
        let (spans, log) = run(level);
        let requests: Vec<_> = spans.iter().filter(|span| span.name == REQUEST).collect();
        let traces: HashSet<_> = requests.iter().map(|span| &span.trace_id).collect();
        assert_eq!((requests.len(), traces.len()), (3, 3), "{spans:#?}");

        let (continued, roots): (Vec<&Span>, Vec<_>) =
            requests.iter().partition(|span| span.trace_id == [0xab; 16]);
        assert_eq!(continued[0].parent_span_id, [0xcd; 8]);
        assert!(roots.iter().all(|span| span.parent_span_id.is_empty()));
        for request in requests {
            let inside = children(&spans, request);
            assert_eq!(names(&inside), ["charge", "reserve", "task"]);
            assert_eq!(names(&children(&spans, inside[2])), ["send_mail"]);
        }

        let warnings = log.lines().filter(|line| line.contains("the card expires soon"));
        assert_eq!(warnings.filter(|line| line.contains("subsystem{name=")).count(), 3, "{log}");
        assert_eq!(log.contains("expired the unpaid orders"), level != "warn", "{log}");
    }
}

#[test]
fn a_periodic_run_is_a_trace_of_its_own_and_nothing_else_is_exported() {
    let (spans, _) = run("info");
    let expire = Some(Value::StringValue("expire".into()));
    let is_run = |span: &Span| {
        span.attributes.iter().filter_map(|it| it.value.as_ref()).any(|it| it.value == expire)
    };
    let roots: Vec<_> = spans.iter().filter(|span| span.parent_span_id.is_empty()).collect();
    assert!(roots.iter().any(|span| is_run(span)), "{spans:#?}");
    assert!(roots.iter().all(|span| is_run(span) || span.name == REQUEST), "{roots:#?}");
}
