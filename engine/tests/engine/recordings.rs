//! Replays what real consumers logged while they dead-lettered messages in an emulator, and scores the causes.
//! `--nocapture` prints the scores, and `NIXIE_RECORDING` names the only one to replay.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use model::{Evidence, Place};
use regex::RegexBuilder;
use sandbox::{
    Content, Recorded, Runtime, World,
    consumer::{Function, Logs, Verdict},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::support::*;

const SOURCE: &str = "recorded";
const DLQ: &str = "recorded_dlq";

#[derive(Deserialize)]
struct Case {
    visibility_timeout_s: u32,
    max_receive_count: Option<u32>,
    consumer: String,
    batch_size: usize,
    partial_batch: bool,
    log_group: String,
    /// A pattern for the title of each true cause.
    titles: BTreeMap<String, String>,
    find: Needle,
}

#[derive(Deserialize)]
struct Needle {
    text: String,
    id: String,
}

#[derive(Deserialize)]
struct DeadLetter {
    id: String,
    body: String,
    attributes: BTreeMap<String, model::Attribute>,
    sent_at_ms: i64,
    first_receive_ms: Option<i64>,
    /// With the one read that recorded it.
    receive_count: u32,
    truth: String,
}

#[derive(Deserialize)]
struct Event {
    timestamp: i64,
    stream: String,
    message: String,
}

#[derive(Deserialize)]
struct Object {
    bucket: String,
    key: String,
    body: String,
}

#[derive(Clone, Copy, Debug, Default)]
struct Score {
    right: usize,
    /// Of the right ones.
    guessed: usize,
    wrong: usize,
    unexplained: usize,
    /// The most groups that one true cause was split into.
    split: usize,
}

fn lines<T: DeserializeOwned>(path: PathBuf) -> Vec<T> {
    let Ok(file) = fs::File::open(path) else {
        return Vec::new();
    };
    let lines = BufReader::new(flate2::read::GzDecoder::new(file)).lines();
    lines
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
        .collect()
}

/// Stages the recording as if it had ended an hour ago. Returns each message's true cause.
fn stage(world: &mut World, dir: &Path, case: &Case) -> HashMap<String, String> {
    let events: Vec<Event> = lines(dir.join("logs.jsonl.gz"));
    let shift = world.now - 3_600_000 - events.iter().map(|event| event.timestamp).max().unwrap();
    for event in events {
        world.log(
            &case.log_group,
            &event.stream,
            event.timestamp + shift,
            event.message,
        );
    }
    for object in lines::<Object>(dir.join("s3.jsonl.gz")) {
        world.objects.insert(
            format!("{}/{}", object.bucket, object.key),
            object.body.into(),
        );
    }
    world.create_queue(DLQ, &[]);
    let source = match case.max_receive_count {
        Some(most) => world.create_pair(SOURCE, DLQ, most),
        None => world.create_queue(SOURCE, &[]),
    };
    source.attributes.insert(
        "VisibilityTimeout".into(),
        case.visibility_timeout_s.to_string(),
    );
    if case.consumer == "lambda" {
        let function = Function::new(Runtime::Node, Logs::Nothing, |_, _| Verdict::Ok);
        world.add_function("handler", function).custom_log_group = Some(case.log_group.clone());
        world
            .add_trigger(SOURCE, "handler", case.batch_size)
            .partial_responses = case.partial_batch;
    } else {
        source
            .tags
            .insert("nixie:log-groups".into(), case.log_group.clone());
    }
    let mut truth = HashMap::new();
    for message in lines::<DeadLetter>(dir.join("messages.jsonl.gz")) {
        let with = |content: Content, (name, it): (&String, &model::Attribute)| {
            content.with(name, &it.data_type, it.value())
        };
        truth.insert(message.id.clone(), message.truth);
        let recorded = Recorded {
            id: message.id,
            content: message
                .attributes
                .iter()
                .fold(Content::new(message.body), with),
            sent_at: message.sent_at_ms + shift,
            first_received_at: message.first_receive_ms.map(|at| at + shift),
            receives: message.receive_count - 1,
            source: case.max_receive_count.map(|_| SOURCE.into()),
        };
        world.plant(DLQ, recorded);
    }
    truth
}

/// A message is right when its cause's title names its true cause, and nine in ten of that group share it.
async fn score(rig: &Rig, case: &Case, truth: &HashMap<String, String>) -> Score {
    let mut score = Score::default();
    let mut groups_of_truths = Vec::new();
    for cause in rig.causes(DLQ).await {
        let members = rig
            .list(DLQ, Place::Queue, &format!("cause:{}", cause.id))
            .await
            .lines;
        let truths = members.iter().map(|line| &truth[&line.id]).counts();
        if std::env::var_os("NIXIE_RECORDING").is_some() {
            println!(
                "{} [{}] {truths:?}, such as {}",
                cause.title,
                cause.basis(),
                cause.example
            );
        }
        if cause.evidence == Evidence::None {
            score.unexplained += members.len();
            continue;
        }
        for line in &members {
            let own = &truth[&line.id];
            let pattern = RegexBuilder::new(&case.titles[own])
                .case_insensitive(true)
                .build()
                .unwrap();
            let is_right = pattern.is_match(&cause.title) && truths[own] * 10 >= members.len() * 9;
            score.right += usize::from(is_right);
            score.guessed += usize::from(is_right && line.guessed);
            score.wrong += usize::from(!is_right);
        }
        groups_of_truths.extend(truths.into_keys().cloned());
    }
    Score {
        split: groups_of_truths
            .into_iter()
            .counts()
            .into_values()
            .max()
            .unwrap_or(0),
        ..score
    }
}

fn replay(dir: &Path) -> Score {
    let case: Case = serde_json::from_slice(&fs::read(dir.join("case.json")).unwrap()).unwrap();
    let mut result = Score::default();
    rig(async |rig| {
        let truth = stage(&mut rig.sandbox.world(), dir, &case);
        result = score(&rig, &case, &truth).await;
        let found = rig.list(DLQ, Place::Queue, &case.find.text).await.lines;
        assert_eq!(
            found.iter().map(|line| &line.id).collect_vec(),
            [&case.find.id],
            "{dir:?}"
        );
    });
    result
}

/// Recordings whose logs leave a careful reader in doubt about some messages, and how many must be right all the same.
const LOG_TOO_LITTLE: [(&str, usize); 5] = [
    ("live-powertools-ts", 0),
    ("live-sqs-consumer", 18),
    ("powertools-py-logger", 15),
    ("powertools-py-logger-aws-framing", 15),
    ("sqs-consumer-readme", 10),
];

#[test]
fn causes_are_right_on_real_consumers_or_are_unexplained() {
    let only = std::env::var("NIXIE_RECORDING").ok();
    let recordings =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")).unwrap();
    let mut failures = Vec::new();
    for dir in recordings.map(|entry| entry.unwrap().path()).sorted() {
        let name = dir.file_name().unwrap().to_str().unwrap();
        if only.as_ref().is_some_and(|only| only != name) {
            continue;
        }
        let score = replay(&dir);
        println!("{name:40} {score:?}");
        let all = score.right + score.wrong + score.unexplained;
        let least = LOG_TOO_LITTLE
            .iter()
            .find(|(known, _)| *known == name)
            .map_or(all, |(_, least)| *least);
        if score.wrong > 0 || score.split > 1 || score.right < least {
            failures.push(name.to_owned());
        }
    }
    assert_eq!(failures, [""; 0]);
}
