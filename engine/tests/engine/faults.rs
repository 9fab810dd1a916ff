//! Each way in which AWS can say no is told apart, with its way out.

use model::{ErrorKind, Place};
use nixie_engine::{Config, Engine, ScanOptions};

use crate::support::*;

#[test]
fn a_refused_scan_names_its_cause_and_never_looks_empty() {
    let cases = [
        (
            "AccessDenied",
            ErrorKind::Denied,
            "Allow sqs:ReceiveMessage",
        ),
        ("KmsAccessDenied", ErrorKind::Denied, "kms:Decrypt"),
        ("ExpiredToken", ErrorKind::Credentials, "aws sso login"),
        (
            "QueueDoesNotExist",
            ErrorKind::NotFound,
            "may have been deleted",
        ),
    ];
    for (code, kind, words) in cases {
        rig(async |rig| {
            rig.sandbox
                .world()
                .faults
                .errors
                .insert("ReceiveMessage".into(), code.into());
            let error = Engine::scanned(
                rig.engine
                    .scan(&operator(), &"orders-dlq".into(), ScanOptions::default())
                    .await
                    .unwrap(),
            )
            .await
            .unwrap_err();
            assert!(
                error.kind == kind && error.remedy.contains(words),
                "{error}"
            );
            assert!(
                messages(&rig.engine, "orders-dlq", Place::Queue)
                    .await
                    .is_err()
            );
        });
    }
}

#[test]
fn sqs_access_alone_is_enough_to_redrive() {
    rig(async |rig| {
        let others = [
            "ListEventSourceMappings",
            "ListFunctions",
            "ListSubscriptions",
            "ListDeadLetterSourceQueues",
            "GetMetricData",
        ];
        rig.sandbox
            .world()
            .faults
            .errors
            .extend(others.map(|action| (action.into(), "AccessDeniedException".into())));
        rig.sandbox
            .world()
            .send("orders-dlq", sandbox::Content::new("x"));
        assert_eq!(
            rig.run(request(
                model::Kind::Redrive,
                "orders-dlq",
                model::Selection::All
            ))
            .await
            .counts
            .done,
            1
        );
    });
}

#[test]
fn an_arn_from_another_region_is_not_taken_for_the_local_queue() {
    rig(async |rig| {
        let arn = "arn:aws-cn:sqs:cn-north-1:000000000000:orders-dlq";
        assert!(
            rig.engine
                .scan(&operator(), &arn.into(), ScanOptions::default())
                .await
                .unwrap_err()
                .message
                .contains("is in cn-north-1")
        );
    });
}

#[test]
fn the_store_is_private_and_a_newer_one_is_refused() {
    use std::os::unix::fs::PermissionsExt;
    let dir = scratch();
    let data = dir.path().join("data");
    drop(Engine::open(Config::default(), &data, None).unwrap());
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let shared = dir.path().join("shared");
    std::fs::create_dir(&shared).unwrap();
    std::fs::set_permissions(&shared, PermissionsExt::from_mode(0o1777)).unwrap();
    let _open = Engine::open(Config::default(), &shared, None).unwrap();
    std::fs::set_permissions(
        shared.join("nixie.db-wal"),
        PermissionsExt::from_mode(0o644),
    )
    .unwrap();
    let _again = Engine::open(Config::default(), &shared, None).unwrap();
    assert_eq!(
        ["", "nixie.db", "nixie.db-wal"].map(|file| shared
            .join(file)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o7777),
        [0o1777, 0o600, 0o600]
    );
    rusqlite::Connection::open(data.join("nixie.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    assert!(
        Engine::open(Config::default(), &data, None)
            .err()
            .unwrap()
            .message
            .contains("newer version")
    );
}

#[test]
fn a_store_in_the_first_format_opens_whole() {
    sandbox::in_virtual_time(async {
        let dir = scratch();
        let first = include_str!("../../src/store/migrations/durable-1.sql");
        let entry = "INSERT INTO audit VALUES (1, 0, 'operator', 'scan', 'default', 'orders-dlq', NULL, 'started'); PRAGMA user_version = 1";
        rusqlite::Connection::open(dir.path().join("nixie.db"))
            .unwrap()
            .execute_batch(&format!("{first}{entry}"))
            .unwrap();
        let engine = Engine::open(Config::default(), dir.path(), None).unwrap();
        engine.log_audit_trail().await.unwrap();
        assert_eq!(
            engine.audit_trail(&operator(), "", 0, 9).await.unwrap()[0].result,
            "started"
        );
    });
}
