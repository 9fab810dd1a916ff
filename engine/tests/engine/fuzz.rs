//! Seeded mutations of real inputs, fed to each parser that Nixie wrote. `NIXIE_FUZZ_ROUNDS` runs more.

use model::{Edit, ErrorKind, Kind, ListQuery, LogQuery, Place, Request, Selection};
use nixie_engine::{Config, config::Mask, payload};
use sandbox::Content;

use crate::support::*;

const PIECES: [&str; 30] = [
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    " ",
    "$",
    ".",
    "-",
    "=",
    "<",
    "é",
    "東",
    "\u{a0}",
    "“",
    "\\u00",
    "\\ud800",
    "1e999999999",
    "99999999999999999999",
    "null",
    "==",
    "REPORT ",
    "Traceback (",
];

fn mutate(rng: &mut fastrand::Rng, seeds: &[&str]) -> String {
    let mut text = seeds[rng.usize(..seeds.len())].to_owned();
    for _ in 0..rng.usize(..4) {
        let from = text.floor_char_boundary(rng.usize(..=text.len()));
        let to = text.floor_char_boundary(from + [0, 1, 5, 1000][rng.usize(..4)]);
        text.replace_range(
            from..to,
            if rng.u8(..5) == 0 {
                seeds[rng.usize(..seeds.len())]
            } else {
                PIECES[rng.usize(..PIECES.len())]
            },
        );
    }
    text
}

const BODIES: [&str; 5] = [
    r#"{"a":{"b":[1,{"c":"x\u00e9"}]},"id":"ORD-123456","a":2}"#,
    r#"{"Type":"Notification","TopicArn":"t","MessageId":"m","Message":"{\"a\":{\"b\":1}}","MessageAttributes":{"k":{"Value":"v"}}}"#,
    r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"detail-type":"d","source":"s","detail":"eyJhIjp7ImIiOjF9fQ=="}}"#,
    "H4sIAAAAAAAAA6tWSlSyMqwFAK+sG1YHAAAA",
    r#"{"Records":[{"eventSource":"aws:s3","Sns":{"Message":"\"[]\""}}]}"#,
];
const LINES: [&str; 8] = [
    "START RequestId: 11111111-2222-3333-4444-555555555555 Version: 1",
    "REPORT RequestId: 11111111-2222-3333-4444-555555555555\tDuration: 1.5 ms\tInit Duration: 2 ms\tStatus: error",
    "t\t11111111-2222-3333-4444-555555555555\tERROR\tInvoke Error \t{\"errorType\":\"A\",\"errorMessage\":\"ORD-123456 'x'\",\"stack\":[\"s\"]}",
    "[ERROR] KeyError: 'a'\rTraceback (most recent call last):\r\u{a0}\u{a0}File",
    r#"{"type":"platform.report","record":{"requestId":"r","metrics":{"durationMs":1}}}"#,
    r#"{"log":"{\"level\":\"error\",\"err\":{\"message\":\"ORD-123456\"}}"}"#,
    "no: a.B\na.B: no\n\tat c",
    "INFO order ORD-123456 message id 11111111-2222-3333-4444-555555555555",
];
const QUERIES: [&str; 4] = [
    "$.a.b[*].c=\"x\" -attr.k~v",
    "age>2h sent<2027-01-02T03:00+01:00 receives>=3 $.a>2027-01-02 3:00 +01",
    "$[\"a\"]>1e5 group:g is:back",
    "“é x” 'y' cause:1",
];
const FILES: [&str; 4] = [
    "title\nbody;group;attr.k\n\"a;\"\"b\";g;v\r\n",
    "{\"body\":\"a\",\"attributes\":{\"k\":{\"DataType\":\"Binary\",\"BinaryValue\":\"AA==\"}}}\n",
    r#"{"Messages":[{"Body":"a","Attributes":{"MessageGroupId":"g"}}]}"#,
    r#"[{"a":1},"b"]"#,
];

#[test]
fn mangled_input_is_read_or_refused_and_never_panics() {
    for round in 0..std::env::var("NIXIE_FUZZ_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap()) {
        let mask = Mask {
            paths: vec!["$.a.b".into()],
            attributes: vec!["k".into()],
            patterns: vec!["x+".into()],
        };
        rig_with(
            Config {
                mask: if round % 2 == 0 {
                    Mask::default()
                } else {
                    mask
                },
                ..Config::default()
            },
            async |rig| {
                let (rng, actor, dlq) = (
                    &mut fastrand::Rng::with_seed(round),
                    operator(),
                    &"orders-dlq".into(),
                );
                {
                    let world = &mut *rig.sandbox.world();
                    world.add_trigger("orders", "f", 10);
                    world
                        .queue("orders")
                        .tags
                        .insert("nixie:log-groups".into(), "worker".into());
                    for n in 0..2000 {
                        world.log(
                            ["/aws/lambda/f", "worker"][n % 2],
                            "s",
                            world.now,
                            mutate(rng, &LINES),
                        );
                    }
                    for body in (0..150).map(|_| mutate(rng, &BODIES)) {
                        let tokens = |text: &str| text.split_whitespace().collect::<String>();
                        assert_eq!(
                            tokens(&payload::format(&body)),
                            tokens(&body),
                            "formatting changes only spaces"
                        );
                        world.dead_letter("orders", Content::new(body));
                    }
                }
                rig.scan("orders-dlq").await;
                let listing = rig.list("orders-dlq", Place::Queue, "").await;
                // The logs are joined in a task of its own, whose panic leaves them unread.
                assert!(
                    !listing.explaining && listing.causes.iter().all(|cause| cause.logs_read),
                    "{:?}",
                    listing.gaps
                );
                for line in listing.lines {
                    payload::tree(
                        &rig.engine
                            .message(&actor, dlq, Place::Queue, &line.id, PATIENT)
                            .await
                            .unwrap()
                            .payload,
                    );
                }
                assert!(
                    rig.engine
                        .log_report(
                            &actor,
                            &"f".into(),
                            LogQuery {
                                since: 60,
                                ..LogQuery::default()
                            },
                            PATIENT
                        )
                        .await
                        .unwrap()
                        .is_some()
                );
                for _ in 0..60 {
                    let query = ListQuery {
                        search: mutate(rng, &QUERIES),
                        limit: 5,
                        ..ListQuery::default()
                    };
                    let path = mutate(rng, &["$.a.b[0]", "$.a", "$.n.m"]);
                    let edit = if rng.bool() {
                        Edit::Remove(path)
                    } else {
                        Edit::Set {
                            path,
                            value: mutate(rng, &["1", "{}"]),
                        }
                    };
                    let file = rig.dir.path().join("file");
                    std::fs::write(&file, mutate(rng, &FILES)).unwrap();
                    let errors = [
                        rig.engine
                            .listing(&actor, dlq, Place::Queue, query, PATIENT)
                            .await
                            .err(),
                        rig.engine
                            .preview(
                                &actor,
                                Request {
                                    edits: vec![edit],
                                    one_pass: false,
                                    ..request(Kind::Redrive, "orders-dlq", Selection::All)
                                },
                            )
                            .await
                            .err(),
                        rig.engine
                            .preview_import(
                                &actor,
                                Request::new(Kind::Import, &"orders".into()),
                                std::fs::File::open(file).unwrap(),
                            )
                            .await
                            .err(),
                    ];
                    errors
                        .iter()
                        .flatten()
                        .for_each(|error| assert_eq!(error.kind, ErrorKind::Invalid, "{error}"));
                }
            },
        );
    }
}
