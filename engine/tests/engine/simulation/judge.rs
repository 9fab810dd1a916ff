//! The first five promises, checked against the sandbox's ledger.

use std::collections::{HashMap, HashSet};

use model::{Item, ItemState, Job, JobId, JobState, Kind, Message, Place};
use nixie_engine::{Engine, ScanOptions};
use sandbox::{Content, Sandbox, Stored, World};

use super::scenario::{Letter, Round, Scenario, number};
use crate::support::{messages, operator, sleep};

fn expected(round: &Round, letter: &Letter) -> Content {
    match letter.content.body.split_once("\"requestPayload\":") {
        Some((_, event)) => Content::new(&event[..event.len() - 1]),
        None if round.request.edits.is_empty() => letter.content.clone(),
        None => Content {
            body: letter.content.body.replace('}', ",\"fixed\":true}"),
            ..letter.content.clone()
        },
    }
}

fn admits_a_duplicate(item: &Item) -> bool {
    item.maybe_duplicated
        || matches!(
            item.state,
            ItemState::Sending | ItemState::Sent | ItemState::Removing
        )
}

/// Whether a lost answer or a failed release may have hidden a message during the job. The sandbox decides that. The
/// job must also say so, or it gets no allowance.
pub fn excuses_holds(world: &World, job: &Job) -> bool {
    let created_at = job.created_at.timestamp_millis();
    let was_disturbed = world
        .faults
        .holds_disturbed_at
        .is_some_and(|at| at >= created_at - 60_000);
    let said = format!("{:?} {:?}", job.status, job.error);
    was_disturbed
        && ["stay hidden", "visible by"]
            .iter()
            .any(|words| said.contains(words))
}

/// Prints what SQS saw of a message, if a promise about it turns out broken.
struct Trail<'a>(&'a World, &'a str);

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        for (at, _, what) in self
            .0
            .trail
            .iter()
            .filter(|(_, id, _)| std::thread::panicking() && id == self.1)
        {
            eprintln!("{:>9} ms: {what}", at - self.0.trail[0].0);
        }
    }
}

/// Returns the ids that are now in the archive or custody.
pub async fn judge(
    engine: &Engine,
    sandbox: &Sandbox,
    scenario: &Scenario,
    round: &Round,
    ids: &[JobId],
    left_holds_at: i64,
) -> HashSet<String> {
    let (request, actor) = (&round.request, operator());
    let (mut jobs, mut items) = (Vec::new(), HashMap::<String, Vec<Item>>::new());
    for id in ids {
        let (job, own) = (
            engine.job(&actor, *id).await.unwrap(),
            engine
                .job_items(&actor, *id, false, 0, usize::MAX)
                .await
                .unwrap(),
        );
        let count = |state| own.iter().filter(|item| item.state == state).count() as u64;
        let counts = job.counts;
        if job.state != JobState::Preview {
            assert_eq!(
                (counts.done, counts.not_found),
                (count(ItemState::Done), count(ItemState::NotFound)),
                "5: the counts are the items'"
            );
            assert_eq!(
                counts.done + counts.not_found + counts.failed + counts.remaining,
                (own.len() as u64).max(if job.preview.drains && job.state != JobState::Finished {
                    job.preview.count
                } else {
                    0
                }),
                "5: the counts add up"
            );
        }
        own.into_iter()
            .for_each(|item| items.entry(item.id.clone()).or_default().push(item));
        jobs.push(job);
    }
    let last = jobs.last().unwrap();
    assert_eq!(
        last.counts.remaining, 0,
        "5: a finished job has settled every message"
    );

    // Holds may outlast a job only if it says so, if a killed process made them, or if they are a competitor's.
    let competed = !scenario.taken.lock().unwrap().0.is_empty();
    let scanned_over_faults = !request.sweeps() || jobs.len() > 1;
    let is_excused = excuses_holds(&sandbox.world(), last);
    let was_killed_lately = sandbox::now() - left_holds_at < 50_000;
    let was_killed_since = left_holds_at > last.created_at.timestamp_millis() - 60_000;
    let hides_unseen = is_excused || was_killed_since;
    if is_excused || was_killed_lately || scanned_over_faults {
        sleep(50).await;
    } else if competed {
        sleep(8).await;
    }
    let faults = std::mem::take(&mut sandbox.world().faults);
    let mut kept = HashMap::new();
    for place in [Place::Archive, Place::Custody] {
        kept.extend(
            messages(engine, &scenario.dlq, place)
                .await
                .unwrap()
                .into_iter()
                .map(|message| (message.id.clone(), message)),
        );
    }
    let survivors = judge_ledger(
        &mut sandbox.world(),
        scenario,
        round,
        &jobs,
        &items,
        &kept,
        hides_unseen,
    );
    if !survivors.is_empty() {
        Engine::scanned(
            engine
                .scan(&actor, &request.address(), ScanOptions::default())
                .await
                .unwrap(),
        )
        .await
        .unwrap();
        let mut reported = HashSet::new();
        for id in ids {
            let items = engine
                .job_items(&actor, *id, true, 0, usize::MAX)
                .await
                .unwrap();
            reported.extend(
                items
                    .into_iter()
                    .filter(admits_a_duplicate)
                    .map(|item| item.id),
            );
        }
        assert!(
            survivors.iter().all(|id| reported.contains(id)),
            "3: a scan did not report all of {survivors:?}"
        );
    }
    sandbox.world().faults = faults;
    kept.into_keys().collect()
}

