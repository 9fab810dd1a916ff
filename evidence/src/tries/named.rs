//! The tries of messages that the log names, and the errors that each may have had.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{
    Consumer, Link, Log, OccurrenceId, Sighting, Strength,
    clues::Mention,
    habits::Habits,
    log::{Ending, Mark, Scene, Weight},
};
use crate::Span;

/// Among more errors than this, no try can be told from the others.
const MOST_CANDIDATES: usize = 64;
/// A cause that is logged this much more often away from dead letters than beside them is background noise.
const NOISE: f64 = 3.0;

struct Visit {
    subject: u32,
    strength: Strength,
    span: Span,
    forms: Vec<u64>,
    sounds_bad: bool,
    /// Errors whose record names it.
    own: Vec<OccurrenceId>,
    /// Errors between its line and the next record's.
    next: Vec<OccurrenceId>,
    /// Errors after its line, until every record then under way had one.
    pool: Vec<OccurrenceId>,
    /// Fewer errors were logged than records failed, so its own may be missing from the pool.
    is_short: bool,
    /// The line that opened it named others too.
    has_company: bool,
}

/// Reads one scene from top to bottom.
struct Walk<'a> {
    log: &'a Log<'a>,
    habits: &'a Habits,
    scene: &'a Scene,
    consumer: Consumer,
    visits: Vec<Visit>,
    latest: HashMap<u32, usize>,
    /// The visits that the last opening line named.
    current: Vec<usize>,
    /// Visits under way at once, and how many errors they have had.
    overlapping: Vec<usize>,
    overlapping_errors: usize,
}

