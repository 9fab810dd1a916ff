//! A replay gives the consumer what it missed, in the way that it would have got it.

use model::Request;
use sandbox::{
    Content, Runtime,
    consumer::{Function, Logs, Verdict, throw},
    function_arn, queue_arn,
};

use super::{assert_warns, preview, redrive};
use crate::support::{Rig, rig};

/// A function that refuses `{"n":2}`, with `refund-dlq` as its DLQ.
fn deploy(rig: &Rig, settle: impl FnOnce(&mut Function)) {
    let handler = |event: &serde_json::Value, _| match event["n"].as_u64() {
        Some(2) => throw("Declined", "no"),
        _ => Verdict::Ok,
    };
    let mut world = rig.sandbox.world();
    world.create_queue("refund-dlq", &[]);
    world.create_queue("results", &[]);
    let function = world.add_function(
        "refund",
        Function::new(Runtime::Node, Logs::Nothing, handler),
    );
    function.dlq = Some("refund-dlq".into());
    settle(function);
}

fn fail_asynchronously(rig: &Rig, event: &str) {
    let letter = Content::new(event)
        .with("RequestID", "String", "r")
        .with("ErrorCode", "Number", "200")
        .with("ErrorMessage", "String", "no");
    rig.sandbox.world().send("refund-dlq", letter);
}

fn missed_by(target: &str, event: &str) -> Content {
    Content::new(event)
        .with("RULE_ARN", "String", "a rule")
        .with("TARGET_ARN", "String", target)
        .with("ERROR_CODE", "String", "NO_PERMISSIONS")
        .with("ERROR_MESSAGE", "String", "no")
        .with("RETRY_ATTEMPTS", "String", "3")
}

fn invoked(rig: &Rig) -> Vec<String> {
    rig.sandbox.world().functions["refund"].invoked_as.clone()
}

#[test]
fn an_asynchronous_event_goes_to_the_only_alias() {
    rig(async |rig| {
        deploy(&rig, |function| function.aliases = vec!["live".into()]);
        fail_asynchronously(&rig, "{}");
        let job = preview(&rig, redrive("refund-dlq")).await;
        assert_eq!(job.title(), "Redrive 1 message to refund:live");
        rig.wait(&rig.start(&job).await).await;
        assert_eq!(invoked(&rig), [function_arn("refund") + ":live"]);
    });
}

#[test]
fn an_asynchronous_event_stays_while_its_alias_is_not_known() {
    rig(async |rig| {
        deploy(&rig, |function| {
            function.aliases = vec!["blue".into(), "green".into()]
        });
        fail_asynchronously(&rig, "{}");
        assert_warns(
            &preview(&rig, redrive("refund-dlq")).await,
            "several aliases",
        );
        rig.run(redrive("refund-dlq")).await;

        rig.sandbox
            .world()
            .faults
            .errors
            .insert("ListAliases".into(), "AccessDeniedException".into());
        assert_warns(
            &preview(&rig, redrive("refund-dlq")).await,
            "lambda:ListAliases",
        );
        rig.run(redrive("refund-dlq")).await;
        assert_eq!(invoked(&rig), [""; 0]);

        let green = function_arn("refund") + ":green";
        rig.run(Request {
            to: Some(green.clone()),
            ..redrive("refund-dlq")
        })
        .await;
        assert_eq!(invoked(&rig), [green]);
    });
}

#[test]
fn a_result_reaches_the_on_success_destination_and_a_failure_is_kept() {
    rig(async |rig| {
        deploy(&rig, |function| {
            function.on_success = Some("results".into())
        });
        fail_asynchronously(&rig, r#"{"n":1}"#);
        fail_asynchronously(&rig, r#"{"n":2}"#);
        let job = preview(&rig, redrive("refund-dlq")).await;
        assert_warns(&job, "on-success destination");
        let job = rig.wait(&rig.start(&job).await).await;
        assert_eq!((job.counts.done, job.counts.processed), (2, 0));
        let [result] = &rig.bodies("results")[..] else {
            panic!("one event succeeded");
        };
        assert!(result.contains(r#"{"n":1}"#));
        assert_eq!(rig.bodies("refund-dlq"), [r#"{"n":2}"#]);
    });
}

#[test]
fn a_function_that_would_drop_a_failure_is_invoked_synchronously() {
    rig(async |rig| {
        deploy(&rig, |function| {
            function.on_success = Some("results".into());
            function.dlq = None;
        });
        rig.sandbox.world().send(
            "refund-dlq",
            missed_by(&function_arn("refund"), r#"{"n":2}"#),
        );
        let job = preview(&rig, redrive("refund-dlq")).await;
        assert_warns(&job, "will not get these results");
        let job = rig.wait(&rig.start(&job).await).await;
        assert_eq!((job.counts.failed, rig.depth("refund-dlq")), (1, (1, 0)));
    });
}

#[test]
fn the_failure_report_is_left_behind_unless_the_message_is_only_moved() {
    for (to, arrives_in, attributes) in [
        (None, "orders", 1),
        (Some("orders"), "orders", 1),
        (Some("results"), "results", 6),
    ] {
        rig(async |rig| {
            deploy(&rig, |_| {});
            let letter = missed_by(&queue_arn("orders"), "event").with("tenant", "String", "acme");
            rig.sandbox.world().send("refund-dlq", letter);
            rig.run(Request {
                to: to.map(String::from),
                ..redrive("refund-dlq")
            })
            .await;
            let mut world = rig.sandbox.world();
            let arrived = &world.queue(arrives_in).messages().next().unwrap().content;
            assert_eq!(arrived.attributes.len(), attributes, "{to:?}");
            assert!(arrived.attributes.contains_key("tenant"));
        });
    }
}

#[test]
fn an_encrypted_buss_ciphertext_is_not_delivered() {
    rig(async |rig| {
        let event = r#"{"source":"aws.events","detail-type":"Encrypted Events","detail":{"encrypted-payload":"AYAD"}}"#;
        rig.sandbox
            .world()
            .send("orders-dlq", missed_by(&queue_arn("orders"), event));
        rig.sandbox.world().send("orders-dlq", Content::new(event));
        let job = preview(&rig, redrive("orders-dlq")).await;
        assert_warns(
            &job,
            "2 messages will not be sent. For each: It is still encrypted",
        );
        rig.run(redrive("orders-dlq")).await;
        assert_eq!(rig.depth("orders").0, 0);
    });
}
