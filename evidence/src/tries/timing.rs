//! For messages that the log never names. SQS tells the moment of each one's first receive, and the later tries
//! follow a visibility timeout apart.

use std::{collections::HashSet, ops::Range};

use itertools::Itertools;

use super::{
    Consumer, Link, Log, OccurrenceId, Sighting, Subject,
    log::{Ending, Weight},
    named::unclaimed_errors,
};
use crate::{Span, causes::CauseId};

/// How soon after a receive its failure is logged, or its invocation begins, is measured in these steps.
const DELAYS_MS: [i64; 9] = [30, 60, 120, 250, 500, 1000, 2500, 6000, 15_000];
/// SQS's clock and the consumer's differ by less than this.
const SKEW_MS: i64 = 25;
/// The share of messages that may be matched with another's error by chance.
const MOST_BY_CHANCE: f64 = 0.02;
const MOST_CANDIDATES: usize = 64;
const MOST_RETRIES: u32 = 4;

/// Errors that no line ties to a message, by when their work began or failed.
struct Timeline {
    /// In order of their spans' ends.
    errors: Vec<(Span, OccurrenceId)>,
    /// How many of the errors before each position have the commonest cause.
    commonest_before: Vec<usize>,
    commonest: Option<OccurrenceId>,
}

/// For each subject that is placed by time, the causes that were logged when each of its later tries was due.
#[derive(Default)]
pub(super) struct Retries(pub std::collections::HashMap<usize, Vec<HashSet<CauseId>>>);

impl Timeline {
    fn new(log: &Log, mut free: Vec<OccurrenceId>) -> Self {
        // A warning in prose is seldom what failed a message, unless the handler logs nothing else.
        if free
            .iter()
            .any(|error| log.occurrences[*error].weight > Weight::WarningInProse)
        {
            free.retain(|error| log.occurrences[*error].weight > Weight::WarningInProse);
        }
        let span = |error: &OccurrenceId| {
            let occurrence = &log.occurrences[*error];
            let scene = &log.scenes[occurrence.scene];
            if scene.is_worker() {
                Span::new(occurrence.at, occurrence.at)
            } else {
                scene.began
            }
        };
        let errors = free
            .iter()
            .map(|error| (span(error), *error))
            .sorted_by_key(|(span, error)| (span.to, *error))
            .collect_vec();
        let counts = free.iter().map(|error| log.cause(*error)).counts();
        let commonest = free
            .iter()
            .copied()
            .max_by_key(|error| (counts[&log.cause(*error)], *error));
        let mut commonest_before = vec![0];
        for (_, error) in &errors {
            let is_commonest = commonest.is_some_and(|it| log.cause(it) == log.cause(*error));
            commonest_before
                .push(commonest_before[commonest_before.len() - 1] + usize::from(is_commonest));
        }
        Self {
            errors,
            commonest_before,
            commonest,
        }
    }

    fn between(&self, from: i64, to: i64) -> Range<usize> {
        let start = self.errors.partition_point(|(span, _)| span.to < from);
        let mut end = self.errors.partition_point(|(span, _)| span.to <= to);
        // An invocation that began later may have been waiting for its environment.
        let waiting = self.errors[end..]
            .iter()
            .take(MOST_CANDIDATES)
            .rposition(|(span, _)| span.from <= to);
        end += waiting.map_or(0, |last| last + 1);
        start..end.max(start)
    }

    fn after(&self, received_at: i64, delay: i64) -> Range<usize> {
        self.between(received_at - SKEW_MS, received_at + delay)
    }

    fn ids(&self, range: Range<usize>, began_by: i64) -> Vec<OccurrenceId> {
        let errors = self.errors[range]
            .iter()
            .filter(|(span, _)| span.from <= began_by);
        errors.map(|(_, error)| *error).collect()
    }

    /// The commonest cause, if hardly anything else was logged in this range.
    fn sole_cause(&self, range: &Range<usize>) -> Option<OccurrenceId> {
        let same = self.commonest_before[range.end] - self.commonest_before[range.start];
        self.commonest
            .filter(|_| same > 0 && same * 100 >= range.len() * 99)
    }

