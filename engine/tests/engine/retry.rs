//! Trying a few first, following results, replaying, and messages in and out.

use model::{Edit, Fate, JobState, Kind, Place, Request, Selection::All, TriggerChange};
use nixie_engine::Format;
use sandbox::{
    Content, Runtime, Subscription,
    consumer::{Function, Logs, Verdict, throw},
    function_arn, queue_arn,
};

use crate::support::*;

/// A consumer of `orders` that fails on any payload without `fixed`, unless it is `healed`.
fn consume(rig: &Rig, logs: Logs, healed: bool) {
    let mut world = rig.sandbox.world();
    let handler = move |payload: &serde_json::Value, _| {
        if healed || payload["fixed"] == true {
            Verdict::Ok
        } else {
            throw("KeyError", "'fixed'")
        }
    };
    world.add_function("charge", Function::new(Runtime::Python, logs, handler));
    world.add_trigger("orders", "charge", 1);
    world
        .queue("orders")
        .attributes
        .insert("VisibilityTimeout".into(), "1".into());
    rig.sandbox.animate();
}

async fn try_five(rig: &Rig, edits: Vec<Edit>) -> model::Job {
    rig.scan("orders-dlq").await;
    let job = rig
        .run(Request {
            try_first: Some(5),
            auto_continue: true,
            edits,
            ..request(Kind::Redrive, "orders-dlq", All)
        })
        .await;
    assert_eq!((job.state, job.counts.done), (JobState::Trying, 5));
    rig.engine.follow(&operator(), job.id).await.unwrap();
    rig.wait(&job).await
}

