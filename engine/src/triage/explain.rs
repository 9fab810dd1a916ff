//! Gives each message its strongest evidence, and so its cause.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use itertools::Itertools;
use model::{Attempt, ErrorKind, Evidence, Place, Queue, Result, short_name};

use super::{
    cause::CauseKey,
    clues::{Clues, Rank},
    join::{Failure, Joined, Try},
    reading::{Row, View, hash},
};
use crate::{
    aws::Metric,
    clock,
    logs::{Source, Span, merge},
    payload::Masks,
};

/// For each consumer: about 300 MB of events.
const MOST_CALLS: usize = 300;

#[derive(Clone, Copy)]
pub(crate) struct Finding {
    pub cause: u32,
    pub evidence: Evidence,
    pub bystander: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Explanation {
    pub causes: Vec<Arc<CauseKey>>,
    /// One for each row.
    pub findings: Vec<Finding>,
    pub attempts: HashMap<u32, Vec<Attempt>>,
    pub sources: Vec<Source>,
    /// Why evidence is missing or partial.
    pub gaps: Vec<String>,
    /// When the logs were joined in.
    pub made_at: Option<i64>,
    /// Some logs could not be read, so it is worth another try.
    failed: bool,
    positions: HashMap<String, u32>,
    /// By row: the logged error that its cause was made from.
    errors: HashMap<u32, Arc<str>>,
}

impl Explanation {
    pub fn without_logs(rows: &[Row]) -> Self {
        let (mut explanation, mut shapes) = (Self::default(), HashMap::new());
        for row in rows {
            let finding = match &row.stated {
                Some(cause) => explanation.finding(cause, Evidence::Stated),
                None => *shapes.entry(&row.shape).or_insert_with(|| {
                    explanation.finding(&Arc::new(CauseKey::of_shape(&row.shape)), Evidence::None)
                }),
            };
            explanation.findings.push(finding);
        }
        explanation
    }

    fn finding(&mut self, cause: &Arc<CauseKey>, evidence: Evidence) -> Finding {
        let cause = self.positions.get(&cause.id).copied().unwrap_or_else(|| {
            self.causes.push(cause.clone());
            *self
                .positions
                .entry(cause.id.clone())
                .or_insert(self.causes.len() as u32 - 1)
        });
        Finding {
            cause,
            evidence,
            bystander: false,
        }
    }

    fn offer(
        &mut self,
        at: usize,
        cause: &Arc<CauseKey>,
        evidence: Evidence,
        error: Option<&Arc<str>>,
        bystander: bool,
    ) {
        let held = self.findings[at];
        if (evidence, bystander) < (held.evidence, held.bystander) {
            self.findings[at] = Finding {
                bystander,
                ..self.finding(cause, evidence)
            };
            self.errors
                .extend(error.map(|error| (at as u32, error.clone())));
        }
    }
}

/// When a message can have been with the consumer of `queue`.
fn window(row: &Row, queue: &Queue, source: &Source, scanned_at: i64) -> Span {
    let receives = i64::from(
        queue
            .redrive_policy
            .as_ref()
            .map_or(row.receives, |policy| policy.max_receives)
            .min(100),
    );
    let per_try =
        queue.visibility_timeout + source.trigger.as_ref().map_or(0, |trigger| trigger.window);
    let length = (2 * receives * per_try
        + source
            .function
            .as_ref()
            .map_or(0, |function| function.timeout)
        + 60)
        * 1000;
    // A first receive as late as the scan is Nixie's own.
    let first = row
        .first_received_at
        .filter(|at| row.receives > 1 && (scanned_at == 0 || *at < scanned_at));
    // Dead-lettering resets a FIFO message's time sent, so its tries come before that.
    let (from, to) = match queue.is_fifo() && queue.redrive_policy.is_some() {
        true => (
            (row.sent_at - length).min(first.unwrap_or(i64::MAX)),
            row.sent_at + length,
        ),
        false => (
            row.sent_at.max(first.unwrap_or(0) - length),
            row.sent_at.max(first.unwrap_or(0)) + length,
        ),
    };
    (from - 5000, to)
}

/// The tries that one clue found, from the clue that is most surely this message's alone.
fn own_tries(tries: Vec<Try>, row: &Row, (from, to): Span) -> Vec<Try> {
    let in_time = |one: &Try| {
        one.rank == Rank::Id
            || (from..to).contains(&one.attempt.invocation.started_at.timestamp_millis())
    };
    let by_clue = tries
        .into_iter()
        .filter(in_time)
        .into_group_map_by(|one| one.clue)
        .into_values();
    // A value that was also processed cleanly, or more often than the message was received, is shared with another.
    let is_own = |tries: &Vec<Try>| {
        tries[0].rank == Rank::Id
            || (tries.len() <= row.receives.max(1) as usize
                && tries.iter().all(|one| one.cause.is_some()))
    };
    by_clue
        .filter(is_own)
        .min_by_key(|tries| (tries[0].rank, std::cmp::Reverse(tries.len()), tries[0].clue))
        .unwrap_or_default()
}

/// The commonest failure while the message was being tried, preferring the moment of its first receive.
fn likely<'a>(
    failures: &'a [Failure],
    row: &Row,
    (from, to): Span,
    alone_in_batch: bool,
) -> Option<&'a Failure> {
    let commonest = |from: i64, to: i64| {
        let time = |failure: &Failure| failure.attempt.invocation.started_at.timestamp_millis();
        let during = failures[failures.partition_point(|failure| time(failure) < from)..]
            .iter()
            .take_while(|failure| time(failure) <= to)
            .take(60);
        let by_cause = during
            .filter(|failure| !(alone_in_batch && failure.claimed))
            .into_group_map_by(|failure| &failure.cause.id);
        by_cause
            .into_iter()
            .max_by_key(|(id, failures)| (failures.len(), *id))
            .map(|(_, failures)| failures[0])
    };
    row.first_received_at
        .filter(|at| (from..to).contains(at))
        .and_then(|at| commonest(at - 200, at + 3000))
        .or_else(|| commonest(from, to))
}

