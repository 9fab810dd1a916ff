//! How this handler logs, which the dead letters themselves show: each of their tries must have failed.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use super::{
    Consumer, Log, OccurrenceId, Strength,
    log::{Ending, Mark, Scene, Weight},
};
use crate::causes::CauseId;

/// A line that says which record failed is written this soon after its error, or before it.
const ADJACENT_MS: i64 = 2000;

pub(super) struct Habits {
    /// The forms of the lines with which it starts on a record.
    pub openers: HashSet<u64>,
    /// A record's lines and its error carry the same thread or task.
    pub uses_strands: bool,
    /// It works on several records at once within a strand, so an error need not follow its own record's line.
    pub is_concurrent: bool,
    /// For each cause, how many times it was logged away from any dead letter, for each time beside one.
    pub elsewhere: HashMap<CauseId, f64>,
}

impl Scene {
    /// The marks of each strand, in order.
    pub(super) fn lanes(&self, by_strand: bool) -> Vec<Vec<&Mark>> {
        if !by_strand {
            return vec![self.marks.iter().collect()];
        }
        let lanes = self.marks.iter().into_group_map_by(|mark| mark.strand);
        lanes
            .into_iter()
            .sorted_by_key(|(strand, _)| *strand)
            .map(|(_, lane)| lane)
            .collect()
    }
}

impl Log<'_> {
    /// The mark's error, if its record does not say whose it is.
    pub(super) fn unnamed_error(&self, mark: &Mark) -> Option<OccurrenceId> {
        let occurrence = &self.occurrences[mark.error?];
        mark.error
            .filter(|_| occurrence.mentions.is_empty() && !occurrence.is_anothers)
    }
}

fn uses_strands(log: &Log) -> bool {
    let mut with_both = 0;
    let mut with_errors = 0;
    for scene in &log.scenes {
        let naming: HashSet<_> = scene
            .marks
            .iter()
            .filter(|mark| !mark.mentions.is_empty())
            .map(|mark| mark.strand)
            .collect();
        for mark in scene
            .marks
            .iter()
            .filter(|mark| !naming.is_empty() && log.unnamed_error(mark).is_some())
        {
            with_errors += 1;
            with_both += usize::from(mark.strand.is_some() && naming.contains(&mark.strand));
        }
    }
    with_both * 2 > with_errors
}

