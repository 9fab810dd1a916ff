//! What later jobs make of one that was left unfinished, with messages in two places at once.

use model::{
    Confirmation, Edit, ErrorKind, Job, JobState, Kind, Place, Request, Selection, Selection::All,
};
use nixie_engine::Config;
use sandbox::Content;

use crate::support::*;

/// Runs a job whose deletes are all denied.
async fn without_deletes(rig: &Rig, kind: Kind, dlq: &str) -> Job {
    rig.sandbox
        .world()
        .faults
        .errors
        .insert("DeleteMessageBatch".into(), "AccessDenied".into());
    let job = rig.run(request(kind, dlq, All)).await;
    rig.sandbox.world().faults.errors.clear();
    job
}

fn from_custody(dlq: &str) -> Request {
    Request {
        from: Place::Custody,
        rate: Some("2".parse().unwrap()),
        ..request(Kind::Redrive, dlq, All)
    }
}

fn move_task() -> Request {
    Request::new(Kind::MoveTask, &"orders-dlq".into())
}

#[test]
fn redrives_from_custody_and_from_the_queue_send_each_message_once() {
    for (source, dlq) in [("orders", "orders-dlq"), ("orders.fifo", "orders-dlq.fifo")] {
        for custody_first in [true, false] {
            rig(async |rig| {
                rig.fill(source, 8, 1);
                without_deletes(&rig, Kind::Take, dlq).await;
                let from_queue = Request {
                    from: Place::Queue,
                    ..from_custody(dlq)
                };
                let mut previews = [
                    rig.preview(from_queue).await,
                    rig.preview(from_custody(dlq)).await,
                ];
                previews.rotate_left(usize::from(custody_first));
                let first = rig.start(&previews[0]).await;
                sleep(1).await;
                rig.wait(&rig.start(&previews[1]).await).await;
                rig.wait(&first).await;
                assert_eq!(
                    rig.bodies(source),
                    Vec::from_iter((0..8).map(|n| format!(r#"{{"n":{n}}}"#)))
                );
                assert_eq!(
                    (
                        rig.depth(dlq).0,
                        rig.list(dlq, Place::Custody, "").await.total
                    ),
                    (0, 0)
                );
            });
        }
    }
}

#[test]
fn a_delete_resumed_after_the_archives_time_can_still_be_restored() {
    rig_with(
        Config {
            keep_archive: std::time::Duration::from_secs(86_400),
            ..Config::default()
        },
        async |rig| {
            rig.fill("orders", 8, 0);
            let job = without_deletes(&rig, Kind::Delete, "orders-dlq").await;
            sleep(3 * 86_400).await;
            rig.engine.tidy().await.unwrap();
            assert_eq!(
                (
                    rig.resume(&job).await.counts.done,
                    rig.depth("orders-dlq").0
                ),
                (8, 0)
            );
            for (wait, kept) in [(80_000, 8), (7000, 0)] {
                sleep(wait).await;
                rig.engine.tidy().await.unwrap();
                assert_eq!(rig.list("orders-dlq", Place::Archive, "").await.total, kept);
            }
        },
    );
}

#[test]
fn a_move_task_is_refused_until_a_take_is_finished() {
    rig(async |rig| {
        rig.fill("orders", 8, 0);
        let take = without_deletes(&rig, Kind::Take, "orders-dlq").await;
        rig.run(from_custody("orders-dlq")).await;
        assert_eq!(
            rig.engine
                .preview(&operator(), move_task())
                .await
                .unwrap_err()
                .remedy,
            "Resume job 1 first."
        );
        rig.resume(&take).await;
        assert_eq!(
            rig.preview(move_task()).await.preview.routes[0].target,
            sandbox::queue_arn("orders")
        );
    });
}

#[test]
fn a_move_task_waits_for_what_a_sweep_could_not_release() {
    rig(async |rig| {
        rig.sandbox.animate();
        rig.fill("orders", 20, 0);
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("ChangeMessageVisibilityBatch".into(), "AccessDenied".into());
        let scan = rig
            .engine
            .scan(&operator(), &"orders-dlq".into(), Default::default())
            .await
            .unwrap();
        assert_eq!(
            nixie_engine::Engine::scanned(scan).await.unwrap_err().kind,
            ErrorKind::Denied
        );
        assert_eq!(
            (rig.run(move_task()).await.state, rig.depth("orders").0),
            (JobState::Finished, 20)
        );
    });
}

#[test]
fn an_original_is_sent_although_its_copy_was_put_back() {
    rig(async |rig| {
        let ids = rig.fill("orders", 1, 0);
        without_deletes(&rig, Kind::Take, "orders-dlq").await;
        assert_eq!(
            rig.run(request(Kind::PutBack, "orders-dlq", All))
                .await
                .counts
                .maybe_duplicated,
            1
        );
        let job = rig
            .run(request(Kind::Redrive, "orders-dlq", Selection::Ids(ids)))
            .await;
        assert_eq!((job.counts.done, rig.depth("orders").0), (1, 1));
    });
}

#[test]
fn a_preview_warns_where_a_fifo_group_is_split_between_custody_and_the_queue() {
    rig(async |rig| {
        rig.fill("orders.fifo", 8, 1);
        rig.run(request(Kind::Take, "orders-dlq.fifo", matching("$.n<3")))
            .await;
        for (kind, from, selection, words) in [
            (
                Kind::PutBack,
                Place::Custody,
                All,
                "go behind the 5 messages",
            ),
            (Kind::Redrive, Place::Queue, All, "overtake the 3 messages"),
            (
                Kind::Redrive,
                Place::Custody,
                All,
                "go ahead of the 5 messages",
            ),
            (
                Kind::Take,
                Place::Queue,
                matching("$.n=4"),
                "can split a group",
            ),
            (
                Kind::PutBack,
                Place::Custody,
                matching("$.n=1"),
                "can split a group",
            ),
        ] {
            let warnings = rig
                .preview(Request {
                    from,
                    ..request(kind, "orders-dlq.fifo", selection)
                })
                .await
                .preview
                .warnings;
            assert!(
                warnings.iter().any(|warning| warning.contains(words)),
                "{warnings:?}"
            );
        }
    });
}

#[test]
fn a_drain_warns_of_what_its_scan_could_not_see() {
    rig(async |rig| {
        rig.fill("orders.fifo", 15, 1);
        rig.sandbox
            .world()
            .queue("orders.fifo")
            .attributes
            .insert("MaximumMessageSize".into(), "1024".into());
        rig.scan("orders-dlq.fifo").await;
        let job = rig
            .preview(Request {
                one_pass: false,
                ..request(Kind::Redrive, "orders-dlq.fifo", All)
            })
            .await;
        assert!(
            job.preview.drains && job.preview.warnings.concat().contains("smaller size limit"),
            "{job:?}"
        );
    });
}

#[test]
fn a_second_drain_joins_the_first_which_says_what_it_left() {
    rig(async |rig| {
        let drain = Request {
            from: Place::Queue,
            ..from_custody("orders-dlq")
        };
        rig.fill("orders", 20, 0);
        let first = rig.start(&rig.preview(drain.clone()).await).await;
        sleep(2).await;
        rig.fill("orders", 30, 0);
        let second = rig.run(drain).await;
        assert_eq!((second.id, rig.depth("orders").0), (first.id, 20));
        assert_eq!(
            second.status.unwrap(),
            "It left about 30 messages that came after its preview."
        );
    });
}

#[test]
fn a_take_copies_again_what_was_cleared_from_custody_before_it_finished() {
    for kind in [Kind::Delete, Kind::Erase] {
        rig(async |rig| {
            rig.fill("orders", 3, 0);
            let take = without_deletes(&rig, Kind::Take, "orders-dlq").await;
            assert_eq!(
                rig.run(Request {
                    kind,
                    ..from_custody("orders-dlq")
                })
                .await
                .counts
                .done,
                3
            );
            assert_eq!(
                (
                    rig.resume(&take).await.counts.done,
                    rig.depth("orders-dlq").0
                ),
                (3, 0)
            );
            assert_eq!(
                messages(&rig.engine, "orders-dlq", Place::Custody)
                    .await
                    .unwrap()
                    .len(),
                3
            );
        });
    }
}

#[test]
fn nothing_is_put_back_while_a_purge_could_destroy_it() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        rig.run(Request::new(Kind::Purge, &"orders-dlq".into()))
            .await;
        let job = rig
            .start(&rig.preview(request(Kind::PutBack, "orders-dlq", All)).await)
            .await;
        sleep(60).await;
        assert_eq!(rig.depth("orders-dlq").0, 0);
        assert_eq!(
            (rig.wait(&job).await.counts.done, rig.depth("orders-dlq").0),
            (3, 3)
        );
    });
}

