//! What frameworks put in a queue: finding it, masking it, editing it and sending it home.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use model::{Actor, Detail, Edit, Evidence, Kind, ListQuery, Place, Request, Role, Selection};
use nixie_engine::{Config, config::Mask, payload::decode};
use sandbox::Content;
use serde_json::{Value, json};

use crate::support::*;

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn order(id: &str) -> Value {
    json!({"order": id, "customer": {"email": "secret@example.com"}})
}

fn celery(args: Value) -> String {
    let body = json!([args, {}, {"callbacks": null, "chord": null}]).to_string();
    let headers = json!({"task": "shop.ship", "id": "0a0a0a0a-task", "argsrepr": "({'email': 'secret@example.com'},)"});
    let envelope = json!({"body": base64(body), "content-type": "application/json", "headers": headers, "properties": {"body_encoding": "base64"}});
    base64(envelope.to_string())
}

fn dramatiq(args: Value) -> String {
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1, in ship\nOops: card declined\n";
    let message = json!({"queue_name": "orders", "actor_name": "ship", "args": args, "kwargs": {}, "options": {"retries": 3, "traceback": traceback}});
    base64(message.to_string())
}

fn nservicebus(id: &str) -> String {
    let headers = json!({
        "NServiceBus.MessageId": "m", "NServiceBus.FailedQ": "orders",
        "NServiceBus.ExceptionInfo.ExceptionType": "Shop.Oops", "NServiceBus.ExceptionInfo.Message": "card declined",
    });
    json!({"Headers": headers, "Body": base64(format!("\u{feff}{}", order(id)))}).to_string()
}

fn rebus(id: &str) -> String {
    let details = "System.AggregateException: 5 unhandled exceptions (card declined)\n ---> Shop.Oops: card declined\n   at Shop.Handler.Handle()";
    let headers =
        json!({"rbs2-msg-id": "m", "rbs2-source-queue": "orders", "rbs2-error-details": details});
    json!({"headers": headers, "body": base64(order(id).to_string())}).to_string()
}

fn protobuf(id: &str) -> String {
    let text = |tag: u8, text: &str| [&[tag, text.len() as u8], text.as_bytes()].concat();
    base64(
        [
            text(0x0a, id),
            vec![0x20, 0xc1, 0x03],
            text(0x2a, "secret@example.com"),
        ]
        .concat(),
    )
}

fn pointer(key: &str) -> String {
    json!(["software.amazon.payloadoffloading.PayloadS3Pointer", {"s3BucketName": "big", "s3Key": key}]).to_string()
}

/// One body of each kind, with the order `ORD-100` and so on inside.
fn bodies() -> Vec<String> {
    let id = |n: usize| format!("ORD-{}", 100 + n);
    let padded = json!({"order": id(5), "customer": {"email": "secret@example.com"}, "note": "x".repeat(60)});
    let wrapped = base64(padded.to_string())
        .as_bytes()
        .chunks(76)
        .map(|line| str::from_utf8(line).unwrap())
        .collect::<Vec<_>>()
        .join("\r\n");
    let avro = [
        b"\x02\x0e",
        id(9).as_bytes(),
        b"\x80\x01\x24secret@example.com\x00",
    ]
    .concat();
    vec![
        celery(json!([order(&id(0))])),
        celery(json!([order(&id(1)), 2])),
        dramatiq(json!([order(&id(2))])),
        nservicebus(&id(3)),
        rebus(&id(4)),
        wrapped,
        json!({"kind": "x", "blob": base64(order(&id(6)).to_string())}).to_string(),
        json!({"specversion": "1.0", "source": "/s", "data": order(&id(7)).to_string()})
            .to_string(),
        protobuf(&id(8)),
        base64(avro),
        pointer("k"),
    ]
}

async fn fill(rig: &Rig, bodies: Vec<String>) -> Vec<String> {
    rig.sandbox
        .world()
        .objects
        .insert("big/k".into(), order("ORD-110").to_string().into());
    let ids = bodies
        .into_iter()
        .map(|body| {
            rig.sandbox
                .world()
                .dead_letter("orders", Content::new(body))
        })
        .collect();
    rig.scan("orders-dlq").await;
    ids
}

async fn found(rig: &Rig, query: &str) -> Vec<String> {
    rig.list("orders-dlq", Place::Queue, query)
        .await
        .lines
        .into_iter()
        .map(|line| line.id)
        .collect()
}

async fn detail(rig: &Rig, id: &str) -> Detail {
    rig.engine
        .message(&operator(), &"orders-dlq".into(), Place::Queue, id, PATIENT)
        .await
        .unwrap()
}

