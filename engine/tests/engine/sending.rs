//! A message goes only where, and as, someone chose.

mod imports;
mod replays;

use model::{Edit, Job, Kind, Place, Request, Selection::All};
use nixie_engine::{Config, Engine};
use sandbox::{Content, Subscription, consumer::Trigger, queue_arn};

use crate::support::{Rig, request, rig, scratch};

async fn preview(rig: &Rig, request: Request) -> Job {
    rig.scan(&request.queue).await;
    rig.preview(Request {
        one_pass: false,
        ..request
    })
    .await
}

fn redrive(queue: &str) -> Request {
    request(Kind::Redrive, queue, All)
}

#[track_caller]
fn assert_warns(job: &Job, words: &str) {
    let warnings = &job.preview.warnings;
    assert!(
        warnings.iter().any(|warning| warning.contains(words)),
        "{warnings:?}"
    );
}

fn allow_to_send(rig: &Rig, principal: &str) {
    let policy = format!(r#"{{"Statement":[{{"Effect":"Allow","Principal":{principal}}}]}}"#);
    let mut world = rig.sandbox.world();
    world
        .queue("orders-dlq")
        .attributes
        .insert("Policy".into(), policy);
}

/// One from a subscription with raw delivery, and one in an envelope.
fn dead_letter_from_sns(rig: &Rig) {
    let mut world = rig.sandbox.world();
    let envelope = world.envelope("paid", "hello");
    world.send("orders-dlq", Content::new(envelope));
    world.send("orders-dlq", Content::new("raw"));
}

async fn assert_all_stay(rig: &Rig, words: &str) {
    assert_warns(&preview(rig, redrive("orders-dlq")).await, words);
    rig.run(redrive("orders-dlq")).await;
    assert_eq!(rig.bodies("orders"), [""; 0]);
    assert_eq!(rig.depth("orders-dlq"), (2, 0));
}

#[test]
fn nothing_goes_to_the_only_source_while_subscriptions_cannot_be_read() {
    for (action, code) in [
        ("ListSubscriptions", "AuthorizationError"),
        ("ListSubscriptions", "Throttling"),
        ("GetSubscriptionAttributes", "AuthorizationError"),
    ] {
        rig(async |rig| {
            allow_to_send(&rig, r#""*""#);
            dead_letter_from_sns(&rig);
            rig.sandbox.world().subscriptions.push(Subscription {
                topic: "paid".into(),
                endpoint: queue_arn("ledger"),
                dlq: Some("orders-dlq".into()),
                ..Subscription::default()
            });
            rig.sandbox
                .world()
                .faults
                .errors
                .insert(action.into(), code.into());
            assert_all_stay(&rig, action).await;
        });
    }
}

#[test]
fn a_dlq_that_sns_may_send_to_has_more_than_its_only_source() {
    rig(async |rig| {
        allow_to_send(&rig, r#"{"Service":"sns.amazonaws.com"}"#);
        dead_letter_from_sns(&rig);
        assert_all_stay(&rig, "policy lets SNS send").await;
    });
}

#[test]
fn a_web_subscribers_dead_letter_stays() {
    rig(async |rig| {
        dead_letter_from_sns(&rig);
        rig.sandbox.world().subscriptions.push(Subscription {
            topic: "paid".into(),
            endpoint: "https://hooks.example/paid".into(),
            dlq: Some("orders-dlq".into()),
            ..Subscription::default()
        });
        assert_all_stay(&rig, "neither a queue nor a function").await;
    });
}

#[test]
fn a_notification_goes_to_the_only_source_only_if_that_subscribes_to_its_topic() {
    rig(async |rig| {
        dead_letter_from_sns(&rig);
        let envelope = rig.sandbox.world().envelope("placed", "hello");
        rig.sandbox
            .world()
            .send("orders-dlq", Content::new(&envelope));
        rig.sandbox.world().subscriptions.push(Subscription {
            topic: "placed".into(),
            endpoint: queue_arn("orders"),
            ..Subscription::default()
        });
        rig.run(redrive("orders-dlq")).await;
        let mut sent = rig.bodies("orders");
        sent.sort();
        assert_eq!(sent, ["raw", &envelope]);
    });
}

fn filter(rig: &Rig, queue: &str, pattern: &str) {
    rig.sandbox.world().triggers.push(Trigger {
        queue: queue.into(),
        function: "charge".into(),
        filter: Some(pattern.into()),
        disabled: true,
        ..Trigger::default()
    });
}

#[test]
fn plain_text_is_warned_of_against_a_json_filter_wherever_it_is_sent() {
    rig(async |rig| {
        rig.sandbox.world().create_queue("other", &[]);
        rig.sandbox
            .world()
            .dead_letter("orders", Content::new("plain"));
        for queue in ["orders", "other"] {
            filter(&rig, queue, r#"{"body":{"test":[{"exists":false}]}}"#);
        }
        for queue in ["orders", "other"] {
            let job = preview(
                &rig,
                Request {
                    to: Some(queue.into()),
                    ..redrive("orders-dlq")
                },
            )
            .await;
            assert_warns(
                &job,
                &format!("1 message would not pass the filter on {queue}'s"),
            );
        }
    });
}

#[test]
fn an_edit_that_changes_nothing_is_warned_of() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        let edits = vec![Edit::Remove("$.misspelt".into())];
        let job = preview(
            &rig,
            Request {
                edits,
                ..redrive("orders-dlq")
            },
        )
        .await;
        assert_warns(&job, "3 messages would be sent as they are");
    });
}

#[test]
fn custody_from_a_restored_backup_is_warned_of() {
    rig(async |mut rig| {
        rig.fill("orders", 3, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        let from_custody = Request {
            from: Place::Custody,
            ..redrive("orders-dlq")
        };
        assert_eq!(
            rig.preview(from_custody.clone()).await.preview.warnings,
            [""; 0]
        );

        let restored = scratch();
        rig.engine
            .backup(&restored.path().join("nixie.db"))
            .await
            .unwrap();
        let sdk = Some(rig.sandbox.sdk_config());
        rig.engine = Engine::open(Config::default(), restored.path(), sdk).unwrap();
        assert_warns(&rig.preview(from_custody).await, "restored from a backup");
    });
}
