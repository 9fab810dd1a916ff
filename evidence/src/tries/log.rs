//! A consumer's log, cut down to what ties errors to messages. The text itself is not kept.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use model::{Fault, Invocation, Level, Outcome};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Clues, OccurrenceId, Strength, clues::Mention};
use crate::{
    Span,
    causes::{CauseId, Signature, released},
    errors::{self, Clarity, Failure, Gist, Reading, Substance, Thrown},
    fields::{self, Fields},
    records::{Record, Reporter, Stretch},
};

/// An error, which many records may repeat.
#[derive(Debug)]
pub struct LoggedError {
    pub root: Arc<Thrown>,
    /// Tells errors apart without the help of any payload.
    pub(super) cause: CauseId,
    /// It wraps an error that was not logged, so it is no cause.
    pub is_wrapper: bool,
    pub released: Arc<released::Seen>,
}

/// How much a record's error counts against another beside it, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    WarningInProse,
    Prose,
    Warning,
    Error,
}

pub(super) struct Occurrence {
    pub at: i64,
    pub scene: usize,
    pub error: Arc<LoggedError>,
    pub weight: Weight,
    pub place: Option<usize>,
    pub mentions: Vec<Mention>,
    /// Its record names a message that is not among the subjects.
    pub is_anothers: bool,
}

/// One record.
pub(super) struct Mark {
    pub at: i64,
    /// A hash of its first words, which records that one line of code wrote share.
    pub form: u64,
    pub strand: Option<u64>,
    pub sounds_bad: bool,
    /// Those of a record with an error are its occurrence's.
    pub mentions: Vec<Mention>,
    pub error: Option<OccurrenceId>,
}

/// How an invocation failed as a whole.
pub(super) enum Ending {
    /// One record's error, a timeout or a crash.
    Fatal(OccurrenceId),
    /// Every record failed, with these errors if the wrapper lists them.
    AllFailed {
        members: Vec<OccurrenceId>,
        in_order: bool,
    },
}

/// An invocation, or one stream of a worker.
pub(super) struct Scene {
    pub invocation: Arc<Invocation>,
    /// When Lambda can have been handed its batch.
    pub began: Span,
    pub marks: Vec<Mark>,
    pub ending: Option<Ending>,
}

pub struct Log<'a> {
    clues: &'a Clues,
    pub(super) scenes: Vec<Scene>,
    pub(super) occurrences: Vec<Occurrence>,
    /// How many invocations or stretches it had in all.
    pub(super) stretches: usize,
    worker_scenes: HashMap<String, usize>,
    errors: HashMap<(Thrown, released::Seen), Arc<LoggedError>>,
}

/// Starting an environment takes longer than the init duration that Lambda reports.
const COLD_OVERHEAD_MS: i64 = 500;

/// A record's first words that are not ids or a payload, and whether they say that something failed.
fn form_of(record: &Record) -> (u64, bool) {
    let fields = Fields::of_json(record.message());
    let sentence = match &fields {
        Some(line) => {
            let grouped = || {
                line.objects(fields::GROUPS)
                    .find_map(|group| Some(group.text(&["message"])?.into_owned().into()))
            };
            grouped()
                .or_else(|| line.text(fields::MESSAGE))
                .unwrap_or_default()
        }
        None if record.text.contains(" msg=") => {
            let pairs = Fields::of_pairs(&record.text);
            pairs.text(&["msg"]).unwrap_or_default().into_owned().into()
        }
        None => record.message().into(),
    };
    let line = sentence.lines().next().unwrap_or_default();
    let words = line
        .split(['{', '='])
        .next()
        .unwrap_or_default()
        .split_whitespace();
    let mut hash = Xxh3Default::new();
    for word in words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .take(2)
    {
        hash.update(word.as_bytes());
    }
    let sounds_bad = record.level >= Some(Level::Warn) || errors::sounds_bad(line);
    (hash.digest() ^ u64::from(sounds_bad), sounds_bad)
}

fn weight(record: &Record, failure: &Failure) -> Weight {
    let is_warning = matches!(record.level, Some(Level::Warn | Level::Info));
    match (failure.clarity, is_warning) {
        (Clarity::Prose, true) => Weight::WarningInProse,
        (Clarity::Prose, false) => Weight::Prose,
        (Clarity::Error, true) => Weight::Warning,
        (Clarity::Error, false) => Weight::Error,
    }
}

