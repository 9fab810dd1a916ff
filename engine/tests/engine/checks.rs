use model::{Finding, Severity};
use sandbox::{
    Runtime, Subscription, World,
    consumer::{Function, Logs, Verdict},
    queue_arn,
};

use crate::support::*;

/// A well-configured pipeline, then changed by `spoil`.
fn findings(spoil: impl FnOnce(&mut World)) -> Vec<Finding> {
    let mut found = Vec::new();
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            world.alarms = vec!["orders-dlq".into(), "orders-dlq.fifo".into()];
            world.add_function(
                "charge",
                Function::new(Runtime::Node, Logs::MessageId, |_, _| Verdict::Ok),
            );
            world
                .add_trigger("orders.fifo", "charge", 10)
                .partial_responses = true;
            spoil(world);
        }
        rig.engine.read_accounts(&operator(), true).await;
        found = rig
            .engine
            .findings(&operator(), PATIENT)
            .await
            .unwrap()
            .unwrap();
    });
    found
}

fn rules(spoil: impl FnOnce(&mut World)) -> Vec<(&'static str, Severity)> {
    findings(spoil)
        .into_iter()
        .inspect(|f| assert!(f.fix.is_some() || f.severity == Severity::NotRun))
        .map(|f| (f.rule, f.severity))
        .collect()
}

fn set(world: &mut World, queue: &str, name: &str, value: &str) {
    world
        .queue(queue)
        .attributes
        .insert(name.into(), value.into());
}

#[test]
fn a_well_configured_pipeline_has_no_findings() {
    assert_eq!(rules(|_| {}), []);
}

#[test]
fn a_fifo_pipeline_has_the_visibility_error_and_no_retention_finding() {
    let found = rules(|world| {
        ["orders.fifo", "orders-dlq.fifo"]
            .iter()
            .for_each(|queue| set(world, queue, "MessageRetentionPeriod", "864000"));
        set(world, "orders.fifo", "VisibilityTimeout", "180");
        let function = world.functions.get_mut("charge").unwrap();
        (function.timeout, function.reserved_concurrency) = (300, Some(5));
        world.triggers[0].partial_responses = false;
    });
    assert_eq!(
        found,
        [
            ("visibility-timeout", Severity::Error),
            ("partial-batch", Severity::Warning)
        ]
    );
}

#[test]
fn each_fault_has_its_own_finding() {
    let only = |rule, spoil: &dyn Fn(&mut World)| {
        assert_eq!(
            rules(spoil)
                .iter()
                .map(|(rule, _)| *rule)
                .collect::<Vec<_>>(),
            [rule]
        )
    };
    only("no-dlq", &|world| _ = world.create_queue("plain", &[]));
    only("dlq-missing", &|world| {
        _ = world.queues.remove("orders-dlq")
    });
    only("dlq-unwatched", &|world| _ = world.alarms.pop());
    only("dlq-retention", &|world| {
        set(world, "orders-dlq", "MessageRetentionPeriod", "345600")
    });
    only("max-receive-count", &|world| {
        _ = world.create_pair("hasty", "orders-dlq", 1)
    });
    only("trigger-disabled", &|world| {
        world.triggers[0].disabled = true
    });
    only("reserved-concurrency", &|world| {
        world
            .functions
            .get_mut("charge")
            .unwrap()
            .reserved_concurrency = Some(2)
    });
    only("backlog-unread", &|world| {
        _ = world.send("orders", sandbox::Content::new("x"))
    });
    only("short-polling", &|world| {
        world.record_metric("NumberOfEmptyReceives", "orders", 5e6)
    });
    only("policy-open", &|world| {
        set(
            world,
            "orders",
            "Policy",
            r#"{"Statement":{"Effect":"Allow","Principal":"*","Action":"SQS:*"}}"#,
        )
    });
    only("topic-cannot-send", &|world| {
        world.subscriptions.push(Subscription {
            topic: "t".into(),
            endpoint: queue_arn("orders"),
            dlq: Some("orders-dlq".into()),
            ..Subscription::default()
        });
    });
    only("duplicate-processing", &|world| {
        for id in ["a", "b"] {
            for line in [
                "START RequestId: ID Version: 1",
                "got message 11111111-2222-3333-4444-555555555555",
                "REPORT RequestId: ID\tDuration: 1 ms",
            ] {
                world.log(
                    "/aws/lambda/charge",
                    "s",
                    world.now - 1000,
                    line.replace("ID", id),
                );
            }
        }
    });
    let nowhere = rules(|world| {
        world.subscriptions.push(Subscription {
            topic: "t".into(),
            endpoint: sandbox::function_arn("charge"),
            ..Subscription::default()
        })
    });
    assert_eq!(
        nowhere,
        [
            ("async-failures", Severity::Warning),
            ("subscription-failures", Severity::Warning)
        ]
    );
}

#[test]
fn a_check_without_its_permission_is_not_run() {
    let found = findings(|world| {
        world.alarms.clear();
        world
            .faults
            .errors
            .insert("DescribeAlarms".into(), "AccessDenied".into());
    });
    assert_eq!(
        (found.len(), found[0].rule, found[0].severity),
        (1, "dlq-unwatched", Severity::NotRun)
    );
    assert!(found[0].message.contains("cloudwatch:DescribeAlarms"));
}

#[test]
fn a_dlqs_page_has_the_findings_on_its_sources_consumer_for_those_who_may_see_them() {
    rig(async |rig| {
        {
            let world = &mut *rig.sandbox.world();
            let charge = Function::new(Runtime::Node, Logs::MessageId, |_, _| Verdict::Ok);
            world.add_function("charge", charge).reserved_concurrency = Some(0);
            world.add_trigger("orders", "charge", 1);
        }
        rig.engine.read_accounts(&operator(), true).await;
        let mut narrow = operator();
        narrow.grants[0].queues = "orders*".into();
        for (actor, queue, shown) in [
            (operator(), "orders-dlq", true),
            (operator(), "orders.fifo", false),
            (narrow, "orders-dlq", false),
        ] {
            let findings = rig
                .engine
                .queue_page(&actor, &queue.into())
                .await
                .unwrap()
                .findings;
            assert_eq!(
                findings.iter().any(|finding| finding.resource == "charge"),
                shown,
                "{queue}: {findings:?}"
            );
        }
    });
}