    /// The shortest delay within which errors follow first receives, and follow other moments far less often.
    fn usual_delay(&self, receives: &[i64], consumer: Consumer) -> Option<i64> {
        let batches = receives.iter().copied().dedup_with_count().collect_vec();
        let share_followed = |delay: i64, shift: i64| {
            let followed = batches
                .iter()
                .filter(|(_, at)| !self.after(at + shift, delay).is_empty());
            followed.map(|(size, _)| size).sum::<usize>() as f64 / receives.len() as f64
        };
        let fits = |delay: &i64| {
            let shifts = [-7, -5, -3, -2, 2, 3, 5, 7].map(|times| times * (delay + SKEW_MS));
            let by_chance = shifts
                .iter()
                .map(|shift| share_followed(*delay, *shift))
                .sum::<f64>()
                / 8.0;
            let followed = share_followed(*delay, 0);
            // Those that fail later than this are matched with whatever else failed meanwhile.
            let mismatched = (1.0 - followed) * by_chance / (1.0 - by_chance).max(0.01);
            followed - by_chance >= 0.4 && mismatched <= MOST_BY_CHANCE && followed >= 0.8
        };
        let delays = DELAYS_MS
            .iter()
            .map(|delay| delay + consumer.batch_window_ms);
        let delay = delays
            .filter(|delay| *delay < consumer.visibility_ms)
            .find(fits)?;
        // A worker goes through a batch in turn, so the last of it fails later than the first.
        let has_room = |delay: &i64| {
            let short = batches
                .iter()
                .filter(|(size, at)| self.after(*at, *delay).len() < *size);
            short.map(|(size, _)| size).sum::<usize>() * 5 <= receives.len()
        };
        let wider = DELAYS_MS
            .iter()
            .map(|step| step + consumer.batch_window_ms)
            .filter(|step| *step >= delay);
        Some(wider.take(4).find(has_room).unwrap_or(delay) * 3 / 2)
    }
}

/// A busy consumer may take a message up this long after it is due, each time.
fn lateness(consumer: Consumer) -> i64 {
    (consumer.visibility_ms / 4).clamp(2000, 20_000)
}

/// Whether another message was due for a try when this one was first received, and so may have been in its batch.
fn meets_another(receives: &[i64], subject: Subject, consumer: Consumer) -> bool {
    let first = subject.first_received_at.unwrap_or_default();
    (0..i64::from(subject.receives)).any(|retry| {
        let latest = first - retry * consumer.visibility_ms + SKEW_MS;
        let earliest = latest - 2 * SKEW_MS - retry * lateness(consumer);
        let due = receives.partition_point(|at| *at <= latest)
            - receives.partition_point(|at| *at < earliest);
        due > usize::from(retry == 0)
    })
}

/// The causes that were logged when each later try was due.
fn later_causes(
    log: &Log,
    timeline: &Timeline,
    subject: Subject,
    delay: i64,
    consumer: Consumer,
) -> Vec<HashSet<CauseId>> {
    let first = subject.first_received_at.unwrap_or_default();
    let causes = |retry: u32| {
        let due = first + i64::from(retry) * consumer.visibility_ms;
        let range = timeline.between(
            due - SKEW_MS,
            due + delay + i64::from(retry) * lateness(consumer),
        );
        let causes = timeline.errors[range.clone()]
            .iter()
            .map(|(_, error)| log.cause(*error));
        (range.len() <= 4 * MOST_CANDIDATES).then(|| causes.collect())
    };
    (1..subject.receives.min(MOST_RETRIES + 1))
        .filter_map(causes)
        .collect()
}

/// How many of the messages that were first received at these times have no other errors than these.
fn claimants(timeline: &Timeline, receives: &[i64], received_at: i64, delay: i64) -> usize {
    let own = timeline.after(received_at, delay);
    let from = receives.partition_point(|at| *at < received_at - delay - SKEW_MS);
    let near = receives[from..]
        .iter()
        .take_while(|at| **at <= received_at + delay + SKEW_MS)
        .take(4 * MOST_CANDIDATES);
    let ranges = near.map(|at| timeline.after(*at, delay));
    ranges
        .filter(|other| !other.is_empty() && own.start <= other.start && other.end <= own.end)
        .count()
}

