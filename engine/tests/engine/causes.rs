//! How well causes match the truth of generated incidents. `--nocapture` prints the figures.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use model::{Evidence, Kind, Note, Place, Selection};
use sandbox::{
    Content, Runtime,
    consumer::{Function, Logs, throw},
    incident::{self, Plan},
};

use crate::support::*;

#[derive(Debug, Default)]
struct Score {
    /// Failing messages whose handler logs something of them.
    traceable: usize,
    logged: usize,
    guessed: usize,
    /// Given another message's error, or taken for the culprit though healthy.
    wrong_logged: usize,
    wrong_guesses: usize,
    most_splits: usize,
}

async fn score(rig: &Rig, plan: &Plan, total: &mut Score) {
    let truth = incident::stage(&mut rig.sandbox.world(), plan);
    rig.scan(incident::DLQ).await;
    let mut splits = HashMap::<usize, HashSet<String>>::new();
    for line in rig.list(incident::DLQ, Place::Queue, "").await.lines {
        let truth = truth[&line.id];
        total.traceable += usize::from(truth.is_some() && plan.logs != Logs::Nothing);
        let detail = rig
            .engine
            .message(
                &operator(),
                &incident::DLQ.into(),
                Place::Queue,
                &line.id,
                PATIENT,
            )
            .await
            .unwrap();
        let Some(error) = detail.error.filter(|_| !detail.bystander) else {
            continue;
        };
        let is_right =
            truth.is_some_and(|truth| error.contains(incident::sign(truth, plan.held_out)));
        if line.guessed {
            total.guessed += 1;
            total.wrong_guesses += usize::from(!is_right);
        } else {
            total.logged += 1;
            total.wrong_logged += usize::from(!is_right);
        }
        match truth.filter(|_| is_right) {
            Some(truth) => drop(
                splits
                    .entry(truth)
                    .or_default()
                    .insert(detail.cause.unwrap()),
            ),
            None => println!(
                "{plan:?}: {truth:?} was given {error} ({})",
                detail.evidence
            ),
        }
    }
    total.most_splits = splits
        .values()
        .map(HashSet::len)
        .fold(total.most_splits, usize::max);
}

fn measure(held_out: bool) {
    let mut total = Score::default();
    for n in 0..96 {
        rig(async |rig| {
            rig.sandbox.world().rng.seed(n + 1000 * u64::from(held_out));
            score(
                &rig,
                &Plan {
                    held_out,
                    messages: 40,
                    ..Plan::numbered(n)
                },
                &mut total,
            )
            .await;
        });
    }
    println!("held out: {held_out}, {total:?}");
    assert!(total.logged * 100 >= total.traceable * 90, "{total:?}");
    assert_eq!(total.wrong_logged, 0, "{total:?}");
    assert!(total.wrong_guesses * 100 <= total.guessed * 2, "{total:?}");
    assert_eq!(total.most_splits, 1, "{total:?}");
}

#[test]
fn causes_are_right_on_the_incidents_used_in_development() {
    measure(false);
}

#[test]
fn causes_are_right_on_the_held_out_incidents() {
    measure(true);
}

