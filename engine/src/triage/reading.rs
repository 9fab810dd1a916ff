//! A light index over a scan, custody or the archive. Bodies stay on disk.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, atomic::AtomicBool},
};

use evidence::{
    causes::Catalogue,
    search::{Content, Facts, Truth},
};
use itertools::Itertools;
use model::{Coverage, Error, Evidence, Message, Place, Result};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    explanation::Explanation,
    index::{Indexer, Row},
};
use crate::{
    Engine,
    access::Cleared,
    store::{Db, copies},
};

/// Stands in for an id or a body in sets. At 128 bits, a collision is not a practical concern.
pub(crate) fn hash(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}

pub(crate) struct Reading {
    pub place: Place,
    pub db: Db,
    /// A scan's id, or the journal's revision.
    version: i64,
    pub started_at: i64,
    pub coverage: Option<Coverage>,
    /// In the order in which they were received, which within one sweep keeps each FIFO group's own.
    pub rows: Vec<Row>,
    /// Positions in `rows`, oldest first.
    pub by_age: Vec<u32>,
    /// The errors that its messages carry.
    pub stated: Catalogue,
    /// Why some payloads could not be fetched from S3.
    pub offloading_problem: Option<Error>,
    pub explanation: watch::Sender<Arc<Explanation>>,
    pub explaining: AtomicBool,
    standing: Mutex<Option<(i64, Arc<Standing>)>>,
    /// Recent searches' results, so that paging through one does not repeat it.
    pub searches: Mutex<VecDeque<(String, Arc<Vec<Truth>>)>>,
    pub used_at: Mutex<Instant>,
}

/// What jobs have done to a reading's messages since it was made.
#[derive(Default)]
pub(crate) struct Standing {
    pub gone: Vec<bool>,
    /// An older message that is still there has the same body.
    pub duplicate: Vec<bool>,
    /// Nixie redrove it before.
    pub came_back: Vec<bool>,
    pub remaining: u64,
    /// A job has put messages into the queue, which the scan does not have.
    pub refilled: bool,
}

#[derive(Clone)]
pub(crate) struct View {
    pub engine: Engine,
    pub cleared: Cleared,
    pub reading: Arc<Reading>,
    pub standing: Arc<Standing>,
    pub explanation: Arc<Explanation>,
}

struct Index {
    rows: Vec<Row>,
    stated: Catalogue,
    offloading_problem: Option<Error>,
}

impl Engine {
    /// None when the queue has not been scanned.
    pub(crate) async fn view(&self, cleared: &Cleared, place: Place) -> Result<Option<View>> {
        let slot = self
            .triage
            .readings
            .lock()
            .entry((cleared.key.clone(), place))
            .or_default()
            .clone();
        let mut slot = slot.lock().await;
        let (revision, busy) = self.revision(&cleared.key).await?;
        let scan = if place == Place::Queue {
            self.latest_scan(&cleared.key).await?
        } else {
            None
        };
        if place == Place::Queue && scan.is_none() {
            return Ok(slot.take().and(None));
        }
        let version = scan.as_ref().map_or(revision, |scan| scan.id);
        // While a job runs, the store changes many times a second. A page can trail that by a moment.
        let is_recent = |reading: &Reading| {
            busy && reading.used_at.lock().elapsed().as_millis() < reading.rows.len() as u128 / 20
        };
        let reading = match slot.clone().filter(|reading| {
            reading.version == version || (place != Place::Queue && is_recent(reading))
        }) {
            Some(reading) => reading,
            None => slot
                .insert(Arc::new(
                    self.make_reading(cleared, place, version, scan).await?,
                ))
                .clone(),
        };
        let known = reading.standing.lock().clone();
        let standing = match known {
            Some((at, standing)) if at == revision || is_recent(&reading) => {
                if at == revision {
                    *reading.used_at.lock() = Instant::now();
                }
                standing
            }
            _ => {
                let standing = Arc::new(self.make_standing(&cleared.key, reading.clone()).await?);
                (*reading.standing.lock(), *reading.used_at.lock()) =
                    (Some((revision, standing.clone())), Instant::now());
                standing
            }
        };
        let explanation = reading.explanation.borrow().clone();
        Ok(Some(View {
            engine: self.clone(),
            cleared: cleared.clone(),
            reading,
            standing,
            explanation,
        }))
    }

    /// The latest scan's index, only if it is in memory already.
    pub(crate) fn peek(&self, cleared: &Cleared) -> Option<View> {
        let reading = self
            .triage
            .readings
            .lock()
            .get(&(cleared.key.clone(), Place::Queue))?
            .try_lock()
            .ok()?
            .clone()?;
        let (standing, explanation) = (
            reading.standing.lock().clone()?.1,
            reading.explanation.borrow().clone(),
        );
        Some(View {
            engine: self.clone(),
            cleared: cleared.clone(),
            reading,
            standing,
            explanation,
        })
    }

