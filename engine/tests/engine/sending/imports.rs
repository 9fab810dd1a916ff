use std::{fs::File, io::Write, os::fd::OwnedFd};

use model::{Actor, ErrorKind, Kind, Message, Request, Role};
use nixie_engine::{Config, Engine};

use crate::support::{operator, rig, rig_with, scratch};

fn import() -> Request {
    Request::new(Kind::Import, &"orders".into())
}

#[test]
fn the_store_can_be_written_while_a_file_is_still_being_read() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (sandbox, dir) = (sandbox::Sandbox::new(1), scratch());
        sandbox.world().create_queue("orders", &[]);
        let engine =
            Engine::open(Config::default(), dir.path(), Some(sandbox.sdk_config())).unwrap();
        let (reader, mut writer) = std::io::pipe().unwrap();
        let store = dir.path().join("nixie.db");
        let feeder = std::thread::spawn(move || {
            // More than a pipe holds, so the import is under way once this is written.
            let record = format!("{{\"body\":\"{}\"}}\n", "x".repeat(1000));
            writer.write_all(record.repeat(5000).as_bytes()).unwrap();
            let db = rusqlite::Connection::open(store).unwrap();
            db.execute_batch("BEGIN IMMEDIATE; COMMIT")
        });
        let file = File::from(OwnedFd::from(reader));
        let job = engine
            .preview_import(&operator(), import(), file)
            .await
            .unwrap();
        feeder.join().unwrap().unwrap();
        let items = engine
            .job_items(&operator(), job.id, false, 0, usize::MAX)
            .await
            .unwrap();
        assert_eq!((job.preview.count, items.len()), (5000, 5000));
        assert_eq!(items[4999].id, "line 5000");
        assert_eq!(job.preview.warnings, [""; 0]);
    });
}

#[test]
fn an_import_shows_its_first_bodies() {
    rig(async |rig| {
        let path = rig.dir.path().join("import.csv");
        std::fs::write(&path, "body,attr.tenant\na,acme\nb,\nc,\nd,\n").unwrap();
        let file = File::open(path).unwrap();
        let job = rig
            .engine
            .preview_import(&operator(), import(), file)
            .await
            .unwrap();
        let first = rig.engine.first_messages(&operator(), &job).await.unwrap();
        let bodies: Vec<_> = first.iter().map(|excerpt| &excerpt.body).collect();
        assert_eq!(bodies, ["a", "b", "c"]);
        assert_eq!(
            first[0].heading(),
            "The body of line 2, with the attributes tenant"
        );
    });
}

#[test]
fn first_bodies_are_masked_and_only_for_readers() {
    let config = toml::from_str("[mask]\npaths = ['$.card']").unwrap();
    rig_with(config, async |rig| {
        let message = Message {
            body: r#"{"card":"4111","n":1}"#.into(),
            ..Message::default()
        };
        let job = rig
            .engine
            .preview_send(&operator(), import(), vec![message])
            .await
            .unwrap();
        let first = rig.engine.first_messages(&operator(), &job).await.unwrap();
        assert_eq!(first[0].body, r#"{"card":"•••","n":1}"#);
        let viewer = Actor::with_role("viewer", Role::Viewer);
        let refusal = rig.engine.first_messages(&viewer, &job).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Forbidden);
    });
}
