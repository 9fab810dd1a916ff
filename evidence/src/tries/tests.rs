//! Handlers of every habit, played by seeded chance. The truth is what the player planted.

use model::Message;
use serde_json::json;

use super::*;
use crate::records::Assembler;

const VISIBILITY_MS: i64 = 30_000;
const ERRORS: [&str; 4] = [
    "card declined",
    "connection refused",
    "ledger is locked",
    "stock ran out",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    IdThenError,
    JsonIdThenError,
    ErrorThenId,
    /// One line says that the record failed, and the next why.
    FailureThenError,
    OneRecord,
    Threads,
    /// Records run at once on one thread, and only their first lines name them.
    AtOnce,
    NoId,
}

#[derive(Clone, Copy, Debug)]
struct Play {
    style: Style,
    is_worker: bool,
    most_in_batch: usize,
    /// Milliseconds between batches, at most.
    pace: i64,
}

struct Order {
    id: String,
    /// A position in [`ERRORS`].
    fault: Option<usize>,
    first_received_at: Option<i64>,
}

/// The lines of one try, each with its delay.
fn lines(style: Style, order: &Order, thread: usize, took: i64) -> Vec<(i64, String)> {
    let id = &order.id;
    let opener = match style {
        Style::IdThenError | Style::AtOnce => Some(format!("INFO processing message {id}")),
        Style::JsonIdThenError => {
            Some(json!({"level": "info", "msg": "got one", "id": id}).to_string())
        }
        Style::Threads => Some(format!(
            "12:00:00 [pool-1-thread-{thread}] INFO a.Worker - got {id}"
        )),
        _ => None,
    };
    let failure = order.fault.map(|fault| {
        let error = format!("ShopError: {}", ERRORS[fault]);
        match style {
            Style::JsonIdThenError => {
                vec![json!({"level": "error", "msg": "failed", "err": error}).to_string()]
            }
            Style::ErrorThenId => vec![
                format!("ERROR {error}"),
                format!("INFO returning {id} to the queue"),
            ],
            Style::FailureThenError => vec![
                format!("ERROR could not handle {id}"),
                format!("ERROR {error}"),
            ],
            Style::OneRecord => vec![format!("ERROR {id} failed with {error}")],
            Style::Threads => vec![format!(
                "12:00:00 [pool-1-thread-{thread}] ERROR a.Worker - {error}"
            )],
            _ => vec![format!("ERROR {error}")],
        }
    });
    let failure = failure.into_iter().flatten().map(|line| (took, line));
    opener
        .map(|line| (0, line))
        .into_iter()
        .chain(failure)
        .collect()
}

#[derive(Debug, Default)]
struct Score {
    right: usize,
    wrong: usize,
    all: usize,
}

