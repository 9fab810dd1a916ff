//! A preview's counts say what will happen.

use model::{Kind, Request, Selection::All};
use sandbox::Content;

use crate::support::*;

fn redrive(queue: &str) -> Request {
    Request {
        one_pass: false,
        ..request(Kind::Redrive, queue, All)
    }
}

#[test]
fn a_preview_warns_when_the_queue_has_shrunk_since_its_scan() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        rig.scan("orders-dlq").await;
        assert!(
            rig.preview(redrive("orders-dlq"))
                .await
                .preview
                .warnings
                .is_empty()
        );
        let taken = rig.sandbox.world().receive("orders-dlq", 10, 30);
        taken
            .iter()
            .for_each(|(seq, _)| rig.sandbox.world().delete("orders-dlq", *seq));
        sleep(600).await;
        assert_eq!(
            rig.preview(redrive("orders-dlq")).await.preview.warnings,
            [
                "The queue counts about 10 fewer than the scan of 10 min ago, so some of these may be gone."
            ]
        );
    });
}

#[test]
fn a_title_leaves_out_what_will_not_be_sent() {
    rig(async |rig| {
        rig.sandbox.world().create_pair("billing", "orders-dlq", 5);
        rig.fill("orders", 3, 0);
        rig.sandbox
            .world()
            .send("orders-dlq", Content::new("stray"));
        rig.scan("orders-dlq").await;
        assert_eq!(
            rig.preview(redrive("orders-dlq")).await.title(),
            "Redrive 3 of 4 messages to orders"
        );
    });
}

#[test]
fn a_drains_route_does_not_pass_off_the_scans_count_as_its_own() {
    rig(async |rig| {
        rig.fill("orders.fifo", 25, 1);
        rig.scan("orders-dlq.fifo").await;
        let preview = rig.preview(redrive("orders-dlq.fifo")).await.preview;
        assert_eq!((preview.count, preview.routes[0].count), (25, 0));
    });
}
