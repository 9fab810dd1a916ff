//! Searching a reading, and summing up what matches.

use std::{collections::HashMap, fmt::Write, sync::Arc, time::Duration};

use itertools::Itertools;
use model::{
    Actor, Address, Cause, ErrorKind, Evidence, Histogram, Line, ListQuery, Listing, Place, Result,
    Role, Selection, Share, words,
};

use super::{View, notes::Remembered};
use crate::{
    Engine, clock,
    payload::{json, summary},
    search::{Field, Query, Suspect, quoted},
};

const BUCKETS: usize = 40;
const TREND_BUCKETS: usize = 10;
const MOST_COLUMNS: usize = 8;
/// A wait for logs or checks that is as good as for ever.
pub const PATIENT: Duration = Duration::from_secs(3600);

impl View {
    /// Blocks. Positions of the matching messages, oldest first.
    pub fn search(&self, text: &str) -> Result<Vec<usize>> {
        let query = Query::parse(text, clock::now())?;
        let everything = (0..self.rows().len()).collect_vec();
        for (written, suspect) in query.suspects().filter(|_| !everything.is_empty()) {
            let exists = match suspect {
                Suspect::Fact(has) => everything.iter().any(|at| has(&self.facts(*at))),
                Suspect::Field(field) => {
                    let has = |rows: &[usize]| {
                        self.visit_content(rows, |_, content| content.values(field).pop().map(drop))
                            .map(|found| !found.is_empty())
                    };
                    has(&everything[..everything.len().min(100)])? || has(&everything)?
                }
            };
            if !exists {
                return Err(ErrorKind::Invalid.error(
                    format!("No message here has what “{written}” leaves out, so it would match them all."),
                    "Check its spelling, or drop it.",
                ));
            }
        }
        let known = self
            .reading
            .searches
            .lock()
            .iter()
            .find(|(searched, _)| searched == text)
            .map(|(_, hits)| hits.clone());
        let hits = match known {
            None if query.reads_content() => {
                let mut hits = vec![false; everything.len()];
                self.visit_content(&everything, |at, content| {
                    query
                        .accepts_content(&self.rows()[at].id, content)
                        .then_some(at)
                })?
                .into_iter()
                .for_each(|at| hits[at] = true);
                let (hits, mut searches) = (Arc::new(hits), self.reading.searches.lock());
                searches.truncate(15);
                searches.push_front((text.into(), hits.clone()));
                Some(hits)
            }
            known => known,
        };
        Ok(self
            .present()
            .filter(|at| {
                hits.as_ref().is_none_or(|hits| hits[*at])
                    && (query.is_empty() || query.accepts_facts(&self.facts(*at)))
            })
            .collect())
    }

    /// The chosen messages' positions, in the order in which to send them, and the ids asked for that are not here.
    pub async fn select(self, selection: &Selection) -> Result<(Self, Vec<usize>, Vec<String>)> {
        let view = match selection {
            Selection::Where(text) if Query::parse(text, clock::now())?.needs_causes() => {
                self.explained(PATIENT).await
            }
            _ => self,
        };
        let selection = selection.clone();
        crate::blocking(move || {
            let (mut chosen, missing) = match selection {
                Selection::All => (view.present().collect_vec(), Vec::new()),
                Selection::Where(text) => (view.search(&text)?, Vec::new()),
                Selection::Ids(ids) => {
                    let mut wanted: HashMap<String, usize> = ids
                        .iter()
                        .enumerate()
                        .map(|(at, id)| (id.to_lowercase(), at))
                        .collect();
                    let chosen = view
                        .present()
                        .filter(|at| wanted.remove(&view.rows()[*at].id.to_lowercase()).is_some())
                        .collect_vec();
                    (
                        chosen,
                        wanted
                            .into_values()
                            .sorted()
                            .map(|at| ids[at].clone())
                            .collect(),
                    )
                }
            };
            if view.cleared.queue.is_fifo() {
                chosen = view.in_group_order(chosen)?;
            }
            Ok((view, chosen, missing))
        })
        .await
    }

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