#[test]
fn a_sample_that_comes_back_stops_the_job_and_an_edit_repairs_it() {
    rig(async |rig| {
        consume(&rig, Logs::MessageId, false);
        rig.fill("orders", 30, 0);
        let job = try_five(&rig, Vec::new()).await;
        assert_eq!(
            (job.state, job.counts.came_back, job.counts.remaining),
            (JobState::Paused, 5, 25)
        );
        let back = rig.items(&job).await.remove(0);
        assert!(
            back.fate == Some(Fate::CameBack)
                && back.detail.unwrap().starts_with("Now: KeyError: 'fixed'")
        );
        let detail = rig
            .engine
            .message(
                &operator(),
                &"orders-dlq".into(),
                Place::Queue,
                &back.new_id.unwrap(),
                PATIENT,
            )
            .await
            .unwrap();
        assert_eq!((detail.history[0].job, detail.attempts.len()), (job.id, 5));
        let again = rig
            .preview(Request {
                one_pass: false,
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        assert!(
            again
                .preview
                .warnings
                .concat()
                .contains("5 messages came back")
        );

        let job = try_five(
            &rig,
            vec![Edit::Set {
                path: "$.fixed".into(),
                value: "true".into(),
            }],
        )
        .await;
        assert_eq!((job.state, job.counts.done), (JobState::Finished, 30));
        assert!(
            messages(&rig.engine, "orders-dlq", Place::Archive)
                .await
                .unwrap()
                .iter()
                .all(|original| !original.body.contains("fixed"))
        );
    });
}

#[test]
fn silence_is_not_success() {
    rig(async |rig| {
        consume(&rig, Logs::Nothing, true);
        rig.fill("orders", 30, 0);
        let job = try_five(&rig, Vec::new()).await;
        assert_eq!(
            (job.state, job.counts.processed, job.counts.done),
            (JobState::Trying, 0, 5)
        );
        assert_eq!(rig.resume(&job).await.counts.done, 30);
    });
}

#[test]
fn a_redrive_pauses_when_its_messages_come_back() {
    for count in [600, 20_000] {
        rig(async |rig| {
            rig.fill("orders", count, 0);
            let job = rig
                .start(
                    &rig.preview(Request {
                        rate: None,
                        ..request(Kind::Redrive, "orders-dlq", All)
                    })
                    .await,
                )
                .await;
            let job = rig
                .engine
                .wait(&operator(), job.id, |_| {
                    rig.sandbox.world().bounce("orders")
                })
                .await
                .unwrap();
            assert!(
                job.state == JobState::Paused && job.counts.done < count as u64 / 2,
                "{job:?}"
            );
        });
    }
}

#[test]
fn a_redrive_waits_for_the_destinations_backlog() {
    rig(async |rig| {
        rig.fill("orders", 1000, 0);
        let job = rig
            .start(
                &rig.preview(Request {
                    rate: None,
                    max_backlog: Some(100),
                    ..request(Kind::Redrive, "orders-dlq", All)
                })
                .await,
            )
            .await;
        sleep(60).await;
        assert!((100..300).contains(&rig.depth("orders").0));
        consume(&rig, Logs::Nothing, true);
        assert_eq!(rig.wait(&job).await.counts.done, 1000);
    });
}

#[test]
fn each_kind_of_dlq_is_replayed_to_the_one_consumer_that_missed_it() {
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            let refuses_two = |event: &serde_json::Value, _| {
                if event["n"] == 2 {
                    throw("Declined", "no")
                } else {
                    Verdict::Ok
                }
            };
            world.create_queue("mixed", &[]);
            world
                .add_function(
                    "async",
                    Function::new(Runtime::Node, Logs::Nothing, refuses_two),
                )
                .dlq = Some("mixed".into());
            world.add_function(
                "subscriber",
                Function::new(Runtime::Node, Logs::Nothing, refuses_two),
            );
            for (topic, endpoint) in [
                ("paid", function_arn("subscriber")),
                ("sent", queue_arn("orders")),
            ] {
                world.subscriptions.push(Subscription {
                    topic: topic.into(),
                    endpoint,
                    dlq: Some("mixed".into()),
                    ..Subscription::default()
                });
                let envelope = world.envelope(topic, "hello");
                world.send("mixed", Content::new(envelope));
            }
            for body in [r#"{"n":1}"#, r#"{"n":2}"#] {
                world.send(
                    "mixed",
                    Content::new(body)
                        .with("RequestID", "String", "r")
                        .with("ErrorCode", "Number", "200")
                        .with("ErrorMessage", "String", "no"),
                );
            }
            world.send(
                "mixed",
                Content::new("event").with("TARGET_ARN", "String", queue_arn("orders")),
            );
            world.send(
                "mixed",
                Content::new("cut")
                    .with("TARGET_ARN", "String", queue_arn("orders"))
                    .with("IS_PAYLOAD_TRUNCATED", "String", "true"),
            );
            world.send("mixed", Content::new(r#"{"KinesisBatchInfo":{}}"#));
        }
        let job = rig.run(request(Kind::Redrive, "mixed", All)).await;
        assert_eq!(
            (
                job.counts.done,
                job.counts.processed,
                rig.depth("orders").0,
                rig.depth("mixed")
            ),
            (4, 2, 2, (3, 0))
        );
        let reasons: String = rig
            .items(&job)
            .await
            .into_iter()
            .filter_map(|item| item.detail)
            .collect();
        assert!(
            ["Declined: no", "truncated", "stream"]
                .iter()
                .all(|words| reasons.contains(words)),
            "{reasons}"
        );
        let world = rig.sandbox.world();
        assert_eq!(
            world.functions["async"].handled[0].content.body,
            r#"{"n":1}"#
        );
        let event: serde_json::Value =
            serde_json::from_str(&world.functions["subscriber"].handled[0].content.body).unwrap();
        assert_eq!(event["Records"][0]["Sns"]["Message"], "hello");
    });
}

#[test]
fn a_message_cannot_name_a_target_beyond_its_operators_grant() {
    rig(async |rig| {
        rig.sandbox.world().create_queue("payouts", &[]);
        rig.sandbox.world().send(
            "orders-dlq",
            Content::new("x").with("TARGET_ARN", "String", queue_arn("payouts")),
        );
        let mut narrow = operator();
        narrow.grants[0].queues = "orders*".into();
        let job = rig
            .wait(
                &rig.start(
                    &rig.engine
                        .preview(&narrow, request(Kind::Redrive, "orders-dlq", All))
                        .await
                        .unwrap(),
                )
                .await,
            )
            .await;
        assert_eq!((job.counts.failed, rig.depth("payouts").0), (1, 0));
    });
}

#[test]
fn export_then_import_is_exact_and_in_order_although_bodies_repeat() {
    for format in [Format::Jsonl, Format::Csv] {
        rig(async |rig| {
            let contents: Vec<Content> = (0..9)
                .map(|n| {
                    elaborate(if n % 2 == 0 { "=same" } else { "other\r\n" }).with(
                        "ratio",
                        "Number",
                        n.to_string(),
                    )
                })
                .collect();
            contents.iter().for_each(|content| {
                drop(
                    rig.sandbox
                        .world()
                        .dead_letter("orders.fifo", content.clone()),
                )
            });
            rig.sandbox
                .world()
                .create_queue("test.fifo", &[("ContentBasedDeduplication", "true")]);
            rig.scan("orders-dlq.fifo").await;
            let exported = messages(&rig.engine, "orders-dlq.fifo", Place::Queue)
                .await
                .unwrap();
            let file = rig.dir.path().join("export");
            std::fs::write(
                &file,
                [
                    format.header(),
                    exported
                        .iter()
                        .flat_map(|message| format.record(message))
                        .collect(),
                ]
                .concat(),
            )
            .unwrap();
            let import = rig
                .engine
                .preview_import(
                    &operator(),
                    Request::new(Kind::Import, &"test.fifo".into()),
                    std::fs::File::open(file).unwrap(),
                )
                .await;
            rig.wait(&rig.start(&import.unwrap()).await).await;
            assert_eq!(
                rig.sandbox
                    .world()
                    .queue("test.fifo")
                    .messages()
                    .map(|message| (*message.content).clone())
                    .collect::<Vec<_>>(),
                contents
            );
        });
    }
}

#[test]
fn a_bad_record_stops_an_import_before_anything_is_sent() {
    rig(async |rig| {
        let file = rig.dir.path().join("import");
        std::fs::write(
            &file,
            format!(
                "{{\"body\":\"fine\"}}\n{{\"body\":\"{}\"}}",
                "x".repeat(2 << 20)
            ),
        )
        .unwrap();
        let error = rig
            .engine
            .preview_import(
                &operator(),
                Request::new(Kind::Import, &"orders".into()),
                std::fs::File::open(file).unwrap(),
            )
            .await
            .unwrap_err();
        assert!(
            error
                .message
                .starts_with("Line 2 cannot be imported: it is 2,097,152 bytes"),
            "{error}"
        );
        assert_eq!(rig.depth("orders").0, 0);
    });
}

#[test]
fn a_trigger_is_paused_and_capped_with_its_earlier_value_on_record() {
    rig(async |rig| {
        consume(&rig, Logs::Nothing, true);
        let change = |change| Request {
            trigger: Some(change),
            ..Request::new(Kind::Trigger, &"orders".into())
        };
        rig.run(change(TriggerChange::Cap(Some(2)))).await;
        let paused = rig.run(change(TriggerChange::Pause)).await;
        assert_eq!(
            paused.status.unwrap(),
            "Before this, the trigger to charge was enabled, with concurrency capped at 2."
        );
        assert!(rig.sandbox.world().triggers[0].disabled);
    });
}

#[test]
fn a_sample_that_could_not_be_sent_is_still_a_sample() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        rig.scan("orders-dlq").await;
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("SendMessageBatch".into(), "AccessDenied".into());
        let job = rig
            .run(Request {
                try_first: Some(5),
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        rig.sandbox.world().faults.errors.clear();
        assert_eq!(
            (rig.resume(&job).await.state, rig.depth("orders").0),
            (JobState::Trying, 5)
        );
    });
}

#[test]
fn a_function_that_lists_the_message_as_failed_has_not_processed_it() {
    rig(async |rig| {
        consume(&rig, Logs::Nothing, false);
        rig.sandbox.world().triggers[0].partial_responses = true;
        rig.fill("orders", 1, 0);
        let job = rig
            .run(Request {
                to: Some(function_arn("charge")),
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        assert_eq!((job.counts.failed, rig.depth("orders-dlq")), (1, (1, 0)));
    });
}
