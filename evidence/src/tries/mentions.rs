//! A value in a log line may be a message's by chance. This drops the mentions that cannot be trusted.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Log, Strength, Subject, clues::Mention, log::Occurrence};

/// One line of code logs one kind of id, so a rarer and weaker kind in its records is another message's value.
fn usual_strengths(log: &Log) -> HashMap<u64, Strength> {
    let marks = log.scenes.iter().flat_map(|scene| &scene.marks);
    let of_marks = marks.filter_map(|mark| Some((mark.form, mark.mentions.first()?.strength)));
    let of_errors = log
        .occurrences
        .iter()
        .filter_map(|it| Some((form_of(it), it.mentions.first()?.strength)));
    let median = |(form, mut strengths): (u64, Vec<Strength>)| {
        strengths.sort_unstable();
        (form, strengths[(strengths.len() - 1) / 2])
    };
    of_marks
        .chain(of_errors)
        .into_group_map()
        .into_iter()
        .map(median)
        .collect()
}

fn form_of(occurrence: &Occurrence) -> u64 {
    occurrence.error.cause.into()
}

fn for_each_record(log: &mut Log, mut visit: impl FnMut(usize, i64, u64, &mut Vec<Mention>)) {
    for (scene, marks) in log
        .scenes
        .iter_mut()
        .map(|scene| &mut scene.marks)
        .enumerate()
    {
        marks
            .iter_mut()
            .for_each(|mark| visit(scene, mark.at, mark.form, &mut mark.mentions));
    }
    for occurrence in &mut log.occurrences {
        visit(
            occurrence.scene,
            occurrence.at,
            form_of(occurrence),
            &mut occurrence.mentions,
        );
    }
}

/// Where a subject is named by its strongest clue.
struct Named {
    strength: Strength,
    scenes_and_times: Vec<(usize, i64)>,
}

/// A weaker clue counts this long after a stronger one, or just before it.
const NEAR_MS: std::ops::RangeInclusive<i64> = -2000..=900_000;

pub(super) fn drop_doubtful(log: &mut Log, subjects: &[Option<Subject>]) {
    let usual = usual_strengths(log);
    let mut named: HashMap<u32, Named> = HashMap::new();
    for_each_record(log, |scene, at, form, mentions| {
        mentions.retain(|mention| {
            let Some(subject) = subjects[mention.subject as usize] else {
                return false;
            };
            // A redriven or resent message has the same values, and a new id.
            let is_in_time = mention.strength == Strength::MessageId || subject.window.contains(at);
            is_in_time && (mention.strength <= Strength::OwnId || mention.strength <= usual[&form])
        });
        for mention in mentions {
            let strength = mention.strength.max(Strength::OwnId);
            let entry = named.entry(mention.subject).or_insert(Named {
                strength,
                scenes_and_times: Vec::new(),
            });
            if strength < entry.strength {
                *entry = Named {
                    strength,
                    scenes_and_times: Vec::new(),
                };
            }
            if strength == entry.strength && entry.scenes_and_times.len() < 1000 {
                entry.scenes_and_times.push((scene, at));
            }
        }
    });
    let is_worker = log.scenes.first().is_some_and(|scene| scene.is_worker());
    for_each_record(log, |scene, at, _, mentions| {
        mentions.retain(|mention| {
            let best = &named[&mention.subject];
            if mention.strength > best.strength {
                let is_near = |(other, then): &(usize, i64)| {
                    *other == scene && NEAR_MS.contains(&(at - then))
                };
                return best.scenes_and_times.iter().any(is_near);
            }
            // A value that is met far more often than the message was received is one that many messages have.
            let receives =
                subjects[mention.subject as usize].map_or(0, |subject| subject.receives) as usize;
            let visits = best
                .scenes_and_times
                .iter()
                .dedup_by(|a, b| a.0 == b.0 && (!is_worker || b.1 - a.1 < 1000));
            mention.strength <= Strength::OwnId || visits.count() <= 3 * receives.max(2)
        });
    });
}