#[test]
fn a_resume_records_its_reason_and_a_restore_keeps_to_its_job() {
    rig(async |rig| {
        rig.fill("orders", 1, 0);
        let first = without_deletes(&rig, Kind::Delete, "orders-dlq").await;
        let changes = Confirmation {
            reason: Some("policy mended".into()),
            ..Confirmation::default()
        };
        rig.wait(
            &rig.engine
                .resume(&operator(), first.id, changes)
                .await
                .unwrap(),
        )
        .await;
        assert_eq!(
            rig.engine
                .audit_trail(&operator(), "resume mended", 0, 9)
                .await
                .unwrap()
                .len(),
            1
        );

        let other = Selection::Ids(vec![
            rig.sandbox
                .world()
                .dead_letter("orders", Content::new("other")),
        ]);
        let second = rig.run(request(Kind::Delete, "orders-dlq", All)).await;
        assert!(
            rig.engine
                .restoring(&operator(), first.id, other.clone())
                .await
                .is_err()
        );
        assert!(
            rig.engine
                .restoring(&operator(), second.id, other)
                .await
                .is_ok()
        );
    });
}

#[test]
fn a_message_that_two_deletes_archived_is_restored_once() {
    rig(async |rig| {
        rig.fill("orders.fifo", 4, 1);
        let bodies = rig.bodies("orders-dlq.fifo");
        without_deletes(&rig, Kind::Delete, "orders-dlq.fifo").await;
        rig.run(request(Kind::Delete, "orders-dlq.fifo", All)).await;
        assert_eq!(
            rig.run(request(Kind::Restore, "orders-dlq.fifo", All))
                .await
                .counts
                .done,
            4
        );
        assert_eq!(rig.bodies("orders-dlq.fifo"), bodies);
    });
}

