//! A damaged cache is rebuilt unasked. A damaged durable file is reported, and left as it is.

use std::{fs, os::unix::fs::FileExt, path::Path};

use model::{Place, Selection};
use nixie_engine::Engine;

use super::*;

const PAGE: u64 = 16_384;

/// Overwrites the file from this byte on, once its log has been written into it.
fn damage(path: &Path, from: u64) {
    let db = rusqlite::Connection::open(path).unwrap();
    db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    drop(db);
    let file = fs::File::options().write(true).open(path).unwrap();
    let length = file.metadata().unwrap().len();
    file.write_all_at(&vec![0x5a; (length - from) as usize], from)
        .unwrap();
}

fn open_again(rig: &Rig) -> model::Result<Engine> {
    Engine::open(
        Config::default(),
        rig.dir.path(),
        Some(rig.sandbox.sdk_config()),
    )
}

#[test]
fn a_cache_that_is_found_damaged_at_the_start_is_rebuilt_unnoticed() {
    for from in [0, PAGE] {
        rig(async |rig| {
            rig.fill("orders", 50, 0);
            rig.scan("orders-dlq").await;
            damage(&rig.dir.path().join("cache.db"), from);
            let rig = Rig {
                engine: open_again(&rig).unwrap(),
                ..rig
            };
            assert_eq!(rig.scan("orders-dlq").await.seen, 50);
            assert_eq!(rig.engine.own_faults(), []);
        });
    }
}

#[test]
fn a_cache_that_another_process_rebuilt_never_shows_the_old_scan() {
    rig(async |rig| {
        rig.fill("orders", 50, 0);
        rig.scan("orders-dlq").await;
        assert_eq!(
            rig.list("orders-dlq", Place::Queue, "").await.lines.len(),
            50
        );
        damage(&rig.dir.path().join("cache.db"), PAGE);
        open_again(&rig).unwrap().inspect_store().await.unwrap();

        rig.fill("orders", 7, 0);
        rig.scan("orders-dlq").await;
        assert_eq!(
            rig.list("orders-dlq", Place::Queue, "").await.lines.len(),
            57
        );
    });
}

#[test]
fn a_running_server_rebuilds_its_cache() {
    rig(async |rig| {
        rig.fill("orders", 50, 0);
        rig.engine.watch();
        rig.scan("orders-dlq").await;
        damage(&rig.dir.path().join("cache.db"), PAGE);
        sleep(120).await;
        assert_eq!(rig.engine.own_faults(), []);
        assert_eq!(rig.scan("orders-dlq").await.seen, 50);
    });
}

#[test]
fn a_damaged_durable_file_says_that_custody_is_at_risk() {
    rig(async |rig| {
        rig.fill("orders", 50, 0);
        rig.scan("orders-dlq").await;
        rig.run(request(Kind::Take, "orders-dlq", Selection::All))
            .await;
        let path = rig.dir.path().join("nixie.db");
        let warns = |text: &str| text.contains("nixie.db is damaged") && text.contains("custody");

        damage(&path, PAGE);
        assert!(warns(
            &rig.engine.inspect_store().await.unwrap_err().message
        ));
        assert!(warns(&rig.engine.own_faults()[0].reason));

        let Rig {
            engine,
            sandbox,
            dir,
        } = rig;
        drop(engine);
        for content in [
            "not a database, but long enough to be taken for one".repeat(50),
            String::new(),
        ] {
            fs::write(&path, &content).unwrap();
            let opened = Engine::open(Config::default(), dir.path(), Some(sandbox.sdk_config()));
            assert!(warns(&opened.err().unwrap().message));
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
        }
    });
}