#[test]
fn every_payload_is_searchable() {
    rig(async |rig| {
        let ids = fill(&rig, bodies()).await;
        for (n, id) in ids.iter().enumerate() {
            assert_eq!(
                found(&rig, &format!("ORD-{}", 100 + n)).await,
                [id.as_str()]
            );
        }
        for (query, n) in [
            ("$.order=ORD-100", 0),
            ("$[0][0].order=ORD-100 $.headers.task=shop.ship", 0),
            ("$.args[0].order=ORD-102 task:ship", 2),
            ("$.order=ORD-103", 3),
            ("$.blob.order=ORD-106", 6),
            ("$.data.order=ORD-107", 7),
            ("$.1=ORD-108 $.4=449", 8),
            ("$.order=ORD-110", 10),
        ] {
            assert_eq!(found(&rig, query).await, [ids[n].clone()], "{query}");
        }
        assert!(
            rig.list("orders-dlq", Place::Queue, "absent")
                .await
                .unreadable
                .is_none()
        );

        let job = rig
            .run(request(Kind::Delete, "orders-dlq", matching("ORD-110")))
            .await;
        assert_eq!(job.counts.done, 1);
    });
}

#[test]
fn an_s3_key_is_found_as_it_was_written() {
    rig(async |rig| {
        let event = json!({"Records": [{"eventSource": "aws:s3", "s3": {"object": {"key": "spring+stock/a%40b.csv"}}}]});
        let ids = fill(&rig, vec![event.to_string()]).await;
        assert_eq!(found(&rig, r#""spring stock/a@b""#).await, ids);
    });
}

#[test]
fn masks_reach_whatever_is_decoded() {
    for path in ["$..email", "$.customer.email"] {
        let mask = Mask {
            paths: vec![path.into()],
            ..Mask::default()
        };
        rig_with(
            Config {
                mask,
                ..Config::default()
            },
            async |rig| {
                let ids = fill(&rig, bodies()).await;
                assert_eq!(found(&rig, "secret@example").await, [""; 0], "{path}");
                for (n, id) in ids.iter().enumerate() {
                    let detail = detail(&rig, id).await;
                    let decoded = decode(&detail.message.body);
                    let shown = format!(
                        "{detail:?} {:?} {:?}",
                        decoded.envelopes,
                        decoded.texts_in_fields()
                    );
                    assert!(!shown.contains("secret@"), "{path}: {shown}");
                    assert_eq!(
                        found(&rig, &format!("ORD-{}", 100 + n)).await,
                        [id.as_str()],
                        "{path}"
                    );
                }
            },
        );
    }
}

#[test]
fn a_search_says_what_it_could_not_read_and_never_selects_it() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("GetObject".into(), "AccessDenied".into());
        let mut random = fastrand::Rng::with_seed(1);
        let ciphertext = base64((0..300).map(|_| random.u8(..)).collect::<Vec<_>>());
        let ids = fill(
            &rig,
            vec![pointer("k"), ciphertext, order("ORD-1").to_string()],
        )
        .await;
        let unreadable = rig
            .list("orders-dlq", Place::Queue, "ORD-110")
            .await
            .unreadable
            .unwrap();
        assert_eq!(unreadable.count, 2);
        assert!(
            unreadable.to_string().contains("s3:GetObject"),
            "{unreadable}"
        );
        assert_eq!(found(&rig, "-ORD-110").await, [ids[2].clone()]);

        let job = rig
            .run(request(Kind::Delete, "orders-dlq", matching("ORD-110")))
            .await;
        assert!(!job.complete && job.status.unwrap().contains("2 payloads"));
    });
}

