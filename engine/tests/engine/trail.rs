//! The audit trail says what really happened, and shows no more than today's masks allow.

use model::{Edit, Kind, Place, Request, Selection::All};
use nixie_engine::{Config, Engine};

use crate::support::*;

async fn trail(engine: &Engine, search: &str) -> Vec<String> {
    let entries = engine.audit_trail(&operator(), search, 0, 99).await;
    entries.unwrap().into_iter().map(|it| it.result).collect()
}

#[test]
fn a_killed_delete_is_on_record_once_with_its_count() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        let job = rig.run(request(Kind::Delete, "orders-dlq", All)).await;
        let as_if_killed = "UPDATE jobs SET state = 'running', ended_at = NULL;
            UPDATE items SET state = 'removing' WHERE seq >= 20;
            DELETE FROM audit WHERE id = (SELECT max(id) FROM audit)";
        let db = rusqlite::Connection::open(rig.dir.path().join("nixie.db")).unwrap();
        db.execute_batch(as_if_killed).unwrap();
        let entries = trail(&rig.engine, "interrupted").await;
        assert!(entries[0].starts_with("interrupted: 20 done, 0 failed, 0 not found, and 10 more"));
        rig.resume(&job).await;
        assert_eq!(trail(&rig.engine, "interrupted").await, entries);
    });
}

#[test]
fn a_purge_is_on_record_with_its_count() {
    rig(async |rig| {
        rig.fill("orders", 30, 0);
        rig.run(Request::new(Kind::Purge, &"orders-dlq".into()))
            .await;
        let entries = trail(&rig.engine, "purge").await;
        assert_eq!(entries.len(), 2);
        assert!(entries.iter().all(|it| it.contains("about 30 messages")));
    });
}

#[test]
fn an_edit_leaves_its_path_and_not_its_value_on_the_job_the_trail_and_the_archive() {
    rig(async |rig| {
        let id = rig.fill("orders", 1, 0).remove(0);
        let edit = Edit::Set {
            path: "$.owner".into(),
            value: "Zoë".into(),
        };
        let request = Request {
            edits: vec![edit],
            ..request(Kind::Redrive, "orders-dlq", All)
        };
        let job = rig.run(request).await;
        assert_eq!(job.title(), "Edit and redrive 1 message to orders");
        assert_eq!(job.edits, ["set $.owner"]);
        assert_eq!(trail(&rig.engine, "$.owner").await.len(), 1);
        assert_eq!(trail(&rig.engine, "Zoë").await.len(), 0);
        let (actor, queue) = (operator(), "orders-dlq".into());
        let archived = rig
            .engine
            .message(&actor, &queue, Place::Archive, &id, PATIENT);
        let removal = archived.await.unwrap().removal.unwrap();
        assert!(removal.to_string().starts_with("Edited and redriven"));
    });
}

#[test]
fn a_later_mask_hides_an_earlier_reason() {
    rig(async |rig| {
        rig.fill("orders", 1, 0);
        let request = Request {
            reason: Some("for card 4111111111111111".into()),
            ..request(Kind::Redrive, "orders-dlq", All)
        };
        let job = rig.run(request).await;
        let mut config = Config::default();
        config.mask.patterns.push(r"\d{16}".into());
        let engine = Engine::open(config, rig.dir.path(), Some(rig.sandbox.sdk_config())).unwrap();
        let reason = engine.job(&operator(), job.id).await.unwrap().reason;
        assert!(!reason.unwrap().contains("4111"));
        assert_eq!(trail(&engine, "4111").await.len(), 0);
        assert!(!trail(&engine, "card").await[0].contains("4111"));
    });
}

#[test]
fn custody_from_a_restored_backup_goes_out_with_a_warning_and_as_possible_duplicates() {
    rig(async |mut rig| {
        rig.fill("orders", 4, 0);
        rig.run(request(Kind::Take, "orders-dlq", All)).await;
        let restored = scratch();
        let file = restored.path().join("nixie.db");
        rig.engine.backup(&file).await.unwrap();
        let redrive = Request {
            from: Place::Custody,
            ..request(Kind::Redrive, "orders-dlq", All)
        };
        let warns = |job: &model::Job| job.preview.warnings.concat().contains("backup");
        let first = rig.run(redrive.clone()).await;
        assert_eq!((warns(&first), first.counts.maybe_duplicated), (false, 0));

        let aws = Some(rig.sandbox.sdk_config());
        rig.engine = Engine::open(Config::default(), restored.path(), aws).unwrap();
        let again = rig.run(redrive).await;
        assert_eq!((warns(&again), again.counts.maybe_duplicated), (true, 4));
    });
}
