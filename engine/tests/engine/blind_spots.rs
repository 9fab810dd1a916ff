//! Stale or missing data is never shown as "all is well".

mod alerts;
mod fixes;
mod store;
mod upkeep;

use std::time::Duration;

use model::{Actor, Kind, Panel, Request, Role, Severity, TriggerChange};
use nixie_engine::{Config, QueueView, config};
use sandbox::{
    Content, Runtime,
    consumer::{Function, Logs, Verdict},
};

use crate::support::*;

fn fail(rig: &Rig, action: &str, code: &str) {
    rig.sandbox
        .world()
        .faults
        .errors
        .insert(action.into(), code.into());
}

fn mend(rig: &Rig) {
    rig.sandbox.world().faults.errors.clear();
}

fn send(rig: &Rig, queue: &str, count: usize) {
    for _ in 0..count {
        rig.sandbox.world().send(queue, Content::new("{}"));
    }
}

/// As another tool would, unknown to Nixie.
fn empty(rig: &Rig, queue: &str) {
    let mut world = rig.sandbox.world();
    for (seq, _) in world.receive(queue, usize::MAX, 30) {
        world.delete(queue, seq);
    }
}

fn healthy_function() -> Function {
    Function::new(Runtime::Node, Logs::MessageId, |_, _| Verdict::Ok)
}

async fn views(rig: &Rig) -> Vec<QueueView> {
    rig.engine
        .overview(&operator())
        .await
        .unwrap()
        .remove(0)
        .queues
}

async fn view(rig: &Rig, name: &str) -> QueueView {
    views(rig)
        .await
        .into_iter()
        .find(|view| view.queue.name == name)
        .unwrap()
}

/// Keeps a queue on screen, and so read every few seconds.
async fn look_at(rig: &Rig, queue: &str, seconds: u64) {
    for _ in 0..seconds {
        rig.engine.mark_viewed("default", [queue]);
        sleep(1).await;
    }
}

#[test]
fn every_row_of_an_open_list_stays_fresh_until_it_is_closed() {
    rig(async |rig| {
        let names: Vec<String> = (0..200).map(|n| format!("q{n:03}")).collect();
        for name in &names {
            rig.sandbox.world().create_queue(name, &[]);
        }
        rig.engine.watch();
        sleep(100).await;
        assert!(view(&rig, "q199").await.is_overdue());

        for count in [7, 14] {
            send(&rig, "q199", 7);
            rig.engine
                .mark_listed("default", names.iter().map(String::as_str));
            sleep(15).await;
            assert_eq!(view(&rig, "q199").await.queue.depth.visible, count);
        }

        sleep(30).await;
        let reads = || rig.sandbox.world().calls["GetQueueAttributes"];
        let before = reads();
        sleep(60).await;
        assert!(reads() - before < 10);
    });
}

#[test]
fn a_denied_count_keeps_its_age_and_names_the_permission() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        rig.engine.watch();
        sleep(10).await;
        fail(&rig, "GetQueueAttributes", "AccessDenied");
        sleep(100).await;
        let dlq = view(&rig, "orders-dlq").await;
        assert!(dlq.is_overdue());
        assert_eq!(dlq.queue.depth.total(), 3);
        assert!(
            dlq.queue
                .problem
                .as_ref()
                .unwrap()
                .remedy
                .contains("sqs:GetQueueAttributes")
        );

        let findings = rig
            .engine
            .findings(&operator(), PATIENT)
            .await
            .unwrap()
            .unwrap();
        assert!(
            findings
                .iter()
                .any(|f| f.resource == "orders-dlq" && f.severity == Severity::NotRun)
        );
    });
}

#[test]
fn queues_that_a_tag_filter_cannot_judge_are_not_taken_for_none() {
    let account = config::Account {
        name: "default".into(),
        tags: [("team".into(), "shop".into())].into(),
        ..Default::default()
    };
    let config = Config {
        account: vec![account],
        ..Config::default()
    };
    rig_with(config, async |rig| {
        rig.sandbox
            .world()
            .queue("orders")
            .tags
            .insert("team".into(), "shop".into());
        fail(&rig, "ListQueueTags", "AccessDenied");
        rig.engine.watch();
        sleep(10).await;
        let problems = || rig.engine.snapshots(&operator())[0].problems.clone();
        assert!(
            problems()[&Panel::Tags]
                .remedy
                .contains("sqs:ListQueueTags")
        );

        mend(&rig);
        sleep(130).await;
        assert!(problems().is_empty());
        assert_eq!(views(&rig).await.len(), 1);
    });
}

#[test]
fn checks_asked_for_at_start_up_never_pass_over_unread_queues() {
    rig(async |rig| {
        for n in 0..300 {
            rig.sandbox.world().create_queue(&format!("q{n}"), &[]);
        }
        rig.sandbox.world().faults.latency_ms = 200;
        rig.engine.watch();
        let findings = loop {
            let patience = Duration::from_millis(50);
            if let Some(findings) = rig.engine.findings(&operator(), patience).await.unwrap() {
                break findings;
            }
        };
        assert_eq!(findings.iter().filter(|f| f.rule == "no-dlq").count(), 300);
    });
}

