//! Fetching a consumer's logs, and what is said when they were not read.

use std::time::Duration;

use model::{Evidence, Kind, ListQuery, Note, Place, Request, Selection};
use nixie_engine::Engine;
use sandbox::Content;

use crate::support::*;

const GROUP: &str = "/ecs/worker";
const HOUR: i64 = 3_600_000;

/// Dead-letters a message `ago` milliseconds in the past, and gives its id and the time.
fn dead_letter(rig: &Rig, ago: i64) -> (String, i64) {
    let mut world = rig.sandbox.world();
    world
        .queue("orders")
        .tags
        .insert("nixie:log-groups".into(), GROUP.into());
    world.now -= ago;
    let at = world.now;
    world.log(GROUP, "s", at, "INFO polling".into());
    (
        world.dead_letter("orders", Content::new(format!(r#"{{"at":"{at}"}}"#))),
        at,
    )
}

fn fail(rig: &Rig, ago: i64, error: &str) -> String {
    let (id, at) = dead_letter(rig, ago);
    rig.sandbox
        .world()
        .log(GROUP, "s", at + 100, format!("ERROR {id} failed: {error}"));
    id
}

async fn titles(rig: &Rig, place: Place) -> Vec<(String, u64)> {
    let causes = rig.list("orders-dlq", place, "").await.causes;
    causes
        .into_iter()
        .map(|cause| (cause.title, cause.count))
        .collect()
}

#[test]
fn dead_letters_that_are_hours_apart_are_all_explained_in_a_few_calls() {
    rig(async |rig| {
        (1..=30).for_each(|hours| drop(fail(&rig, hours * HOUR, "KeyError: 'tax'")));
        rig.scan("orders-dlq").await;
        assert_eq!(
            titles(&rig, Place::Queue).await,
            [("KeyError: 'tax'".into(), 30)]
        );
        assert!(rig.sandbox.world().calls["FilterLogEvents"] <= 8);
    });
}

#[test]
fn a_line_that_arrives_nine_minutes_late_is_seen_by_the_next_scan() {
    rig(async |rig| {
        let (id, at) = dead_letter(&rig, 0);
        sleep(8 * 60).await;
        assert_eq!(rig.causes("orders-dlq").await[0].evidence, Evidence::None);
        assert!(
            rig.list("orders-dlq", Place::Queue, "")
                .await
                .gaps
                .concat()
                .contains("ten minutes")
        );
        sleep(60).await;
        rig.sandbox.world().log(
            GROUP,
            "s",
            at + 100,
            format!("ERROR {id} failed: KeyError: 'tax'"),
        );
        assert_eq!(rig.causes("orders-dlq").await[0].title, "KeyError: 'tax'");
    });
}

#[test]
fn an_infrequent_access_group_is_read_through_insights_and_its_cost_is_stated() {
    rig(async |rig| {
        fail(&rig, HOUR, "KeyError: 'tax'");
        // More than one answer of Insights holds.
        let (id, at) = dead_letter(&rig, HOUR);
        (0..10_500).for_each(|n| {
            rig.sandbox
                .world()
                .log(GROUP, "s", at + n, "INFO busy".into())
        });
        rig.sandbox.world().log(
            GROUP,
            "s",
            at + 11_000,
            format!("ERROR {id} failed: KeyError: 'tax'"),
        );
        rig.sandbox.world().make_infrequent_access(GROUP);
        rig.scan("orders-dlq").await;
        let listing = rig.list("orders-dlq", Place::Queue, "").await;
        assert_eq!(listing.causes[0].count, 2);
        assert!(
            listing.gaps[0].contains("Logs Insights") && listing.gaps[0].contains("under $0.01"),
            "{:?}",
            listing.gaps
        );
    });
}

#[test]
fn an_abandoned_insights_query_is_stopped() {
    rig(async |rig| {
        fail(&rig, HOUR, "KeyError: 'tax'");
        rig.sandbox.world().faults.insights_ms = 600_000;
        let (actor, worker) = (operator(), GROUP.into());
        rig.causes("orders-dlq").await;
        let ask = || rig.engine.run_insights(&actor, &worker, 3600);
        assert!(
            tokio::time::timeout(Duration::from_secs(5), ask())
                .await
                .is_err()
        );
        assert!(ask().await.is_err());
        let stop = async {
            sleep(5).await;
            rig.engine.stop().await;
        };
        assert!(tokio::join!(ask(), stop).0.is_err());
        let stopped: Vec<_> = rig
            .sandbox
            .world()
            .insights
            .iter()
            .map(|query| query.is_stopped)
            .collect();
        assert_eq!(stopped, [true; 3]);
    });
}

#[test]
fn logs_that_were_not_read_are_never_called_no_evidence() {
    rig(async |rig| {
        let id = fail(&rig, HOUR, "KeyError: 'tax'");
        rig.sandbox
            .world()
            .faults
            .errors
            .insert("FilterLogEvents".into(), "AccessDeniedException".into());
        rig.scan("orders-dlq").await;
        let (actor, dlq) = (operator(), "orders-dlq".into());
        for patience in [Duration::ZERO, PATIENT] {
            let listing = rig
                .engine
                .listing(&actor, &dlq, Place::Queue, ListQuery::default(), patience)
                .await
                .unwrap()
                .unwrap();
            let summary = Engine::incident_summary("orders-dlq", &listing);
            assert!(
                summary.contains("Logs not read") && !summary.to_lowercase().contains("evidence"),
                "{summary}"
            );
        }
        assert!(
            !rig.engine
                .message(&actor, &dlq, Place::Queue, &id, PATIENT)
                .await
                .unwrap()
                .logs_read
        );
        assert_eq!(
            rig.list("orders-dlq", Place::Queue, "evidence:unread")
                .await
                .matching,
            1
        );
    });
}

#[test]
fn errors_that_overlap_are_counted_and_explain_nothing() {
    rig(async |rig| {
        let (_, at) = dead_letter(&rig, HOUR);
        dead_letter(&rig, HOUR - 1);
        for (n, error) in ["KeyError: 'tax'", "ValueError: no", "KeyError: 'tax'"]
            .repeat(3)
            .into_iter()
            .enumerate()
        {
            rig.sandbox
                .world()
                .log(GROUP, "s", at + 1000 * n as i64, format!("ERROR {error}"));
        }
        let cause = rig.causes("orders-dlq").await.remove(0);
        assert_eq!((&*cause.title, cause.count), ("Unexplained: {at}", 2));
        let meanwhile: Vec<_> = cause
            .meanwhile
            .iter()
            .map(|error| (&*error.title, error.count))
            .collect();
        assert_eq!(meanwhile, [("KeyError: 'tax'", 6), ("ValueError: no", 3)]);
    });
}

#[test]
fn a_guess_is_marked_in_a_preview_and_can_be_searched_for() {
    rig(async |rig| {
        let (_, at) = dead_letter(&rig, 2 * HOUR);
        (0..5).for_each(|n| {
            rig.sandbox.world().log(
                GROUP,
                "s",
                at + n * 30_000,
                "ERROR ValueError: no luck".into(),
            )
        });
        fail(&rig, HOUR, "KeyError: 'tax'");
        rig.scan("orders-dlq").await;
        for (query, count) in [
            ("evidence:likely", 1),
            ("error:tax", 1),
            ("error:luck OR evidence:logged", 2),
            ("evidence:none", 0),
        ] {
            assert_eq!(
                rig.list("orders-dlq", Place::Queue, query).await.matching,
                count,
                "{query}"
            );
        }
        let job = rig
            .preview(Request {
                one_pass: false,
                ..request(Kind::Delete, "orders-dlq", matching("error:luck"))
            })
            .await;
        assert!(
            job.preview
                .warnings
                .concat()
                .contains("1 message is a guess"),
            "{:?}",
            job.preview.warnings
        );
    });
}

#[test]
fn a_message_keeps_its_evidence_in_the_archive_and_after_a_restore_though_the_logs_are_gone() {
    rig(async |rig| {
        fail(&rig, HOUR, "KeyError: 'tax'");
        fail(&rig, HOUR + 1, "ValueError: no");
        rig.causes("orders-dlq").await;
        let expected = titles(&rig, Place::Queue).await;
        rig.run(request(
            Kind::Redrive,
            "orders-dlq",
            Selection::Ids(vec![
                rig.list("orders-dlq", Place::Queue, "error:tax")
                    .await
                    .lines[0]
                    .id
                    .clone(),
            ]),
        ))
        .await;
        rig.run(request(Kind::Delete, "orders-dlq", Selection::All))
            .await;
        rig.sandbox.world().drop_logs(GROUP);
        sleep(3 * 86_400).await;
        rig.engine.tidy().await.unwrap();
        assert_eq!(titles(&rig, Place::Archive).await, expected);

        rig.run(request(Kind::Restore, "orders-dlq", Selection::All))
            .await;
        let causes = rig.causes("orders-dlq").await;
        assert_eq!(
            causes
                .iter()
                .map(|cause| cause.evidence)
                .collect::<Vec<_>>(),
            [Evidence::Logged; 2]
        );
    });
}

#[test]
fn a_restored_message_that_was_never_explained_is_looked_for_under_its_first_id() {
    rig(async |rig| {
        fail(&rig, HOUR, "KeyError: 'tax'");
        for _ in 0..2 {
            rig.run(request(Kind::Delete, "orders-dlq", Selection::All))
                .await;
            rig.run(request(Kind::Restore, "orders-dlq", Selection::All))
                .await;
        }
        assert_eq!(rig.causes("orders-dlq").await[0].title, "KeyError: 'tax'");
    });
}

/// Format 2 knew a cause by a hash of the title that it had then.
#[test]
fn notes_and_links_from_an_earlier_release_reach_their_messages() {
    rig(async |rig| {
        let errors = [
            "Error: Request failed with status code 503",
            "Error: Request failed with status code 404",
            "shop.DepotError: Depot Leeds is closed",
            "shop.DepotError: Depot York is closed",
        ];
        let ids = errors.map(|error| fail(&rig, HOUR, error));
        rig.scan("orders-dlq").await;
        let released = [
            "Error: Request failed with status code …",
            "shop.DepotError: Depot Leeds is closed",
            "shop.DepotError: Depot York is closed",
        ];
        let released = released.map(|title| {
            format!(
                "{:08x}",
                xxhash_rust::xxh3::xxh3_64(title.as_bytes()) as u32
            )
        });
        let db = rusqlite::Connection::open(rig.dir.path().join("nixie.db")).unwrap();
        for (id, text) in
            released
                .iter()
                .zip(["ask payments", "Leeds opens at six", "York is flooded"])
        {
            let note = serde_json::to_string(&Note {
                text: text.into(),
                ..Note::default()
            })
            .unwrap();
            let key = format!("http://127.0.0.1:9 {}", sandbox::queue_arn("orders-dlq"));
            db.execute(
                "INSERT INTO causes VALUES (?, ?, 'Error', 1, ?)",
                [&key, id, &note],
            )
            .unwrap();
        }
        for (id, expected) in released.iter().zip([&ids[..2], &ids[2..3], &ids[3..]]) {
            let lines = rig
                .list("orders-dlq", Place::Queue, &format!("cause:{id}"))
                .await
                .lines;
            assert_eq!(
                lines.into_iter().map(|line| line.id).collect::<Vec<_>>(),
                expected
            );
        }
        let causes = rig.list("orders-dlq", Place::Queue, "").await.causes;
        let notes: Vec<_> = causes
            .iter()
            .map(|cause| &*cause.note.as_ref().unwrap().text)
            .collect();
        assert_eq!(
            notes,
            [
                "Leeds opens at six\nYork is flooded",
                "ask payments",
                "ask payments"
            ]
        );
        assert!(causes.iter().all(|cause| !cause.new));

        rig.engine
            .set_note(
                &operator(),
                &"orders-dlq".into(),
                &causes[0].id,
                Note::default(),
            )
            .await
            .unwrap();
        assert_eq!(
            rig.list("orders-dlq", Place::Queue, "").await.causes[0].note,
            None
        );
    });
}
