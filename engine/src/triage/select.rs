//! Finding the messages of a reading that match a query.

use std::{collections::HashMap, sync::Arc, time::Duration};

use evidence::search::{Query, Suspect, Truth};
use itertools::Itertools;
use model::{Doubt, ErrorKind, Result, Selection, Unreadable};

use super::{PATIENT, View};
use crate::{Engine, clock};

const MOST_SEARCHES: usize = 16;

/// Messages, in the order in which to send them.
pub(crate) struct Chosen {
    pub view: View,
    pub rows: Vec<usize>,
    /// The ids asked for that are not here.
    pub missing: Vec<String>,
    pub unreadable: Option<Unreadable>,
}

/// The answer to a query in one place.
pub(super) struct Matching {
    /// Oldest first.
    pub rows: Vec<usize>,
    /// Why more may match.
    pub doubts: Vec<Doubt>,
}

impl Engine {
    /// Refuses a query that has a mistake, or that asks about what masks hide.
    pub fn query(&self, text: &str) -> Result<Query> {
        let query = Query::parse(text, clock::now())?;
        query.refuse_masked(&self.masks)?;
        Ok(query)
    }
}

impl View {
    /// Blocks.
    fn refuse_typos(&self, query: &Query, everything: &[usize]) -> Result<()> {
        for (written, suspect) in query.suspects() {
            let exists = match suspect {
                Suspect::Fact(has) => everything.iter().any(|at| has(&self.facts(*at))),
                Suspect::Field(field) => {
                    let any_has = |rows: &[usize]| {
                        let having = self.visit_content(rows, |_, content| {
                            content.values(field).pop().map(drop)
                        })?;
                        Result::<_>::Ok(!having.is_empty())
                    };
                    any_has(&everything[..everything.len().min(100)])? || any_has(everything)?
                }
            };
            if !exists && !everything.is_empty() {
                let message = format!(
                    "No message here has what “{written}” leaves out, so it would match them all."
                );
                return Err(ErrorKind::Invalid.error(message, "Check its spelling, or drop it."));
            }
        }
        Ok(())
    }

    /// Blocks. For each row, whether its content fits the query.
    fn content_hits(
        &self,
        text: &str,
        query: &Query,
        everything: &[usize],
    ) -> Result<Arc<Vec<Truth>>> {
        let searches = &self.reading.searches;
        if let Some((_, hits)) = searches
            .lock()
            .iter()
            .find(|(searched, _)| searched == text)
        {
            return Ok(hits.clone());
        }
        let mut hits = vec![Truth::No; everything.len()];
        for (at, truth) in self.visit_content(everything, |at, content| {
            let truth = query.on_content(&self.facts(at), content);
            (truth != Truth::No).then_some((at, truth))
        })? {
            hits[at] = truth;
        }
        let hits = Arc::new(hits);
        if query.content_alone_decides() {
            let mut searches = searches.lock();
            searches.truncate(MOST_SEARCHES - 1);
            searches.push_front((text.into(), hits.clone()));
        }
        Ok(hits)
    }

    /// Blocks.
    pub(super) fn search(&self, text: &str) -> Result<Matching> {
        let query = self.engine.query(text)?;
        let mut doubts = Vec::from_iter(self.doubt_about_scan());
        if query.is_empty() {
            let rows = self.present().collect();
            return Ok(Matching { rows, doubts });
        }
        if query.cause_ids().any(|id| !self.explanation.has_cause(id)) {
            self.explanation
                .earlier_ids(self.rows(), &self.engine.masks);
        }
        let everything = (0..self.rows().len()).collect_vec();
        self.refuse_typos(&query, &everything)?;
        let hits = query
            .reads_content()
            .then(|| self.content_hits(text, &query, &everything))
            .transpose()?;
        let mut rows = Vec::new();
        let mut logs_unread = 0;
        let mut masked = 0;
        let needs_causes = query.needs_causes();
        for at in self.present() {
            let truth = match hits.as_ref().map_or(Truth::Yes, |hits| hits[at]) {
                Truth::No => continue,
                on_content => on_content.min(query.on_facts(&self.facts(at))),
            };
            match truth {
                Truth::Yes => rows.push(at),
                Truth::No => {}
                Truth::Unknown if hits.is_some() && self.rows()[at].is_unreadable => {}
                Truth::Unknown if needs_causes && self.facts(at).logs_unread => logs_unread += 1,
                Truth::Unknown => masked += 1,
            }
        }
        if masked > 0 {
            query.refuse_exclusions()?;
        }
        if needs_causes && self.explanation.made_at.is_none() {
            doubts.push(Doubt::ReadingLogs);
        } else if logs_unread > 0 {
            doubts.push(Doubt::LogsUnread(logs_unread));
        }
        doubts.extend(self.unreadable(text).map(Doubt::Unreadable));
        // Text that shows somewhere is most likely not what a mask is for.
        if masked > 0 && rows.is_empty() {
            doubts.push(Doubt::Masked(masked));
        }
        Ok(Matching { rows, doubts })
    }

    /// With the logs joined in, if this query asks about causes.
    pub(super) async fn ready_for(self, text: &str, patience: Duration) -> Result<Self> {
        if self.engine.query(text)?.needs_causes() {
            return Ok(self.explained(patience).await);
        }
        Ok(self)
    }

    /// The payloads that a search for `text` could not look into.
    pub fn unreadable(&self, text: &str) -> Option<Unreadable> {
        if !Query::parse(text, clock::now()).is_ok_and(|query| query.reads_content()) {
            return None;
        }
        let count = self
            .present()
            .filter(|at| self.rows()[*at].is_unreadable)
            .count() as u64;
        let from_s3 = self.reading.offloading_problem.clone();
        (count > 0).then_some(Unreadable { count, from_s3 })
    }

    fn with_ids(&self, ids: &[String]) -> (Vec<usize>, Vec<String>) {
        let mut wanted: HashMap<String, usize> = ids
            .iter()
            .enumerate()
            .map(|(at, id)| (id.to_lowercase(), at))
            .collect();
        let rows = self
            .present()
            .filter(|at| wanted.remove(&self.rows()[*at].id.to_lowercase()).is_some())
            .collect();
        (
            rows,
            wanted
                .into_values()
                .sorted()
                .map(|at| ids[at].clone())
                .collect(),
        )
    }

    pub async fn select(self, selection: &Selection) -> Result<Chosen> {
        let view = match selection {
            Selection::Where(text) => self.ready_for(text, PATIENT).await?,
            _ => self,
        };
        let selection = selection.clone();
        crate::blocking(move || {
            let mut unreadable = None;
            let (mut rows, missing) = match selection {
                Selection::All => (view.present().collect(), Vec::new()),
                Selection::Ids(ids) => view.with_ids(&ids),
                Selection::Where(text) => {
                    unreadable = view.unreadable(&text);
                    (view.search(&text)?.rows, Vec::new())
                }
            };
            if view.cleared.queue.is_fifo() {
                rows = view.in_group_order(rows)?;
            }
            Ok(Chosen {
                view,
                rows,
                missing,
                unreadable,
            })
        })
        .await
    }
}
