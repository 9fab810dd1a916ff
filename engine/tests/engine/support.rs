use std::time::Duration;

use model::{
    Actor, Cause, Confirmation, Coverage, Item, Job, Kind, ListQuery, Listing, Message, Place,
    Rate, Request, Role, Selection,
};
pub use nixie_engine::PATIENT;
use nixie_engine::{Config, Engine, ScanOptions};
use sandbox::{Content, Sandbox};
use tempfile::TempDir;

pub fn operator() -> Actor {
    Actor::with_role("operator", Role::Operator)
}

/// In memory where the system offers that, since thousands of durable commits are slow on a disk.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap()
}

pub async fn sleep(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub async fn until(check: impl Fn() -> bool) {
    let started = tokio::time::Instant::now();
    while !check() {
        assert!(started.elapsed().as_secs() < 60, "it never happened");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Nixie on a sandbox that has `orders` and `orders-dlq`, and a FIFO pair likewise.
pub struct Rig {
    pub sandbox: Sandbox,
    pub engine: Engine,
    pub dir: TempDir,
}

pub fn rig(test: impl AsyncFnOnce(Rig)) {
    rig_with(
        Config {
            durable_data_dir: true,
            ..Config::default()
        },
        test,
    );
}

pub fn rig_with(config: Config, test: impl AsyncFnOnce(Rig)) {
    sandbox::in_virtual_time(async {
        let (sandbox, dir) = (Sandbox::new(7), scratch());
        {
            let mut world = sandbox.world();
            (world.keeps_ledger, world.faults.latency_ms) = (true, 5);
            world.create_pair("orders", "orders-dlq", 5);
            world.create_pair("orders.fifo", "orders-dlq.fifo", 5);
        }
        let engine = Engine::open(config, dir.path(), Some(sandbox.sdk_config())).unwrap();
        test(Rig {
            sandbox,
            engine,
            dir,
        })
        .await;
    });
}

pub fn request(kind: Kind, queue: &str, selection: Selection) -> Request {
    Request {
        selection: Some(selection),
        rate: Some(Rate::MAX),
        one_pass: true,
        ..Request::new(kind, &queue.into())
    }
}

pub fn matching(query: &str) -> Selection {
    Selection::Where(query.into())
}

impl Rig {
    /// Dead-letters `{"n":0}` and so on from `source`, in `groups` groups if it is a FIFO queue. Returns their ids.
    pub fn fill(&self, source: &str, count: usize, groups: usize) -> Vec<String> {
        let content = |n: usize| Content {
            group: source
                .ends_with(".fifo")
                .then(|| format!("g{}", n % groups)),
            ..Content::new(format!(r#"{{"n":{n}}}"#))
        };
        (0..count)
            .map(|n| self.sandbox.world().dead_letter(source, content(n)))
            .collect()
    }

    /// Makes an empty queue anew, with this redrive policy.
    pub fn set_policy(&self, queue: &str, dlq: &str, max_receives: u32) {
        let mut world = self.sandbox.world();
        world.queues.remove(queue);
        world.create_pair(queue, dlq, max_receives);
    }

    pub fn bodies(&self, queue: &str) -> Vec<String> {
        self.sandbox
            .world()
            .queue(queue)
            .messages()
            .map(|message| message.content.body.clone())
            .collect()
    }

    /// How many it has, and how many of those are hidden.
    pub fn depth(&self, queue: &str) -> (usize, usize) {
        let mut world = self.sandbox.world();
        (world.queue(queue).depth(), world.queue(queue).in_flight())
    }

    pub async fn scan(&self, queue: &str) -> Coverage {
        Engine::scanned(
            self.engine
                .scan(&operator(), &queue.into(), ScanOptions::default())
                .await
                .unwrap(),
        )
        .await
        .unwrap()
    }

    pub async fn preview(&self, request: Request) -> Job {
        self.engine.preview(&operator(), request).await.unwrap()
    }

    pub async fn start(&self, preview: &Job) -> Job {
        let confirmation = Confirmation {
            typed_name: Some(preview.queue.clone()),
            ..Confirmation::default()
        };
        self.engine
            .confirm(&operator(), preview.id, confirmation)
            .await
            .unwrap()
    }

    pub async fn wait(&self, job: &Job) -> Job {
        self.engine.wait(&operator(), job.id, |_| {}).await.unwrap()
    }

    pub async fn run(&self, request: Request) -> Job {
        self.wait(&self.start(&self.preview(request).await).await)
            .await
    }

    pub async fn resume(&self, job: &Job) -> Job {
        self.wait(
            &self
                .engine
                .resume(&operator(), job.id, Confirmation::default())
                .await
                .unwrap(),
        )
        .await
    }

    pub async fn items(&self, job: &Job) -> Vec<Item> {
        self.engine
            .job_items(&operator(), job.id, false, 0, usize::MAX)
            .await
            .unwrap()
    }

    pub async fn list(&self, queue: &str, place: Place, search: &str) -> Listing {
        let query = ListQuery {
            search: search.into(),
            limit: usize::MAX,
            ..ListQuery::default()
        };
        self.engine
            .listing(&operator(), &queue.into(), place, query, PATIENT)
            .await
            .unwrap()
            .unwrap()
    }

    pub async fn causes(&self, queue: &str) -> Vec<Cause> {
        self.scan(queue).await;
        self.list(queue, Place::Queue, "").await.causes
    }
}

pub async fn messages(engine: &Engine, queue: &str, place: Place) -> model::Result<Vec<Message>> {
    let mut matches = engine
        .messages(
            &operator(),
            &queue.into(),
            place,
            &Selection::All,
            0..usize::MAX,
        )
        .await?;
    let mut all = Vec::new();
    while let Some(batch) = matches.batches.recv().await {
        all.extend(batch?);
    }
    Ok(all)
}

/// All ten attributes, of every type, with a group and a trace header.
pub fn elaborate(body: &str) -> Content {
    let mut content = Content {
        trace: Some("Root=1-5759e988-bd862e3fe1be46a994272793".into()),
        ..Content::new(body).in_group("tenant-1")
    }
    .with("binary", "Binary", "AP/+gA==")
    .with("picture", "Binary.png", "iVBORw0KGgo=")
    .with("serial", "Number", "12345678901234567890123456789012345678")
    .with("ratio", "Number.float", "-0.25")
    .with("labels", "String.Array", "[\"a\"]");
    for n in 0..5 {
        content = content.with(&format!("text.{n}"), "String", format!("Zoë {n}\t\r\n"));
    }
    content
}
