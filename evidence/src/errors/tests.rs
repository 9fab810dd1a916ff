use serde_json::json;

use super::*;
use crate::records::{Assembler, Stretch};

/// The gist of each error in a worker's log.
fn gists(log: &str) -> Vec<String> {
    let mut records = Vec::new();
    let mut assembler = Assembler::new(true, |stretch: Stretch| records.extend(stretch.records));
    log.lines()
        .for_each(|line| assembler.push(0, "stream", line));
    assembler.finish();
    let failures = records
        .iter()
        .flat_map(|record| read(record).into_failures());
    let gists = failures
        .map(|failure| Gist::of(&failure.root))
        .filter(|gist| gist.substance == Substance::Telling);
    gists
        .map(|gist| {
            Fault {
                kind: gist.kind,
                message: Some(gist.message),
            }
            .to_string()
        })
        .collect()
}

#[track_caller]
fn assert_root(log: impl ToString, expected: &str) {
    assert_eq!(gists(&log.to_string()), [expected]);
}

fn traceback(function: &str, error: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/app/shop.py\", line 3, in {function}\n    work()\n{error}"
    )
}

#[test]
fn chains_lead_to_their_root() {
    assert_root(
        "12:00:00.000 [t-1] ERROR a.Worker - failed\njava.lang.RuntimeException: wrapped\n\tat a.B.c(B.java:1)\n\
         \tSuppressed: a.Other: x\n\tCaused by: a.Aside: y\nCaused by: com.shop.Shop$OutOfStock: none left\n\t... 3 more",
        "OutOfStock: none left",
    );
    assert_root(
        "TypeError: fetch failed\n    at f (/app/a.js:1:1) {\n  [cause]: Error: connect ECONNREFUSED\n      at g (node:net:1:1)\n}",
        "Error: connect ECONNREFUSED",
    );
    assert_root(
        "fail: Shop.Worker[0]\n      Could not ship\n      System.Exception: wrapped\n       ---> System.Net.Sockets.SocketException (111): Connection refused\n         at A.B()",
        "SocketException: Connection refused",
    );
    assert_root(
        "ERROR could not ship\n\nCaused by:\n    0: calling the carrier\n    1: connection reset",
        "calling the carrier: connection reset",
    );
    assert_root(
        "E, [2027-01-04T10:00:00 #1] ERROR -- : /app/a.rb:3:in `ship': key not found: :tax (KeyError)\n\tfrom /app/a.rb:9:in `run'",
        "KeyError: key not found: :tax",
    );
    assert_root(
        "[2027-01-04T10:00:00+00:00] app.ERROR: PDOException: gone away in /app/a.php:3\nStack trace:\n#0 /app/b.php(1): run()\nNext RuntimeException: wrapped",
        "PDOException: gone away",
    );
    let cause = "\n\nThe above exception was the direct cause of the following exception:\n\n";
    assert_root(
        traceback("a", "socket.timeout: timed out") + cause + &traceback("b", "shop.Failed: x"),
        "timeout: timed out",
    );
}

#[test]
fn a_missed_lookup_is_the_root_only_if_nothing_else_then_failed() {
    let context = "\n\nDuring handling of the above exception, another exception occurred:\n\n";
    let missed = traceback("price", "KeyError: 'tax'") + context;
    assert_root(
        missed.clone() + &traceback("price", "Invalid: bad order"),
        "KeyError: 'tax'",
    );
    assert_root(
        missed + &traceback("fetch", "HTTPError: 503"),
        "HTTPError: 503",
    );
}

#[test]
fn wrapped_text_keeps_its_end() {
    for (text, root) in [
        (
            r#"process order ORD-1: book: Post "http://c/x": dial tcp 192.0.2.1:80: connect: connection refused"#,
            "connect: connection refused",
        ),
        (
            "process order ORD-1: Depot Leeds is closed",
            "Depot Leeds is closed",
        ),
        (
            "handle message: charge: status 503: upstream: try again later on",
            "status 503: upstream: try again later on",
        ),
        ("order 48113: currency: required", "currency: required"),
        (
            "save: operation error DynamoDB: PutItem, https response error StatusCode: 400, RequestID: A1, ThrottlingException: slow down",
            "ThrottlingException: slow down",
        ),
    ] {
        assert_root(
            json!({"level": "ERROR", "msg": "failed", "err": text}),
            root,
        );
        assert_root(
            format!("time=t level=ERROR msg=failed err={}", json!(text)),
            root,
        );
    }
}