#[test]
fn a_record_that_only_shared_a_batch_is_marked() {
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            let fails_last = |payload: &serde_json::Value, _| {
                if payload["n"] == 9 {
                    throw("Oops", "nine")
                } else {
                    sandbox::consumer::Verdict::Ok
                }
            };
            world
                .add_function(
                    "charge",
                    Function::new(Runtime::Node, Logs::MessageId, fails_last),
                )
                .custom_log_group = Some("shared".into());
            world.add_trigger("orders", "charge", 10).alias = Some("live".into());
            world.now -= 600_000;
            (0..10)
                .for_each(|n| drop(world.send("orders", Content::new(format!(r#"{{"n":{n}}}"#)))));
            world.now += 600_000;
            world.live_through(600, 10);
        }
        let cause = rig.causes("orders-dlq").await.remove(0);
        assert_eq!(
            (&*cause.title, cause.count, cause.bystanders, cause.evidence),
            ("Oops: nine", 10, 9, Evidence::Logged)
        );
        assert_eq!(
            rig.list("orders-dlq", Place::Queue, "-is:bystander")
                .await
                .lines[0]
                .summary,
            "n 9"
        );

        let note = Note {
            text: "fixed in v2".into(),
            owner: "payments".into(),
            ..Note::default()
        };
        rig.engine
            .set_note(&operator(), &"orders-dlq".into(), &cause.id, note)
            .await
            .unwrap();
        assert_eq!(
            rig.causes("orders-dlq").await[0]
                .note
                .as_ref()
                .unwrap()
                .text,
            "fixed in v2"
        );

        rig.sandbox.world().drop_logs("shared");
        sleep(2 * 86_400).await;
        rig.engine.tidy().await.unwrap();
        assert_eq!(rig.causes("orders-dlq").await[0].title, "No evidence: {n}");
        assert!(
            rig.list("orders-dlq", Place::Queue, "").await.gaps[0]
                .contains("does not know the log group shared")
        );
    });
}

#[test]
fn errors_that_a_message_carries_are_stated_and_need_no_logs() {
    rig(async |rig| {
        let headers = r#"{"NServiceBus.ExceptionInfo.ExceptionType":"System.ArgumentException","NServiceBus.ExceptionInfo.Message":"policy 7 lapsed"}"#;
        let record = r#"{"requestContext":{"functionArn":"f"},"requestPayload":{},"responsePayload":{"errorType":"Declined","errorMessage":"card 12"}}"#;
        let contents = [
            Content::new("a").with("NServiceBus.AmazonSQS.Headers", "String", headers),
            Content::new("b")
                .with("ERROR_CODE", "String", "NO_PERMISSIONS")
                .with("ERROR_MESSAGE", "String", "denied"),
            Content::new(record),
        ];
        contents
            .into_iter()
            .for_each(|content| drop(rig.sandbox.world().send("orders-dlq", content)));
        let causes = rig.causes("orders-dlq").await;
        assert_eq!(
            causes
                .iter()
                .map(|cause| &*cause.title)
                .sorted()
                .collect_vec(),
            [
                "ArgumentException: policy … lapsed",
                "Declined: card …",
                "NO_PERMISSIONS: denied"
            ]
        );
        assert!(
            causes
                .iter()
                .all(|cause| cause.evidence == Evidence::Stated)
                && !rig.sandbox.world().calls.contains_key("FilterLogEvents")
        );
    });
}

#[test]
fn a_restored_message_is_not_blamed_on_what_failed_around_its_return() {
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            world.now -= 3_600_000;
            world.dead_letter("orders", Content::new(r#"{"old":1}"#));
            world.add_function(
                "charge",
                Function::new(Runtime::Node, Logs::Nothing, |_, _| throw("Oops", "other")),
            );
            world.add_trigger("orders", "charge", 1);
        }
        rig.run(request(Kind::Delete, "orders-dlq", Selection::All))
            .await;
        rig.run(request(Kind::Restore, "orders-dlq", Selection::All))
            .await;
        rig.sandbox.animate();
        rig.sandbox
            .world()
            .send("orders", Content::new(r#"{"new":1}"#));
        sleep(600).await;
        let mut causes = rig.causes("orders-dlq").await;
        causes.sort_by_key(|cause| cause.evidence);
        let found: Vec<_> = causes
            .iter()
            .map(|cause| (&*cause.title, cause.count))
            .collect();
        assert_eq!(found, [("Oops: other", 1), ("No evidence: {old}", 1)]);

        let listing = model::Listing {
            matching: 1,
            ..rig.list("orders-dlq", Place::Queue, "").await
        };
        assert!(
            nixie_engine::Engine::incident_summary("orders-dlq", &listing)
                .starts_with("**orders-dlq**: 2 messages (")
        );
    });
}