impl Walk<'_> {
    /// A worker takes the same message up again within one scene.
    fn visit(&mut self, mention: Mention, at: i64, opener: Option<u64>) -> usize {
        let goes_on = |visit: &Visit| {
            let is_repeat = opener.is_some_and(|form| visit.forms.contains(&form));
            let has_failed = !visit.own.is_empty() || !visit.next.is_empty();
            let is_over = at - visit.span.to
                > if has_failed {
                    1000
                } else {
                    self.consumer.visibility_ms
                };
            !self.scene.is_worker()
                || !((is_repeat && (has_failed || at - visit.span.to > 1000)) || is_over)
        };
        let known = self
            .latest
            .get(&mention.subject)
            .copied()
            .filter(|known| goes_on(&self.visits[*known]));
        let found = known.unwrap_or_else(|| {
            self.visits.push(Visit {
                subject: mention.subject,
                strength: mention.strength,
                span: Span::new(at, at),
                forms: Vec::new(),
                sounds_bad: false,
                own: Vec::new(),
                next: Vec::new(),
                pool: Vec::new(),
                is_short: false,
                has_company: false,
            });
            self.visits.len() - 1
        });
        self.latest.insert(mention.subject, found);
        let visit = &mut self.visits[found];
        visit.strength = visit.strength.min(mention.strength);
        visit.span.to = visit.span.to.max(at);
        visit
            .forms
            .extend(opener.filter(|form| !visit.forms.contains(form)));
        found
    }

    fn unaccounted(&self) -> usize {
        let waiting = self
            .overlapping
            .iter()
            .filter(|visit| self.visits[**visit].own.is_empty());
        waiting.count().saturating_sub(self.overlapping_errors)
    }

    fn end_overlap(&mut self) {
        let is_short = self.unaccounted() > 0;
        for visit in self.overlapping.drain(..) {
            self.visits[visit].is_short = is_short;
        }
        self.overlapping_errors = 0;
    }

    fn open(&mut self, mark: &Mark) {
        let is_stale =
            |visit: &usize| mark.at - self.visits[*visit].span.to > self.consumer.visibility_ms;
        let has_lapsed = self.overlapping.first().is_some_and(is_stale)
            || self.overlapping.len() > 4 * MOST_CANDIDATES;
        if self.unaccounted() == 0 || has_lapsed {
            self.end_overlap();
        }
        self.current = mark
            .mentions
            .iter()
            .map(|mention| self.visit(*mention, mark.at, Some(mark.form)))
            .collect();
        for visit in self.current.clone() {
            self.visits[visit].has_company = mark.mentions.len() > 1;
            if self.current.len() > MOST_CANDIDATES || !self.overlapping.contains(&visit) {
                self.overlapping.push(visit);
            }
        }
    }

    fn add_error(&mut self, error: OccurrenceId) {
        let occurrence = &self.log.occurrences[error];
        for mention in &occurrence.mentions {
            let visit = self.visit(*mention, occurrence.at, None);
            self.visits[visit].own.push(error);
        }
        if !occurrence.mentions.is_empty() {
            return;
        }
        for visit in &self.current {
            let visit = &mut self.visits[*visit];
            if occurrence.at - visit.span.to <= self.consumer.visibility_ms.max(60_000)
                && visit.next.len() < MOST_CANDIDATES
            {
                visit.next.push(error);
                visit.span.to = occurrence.at;
            }
        }
        if occurrence.is_anothers || self.is_noise(error) {
            return;
        }
        self.overlapping_errors += 1;
        for visit in &self.overlapping {
            let pool = &mut self.visits[*visit].pool;
            pool.extend((pool.len() <= MOST_CANDIDATES).then_some(error));
        }
    }

    fn is_noise(&self, error: OccurrenceId) -> bool {
        self.log.occurrences[error].weight < Weight::Error
            && self.habits.elsewhere[&self.log.cause(error)] > NOISE
    }

    fn add_lane(&mut self, lane: &[&Mark]) {
        for mark in lane {
            if self.habits.openers.contains(&mark.form) {
                self.open(mark);
            } else {
                for mention in &mark.mentions {
                    let visit = self.visit(*mention, mark.at, None);
                    self.visits[visit].sounds_bad |= mark.sounds_bad;
                }
            }
            mark.error
                .into_iter()
                .for_each(|error| self.add_error(error));
        }
    }

    /// Of several errors in one try, the one that ended it: the plainest, the least common elsewhere, and the last.
    fn decisive(&self, errors: &[OccurrenceId]) -> Option<OccurrenceId> {
        errors.iter().copied().max_by_key(|error| {
            let occurrence = &self.log.occurrences[*error];
            let is_rare_elsewhere = self.habits.elsewhere[&occurrence.error.cause] <= 1.0;
            (
                !occurrence.error.is_wrapper,
                occurrence.weight,
                is_rare_elsewhere,
                *error,
            )
        })
    }

    fn link(&self, visit: &Visit) -> Link {
        let own = self.decisive(&visit.own);
        let is_clear =
            |error: &OccurrenceId| self.log.occurrences[*error].weight >= Weight::Warning;
        let is_alone = |error: &OccurrenceId| self.log.occurrences[*error].mentions.len() == 1;
        let in_turn = !self.habits.is_concurrent && !visit.has_company;
        let next = visit
            .next
            .iter()
            .copied()
            .filter(|error| !self.is_noise(*error))
            .collect_vec();
        let next = self.decisive(&next).filter(|_| in_turn);
        // A warning that names the message may be one that it survived.
        let outweighs = |next: OccurrenceId, own: OccurrenceId| {
            let weight = |error: OccurrenceId| self.log.occurrences[error].weight;
            weight(next) > weight(own) && (!is_clear(&own) || next > own)
        };
        match (own, next) {
            (Some(own), Some(next)) if outweighs(next, own) => Link::Ordered(next),
            (Some(own), _) if is_alone(&own) => Link::Named(own),
            (Some(own), _) => Link::Shared(own),
            (None, Some(next)) => Link::Ordered(next),
            _ if in_turn
                || visit.is_short
                || visit.pool.is_empty()
                || visit.pool.len() > MOST_CANDIDATES =>
            {
                Link::Silent
            }
            _ => Link::OneOf(visit.pool.clone()),
        }
    }
}