/// Returns the ids that outlived their deletes in a way that only a scan can show.
fn judge_ledger(
    world: &mut World,
    scenario: &Scenario,
    round: &Round,
    jobs: &[Job],
    items: &HashMap<String, Vec<Item>>,
    kept: &HashMap<String, Message>,
    hides_unseen: bool,
) -> Vec<String> {
    let (request, last) = (&round.request, jobs.last().unwrap());
    let (competed, consumed) = scenario
        .taken
        .lock()
        .map(|taken| (!taken.0.is_empty(), taken.1.clone()))
        .unwrap();
    assert_eq!(
        world.queue(&scenario.dlq).in_flight(),
        0,
        "2: nothing is left hidden"
    );

    let queued: HashSet<String> = world
        .queue(&scenario.dlq)
        .messages()
        .map(|message| message.id.clone())
        .collect();
    let mut ledger: Vec<(&str, Stored)> = world.functions["f"]
        .handled
        .iter()
        .map(|event| ("f", event.clone()))
        .collect();
    for queue in scenario
        .sources
        .iter()
        .chain((!round.is_first).then_some(&scenario.dlq))
    {
        ledger.extend(
            world
                .queue(queue)
                .arrivals
                .iter()
                .map(|message| (queue.as_str(), message.clone())),
        );
    }
    let (fifo, mut survivors) = (scenario.dlq.ends_with(".fifo"), Vec::new());
    for letter in &round.letters {
        let arrivals: Vec<_> = ledger
            .iter()
            .filter(|(_, message)| number(&message.content.body) == letter.n)
            .collect();
        let (results, n) = (
            items.get(&letter.id).map_or(&[][..], Vec::as_slice),
            letter.n,
        );
        let (is_queued, is_gone, arrived) = (
            queued.contains(&letter.id),
            consumed.contains(&letter.id),
            !arrivals.is_empty(),
        );
        let _trail = Trail(world, &letter.id);
        for (queue, message) in &arrivals {
            assert_eq!(
                (*queue, &*message.content),
                (&*letter.destination, &expected(round, letter)),
                "1: {n} arrives unaltered, where it belongs"
            );
        }
        if let Some(copy) = kept.get(&letter.id) {
            assert_eq!(
                (&copy.body, &copy.group, copy.attributes.len()),
                (
                    &letter.content.body,
                    &letter.content.group,
                    letter.content.attributes.len()
                ),
                "1: the copy of {n} is whole"
            );
        }
        let is_safe = match request.kind {
            Kind::Import => true,
            Kind::Redrive if request.sweeps() => {
                is_queued
                    || is_gone
                    || (arrived
                        && (kept.contains_key(&letter.id)
                            || results.iter().any(admits_a_duplicate)))
            }
            _ => is_queued || is_gone || arrived || kept.contains_key(&letter.id),
        };
        assert!(is_safe, "1: {n} is lost: {results:?}");
        assert!(
            letter.chosen || (!arrived && (is_queued || is_gone)),
            "2: {n} moved and was not chosen"
        );

        // A standard queue acknowledges a delete whose handle an unseen delivery has made stale, and keeps the message.
        // No answer shows that, so the job may report it as late as the next scan.
        let may_outlive_delete = request.sweeps()
            && ((!fifo && hides_unseen)
                || scenario
                    .unseen_deliveries
                    .lock()
                    .unwrap()
                    .contains(&letter.id));
        let is_left_behind =
            is_queued && request.kind != Kind::Copy && request.from != Place::Custody;
        let is_duplicated =
            arrivals.len() > 1 || (arrived && is_left_behind && !may_outlive_delete);
        assert!(
            !is_duplicated || results.iter().any(admits_a_duplicate),
            "3: the duplicate of {n} was not reported: {results:?}"
        );
        assert!(
            !fifo
                || arrivals
                    .windows(2)
                    .all(|pair| pair[1].1.sent_at - pair[0].1.sent_at >= 300_000),
            "3: {n} is duplicated within the deduplication window: {results:?}"
        );

        if results.iter().any(|item| item.state == ItemState::Done) {
            assert!(
                arrived || !request.kind.sends(),
                "5: {n} is counted as done, and never arrived"
            );
            if is_queued && request.sweeps() && !results.iter().any(admits_a_duplicate) {
                assert!(
                    may_outlive_delete,
                    "5: {n} is counted as done, and is still in the DLQ: {results:?}"
                );
                survivors.push(letter.id.clone());
            }
        } else {
            assert!(
                !arrived || results.iter().any(admits_a_duplicate),
                "5: {n} arrived, and is not counted: {results:?}"
            );
            let all_done = last.complete && last.counts.failed == 0 && results.is_empty();
            // Counters that lag can pass for a complete sweep while another consumer holds a message.
            assert!(
                !all_done || !letter.chosen || is_gone || competed,
                "5: the job claims to be complete, and left {n}"
            );
        }
    }
    if fifo {
        let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
        for (queue, message) in ledger
            .iter()
            .filter(|(_, message)| seen.insert(number(&message.content.body)))
        {
            let position = round
                .letters
                .iter()
                .position(|letter| letter.n == number(&message.content.body));
            let before = latest.insert((queue, &message.content.group), position);
            assert!(
                before < Some(position),
                "4: {position:?} overtook {before:?} in its group"
            );
        }
    }
    survivors
}
