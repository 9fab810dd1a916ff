//! Sums up the messages of a reading that match a search.

use std::{collections::HashMap, time::Duration};

use evidence::{
    payload::{json, summary},
    search::{self, Content, Field, quoted},
};
use itertools::Itertools;
use model::{
    Actor, Address, Cause, ErrorKind, Evidence, Histogram, Line, ListQuery, Listing, Place, Result,
    Role, Share, words,
};

use super::{View, explanation::Group, notes::Memories, select::Matching};
use crate::Engine;

const BUCKETS: usize = 40;
const TREND_BUCKETS: usize = 10;
const MOST_COLUMNS: usize = 8;
/// A wait for logs or checks that is as good as for ever.
pub const PATIENT: Duration = Duration::from_secs(3600);

impl View {
    fn histogram(
        &self,
        matching: &[usize],
        buckets: usize,
        (first, last): (i64, i64),
    ) -> Histogram {
        let (step_ms, mut counts) = ((last - first) / buckets as i64 + 1, vec![0; buckets]);
        matching
            .iter()
            .for_each(|at| counts[((self.rows()[*at].sent_at - first) / step_ms) as usize] += 1);
        Histogram {
            start: model::time(first),
            step_ms,
            counts,
        }
    }

    fn span(&self, oldest_first: &[usize]) -> (i64, i64) {
        let sent = |at: Option<&usize>| at.map_or(0, |at| self.rows()[*at].sent_at);
        (sent(oldest_first.first()), sent(oldest_first.last()))
    }

    /// An invocation's lines may hold other queues' payloads, so they show only to a reader of all of those.
    pub(super) fn may_read_logs(&self, actor: &Actor, consumer: &str) -> bool {
        self.engine
            .authorize_consumer(
                actor,
                Role::Reader,
                &self.cleared.account.snapshot(),
                consumer,
            )
            .is_ok()
    }

    /// Blocks. Largest first.
    fn causes(&self, actor: &Actor, matching: &[usize], remembered: &Memories) -> Vec<Cause> {
        let findings = &self.explanation.findings;
        let mut members = vec![Vec::new(); self.explanation.causes.len()];
        matching
            .iter()
            .for_each(|at| members[findings[*at].cause as usize].push(*at));
        let summarise = |(group, members): (&Group, Vec<usize>)| {
            let example = *members
                .iter()
                .min_by_key(|at| (findings[**at].evidence, findings[**at].bystander))?;
            let with = |evidence: Evidence| {
                members
                    .iter()
                    .filter(|at| findings[**at].evidence == evidence)
                    .count()
            };
            let kinds = [
                Evidence::None,
                Evidence::Likely,
                Evidence::Logged,
                Evidence::Stated,
            ];
            let evidence = kinds.into_iter().max_by_key(|kind| with(*kind))?;
            let unexplained = if evidence == Evidence::None {
                &members[..]
            } else {
                &[]
            };
            let meanwhile = self
                .explanation
                .meanwhile(unexplained, |consumer| self.may_read_logs(actor, consumer));
            let (first, last) = self.span(&members);
            Some(Cause {
                id: group.id.to_string(),
                title: group.title(!meanwhile.is_empty()),
                error_type: group.error_type.clone(),
                count: members.len() as u64,
                evidence,
                guessed: with(Evidence::Likely) as u64,
                bystanders: members.iter().filter(|at| findings[**at].bystander).count() as u64,
                first_seen: model::time(first),
                last_seen: model::time(last),
                trend: self
                    .histogram(&members, TREND_BUCKETS, self.span(matching))
                    .counts,
                new: evidence != Evidence::None
                    && remembered.get(&group.id).is_some_and(|known| known.new),
                example: self.rows()[example].id.to_string(),
                note: self.note(&members, remembered),
                logs_read: group.logs_read,
                meanwhile,
            })
        };
        let causes = self
            .explanation
            .causes
            .iter()
            .zip(members)
            .filter_map(summarise);
        causes
            .sorted_by_key(|cause| std::cmp::Reverse(cause.count))
            .collect()
    }

