use model::{AlertRule, ErrorKind, Place, Role};
use nixie_engine::{Config, Engine, config};

use crate::support::*;

#[test]
fn an_account_with_1205_queues_lists_them_all() {
    rig(async |rig| {
        (0..1201).for_each(|n| _ = rig.sandbox.world().create_queue(&format!("q{n}"), &[]));
        assert_eq!(rig.engine.read_accounts(&operator(), false).await, []);
        let queues = rig.engine.queues(&operator()).await.unwrap();
        assert_eq!(
            queues
                .iter()
                .filter(|queue| queue.visible == Some(0))
                .count(),
            1205
        );
    });
}

#[test]
fn watching_never_receives_and_puts_the_growing_dlq_first_within_a_minute() {
    rig(async |rig| {
        rig.fill("orders", 500, 0);
        rig.engine.watch();
        sleep(200).await;
        rig.fill("orders.fifo", 1, 1);
        sleep(59).await;
        let queues = rig.engine.queues(&operator()).await.unwrap();
        assert_eq!(
            [&*queues[0].name, &*queues[1].name],
            ["orders-dlq.fifo", "orders-dlq"]
        );
        assert!(!rig.sandbox.world().calls.contains_key("ReceiveMessage"));
    });
}

#[test]
fn fifty_dashboards_cost_what_one_does() {
    let calls_with = |viewers: usize| {
        let mut calls = 0;
        rig(async |rig| {
            rig.engine.watch();
            for _ in 0..30 {
                sleep(2).await;
                for _ in 0..viewers {
                    rig.engine
                        .queue_page(&operator(), &"orders-dlq".into())
                        .await
                        .unwrap();
                    rig.engine
                        .queue_history(&operator(), &"orders-dlq".into(), 3600)
                        .await
                        .unwrap();
                }
            }
            calls = rig.sandbox.world().calls.values().sum::<u64>();
        });
        calls
    };
    assert!(calls_with(50) <= calls_with(1) + 1);
}

#[test]
fn an_idle_account_of_200_queues_costs_under_five_dollars_a_month() {
    rig(async |rig| {
        (0..98).for_each(|n| {
            _ = rig
                .sandbox
                .world()
                .create_pair(&format!("q{n}"), &format!("q{n}-dlq"), 5)
        });
        rig.engine.watch();
        sleep(30).await;
        let before = rig.engine.status(&operator())[0].spent;
        sleep(900).await;
        let status = rig.engine.status(&operator()).remove(0);
        let measured = (status.spent - before) * 30.0 * 96.0;
        assert!(
            measured < 5.0 && (status.monthly - measured).abs() < 0.5,
            "{measured} against the estimate {}",
            status.monthly
        );
    });
}

#[test]
fn an_alert_starts_once_and_ends_once_across_a_restart() {
    rig(async |rig| {
        rig.engine.watch();
        sleep(100).await;
        rig.fill("orders", 3, 0);
        sleep(70).await;
        rig.engine.stop().await;
        let engine = Engine::open(
            Config::default(),
            rig.dir.path(),
            Some(rig.sandbox.sdk_config()),
        )
        .unwrap();
        engine.watch();
        sleep(100).await;
        let states = async || {
            engine
                .alerts(&operator())
                .await
                .unwrap()
                .into_iter()
                .map(|alert| (alert.rule, alert.ended_at.is_some()))
                .collect::<Vec<_>>()
        };
        assert_eq!(states().await, [(AlertRule::DlqGrowing, false)]);

        rig.sandbox
            .world()
            .faults
            .errors
            .insert("*".into(), "ExpiredToken".into());
        sleep(200).await;
        assert_eq!(
            states().await,
            [
                (AlertRule::AwsUnreachable, false),
                (AlertRule::DlqGrowing, false)
            ]
        );
        rig.sandbox.world().faults.errors.clear();
        sleep(1900).await;
        assert_eq!(
            states().await,
            [
                (AlertRule::AwsUnreachable, true),
                (AlertRule::DlqGrowing, true)
            ]
        );
    });
}

#[test]
fn an_acknowledged_dlq_is_quiet_until_it_grows() {
    rig(async |rig| {
        rig.fill("orders", 3, 0);
        rig.engine.watch();
        sleep(5).await;
        let needs_attention = async || {
            rig.engine.overview(&operator()).await.unwrap()[0]
                .queues
                .iter()
                .any(|view| view.needs_attention())
        };
        rig.engine
            .acknowledge(&operator(), &"orders-dlq".into(), true)
            .await
            .unwrap();
        assert!(!needs_attention().await);
        rig.fill("orders", 1, 0);
        sleep(60).await;
        assert!(needs_attention().await);
    });
}

#[test]
fn history_has_gaps_where_nothing_is_known_and_cloudwatch_fills_the_first_day() {
    rig(async |rig| {
        rig.fill("orders", 7, 0);
        rig.sandbox.world().live_through(1200, 60);
        let waiting = rig
            .engine
            .queue_history(&operator(), &"orders-dlq".into(), 3600)
            .await
            .unwrap()
            .series
            .remove(0)
            .values;
        assert_eq!(
            (waiting.len(), waiting[10], waiting[50]),
            (60, None, Some(7.0))
        );
    });
}

#[test]
fn an_account_known_to_be_failing_is_not_asked_whether_it_has_a_queue() {
    let account = |name: &str| config::Account {
        name: name.into(),
        ..Default::default()
    };
    rig_with(
        Config {
            account: vec![account("live"), account("staging")],
            ..Config::default()
        },
        async |rig| {
            rig.sandbox.world().faults.server_error = 1.0;
            rig.engine.watch();
            sleep(30).await;
            let error = rig
                .engine
                .locate(
                    &operator(),
                    Role::Viewer,
                    &"orders-dlq".into(),
                    Place::Queue,
                )
                .await
                .unwrap_err();
            assert_eq!(error.kind, ErrorKind::Question);
            assert_eq!(
                rig.sandbox.world().calls.keys().collect::<Vec<_>>(),
                ["ListQueues"]
            );
        },
    );
}
