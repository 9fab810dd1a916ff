//! Reads the consumers' logs for a reading's messages, and gives each its strongest evidence.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use evidence::{
    Span,
    errors::Thrown,
    tries::{Consumer, Stories, Story, Stray},
};
use itertools::Itertools;
use model::{
    Actor, Attempt, Error, ErrorKind, Evidence, Panel, Queue, Result, Role, Snapshot, short_name,
};

use super::{
    View,
    diagnose::Found,
    explanation::{Explanation, Logs},
    gap::Gap,
    kept::Past,
    subjects::Subjects,
};
use crate::{
    aws::Metric,
    clock,
    logs::{Reread, SETTLING_MS, Sought, Source, Wanted},
};

/// For each consumer: about 300 MB of events.
const MOST_CALLS: usize = 300;
/// Windows this close are read as one.
const SLACK_MS: i64 = 30 * 60_000;

/// What the logs have said so far.
#[derive(Default)]
pub(super) struct Inquiry {
    /// One of each for each row.
    pub found: Vec<Option<Found>>,
    pub logs: Vec<Logs>,
    pub windows: Vec<Span>,
    pub attempts: HashMap<u32, Vec<Attempt>>,
    /// By consumer.
    pub strays: Vec<(String, Vec<Stray>)>,
    pub sources: Vec<Source>,
    pub gaps: Vec<Gap>,
}

fn state_after(error: &Error) -> Logs {
    match error.kind {
        ErrorKind::NotFound => Logs::Read,
        ErrorKind::Denied | ErrorKind::Forbidden | ErrorKind::Refused => Logs::OutOfReach,
        _ => Logs::NotYet,
    }
}

impl Inquiry {
    fn offer(&mut self, at: usize, found: Found) {
        let strength = |found: &Found| (found.evidence, found.bystander);
        if self.found[at]
            .as_ref()
            .is_none_or(|held| strength(&found) < strength(held))
        {
            self.found[at] = Some(found);
        }
    }

    fn mark(&mut self, rows: impl IntoIterator<Item = usize>, state: Logs) {
        rows.into_iter()
            .for_each(|at| self.logs[at] = self.logs[at].max(state));
    }

    fn add_story(&mut self, at: usize, story: &Story, consumer: &Arc<str>) {
        if let Some(finding) = &story.finding {
            let evidence = if finding.is_guess {
                Evidence::Likely
            } else {
                Evidence::Logged
            };
            self.offer(
                at,
                Found::logged(finding.error.clone(), evidence, finding.bystander),
            );
        }
        let attempts = story.tries.iter().map(|one| Attempt {
            consumer: consumer.clone(),
            invocation: one.invocation.clone(),
            error: one
                .error
                .as_ref()
                .map(|error| model::words::clip(&error.fault().to_string(), 1000).into()),
            bystander: one.bystander,
            is_suspect: one.is_suspect,
        });
        if !story.tries.is_empty() {
            self.attempts.entry(at as u32).or_default().extend(attempts);
        }
    }
}

impl View {
    /// Joins the logs in, behind the caller, and waits up to `patience` for it.
    pub async fn explained(mut self, patience: Duration) -> Self {
        let made_at = self.explanation.made_at;
        let is_due = made_at.is_none() || self.explanation.is_worth_repeating(clock::millis());
        let mut latest = self.reading.explanation.subscribe();
        if is_due && !self.reading.explaining.swap(true, Ordering::Relaxed) {
            tokio::spawn(self.clone().publish_explanation());
        }
        let is_fresh = |explanation: &Arc<Explanation>| !is_due || explanation.made_at > made_at;
        let _ = tokio::time::timeout(patience, latest.wait_for(is_fresh)).await;
        self.explanation = latest.borrow().clone();
        self
    }

    async fn publish_explanation(self) {
        // In a task of its own, so that those who wait hear even of a panic.
        let view = self.clone();
        let failed =
            || ErrorKind::Store.error("Nixie failed while reading them.", "Please report this.");
        let explained = tokio::spawn(async move { view.explain().await })
            .await
            .unwrap_or_else(|_| Err(failed()));
        let mut explanation = explained.unwrap_or_else(|error| {
            let mut bare = Explanation::without_logs(self.rows(), &self.reading.stated);
            bare.gaps.push(Gap::Store(error));
            bare
        });
        explanation.made_at = Some(clock::millis());
        let view = View {
            explanation: Arc::new(explanation),
            ..self
        };
        let remembered = tokio::try_join!(
            view.engine.meet_causes(&view),
            view.engine.save_findings(&view)
        );
        if let Err(error) = remembered {
            tracing::warn!("{error}");
        }
        view.reading.explaining.store(false, Ordering::Relaxed);
        view.reading
            .explanation
            .send_replace(view.explanation.clone());
    }