fn is_fatal(log: &Log, error: OccurrenceId) -> bool {
    matches!(log.scenes[log.occurrences[error].scene].ending, Some(Ending::Fatal(fatal)) if fatal == error)
}

pub(super) fn add_sightings(
    log: &Log,
    subjects: &[Option<Subject>],
    consumer: Consumer,
    sightings: &mut Vec<Sighting>,
) -> Retries {
    let mut retries = Retries::default();
    let named: HashSet<usize> = sightings.iter().map(|sighting| sighting.subject).collect();
    let is_opened = |sighting: &&Sighting| !matches!(sighting.link, Link::Named(_));
    let opened = sightings
        .iter()
        .filter(is_opened)
        .map(|sighting| sighting.subject)
        .unique()
        .count();
    let unnamed = subjects
        .iter()
        .enumerate()
        .filter(|(at, _)| !named.contains(at));
    let unnamed = unnamed
        .filter_map(|(at, subject)| Some((at, (*subject)?)))
        .collect_vec();
    // A handler that names each record as it starts on it never got to these.
    if unnamed.is_empty() || opened * 2 > unnamed.len() {
        return retries;
    }
    let timeline = Timeline::new(log, unclaimed_errors(log, sightings));
    let receives = unnamed
        .iter()
        .filter_map(|(_, subject)| subject.first_received_at)
        .sorted()
        .collect_vec();
    let all_receives = subjects
        .iter()
        .filter_map(|subject| subject.as_ref()?.first_received_at)
        .sorted()
        .collect_vec();
    let usual_delay = if receives.is_empty() {
        None
    } else {
        timeline.usual_delay(&receives, consumer)
    };
    let delay = usual_delay.unwrap_or(consumer.visibility_ms + consumer.batch_window_ms);
    for (at, subject) in unnamed {
        let (range, began_by) = match subject.first_received_at {
            Some(first) => (timeline.after(first, delay), first + delay),
            None => (
                timeline.between(subject.window.from, subject.window.to),
                subject.window.to,
            ),
        };
        let Some((_, first_error)) = timeline.errors[range.clone()].first() else {
            continue;
        };
        let needed = match subject.first_received_at {
            Some(first) => claimants(&timeline, &receives, first, delay),
            // With no moment to go by, the errors must be enough for every try of the messages around it too.
            None => {
                let others = receives.partition_point(|at| *at < subject.window.to)
                    - receives.partition_point(|at| *at < subject.window.from);
                (others + 1) * subject.receives.max(1) as usize
            }
        };
        let sole_cause = timeline.sole_cause(&range);
        let candidates = if range.len() <= MOST_CANDIDATES {
            timeline.ids(range.clone(), began_by)
        } else {
            Vec::new()
        };
        let is_one_cause = candidates.iter().map(|error| log.cause(*error)).all_equal();
        // One record that ends an invocation fails its whole batch, so then errors and messages do not pair up.
        let has_company = consumer.batch_size > 1
            && (needed > 1 || meets_another(&all_receives, subject, consumer));
        let is_shared = has_company
            && (consumer.fails_whole_batches
                || candidates.iter().any(|error| is_fatal(log, *error)));
        let is_outage = || {
            timeline
                .sole_cause(&timeline.between(subject.window.from, subject.window.to))
                .is_some()
        };
        let link = match sole_cause {
            _ if !is_shared
                && candidates.len() >= needed
                && (usual_delay.is_some() || is_one_cause) =>
            {
                Link::OneOf(candidates)
            }
            Some(error) if range.len() > MOST_CANDIDATES || (is_shared && is_outage()) => {
                Link::Shared(if log.cause(*first_error) == log.cause(error) {
                    *first_error
                } else {
                    error
                })
            }
            _ => continue,
        };
        if subject.first_received_at.is_some() && matches!(link, Link::OneOf(_)) {
            retries
                .0
                .insert(at, later_causes(log, &timeline, subject, delay, consumer));
        }
        let occurrence = &log.occurrences[*first_error];
        sightings.push(Sighting {
            subject: at,
            scene: occurrence.scene,
            span: Span::new(occurrence.at, occurrence.at),
            link,
            named_by: None,
            is_suspect: true,
        });
    }
    retries
}
