//! What all of a message's tries agree on. Where they leave two causes open, it has none.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use model::{Invocation, Outcome};

use super::{
    Finding, Link, Log, OccurrenceId, Sighting, Stories, Story, Stray, Strength, Try, log::Weight,
    timing::Retries,
};
use crate::causes::CauseId;

/// Each round of elimination may settle more messages. Batches are small, so a few rounds settle all that can be.
const MOST_ROUNDS: usize = 12;

#[derive(Clone, Copy)]
struct Verdict {
    error: OccurrenceId,
    is_guess: bool,
    bystander: bool,
}

impl Verdict {
    fn firm(error: OccurrenceId) -> Self {
        Self {
            error,
            is_guess: false,
            bystander: false,
        }
    }

    fn guess(error: OccurrenceId) -> Self {
        Self {
            is_guess: true,
            ..Self::firm(error)
        }
    }
}

struct Jury<'a> {
    log: &'a Log<'a>,
    /// Each subject's, oldest first.
    sightings: Vec<Vec<Sighting>>,
    verdicts: Vec<Option<Verdict>>,
    /// For each error, the pools of settled messages that have it as the first of their cause.
    spoken_for: HashMap<OccurrenceId, Vec<Vec<OccurrenceId>>>,
}

impl Jury<'_> {
    /// The commonest cause among these errors, the latest if there is a tie, and how many have it.
    fn commonest(&self, errors: &[OccurrenceId]) -> Option<(OccurrenceId, usize)> {
        let counts = errors.iter().map(|error| self.log.cause(*error)).counts();
        let with_count = errors
            .iter()
            .map(|error| (*error, counts[&self.log.cause(*error)]));
        with_count
            .max_by_key(|(error, count)| (!self.log.occurrences[*error].error.is_wrapper, *count))
    }

    fn errors(&self, subject: usize, is_wanted: impl Fn(&Link) -> bool) -> Vec<OccurrenceId> {
        let links = self.sightings[subject]
            .iter()
            .map(|sighting| &sighting.link);
        links
            .filter(|link| is_wanted(link))
            .filter_map(Link::error)
            .collect()
    }

    /// From tries that each have one error.
    fn by_own_errors(&self, subject: usize) -> Option<Verdict> {
        let sightings = &self.sightings[subject];
        let own = self.errors(subject, |link| {
            matches!(link, Link::Named(_) | Link::Ordered(_))
        });
        let (error, agreeing) = self.commonest(&own)?;
        let is_named = sightings.iter().any(|it| matches!(it.link, Link::Named(named) if self.log.cause(named) == self.log.cause(error)));
        // In a batch that fails as a whole, records that passed are silent, and so are those whose errors it swallows.
        let is_telling = |it: &&Sighting| it.link == Link::Silent && !it.is_suspect;
        let silent = sightings.iter().filter(is_telling).count();
        let ends_invocation = self.log.scenes[self.log.occurrences[error].scene]
            .ending
            .is_some();
        let is_consistent = agreeing * 2 > own.len() && (own.len() >= silent || ends_invocation);
        if !is_named && !is_consistent {
            return None;
        }
        let is_by_detail = sightings
            .iter()
            .all(|it| it.named_by == Some(Strength::Detail));
        Some(Verdict {
            is_guess: is_by_detail,
            ..Verdict::firm(error)
        })
    }

    fn pools(&self, subject: usize) -> impl Iterator<Item = &[OccurrenceId]> {
        self.sightings[subject]
            .iter()
            .filter_map(|sighting| match &sighting.link {
                Link::OneOf(pool) => Some(&pool[..]),
                _ => None,
            })
    }

    fn with_cause(&self, pool: &[OccurrenceId], cause: CauseId) -> Vec<OccurrenceId> {
        pool.iter()
            .copied()
            .filter(|error| self.log.cause(*error) == cause)
            .collect()
    }

    /// Whether the pool has more errors of this cause than settled messages must have taken from it.
    fn has_spare(&self, pool: &[OccurrenceId], cause: CauseId) -> bool {
        let same = self.with_cause(pool, cause);
        let rivals = same
            .iter()
            .filter_map(|error| self.spoken_for.get(error))
            .flatten();
        rivals
            .filter(|theirs| theirs.iter().all(|error| same.contains(error)))
            .count()
            < same.len()
    }

    fn open_causes(&self, subject: usize) -> Vec<CauseId> {
        let first = self.pools(subject).next().unwrap_or_default();
        let causes = first.iter().map(|error| self.log.cause(*error)).unique();
        causes
            .filter(|cause| self.pools(subject).all(|pool| self.has_spare(pool, *cause)))
            .collect()
    }

    fn settle(&mut self, subject: usize, verdict: Verdict) {
        let cause = self.log.cause(verdict.error);
        for same in self
            .pools(subject)
            .map(|pool| self.with_cause(pool, cause))
            .collect_vec()
        {
            if let Some(first) = same.first() {
                self.spoken_for.entry(*first).or_default().push(same);
            }
        }
        self.verdicts[subject] = Some(verdict);
    }

    fn unsettled(&self) -> Vec<usize> {
        self.verdicts
            .iter()
            .positions(Option::is_none)
            .filter(|subject| !self.sightings[*subject].is_empty())
            .collect()
    }

    /// Settles each message whose pools leave one cause, which may leave one for the messages beside it.
    fn eliminate(&mut self, retries: Option<&Retries>) {
        for _ in 0..MOST_ROUNDS {
            let mut has_settled = false;
            for subject in self.unsettled() {
                let mut causes = self.open_causes(subject);
                if let Some(later) = retries.and_then(|retries| retries.0.get(&subject)) {
                    causes.retain(|cause| later.iter().all(|causes| causes.contains(cause)));
                }
                let [cause] = causes[..] else {
                    continue;
                };
                let error = self
                    .pools(subject)
                    .flat_map(|pool| self.with_cause(pool, cause))
                    .last();
                let sightings = &self.sightings[subject];
                // Where it was the only record under way, the order of the lines ties the two.
                let was_alone = |it: &Sighting| {
                    it.named_by.is_some()
                        && matches!(&it.link, Link::OneOf(pool) if pool.len() == 1)
                };
                let silent = sightings.iter().filter(|it| !it.is_suspect).count();
                if let Some(error) = error.filter(|_| silent * 2 <= sightings.len()) {
                    let is_guess = !sightings.iter().any(was_alone);
                    self.settle(
                        subject,
                        Verdict {
                            is_guess,
                            ..Verdict::firm(error)
                        },
                    );
                    has_settled = true;
                }
            }
            if !has_settled {
                return;
            }
        }
    }

    /// Whether later tries come when they are due, as messages that their first try settles show. A consumer that
    /// backs off keeps other times.
    fn retries_are_on_time(&self, retries: &Retries) -> bool {
        let mut on_time = 0;
        let mut all = 0;
        for (subject, later) in &retries.0 {
            if let [cause] = self.open_causes(*subject)[..] {
                all += 1;
                on_time += usize::from(later.iter().all(|causes| causes.contains(&cause)));
            }
        }
        on_time * 100 >= all * 85
    }

    /// A batch's error is a message's own if it followed it from batch to batch, or if nothing else ever failed.
    fn by_shared_errors(
        &self,
        subject: usize,
        company: &HashMap<OccurrenceId, Vec<usize>>,
        is_only_cause: bool,
    ) -> Option<Verdict> {
        let shared = self.errors(subject, |link| matches!(link, Link::Shared(_)));
        let (error, agreeing) = self.commonest(&shared)?;
        let is_in_all = |other: &&usize| {
            shared
                .iter()
                .all(|error| company[error].binary_search(other).is_ok())
        };
        let is_singled_out =
            || shared.len() > 1 && company[&error].iter().filter(is_in_all).take(2).count() == 1;
        let is_timed = self.sightings[subject]
            .iter()
            .all(|it| it.named_by.is_none());
        if agreeing < shared.len() {
            None
        } else if is_only_cause && !is_timed {
            Some(Verdict::firm(error))
        } else {
            (is_timed || is_singled_out()).then_some(Verdict::guess(error))
        }
    }

    fn judge_batches(&mut self) {
        let mut company: HashMap<OccurrenceId, Vec<usize>> = HashMap::new();
        for sighting in self.sightings.iter().flatten() {
            if let Link::Shared(error) = sighting.link {
                company.entry(error).or_default().push(sighting.subject);
            }
        }
        let links = self
            .sightings
            .iter()
            .flatten()
            .filter_map(|sighting| sighting.link.error());
        let is_only_cause = links.map(|error| self.log.cause(error)).all_equal();
        for subject in self.unsettled() {
            let of_others = self.errors(subject, |link| matches!(link, Link::Bystander(_)));
            let is_only_bystander = self.errors(subject, |_| true).len() == of_others.len();
            self.verdicts[subject] = match self.commonest(&of_others) {
                Some((error, _)) if is_only_bystander => Some(Verdict {
                    bystander: true,
                    ..Verdict::firm(error)
                }),
                _ => self.by_shared_errors(subject, &company, is_only_cause),
            };
        }
    }

    fn error_of(&self, sighting: &Sighting) -> Option<OccurrenceId> {
        match (&sighting.link, self.verdicts[sighting.subject]) {
            (Link::OneOf(pool), Some(verdict)) => self
                .with_cause(pool, self.log.cause(verdict.error))
                .first()
                .copied(),
            (link, _) => link.error(),
        }
    }

    fn attempt(&self, sighting: &Sighting) -> Try {
        let error = self
            .error_of(sighting)
            .map(|error| &self.log.occurrences[error]);
        let scene = &self.log.scenes[error.map_or(sighting.scene, |error| error.scene)];
        let mut invocation = scene.invocation.clone();
        if scene.is_worker() {
            let failed_at = error.map_or(sighting.span.to, |error| error.at);
            invocation = Arc::new(Invocation {
                started_at: model::time(sighting.span.from.min(failed_at)),
                ended_at: model::time(sighting.span.to.max(failed_at)),
                outcome: if error.is_some() {
                    Outcome::Error
                } else {
                    Outcome::Ok
                },
                ..Invocation::clone(&invocation)
            });
        }
        Try {
            invocation,
            error: error.map(|occurrence| occurrence.error.clone()),
            bystander: matches!(sighting.link, Link::Bystander(_)),
            is_suspect: sighting.is_suspect,
            named_by: sighting.named_by,
        }
    }

    /// Leaves out a verdict that is only a wrapper.
    fn finding(&self, subject: usize) -> Option<Finding> {
        let verdict = self.verdicts[subject]?;
        let error = self.log.occurrences[verdict.error].error.clone();
        let named = self.errors(subject, |link| matches!(link, Link::Named(_)));
        (!error.is_wrapper).then_some(Finding {
            error,
            is_named: named.contains(&verdict.error),
            is_guess: verdict.is_guess,
            bystander: verdict.bystander,
        })
    }

    fn story(&self, subject: usize) -> Story {
        let finding = self.finding(subject);
        let is_shown = |sighting: &&Sighting| sighting.named_by.is_some() || finding.is_some();
        let tries = self.sightings[subject]
            .iter()
            .filter(is_shown)
            .map(|sighting| self.attempt(sighting))
            .collect();
        Story { tries, finding }
    }

    fn strays(&self) -> Vec<Stray> {
        let explained = (0..self.verdicts.len()).filter(|subject| self.finding(*subject).is_some());
        let sightings = explained.flat_map(|subject| &self.sightings[subject]);
        let is_own = |it: &&Sighting| !matches!(it.link, Link::Shared(_) | Link::Bystander(_));
        let tied: HashSet<_> = sightings
            .filter(is_own)
            .filter_map(|sighting| self.error_of(sighting))
            .collect();
        let loose = self
            .log
            .occurrences
            .iter()
            .enumerate()
            .filter(|(at, occurrence)| {
                let is_explained = occurrence
                    .mentions
                    .iter()
                    .any(|it| self.finding(it.subject as usize).is_some());
                !tied.contains(at) && !is_explained && occurrence.weight > Weight::WarningInProse
            });
        let strays = loose.map(|(_, occurrence)| Stray {
            at: occurrence.at,
            error: occurrence.error.clone(),
        });
        strays.sorted_by_key(|stray| stray.at).collect()
    }
}

pub(super) fn decide(
    log: &Log,
    subjects: usize,
    mut all: Vec<Sighting>,
    retries: &Retries,
) -> Stories {
    let mut jury = Jury {
        log,
        sightings: vec![Vec::new(); subjects],
        verdicts: vec![None; subjects],
        spoken_for: HashMap::new(),
    };
    all.sort_by_key(|sighting| sighting.span.from);
    for sighting in all {
        jury.sightings[sighting.subject].push(sighting);
    }
    let retries = jury.retries_are_on_time(retries).then_some(retries);
    for subject in jury.unsettled() {
        if let Some(verdict) = jury.by_own_errors(subject) {
            jury.settle(subject, verdict);
        }
    }
    jury.eliminate(retries);
    jury.judge_batches();
    Stories {
        of_subjects: (0..subjects).map(|subject| jury.story(subject)).collect(),
        strays: jury.strays(),
        stretches: log.stretches,
    }
}
