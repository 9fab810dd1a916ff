use std::time::Duration;

use model::{
    Confirmation, ErrorKind, JobState, Kind, Place, Rate, Request, Selection, Selection::All,
};
use nixie_engine::{Config, Engine, ScanOptions};
use sandbox::Content;

use crate::support::*;

fn slow(kind: Kind) -> Request {
    Request {
        rate: Some("10".parse().unwrap()),
        ..request(kind, "orders-dlq", All)
    }
}

#[test]
fn a_redriven_message_is_identical_and_the_rest_are_visible_again() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        let content = elaborate("{\"id\": 9007199254740993}\r\n");
        let id = rig.sandbox.world().dead_letter("orders", content.clone());
        let job = rig
            .run(request(
                Kind::Redrive,
                "orders-dlq",
                Selection::Ids(vec![id, "absent".into()]),
            ))
            .await;
        assert_eq!(
            (
                job.counts.done,
                job.counts.not_found,
                rig.depth("orders-dlq")
            ),
            (1, 1, (30, 0))
        );
        assert_eq!(
            *rig.sandbox.world().queue("orders").arrivals[0].content,
            content
        );
    });
}

#[test]
fn a_shared_dlq_routes_each_message_home_and_never_guesses() {
    rig(async |rig| {
        rig.sandbox.world().create_pair("refunds", "orders-dlq", 5);
        rig.fill("orders", 3, 0);
        rig.fill("refunds", 2, 0);
        rig.sandbox
            .world()
            .send("orders-dlq", Content::new("stray"));
        rig.scan("orders-dlq").await;
        let preview = rig
            .preview(Request {
                one_pass: false,
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        assert_eq!(
            (
                preview
                    .preview
                    .routes
                    .iter()
                    .map(|route| route.count)
                    .collect::<Vec<_>>(),
                preview.preview.unrouted
            ),
            (vec![3, 2], 1)
        );
        rig.wait(&rig.start(&preview).await).await;
        assert_eq!(
            (
                rig.depth("orders").0,
                rig.depth("refunds").0,
                rig.bodies("orders-dlq")
            ),
            (3, 2, vec!["stray".into()])
        );
        assert_eq!(rig.list("orders-dlq", Place::Queue, "").await.total, 1);
        assert_eq!(
            rig.run(request(Kind::Redrive, "orders-dlq", All))
                .await
                .error
                .unwrap()
                .kind,
            ErrorKind::Question
        );
    });
}

#[test]
fn a_restored_message_keeps_its_order_and_remembers_its_source() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .create_pair("refunds.fifo", "orders-dlq.fifo", 5);
        rig.fill("orders.fifo", 35, 1);
        let before = rig.bodies("orders-dlq.fifo");
        let deleted = rig.run(request(Kind::Delete, "orders-dlq.fifo", All)).await;
        let restore = request(
            Kind::Restore,
            "orders-dlq.fifo",
            matching(&format!("job:{}", deleted.id)),
        );
        assert_eq!(rig.run(restore.clone()).await.counts.done, 35);
        assert_eq!(
            (
                rig.run(restore).await.counts.done,
                rig.bodies("orders-dlq.fifo")
            ),
            (0, before.clone())
        );
        rig.run(request(Kind::Redrive, "orders-dlq.fifo", All))
            .await;
        assert_eq!(rig.bodies("orders.fifo"), before);
    });
}

#[test]
fn a_scan_reaches_the_first_ten_of_every_fifo_group() {
    rig(async |rig| {
        rig.fill("orders.fifo", 7 * 20, 20);
        let coverage = rig.scan("orders-dlq.fifo").await;
        assert_eq!(
            (
                coverage.seen,
                coverage.complete,
                rig.depth("orders-dlq.fifo")
            ),
            (140, true, (140, 0))
        );
    });
}