/// The subject at each place of an invocation's batch, if one line opens each of its records.
fn batch_order(scene: &Scene, habits: &Habits) -> Vec<Option<u32>> {
    let openers = || {
        scene
            .marks
            .iter()
            .filter(|mark| habits.openers.contains(&mark.form))
    };
    let Some(form) = openers()
        .find(|mark| mark.mentions.len() == 1)
        .map(|mark| mark.form)
    else {
        return Vec::new();
    };
    let lines = openers().filter(|mark| mark.form == form);
    lines
        .map(|mark| mark.mentions.first().map(|mention| mention.subject))
        .collect()
}

fn errors_of(scene: &Scene) -> impl Iterator<Item = OccurrenceId> {
    let ending = match &scene.ending {
        Some(Ending::Fatal(error)) => std::slice::from_ref(error),
        Some(Ending::AllFailed { members, .. })
            if scene.marks.iter().all(|mark| mark.error.is_none()) =>
        {
            members
        }
        _ => &[],
    };
    scene
        .marks
        .iter()
        .filter_map(|mark| mark.error)
        .chain(ending.iter().copied())
}

/// A stack may name the place in some inner `Promise.all` and not in the batch. Then places repeat, or are those of
/// messages that did not fail.
fn places_are_the_batchs(log: &Log, habits: &Habits) -> bool {
    let mut fitting = 0;
    let mut all = 0;
    let mut has_later_place = false;
    for scene in log.scenes.iter().filter(|scene| !scene.is_worker()) {
        let order = batch_order(scene, habits);
        let places = errors_of(scene)
            .filter_map(|error| log.occurrences[error].place)
            .collect_vec();
        if order.len() < 2 || order.iter().all(Option::is_none) {
            continue;
        }
        all += places.len();
        fitting += places
            .iter()
            .unique()
            .filter(|place| order.get(**place).is_some_and(Option::is_some))
            .count();
        has_later_place |= places.iter().any(|place| *place > 0);
    }
    has_later_place && fitting * 10 >= all * 9
}

/// The errors whose place in the batch is known, by the subject at that place.
fn placed_errors(
    log: &Log,
    scene: &Scene,
    habits: &Habits,
    trusts_stacks: bool,
) -> HashMap<OccurrenceId, Option<u32>> {
    let order = batch_order(scene, habits);
    if let Some(Ending::AllFailed { members, in_order }) = &scene.ending
        && members.len() == order.len()
        && (*in_order || order.len() == 1)
    {
        return members.iter().copied().zip(order).collect();
    }
    let placed = |error: OccurrenceId| Some((error, *order.get(log.occurrences[error].place?)?));
    errors_of(scene)
        .filter(|_| trusts_stacks && !scene.is_worker())
        .filter_map(placed)
        .collect()
}

/// What an invocation's one fatal error says of each message in it.
fn link_to_fatal(
    walk: &Walk,
    at: usize,
    fatal: OccurrenceId,
    culprit: Option<Option<u32>>,
    own: Link,
) -> Link {
    let visit = &walk.visits[at];
    let named = &walk.log.occurrences[fatal].mentions;
    let in_turn = !walk.habits.is_concurrent
        && !visit.has_company
        && walk.log.occurrences[fatal].place.is_none();
    let is_alone = batch_order(walk.scene, walk.habits).len() == 1 && walk.visits.len() == 1;
    let is_culprit = match (&named[..], culprit) {
        ([one], _) => one.subject == visit.subject,
        (_, Some(subject)) => subject == Some(visit.subject),
        _ if (in_turn && !walk.habits.openers.is_empty()) || is_alone => walk.current.contains(&at),
        _ if matches!(own, Link::Named(_)) => return own,
        _ => return Link::Shared(fatal),
    };
    let has_own = matches!(own, Link::Named(_) | Link::Ordered(_));
    match is_culprit {
        true if has_own && walk.log.occurrences[fatal].error.is_wrapper => own,
        true if named.is_empty() => Link::Ordered(fatal),
        true => Link::Named(fatal),
        false if has_own => own,
        false => Link::Bystander(fatal),
    }
}