impl Scene {
    pub fn is_worker(&self) -> bool {
        self.invocation.request_id.is_empty()
    }

    fn new(invocation: Invocation) -> Self {
        // An emulator may stamp every line with the invocation's end.
        let took = invocation.duration_ms.unwrap_or(0.0).clamp(0.0, 1e9) as i64;
        let start = invocation
            .started_at
            .timestamp_millis()
            .min(invocation.ended_at.timestamp_millis() - took);
        let init = invocation
            .init_ms
            .map_or(0, |ms| ms.clamp(0.0, 1e9) as i64 + COLD_OVERHEAD_MS);
        Self {
            invocation: Arc::new(invocation),
            began: Span::new(start - init, start),
            marks: Vec::new(),
            ending: None,
        }
    }
}

impl<'a> Log<'a> {
    pub fn new(clues: &'a Clues) -> Self {
        Self {
            clues,
            scenes: Vec::new(),
            occurrences: Vec::new(),
            stretches: 0,
            worker_scenes: HashMap::new(),
            errors: HashMap::new(),
        }
    }

    pub(super) fn cause(&self, occurrence: OccurrenceId) -> CauseId {
        self.occurrences[occurrence].error.cause
    }

    fn intern(&mut self, root: Thrown, released: released::Seen) -> Arc<LoggedError> {
        let logged = |(root, released): &(Thrown, released::Seen)| {
            let gist = Gist::of(root);
            Arc::new(LoggedError {
                cause: Signature::of_gist(root, &gist, None).id(),
                is_wrapper: gist.substance == Substance::Wrapper,
                root: Arc::new(root.clone()),
                released: Arc::new(released.clone()),
            })
        };
        self.errors
            .entry((root, released))
            .or_insert_with_key(logged)
            .clone()
    }

    fn occur(
        &mut self,
        scene: usize,
        record: &Record,
        failure: Failure,
        mentions: Vec<Mention>,
        seen: released::Seen,
    ) -> OccurrenceId {
        let occurrence = Occurrence {
            at: record.at,
            scene,
            weight: weight(record, &failure),
            place: failure.place,
            error: self.intern(failure.root, seen),
            mentions,
            is_anothers: false,
        };
        self.occurrences.push(occurrence);
        self.occurrences.len() - 1
    }

    /// A trace may print other messages among its variables, so an id in a record's first line has the last word.
    fn mentions_in(&self, record: &Record) -> Vec<Mention> {
        let first_line = record.text.lines().next().unwrap_or_default();
        let mentions = self.clues.in_text(first_line);
        let has_id = mentions
            .first()
            .is_some_and(|mention| mention.strength < Strength::Detail);
        if has_id || first_line.len() == record.text.len() {
            return mentions;
        }
        self.clues.in_text(&record.text)
    }

    fn add_batch(
        &mut self,
        scene: usize,
        record: &Record,
        members: Vec<Failure>,
        in_order: bool,
        seen: &released::Seen,
    ) {
        let occur = |member: Failure| {
            let mentions = self.clues.in_text(&member.root.message);
            self.occur(scene, record, member, mentions, seen.clone())
        };
        let members = members.into_iter().map(occur).collect();
        if !self.scenes[scene].is_worker() {
            self.scenes[scene].ending = Some(Ending::AllFailed { members, in_order });
        }
    }

