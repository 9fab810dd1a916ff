//! Deletes that SQS acknowledges without doing, and deletes whose result nobody saw.

use model::{Job, Kind, Selection, Selection::All};

use crate::support::*;

/// Starts a redrive. Between its send and its delete, another reader is handed the held message for `seconds`.
async fn redrive_under_a_stale_handle(rig: &Rig, selection: Selection, seconds: i64) -> Job {
    let job = rig
        .start(
            &rig.preview(request(Kind::Redrive, "orders-dlq", selection))
                .await,
        )
        .await;
    until(|| rig.depth("orders").0 > 0).await;
    let world = &mut *rig.sandbox.world();
    world.faults.duplicate_delivery = 1.0;
    assert_eq!(world.receive("orders-dlq", 1, seconds).len(), 1);
    world.faults.duplicate_delivery = 0.0;
    job
}

#[test]
fn a_message_that_reappears_is_not_done_until_its_second_delete_works() {
    rig(async |rig| {
        rig.fill("orders", 1, 0);
        let job = redrive_under_a_stale_handle(&rig, All, 1).await;
        rig.sandbox.world().faults.refuse =
            Some(Box::new(|action, _| action == "DeleteMessageBatch"));
        let counts = rig.wait(&job).await.counts;
        assert_eq!(
            (
                counts.done,
                counts.failed,
                counts.maybe_duplicated,
                rig.depth("orders-dlq").0
            ),
            (0, 1, 1, 1)
        );
    });
}

#[test]
fn a_message_that_outlives_its_delete_is_reported_by_the_next_scan_and_not_sent_again() {
    rig(async |rig| {
        let job =
            redrive_under_a_stale_handle(&rig, Selection::Ids(rig.fill("orders", 1, 0)), 30).await;
        assert_eq!(
            (rig.wait(&job).await.counts.done, rig.depth("orders-dlq").0),
            (1, 1)
        );
        sleep(31).await;
        rig.scan("orders-dlq").await;
        assert_eq!(rig.wait(&job).await.counts.maybe_duplicated, 1);
        assert!(
            rig.items(&job).await[0]
                .detail
                .as_ref()
                .unwrap()
                .contains("outlived its delete")
        );

        rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        assert_eq!((rig.depth("orders").0, rig.depth("orders-dlq").0), (1, 0));
    });
}

#[test]
fn a_delete_that_was_never_seen_to_work_is_not_claimed_as_sure() {
    rig(async |rig| {
        rig.fill("orders", 1, 0);
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("DeleteMessageBatch".into(), "ExpiredToken".into());
        let job = rig.run(request(Kind::Redrive, "orders-dlq", All)).await;
        {
            let world = &mut *rig.sandbox.world();
            world.faults.errors.clear();
            let (seq, _) = world.receive("orders-dlq", 1, 30).remove(0);
            world.delete("orders-dlq", seq);
        }
        let counts = rig.resume(&job).await.counts;
        assert_eq!(
            (counts.done, counts.maybe_duplicated, rig.depth("orders").0),
            (1, 1, 1)
        );
    });
}
