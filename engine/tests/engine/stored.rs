//! Custody and the archive, when their queue is deleted or AWS is down.

use model::{Actor, ErrorKind, JobState, Kind, Place, Request, Role, Selection::All};
use nixie_engine::{Config, Engine, config};

use crate::support::*;

fn from(place: Place, kind: Kind) -> Request {
    Request { from: place, ..request(kind, "orders-dlq", All) }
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
            assert_eq!(messages(&rig.engine, "orders-dlq", Place::Custody).await.unwrap().len(), 6);
            rig.engine.read_accounts(&operator(), false).await;
            let first = rig.engine.queues(&operator()).await.unwrap().remove(0);
            assert_eq!((&*first.name, first.in_custody, first.visible), ("orders-dlq", 6, None));

            let put_back = rig.engine.preview(&operator(), from(Place::Custody, Kind::PutBack)).await;
            assert_eq!(put_back.unwrap_err().kind, ErrorKind::NotFound);
            let job = rig.run(from(Place::Custody, Kind::Redrive)).await;
            assert_eq!((job.state, job.counts.done, rig.depth("orders").0), (JobState::Finished, 6, 6));
            rig.engine.follow(&operator(), job.id).await.unwrap();
            assert_eq!(rig.engine.queues(&operator()).await.unwrap().len(), 3);
            assert_eq!(rig.run(from(Place::Archive, Kind::Erase)).await.counts.done, 6);
        });
    }
}

#[test]
fn custody_is_read_and_erased_while_aws_is_down_and_a_redrive_says_why_not() {
    rig(async |mut rig| {
        restart_with_custody(&mut rig, Config::default()).await;
        rig.sandbox.world().faults.expired_token = 1.0;
        assert_eq!(messages(&rig.engine, "orders-dlq", Place::Custody).await.unwrap().len(), 6);
        let redrive = rig.engine.preview(&operator(), from(Place::Custody, Kind::Redrive)).await;
        assert_eq!(redrive.unwrap_err().kind, ErrorKind::Credentials);
        assert_eq!(rig.run(from(Place::Custody, Kind::Erase)).await.counts.done, 6);
    });
}

#[test]
fn a_deleted_queues_custody_keeps_to_roles_filters_and_its_account() {
    let account = |name: &str, queues: &[&str]| config::Account {
        name: name.into(),
        queues: queues.iter().map(|pattern| pattern.to_string()).collect(),
        ..Default::default()
    };
    let mut narrow = Actor::with_role("narrow", Role::Operator);
    narrow.grants[0].accounts = "other".into();
    for (accounts, actor) in [
        (vec![account("default", &[])], Actor::with_role("viewer", Role::Viewer)),
        (vec![account("default", &["billing*"])], operator()),
        (vec![account("default", &[]), account("other", &[])], narrow),
    ] {
        rig(async |mut rig| {
            restart_with_custody(&mut rig, Config { account: accounts, ..Config::default() }).await;
            rig.sandbox.world().queues.remove("orders-dlq");
            rig.engine.read_accounts(&actor, false).await;
            assert!(rig.engine.messages(&actor, &"orders-dlq".into(), Place::Custody, &All, 0..9).await.is_err());
        });
    }
}

#[test]
fn the_archive_says_how_a_message_got_there_and_a_restore_warns_of_what_was_delivered() {
    rig(async |mut rig| {
        restart_with_custody(&mut rig, Config::default()).await;
        let job = rig.run(from(Place::Custody, Kind::Redrive)).await;
        let id = &rig.items(&job).await[0].id;
        let detail = rig.engine.message(&operator(), &"orders-dlq".into(), Place::Archive, id, PATIENT).await.unwrap();
        let removal = detail.removal.unwrap();
        assert_eq!(removal.to_string(), "Redriven by operator in job 2");
        assert_eq!((removal.until.unwrap() - removal.at).num_days(), 14);
        let warnings = rig.preview(from(Place::Archive, Kind::Restore)).await.preview.warnings;
        assert_eq!(warnings, ["6 messages went out in a redrive. Another would deliver them twice."]);
    });
}
