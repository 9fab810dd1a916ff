//! Whether a redrive's messages were processed. No log line proves that: handlers fail in any words, or none. So a
//! message is processed when its consumer took it up, logged no failure, and did not try it again when it would have.

use std::collections::HashMap;

use evidence::{
    Span,
    tries::{Clue, Clues, Consumer, Subject, Try},
};
use model::{Depth, Message, Queue, Result, Unknown};
use rusqlite::params;

use super::{Destination, Look, returns::Returns};
use crate::{
    clock,
    jobs::route::same_account,
    logs::{Reread, Sought, Source, USUAL_LAG_MS, Wanted},
    store::copies,
};

/// How many messages are looked for in the logs at a time. Returns are found for all.
const MOST_IN_LOGS: i64 = 5000;
/// How far Nixie's clock and the consumer's may differ.
const SKEW_MS: i64 = 5000;
/// How long a consumer may take to pick up a message that is visible again.
const PICKUP_MS: i64 = 10_000;

/// A working consumer gets through a backlog this short before a message has waited long.
const SHORT_BACKLOG: u64 = 100;

/// What a follower remembers between looks.
#[derive(Default)]
pub(super) struct Sightings {
    /// By each item's `seq`.
    messages: HashMap<i64, Sighting>,
    /// How many messages each destination had in flight at the last look, by its ARN.
    in_flight: HashMap<String, u64>,
}

struct Sighting {
    clues: Vec<Clue>,
    sent_at: i64,
    /// The end of its latest try, and when that showed in the logs. A next try would take as long to show.
    latest: Option<(i64, i64)>,
    was_looked_for: bool,
}

impl Sighting {
    fn seen_at(&mut self, ended_at: i64, now: i64) -> i64 {
        match self.latest {
            Some((known, seen_at)) if known == ended_at => seen_at,
            _ => {
                let seen_at = if self.was_looked_for {
                    now
                } else {
                    now.min(ended_at + USUAL_LAG_MS)
                };
                self.latest = Some((ended_at, seen_at));
                seen_at
            }
        }
    }
}

/// A message whose last try showed no failure, and was not followed by another.
struct Quiet {
    seq: i64,
    /// A failure would have led to another try, and not straight to a DLQ.
    had_tries_left: bool,
}

#[derive(Default)]
pub(super) struct Tried {
    quiet: Vec<Quiet>,
    /// Why some others are not known to be processed.
    doubt: Option<Unknown>,
    /// Some only need the time for a second try to pass.
    pub is_worth_waiting: bool,
}

impl Tried {
    pub fn has_quiet_ones(&self) -> bool {
        !self.quiet.is_empty()
    }

    fn add_doubt(&mut self, reason: impl Into<String>, remedy: &str) {
        self.doubt
            .get_or_insert_with(|| Unknown::new(reason, remedy));
    }

    /// The items that were processed, and why others may not be. None are until the DLQ has been looked at.
    pub fn conclude(mut self, returns: Option<&Returns>) -> (Vec<i64>, Option<Unknown>) {
        let Some(returns) = returns else {
            return (Vec::new(), self.doubt);
        };
        let mut processed = Vec::new();
        for quiet in std::mem::take(&mut self.quiet) {
            if returns.doubt.is_none() || quiet.had_tries_left {
                processed.push(quiet.seq);
            } else {
                self.add_doubt(
                    "A failure would not have been tried again, so the logs cannot show one.",
                    "See whether the DLQ has grown.",
                );
            }
        }
        (processed, self.doubt)
    }
}

/// Each message's tries by all of a queue's consumers, oldest first.
struct Logged {
    tries: Vec<Vec<Try>>,
    /// What is older than this may be missing.
    unread_before: Option<i64>,
    /// How long after a try the next would begin.
    retry_ms: i64,
}

