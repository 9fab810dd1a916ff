//! Joins invocations to the messages that their lines point at.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::{Attempt, Fault, Invocation, Level, Outcome, Result};

use super::{
    cause::{CauseKey, mask},
    clues::{Clues, Rank},
};
use crate::{
    Engine,
    account::Account,
    logs::{Source, Span, describe, logged_fault},
};

pub(crate) struct Try {
    pub rank: Rank,
    pub clue: u64,
    pub attempt: Attempt,
    pub cause: Option<Arc<CauseKey>>,
    /// The error names the message, or failed its whole invocation. Otherwise it only came next in the log.
    pub certain: bool,
}

pub(crate) struct Failure {
    pub attempt: Attempt,
    pub cause: Arc<CauseKey>,
    /// Its lines point at some message.
    pub claimed: bool,
}

#[derive(Default)]
pub(crate) struct Joined {
    pub tries: HashMap<u32, Vec<Try>>,
    /// In order of time.
    pub failures: Vec<Failure>,
    pub invocations: usize,
}

struct Joiner<'a> {
    engine: &'a Engine,
    clues: &'a Clues,
    consumer: Arc<str>,
    causes: HashMap<String, Arc<CauseKey>>,
    joined: Joined,
}

impl Joiner<'_> {
    fn intern(&mut self, cause: CauseKey) -> Arc<CauseKey> {
        self.causes
            .entry(cause.id.clone())
            .or_insert_with(|| Arc::new(cause))
            .clone()
    }

    fn error(&mut self, fault: &Fault) -> (Arc<str>, Arc<CauseKey>) {
        let text = describe(fault);
        let text = self.engine.masks.text(&text);
        (
            model::words::clip(&text, 1000).into(),
            self.intern(CauseKey::of_fault(fault.kind.as_deref(), &text)),
        )
    }

    fn invocation_error(&mut self, invocation: &Invocation) -> Option<(Arc<str>, Arc<CauseKey>)> {
        let fault = Fault {
            kind: invocation.error_type.clone(),
            message: invocation.error_message.clone(),
        };
        match invocation.outcome {
            Outcome::Ok => None,
            Outcome::Error | Outcome::InitError if fault != Fault::default() => {
                Some(self.error(&fault))
            }
            outcome => Some((
                outcome.label().into(),
                self.intern(CauseKey::named(outcome.label())),
            )),
        }
    }

    fn add(&mut self, mut invocation: Invocation) {
        self.joined.invocations += 1;
        let lines = std::mem::take(&mut invocation.lines);
        let mentions = lines
            .iter()
            .enumerate()
            .flat_map(|(at, line)| self.clues.in_line(&line.text).map(move |found| (at, found)))
            .collect_vec();
        let has_errors = lines.iter().any(|line| line.level == Level::Error);
        if mentions.is_empty() && invocation.outcome == Outcome::Ok && !has_errors {
            return;
        }
        let (whole, is_worker) = (
            self.invocation_error(&invocation),
            invocation.request_id.is_empty(),
        );
        let invocation = Arc::new(invocation);
        let named_on = |at: usize| {
            mentions
                .iter()
                .filter(move |(line, _)| *line == at)
                .map(|(_, (message, ..))| *message)
        };
        // A record's lines run until the handler logs a line of the same form for the next record.
        let form = |text: &str| {
            mask(&text[..text.floor_char_boundary(text.find('{').unwrap_or(120).min(120))])
                .chars()
                .take(18)
                .collect::<String>()
        };
        let forms = if has_errors || is_worker || whole.is_some() {
            lines.iter().map(|line| form(&line.text)).collect_vec()
        } else {
            Vec::new()
        };
        let fatal = lines.iter().rposition(|line| line.unhandled.is_some());
        // A worker takes the same message up again within one stretch of its log.
        let opens = |(at, (message, _, clue)): &&(usize, (u32, Rank, u64))| {
            (
                *message,
                *clue,
                if is_worker && lines[*at].level < Level::Warn {
                    *at
                } else {
                    0
                },
            )
        };
        let mut claimed = vec![false; lines.len()];
        for &(start, (message, rank, clue)) in mentions.iter().unique_by(opens) {
            let is_error = |at: &usize| lines[*at].level == Level::Error && Some(*at) != fatal;
            let end = (start + 1..forms.len())
                .find(|at| {
                    forms[*at] == forms[start] && named_on(*at).all(|other| other != message)
                })
                .unwrap_or(lines.len());
            let end = if is_worker {
                (start + 1..end)
                    .find(|at| {
                        forms[*at] == forms[start]
                            || (lines[*at].at - lines[start].at).num_seconds() > 900
                    })
                    .unwrap_or(end)
            } else {
                end
            };
            let naming = (start..if is_worker { end } else { lines.len() })
                .filter(is_error)
                .find(|at| named_on(*at).contains(&message));
            let following = (start..end)
                .filter(is_error)
                .filter(|at| named_on(*at).next().is_none())
                .collect_vec();
            let own = naming.or(following.first().copied());
            let culprit = match fatal.filter(|at| named_on(*at).next().is_some()) {
                Some(at) => named_on(at).contains(&message),
                None => fatal.map_or(end == lines.len(), |at| at < end),
            };
            let (error, bystander, certain) = match (own, &whole) {
                (Some(at), _) if whole.is_none() || naming.is_some() || !culprit => {
                    claimed[at] = true;
                    (
                        Some(self.error(&logged_fault(&lines[at].text))),
                        false,
                        naming.is_some(),
                    )
                }
                (_, whole) => (whole.clone(), whole.is_some() && !culprit, true),
            };
            // A worker has no request id to find its lines by again, so each try keeps its own.
            let invocation = match is_worker {
                true => {
                    let lines = lines[start..end.min(start + 30)].to_vec();
                    let outcome = if error.is_some() {
                        Outcome::Error
                    } else {
                        Outcome::Ok
                    };
                    Arc::new(Invocation {
                        started_at: lines[0].at,
                        ended_at: lines[lines.len() - 1].at,
                        outcome,
                        lines,
                        ..(*invocation).clone()
                    })
                }
                false => invocation.clone(),
            };
            let (error, cause) = error.unzip();
            let attempt = Attempt {
                consumer: self.consumer.clone(),
                invocation,
                error,
                bystander,
            };
            self.joined.tries.entry(message).or_default().push(Try {
                rank,
                clue,
                attempt,
                cause,
                certain,
            });
        }
        let mut failures =
            Vec::from_iter(whole.map(|error| (invocation.clone(), error, !mentions.is_empty())));
        if failures.is_empty() {
            for (_, line) in lines
                .iter()
                .enumerate()
                .filter(|(at, line)| line.level == Level::Error && !claimed[*at])
            {
                let alone = || {
                    Arc::new(Invocation {
                        started_at: line.at,
                        ended_at: line.at,
                        outcome: Outcome::Error,
                        lines: vec![line.clone()],
                        ..(*invocation).clone()
                    })
                };
                failures.push((
                    if is_worker {
                        alone()
                    } else {
                        invocation.clone()
                    },
                    self.error(&logged_fault(&line.text)),
                    false,
                ));
            }
        }
        self.joined.failures.extend(failures.into_iter().map(
            |(invocation, (error, cause), claimed)| Failure {
                attempt: Attempt {
                    consumer: self.consumer.clone(),
                    invocation,
                    error: Some(error),
                    bystander: false,
                },
                cause,
                claimed,
            },
        ));
    }
}

impl Engine {
    /// Blocks. One pass over the cached logs serves every message.
    pub(crate) fn join_logs(
        &self,
        account: &Account,
        source: &Source,
        spans: &[Span],
        clues: &Clues,
    ) -> Result<Joined> {
        let mut joiner = Joiner {
            engine: self,
            clues,
            consumer: source.name().into(),
            causes: HashMap::new(),
            joined: Joined::default(),
        };
        self.replay_logs(account, source, spans, None, |invocation| {
            joiner.add(invocation)
        })?;
        joiner
            .joined
            .failures
            .sort_by_key(|failure| failure.attempt.invocation.started_at);
        Ok(joiner.joined)
    }
}
