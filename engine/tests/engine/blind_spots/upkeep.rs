//! What a server does unasked: scanning the DLQs that opt in, and keeping the cache small.

use model::{Place, Selection};

use super::*;

/// How many messages Nixie has of the queue's, without scanning it.
async fn scanned(rig: &Rig, queue: &str) -> Option<usize> {
    let query = model::ListQuery {
        limit: usize::MAX,
        ..Default::default()
    };
    let listing = rig
        .engine
        .listing(&operator(), &queue.into(), Place::Queue, query, PATIENT)
        .await;
    listing.unwrap().map(|listing| listing.lines.len())
}

fn scanning(pattern: &str) -> Config {
    toml::from_str(&format!("[[queue]]\nname = '{pattern}'\nauto_scan = true")).unwrap()
}

#[test]
fn auto_scan_reads_a_dlq_that_opts_in_and_again_only_when_it_changes() {
    rig_with(scanning("orders-dlq"), async |rig| {
        rig.fill("orders", 5, 0);
        rig.fill("orders.fifo", 5, 1);
        rig.engine.watch();
        sleep(60).await;
        assert_eq!(scanned(&rig, "orders-dlq").await, Some(5));
        assert_eq!(scanned(&rig, "orders-dlq.fifo").await, None);

        let receives = || rig.sandbox.world().calls["ReceiveMessage"];
        let before = receives();
        sleep(700).await;
        assert_eq!(receives(), before);

        rig.fill("orders", 2, 0);
        sleep(400).await;
        assert_eq!(scanned(&rig, "orders-dlq").await, Some(7));
        assert_eq!(rig.depth("orders-dlq"), (7, 0));
    });
}

#[test]
fn auto_scan_never_reads_a_live_queue_or_a_dlq_with_a_consumer() {
    rig_with(scanning("*"), async |rig| {
        rig.sandbox
            .world()
            .add_function("salvage", healthy_function());
        rig.sandbox.world().add_trigger("orders-dlq", "salvage", 1);
        rig.fill("orders", 5, 0);
        send(&rig, "orders", 5);
        rig.engine.watch();
        sleep(700).await;
        assert!(!rig.sandbox.world().calls.contains_key("ReceiveMessage"));
    });
}

#[test]
fn a_full_cache_drops_its_oldest_scan_and_never_custody() {
    let config = Config {
        cache_limit_mb: 3,
        durable_data_dir: true,
        ..Config::default()
    };
    rig_with(config, async |rig| {
        let mut random = fastrand::Rng::with_seed(1);
        for source in ["old", "new"] {
            let dlq = format!("{source}-dlq");
            rig.sandbox.world().create_pair(source, &dlq, 5);
            for _ in 0..20 {
                let body: String = (0..100_000).map(|_| random.alphanumeric()).collect();
                rig.sandbox.world().dead_letter(source, Content::new(body));
            }
            rig.scan(&dlq).await;
        }
        rig.fill("orders", 4, 0);
        rig.run(request(Kind::Take, "orders-dlq", Selection::All))
            .await;
        assert_eq!(scanned(&rig, "old-dlq").await, Some(20));

        rig.engine.tidy().await.unwrap();
        assert_eq!(scanned(&rig, "old-dlq").await, None);
        assert_eq!(scanned(&rig, "new-dlq").await, Some(20));

        sleep(25 * 3600).await;
        rig.engine.tidy().await.unwrap();
        let cache = rusqlite::Connection::open(rig.dir.path().join("cache.db")).unwrap();
        let copies: i64 = cache
            .query_row("SELECT count(*) FROM copies", [], |row| row.get(0))
            .unwrap();
        assert_eq!(copies, 0);
        assert_eq!(
            rig.list("orders-dlq", Place::Custody, "").await.lines.len(),
            4
        );
    });
}