#[test]
fn a_new_job_with_the_same_edit_repeats_an_unanswered_fifo_send_under_its_first_id() {
    rig(async |rig| {
        rig.fill("orders.fifo", 1, 1);
        let edits = vec![Edit::Set {
            path: "$.n".into(),
            value: "9".into(),
        }];
        let edit = Request {
            edits,
            ..request(Kind::Redrive, "orders-dlq.fifo", All)
        };
        let sends = |error: Option<&str>, lost_answer| {
            let faults = &mut rig.sandbox.world().faults;
            faults.errors = error
                .map(|code| ("SendMessageBatch".into(), code.into()))
                .into_iter()
                .collect();
            faults.lost_answer = lost_answer;
        };
        sends(Some("ThrottlingException"), 0.0);
        let first = rig.start(&rig.preview(edit.clone()).await).await;
        until(|| rig.sandbox.world().calls.contains_key("SendMessageBatch")).await;
        sends(None, 1.0);
        until(|| rig.depth("orders.fifo").0 == 1).await;
        sends(Some("ExpiredToken"), 0.0);
        assert_eq!(rig.wait(&first).await.counts.maybe_duplicated, 1);
        sends(None, 0.0);
        assert_eq!(rig.run(edit).await.counts.done, 1);
        assert_eq!(rig.bodies("orders.fifo"), [r#"{"n":9}"#]);
    });
}

#[test]
fn a_drain_waits_for_what_an_earlier_sweep_still_hides_whatever_the_counters_say() {
    rig(async |rig| {
        rig.sandbox.world().faults.counter_lag_ms = 60_000;
        rig.scan("orders-dlq").await;
        rig.fill("orders", 5, 0);
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("ChangeMessageVisibilityBatch".into(), "AccessDenied".into());
        let scan = rig
            .engine
            .scan(&operator(), &"orders-dlq".into(), Default::default())
            .await
            .unwrap();
        assert_eq!(
            nixie_engine::Engine::scanned(scan).await.unwrap_err().kind,
            ErrorKind::Denied
        );
        rig.sandbox.world().faults.errors.clear();
        let job = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        assert_eq!((job.preview.count, job.counts.done), (0, 5));
    });
}

#[test]
fn erasing_from_the_archive_spares_what_custody_has() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        without_deletes(&rig, Kind::Delete, "orders-dlq").await;
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        for (from, done, left) in [(Place::Archive, 0, 3), (Place::Custody, 3, 0)] {
            assert_eq!(
                rig.run(Request {
                    from,
                    ..request(Kind::Erase, "orders-dlq", All)
                })
                .await
                .counts
                .done,
                done
            );
            for place in [Place::Archive, Place::Custody] {
                assert_eq!(
                    messages(&rig.engine, "orders-dlq", place)
                        .await
                        .unwrap()
                        .len(),
                    left
                );
            }
        }
    });
}

