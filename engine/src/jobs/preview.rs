//! Turns a request into a job that waits for confirmation, with its messages frozen.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use model::{Actor, Job, JobId, Kind, Place, Request, Result, Selection, words};

use super::{Draft, NewItem, warnings};
use crate::{
    Engine, clock,
    search::Query,
    store::copies,
    triage::{Chosen, View, hash},
};

const SAMPLE: u32 = 5;

/// Moves `size` messages to the front: one from each cause in turn, or from the head of each FIFO group.
fn sample_first(view: &View, chosen: Vec<usize>, size: usize) -> Vec<usize> {
    let fifo = view.cleared.queue.is_fifo();
    let strands = chosen.iter().copied().into_group_map_by(|at| {
        if fifo {
            view.rows()[*at].lane
        } else {
            view.explanation.findings[*at].cause.into()
        }
    });
    let strands = strands
        .into_values()
        .sorted_by_key(|strand| (std::cmp::Reverse(strand.len()), strand[0]))
        .collect_vec();
    let sample = (0..size)
        .flat_map(|round| {
            strands
                .iter()
                .filter_map(move |strand| strand.get(round).copied())
        })
        .take(size)
        .collect_vec();
    let sampled: HashSet<usize> = sample.iter().copied().collect();
    sample
        .into_iter()
        .chain(chosen.into_iter().filter(|at| !sampled.contains(at)))
        .collect()
}

impl Engine {
    /// Whether a request needs a scan before it can be previewed.
    pub fn needs_scan(request: &Request) -> bool {
        let alone = match &request.selection {
            Some(Selection::Where(query)) => {
                Query::parse(query, clock::now()).map_or(true, |query| query.stands_alone())
            }
            _ => true,
        };
        request.kind.selects()
            && request.from == Place::Queue
            && !matches!(request.kind, Kind::Restore | Kind::PutBack | Kind::Erase)
            && !(request.one_pass && request.sweeps() && request.try_first.is_none() && alone)
    }

    /// Records what a request would do. Nothing changes until the job is confirmed.
    pub async fn preview(&self, actor: &Actor, request: Request) -> Result<Job> {
        let mut draft = self.draft(actor, request).await?;
        let id = match draft
            .request
            .selection
            .clone()
            .filter(|_| draft.request.kind.selects())
        {
            None => {
                self.preview_action(&mut draft).await?;
                self.store.durable.write(move |db| draft.insert(db)).await?
            }
            Some(selection)
                if draft.request.from == Place::Queue && !Self::needs_scan(&draft.request) =>
            {
                self.preview_unread(draft, selection).await?
            }
            Some(selection) => self.preview_read(actor, draft, selection).await?,
        };
        self.job_to_run(actor, id).await
    }

    async fn preview_unread(&self, mut draft: Draft, selection: Selection) -> Result<JobId> {
        let ids = if let Selection::Ids(ids) = &selection {
            ids.iter()
                .map(|id| id.trim().to_lowercase())
                .unique()
                .collect()
        } else {
            Vec::new()
        };
        draft.preview.drains = ids.is_empty();
        draft.preview.count = if ids.is_empty() {
            draft.cleared.queue.depth.total()
        } else {
            ids.len() as u64
        };
        if matches!(selection, Selection::Where(_)) {
            draft
                .preview
                .notes
                .push("That count is the whole queue's. Only the messages that match the query are touched.".into());
        }
        if draft.request.kind.sends() {
            draft.survey_unread(self).await?;
        }
        self.store
            .durable
            .write(move |db| {
                let job = draft.insert(db)?;
                ids.iter()
                    .enumerate()
                    .try_for_each(|(seq, id)| {
                        Draft::add_item(
                            db,
                            job,
                            seq,
                            NewItem {
                                id,
                                ..NewItem::default()
                            },
                        )
                    })
                    .map(|()| job)
            })
            .await
    }

