use model::{Answer, Doubt, Kind, Place, Request, Selection};
use sandbox::Content;

use super::{search, search_as};
use crate::support::*;

async fn scanned(rig: &Rig, count: usize) {
    rig.fill("orders", count, 1);
    rig.engine.read_accounts(&operator(), true).await;
    rig.scan("orders-dlq").await;
    assert!(matches!(search(rig, "new").await.answer(), Answer::No));
}

async fn only_doubt(rig: &Rig) -> Doubt {
    let mut search = search(rig, "new").await;
    assert!(matches!(search.answer(), Answer::Unknown(_)), "{search:?}");
    assert_eq!(search.unsearched.len(), 1, "{search:?}");
    search.unsearched.remove(0).doubt
}

async fn scan_them(rig: &Rig) {
    rig.engine.scan_for_search(&operator()).await.unwrap();
    while search(rig, "new")
        .await
        .unsearched
        .iter()
        .any(|it| it.doubt.is_passing())
    {
        sleep(1).await;
    }
}

#[test]
fn a_dlq_that_was_emptied_and_refilled_to_fewer_needs_a_new_scan() {
    rig(async |rig| {
        scanned(&rig, 5).await;
        rig.sandbox.world().queues.remove("orders-dlq");
        rig.sandbox.world().create_pair("orders", "orders-dlq", 5);
        rig.sandbox
            .world()
            .dead_letter("orders", Content::new("new"));
        sleep(3).await;
        assert!(matches!(
            only_doubt(&rig).await,
            Doubt::Changed {
                counted: 1,
                scanned: 5
            }
        ));
        let listing = rig.list("orders-dlq", Place::Queue, "new").await;
        assert!(matches!(listing.answer(), Answer::Unknown(_)));

        scan_them(&rig).await;
        let search = search(&rig, "new").await;
        assert!(search.is_complete());
        assert_eq!(search.found().count(), 1);
    });
}

#[test]
fn an_old_scan_proves_nothing_even_with_the_same_count() {
    rig(async |rig| {
        scanned(&rig, 5).await;
        sleep(301).await;
        assert!(matches!(only_doubt(&rig).await, Doubt::OldScan { .. }));
    });
}

#[test]
fn restored_messages_call_for_a_scan_before_sqs_counts_them() {
    rig(async |rig| {
        scanned(&rig, 2).await;
        rig.run(request(Kind::Delete, "orders-dlq", Selection::All))
            .await;
        rig.scan("orders-dlq").await;
        rig.sandbox.world().faults.counter_lag_ms = 60_000;
        let restore = Request {
            from: Place::Archive,
            ..request(Kind::Restore, "orders-dlq", Selection::All)
        };
        rig.run(restore).await;
        assert!(matches!(only_doubt(&rig).await, Doubt::Refilled));
    });
}

#[test]
fn nothing_is_claimed_of_an_account_that_is_unread_down_or_without_dlqs() {
    rig(async |rig| {
        assert!(matches!(only_doubt(&rig).await, Doubt::Unlisted));

        rig.sandbox.world().queues.clear();
        rig.engine.read_accounts(&operator(), true).await;
        assert!(matches!(only_doubt(&rig).await, Doubt::NoDlqs));

        rig.sandbox.world().faults.expired_token = 1.0;
        rig.engine.read_accounts(&operator(), true).await;
        assert!(matches!(only_doubt(&rig).await, Doubt::Failed(_)));
    });
}

#[test]
fn an_empty_dlq_that_cannot_be_counted_and_a_mistaken_query_are_no_all_clear() {
    rig(async |rig| {
        scanned(&rig, 0).await;
        assert!(search_as(&rig, &operator(), "gruop:eu").await.is_err());
        let errors = [("GetQueueAttributes".into(), "AccessDenied".into())];
        rig.sandbox.world().faults.errors.extend(errors);
        sleep(3).await;
        assert!(matches!(
            search(&rig, "new").await.answer(),
            Answer::Unknown(_)
        ));
    });
}

#[test]
fn every_dlq_is_scanned_for_a_search_or_named_with_the_reason() {
    rig(async |rig| {
        for n in 0..30 {
            let source = format!("q{n}");
            let world = &mut *rig.sandbox.world();
            world.create_pair(&source, &format!("{source}-dlq"), 5);
            world.dead_letter(&source, Content::new("new"));
        }
        rig.fill("orders", 10_001, 1);
        rig.engine.read_accounts(&operator(), true).await;

        let errors = [("ReceiveMessage".into(), "AccessDenied".into())];
        rig.sandbox.world().faults.errors.extend(errors);
        scan_them(&rig).await;
        let denied = search(&rig, "new").await.unsearched;
        assert_eq!(
            denied
                .iter()
                .filter(|it| matches!(it.doubt, Doubt::Failed(_)))
                .count(),
            30
        );

        rig.sandbox.world().faults.errors.clear();
        scan_them(&rig).await;
        let search = search(&rig, "new").await;
        assert_eq!(search.found().count(), 30);
        let left: Vec<_> = search
            .unsearched
            .iter()
            .map(|it| (it.name(), it.is_easy_to_scan))
            .collect();
        assert_eq!(left, [("orders-dlq".to_owned(), false)]);
    });
}
