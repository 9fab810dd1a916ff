//! Every fix is run through a shell and applied to the sandbox. It must clear its finding, and harm nothing.

use std::{collections::BTreeMap, process::Command};

use model::{Finding, short_name};
use sandbox::{Subscription, World, function_arn, queue_arn};

use super::*;

const FOURTEEN_DAYS: &str = "1209600";

/// The arguments of each `aws` command, as a shell splits them.
fn calls(fix: &str) -> Vec<Vec<String>> {
    let script = format!(r#"aws() {{ printf '%s\t' "$@"; echo; }}; {fix}"#);
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines()
        .map(|line| line.split_terminator('\t').map(String::from).collect())
        .collect()
}

/// Does what AWS would. A placeholder is filled in as an operator would.
fn apply(world: &mut World, call: &[String]) {
    let option = |name: &str| {
        let at = call.iter().position(|word| word == name).unwrap();
        call[at + 1].as_str()
    };
    assert_eq!(option("--region"), "eu-west-1");
    match call[3].as_str() {
        "set-queue-attributes" => {
            let attributes: BTreeMap<String, String> =
                serde_json::from_str(option("--attributes")).unwrap();
            world
                .queue(short_name(option("--queue-url")))
                .attributes
                .extend(attributes);
        }
        "create-queue" => {
            assert!(!world.queues.contains_key(option("--queue-name")));
            let pairs = option("--attributes")
                .split(',')
                .map(|pair| pair.split_once('=').unwrap());
            world.create_queue(option("--queue-name"), &pairs.collect::<Vec<_>>());
        }
        "update-event-source-mapping" => match call[6].as_str() {
            "--enabled" => world.triggers[0].disabled = false,
            _ => {
                world.triggers[0].partial_responses =
                    option("--function-response-types") == "ReportBatchItemFailures"
            }
        },
        "create-event-source-mapping" => {
            world.add_trigger(short_name(option("--event-source-arn")), "charge", 1);
        }
        "put-function-concurrency" => {
            let function = world.functions.get_mut(option("--function-name")).unwrap();
            function.reserved_concurrency = option("--reserved-concurrent-executions").parse().ok();
        }
        "update-function-configuration" => {
            assert_eq!(option("--dead-letter-config"), "TargetArn=QUEUE_ARN");
            world
                .functions
                .get_mut(option("--function-name"))
                .unwrap()
                .dlq = Some("orders-dlq".into());
        }
        "set-subscription-attributes" => world.subscriptions[0].dlq = Some("orders-dlq".into()),
        "put-metric-alarm" => world
            .alarms
            .push(option("--dimensions").rsplit('=').next().unwrap().into()),
        other => panic!("no test applies {other}"),
    }
}

fn set(world: &mut World, queue: &str, name: &str, value: &str) {
    world
        .queue(queue)
        .attributes
        .insert(name.into(), value.into());
}

/// The settings that lose or repeat messages when they are lowered.
fn safeguards(world: &World) -> BTreeMap<(String, &'static str), u64> {
    let mut all = BTreeMap::new();
    for (name, queue) in &world.queues {
        for setting in ["MessageRetentionPeriod", "VisibilityTimeout"] {
            all.insert(
                (name.clone(), setting),
                queue.attributes[setting].parse().unwrap(),
            );
        }
    }
    all
}

async fn findings(rig: &Rig) -> Vec<Finding> {
    rig.engine.check_again(&operator()).await;
    rig.engine
        .findings(&operator(), PATIENT)
        .await
        .unwrap()
        .unwrap()
}

fn assert_fix_works(rule: &str, spoil: impl FnOnce(&mut World)) {
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            world.alarms = ["orders-dlq", "orders-dlq.fifo", "plain-dlq"]
                .map(String::from)
                .into();
            world.add_function("charge", healthy_function());
            world
                .add_trigger("orders.fifo", "charge", 10)
                .partial_responses = true;
            spoil(world);
        }
        let before = findings(&rig).await;
        let safe = safeguards(&rig.sandbox.world());
        let finding = before
            .iter()
            .find(|finding| finding.rule == rule)
            .expect(rule);
        for call in calls(finding.fix.as_ref().unwrap()) {
            apply(&mut rig.sandbox.world(), &call);
        }
        // One finding is about the last five minutes of logs.
        sleep(400).await;
        for left in findings(&rig).await {
            let was_there = before
                .iter()
                .any(|old| (old.rule, &old.resource) == (left.rule, &left.resource));
            assert!(
                left.rule != rule && was_there,
                "the fix for {rule} left {left:?}"
            );
        }
        let now = safeguards(&rig.sandbox.world());
        for (setting, value) in safe {
            assert!(
                now[&setting] >= value,
                "the fix for {rule} lowered {setting:?}"
            );
        }
    });
}

