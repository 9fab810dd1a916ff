use model::{Invocation, Outcome, Start};
use serde_json::json;

use super::*;

const ID: &str = "11111111-2222-3333-4444-555555555555";
const START: &str = "START RequestId: ID Version: 3";
const REPORT: &str =
    "REPORT RequestId: ID\tDuration: 7.50 ms\tBilled Duration: 8 ms\tMax Memory Used: 60 MB\t";

fn assemble(is_worker: bool, events: &[&str]) -> Vec<Invocation> {
    let mut all = Vec::new();
    let mut assembler = Assembler::new(is_worker, |stretch: Stretch| {
        all.push(stretch.into_invocation())
    });
    for event in events {
        assembler.push(0, "stream", &event.replace("ID", ID));
    }
    assembler.finish();
    all
}

fn run(lines: &[&str], report_tail: &str) -> Invocation {
    let report = format!("{REPORT}{report_tail}");
    assemble(
        false,
        &[&[START], lines, &["END RequestId: ID", &report]].concat(),
    )
    .remove(0)
}

#[test]
fn every_runtimes_unhandled_error_is_recognised_without_a_status() {
    let object = r#"{"errorMessage":"no","errorType":"Oops"}"#;
    let advice = "LAMBDA_WARNING: Unhandled exception. See the guide.\r";
    let cases: [&[&str]; 18] = [
        &[&format!("t\tID\tERROR\tInvoke Error \t{object}")],
        &[&format!(
            "t\tID\tERROR\t[dd.trace_id=1 dd.span_id=2] Invoke Error \t{object}"
        )],
        &[
            &format!("t\tID\tERROR\tUncaught Exception \t{object}"),
            "RequestId: ID Error: Runtime exited",
        ],
        &[&format!("ID\tInvoke Error\t{object}")],
        &["[ERROR] Oops: no\rTraceback (most recent call last):\r\u{a0}\u{a0}File \"a.py\""],
        &[&format!(
            "{advice}[ERROR] Oops: no\rTraceback (most recent call last):"
        )],
        &[&format!(
            r#"{advice}{{"log_level":"ERROR","errorMessage":"no","errorType":"Oops"}}"#
        )],
        &["no: a.Oops\na.Oops: no\n\tat a.B.c(B.java:1)"],
        &["no\n at [Source: x]: a.Oops\na.Oops: no\n at [Source: x]\n\tat a.B.c(B.java:1)"],
        &[&format!("2027/01/02 03:04:05 {object}")],
        &[
            &json!({"level": "INFO", "msg": object}).to_string(),
            "the process should exit",
        ],
        &[&format!("time=t level=INFO msg={}", json!(object))],
        &["t\tID\tfail\tOops: no\n   at A.B()"],
        &["t\tID\tfail\tA.Oops (0x80004005): no\n   at A.B()"],
        &[
            "Error raised from handler method",
            "{\n  \"errorMessage\": \"no\",\n  \"errorType\": \"Oops\"\n}",
        ],
        &[&format!("Error raised from handler method\n{object}")],
        &[r#"{"log_level":"ERROR","errorMessage":"no","errorType":"Oops","requestId":"ID"}"#],
        &[
            r#"{"level":"ERROR","requestId":"ID","message":{"errorType":"Oops","errorMessage":"no"}}"#,
        ],
    ];
    for lines in cases {
        let found = run(lines, "");
        assert_eq!(found.outcome, Outcome::Error, "{lines:?}");
        assert!(found.error_type.unwrap().ends_with("Oops"), "{lines:?}");
        assert_eq!(found.error_message.as_deref(), Some("no"), "{lines:?}");
    }
}

#[test]
fn rust_and_go_failures_have_no_type_of_their_own() {
    let span = json!({"requestId": "ID", "name": "Lambda runtime invoke"});
    let panicked =
        json!({"level": "ERROR", "fields": {"message": "user handler panicked"}, "span": span});
    let cases: [&[&str]; 4] = [
        &[r#"ERROR Lambda runtime invoke{requestId="ID"}: Error("no", line: 1)"#],
        &["ERROR Lambda runtime invoke{requestId=\"ID\"}: no\n\nCaused by:\n    timed out"],
        &[&panicked.to_string()],
        &[
            "panic: no",
            "",
            "goroutine 1 [running]:",
            "main.main()",
            "\t/app/main.go:3 +0x1",
        ],
    ];
    for lines in cases {
        assert_eq!(run(lines, "").outcome, Outcome::Error, "{lines:?}");
    }
}

#[test]
fn an_error_that_the_handler_survives_is_not_a_failed_invocation() {
    let node = |message| {
        json!({"level": "ERROR", "message": {"errorType": "E", "errorMessage": message}})
            .to_string()
    };
    let cases: [&[&str]; 8] = [
        &["t\tID\tERROR\tcould not mail"],
        &["[ERROR]\tt\tID\tretrying\nTraceback (most recent call last):"],
        &["REPORT of the day"],
        &[r#"ERROR Lambda runtime invoke{requestId="ID"}: could not mail"#],
        &[
            r#"ERROR Lambda runtime invoke{requestId="ID"}: Timeout(3)"#,
            r#" INFO Lambda runtime invoke{requestId="ID"}: sent"#,
        ],
        &[
            &node("no"),
            r#"{"level":"INFO","requestId":"ID","message":"carrying on"}"#,
        ],
        &[&node("one record"), &node("another")],
        &[
            "t\tID\tfail\tOops: no\n   at A.B()",
            "t\tID\tinfo\tcarrying on",
        ],
    ];
    for lines in cases {
        assert_eq!(run(lines, "").outcome, Outcome::Ok, "{lines:?}");
    }
}

#[test]
fn timeouts_and_crashes_are_told_apart_even_after_the_report() {
    let timed_out = "2027-01-02T03:04:05.000Z ID Task timed out after 3.00 seconds";
    let killed = "RequestId: ID Error: Runtime exited with error: signal: killed";
    assert_eq!(run(&["x"], "Status: timeout").outcome, Outcome::Timeout);
    for (line, outcome) in [
        (timed_out, Outcome::Timeout),
        (killed, Outcome::OutOfMemory),
    ] {
        assert_eq!(run(&[line], "").outcome, outcome);
        let late = assemble(false, &[START, REPORT, line]);
        assert_eq!(
            late.iter().map(|it| it.outcome).collect::<Vec<_>>(),
            [outcome]
        );
    }
}

#[test]
fn starts_are_told_apart() {
    let restored = run(
        &["x"],
        "Restore Duration: 300.5 ms\tBilled Restore Duration: 90 ms",
    );
    assert!(restored.cold);
    assert_eq!(restored.start, Some(Start::SnapStart));
    assert_eq!(restored.init_ms, Some(300.5));
    assert_eq!(restored.duration_ms, Some(7.5));

    let ahead = assemble(false, &["INIT_REPORT Init Duration: 90 ms", START, REPORT]).remove(0);
    assert!(!ahead.cold);
    assert_eq!(ahead.start, Some(Start::Provisioned));

    let init = "INIT_REPORT Init Duration: 2 ms\tPhase: invoke\tStatus: error\tError Type: Runtime.InvalidEntrypoint";
    let exited = "RequestId: ID Error: no such file\nRuntime.InvalidEntrypoint";
    let broken = assemble(false, &[init, START, exited, REPORT]).remove(0);
    assert_eq!(broken.outcome, Outcome::InitError);
    assert_eq!(
        broken.error_type.as_deref(),
        Some("Runtime.InvalidEntrypoint")
    );
}

#[test]
fn a_trace_is_joined_and_one_records_error_is_never_joined_to_the_next() {
    let head = "Traceback (most recent call last):";
    let frame = "  File \"h.py\"";
    let whole = format!("ERROR 1\r{head}\r{frame}\rInvalid: 1 error\rtax\r  Field required");
    let batch = "BatchProcessingError: All records failed processing.";
    let cases: [(&[&str], &[usize]); 11] = [
        (&[head, frame, "A: 1", head, frame, "B: 2"], &[3, 3]),
        (
            &[
                "ERROR 1", head, frame, "A: a", "ERROR 2", head, frame, "B: b",
            ],
            &[4, 4],
        ),
        (
            &[
                head, frame, "A: a", "ERROR 1", head, frame, "B: b", "ERROR 2",
            ],
            &[3, 1, 3, 1],
        ),
        (
            &[
                head,
                frame,
                "A: a",
                "",
                "During handling of the above",
                "",
                head,
                frame,
                "B: b",
                "next one",
            ],
            &[9, 1],
        ),
        (&[&whole, "next one"], &[6, 1]),
        (&["OneException: 1", "OtherException: 2"], &[1, 1]),
        (
            &[
                head,
                frame,
                "Invalid: 1 error",
                "tax",
                "  Field required",
                "next one",
            ],
            &[5, 1],
        ),
        (
            &[
                head, frame, batch, head, frame, "A: a", head, frame, "B: b", "next one",
            ],
            &[9, 1],
        ),
        (
            &[
                "ERROR 1",
                "a.BException: no",
                "\tat a.B.c(B.java:1)",
                "Caused by: a.C",
                "\t... 3 more",
                "INFO 2",
            ],
            &[5, 1],
        ),
        (
            &[
                "TypeError: no",
                "    at f (a.js:1:2) {",
                "  code: 1",
                "} {",
                "  id: 1",
                "}",
                "Error: next",
            ],
            &[6, 1],
        ),
        (
            &["INFO got 1", head, frame, "A: a", "got 2", "  with details"],
            &[1, 3, 2],
        ),
    ];
    for (events, lengths) in cases {
        for is_worker in [false, true] {
            let lines = assemble(is_worker, &[&[START], events].concat())
                .remove(0)
                .lines;
            let found: Vec<_> = lines.iter().map(|line| line.text.lines().count()).collect();
            assert_eq!(found, lengths, "{events:?}");
        }
    }
}

#[test]
fn a_log_shippers_wrapping_is_taken_off() {
    let lines = [
        "INFO got 1",
        "ERROR failed",
        "Traceback (most recent call last):",
        "  File \"w.py\"",
        "Oops: no",
    ];
    let shipped = lines.map(|line| json!({"log": line}).to_string());
    let found = assemble(true, &shipped.each_ref().map(String::as_str))
        .remove(0)
        .lines;
    assert_eq!(found.len(), 2);
    assert_eq!(found[1].text, lines[1..].join("\n"));
}