/// Whether a queue's counts could be these messages, waiting for a consumer that is busy, slow or stopped.
/// `in_flight_before` is from the last look.
fn may_hold(depth: Depth, in_flight_before: Option<u64>, messages: usize) -> bool {
    let takes_new_work = in_flight_before.is_some_and(|before| depth.in_flight > before);
    if takes_new_work {
        return depth.visible > SHORT_BACKLOG;
    }
    depth.visible > 0 || (1..=messages as u64).contains(&depth.in_flight)
}

fn ended_at(attempt: &Try) -> i64 {
    attempt.invocation.ended_at.timestamp_millis()
}

fn is_under_way(attempt: &Try) -> bool {
    let is_lambda = !attempt.invocation.request_id.is_empty();
    is_lambda && attempt.invocation.duration_ms.is_none()
}

impl Look<'_> {
    pub(super) async fn read_tries(&self, sightings: &mut Sightings) -> Result<Tried> {
        let mut tried = Tried::default();
        for destination in &self.destinations {
            let seqs = self.load_clues(destination, sightings).await?;
            let read = async {
                let queue = destination.queue.as_ref().map_err(Clone::clone)?;
                Ok((queue, self.read_logs(queue, &seqs, sightings).await?))
            };
            match read.await {
                Ok((queue, logged)) => self.weigh(queue, &seqs, &logged, sightings, &mut tried),
                Err(unknown) => tried.doubt = Some(unknown),
            }
        }
        Ok(tried)
    }

    fn weigh(
        &self,
        queue: &Queue,
        seqs: &[i64],
        logged: &Logged,
        sightings: &mut Sightings,
        tried: &mut Tried,
    ) {
        let see_logs = "See the consumer's logs.";
        let follow_until = self.job.follow_until.unwrap_or_default();
        let in_flight_before = sightings
            .in_flight
            .insert(queue.arn.clone(), queue.depth.in_flight);
        for (seq, tries) in seqs.iter().zip(&logged.tries) {
            let Some(sighting) = sightings.messages.get_mut(seq) else {
                continue;
            };
            let last = tries
                .last()
                .filter(|last| Some(ended_at(last)) >= logged.unread_before);
            let seen_at = last.map(|last| sighting.seen_at(ended_at(last), clock::millis()));
            sighting.was_looked_for = true;
            let (Some(last), Some(seen_at)) = (last, seen_at) else {
                tried.add_doubt(
                    "The consumer's logs do not mention them.",
                    "Have the handler log each message's id.",
                );
                continue;
            };
            if last.is_suspect {
                tried.add_doubt("The consumer logged a failure as it tried them.", see_logs);
            } else if is_under_way(last) {
                tried.add_doubt("The logs do not show how their last try ended.", see_logs);
            } else if self.began_at < seen_at + logged.retry_ms {
                tried.is_worth_waiting |= ended_at(last) < follow_until.timestamp_millis();
                tried.add_doubt(
                    "They were tried, and the time for another try has not passed.",
                    "A failure would show by then.",
                );
            } else if may_hold(queue.depth, in_flight_before, seqs.len()) {
                tried.is_worth_waiting |= in_flight_before.is_none();
                tried.add_doubt(
                    format!("{} still has messages, which may be these.", queue.name),
                    "See whether its consumer keeps up.",
                );
            } else {
                let most = queue.redrive_policy.as_ref().map(|it| it.max_receives);
                tried.quiet.push(Quiet {
                    seq: *seq,
                    had_tries_left: logged.unread_before.is_none()
                        && most.is_some_and(|most| tries.len() < most as usize),
                });
            }
        }
    }

    /// The items to look for at this destination. Each body is read once, and only its clues are kept.
    async fn load_clues(
        &self,
        destination: &Destination,
        sightings: &mut Sightings,
    ) -> Result<Vec<i64>> {
        let select = "SELECT seq, at, new_id, copy FROM items
            WHERE job = ? AND target = ? AND state = 'done' AND fate IS NULL AND new_id IS NOT NULL ORDER BY seq LIMIT ?";
        let id = self.job.id;
        let arn = destination.arn.clone();
        let mut known = std::mem::take(&mut sightings.messages);
        let load = move |db: &mut rusqlite::Connection| {
            let mut select = db.prepare_cached(select)?;
            let mut rows = select.query(params![id.0, arn, MOST_IN_LOGS])?;
            let mut seqs = Vec::new();
            while let Some(row) = rows.next()? {
                let seq = row.get(0)?;
                seqs.push(seq);
                if known.contains_key(&seq) {
                    continue;
                }
                let mut message = match row.get(3)? {
                    Some(copy) => copies::load(db, copy)?,
                    None => Message::default(),
                };
                message.id = row.get(2)?;
                let sighting = Sighting {
                    clues: Clue::all_of(&message, None),
                    sent_at: row.get(1)?,
                    latest: None,
                    was_looked_for: false,
                };
                known.insert(seq, sighting);
            }
            Ok((seqs, known))
        };
        let (seqs, known) = self.engine.store.durable.run(load).await?;
        sightings.messages = known;
        Ok(seqs)
    }

    /// A second try may be in any consumer's logs, so one that cannot be read leaves all in doubt.
    async fn sources(&self, queue: &Queue) -> Result<Vec<Source>, Unknown> {
        let account = &self.cleared.account;
        let name = &queue.name;
        if !same_account(&queue.arn, &self.cleared.queue.arn) {
            return Err(Unknown::new(
                format!("{name} is in another account or region, and so are its consumer's logs."),
                "See them there.",
            ));
        }
        account.read_consumers(std::slice::from_ref(name)).await;
        let sources = Source::of_queue(&account.snapshot(), name);
        if sources.is_empty() {
            return Err(Unknown::new(
                format!("Nixie knows of no logs for the consumer of {name}."),
                "For a container, set the queue's `log_groups`.",
            ));
        }
        Ok(sources)
    }

    async fn read_logs(
        &self,
        queue: &Queue,
        seqs: &[i64],
        sightings: &Sightings,
    ) -> Result<Logged, Unknown> {
        let sought = || seqs.iter().map(|seq| &sightings.messages[seq]);
        let first_sent_at = sought().map(|it| it.sent_at).min().unwrap_or(self.began_at);
        let span = Span::new(first_sent_at - SKEW_MS, clock::millis());
        let visibility_ms = queue.visibility_timeout * 1000;
        let mut logged = Logged {
            tries: vec![Vec::new(); seqs.len()],
            unread_before: None,
            retry_ms: visibility_ms + PICKUP_MS,
        };
        for source in self.sources(queue).await? {
            let wanted = Wanted {
                group: &source.group,
                spans: &[span],
                most_calls: 30,
                reread: if self.is_late {
                    Reread::Unsettled
                } else {
                    Reread::Polling
                },
            };
            let fetched = self
                .engine
                .fetch_logs(&self.cleared.account, wanted)
                .await?;
            logged.unread_before = logged.unread_before.max(fetched.unread_before);
            let window_ms = source.trigger.as_ref().map_or(0, |it| it.window) * 1000;
            logged.retry_ms = logged.retry_ms.max(visibility_ms + window_ms + PICKUP_MS);

            let clues = Clues::new(sought().map(|it| it.clues.clone()).collect());
            let subject = |it: &Sighting| Subject {
                window: Span::new(it.sent_at - SKEW_MS, i64::MAX),
                first_received_at: None,
                receives: 100,
            };
            let subjects: Vec<_> = sought().map(subject).map(Some).collect();
            let engine = self.engine.clone();
            let account = self.cleared.account.clone();
            let join = move || {
                // Time alone never shows that a message was tried.
                let consumer = Consumer {
                    visibility_ms,
                    reads_other_queues: true,
                    ..Consumer::default()
                };
                let sought = Sought {
                    clues: &clues,
                    subjects: &subjects,
                    consumer,
                };
                engine.stories(&account, &source, &[span], sought)
            };
            let stories = crate::blocking(join).await?.of_subjects;
            for (tries, story) in logged.tries.iter_mut().zip(stories) {
                tries.extend(story.tries);
                tries.sort_by_key(ended_at);
            }
        }
        Ok(logged)
    }
}