#[test]
fn the_retention_fix_lengthens_the_dlqs_and_leaves_the_source_alone() {
    for source in ["345600", FOURTEEN_DAYS] {
        assert_fix_works("dlq-retention", |world| {
            set(world, "orders", "MessageRetentionPeriod", source);
            set(world, "orders-dlq", "MessageRetentionPeriod", "345600");
        });
    }
}

#[test]
fn each_fix_of_a_queue_clears_its_finding() {
    assert_fix_works("no-dlq", |world| {
        world.create_queue("plain", &[("MessageRetentionPeriod", FOURTEEN_DAYS)]);
    });
    assert_fix_works("no-dlq", |world| {
        world.create_queue("plain", &[]);
        world.create_queue("plain-dlq", &[("MessageRetentionPeriod", FOURTEEN_DAYS)]);
    });
    assert_fix_works("dlq-missing", |world| _ = world.queues.remove("orders-dlq"));
    assert_fix_works("dlq-unwatched", |world| _ = world.alarms.remove(0));
    assert_fix_works("max-receive-count", |world| {
        _ = world.create_pair("hasty", "orders-dlq", 1)
    });
    assert_fix_works("short-polling", |world| {
        world.record_metric("NumberOfEmptyReceives", "orders", 5e6)
    });
    assert_fix_works("backlog-unread", |world| {
        _ = world.send("orders", Content::new("x"))
    });
}

#[test]
fn each_fix_of_a_consumer_clears_its_finding() {
    assert_fix_works("visibility-timeout", |world| {
        world.functions.get_mut("charge").unwrap().timeout = 60;
        world.add_function("slower", healthy_function()).timeout = 300;
        world.add_trigger("orders.fifo", "slower", 1);
    });
    assert_fix_works("partial-batch", |world| {
        world.triggers[0].partial_responses = false
    });
    assert_fix_works("trigger-disabled", |world| {
        world.triggers[0].disabled = true
    });
    assert_fix_works("reserved-concurrency", |world| {
        world
            .functions
            .get_mut("charge")
            .unwrap()
            .reserved_concurrency = Some(2);
    });
    assert_fix_works("duplicate-processing", |world| {
        for id in ["a", "b"] {
            for line in [
                format!("START RequestId: {id} Version: 1"),
                "got message 11111111-2222-3333-4444-555555555555".into(),
                format!("REPORT RequestId: {id}\tDuration: 1 ms"),
            ] {
                world.log("/aws/lambda/charge", "s", world.now - 1000, line);
            }
        }
    });
}

#[test]
fn each_fix_of_a_subscription_or_a_policy_clears_its_finding() {
    let subscribe = |world: &mut World, endpoint| {
        world.subscriptions.push(Subscription {
            topic: "t".into(),
            endpoint,
            ..Subscription::default()
        });
    };
    for rule in ["async-failures", "subscription-failures"] {
        assert_fix_works(rule, |world| subscribe(world, function_arn("charge")));
    }
    assert_fix_works("topic-cannot-send", |world| {
        subscribe(world, queue_arn("orders"))
    });
    assert_fix_works("policy-open", |world| {
        subscribe(world, queue_arn("orders"));
        let open = r#"{"Statement":{"Effect":"Allow","Principal":"*","Action":"SQS:*"}}"#;
        set(world, "orders", "Policy", open);
    });
}