#[test]
fn a_resume_does_not_repeat_an_unanswered_send_of_what_has_since_been_deleted_or_purged() {
    for removal in [
        request(Kind::Delete, "orders-dlq", All),
        Request::new(Kind::Purge, &"orders-dlq".into()),
    ] {
        rig(async |rig| {
            rig.fill("orders", 3, 0);
            rig.sandbox
                .world()
                .faults
                .errors
                .insert("SendMessageBatch".into(), "InternalError".into());
            let redrive = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
            rig.sandbox.world().faults.errors.clear();
            rig.run(removal).await;
            let counts = rig.resume(&redrive).await.counts;
            assert_eq!(
                (
                    counts.not_found,
                    counts.maybe_duplicated,
                    rig.depth("orders").0
                ),
                (3, 3, 0)
            );
        });
    }
}

#[test]
fn a_group_that_was_stored_in_parts_leaves_the_store_in_order() {
    for (store, leave, queue) in [
        (Kind::Take, Kind::Redrive, "orders.fifo"),
        (Kind::Take, Kind::PutBack, "orders-dlq.fifo"),
        (Kind::Delete, Kind::Restore, "orders-dlq.fifo"),
    ] {
        rig(async |rig| {
            rig.fill("orders.fifo", 6, 1);
            let bodies = rig.bodies("orders-dlq.fifo");
            for selection in [matching("$.n=4"), All] {
                rig.run(request(store, "orders-dlq.fifo", selection)).await;
            }
            let from = leave.only_place().unwrap_or(Place::Custody);
            if leave == Kind::Redrive {
                let part = rig
                    .preview(Request {
                        from,
                        ..request(leave, "orders-dlq.fifo", matching("$.n=4"))
                    })
                    .await;
                assert!(
                    part.preview
                        .warnings
                        .concat()
                        .contains("4 messages earlier in the same groups")
                );
            }
            rig.run(Request {
                from,
                ..request(leave, "orders-dlq.fifo", All)
            })
            .await;
            assert_eq!(rig.bodies(queue), bodies);
        });
    }
}

#[test]
fn a_sample_that_was_sent_and_then_cancelled_gives_way_to_the_rest() {
    rig(async |rig| {
        rig.fill("orders", 8, 0);
        rig.scan("orders-dlq").await;
        let job = rig
            .run(Request {
                try_first: Some(5),
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        rig.engine.cancel(&operator(), job.id).await.unwrap();
        assert_eq!(
            (rig.resume(&job).await.state, rig.depth("orders").0),
            (JobState::Finished, 8)
        );
    });
}

#[test]
fn cancelling_a_move_task_whose_start_got_no_answer_says_that_a_task_runs_on() {
    rig(async |rig| {
        rig.fill("orders", 5, 0);
        let preview = rig.preview(move_task()).await;
        rig.sandbox.world().faults.lost_answer = 1.0;
        let job = rig.wait(&rig.start(&preview).await).await;
        rig.sandbox.world().faults.lost_answer = 0.0;
        assert!(job.error.unwrap().message.contains("may have started"));
        assert!(
            rig.engine
                .cancel(&operator(), job.id)
                .await
                .unwrap()
                .status
                .unwrap()
                .contains("runs on")
        );
        assert!(
            rig.engine
                .preview(&operator(), move_task())
                .await
                .unwrap_err()
                .message
                .contains("is emptying")
        );
    });
}

#[test]
fn a_scan_that_a_move_task_stops_leaves_nothing_hidden() {
    rig(async |rig| {
        rig.fill("orders", 1000, 0);
        let sqs = aws_sdk_sqs::Client::new(&rig.sandbox.sdk_config());
        sqs.start_message_move_task()
            .source_arn(sandbox::queue_arn("orders-dlq"))
            .send()
            .await
            .unwrap();
        let scan = rig
            .engine
            .scan(&operator(), &"orders-dlq".into(), Default::default())
            .await
            .unwrap();
        assert_eq!(
            nixie_engine::Engine::scanned(scan).await.unwrap_err().kind,
            ErrorKind::Conflict
        );
        assert_eq!(rig.depth("orders-dlq"), (1000, 0));
    });
}
