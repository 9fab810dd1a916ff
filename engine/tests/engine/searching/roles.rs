use std::time::Duration;

use model::{Actor, ErrorKind, Kind, ListQuery, Place, Request, Role, Selection};
use nixie_engine::{Config, Engine, Freshness, ScanOptions};
use sandbox::Content;

use crate::support::*;

fn on(queues: &str, role: Role) -> Actor {
    let mut actor = Actor::with_role("someone", role);
    actor.grants[0].queues = queues.into();
    actor
}

#[test]
fn a_queue_that_may_be_live_is_read_only_by_an_operator_who_confirms() {
    rig(async |rig| {
        rig.sandbox.world().create_queue("untagged", &[]);
        rig.sandbox.world().create_pair("brittle", "orders-dlq", 2);
        rig.sandbox.world().send("brittle", Content::new("healthy"));
        let cases = [
            ("orders-dlq", Role::Reader, false, None),
            ("orders", Role::Reader, true, Some(ErrorKind::Forbidden)),
            ("untagged", Role::Reader, true, Some(ErrorKind::Forbidden)),
            ("untagged", Role::Operator, false, Some(ErrorKind::Question)),
            ("untagged", Role::Operator, true, None),
            ("orders", Role::Operator, true, None),
            ("brittle", Role::Operator, true, Some(ErrorKind::Conflict)),
        ];
        for (queue, role, live, expected) in cases {
            let actor = on("*", role);
            let at = queue.into();
            let implied = rig
                .engine
                .scan_if_needed(&actor, &at, Freshness::Current, live)
                .await;
            let asked = rig
                .engine
                .scan(&actor, &at, ScanOptions { live, sample: None })
                .await;
            let refusals = [implied.err(), asked.err()].map(|error| error.map(|it| it.kind));
            assert_eq!(refusals, [expected; 2], "{queue} as {role}");
        }
        let delete = Request {
            live: true,
            ..request(Kind::Delete, "brittle", Selection::All)
        };
        let refusal = rig.engine.preview(&operator(), delete).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Conflict);
        let world = &mut *rig.sandbox.world();
        assert!(world.queue("brittle").messages().all(|it| it.receives == 0));
    });
}

#[test]
fn tokens_and_sessions_take_the_operator_role_everywhere_even_when_read_only() {
    let read_only = Config {
        read_only: true,
        ..Config::default()
    };
    rig_with(read_only, async |rig| {
        let forbidden = Some(ErrorKind::Forbidden);
        for (actor, expected) in [
            (on("*", Role::Reader), forbidden),
            (on("orders*", Role::Operator), forbidden),
            (operator(), None),
        ] {
            let engine = &rig.engine;
            let errors = [
                engine
                    .create_token(&actor, "t", None, Duration::from_secs(60))
                    .await
                    .err(),
                engine.list_tokens(&actor).await.err(),
                engine.end_sessions_of(&actor, "t").await.err(),
                engine.revoke_token(&actor, "t").await.err(),
            ];
            assert_eq!(errors.map(|error| error.map(|it| it.kind)), [expected; 4]);
        }
    });
}

/// All that someone is shown of `orders-dlq`.
async fn shown_to(rig: &Rig, actor: &Actor, id: &str) -> String {
    let at = "orders-dlq".into();
    let query = ListQuery {
        limit: 10,
        ..ListQuery::default()
    };
    let engine = &rig.engine;
    let listing = engine
        .listing(actor, &at, Place::Queue, query, PATIENT)
        .await;
    let listing = listing.unwrap().unwrap();
    let detail = engine
        .message(actor, &at, Place::Queue, id, PATIENT)
        .await
        .unwrap();
    let summary = Engine::incident_summary("orders-dlq", &listing);
    let overview = engine.overview(actor).await.unwrap();
    let queues = overview.iter().flat_map(|account| &account.queues);
    let mostly: Vec<_> = queues
        .filter_map(|view| Some(view.mostly.as_ref()?.to_string()))
        .collect();
    format!("{listing:?} {detail:?} {summary} {mostly:?}")
}

#[test]
fn a_worker_that_reads_two_queues_shows_no_error_of_one_to_a_reader_of_the_other() {
    let hr_error = "ERROR SalaryError: no contract for Greta Lindqvist";
    let own_error = "ERROR message {order} failed: StockError: none left";
    let logs: [&[&str]; 5] = [
        &[hr_error],
        &["INFO received {order}", "INFO received {hr}", hr_error],
        &["INFO received {hr}", "INFO received {order}", hr_error],
        &["INFO received {order}", hr_error],
        &["INFO received {order}", hr_error, own_error],
    ];
    for lines in logs {
        let config = Config {
            grant: on("orders*", Role::Reader).grants,
            ..Config::default()
        };
        rig_with(config, async |rig| {
            let order = {
                let world = &mut *rig.sandbox.world();
                world.create_pair("hr", "hr-dlq", 5);
                for queue in ["orders", "hr"] {
                    world
                        .queue(queue)
                        .tags
                        .insert("nixie:log-groups".into(), "worker".into());
                }
                let order = world.dead_letter("orders", Content::new(r#"{"n":1}"#));
                let hr = world.dead_letter("hr", Content::new(r#"{"who":"Greta Lindqvist"}"#));
                for attempt in 0..5 {
                    for (at, line) in (world.now + attempt * 30_000..).zip(lines) {
                        let line = line.replace("{order}", &order).replace("{hr}", &hr);
                        world.log("worker", "s", at, line);
                    }
                }
                order
            };
            sleep(200).await;
            rig.scan("orders-dlq").await;
            let narrow = shown_to(&rig, &on("orders*", Role::Reader), &order).await;
            assert!(
                !narrow.contains("Greta") && !narrow.contains("Salary"),
                "{lines:?}: {narrow}"
            );
            assert_eq!(
                narrow.contains("StockError"),
                lines.contains(&own_error),
                "{narrow}"
            );
            let wide = shown_to(&rig, &operator(), &order).await;
            assert!(wide.contains("SalaryError"), "{wide}");
        });
    }
}