    async fn preview_read(
        &self,
        actor: &Actor,
        mut draft: Draft,
        selection: Selection,
    ) -> Result<JobId> {
        let request = draft.request.clone();
        let mut view = self
            .scanned_view(actor, &request.address(), request.from)
            .await?;
        if request.try_first.is_some() {
            view = view.explained(crate::triage::PATIENT).await;
        }
        let Chosen {
            view,
            rows: mut chosen,
            missing,
            unreadable,
        } = view.select(&selection).await?;
        draft
            .preview
            .warnings
            .extend(unreadable.map(|unreadable| unreadable.to_string()));
        draft
            .preview
            .warnings
            .extend(warnings::about_evidence(&view, &chosen, &selection));
        // A delete that was cut short and done again archived a message twice. It goes once, in its first place, from
        // the copy whose delete was seen to work.
        let mut latest_copy = HashMap::new();
        if request.kind == Kind::Restore {
            let mut first_place = HashMap::new();
            chosen.retain(|at| {
                let first = *first_place.entry(&*view.rows()[*at].id).or_insert(*at);
                latest_copy.insert(first, *at).is_none()
            });
        }
        let (preview, coverage) = (&mut draft.preview, view.reading.coverage.as_ref());
        let incomplete = coverage
            .filter(|coverage| !coverage.complete && !matches!(selection, Selection::Ids(_)));
        preview.drains = incomplete.is_some() && selection == Selection::All && request.sweeps();
        preview.partial = incomplete.is_some() && !preview.drains;
        preview.count = if preview.drains {
            draft.cleared.queue.depth.total()
        } else {
            (chosen.len() + missing.len()) as u64
        };
        match incomplete {
            Some(coverage) if preview.drains => preview.notes.push(format!("The scan saw {coverage}. The job drains the whole queue, in order within each group, and skips messages sent after this preview.")),
            Some(coverage) => preview.warnings.push(format!("The scan saw {coverage}. More messages may match. Custody can reach them all.")),
            None => {
                let unseen = coverage.map_or(0, |_| draft.cleared.queue.depth.total().saturating_sub(view.standing.remaining));
                preview.notes.extend((unseen > 0 && !matches!(selection, Selection::Ids(_))).then(|| format!("The queue counts about {} more than the scan has. Those stay.", words::count(unseen))));
                let gone = view.standing.remaining.saturating_sub(draft.cleared.queue.depth.total());
                preview.warnings.extend(coverage.filter(|_| gone * 20 > view.standing.remaining).map(|coverage| {
                    let (gone, age) = (words::count(gone), words::span(clock::seconds_since(coverage.read_at)));
                    format!("The queue counts about {gone} fewer than the scan of {age} ago, so some of these may be gone.")
                }));
            }
        }
        preview.warnings.extend((!missing.is_empty()).then(|| {
            format!(
                "{} of the ids given are not among these messages.",
                words::count(missing.len())
            )
        }));
        if request.kind == Kind::Restore {
            let delivered = self.delivered(&draft.cleared.key).await?;
            let sent = chosen
                .iter()
                .filter(|at| delivered.contains(&hash(&view.rows()[**at].id)))
                .count();
            preview.warnings.extend((sent > 0).then(|| {
                format!(
                    "{} went out in a redrive. Another would deliver them twice.",
                    words::messages(sent)
                )
            }));
        }
        if request.kind.sends() {
            warnings::survey(preview, &view, &chosen, &request).await?;
        }
        let size = request.try_first.unwrap_or(SAMPLE) as usize;
        if request.kind == Kind::Redrive && (chosen.len() > size || request.try_first.is_some()) {
            preview.sample = size.min(chosen.len()) as u64;
            chosen = sample_first(&view, chosen, size);
        }
        if preview.drains {
            chosen.truncate(preview.sample as usize);
        }
        self.store
            .durable
            .write(move |db| {
                let job = draft.insert(db)?;
                for (seq, at) in chosen.iter().enumerate() {
                    let row = &view.rows()[*latest_copy.get(at).unwrap_or(at)];
                    let copy = match (row.keeper, request.kind) {
                        (Some(_), _) => Some(row.copy),
                        // The cache may be dropped at any time, so a job that sends from it takes its own copies.
                        (None, Kind::Copy) => Some(copies::insert(
                            db,
                            None,
                            &view.load(*at).map_err(|error| {
                                rusqlite::Error::ToSqlConversionFailure(error.into())
                            })?,
                        )?),
                        (None, _) => None,
                    };
                    let cause = view
                        .known_cause(*at)
                        .filter(|_| request.kind == Kind::Redrive);
                    Draft::add_item(
                        db,
                        job,
                        seq,
                        NewItem {
                            id: &row.id,
                            copy,
                            origin: row.keeper,
                            cause: cause.as_deref(),
                        },
                    )?;
                }
                missing
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, id)| {
                        Draft::add_item(
                            db,
                            job,
                            chosen.len() + at,
                            NewItem {
                                id,
                                ..NewItem::default()
                            },
                        )
                    })
                    .map(|()| job)
            })
            .await
    }
}
