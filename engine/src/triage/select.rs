//! Finding the messages of a reading that match a query.

use std::{collections::HashMap, sync::Arc};

use evidence::search::{Query, Suspect};
use itertools::Itertools;
use model::{ErrorKind, Result, Selection, Unreadable};

use super::{PATIENT, View};
use crate::clock;

const MOST_SEARCHES: usize = 16;

/// Messages, in the order in which to send them.
pub(crate) struct Chosen {
    pub view: View,
    pub rows: Vec<usize>,
    /// The ids asked for that are not here.
    pub missing: Vec<String>,
    pub unreadable: Option<Unreadable>,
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
    ) -> Result<Arc<Vec<bool>>> {
        let searches = &self.reading.searches;
        if let Some((_, hits)) = searches
            .lock()
            .iter()
            .find(|(searched, _)| searched == text)
        {
            return Ok(hits.clone());
        }
        let mut hits = vec![false; everything.len()];
        for at in self.visit_content(everything, |at, content| {
            query
                .accepts_content(&self.facts(at), content)
                .then_some(at)
        })? {
            hits[at] = true;
        }
        let hits = Arc::new(hits);
        if query.content_alone_decides() {
            let mut searches = searches.lock();
            searches.truncate(MOST_SEARCHES - 1);
            searches.push_front((text.into(), hits.clone()));
        }
        Ok(hits)
    }

    /// Blocks. Positions of the matching messages, oldest first.
    pub fn search(&self, text: &str) -> Result<Vec<usize>> {
        let query = Query::parse(text, clock::now())?;
        if query.is_empty() {
            return Ok(self.present().collect());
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
        let matches = |at: &usize| {
            hits.as_ref().is_none_or(|hits| hits[*at]) && query.accepts_facts(&self.facts(*at))
        };
        Ok(self.present().filter(matches).collect())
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
            Selection::Where(text) if Query::parse(text, clock::now())?.needs_causes() => {
                self.explained(PATIENT).await
            }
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
                    (view.search(&text)?, Vec::new())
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