#[test]
fn every_frameworks_stated_error_is_read() {
    rig(async |rig| {
        let symfony = r#"O:8:\"Envelope\":1:{s:20:\"\0Stamp\0exceptionClass\";s:9:\"App\\Oops\";s:22:\"\0Stamp\0exceptionMessage\";s:13:\"card declined\";s:5:\"other\";N;}"#;
        let attributes =
            json!({"ErrorMessage": {"Type": "String", "Value": "Oops: card declined"}});
        let through_topic = json!({"Type": "Notification", "TopicArn": "t", "Message": "{}", "MessageAttributes": attributes});
        let bodies = vec![
            dramatiq(json!([])),
            nservicebus("a"),
            rebus("b"),
            symfony.into(),
            through_topic.to_string(),
        ];
        let brighter =
            Content::new("{}").with("bag", "String", r#"{"rejectionMessage":"card declined"}"#);
        rig.sandbox.world().dead_letter("orders", brighter);
        fill(&rig, bodies).await;
        for id in found(&rig, "").await {
            let detail = detail(&rig, &id).await;
            assert_eq!(detail.evidence, Evidence::Stated);
            assert!(
                detail.error.as_ref().unwrap().ends_with("card declined"),
                "{:?}",
                detail.error
            );
        }
    });
}

#[test]
fn tasks_can_be_grouped_by_name() {
    rig(async |rig| {
        let laravel = json!({"uuid": "u", "displayName": "App\\Jobs\\Ship", "job": "Handler@call", "data": {}});
        fill(
            &rig,
            vec![celery(json!([1])), celery(json!([2])), laravel.to_string()],
        )
        .await;
        let query = ListQuery {
            breakdown: Some("task".into()),
            ..ListQuery::default()
        };
        let listing = rig
            .engine
            .listing(
                &operator(),
                &"orders-dlq".into(),
                Place::Queue,
                query,
                PATIENT,
            )
            .await
            .unwrap()
            .unwrap();
        let shares: Vec<_> = listing
            .breakdown
            .iter()
            .map(|share| (&*share.label, share.count))
            .collect();
        assert_eq!(shares, [("shop.ship", 2), ("App\\Jobs\\Ship", 1)]);
        assert_eq!(found(&rig, &listing.breakdown[1].term).await.len(), 1);
    });
}

#[test]
fn an_edit_goes_into_the_real_payload_or_is_refused() {
    let edited = |body: &str, path: &str| {
        let editor = nixie_engine::payload::Editor::new(&[Edit::Set {
            path: path.into(),
            value: "0".into(),
        }])
        .unwrap();
        editor
            .apply(&model::Message {
                body: body.into(),
                ..Default::default()
            })
            .map(|message| message.body)
    };
    let mut taxed = order("a");
    taxed["tax"] = json!(0);
    assert_eq!(
        edited(&celery(json!([order("a")])), "$.tax"),
        Ok(celery(json!([taxed])))
    );
    assert_eq!(
        edited(&celery(json!([order("a"), 2])), "$[0][0].tax"),
        Ok(celery(json!([taxed, 2])))
    );
    for path in ["$.tax", "$.args[0].tax"] {
        assert_eq!(
            edited(&dramatiq(json!([order("a")])), path),
            Ok(dramatiq(json!([taxed])))
        );
    }
    assert_eq!(
        decode(&edited(&nservicebus("a"), "$.tax").unwrap()).payload,
        taxed.to_string()
    );
    let event = |data: &Value| {
        json!({"specversion": "1.0", "source": "/s", "data": data.to_string()}).to_string()
    };
    assert_eq!(edited(&event(&order("a")), "$.data.tax"), Ok(event(&taxed)));

    for body in [
        pointer("k"),
        protobuf("ORD-1"),
        celery(json!([1, 2])),
        dramatiq(json!([1, 2])),
        event(&taxed),
    ] {
        assert!(edited(&body, "$.tax").is_err(), "{body}");
    }
    assert!(edited(&pointer("k"), "$[1].s3Key").is_err());
}

#[test]
fn an_error_queues_messages_go_to_the_queue_that_their_headers_name() {
    rig(async |rig| {
        rig.sandbox.world().create_queue("error", &[]);
        for body in [
            nservicebus("a"),
            rebus("b"),
            dramatiq(json!([])),
            "no headers".into(),
        ] {
            rig.sandbox.world().send("error", Content::new(body));
        }
        rig.scan("error").await;
        let redrive = Request {
            one_pass: false,
            ..request(Kind::Redrive, "error", Selection::All)
        };
        let mut narrow = Actor::with_role("narrow", Role::Operator);
        narrow.grants[0].queues = "error".into();
        assert_eq!(
            rig.engine
                .preview(&narrow, redrive.clone())
                .await
                .unwrap()
                .preview
                .unrouted,
            4
        );

        rig.run(redrive).await;
        assert_eq!(rig.bodies("orders").len(), 3);
        assert_eq!(rig.bodies("error"), ["no headers"]);
    });
}

#[test]
fn the_source_setting_names_where_an_error_queues_messages_go() {
    let rule = "[[queue]]\nname = \"failed\"\nsource = \"orders\"";
    rig_with(toml::from_str(rule).unwrap(), async |rig| {
        rig.sandbox.world().create_queue("failed", &[]);
        rig.sandbox
            .world()
            .send("failed", Content::new("no headers"));
        rig.run(request(Kind::Redrive, "failed", Selection::All))
            .await;
        assert_eq!(rig.bodies("orders"), ["no headers"]);
    });
}