/// Marks the errors of records that name some other message: those that are written as named ones are.
fn mark_anothers(log: &mut Log) {
    let mut named_forms = HashSet::new();
    let with_errors = || {
        let marks = log.scenes.iter().flat_map(|scene| &scene.marks);
        marks.filter_map(|mark| Some((mark.form, mark.error?)))
    };
    for (form, error) in with_errors() {
        if log.occurrences[error]
            .mentions
            .iter()
            .any(|mention| mention.strength <= Strength::OwnId)
        {
            named_forms.insert((form, log.cause(error)));
        }
    }
    let is_anothers = |(form, error): &(u64, OccurrenceId)| {
        log.occurrences[*error].mentions.is_empty()
            && named_forms.contains(&(*form, log.cause(*error)))
    };
    for (_, error) in with_errors().filter(is_anothers).collect_vec() {
        log.occurrences[error].is_anothers = true;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Before,
    After,
}

/// How well it fits the dead letters that the error is on one side of a form's lines.
#[derive(Default)]
struct Fit {
    with_error: usize,
    /// Tries that have the same cause as their message's last.
    agreeing: usize,
    last_causes: HashMap<u32, CauseId>,
}

#[derive(Default)]
struct FormFits {
    lines: usize,
    sounds_bad: bool,
    before: Fit,
    after: Fit,
}

impl Fit {
    fn add(&mut self, subject: u32, cause: CauseId) {
        self.with_error += 1;
        self.agreeing += usize::from(self.last_causes.insert(subject, cause) == Some(cause));
    }

    fn score(&self) -> usize {
        self.with_error + self.agreeing
    }
}

/// The nearest clear error on one side of a line, short of the next line of its form.
fn neighbour(
    log: &Log,
    lane: &[&Mark],
    at: usize,
    side: Side,
    within_ms: i64,
) -> Option<OccurrenceId> {
    let line = lane[at];
    let nearby: &mut dyn Iterator<Item = &&Mark> = match side {
        Side::Before => &mut lane[..at].iter().rev(),
        Side::After => &mut lane[at + 1..].iter(),
    };
    let own = nearby
        .take(50)
        .take_while(|mark| mark.form != line.form && (mark.at - line.at).abs() <= within_ms);
    let mut errors = own.filter_map(|mark| log.unnamed_error(mark));
    errors.find(|error| !line.sounds_bad || log.occurrences[*error].weight >= Weight::Warning)
}

/// For each form that names messages: the side on which its record's error is, or None for a line that opens a record.
fn sides(log: &Log, by_strand: bool, consumer: Consumer) -> HashMap<u64, Option<Side>> {
    let mut fits: HashMap<u64, FormFits> = HashMap::new();
    for lane in log.scenes.iter().flat_map(|scene| scene.lanes(by_strand)) {
        for (at, mark) in lane.iter().enumerate() {
            let Some(mention) = mark.mentions.first() else {
                continue;
            };
            let fit = fits.entry(mark.form).or_default();
            fit.lines += 1;
            fit.sounds_bad = mark.sounds_bad;
            let longest_try = if mark.sounds_bad {
                ADJACENT_MS
            } else {
                consumer.visibility_ms / 2
            };
            if let Some(error) = neighbour(log, &lane, at, Side::Before, ADJACENT_MS) {
                fit.before.add(mention.subject, log.cause(error));
            }
            if let Some(error) = neighbour(log, &lane, at, Side::After, longest_try) {
                fit.after.add(mention.subject, log.cause(error));
            }
        }
    }
    let side = |fit: &FormFits| {
        let mostly =
            |side: &Fit| side.with_error * 10 >= fit.lines * if fit.sounds_bad { 5 } else { 8 };
        if mostly(&fit.before) && fit.before.score() > fit.after.score() {
            Some(Side::Before)
        } else {
            (fit.sounds_bad && mostly(&fit.after)).then_some(Side::After)
        }
    };
    fits.iter().map(|(form, fit)| (*form, side(fit))).collect()
}

/// Gives each error the messages that the line beside it names.
fn name_neighbours(log: &mut Log, sides: &HashMap<u64, Option<Side>>, by_strand: bool) {
    let mut named = Vec::new();
    for lane in log.scenes.iter().flat_map(|scene| scene.lanes(by_strand)) {
        for (at, mark) in lane.iter().enumerate() {
            if let Some(Some(side)) = sides.get(&mark.form)
                && let Some(error) = neighbour(log, &lane, at, *side, ADJACENT_MS)
            {
                named.push((error, mark.mentions.clone()));
            }
        }
    }
    for (error, mentions) in named {
        let occurrence = &mut log.occurrences[error];
        if occurrence.mentions.is_empty() {
            occurrence.is_anothers = mentions.is_empty();
            occurrence.mentions = mentions;
        }
    }
}

/// Counts what shows records to overlap: a dead letter whose error comes only after the next record has begun.
#[derive(Default)]
struct Overlap {
    tries: usize,
    without_error: usize,
    made_up_for: usize,
    beside: HashMap<CauseId, usize>,
}

impl Overlap {
    fn add_lane(&mut self, log: &Log, lane: &[&Mark], openers: &HashSet<u64>, consumer: Consumer) {
        let mut owed: VecDeque<(u32, i64)> = VecDeque::new();
        let mut current: Option<u32> = None;
        let mut has_error = false;
        let mut began_at = 0;
        for mark in lane {
            let named = mark.mentions.first().map(|mention| mention.subject);
            if openers.contains(&mark.form) && (named != current || has_error) {
                if let Some(subject) = current.filter(|_| !has_error) {
                    self.without_error += 1;
                    owed.push_back((subject, began_at));
                }
                self.tries += usize::from(named.is_some());
                (current, has_error, began_at) = (named, false, mark.at);
            }
            let Some(error) = mark.error else {
                continue;
            };
            while owed
                .pop_front_if(|(_, since)| mark.at - *since > consumer.visibility_ms)
                .is_some()
            {}
            if current.is_some() || !owed.is_empty() {
                *self.beside.entry(log.cause(error)).or_default() += 1;
            }
            match log.occurrences[error].mentions.first() {
                Some(mention) if Some(mention.subject) != current => {
                    let debts = owed.len();
                    owed.retain(|(subject, _)| *subject != mention.subject);
                    self.made_up_for += debts - owed.len();
                }
                _ if current.is_some() && !has_error => has_error = true,
                _ => self.made_up_for += usize::from(owed.pop_front().is_some()),
            }
        }
    }

    fn is_shown(&self) -> bool {
        self.made_up_for > 0
            && (self.made_up_for * 2 >= self.without_error || self.made_up_for * 10 >= self.tries)
    }
}

/// In turn, the record that a batch fails on is the last to begin, and fails wherever it is met. At once, it is any.
fn culprits_are_passed_elsewhere(log: &Log, openers: &HashSet<u64>) -> bool {
    let mut last_ones = HashSet::new();
    let mut passed = HashSet::new();
    for scene in log
        .scenes
        .iter()
        .filter(|scene| matches!(scene.ending, Some(Ending::Fatal(_))))
    {
        let begun = scene
            .marks
            .iter()
            .filter(|mark| openers.contains(&mark.form));
        let mut begun = begun
            .map(|mark| mark.mentions.first().map(|mention| mention.subject))
            .dedup()
            .collect_vec();
        last_ones.extend(begun.pop().flatten());
        passed.extend(begun.into_iter().flatten());
    }
    last_ones.intersection(&passed).count() * 4 > last_ones.len()
}

pub(super) fn learn(log: &mut Log, consumer: Consumer) -> Habits {
    mark_anothers(log);
    let uses_strands = uses_strands(log);
    let sides = sides(log, uses_strands, consumer);
    name_neighbours(log, &sides, uses_strands);

    let marks = log.scenes.iter().flat_map(|scene| &scene.marks);
    let failure_lines: HashSet<u64> = marks
        .filter(|mark| mark.sounds_bad)
        .map(|mark| mark.form)
        .collect();
    let is_opener =
        |(form, side): &(&u64, &Option<Side>)| side.is_none() && !failure_lines.contains(form);
    let openers: HashSet<u64> = sides
        .iter()
        .filter(is_opener)
        .map(|(form, _)| *form)
        .collect();

    let mut overlap = Overlap::default();
    for lane in log
        .scenes
        .iter()
        .flat_map(|scene| scene.lanes(uses_strands))
    {
        overlap.add_lane(log, &lane, &openers, consumer);
    }
    let elsewhere = |(cause, all): (CauseId, usize)| {
        let beside = overlap.beside.get(&cause).copied().unwrap_or(0);
        (cause, (all - beside) as f64 / beside.max(1) as f64)
    };
    Habits {
        is_concurrent: overlap.is_shown() || culprits_are_passed_elsewhere(log, &openers),
        elsewhere: log
            .occurrences
            .iter()
            .map(|it| it.error.cause)
            .counts()
            .into_iter()
            .map(elsewhere)
            .collect(),
        openers,
        uses_strands,
    }
}