    async fn index(
        &self,
        cleared: &Cleared,
        db: Db,
        copies: Vec<i64>,
        keepers: Vec<(i64, i64)>,
    ) -> Result<Index> {
        let stated = Arc::new(Mutex::new(Catalogue::default()));
        let (engine, reader, catalogue) = (self.clone(), db.clone(), stated.clone());
        let read_all = move || {
            let indexer = Indexer::new(&engine.masks, &catalogue);
            let row = |at: usize, stored: copies::Stored| {
                Ok(Some(indexer.row(
                    copies[at],
                    keepers.get(at).copied(),
                    stored.message()?,
                    None,
                )))
            };
            copies::visit(&reader, &copies, row)
        };
        let mut rows = crate::blocking(read_all).await?;
        let pointers = rows
            .iter()
            .filter_map(|row| row.pointer.as_deref().cloned())
            .collect_vec();
        let mut offloading_problem = None;
        if !pointers.is_empty() {
            offloading_problem = self.fetch_offloaded(&cleared.account, pointers).await;
            let (engine, account, catalogue) =
                (self.clone(), cleared.account.clone(), stated.clone());
            let read_again = move || {
                let indexer = Indexer::new(&engine.masks, &catalogue);
                for row in &mut rows {
                    if let Some(pointer) = &row.pointer {
                        let message = db.with(|db| copies::load(db, row.copy))?;
                        *row = indexer.row(
                            row.copy,
                            row.keeper,
                            message,
                            engine.offloaded(&account, pointer)?,
                        );
                    }
                }
                Result::<_>::Ok(rows)
            };
            rows = crate::blocking(read_again).await?;
        }
        let stated = std::mem::take(&mut *stated.lock());
        Ok(Index {
            rows,
            stated,
            offloading_problem,
        })
    }

    async fn make_reading(
        &self,
        cleared: &Cleared,
        place: Place,
        version: i64,
        scan: Option<super::scan::Scan>,
    ) -> Result<Reading> {
        let (db, copies, keepers) = match &scan {
            Some(scan) => {
                let (first, last) = (scan.id << 32, ((scan.id + 1) << 32) - 1);
                let end = self.store.cache.run(move |db| {
                    db.query_row(
                        "SELECT max(id) FROM copies WHERE id BETWEEN ? AND ?",
                        [first, last],
                        |row| row.get::<_, Option<i64>>(0),
                    )
                });
                (
                    self.store.cache.clone(),
                    (first..end.await?.map_or(first, |end| end + 1)).collect(),
                    Vec::new(),
                )
            }
            None => {
                let (copies, keepers): (Vec<i64>, _) =
                    self.kept(&cleared.key, place).await?.into_iter().unzip();
                (self.store.durable.clone(), copies, keepers)
            }
        };
        let Index {
            rows,
            stated,
            offloading_problem,
        } = self.index(cleared, db.clone(), copies, keepers).await?;
        crate::blocking(move || {
            let mut by_age: Vec<u32> = (0..rows.len() as u32).collect();
            by_age.sort_by_key(|at| rows[*at as usize].sent_at);
            Ok(Reading {
                explanation: watch::Sender::new(Arc::new(Explanation::without_logs(
                    &rows, &stated,
                ))),
                stated,
                offloading_problem,
                explaining: AtomicBool::new(false),
                started_at: scan.as_ref().map_or(0, |scan| scan.started_at),
                coverage: scan.map(|scan| scan.coverage),
                standing: Mutex::default(),
                searches: Mutex::default(),
                used_at: Mutex::new(Instant::now()),
                place,
                db,
                version,
                rows,
                by_age,
            })
        })
        .await
    }

    async fn make_standing(&self, key: &str, reading: Arc<Reading>) -> Result<Standing> {
        let removed = if reading.place == Place::Queue {
            self.removed_since(key, reading.started_at).await?
        } else {
            HashSet::new()
        };
        let redriven = self.redriven_ids(key).await?;
        let refilled = self.refilled_since(reading.started_at).await?;
        let refilled = refilled.iter().any(|refilled| refilled == key);
        let standing = crate::blocking(move || {
            let flags = |ids: &HashSet<u128>| {
                reading
                    .rows
                    .iter()
                    .map(|row| !ids.is_empty() && ids.contains(&hash(&row.id)))
                    .collect::<Vec<_>>()
            };
            let (gone, mut duplicate, mut bodies) = (
                flags(&removed),
                vec![false; reading.rows.len()],
                HashSet::with_capacity(reading.rows.len()),
            );
            for at in reading
                .by_age
                .iter()
                .map(|at| *at as usize)
                .filter(|at| !gone[*at])
            {
                duplicate[at] = !bodies.insert(&reading.rows[at].body_hash);
            }
            Standing {
                remaining: gone.iter().filter(|gone| !**gone).count() as u64,
                gone,
                duplicate,
                came_back: flags(&redriven),
                refilled,
            }
        });
        Ok(standing.await)
    }
}