fn play(play: Play, seed: u64, score: &mut Score) {
    let mut random = fastrand::Rng::with_seed(seed);
    let order = |n: u32| Order {
        id: format!("{:08x}-0000-4000-8000-{n:012}", random.u32(..)),
        fault: (random.u8(..5) < 2).then(|| random.usize(..ERRORS.len())),
        first_received_at: None,
    };
    let mut orders: Vec<Order> = (0..100).map(order).collect();
    // When each is next due, and how many tries it has had.
    let mut due: Vec<(i64, usize, u32)> = Vec::new();
    for at in 0..orders.len() {
        let previous = due.last().map_or(0, |(time, ..)| *time);
        due.push((
            previous
                + if random.usize(..play.most_in_batch) == 0 {
                    random.i64(1..play.pace)
                } else {
                    0
                },
            at,
            0,
        ));
    }
    let mut events = Vec::new();
    let mut now = 0;
    while !due.is_empty() {
        due.sort_unstable();
        now = due[0].0.max(now) + random.i64(5..60);
        let size = due
            .iter()
            .take(play.most_in_batch)
            .take_while(|(time, ..)| *time <= now)
            .count();
        let mut batch: Vec<_> = due.drain(..size).collect();
        random.shuffle(&mut batch);
        let (received_at, request) = (now, format!("request-{now}"));
        let mut written = vec![(now, format!("START RequestId: {request} Version: 1"))];
        let is_at_once = matches!(play.style, Style::Threads | Style::AtOnce);
        for (thread, (_, at, tries)) in batch.into_iter().enumerate() {
            let began = if is_at_once { received_at } else { now };
            let took = random.i64(3..40);
            written.extend(
                lines(play.style, &orders[at], thread, took)
                    .into_iter()
                    .map(|(delay, line)| (began + delay, line)),
            );
            now = now.max(began + took);
            orders[at].first_received_at.get_or_insert(received_at);
            due.extend((orders[at].fault.is_some() && tries < 2).then_some((
                received_at + VISIBILITY_MS,
                at,
                tries + 1,
            )));
        }
        written.push((
            now,
            format!(
                "REPORT RequestId: {request}\tDuration: {} ms",
                now - received_at
            ),
        ));
        written.sort_by_key(|(at, _)| *at);
        events.extend(
            written
                .into_iter()
                .filter(|(_, line)| !play.is_worker || !line.contains("RequestId")),
        );
    }

    orders.retain(|order| order.fault.is_some());
    let message = |order: &Order| Message {
        id: order.id.clone(),
        body: "{}".into(),
        ..Message::default()
    };
    let clues = Clues::new(
        orders
            .iter()
            .map(|order| Clue::all_of(&message(order), None))
            .collect(),
    );
    let subject = |order: &Order| {
        let first = order.first_received_at?;
        Some(Subject {
            window: Span::new(first - 5000, first + 240_000),
            first_received_at: Some(first),
            receives: 3,
        })
    };
    let mut log = Log::new(&clues);
    let mut assembler = Assembler::new(play.is_worker, |stretch| log.add(stretch));
    events
        .iter()
        .for_each(|(at, line)| assembler.push(*at, "stream", line));
    assembler.finish();
    let consumer = Consumer {
        visibility_ms: VISIBILITY_MS,
        ..Consumer::default()
    };
    let stories = log.into_stories(&orders.iter().map(subject).collect::<Vec<_>>(), consumer);
    for (order, story) in orders.iter().zip(stories.of_subjects) {
        let is_right = story
            .finding
            .map(|finding| finding.error.root.message == ERRORS[order.fault.unwrap()]);
        score.right += usize::from(is_right == Some(true));
        score.wrong += usize::from(is_right == Some(false));
        score.all += 1;
    }
}

/// At most 2% are wrong in any setting, and at least `least` percent are right.
fn assert_scores(style: Style, most_in_batch: usize, pace: i64, least: usize) {
    for is_worker in [false, true] {
        let setting = Play {
            style,
            is_worker,
            most_in_batch,
            pace,
        };
        let mut score = Score::default();
        (0..6).for_each(|seed| play(setting, seed, &mut score));
        println!("{setting:?} {score:?}");
        assert!(
            score.wrong * 100 <= score.all * 2 && score.right * 100 >= score.all * least,
            "{setting:?} {score:?}"
        );
    }
}

#[test]
fn an_id_ties_an_error_wherever_it_stands() {
    use Style::*;
    for style in [
        IdThenError,
        JsonIdThenError,
        ErrorThenId,
        FailureThenError,
        OneRecord,
        Threads,
    ] {
        for (most_in_batch, pace) in [(1, 3000), (1, 20), (10, 3000)] {
            assert_scores(style, most_in_batch, pace, 100);
        }
    }
}

#[test]
fn records_that_run_at_once_are_told_apart_only_by_what_their_tries_agree_on() {
    assert_scores(Style::AtOnce, 2, 3000, 60);
    assert_scores(Style::AtOnce, 10, 300, 0);
}

#[test]
fn with_no_id_the_time_of_the_first_receive_ties_an_error_until_errors_overlap() {
    assert_scores(Style::NoId, 1, 20_000, 90);
    assert_scores(Style::NoId, 1, 2000, 80);
    for (most_in_batch, pace) in [(1, 200), (1, 20), (4, 5000), (10, 1000), (10, 50)] {
        assert_scores(Style::NoId, most_in_batch, pace, 0);
    }
}
