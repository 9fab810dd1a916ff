//! Custody and the archive, when their queue is deleted or AWS is down.

use model::{Actor, ErrorKind, JobState, Kind, Place, Request, Role, Selection::All};
use nixie_engine::{Config, Engine, config};

use crate::support::*;

fn from(place: Place, kind: Kind) -> Request {
    Request {
        from: place,
        ..request(kind, "orders-dlq", All)
    }
}

/// Takes six into custody, and starts Nixie afresh.
async fn restart_with_custody(rig: &mut Rig, config: Config) {
    rig.fill("orders", 6, 0);
    rig.run(request(Kind::Take, "orders-dlq", All)).await;
    rig.engine = Engine::open(config, rig.dir.path(), Some(rig.sandbox.sdk_config())).unwrap();
}

#[test]
fn custody_outlives_its_queue() {
    for is_served in [false, true] {
        rig(async |mut rig| {
            restart_with_custody(&mut rig, Config::default()).await;
            if is_served {
                rig.engine.watch();
                sleep(5).await;
            }
            rig.sandbox.world().queues.remove("orders-dlq");
            sleep(100).await;
            assert_eq!(
                messages(&rig.engine, "orders-dlq", Place::Custody)
                    .await
                    .unwrap()
                    .len(),
                6
            );
            rig.engine.read_accounts(&operator(), false).await;
            let first = rig.engine.queues(&operator()).await.unwrap().remove(0);
            assert_eq!(
                (&*first.name, first.in_custody, first.visible),
                ("orders-dlq", 6, None)
            );

            let put_back = rig
                .engine
                .preview(&operator(), from(Place::Custody, Kind::PutBack))
                .await;
            assert_eq!(put_back.unwrap_err().kind, ErrorKind::NotFound);
            let job = rig.run(from(Place::Custody, Kind::Redrive)).await;
            assert_eq!(
                (job.state, job.counts.done, rig.depth("orders").0),
                (JobState::Finished, 6, 6)
            );
            rig.engine.follow(&operator(), job.id).await.unwrap();
            assert_eq!(rig.engine.queues(&operator()).await.unwrap().len(), 3);
            let overview = rig.engine.overview(&operator()).await.unwrap();
            let spots = rig
                .engine
                .places_to_search(&operator(), &overview)
                .await
                .unwrap();
            assert_eq!(
                Vec::from_iter(spots.iter().map(|spot| (&*spot.at.name, spot.place))),
                [("orders-dlq", Place::Archive)]
            );
            assert_eq!(
                rig.run(from(Place::Archive, Kind::Erase)).await.counts.done,
                6
            );
        });
    }
}

#[test]
fn custody_is_read_and_erased_while_aws_is_down_and_a_redrive_says_why_not() {
    rig(async |mut rig| {
        restart_with_custody(&mut rig, Config::default()).await;
        rig.sandbox.world().faults.expired_token = 1.0;
        assert_eq!(
            messages(&rig.engine, "orders-dlq", Place::Custody)
                .await
                .unwrap()
                .len(),
            6
        );
        let redrive = rig
            .engine
            .preview(&operator(), from(Place::Custody, Kind::Redrive))
            .await;
        assert_eq!(redrive.unwrap_err().kind, ErrorKind::Credentials);
        let (erase, arn) = (
            from(Place::Custody, Kind::Erase),
            sandbox::queue_arn("orders-dlq"),
        );
        assert!(
            rig.engine
                .preview(&operator(), erase.clone())
                .await
                .unwrap_err()
                .remedy
                .contains(&arn)
        );
        assert_eq!(
            rig.run(Request {
                queue: arn,
                ..erase
            })
            .await
            .counts
            .done,
            6
        );
    });
}