impl View {
    pub fn rows(&self) -> &[Row] {
        &self.reading.rows
    }

    /// Positions of the messages that are still there, oldest first.
    pub fn present(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.reading
            .by_age
            .iter()
            .map(|at| *at as usize)
            .filter(|at| !self.standing.gone[*at])
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.present()
            .rev()
            .find(|at| self.rows()[*at].id.eq_ignore_ascii_case(id))
    }

    /// The title of its cause, unless there is no evidence for one.
    pub fn known_cause(&self, at: usize) -> Option<String> {
        let title = &self.explanation.cause_of(at).title;
        match self.explanation.findings[at].evidence {
            Evidence::None => None,
            Evidence::Likely => Some(format!("{title} (a guess)")),
            Evidence::Stated | Evidence::Logged => Some(title.clone()),
        }
    }

    pub fn facts(&self, at: usize) -> Facts<'_> {
        let row = &self.rows()[at];
        let finding = &self.explanation.findings[at];
        let cause = self.explanation.cause_of(at);
        let diagnosis = self.explanation.cases[at].diagnosis.as_ref();
        Facts {
            id: &row.id,
            sent_at: row.sent_at,
            receives: row.receives,
            group: row.group.as_deref(),
            source: row.source.as_deref(),
            shape: &row.shape,
            task: row.task.as_deref(),
            cause_ids: &cause.ids,
            earlier_cause_ids: self.explanation.earlier_ids_of(at),
            evidence: finding.evidence,
            logs_unread: !cause.logs_read,
            errors: diagnosis.map_or(["", ""], |diagnosis| [&cause.title, &diagnosis.text]),
            job: row.keeper.map(|(job, _)| job),
            duplicate: self.standing.duplicate[at],
            bystander: finding.bystander,
            came_back: self.standing.came_back[at],
        }
    }

    /// Blocks. The true payload that the message points to in S3, if that has been fetched.
    pub fn offloaded(&self, at: usize) -> Option<String> {
        self.engine
            .offloaded(&self.cleared.account, self.rows()[at].pointer.as_ref()?)
            .ok()?
    }

    /// Blocks. These positions, in an order that keeps each FIFO group's own.
    pub fn in_group_order(&self, mut positions: Vec<usize>) -> Result<Vec<usize>> {
        positions.sort_unstable();
        if self.reading.place == Place::Queue {
            return Ok(positions);
        }
        // One sweep meets a group in order, but several jobs may each have stored any part of it.
        let mut numbered = self.visit(&positions, |at, message| Some((message.sequence, at)))?;
        numbered.sort_unstable();
        Ok(numbered.into_iter().map(|(_, at)| at).collect())
    }

    /// Blocks. The true message, with nothing masked.
    pub fn load(&self, at: usize) -> Result<Message> {
        self.reading
            .db
            .with(|db| copies::load(db, self.rows()[at].copy))
    }

    /// Blocks. Visits the true messages at these rising positions, on every core.
    pub fn visit<T: Send>(
        &self,
        positions: &[usize],
        visit: impl Fn(usize, Message) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        copies::visit(&self.reading.db, &self.copies(positions), |at, stored| {
            Ok(visit(positions[at], stored.message()?))
        })
    }

    /// As [`Self::visit`], for searching: masked, and parsing no more of each than it must.
    pub fn visit_content<T: Send>(
        &self,
        positions: &[usize],
        visit: impl Fn(usize, &Content) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let masks = &self.engine.masks;
        copies::visit(&self.reading.db, &self.copies(positions), |at, stored| {
            let (at, row) = (positions[at], &self.rows()[positions[at]]);
            if masks.is_empty() && row.is_plain {
                return Ok(visit(at, &Content::of_plain_body(stored.body()?)));
            }
            let message = masks.message(stored.message()?);
            let offloaded = self.offloaded(at).map(|payload| masks.payload(payload));
            Ok(visit(at, &Content::of(&message, offloaded.as_deref())))
        })
    }

    fn copies(&self, positions: &[usize]) -> Vec<i64> {
        positions.iter().map(|at| self.rows()[*at].copy).collect()
    }
}
