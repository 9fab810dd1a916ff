//! Each rule starts on evidence, and ends only on evidence.

use model::{Alert, AlertRule};
use sandbox::consumer::throw;

use super::*;

async fn alerts(rig: &Rig, rule: AlertRule) -> Vec<Alert> {
    let mut alerts = rig.engine.alerts(&operator()).await.unwrap();
    alerts.retain(|alert| alert.rule == rule);
    alerts
}

/// The text of the rule's one alert ever, which is still open.
async fn firing(rig: &Rig, rule: AlertRule) -> String {
    let mut alerts = alerts(rig, rule).await;
    assert!(
        alerts.len() == 1 && alerts[0].ended_at.is_none(),
        "{alerts:?}"
    );
    alerts.remove(0).text
}

async fn assert_over(rig: &Rig, rule: AlertRule) {
    let alerts = alerts(rig, rule).await;
    assert!(
        alerts.len() == 1 && alerts[0].ended_at.is_some(),
        "{alerts:?}"
    );
}

/// Lets consumers run and CloudWatch take its samples.
async fn live(rig: &Rig, minutes: u64) {
    for _ in 0..minutes * 6 {
        rig.sandbox.world().live_through(1, 1);
        sleep(10).await;
    }
}

#[test]
fn an_aging_backlog_fires_through_failed_reads_and_ends_when_it_is_gone() {
    rig(async |rig| {
        send(&rig, "orders", 5);
        rig.engine.watch();
        live(&rig, 13).await;
        assert!(alerts(&rig, AlertRule::BacklogAging).await.is_empty());
        live(&rig, 4).await;
        assert!(
            firing(&rig, AlertRule::BacklogAging)
                .await
                .contains("orders has waited")
        );

        for action in ["GetMetricData", "GetQueueAttributes"] {
            fail(&rig, action, "AccessDenied");
            live(&rig, 6).await;
            mend(&rig);
            firing(&rig, AlertRule::BacklogAging).await;
        }
        empty(&rig, "orders");
        live(&rig, 2).await;
        assert_over(&rig, AlertRule::BacklogAging).await;
    });
}

#[test]
fn messages_near_expiry_fire_until_they_are_gone() {
    rig(async |rig| {
        let retention = ("MessageRetentionPeriod".into(), "1800".into());
        rig.sandbox
            .world()
            .queue("orders-dlq")
            .attributes
            .extend([retention]);
        rig.fill("orders", 3, 0);
        rig.scan("orders-dlq").await;
        rig.list("orders-dlq", model::Place::Queue, "").await;
        live(&rig, 2).await;
        rig.engine.watch();
        live(&rig, 10).await;
        assert!(alerts(&rig, AlertRule::NearExpiry).await.is_empty());
        live(&rig, 6).await;
        assert!(
            firing(&rig, AlertRule::NearExpiry)
                .await
                .contains("orders-dlq start to expire")
        );
        empty(&rig, "orders-dlq");
        live(&rig, 1).await;
        assert_over(&rig, AlertRule::NearExpiry).await;
    });
}

#[test]
fn an_error_rate_ends_only_when_cloudwatch_shows_it_over() {
    rig(async |rig| {
        rig.sandbox
            .world()
            .add_function("charge", healthy_function());
        rig.sandbox
            .world()
            .add_trigger("orders", "charge", 1)
            .disabled = true;
        send(&rig, "orders", 5);
        rig.sandbox
            .world()
            .record_metric("Invocations", "charge", 20.0);
        rig.sandbox.world().record_metric("Errors", "charge", 10.0);
        rig.engine.watch();
        sleep(20).await;
        assert!(firing(&rig, AlertRule::ErrorRate).await.starts_with("50"));

        fail(&rig, "GetMetricData", "Throttling");
        sleep(330).await;
        firing(&rig, AlertRule::ErrorRate).await;

        // An empty queue says nothing about its consumer.
        mend(&rig);
        empty(&rig, "orders");
        sleep(330).await;
        firing(&rig, AlertRule::ErrorRate).await;
        sleep(630).await;
        assert_over(&rig, AlertRule::ErrorRate).await;
    });
}