#[test]
fn checks_follow_the_settings_without_being_run_again() {
    rig(async |rig| {
        rig.engine.watch();
        let has = async |rule| {
            let findings = rig
                .engine
                .findings(&operator(), PATIENT)
                .await
                .unwrap()
                .unwrap();
            findings.iter().any(|finding| finding.rule == rule)
        };
        assert!(!has("no-dlq").await && !has("dlq-missing").await);
        rig.sandbox.world().create_queue("plain", &[]);
        rig.sandbox.world().queues.remove("orders-dlq");
        sleep(50).await;
        assert!(has("no-dlq").await && has("dlq-missing").await);
    });
}

#[test]
fn a_paused_queue_that_was_purged_and_grows_is_not_draining() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .add_function("charge", healthy_function());
        rig.sandbox
            .world()
            .add_trigger("orders", "charge", 1)
            .disabled = true;
        send(&rig, "orders", 1000);
        rig.engine.watch();
        look_at(&rig, "orders", 200).await;
        empty(&rig, "orders");
        let verdict = async || view(&rig, "orders").await.verdict.unwrap().text;
        for _ in 0..20 {
            send(&rig, "orders", 10);
            look_at(&rig, "orders", 10).await;
            assert!(verdict().await.ends_with("trigger paused"));
        }
        assert_eq!(verdict().await, "backlog growing; trigger paused");
        look_at(&rig, "orders", 300).await;
        assert_eq!(verdict().await, "waiting; trigger paused");
    });
}

#[test]
fn a_paused_trigger_is_credited_only_to_whoever_paused_it() {
    rig(async |rig| {
        for function in ["charge", "audit"] {
            rig.sandbox
                .world()
                .add_function(function, healthy_function());
            rig.sandbox.world().add_trigger("orders", function, 1);
        }
        let change = async |who: &str, function: &str, change| {
            let actor = Actor::with_role(who, Role::Operator);
            let request = Request {
                trigger: Some(change),
                function: Some(function.into()),
                ..Request::new(Kind::Trigger, &"orders".into())
            };
            let preview = rig.engine.preview(&actor, request).await.unwrap();
            let job = rig
                .engine
                .confirm(&actor, preview.id, Default::default())
                .await
                .unwrap();
            rig.wait(&job).await;
        };
        let credited = async || {
            let page = rig
                .engine
                .queue_page(&operator(), &"orders".into())
                .await
                .unwrap();
            let triggers = &page.view.links.triggers;
            let charge = triggers
                .iter()
                .find(|trigger| trigger.function() == "charge")
                .unwrap();
            page.job_behind(charge).map(|job| job.author.clone())
        };
        change("anna", "charge", TriggerChange::Pause).await;
        change("bob", "charge", TriggerChange::Cap(Some(5))).await;
        change("carol", "audit", TriggerChange::Pause).await;
        assert_eq!(credited().await.as_deref(), Some("anna"));

        change("dan", "charge", TriggerChange::Resume).await;
        assert_eq!(credited().await.as_deref(), Some("bob"));

        rig.sandbox.world().triggers[0].disabled = true;
        sleep(5).await;
        rig.engine.read_accounts(&operator(), true).await;
        assert_eq!(credited().await, None);
    });
}

#[test]
fn a_mask_hides_a_reason_that_was_written_before_it() {
    rig(async |rig| {
        let reason = Some("ask anna@example.com".into());
        rig.engine
            .mute(&operator(), &"orders-dlq".into(), "dlq-unwatched", reason)
            .await
            .unwrap();
        let config = toml::from_str("mask.patterns = ['anna@\\S+']").unwrap();
        let engine =
            nixie_engine::Engine::open(config, rig.dir.path(), Some(rig.sandbox.sdk_config()))
                .unwrap();
        let findings = engine
            .findings(&operator(), PATIENT)
            .await
            .unwrap()
            .unwrap();
        let muted = findings
            .into_iter()
            .find_map(|finding| finding.muted)
            .unwrap();
        assert!(muted.reason.starts_with("ask ") && !muted.reason.contains("anna"));
    });
}

#[test]
fn a_functions_report_is_current_at_the_first_reload() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .add_function("charge", healthy_function());
        rig.sandbox.world().add_trigger("orders", "charge", 1);
        for invocations in 1..=3 {
            send(&rig, "orders", 1);
            rig.sandbox.world().tick();
            sleep(30).await;
            let query = model::LogQuery {
                since: 3600,
                ..Default::default()
            };
            let patience = Duration::from_secs(5);
            let report = rig
                .engine
                .log_report(&operator(), &"charge".into(), query, patience)
                .await;
            assert_eq!(report.unwrap().unwrap().statistics.invocations, invocations);
        }
    });
}