fn sightings_in(
    log: &Log,
    at: usize,
    habits: &Habits,
    consumer: Consumer,
    trusts_stacks: bool,
) -> Vec<Sighting> {
    let scene = &log.scenes[at];
    let mut walk = Walk {
        log,
        habits,
        scene,
        consumer,
        visits: Vec::new(),
        latest: HashMap::new(),
        current: Vec::new(),
        overlapping: Vec::new(),
        overlapping_errors: 0,
    };
    let mut last_begun = Vec::new();
    for lane in scene.lanes(habits.uses_strands) {
        walk.add_lane(&lane);
        last_begun.append(&mut walk.current);
        if scene.is_worker() || habits.uses_strands {
            walk.end_overlap();
        }
    }
    let is_listed_only = scene.marks.iter().all(|mark| mark.error.is_none());
    match &scene.ending {
        Some(Ending::AllFailed { members, .. }) if is_listed_only => {
            members.iter().for_each(|error| walk.add_error(*error))
        }
        Some(Ending::Fatal(fatal)) => {
            for mention in &log.occurrences[*fatal].mentions {
                walk.visit(*mention, log.occurrences[*fatal].at, None);
            }
        }
        _ => {}
    }
    walk.end_overlap();
    walk.current = last_begun;

    let placed = placed_errors(log, scene, habits, trusts_stacks);
    let placed_with: HashMap<u32, OccurrenceId> = placed
        .iter()
        .sorted()
        .filter_map(|(error, subject)| Some(((*subject)?, *error)))
        .collect();
    let sighting = |(position, visit): (usize, &Visit)| {
        let mut link = walk.link(visit);
        if let Link::OneOf(pool) = &mut link {
            pool.retain(|error| !placed.contains_key(error));
        }
        if let Some(Ending::Fatal(fatal)) = scene.ending {
            link = link_to_fatal(&walk, position, fatal, placed.get(&fatal).copied(), link);
        } else if let Some(error) = placed_with
            .get(&visit.subject)
            .filter(|_| !matches!(link, Link::Named(_)))
        {
            link = Link::Ordered(*error);
        }
        if link == Link::OneOf(Vec::new()) {
            link = Link::Silent;
        }
        let has_errors = !visit.next.is_empty() || (habits.is_concurrent && !visit.pool.is_empty());
        Sighting {
            subject: visit.subject as usize,
            scene: at,
            span: visit.span,
            is_suspect: link != Link::Silent
                || has_errors
                || visit.sounds_bad
                || scene.ending.is_some(),
            named_by: Some(visit.strength),
            link,
        }
    };
    walk.visits.iter().enumerate().map(sighting).collect()
}

pub(super) fn sightings(log: &Log, habits: &Habits, consumer: Consumer) -> Vec<Sighting> {
    let trusts_stacks = places_are_the_batchs(log, habits);
    let in_scene = |scene| sightings_in(log, scene, habits, consumer, trusts_stacks);
    (0..log.scenes.len()).flat_map(in_scene).collect()
}

/// The errors that no line ties to a message, scene by scene.
pub(super) fn unclaimed_errors(log: &Log, sightings: &[Sighting]) -> Vec<OccurrenceId> {
    let claimed: HashSet<OccurrenceId> = sightings
        .iter()
        .filter_map(|sighting| sighting.link.error())
        .collect();
    let is_free = |error: &OccurrenceId| {
        let occurrence = &log.occurrences[*error];
        !claimed.contains(error) && occurrence.mentions.is_empty() && !occurrence.is_anothers
    };
    log.scenes
        .iter()
        .flat_map(errors_of)
        .filter(is_free)
        .collect()
}

impl Link {
    /// Its one error, if it has just one.
    pub(super) fn error(&self) -> Option<OccurrenceId> {
        match self {
            Self::Named(error)
            | Self::Ordered(error)
            | Self::Shared(error)
            | Self::Bystander(error) => Some(*error),
            Self::Silent | Self::OneOf(_) => None,
        }
    }
}