    /// Largest first.
    pub(super) fn causes(
        &self,
        matching: &[usize],
        remembered: &HashMap<String, Remembered>,
    ) -> Vec<Cause> {
        let (findings, mut members) = (
            &self.explanation.findings,
            vec![Vec::new(); self.explanation.causes.len()],
        );
        matching
            .iter()
            .for_each(|at| members[findings[*at].cause as usize].push(*at));
        let summarise = |(key, members): (&Arc<super::cause::CauseKey>, Vec<usize>)| {
            let example = *members
                .iter()
                .min_by_key(|at| (findings[**at].evidence, findings[**at].bystander))?;
            let mut by_evidence = [0; 4];
            members
                .iter()
                .for_each(|at| by_evidence[findings[*at].evidence as usize] += 1);
            let kinds = [
                Evidence::None,
                Evidence::Likely,
                Evidence::Logged,
                Evidence::Stated,
            ];
            let ((first, last), known) = (self.span(&members), remembered.get(&key.id));
            Some(Cause {
                id: key.id.clone(),
                title: key.title.clone(),
                error_type: key.error_type.clone(),
                count: members.len() as u64,
                evidence: kinds
                    .into_iter()
                    .max_by_key(|kind| by_evidence[*kind as usize])?,
                guessed: by_evidence[Evidence::Likely as usize],
                bystanders: members.iter().filter(|at| findings[**at].bystander).count() as u64,
                first_seen: model::time(first),
                last_seen: model::time(last),
                trend: self
                    .histogram(&members, TREND_BUCKETS, self.span(matching))
                    .counts,
                new: known.is_some_and(|known| known.new),
                example: self.rows()[example].id.to_string(),
                note: known.and_then(|known| known.note.clone()),
            })
        };
        self.explanation
            .causes
            .iter()
            .zip(members)
            .filter_map(summarise)
            .sorted_by_key(|cause| std::cmp::Reverse(cause.count))
            .collect()
    }

    /// Blocks. The commonest values of `by`.
    fn breakdown(&self, matching: &[usize], by: &str) -> Result<Vec<Share>> {
        let counts = match by {
            "source" | "group" | "shape" => {
                let value = |at: &usize| {
                    let facts = self.facts(*at);
                    if by == "shape" {
                        facts.shape
                    } else if by == "group" {
                        facts.group.unwrap_or_default()
                    } else {
                        model::short_name(facts.source.unwrap_or_default())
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
    fn list(&self, query: &ListQuery, remembered: &HashMap<String, Remembered>) -> Result<Listing> {
        let fields: Vec<Field> = query
            .columns
            .iter()
            .take(MOST_COLUMNS)
            .map(|column| Field::parse(column))
            .try_collect()?;
        let mut matching = self.search(&query.search)?;
        let causes = self.causes(&matching, remembered);
        if let Some(id) = &query.cause {
            let wanted = self
                .explanation
                .causes
                .iter()
                .position(|cause| cause.id == *id);
            matching.retain(|at| Some(self.explanation.findings[*at].cause as usize) == wanted);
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
        let line = |at: usize, content: &crate::search::Content| {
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
                error_type: (finding.evidence != Evidence::None).then(|| {
                    self.explanation.causes[finding.cause as usize]
                        .error_type
                        .clone()
                }),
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
            gaps: self.explanation.gaps.clone(),
            causes,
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
        crate::blocking(move || view.list(&query, &remembered).map(Some)).await
    }

    /// Markdown for the incident channel.
    pub fn incident_summary(queue: &str, listing: &Listing) -> String {
        let code = |text: &str| format!("`{}`", text.replace(['`', '\n', '\r'], " "));
        // The causes are those of the search, whichever of them is selected.
        let count: u64 = listing.causes.iter().map(|cause| cause.count).sum();
        let mut text = format!(
            "**{}**: {}",
            queue.replace('_', "\\_"),
            words::messages(count)
        );
        if count < listing.total {
            let _ = write!(
                text,
                " that match a search, of {}",
                words::count(listing.total)
            );
        }
        if let Some(coverage) = &listing.coverage {
            let _ = write!(
                text,
                " (read {coverage}, {})",
                coverage.read_at.format("%Y-%m-%d %H:%M UTC")
            );
        }
        for cause in listing.causes.iter().take(10) {
            let guessed = match cause.guessed > 0 && cause.guessed < cause.count {
                true => format!(", {} of them guessed", words::count(cause.guessed)),
                false => String::new(),
            };
            let since = cause.first_seen.format("%b %-d %H:%M UTC");
            let _ = write!(
                text,
                "\n- {} × {} (evidence: {}{guessed}, first sent {since})",
                words::count(cause.count),
                code(&cause.title),
                cause.evidence
            );
            if let Some(note) = &cause.note {
                let _ = write!(
                    text,
                    " — {}",
                    [&note.owner, &note.text]
                        .iter()
                        .filter(|part| !part.is_empty())
                        .join(": ")
                        .replace('\n', " ")
                );
            }
        }
        if listing.causes.len() > 10 {
            let _ = write!(
                text,
                "\n- and {} more",
                words::plural(listing.causes.len() - 10, "cause")
            );
        }
        text
    }
}