#[test]
fn a_scan_ends_although_messages_keep_arriving() {
    rig(async |rig| {
        rig.fill("orders", 50, 0);
        let sandbox = rig.sandbox.clone();
        tokio::spawn(async move {
            for _ in 0..6000 {
                sandbox.world().dead_letter("orders", Content::new("late"));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        assert!((50..400).contains(&rig.scan("orders-dlq").await.seen));
    });
}

#[test]
fn custody_needs_a_durable_directory_and_outlasts_the_archive() {
    rig_with(Config::default(), async |rig| {
        let refusal = rig
            .engine
            .preview(&operator(), request(Kind::Take, "orders-dlq", All))
            .await
            .unwrap_err();
        assert!(refusal.remedy.contains("durable_data_dir"));
    });
    rig(async |rig| {
        rig.fill("orders.fifo", 60, 2);
        rig.fill("orders", 3, 0);
        rig.run(request(Kind::Take, "orders-dlq.fifo", All)).await;
        rig.run(request(Kind::Delete, "orders-dlq", All)).await;
        sleep(15 * 86_400).await;
        rig.engine.tidy().await.unwrap();
        assert_eq!(rig.list("orders-dlq", Place::Archive, "").await.total, 0);
        assert_eq!(
            rig.list("orders-dlq.fifo", Place::Custody, "$.n>=50")
                .await
                .matching,
            10
        );
        assert_eq!(
            rig.run(Request {
                from: Place::Custody,
                ..request(Kind::Redrive, "orders-dlq.fifo", matching("group:g1"))
            })
            .await
            .counts
            .done,
            30
        );
        assert_eq!(
            rig.bodies("orders.fifo"),
            (1..60)
                .step_by(2)
                .map(|n| format!(r#"{{"n":{n}}}"#))
                .collect::<Vec<_>>()
        );
        assert_eq!(
            (
                rig.run(request(Kind::PutBack, "orders-dlq.fifo", All))
                    .await
                    .counts
                    .done,
                rig.depth("orders-dlq.fifo").0
            ),
            (30, 30)
        );
    });
}

#[test]
fn two_operators_and_a_double_click_make_one_job() {
    rig(async |rig| {
        rig.fill("orders", 40, 0);
        let other = Engine::open(
            Config::default(),
            rig.dir.path(),
            Some(rig.sandbox.sdk_config()),
        )
        .unwrap();
        let (first, second, third) = (
            rig.preview(slow(Kind::Redrive)).await,
            rig.preview(slow(Kind::Redrive)).await,
            rig.preview(slow(Kind::Redrive)).await,
        );
        let actor = operator();
        let (once, twice) = tokio::join!(rig.start(&first), rig.start(&first));
        let elsewhere = other
            .confirm(&actor, second.id, Confirmation::default())
            .await
            .unwrap();
        rig.wait(&first).await;
        assert_eq!(
            [once.id, twice.id, elsewhere.id, rig.start(&third).await.id],
            [first.id; 4]
        );
        assert_eq!(
            (
                other.jobs(&actor, 0, 10).await.unwrap().len(),
                rig.depth("orders").0
            ),
            (1, 40)
        );
    });
}

#[test]
fn a_running_job_takes_a_new_rate_and_a_cancel_releases_what_it_holds() {
    rig(async |rig| {
        rig.fill("orders", 1000, 0);
        let job = rig.start(&rig.preview(slow(Kind::Redrive)).await).await;
        sleep(10).await;
        assert!((90..=110).contains(&rig.depth("orders").0));
        rig.engine
            .set_rate(&operator(), job.id, Rate::GENTLE)
            .await
            .unwrap();
        sleep(10).await;
        rig.engine.cancel(&operator(), job.id).await.unwrap();
        let job = rig.wait(&job).await;
        assert!(job.state == JobState::Cancelled && (550..=650).contains(&job.counts.done));
        assert_eq!(
            rig.depth("orders-dlq"),
            (1000 - job.counts.done as usize, 0)
        );
        assert_eq!(
            (rig.resume(&job).await.counts.done, rig.depth("orders").0),
            (1000, 1000)
        );
    });
}

#[test]
fn expired_credentials_interrupt_a_job_that_then_resumes() {
    rig(async |rig| {
        rig.fill("orders", 100, 0);
        let job = rig.start(&rig.preview(slow(Kind::Redrive)).await).await;
        sleep(3).await;
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("*".into(), "ExpiredToken".into());
        let job = rig.wait(&job).await;
        assert_eq!(
            (job.state, job.error.as_ref().unwrap().kind),
            (JobState::Interrupted, ErrorKind::Credentials)
        );
        rig.sandbox.world().faults.errors.clear();
        assert_eq!(
            (
                rig.resume(&job).await.counts.done,
                rig.depth("orders").0,
                rig.depth("orders-dlq").0
            ),
            (100, 100, 0)
        );
    });
}

#[test]
fn the_preview_warns_of_what_would_lose_or_bounce_a_message() {
    rig(async |rig| {
        rig.fill("orders", 4, 0);
        {
            let mut world = rig.sandbox.world();
            world.dead_letter("orders", Content::new("x".repeat(2000)));
            world
                .queue("orders")
                .attributes
                .insert("MaximumMessageSize".into(), "1024".into());
            let trigger = world.add_trigger("orders", "charge", 1);
            (trigger.disabled, trigger.filter) = (true, Some(r#"{"body":{"n":[0]}}"#.into()));
        }
        rig.scan("orders-dlq").await;
        let read = Request {
            one_pass: false,
            ..request(Kind::Redrive, "orders-dlq", All)
        };
        let preview = rig.preview(read.clone()).await.preview;
        let all = preview.warnings.join("\n") + &preview.notes.concat();
        for words in [
            "3 messages would not pass the filter",
            "1 message will not be sent. For each: It is larger",
            "is disabled",
            "new ids",
        ] {
            assert!(all.contains(words), "{all}");
        }
        let to_fifo = rig
            .preview(Request {
                to: Some("orders.fifo".into()),
                ..read
            })
            .await
            .preview;
        assert!(to_fifo.warnings.concat().contains("Give a group id"));
    });
}

#[test]
fn erasing_leaves_no_trace_of_a_payload_on_disk() {
    rig(async |rig| {
        rig.fill("orders", 50, 0);
        let secret = model::Message {
            body: "card 4111-SECRET".into(),
            ..Default::default()
        };
        let send = rig
            .engine
            .preview_send(
                &operator(),
                Request::new(Kind::Send, &"orders-dlq".into()),
                vec![secret],
            )
            .await;
        rig.wait(&rig.start(&send.unwrap()).await).await;
        // Each of these keeps a copy under an id that the message no longer has.
        for kind in [Kind::Delete, Kind::Restore, Kind::Take, Kind::PutBack] {
            rig.preview(request(kind, "orders-dlq", matching("card")))
                .await;
            assert_eq!(
                rig.run(request(kind, "orders-dlq", matching("card")))
                    .await
                    .counts
                    .done,
                1
            );
        }
        rig.scan("orders-dlq").await;
        rig.run(request(Kind::Delete, "orders-dlq", All)).await;
        let on_disk = || {
            let files = std::fs::read_dir(rig.dir.path())
                .unwrap()
                .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
            files
                .into_iter()
                .any(|bytes| bytes.windows(11).any(|window| window == b"4111-SECRET"))
        };
        assert!(on_disk());
        let erase = rig
            .preview(Request {
                from: Place::Archive,
                ..request(Kind::Erase, "orders-dlq", matching("card"))
            })
            .await;
        assert_eq!(
            rig.engine
                .confirm(&operator(), erase.id, Confirmation::default())
                .await
                .unwrap_err()
                .kind,
            ErrorKind::Question
        );
        assert_eq!(rig.wait(&rig.start(&erase).await).await.counts.done, 1);
        assert!(!on_disk());
        assert_eq!(rig.list("orders-dlq", Place::Archive, "").await.total, 50);
    });
}

#[test]
fn a_purge_and_a_move_task_are_jobs_on_the_audit_trail() {
    rig(async |rig| {
        rig.sandbox.animate();
        rig.fill("orders", 120, 0);
        let task = Request::new(Kind::MoveTask, &"orders-dlq".into());
        assert_eq!(
            (rig.run(task.clone()).await.state, rig.depth("orders").0),
            (JobState::Finished, 120)
        );
        rig.fill("orders", 500, 0);
        let running = rig.start(&rig.preview(task.clone()).await).await;
        sleep(2).await;
        rig.engine.cancel(&operator(), running.id).await.unwrap();
        assert_eq!(rig.wait(&running).await.state, JobState::Cancelled);

        rig.run(Request::new(Kind::Purge, &"orders-dlq".into()))
            .await;
        assert_eq!(rig.depth("orders-dlq").0, 0);
        assert!(
            rig.run(Request::new(Kind::Purge, &"orders-dlq".into()))
                .await
                .error
                .unwrap()
                .message
                .contains("less than a minute ago")
        );
        rig.sandbox
            .world()
            .send("orders-dlq", Content::new("stray"));
        assert!(
            rig.run(task)
                .await
                .error
                .unwrap()
                .message
                .contains("CouldNotDetermineMessageSource")
        );
        let trail = rig
            .engine
            .audit_trail(&operator(), "operator purge", 2, 10)
            .await
            .unwrap();
        assert_eq!(
            trail.iter().map(|entry| &*entry.result).collect::<Vec<_>>(),
            [
                "finished. SQS accepted the purge of about 400 messages, which can take a minute.",
                "started. Purge orders-dlq, of about 400 messages"
            ]
        );
    });
}

#[test]
fn a_move_task_is_refused_while_a_send_is_unsettled() {
    rig(async |rig| {
        rig.fill("orders", 1, 0);
        rig.sandbox.world().faults.refuse =
            Some(Box::new(|action, _| action == "DeleteMessageBatch"));
        rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        let refusal = rig
            .engine
            .preview(
                &operator(),
                Request::new(Kind::MoveTask, &"orders-dlq".into()),
            )
            .await
            .unwrap_err();
        assert_eq!(refusal.remedy, "Resume job 1 first.");
    });
}

#[test]
fn a_live_queue_is_read_only_once_that_is_confirmed() {
    rig(async |rig| {
        let refusal = rig
            .engine
            .scan(&operator(), &"orders".into(), ScanOptions::default())
            .await
            .unwrap_err();
        assert!(
            refusal.kind == ErrorKind::Question
                && refusal
                    .message
                    .contains("push healthy messages into orders-dlq")
        );
        assert!(!rig.sandbox.world().calls.contains_key("ReceiveMessage"));
    });
}

#[test]
fn a_negated_typo_never_widens_a_selection() {
    rig(async |rig| {
        rig.fill("orders", 5, 0);
        rig.scan("orders-dlq").await;
        for query in [
            "-$.m=1",
            "-cause:0000",
            "-source:ordres",
            "-attr.tenant=x",
            " ",
        ] {
            assert_eq!(
                rig.engine
                    .preview(
                        &operator(),
                        request(Kind::Delete, "orders-dlq", matching(query))
                    )
                    .await
                    .unwrap_err()
                    .kind,
                ErrorKind::Invalid
            );
        }
        assert_eq!(
            rig.run(request(Kind::Delete, "orders-dlq", matching("-$.n=1")))
                .await
                .counts
                .done,
            4
        );
    });
}

#[test]
fn a_fifo_quota_is_left_with_room_for_producers() {
    rig(async |rig| {
        rig.fill("orders.fifo", 12_000, 200);
        rig.sandbox.world().faults.fifo_quota = Some(100);
        let started = sandbox::now();
        assert_eq!(
            rig.run(request(Kind::Redrive, "orders-dlq.fifo", All))
                .await
                .counts
                .done,
            12_000
        );
        let calls_a_second = rig.sandbox.world().calls["SendMessageBatch"] as i64 * 1000
            / (sandbox::now() - started);
        assert!((20..75).contains(&calls_a_second), "{calls_a_second}");
    });
}

#[test]
fn a_delete_that_fails_on_a_retry_keeps_every_copy() {
    rig(async |rig| {
        rig.fill("orders", 10, 0);
        rig.sandbox.world().faults.entry_failure = 0.5;
        let job = rig
            .start(&rig.preview(request(Kind::Delete, "orders-dlq", All)).await)
            .await;
        until(|| rig.depth("orders-dlq").0 < 10).await;
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("DeleteMessageBatch".into(), "ExpiredToken".into());
        assert_eq!(
            rig.wait(&job).await.counts.done as usize,
            10 - rig.depth("orders-dlq").0
        );
        assert_eq!(rig.list("orders-dlq", Place::Archive, "").await.total, 10);
    });
}

#[test]
fn the_same_words_over_more_messages_are_another_job() {
    rig(async |rig| {
        let from_custody = Request {
            from: Place::Custody,
            ..slow(Kind::Redrive)
        };
        rig.fill("orders", 200, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        let first = rig.start(&rig.preview(from_custody.clone()).await).await;
        rig.fill("orders", 5, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        assert_ne!(rig.run(from_custody).await.id, first.id);
        assert_eq!(rig.depth("orders").0, 205);
    });
}

#[test]
fn a_job_stopped_for_weeks_resumes_from_custody_and_an_erase_waits_for_it() {
    rig(async |rig| {
        rig.fill("orders", 100, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        let job = rig
            .start(
                &rig.preview(Request {
                    from: Place::Custody,
                    ..slow(Kind::Redrive)
                })
                .await,
            )
            .await;
        rig.engine.cancel(&operator(), job.id).await.unwrap();
        rig.wait(&job).await;
        sleep(20 * 86_400).await;
        rig.engine.tidy().await.unwrap();
        let erase = rig
            .preview(Request {
                from: Place::Custody,
                ..request(Kind::Erase, "orders-dlq", matching("$.n=99"))
            })
            .await;
        rig.engine
            .resume(&operator(), job.id, Confirmation::default())
            .await
            .unwrap();
        sleep(1).await;
        assert_eq!(
            (
                rig.wait(&rig.start(&erase).await).await.counts.not_found,
                rig.wait(&job).await.counts.done
            ),
            (1, 100)
        );
    });
}

#[test]
fn a_sweep_that_cannot_renew_its_holds_stops() {
    rig(async |rig| {
        rig.fill("orders", 1000, 0);
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("ChangeMessageVisibilityBatch".into(), "AccessDenied".into());
        assert!(
            rig.run(slow(Kind::Redrive))
                .await
                .error
                .unwrap()
                .message
                .contains("sqs:ChangeMessageVisibility")
        );
    });
}

#[test]
fn the_audit_trail_says_how_many_messages_a_job_started_on() {
    rig(async |rig| {
        rig.fill("orders", 12, 0);
        rig.scan("orders-dlq").await;
        rig.run(Request {
            one_pass: false,
            ..request(Kind::Delete, "orders-dlq", All)
        })
        .await;
        let trail = rig
            .engine
            .audit_trail(&operator(), "delete", 0, 10)
            .await
            .unwrap();
        assert_eq!(
            trail[1].result,
            "started. Delete 12 messages from orders-dlq"
        );
    });
}

#[test]
fn a_scan_waits_out_a_failed_receive_only_if_that_hid_something() {
    for (took_effect, seconds) in [(false, 0..10), (true, 45..60)] {
        rig(async |rig| {
            rig.fill("orders", 25, 0);
            let (started, scan) = (tokio::time::Instant::now(), rig.scan("orders-dlq"));
            rig.sandbox
                .world()
                .faults
                .errors
                .insert("ReceiveMessage".into(), "InternalError".into());
            let fault = async {
                until(|| rig.sandbox.world().calls.contains_key("ReceiveMessage")).await;
                let world = &mut *rig.sandbox.world();
                world.faults.errors.clear();
                world.receive("orders-dlq", if took_effect { 10 } else { 0 }, 45);
            };
            let (coverage, ()) = tokio::join!(scan, fault);
            assert_eq!((coverage.seen, coverage.complete), (25, true));
            assert!(
                seconds.contains(&started.elapsed().as_secs()),
                "{:?}",
                started.elapsed()
            );
        });
    }
}

#[test]
fn a_request_is_refused_when_its_kind_would_ignore_a_part_of_it() {
    rig(async |rig| {
        let whole = |kind| Request::new(kind, &"orders-dlq".into());
        for request in [
            request(Kind::Purge, "orders-dlq", matching("acme")),
            request(Kind::MoveTask, "orders-dlq", matching("acme")),
            Request {
                from: Place::Archive,
                ..whole(Kind::Purge)
            },
            Request {
                from: Place::Custody,
                ..request(Kind::Restore, "orders-dlq", All)
            },
            Request {
                trigger: Some(model::TriggerChange::Pause),
                ..request(Kind::Redrive, "orders-dlq", All)
            },
        ] {
            assert_eq!(
                rig.engine
                    .preview(&operator(), request)
                    .await
                    .unwrap_err()
                    .kind,
                ErrorKind::Invalid
            );
        }
    });
}

#[test]
fn an_older_preview_pauses_a_trigger_that_was_paused_and_resumed_since() {
    rig(async |rig| {
        use model::TriggerChange::{Pause, Resume};
        rig.sandbox.world().add_trigger("orders", "charge", 1);
        let change = |change| Request {
            trigger: Some(change),
            ..Request::new(Kind::Trigger, &"orders".into())
        };
        let older = rig.preview(change(Pause)).await;
        rig.run(change(Pause)).await;
        rig.run(change(Resume)).await;
        assert_eq!(rig.wait(&rig.start(&older).await).await.id, older.id);
        assert!(rig.preview(change(Resume)).await.preview.notes[0].contains("was disabled"));
    });
}

#[test]
fn a_destination_outside_the_accounts_filter_is_refused_and_a_redrive_still_goes_home() {
    let mut config = nixie_engine::Config::default();
    config.account = config.accounts();
    config.account[0].queues = vec!["*-dlq".into()];
    rig_with(config, async |rig| {
        rig.fill("orders", 1, 0);
        let home = request(Kind::Redrive, "orders-dlq", All);
        let named = rig
            .engine
            .preview(
                &operator(),
                Request {
                    to: Some("orders".into()),
                    ..home.clone()
                },
            )
            .await;
        assert!(
            named
                .unwrap_err()
                .message
                .contains("outside the name and tag filters")
        );
        assert_eq!(rig.run(home).await.counts.done, 1);
    });
}

#[test]
fn a_source_outside_the_accounts_filter_still_counts_for_routes_and_roles() {
    let mut config = nixie_engine::Config::default();
    config.account = config.accounts();
    config.account[0].queues = vec!["orders*".into()];
    rig_with(config, async |rig| {
        rig.sandbox.world().create_pair("payments", "orders-dlq", 5);
        rig.sandbox
            .world()
            .send("orders-dlq", Content::new("stray"));
        rig.engine.watch();
        sleep(5).await;
        let mut narrow = operator();
        narrow.grants[0].queues = "orders*".into();
        let (send, planted) = (
            Request::new(Kind::Send, &"orders-dlq".into()),
            model::Message {
                body: "x".into(),
                ..Default::default()
            },
        );
        assert!(
            rig.engine
                .preview_send(&narrow, send, vec![planted])
                .await
                .unwrap_err()
                .message
                .contains("role on payments")
        );
        sleep(100).await;
        let job = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        assert!(
            rig.items(&job).await[0]
                .detail
                .as_ref()
                .unwrap()
                .contains("source is not known")
        );
        assert!(
            rig.engine
                .queues(&operator())
                .await
                .unwrap()
                .iter()
                .all(|queue| queue.name != "payments")
        );
    });
}

#[test]
fn a_preview_says_when_it_could_not_read_the_destinations_triggers() {
    rig(async |rig| {
        rig.sandbox.world().faults.errors.insert(
            "ListEventSourceMappings".into(),
            "AccessDeniedException".into(),
        );
        let warnings = rig
            .preview(request(Kind::Redrive, "orders-dlq", All))
            .await
            .preview
            .warnings;
        assert!(
            warnings
                .concat()
                .contains("cannot tell whether a trigger is off"),
            "{warnings:?}"
        );
    });
}
