//! A reading's messages, grouped by cause.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use evidence::{
    Span,
    causes::{Catalogue, CauseId, released},
    errors::Thrown,
    payload::Masks,
};
use itertools::Itertools;
use model::{Attempt, Evidence, Meanwhile, words::clip};

use super::{gap::Gap, index::Row};
use crate::logs::Source;

const MOST_MEANWHILE: usize = 8;

/// Why one message failed, with the masks applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Diagnosis {
    pub root: Thrown,
    /// The root in one text.
    pub text: String,
    /// Its entry in the catalogue.
    pub signature: CauseId,
    pub evidence: Evidence,
    pub bystander: bool,
    pub released: released::Seen,
}

impl Diagnosis {
    pub fn of(mut root: Thrown) -> Self {
        root.message = clip(&root.message, 4000);
        Self {
            text: clip(&root.fault().to_string(), 1000),
            root,
            signature: CauseId::of(""),
            evidence: Evidence::None,
            bystander: false,
            released: released::Seen::default(),
        }
    }
}

/// Whether the logs that could explain a message were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Logs {
    #[default]
    Read,
    /// They are denied, or too large, and would be next time too.
    OutOfReach,
    /// They are still being read, or a call failed.
    NotYet,
}

/// What is known of one message before causes are made.
#[derive(Clone, Default)]
pub(crate) struct Case {
    pub diagnosis: Option<Arc<Diagnosis>>,
    pub logs: Logs,
    /// When it can have been with its consumer.
    pub window: Span,
}

#[derive(Clone, Copy)]
pub(crate) struct Finding {
    pub cause: u32,
    pub evidence: Evidence,
    pub bystander: bool,
}

/// A cause, or the messages of one shape that have none.
pub(crate) struct Group {
    pub id: CauseId,
    /// Every id that it goes by.
    pub ids: Vec<CauseId>,
    pub title: String,
    /// Holds nothing from a payload.
    pub error_type: String,
    pub logs_read: bool,
    /// For messages that have no cause.
    kind_of_payload: Option<String>,
}

impl Group {
    /// Errors that were logged meanwhile are evidence of a kind, though they explain no one message.
    pub fn title(&self, has_errors_meanwhile: bool) -> String {
        match &self.kind_of_payload {
            Some(kind) if has_errors_meanwhile && self.logs_read => format!("Unexplained: {kind}"),
            _ => self.title.clone(),
        }
    }
}

/// The errors of one consumer that were tied to no message.
pub(crate) struct Strays {
    pub consumer: String,
    pub titles: Vec<String>,
    /// Each one's time and position in `titles`, oldest first.
    pub times: Vec<(i64, u32)>,
}

#[derive(Default)]
pub(crate) struct Explanation {
    pub causes: Vec<Group>,
    /// One of each for each row.
    pub findings: Vec<Finding>,
    pub cases: Vec<Case>,
    pub attempts: HashMap<u32, Vec<Attempt>>,
    pub strays: Vec<Strays>,
    pub sources: Vec<Source>,
    pub gaps: Vec<Gap>,
    /// When the logs were joined in.
    pub made_at: Option<i64>,
    earlier_ids: OnceLock<Vec<Vec<CauseId>>>,
}

fn without_cause(row: &Row, logs: Logs) -> Group {
    let kind = row
        .task
        .as_deref()
        .map_or_else(|| row.shape.to_string(), |task| format!("task {task}"));
    let label = if logs == Logs::Read {
        "No evidence"
    } else {
        "Logs not read"
    };
    let id = match logs {
        Logs::Read => released::of_shape(&kind),
        _ => CauseId::of(&format!("{label}: {kind}")),
    };
    Group {
        id,
        ids: vec![id],
        title: format!("{label}: {kind}"),
        error_type: label.into(),
        logs_read: logs == Logs::Read,
        kind_of_payload: Some(kind),
    }
}