fn apply(
    explanation: &mut Explanation,
    rows: &[Row],
    windows: &[(usize, Span)],
    source: &Source,
    mut joined: Joined,
) {
    let alone_in_batch = source
        .trigger
        .as_ref()
        .is_some_and(|trigger| trigger.batch_size == 1);
    for &(at, window) in windows {
        let mut tries = own_tries(
            joined.tries.remove(&(at as u32)).unwrap_or_default(),
            &rows[at],
            window,
        );
        tries.sort_by_key(|one| one.attempt.invocation.started_at);
        let failed = tries
            .iter()
            .filter_map(|one| Some((one, one.cause.as_ref()?)))
            .collect_vec();
        let agreeing = |cause: &Arc<CauseKey>| {
            failed
                .iter()
                .filter(|(_, other)| other.id == cause.id)
                .count()
        };
        if let Some((best, cause)) = failed
            .iter()
            .max_by_key(|(one, cause)| (!one.attempt.bystander, agreeing(cause)))
        {
            // Lines of concurrent records interleave, so an error that only follows a mention must do so consistently.
            let sure = best.certain
                || agreeing(cause) * 2
                    > tries.len().max(usize::from(source.function.is_none()) * 2);
            explanation.offer(
                at,
                cause,
                if sure {
                    Evidence::Logged
                } else {
                    Evidence::Likely
                },
                best.attempt.error.as_ref(),
                best.attempt.bystander,
            );
        } else if let Some(failure) =
            likely(&joined.failures, &rows[at], window, alone_in_batch).filter(|_| tries.is_empty())
        {
            explanation.offer(
                at,
                &failure.cause,
                Evidence::Likely,
                failure.attempt.error.as_ref(),
                false,
            );
            explanation
                .attempts
                .entry(at as u32)
                .or_insert_with(|| vec![failure.attempt.clone()]);
        }
        if !tries.is_empty() {
            explanation.attempts.insert(
                at as u32,
                tries.into_iter().map(|one| one.attempt).collect(),
            );
        }
    }
}

impl View {
    /// Joins the logs in, behind the caller, and waits up to `patience` for it.
    pub async fn explained(mut self, patience: Duration) -> Self {
        let again = self
            .explanation
            .made_at
            .is_some_and(|at| self.explanation.failed && clock::millis() - at > 15_000);
        if (self.explanation.made_at.is_none() || again)
            && !self.reading.explaining.swap(true, Ordering::Relaxed)
        {
            let view = self.clone();
            tokio::spawn(async move {
                let explanation = Arc::new(view.explain().await);
                if let Err(error) = view
                    .engine
                    .meet_causes(&View {
                        explanation: explanation.clone(),
                        ..view.clone()
                    })
                    .await
                {
                    tracing::warn!("{error}");
                }
                view.reading.explanation.send_replace(explanation);
                view.reading.explaining.store(false, Ordering::Relaxed);
            });
        }
        let mut latest = self.reading.explanation.subscribe();
        let _ = tokio::time::timeout(
            patience,
            latest.wait_for(|explanation| explanation.made_at.is_some()),
        )
        .await;
        self.explanation = latest.borrow().clone();
        self
    }

