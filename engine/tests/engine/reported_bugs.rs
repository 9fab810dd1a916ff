//! Ways in which other DLQ tools have lost messages.

use model::{ItemState, JobState, Kind, Place, Request, Selection::All};
use sandbox::Content;

use crate::support::*;

#[test]
fn failed_entries_stay_with_their_reason_and_a_failed_delete_is_not_sent_twice() {
    rig(async |rig| {
        rig.fill("orders", 10, 0);
        rig.sandbox.world().faults.refuse = Some(Box::new(|action, content| {
            matches!(
                (action, &*content.body),
                ("SendMessageBatch", r#"{"n":3}"# | r#"{"n":7}"#)
                    | ("DeleteMessageBatch", r#"{"n":5}"#)
            )
        }));
        let job = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        assert_eq!(
            (
                job.counts.done,
                job.counts.failed,
                job.counts.maybe_duplicated
            ),
            (7, 3, 1)
        );
        assert_eq!(
            rig.bodies("orders-dlq"),
            [r#"{"n":3}"#, r#"{"n":5}"#, r#"{"n":7}"#]
        );
        assert_eq!(rig.depth("orders-dlq"), (3, 0));
        let refused = rig
            .items(&job)
            .await
            .into_iter()
            .filter(|item| item.state == ItemState::Failed);
        assert_eq!(
            refused
                .filter(|item| item
                    .detail
                    .as_ref()
                    .unwrap()
                    .contains("InvalidParameterValue"))
                .count(),
            2
        );

        rig.sandbox.world().faults.refuse = None;
        let later = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        assert_eq!(
            (
                later.counts.done,
                rig.depth("orders").0,
                rig.depth("orders-dlq").0
            ),
            (3, 10, 0)
        );
        assert!(rig.items(&later).await.iter().any(|item| {
            item.detail
                .as_ref()
                .is_some_and(|detail| detail.contains("had sent it"))
        }));
    });
}

#[test]
fn a_fifo_message_redriven_twice_in_a_minute_arrives_both_times() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .queue("orders.fifo")
            .attributes
            .insert("ContentBasedDeduplication".into(), "true".into());
        rig.fill("orders.fifo", 1, 1);
        for _ in 0..2 {
            assert_eq!(
                rig.run(request(Kind::Redrive, "orders-dlq.fifo", All))
                    .await
                    .counts
                    .done,
                1
            );
            assert_eq!(rig.depth("orders.fifo").0, 1);
            rig.sandbox.world().bounce("orders.fifo");
        }
    });
}

#[test]
fn no_match_in_a_deep_fifo_group_is_not_final() {
    rig(async |rig| {
        rig.fill("orders.fifo", 25, 1);
        rig.scan("orders-dlq.fifo").await;
        let listing = rig.list("orders-dlq.fifo", Place::Queue, "$.n=19").await;
        assert_eq!(
            (listing.matching, listing.coverage.unwrap().to_string()),
            (
                0,
                "10 of about 25: a FIFO queue shows at most the first ten of each group".into()
            )
        );
        assert!(
            !rig.run(request(Kind::Delete, "orders-dlq.fifo", matching("$.n=19")))
                .await
                .complete
        );
    });
}

#[test]
fn batches_are_packed_by_bytes() {
    rig(async |rig| {
        for size in [200 << 10; 30].into_iter().chain([1 << 20]) {
            rig.sandbox
                .world()
                .dead_letter("orders", Content::new("x".repeat(size)));
        }
        assert_eq!(
            rig.run(request(Kind::Redrive, "orders-dlq", All))
                .await
                .counts
                .done,
            31
        );
        assert!((7..=10).contains(&rig.sandbox.world().calls["SendMessageBatch"]));
    });
}

#[test]
fn five_confirmed_move_once_each_whatever_arrives_or_bounces() {
    rig(async |rig| {
        rig.fill("orders", 5, 0);
        rig.scan("orders-dlq").await;
        let preview = rig
            .preview(Request {
                one_pass: false,
                rate: Some("2".parse().unwrap()),
                ..request(Kind::Redrive, "orders-dlq", All)
            })
            .await;
        rig.fill("orders", 200, 0);
        let job = rig.start(&preview).await;
        let job = rig
            .engine
            .wait(&operator(), job.id, |_| {
                rig.sandbox.world().bounce("orders")
            })
            .await
            .unwrap();
        rig.sandbox.world().bounce("orders");
        assert_eq!(
            (job.state, job.counts.done, rig.depth("orders-dlq")),
            (JobState::Finished, 5, (205, 0))
        );
        assert_eq!(rig.sandbox.world().queue("orders").arrivals.len(), 5);
    });
}

#[test]
fn a_destination_that_refuses_everything_stops_the_job_early() {
    for whole_calls in [true, false] {
        rig(async |rig| {
            rig.fill("orders", 2000, 0);
            match whole_calls {
                true => drop(
                    rig.sandbox
                        .world()
                        .faults
                        .errors
                        .insert("SendMessageBatch".into(), "AccessDenied".into()),
                ),
                false => {
                    rig.sandbox.world().faults.refuse =
                        Some(Box::new(|action, _| action == "SendMessageBatch"))
                }
            }
            let job = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
            assert_eq!(
                (job.state, job.counts.done, rig.depth("orders-dlq")),
                (JobState::Failed, 0, (2000, 0))
            );
            assert!(job.error.unwrap().message.contains(if whole_calls {
                "sqs:SendMessage on orders"
            } else {
                "InvalidParameterValue"
            }));
            assert!(rig.sandbox.world().calls["SendMessageBatch"] <= 10);
        });
    }
}