    async fn explain(&self) -> Result<Explanation> {
        let count = self.rows().len();
        let mut inquiry = Inquiry {
            found: vec![None; count],
            logs: vec![Logs::Read; count],
            windows: vec![Span::default(); count],
            ..Inquiry::default()
        };
        if self.rows().iter().any(|row| row.stated.is_none()) {
            let past = Arc::new(self.engine.past(&self.cleared.key).await?);
            self.ask_consumers(&mut inquiry, &past).await?;
            for (at, row) in self
                .rows()
                .iter()
                .enumerate()
                .filter(|(_, row)| row.stated.is_none())
            {
                if let Some(kept) = past.evidence(&row.id) {
                    inquiry.offer(at, Found::new(kept.root(), kept.evidence(), kept.bystander));
                }
            }
        }
        let remembered = self.engine.remembered(&self.cleared.key).await?;
        let view = self.clone();
        crate::blocking(move || view.diagnose(inquiry, &remembered)).await
    }

    /// The queues whose consumers may have seen these messages.
    fn source_queues(&self, subjects: &Subjects) -> Vec<String> {
        let name = &self.cleared.queue.name;
        let stated = subjects.sources().map(|arn| short_name(arn).to_owned());
        let queues = stated
            .chain(self.cleared.account.snapshot().links(name).sources.clone())
            .unique()
            .collect_vec();
        if queues.is_empty() {
            vec![name.clone()]
        } else {
            queues
        }
    }

    async fn ask_consumers(&self, inquiry: &mut Inquiry, past: &Arc<Past>) -> Result<()> {
        let mut subjects = Subjects::new(self, past.clone());
        let queues = self.source_queues(&subjects);
        self.cleared.account.read_consumers(&queues).await;
        let snapshot = self.cleared.account.snapshot();
        for queue in queues.iter().filter_map(|name| snapshot.queues.get(name)) {
            let rows = subjects.rows_from(queue);
            if rows.is_empty() {
                continue;
            }
            let sources = Source::of_queue(&snapshot, &queue.name);
            match snapshot.problems.get(&Panel::Triggers) {
                _ if !sources.is_empty() => {}
                Some(error) => {
                    inquiry.mark(rows.iter().copied(), state_after(error));
                    inquiry.gaps.push(Gap::ConsumerUnknown {
                        queue: queue.name.clone(),
                        error: error.clone(),
                    });
                }
                None => inquiry.gaps.push(Gap::NoConsumer {
                    queue: queue.name.clone(),
                }),
            }
            for source in sources {
                self.learn_who_shares(&source).await?;
                let snapshot = self.cleared.account.snapshot();
                self.ask_consumer(inquiry, &mut subjects, &snapshot, queue, &source)
                    .await?;
                inquiry.sources.push(source);
            }
        }
        let is_recent = |at: usize| inquiry.windows[at].to > clock::millis() - SETTLING_MS;
        let may_be_late = |at: usize| {
            inquiry.found[at].is_none() && inquiry.logs[at] == Logs::Read && is_recent(at)
        };
        if (0..self.rows().len()).any(may_be_late) {
            inquiry.gaps.push(Gap::MayBeLate);
        }
        Ok(())
    }

    /// What is in the cache is used even if the rest cannot be fetched. Says whether all of it could.
    async fn fetch(
        &self,
        inquiry: &mut Inquiry,
        source: &Source,
        windows: &[(usize, Span)],
        spans: &[Span],
    ) -> bool {
        let consumer = source.name().to_owned();
        let wanted = Wanted {
            group: &source.group,
            spans,
            most_calls: MOST_CALLS,
            reread: Reread::Unsettled,
        };
        let fetched = match self.engine.fetch_logs(&self.cleared.account, wanted).await {
            Ok(fetched) => fetched,
            Err(error) => {
                inquiry.mark(windows.iter().map(|(at, _)| *at), state_after(&error));
                inquiry.gaps.push(Gap::Unread { consumer, error });
                return false;
            }
        };
        inquiry
            .gaps
            .extend(fetched.insights_bytes.map(|bytes| Gap::Billed {
                consumer: consumer.clone(),
                bytes,
            }));
        if let Some(before) = fetched.unread_before {
            let cut_off = windows.iter().filter(|(_, window)| window.from < before);
            inquiry.mark(cut_off.map(|(at, _)| *at), Logs::OutOfReach);
            inquiry.gaps.push(Gap::CutShort { consumer, before });
        }
        fetched.unread_before.is_none()
    }