    fn add_record(
        &mut self,
        scene: usize,
        record: &Record,
        reading: Reading,
        mut mentions: Vec<Mention>,
    ) {
        let invocation = self.scenes[scene].invocation.clone();
        let seen = || released::Seen::in_log(record, &invocation);
        let mut error = None;
        // Lambda's own note says less than the runtime's error, or than the outcome that is made of it.
        let is_platforms = record
            .unhandled
            .as_ref()
            .is_some_and(|it| it.reporter == Reporter::Platform);
        if is_platforms
            && (self.scenes[scene].ending.is_some()
                || matches!(invocation.outcome, Outcome::Timeout | Outcome::OutOfMemory))
        {
            return;
        }
        match reading {
            Reading::Nothing => {}
            Reading::Batch { members, in_order } => {
                return self.add_batch(scene, record, members, in_order, &seen());
            }
            Reading::One(failure) => match (
                Gist::of(&failure.root).substance,
                record.unhandled.is_some(),
            ) {
                // Such as "3 records failed", after the handler logged each.
                (Substance::Empty | Substance::Vague, true) if self.has_errors(scene) => {
                    return self.add_batch(scene, record, Vec::new(), false, &seen());
                }
                (Substance::Empty, false) => {}
                (_, true) => {
                    let fatal = self.occur(scene, record, failure, mentions, seen());
                    self.scenes[scene]
                        .ending
                        .get_or_insert(Ending::Fatal(fatal));
                    return;
                }
                // A sentence that names a message also starts or ends its lines.
                (_, false) if failure.clarity == Clarity::Prose => {
                    error = Some(self.occur(scene, record, failure, mentions.clone(), seen()));
                }
                (_, false) => {
                    error = Some(self.occur(
                        scene,
                        record,
                        failure,
                        std::mem::take(&mut mentions),
                        seen(),
                    ))
                }
            },
        }
        let (form, sounds_bad) = form_of(record);
        let mark = Mark {
            at: record.at,
            form,
            strand: record.strand,
            sounds_bad,
            mentions,
            error,
        };
        self.scenes[scene].marks.push(mark);
    }

    fn has_errors(&self, scene: usize) -> bool {
        self.scenes[scene]
            .marks
            .iter()
            .any(|mark| mark.error.is_some())
    }

    /// A timeout or a crash, which the platform names.
    fn add_outcome(&mut self, scene: usize) {
        let invocation = self.scenes[scene].invocation.clone();
        let root = match (invocation.outcome, &self.scenes[scene].ending) {
            (Outcome::Ok, _) | (Outcome::Error | Outcome::InitError, Some(_)) => return,
            (Outcome::Error | Outcome::InitError, None) if invocation.error_type.is_some() => {
                Thrown::new(
                    invocation.error_type.as_deref(),
                    invocation.error_message.as_deref().unwrap_or_default(),
                )
            }
            (outcome, _) => Thrown::named(outcome.label()),
        };
        let record = Record {
            at: invocation.ended_at.timestamp_millis(),
            ..Record::default()
        };
        let failure = Failure {
            root,
            clarity: Clarity::Error,
            place: None,
        };
        let seen = released::Seen::in_log(&record, &invocation);
        let fatal = self.occur(scene, &record, failure, Vec::new(), seen);
        self.scenes[scene].ending = Some(Ending::Fatal(fatal));
    }

    fn scene_for(&mut self, invocation: Invocation) -> usize {
        let next = self.scenes.len();
        if invocation.request_id.is_empty() {
            let scene = *self
                .worker_scenes
                .entry(invocation.log_stream.clone())
                .or_insert(next);
            if scene != next {
                return scene;
            }
        }
        self.scenes.push(Scene::new(invocation));
        next
    }

    /// Of a worker's lines between two that matter, one of each form and strand says as much as all.
    fn thin(marks: &mut Vec<Mark>, from: usize) {
        let mut met = HashSet::new();
        let mut kept = marks.split_off(from);
        kept.retain(|mark| {
            let matters = mark.error.is_some() || !mark.mentions.is_empty();
            if matters {
                met.clear();
            }
            matters || met.insert((mark.form, mark.strand))
        });
        marks.append(&mut kept);
    }

    pub fn add(&mut self, stretch: Stretch) {
        self.stretches += 1;
        let is_worker = stretch.is_worker();
        let read = |record| (errors::read(record), self.mentions_in(record));
        let readings: Vec<_> = stretch.records.iter().map(read).collect();
        let is_quiet = readings
            .iter()
            .all(|(reading, mentions)| !reading.is_failure() && mentions.is_empty());
        if is_quiet && !is_worker && stretch.invocation.outcome == Outcome::Ok {
            return;
        }
        let scene = self.scene_for(stretch.invocation);
        let known = self.scenes[scene].marks.len();
        for (record, (reading, mentions)) in stretch.records.iter().zip(readings) {
            self.add_record(scene, record, reading, mentions);
        }
        if is_worker {
            Self::thin(&mut self.scenes[scene].marks, known);
        } else {
            self.add_outcome(scene);
        }
    }
}

impl LoggedError {
    pub fn fault(&self) -> Fault {
        self.root.fault()
    }
}