    /// Blocks. The commonest values of `by`.
    fn breakdown(&self, matching: &[usize], by: &str) -> Result<Vec<Share>> {
        let counts = match by {
            "source" | "group" | "shape" | "task" => {
                let value = |at: &usize| {
                    let facts = self.facts(*at);
                    match by {
                        "shape" => facts.shape,
                        "group" => facts.group.unwrap_or_default(),
                        "task" => facts.task.unwrap_or_default(),
                        _ => model::short_name(facts.source.unwrap_or_default()),
                    }
                };
                matching
                    .iter()
                    .map(value)
                    .counts()
                    .into_iter()
                    .map(|(value, count)| (Some(value.to_owned()), count))
                    .collect()
            }
            _ => {
                let (field, rising) = (
                    Field::parse(by)?,
                    matching.iter().copied().sorted().collect_vec(),
                );
                let values = self.visit_content(&rising, |_, content| {
                    Some(
                        content
                            .values(&field)
                            .into_iter()
                            .map(|value| words::clip(&value, 200))
                            .unique()
                            .collect_vec(),
                    )
                })?;
                values
                    .into_iter()
                    .flat_map(|values| {
                        if values.is_empty() {
                            vec![None]
                        } else {
                            values.into_iter().map(Some).collect()
                        }
                    })
                    .counts()
            }
        };
        let share = |(value, count): (Option<String>, usize)| Share {
            term: match &value {
                None => format!("-{by}"),
                Some(value) if by.contains(['.', '[']) => Engine::term(
                    by,
                    &if json::is_valid(value) && !value.starts_with('"') {
                        value.clone()
                    } else {
                        json::quote(value)
                    },
                ),
                Some(value) => format!("{by}:{}", quoted(value)),
            },
            label: value
                .filter(|value| !value.is_empty())
                .unwrap_or("(none)".into()),
            count: count as u64,
        };
        Ok(counts
            .into_iter()
            .k_smallest_by(12, |a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)))
            .map(share)
            .collect())
    }

    /// Blocks.
    fn list(&self, actor: &Actor, query: &ListQuery, remembered: &Memories) -> Result<Listing> {
        let fields: Vec<Field> = query
            .columns
            .iter()
            .take(MOST_COLUMNS)
            .map(|column| Field::parse(column))
            .try_collect()?;
        let Matching {
            rows: mut matching,
            doubts,
        } = self.search(&query.search)?;
        let causes = self.causes(actor, &matching, remembered);
        if let Some(id) = &query.cause {
            let narrowed = search::narrowed(&query.search, &Engine::cause_term(id));
            matching = self.search(&narrowed)?.rows;
        }
        let page: Vec<usize> = match query.newest_first {
            true => matching
                .iter()
                .rev()
                .skip(query.offset)
                .take(query.limit)
                .copied()
                .collect(),
            false => matching
                .iter()
                .skip(query.offset)
                .take(query.limit)
                .copied()
                .collect(),
        };
        let line = |at: usize, content: &Content| {
            let (facts, finding) = (self.facts(at), self.explanation.findings[at]);
            let line = Line {
                id: facts.id.into(),
                sent_at: model::time(facts.sent_at),
                group: facts.group.map(Into::into),
                summary: summary(content.payload()),
                columns: fields
                    .iter()
                    .map(|field| words::clip(&content.values(field).join(", "), 60))
                    .collect(),
                guessed: finding.evidence == Evidence::Likely,
                duplicate: facts.duplicate,
                bystander: facts.bystander,
                came_back: facts.came_back,
            };
            Some((at, line))
        };
        let mut lines: HashMap<usize, Line> = self
            .visit_content(&page.iter().copied().sorted().collect_vec(), line)?
            .into_iter()
            .collect();
        Ok(Listing {
            coverage: self.reading.coverage.clone(),
            total: self.standing.remaining,
            matching: matching.len() as u64,
            duplicates: matching
                .iter()
                .filter(|at| self.standing.duplicate[**at])
                .count() as u64,
            lines: page.iter().filter_map(|at| lines.remove(at)).collect(),
            breakdown: query
                .breakdown
                .as_ref()
                .map(|by| self.breakdown(&matching, by))
                .transpose()?
                .unwrap_or_default(),
            histogram: self.histogram(&matching, BUCKETS, self.span(&matching)),
            oldest: self
                .present()
                .next()
                .map(|at| model::time(self.rows()[at].sent_at)),
            explaining: self.explanation.made_at.is_none(),
            gaps: self
                .explanation
                .gaps
                .iter()
                .map(ToString::to_string)
                .collect(),
            unreadable: self.unreadable(&query.search),
            has_tasks: self.rows().iter().any(|row| row.task.is_some()),
            causes,
            doubts,
        })
    }
}

impl Engine {
    /// The search term that finds a JSON value at a path or attribute.
    pub fn term(field: &str, value: &str) -> String {
        let text = json::text(value);
        let bare = !value.starts_with(['"', '{', '['])
            || (quoted(&text) == text
                && !text.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        format!(
            "{field}={}",
            if bare {
                text.into_owned()
            } else {
                json::quote(&text)
            }
        )
    }

    pub fn cause_term(id: &str) -> String {
        format!("cause:{}", quoted(id))
    }

    pub(crate) async fn scanned_view(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
    ) -> Result<View> {
        let cleared = self.clear_at(actor, Role::Reader, queue, place).await?;
        self.view(&cleared, place)
            .await?
            .ok_or_else(|| Self::unscanned(&cleared.queue.name))
    }

    pub fn unscanned(queue: &str) -> model::Error {
        ErrorKind::Conflict.error(
            format!("{queue} has not been scanned in the last 24 hours."),
            "Scan it first.",
        )
    }

    /// None when the queue has not been scanned. Waits up to `patience` for the logs; messages need none.
    pub async fn listing(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
        query: ListQuery,
        patience: Duration,
    ) -> Result<Option<Listing>> {
        let cleared = self.clear_at(actor, Role::Reader, queue, place).await?;
        let Some(view) = self.view(&cleared, place).await? else {
            return Ok(None);
        };
        let (view, remembered) = (
            view.explained(patience).await,
            self.remembered(&cleared.key).await?,
        );
        let actor = actor.clone();
        crate::blocking(move || view.list(&actor, &query, &remembered).map(Some)).await
    }
}