    async fn ask_consumer(
        &self,
        inquiry: &mut Inquiry,
        subjects: &mut Subjects,
        snapshot: &Snapshot,
        queue: &Queue,
        source: &Source,
    ) -> Result<()> {
        let name = source.name();
        if let Err(error) =
            self.engine
                .authorize_consumer(&Actor::nixie(), Role::Reader, snapshot, name)
        {
            inquiry.mark(subjects.rows_from(queue), state_after(&error));
            inquiry.gaps.push(Gap::Unread {
                consumer: name.into(),
                error,
            });
            return Ok(());
        }
        let timings = subjects.timings(queue, source);
        let windows = subjects
            .rows()
            .zip(&timings)
            .filter_map(|(at, timing)| Some((at, (*timing)?.window)))
            .collect_vec();
        let spans = Span::merge(windows.iter().map(|(_, window)| *window), SLACK_MS);
        let is_whole = self.fetch(inquiry, source, &windows, &spans).await;

        let consumer = Consumer {
            visibility_ms: queue.visibility_timeout.max(1) * 1000,
            batch_size: source
                .trigger
                .as_ref()
                .map_or(1, |trigger| trigger.batch_size.unsigned_abs()),
            fails_whole_batches: source
                .trigger
                .as_ref()
                .is_some_and(|trigger| !trigger.partial_responses),
            batch_window_ms: source
                .trigger
                .as_ref()
                .map_or(0, |trigger| trigger.window * 1000),
            reads_other_queues: Source::queues_of(snapshot, name).len() > 1,
        };
        let clues = subjects.clues().await?;
        let (view, joining, joined_spans) = (self.clone(), source.clone(), spans.clone());
        let join = move || {
            let sought = Sought {
                clues: &clues,
                subjects: &timings,
                consumer,
            };
            view.engine
                .stories(&view.cleared.account, &joining, &joined_spans, sought)
        };
        let stories: Stories = crate::blocking(join).await?;

        let is_ever_named = stories
            .of_subjects
            .iter()
            .flat_map(|story| &story.tries)
            .any(|one| one.named_by.is_some());
        if is_whole && stories.stretches == 0 {
            inquiry.gaps.push(Gap::NothingLogged {
                consumer: name.into(),
            });
        } else if is_whole && !is_ever_named {
            inquiry.gaps.push(Gap::NeverNamed {
                consumer: name.into(),
            });
        }
        let consumer_name = Arc::from(name);
        let needs_naming = self.logs_what_some_may_not_see(source);
        for (at, mut story) in subjects
            .rows()
            .zip(subjects.own_stories(&stories.of_subjects))
        {
            if needs_naming && story.finding.as_ref().is_some_and(|it| !it.is_named) {
                story.to_mut().finding = None;
            }
            inquiry.add_story(at, &story, &consumer_name);
        }
        for (at, window) in &windows {
            inquiry.windows[*at] = *window;
        }
        if is_whole && source.function.is_some() {
            self.blame_throttling(inquiry, name, &windows, &stories.strays)
                .await;
        }
        inquiry.strays.push((name.into(), stories.strays));
        Ok(())
    }

    /// A throttled invocation uses up a receive and logs nothing.
    async fn blame_throttling(
        &self,
        inquiry: &mut Inquiry,
        function: &str,
        windows: &[(usize, Span)],
        strays: &[Stray],
    ) {
        let is_silent = |(at, window): &&(usize, Span)| {
            let next_stray = strays.get(strays.partition_point(|stray| stray.at < window.from));
            let was_never_seen =
                inquiry.found[*at].is_none() && !inquiry.attempts.contains_key(&(*at as u32));
            was_never_seen && next_stray.is_none_or(|stray| stray.at >= window.to)
        };
        let silent = windows.iter().filter(is_silent).copied().collect_vec();
        let from = silent.iter().map(|(_, window)| window.from).min();
        let to = silent
            .iter()
            .map(|(_, window)| window.to.min(clock::millis()))
            .max();
        let (Some(span), Ok(aws)) = (from.zip(to), self.cleared.account.aws().await) else {
            return;
        };
        let throttles = aws
            .metrics(&[Metric::of_function("Throttles", function)], span, 300)
            .await
            .unwrap_or_default()
            .concat();
        let throttled = Found::new(Thrown::named("Throttled"), Evidence::Likely, false);
        for (at, window) in silent {
            if throttles.iter().any(|(start, count)| {
                *count > 0.0 && (window.from - 300_000..window.to).contains(start)
            }) {
                inquiry.offer(at, throttled.clone());
            }
        }
    }
}