impl Explanation {
    /// `first_met` says when a cause with an id was first shown.
    pub fn new(
        rows: &[Row],
        cases: Vec<Case>,
        catalogue: &Catalogue,
        first_met: impl Fn(CauseId) -> Option<i64>,
    ) -> Self {
        let mut causes = Vec::new();
        let mut positions = HashMap::new();
        for cause in catalogue.causes(first_met) {
            positions.extend(cause.members.iter().map(|id| (*id, causes.len() as u32)));
            causes.push(Group {
                id: cause.id,
                ids: cause.members,
                title: cause.title,
                error_type: cause.error_type,
                logs_read: true,
                kind_of_payload: None,
            });
        }
        let mut shapes = HashMap::new();
        let mut finding = |(row, case): (&Row, &Case)| {
            if let Some(diagnosis) = &case.diagnosis {
                let cause = positions[&diagnosis.signature];
                return Finding {
                    cause,
                    evidence: diagnosis.evidence,
                    bystander: diagnosis.bystander,
                };
            }
            let kind = (
                row.task.clone().unwrap_or_else(|| row.shape.clone()),
                case.logs == Logs::Read,
            );
            let cause = *shapes.entry(kind).or_insert_with(|| {
                causes.push(without_cause(row, case.logs));
                causes.len() as u32 - 1
            });
            Finding {
                cause,
                evidence: Evidence::None,
                bystander: false,
            }
        };
        let findings = rows.iter().zip(&cases).map(&mut finding).collect();
        Self {
            causes,
            findings,
            cases,
            ..Self::default()
        }
    }

    pub fn without_logs(rows: &[Row], stated: &Catalogue) -> Self {
        let case = |row: &Row| Case {
            diagnosis: row.stated.clone(),
            logs: Logs::NotYet,
            window: Span::default(),
        };
        Self::new(rows, rows.iter().map(case).collect(), stated, |_| None)
    }

    pub fn cause_of(&self, at: usize) -> &Group {
        &self.causes[self.findings[at].cause as usize]
    }

    pub fn has_cause(&self, id: CauseId) -> bool {
        self.causes.iter().any(|cause| cause.ids.contains(&id))
    }

    /// For each row, the ids that its cause had in an earlier release and that no cause has now. That takes a while
    /// to work out, and is seldom needed.
    pub fn earlier_ids(&self, rows: &[Row], masks: &Masks) -> &[Vec<CauseId>] {
        self.earlier_ids.get_or_init(|| {
            let present: HashSet<CauseId> = self
                .causes
                .iter()
                .flat_map(|cause| &cause.ids)
                .copied()
                .collect();
            let mut known: HashMap<&released::Seen, Vec<CauseId>> = HashMap::new();
            let mut all = Vec::with_capacity(rows.len());
            for (row, case) in rows.iter().zip(&self.cases) {
                let mut ids = match &case.diagnosis {
                    Some(it) => known
                        .entry(&it.released)
                        .or_insert_with(|| it.released.ids(|text| masks.text(text).into()))
                        .clone(),
                    None => Vec::new(),
                };
                if ids.is_empty() && (case.diagnosis.is_some() || case.logs != Logs::NotYet) {
                    ids.push(released::of_shape(&row.outer_shape));
                }
                ids.retain(|id| !present.contains(id));
                all.push(ids);
            }
            all
        })
    }

    /// [`Self::earlier_ids`] of one row, if they have been worked out.
    pub fn earlier_ids_of(&self, at: usize) -> &[CauseId] {
        self.earlier_ids.get().map_or(&[], |all| &all[at])
    }

    /// The commonest errors that were logged while these messages were being tried, and tied to no message.
    pub fn meanwhile(&self, rows: &[usize], may_read: impl Fn(&str) -> bool) -> Vec<Meanwhile> {
        let windows = Span::merge(rows.iter().map(|at| self.cases[*at].window), 0);
        let mut counts: HashMap<&str, u64> = HashMap::new();
        for strays in self
            .strays
            .iter()
            .filter(|strays| may_read(&strays.consumer))
        {
            for window in &windows {
                let first = strays.times.partition_point(|(at, _)| *at < window.from);
                for (_, title) in strays.times[first..]
                    .iter()
                    .take_while(|(at, _)| *at < window.to)
                {
                    *counts.entry(&strays.titles[*title as usize]).or_default() += 1;
                }
            }
        }
        let commonest = counts
            .into_iter()
            .sorted_by_key(|(title, count)| (std::cmp::Reverse(*count), *title));
        commonest
            .take(MOST_MEANWHILE)
            .map(|(title, count)| Meanwhile {
                title: title.into(),
                count,
            })
            .collect()
    }

    /// Whether reading the logs again now may explain more.
    pub fn is_worth_repeating(&self, now: i64) -> bool {
        let wait = self.gaps.iter().filter_map(Gap::mends_after_ms).min();
        let is_billed = self
            .gaps
            .iter()
            .any(|gap| matches!(gap, Gap::Billed { .. }));
        !is_billed
            && self
                .made_at
                .zip(wait)
                .is_some_and(|(made_at, wait)| now - made_at > wait)
    }
}