#[test]
fn cold_starts_fire_past_the_share_and_outlast_unreadable_logs() {
    let mut config = Config::default();
    config.alerts.cold_start_percent = Some(30);
    rig_with(config, async |rig| {
        {
            let mut world = rig.sandbox.world();
            world.add_function("charge", healthy_function());
            world.add_trigger("orders", "charge", 1);
            let at = world.now - 120_000;
            for n in 0..20 {
                let init = if n < 10 {
                    "\tInit Duration: 300 ms"
                } else {
                    ""
                };
                for line in [
                    format!("START RequestId: r{n} Version: 1"),
                    format!("REPORT RequestId: r{n}\tDuration: 1 ms{init}"),
                ] {
                    world.log("/aws/lambda/charge", "s", at + n, line);
                }
            }
        }
        rig.engine.watch();
        sleep(90).await;
        assert!(firing(&rig, AlertRule::ColdStarts).await.starts_with("50"));
        fail(&rig, "FilterLogEvents", "AccessDeniedException");
        sleep(1000).await;
        firing(&rig, AlertRule::ColdStarts).await;
        mend(&rig);
        sleep(90).await;
        assert_over(&rig, AlertRule::ColdStarts).await;
    });
}

#[test]
fn a_cause_that_the_dlq_did_not_have_fires_for_an_hour() {
    rig(async |rig| {
        let handler =
            |body: &serde_json::Value, _| throw(body["error"].as_str().unwrap(), "it failed");
        rig.sandbox.world().add_function(
            "charge",
            Function::new(Runtime::Node, Logs::MessageId, handler),
        );
        rig.sandbox.world().add_trigger("orders", "charge", 1);
        rig.engine.watch();
        let fail_with = async |error: &str| {
            rig.sandbox
                .world()
                .send("orders", Content::new(format!(r#"{{"error":"{error}"}}"#)));
            live(&rig, 5).await;
            rig.causes("orders-dlq").await;
            sleep(10).await;
        };
        fail_with("TypeError").await;
        assert!(alerts(&rig, AlertRule::NewCause).await.is_empty());
        fail_with("RangeError").await;
        assert!(
            firing(&rig, AlertRule::NewCause)
                .await
                .contains("new cause: RangeError")
        );
        sleep(3600).await;
        assert_over(&rig, AlertRule::NewCause).await;
    });
}

#[test]
fn a_dlq_that_is_emptied_and_refills_within_a_minute_fires_with_its_present_count() {
    rig(async |rig| {
        rig.fill("orders", 100, 0);
        rig.engine.watch();
        look_at(&rig, "orders-dlq", 130).await;
        empty(&rig, "orders-dlq");
        look_at(&rig, "orders-dlq", 6).await;
        rig.fill("orders", 60, 0);
        look_at(&rig, "orders-dlq", 15).await;
        assert!(
            firing(&rig, AlertRule::DlqGrowing)
                .await
                .ends_with("about 60.")
        );
        rig.fill("orders", 40, 0);
        sleep(60).await;
        assert!(
            firing(&rig, AlertRule::DlqGrowing)
                .await
                .ends_with("about 100.")
        );
    });
}

#[test]
fn a_refill_between_two_counts_fires_once_cloudwatch_shows_it_even_if_acknowledged() {
    rig(async |rig| {
        rig.fill("orders", 100, 0);
        rig.engine.watch();
        live(&rig, 4).await;
        rig.engine
            .acknowledge(&operator(), &"orders-dlq".into(), true)
            .await
            .unwrap();
        live(&rig, 3).await;
        empty(&rig, "orders-dlq");
        rig.fill("orders", 60, 0);
        live(&rig, 10).await;
        assert!(
            firing(&rig, AlertRule::DlqGrowing)
                .await
                .ends_with("about 60.")
        );
    });
}

#[test]
fn an_account_whose_every_count_is_denied_is_unreachable() {
    rig(async |rig| {
        fail(&rig, "GetQueueAttributes", "AccessDenied");
        rig.engine.watch();
        sleep(140).await;
        assert!(
            firing(&rig, AlertRule::AwsUnreachable)
                .await
                .contains("sqs:GetQueueAttributes")
        );
    });
}