#[test]
fn structured_loggers_are_read_by_their_fields() {
    let stack = "Oops: no luck\n    at ship (/app/a.js:1:1)";
    let wrapped = format!("Error: outer\n    at run (/app/a.js:1:1)\ncaused by: {stack}");
    for line in [
        json!({"level": 50, "err": {"type": "Error", "message": "outer: no luck", "stack": wrapped}, "msg": "failed"}),
        json!({"level": "error", "message": "failed no luck", "stack": stack.replace("Oops", "a.Oops")}),
        json!({"level": "ERROR", "error": {"name": "Error", "message": "outer", "cause": {"name": "Oops", "message": "no luck"}}}),
        json!({"level": "error", "event": "failed", "exception": [{"exc_type": "Outer"}, {"exc_type": "Oops", "exc_value": "no luck"}]}),
        json!({"level": "WARNING", "message": "skipping", "exception": traceback("f", "Oops: no luck")}),
        json!({"@l": "Error", "@mt": "Failed {Id}", "@x": "Shop.Oops: no luck\n   at A.B()"}),
        json!({"log.level": "ERROR", "message": "failed", "error.type": "a.Oops", "error.message": "no luck"}),
        json!({"level": "ERROR", "message": "failed", "thrown": {"name": "a.Outer", "cause": {"name": "a.Oops", "message": "no luck"}}}),
        json!({"text": traceback("f", "Oops: no luck"), "record": {"level": {"name": "ERROR"}, "message": "failed"}}),
        json!({"level": "error", "msg": "failed", "error": "no luck", "error_type": "*shop.Oops", "stacktrace": "main.run\n\t/a.go:1"}),
    ] {
        assert_root(line, "Oops: no luck");
    }
}

#[test]
fn a_line_with_no_level_can_be_an_error() {
    assert_root(
        "Unexpected message handler failure: card declined",
        "card declined",
    );
    assert_root(
        "2027/01/04 10:00:00 could not process message 1234: card declined",
        "card declined",
    );
    assert_root(
        "Task shop.ship[1] raised unexpected: KeyError('tax')",
        "KeyError: 'tax'",
    );
}

#[test]
fn what_only_says_that_something_failed_is_no_error() {
    for line in [
        "ERROR Failed to process order ORD-1234",
        "stored 3 messages; 0 errors",
        "Unexpected message handler failure: fetch failed",
        r#"{"level":"error","msg":"processing error","err":{}}"#,
        r#"{"level":"info","msg":"done","error":null}"#,
        r#"INFO got {"note":"ValueError: a customer wrote this"}"#,
        "FullBatchFailureError: All records failed processing. See individual errors below.",
    ] {
        assert_eq!(gists(line), [""; 0], "{line}");
    }
}

#[test]
fn a_batchs_wrapper_gives_each_records_error() {
    let wrapper = traceback(
        "run",
        "a.BatchProcessingError: All records failed processing.",
    );
    let python = [wrapper, traceback("f", "A: one"), traceback("g", "B: two")].join("\n\n");
    assert_eq!(gists(&python), ["A: one", "B: two"]);
    let members = json!([{"errorType": "A", "errorMessage": "one"}, {"errorType": "B", "errorMessage": "two"}]);
    let error = json!({"errorType": "FullBatchFailureError", "errorMessage": "All failed", "recordErrors": members});
    assert_eq!(
        gists(&format!("Invoke Error \t{error}")),
        ["A: one", "B: two"]
    );
    let inspected = "FullBatchFailureError: All failed\n    at f (a.js:1:1) {\n  recordErrors: [\n    AError: one\n        at g (a.js:1:1),\n    BError: two\n        at h (a.js:1:1)\n  ]\n}";
    assert_eq!(gists(inspected), ["AError: one", "BError: two"]);
}

#[test]
fn a_validation_error_starts_with_its_field() {
    let pydantic = "pydantic_core.ValidationError: 1 validation error for Order\ntotal.tax\n  Field required [type=missing, input_value={}]";
    assert_root(
        traceback("f", pydantic),
        "ValidationError: total.tax: Field required",
    );
    assert_root(
        traceback("f", "ValidationError: {'tax': ['Missing data.']}"),
        "ValidationError: tax: Missing data.",
    );
    let zod = serde_json::to_string_pretty(
        &json!([{"code": "invalid_type", "path": ["tax"], "message": "Required"}]),
    )
    .unwrap();
    assert_root(
        format!("ZodError: {zod}\n    at parse (a.js:1:1)"),
        "ZodError: tax: Required",
    );
    let jackson = "a.MismatchedInputException: not a number\n at [Source: x] (through reference chain: a.Order[\"tax\"])\n\tat a.B.c(B.java:1)";
    assert_root(jackson, "MismatchedInputException: tax: not a number");
}

#[test]
fn a_librarys_own_wording_is_cut_to_what_matters() {
    for (log, root) in [
        (
            r#"app.ERROR: Failed {"exception":"[object] (App\\Oops(code: 0): no luck at /app/a.php:1)"} []"#,
            "Oops: no luck",
        ),
        (
            "ERROR key not found: :tax (KeyError)",
            "KeyError: key not found: :tax",
        ),
        (
            r#"ERROR Error("missing field `sku`", line: 1, column: 24)"#,
            "Error: missing field `sku`",
        ),
        (
            "thread 'main' panicked at src/main.rs:1:1:\nno luck today",
            "no luck today",
        ),
        (
            "ERROR save: AccessDenied: User: arn:x is not authorized to perform: s3:GetObject on y",
            "AccessDenied: not authorized to perform s3:GetObject",
        ),
        (
            "java.lang.RuntimeException: x\nCaused by: java.net.ConnectException\n\tat a.B.c(B.java:1)\nCaused by: java.nio.ClosedChannelException\n\tat a.B.d(B.java:2)",
            "ConnectException: ClosedChannelException",
        ),
        (
            "worker 3: order ORD-1234: reserve: wanted 3, only 1 left",
            "reserve: wanted 3, only 1 left",
        ),
    ] {
        assert_root(log, root);
    }
}