    async fn explain(&self) -> Explanation {
        let mut explanation = Explanation::without_logs(self.rows());
        let (account, name) = (&self.cleared.account, &self.cleared.queue.name);
        // No consumer has seen a restored message under its new id, so whatever failed around then is another's.
        let restored = match self.engine.origins(&self.cleared.key).await {
            Ok(restored) => restored,
            Err(error) => {
                let gaps = vec![format!("The logs were not searched. {error}")];
                return Explanation {
                    gaps,
                    failed: true,
                    made_at: Some(clock::millis()),
                    ..explanation
                };
            }
        };
        let (restored, unstated): (Vec<_>, Vec<_>) = (0..self.rows().len())
            .filter(|at| self.rows()[*at].stated.is_none())
            .partition(|at| {
                !restored.is_empty() && restored.contains_key(&hash(&self.rows()[*at].id))
            });
        if !restored.is_empty() {
            let count = model::words::messages(restored.len());
            explanation.gaps.push(format!(
                "Nixie put back {count} under new ids and times, which no log line names."
            ));
        }
        if self.reading.place == Place::Archive && !unstated.is_empty() {
            explanation
                .gaps
                .push("Logs are not searched for archived messages.".into());
        } else if !unstated.is_empty() {
            let stated_sources = self
                .rows()
                .iter()
                .filter_map(|row| row.source.as_deref())
                .unique()
                .map(|arn| short_name(arn).to_owned());
            let queues = stated_sources
                .chain(account.snapshot().links(name).sources.clone())
                .unique()
                .collect_vec();
            let queues = if queues.is_empty() {
                vec![name.clone()]
            } else {
                queues
            };
            account.read_consumers(&queues).await;
            let (snapshot, mut clues) = (account.snapshot(), None);
            for queue in queues.iter().filter_map(|name| snapshot.queues.get(name)) {
                let theirs = unstated
                    .iter()
                    .copied()
                    .filter(|at| {
                        self.rows()[*at]
                            .source
                            .as_ref()
                            .is_none_or(|arn| **arn == queue.arn)
                    })
                    .collect_vec();
                let sources = Source::of_queue(&snapshot, &queue.name);
                if sources.is_empty() && !theirs.is_empty() {
                    explanation.gaps.push(match snapshot.problems.get(&model::Panel::Triggers) {
                        Some(error) => format!("The consumer of {} is not known. {error}", queue.name),
                        None => format!("{} has no Lambda trigger. If a container reads it, name its log group in the queue's nixie:log-groups tag.", queue.name),
                    });
                }
                for source in sources.into_iter().filter(|_| !theirs.is_empty()) {
                    if let Err(error) = self
                        .explain_from(&mut explanation, &mut clues, queue, &source, &theirs)
                        .await
                    {
                        explanation.failed |=
                            !matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden);
                        explanation.gaps.push(format!(
                            "The logs of {} could not be read. {error}",
                            source.name()
                        ));
                    }
                    explanation.sources.push(source);
                }
            }
        }
        let view = self.clone();
        Explanation {
            made_at: Some(clock::millis()),
            ..crate::blocking(move || view.without_secrets(explanation)).await
        }
    }

    /// Blocks. An error may quote a masked value bare, and a title keeps scraps of it that cannot be recognised. So each
    /// is made again without its messages' masked values, for the rest of their batches too.
    fn without_secrets(&self, mut explanation: Explanation) -> Explanation {
        let (masks, errors) = (&self.engine.masks, std::mem::take(&mut explanation.errors));
        let quoted = |at: usize, message| {
            let error = &errors[&(at as u32)];
            let secrets = Masks::repeated(masks.with_remnants(&masks.secrets(&message)), error);
            (!secrets.is_empty()).then(|| (explanation.findings[at].cause, (error, secrets)))
        };
        let rows = errors
            .keys()
            .filter(|_| !masks.is_empty())
            .map(|at| *at as usize)
            .sorted()
            .collect_vec();
        let Ok(quoted) = self.visit(&rows, quoted) else {
            return Explanation::without_logs(self.rows());
        };
        let mut retitled = HashMap::new();
        for (cause, quoted) in quoted.into_iter().into_group_map() {
            let error = quoted[0].0;
            let secrets = quoted
                .into_iter()
                .flat_map(|(_, secrets)| secrets)
                .unique()
                .collect_vec();
            retitled.insert(
                cause,
                Arc::new(
                    explanation.causes[cause as usize].reworded(&Masks::without(&secrets, error)),
                ),
            );
        }
        for at in 0..explanation.findings.len() {
            if let Some(cause) = retitled.get(&explanation.findings[at].cause) {
                explanation.findings[at].cause = explanation.finding(cause, Evidence::None).cause;
            }
        }
        explanation
    }

    async fn explain_from(
        &self,
        explanation: &mut Explanation,
        clues: &mut Option<Arc<Clues>>,
        queue: &Queue,
        source: &Source,
        rows: &[usize],
    ) -> Result<()> {
        self.engine.authorize_consumer(
            &model::Actor::nixie(),
            model::Role::Reader,
            &self.cleared.account.snapshot(),
            source.name(),
        )?;
        let windows = rows
            .iter()
            .map(|at| {
                (
                    *at,
                    window(&self.rows()[*at], queue, source, self.reading.started_at),
                )
            })
            .collect_vec();
        let spans = merge(
            windows
                .iter()
                .map(|(_, (from, to))| (*from, (*to).min(clock::millis())))
                .collect(),
            30 * 60_000,
        );
        let (account, name) = (&self.cleared.account, source.name());
        if let Some(at) = self
            .engine
            .fetch_logs(account, &source.group, &spans, MOST_CALLS)
            .await?
        {
            let at = model::time(at).format("%Y-%m-%d %H:%M UTC");
            explanation.gaps.push(format!(
                "The logs of {name} are too large to read in full. Messages tried before {at} may lack evidence."
            ));
        }
        let (view, known, joining, joined_spans) =
            (self.clone(), clues.take(), source.clone(), spans.clone());
        let (mut working, own_windows) = (explanation.clone(), windows.clone());
        let work = crate::blocking(move || {
            let gather = || {
                view.visit(&(0..view.rows().len()).collect_vec(), |at, message| {
                    Some((at as u32, Clues::of(&message)))
                })
            };
            let clues = known.map_or_else(|| gather().map(|all| Arc::new(Clues::new(all))), Ok)?;
            let joined =
                view.engine
                    .join_logs(&view.cleared.account, &joining, &joined_spans, &clues)?;
            let found = (joined.invocations, joined.tries.len());
            apply(&mut working, view.rows(), &own_windows, &joining, joined);
            Result::<_>::Ok((working, clues, found))
        });
        let (worked, gathered, found) = work.await?;
        (*explanation, *clues) = (worked, Some(gathered));
        match found {
            (0, _) => explanation.gaps.push(format!(
                "{name} logged nothing while these messages were being tried. The logs may have expired."
            )),
            (_, 0) => explanation
                .gaps
                .push(format!("The logs of {name} never name these messages, so any causes here are guesses by time.")),
            _ => {}
        }
        // A throttled invocation uses up a receive and logs nothing.
        let unexplained = windows
            .into_iter()
            .filter(|(at, _)| explanation.findings[*at].evidence == Evidence::None)
            .collect_vec();
        if let (Some(first), Some(last), true) = (
            spans.first(),
            spans.last(),
            source.function.is_some() && !unexplained.is_empty(),
        ) {
            let throttles = account
                .aws()
                .await?
                .metrics(
                    &[Metric::of_function("Throttles", name)],
                    (first.0, last.1),
                    300,
                )
                .await
                .unwrap_or_default()
                .concat();
            let cause = Arc::new(CauseKey::named("Throttled"));
            for (at, (from, to)) in unexplained {
                if throttles
                    .iter()
                    .any(|(start, count)| *count > 0.0 && (from - 300_000..to).contains(start))
                {
                    explanation.offer(at, &cause, Evidence::Likely, None, false);
                }
            }
        }
        Ok(())
    }
}