#[test]
fn a_deleted_queues_custody_keeps_to_roles_and_to_the_filters_that_its_queue_passed() {
    let config = |name: &str, queues: &str, team: &str| {
        let (queues, tags) = (vec![queues.into()], [("team".into(), team.into())].into());
        let account = vec![config::Account {
            name: name.into(),
            queues,
            tags,
            ..Default::default()
        }];
        Config {
            account,
            durable_data_dir: true,
            ..Config::default()
        }
    };
    for (later, role, may) in [
        (config("main", "*", "pay"), Role::Reader, true),
        (config("renamed", "*", "pay"), Role::Reader, true),
        (config("main", "*", "pay"), Role::Viewer, false),
        (config("main", "billing*", "pay"), Role::Reader, false),
        (config("main", "*", "web"), Role::Reader, false),
        (config("renamed", "*", "web"), Role::Reader, false),
    ] {
        rig_with(config("main", "*", "pay"), async |mut rig| {
            rig.sandbox
                .world()
                .queue("orders-dlq")
                .tags
                .insert("team".into(), "pay".into());
            restart_with_custody(&mut rig, later).await;
            rig.sandbox.world().queues.remove("orders-dlq");
            let (actor, queue) = (Actor::with_role("someone", role), "orders-dlq".into());
            assert_eq!(
                rig.engine
                    .messages(&actor, &queue, Place::Custody, &All, 0..9)
                    .await
                    .is_ok(),
                may
            );
        });
    }
}

#[test]
fn another_aws_accounts_custody_is_not_taken_for_that_of_a_deleted_queue() {
    rig(async |mut rig| {
        restart_with_custody(&mut rig, Config::default()).await;
        rig.sandbox.world().queues.remove("orders-dlq");
        let store = rusqlite::Connection::open(rig.dir.path().join("nixie.db")).unwrap();
        store
            .execute("UPDATE jobs SET queue_key = replace(queue_key, ':000000000000:', ':111111111111:')", [])
            .unwrap();
        assert_eq!(
            messages(&rig.engine, "orders-dlq", Place::Custody)
                .await
                .unwrap_err()
                .kind,
            ErrorKind::NotFound
        );
    });
}

#[test]
fn the_archive_says_how_a_message_got_there_and_a_restore_warns_of_what_was_delivered() {
    rig(async |mut rig| {
        restart_with_custody(&mut rig, Config::default()).await;
        let job = rig.run(from(Place::Custody, Kind::Redrive)).await;
        let id = &rig.items(&job).await[0].id;
        let detail = rig
            .engine
            .message(
                &operator(),
                &"orders-dlq".into(),
                Place::Archive,
                id,
                PATIENT,
            )
            .await
            .unwrap();
        let removal = detail.removal.unwrap();
        assert_eq!(removal.to_string(), "Redriven by operator in job 2");
        assert_eq!((removal.until.unwrap() - removal.at).num_days(), 14);
        let warnings = rig
            .preview(from(Place::Archive, Kind::Restore))
            .await
            .preview
            .warnings;
        assert_eq!(
            warnings,
            ["6 messages went out in a redrive. Another would deliver them twice."]
        );
    });
}

#[test]
fn a_store_of_the_second_format_opens_whole() {
    sandbox::in_virtual_time(async {
        let dir = scratch();
        let db = rusqlite::Connection::open(dir.path().join("nixie.db")).unwrap();
        db.pragma_update(None, "foreign_keys", false).unwrap();
        db.execute_batch(include_str!("format-2.sql")).unwrap();
        let sandbox = sandbox::Sandbox::new(7);
        sandbox.world().create_pair("orders", "orders-dlq", 5);
        let aws = sandbox.sdk_config().into_builder();
        let aws = aws.endpoint_url("http://127.0.0.1:9").build();
        let engine = Engine::open(Config::default(), dir.path(), Some(aws)).unwrap();

        let jobs = engine.jobs(&operator(), 0, 9).await.unwrap();
        let jobs: Vec<_> = jobs.iter().map(|it| (it.state, it.counts.done)).collect();
        let (finished, interrupted) = (JobState::Finished, JobState::Interrupted);
        assert_eq!(jobs, [(interrupted, 3), (finished, 3), (finished, 2)]);
        let custody = messages(&engine, "orders-dlq", Place::Custody).await;
        assert_eq!(custody.unwrap().len(), 3);
        let archive = messages(&engine, "orders-dlq", Place::Archive).await;
        assert_eq!(archive.unwrap().len(), 5);
        let trail = engine.audit_trail(&operator(), "", 0, 99).await.unwrap();
        assert_eq!(trail.last().unwrap().action, "scan");
        assert_eq!(
            engine.list_tokens(&operator()).await.unwrap()[0].name,
            "deploy"
        );
    });
}
