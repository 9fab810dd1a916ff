//! A running job's durable record. Entries are committed in the order given, many to one transaction.

use std::sync::Arc;

use model::{Counts, ErrorKind, ItemState, JobId, Kind, Message, Place, Result};
use rusqlite::{Connection, params};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    clock,
    store::{Db, copies, json},
};

/// An item's place in its job, and its message's id. A drain has no row for it until its first entry.
pub(super) type Key = (i64, Arc<str>);

/// Updates the item that keeps the message of job ?1's item ?2 in custody or the archive. It runs for each message, so
/// it is put together at compile time.
macro_rules! update_origin {
    ($set:literal $(, $only_if:literal)?) => {
        concat!(
            "UPDATE items SET ", $set,
            " WHERE (job, seq) = (SELECT origin_job, origin_seq FROM items WHERE job = ?1 AND seq = ?2)"
            $(, " AND ", $only_if)?
        )
    };
}

pub(super) enum Entry {
    /// Before a send: the full copy, if the store does not have one yet, and where it is going.
    Sending {
        item: Key,
        copy: Option<Arc<Message>>,
        target: String,
        source: Option<String>,
        deduplication_id: Option<String>,
        unsure: bool,
    },
    /// Before a delete that no send precedes.
    Removing {
        item: Key,
        copy: Option<Arc<Message>>,
    },
    /// `new_id` is None after an invoke, which has also shown the message to be processed.
    Sent {
        seq: i64,
        new_id: Option<String>,
        unsure: bool,
    },
    /// Another job sent it, or holds it in custody. Only its delete is left.
    Inherited {
        item: Key,
        detail: String,
    },
    Done {
        job: JobId,
        seq: i64,
    },
    /// It was received again after its delete.
    Reappeared {
        seq: i64,
    },
    /// An earlier run's delete went unrecorded, and the sweep did not meet the message.
    PresumedDone {
        seq: i64,
    },
    /// With `unsure` the item keeps its state and its copy, since the step may have happened.
    Failed {
        item: Key,
        reason: String,
        unsure: bool,
    },
    NotFound {
        item: Key,
        reason: String,
    },
    /// Its original was sent from the queue, so the copy in custody belongs in the archive.
    Superseded {
        seq: i64,
    },
    CameBack {
        seq: i64,
    },
    Progress(Counts, Option<String>),
}

type Waiter = oneshot::Sender<Result<()>>;

#[derive(Clone)]
pub(super) struct Journal {
    entries: mpsc::UnboundedSender<(Vec<Entry>, Waiter)>,
    _writer: Arc<AbortOnDropHandle<()>>,
}

#[derive(Clone, Copy)]
struct Page {
    job: JobId,
    kind: Kind,
    sweeps: bool,
}

impl Page {
    fn write(self, db: &Connection, entry: Entry, now: i64) -> rusqlite::Result<()> {
        let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
            db.prepare_cached(sql)?.execute(values).map(drop)
        };
        let keep = |copy: Option<Arc<Message>>| {
            copy.map(|message| copies::insert(db, None, &message))
                .transpose()
        };
        let settle = |(seq, id): Key,
                      state: ItemState,
                      detail: Option<String>,
                      copy: Option<i64>,
                      place: Option<Place>| {
            let upsert = "INSERT INTO items (job, seq, message_id, state, detail, copy, place, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET state = excluded.state, detail = excluded.detail, copy = coalesce(copy, excluded.copy), place = excluded.place, at = excluded.at";
            run(
                upsert,
                params![
                    self.job.0,
                    seq,
                    &*id,
                    <&str>::from(state),
                    detail,
                    copy,
                    place.map(<&str>::from),
                    now
                ],
            )
        };
        // What comes out of custody or the archive leaves it in the same commit.
        let leave_origin = |seq: i64| match self.sweeps || self.kind == Kind::Copy {
            true => Ok(()),
            false => run(
                update_origin!("place = NULL, at = ?3"),
                params![self.job.0, seq, now],
            ),
        };
        match entry {
            Entry::Sending {
                item: (seq, id),
                copy,
                target,
                source,
                deduplication_id,
                unsure,
            } => {
                let upsert = "INSERT INTO items (job, seq, message_id, state, copy, target, source, deduplication_id, maybe_duplicated, at) VALUES (?, ?, ?, 'sending', ?, ?, ?, ?, ?, ?)
                    ON CONFLICT DO UPDATE SET state = 'sending', copy = coalesce(copy, excluded.copy), target = excluded.target, source = excluded.source,
                    deduplication_id = excluded.deduplication_id, maybe_duplicated = max(maybe_duplicated, excluded.maybe_duplicated), at = excluded.at";
                run(
                    upsert,
                    params![
                        self.job.0,
                        seq,
                        &*id,
                        keep(copy)?,
                        target,
                        source,
                        deduplication_id,
                        unsure,
                        now
                    ],
                )
            }
            Entry::Removing { item, copy } => {
                leave_origin(item.0)?;
                // Custody no longer keeps it, so a take that has yet to delete the original must copy it afresh.
                let undo = update_origin!(
                    "state = 'waiting', copy = NULL, detail = NULL",
                    "state = 'removing'"
                );
                if !self.sweeps && db.prepare_cached(undo)?.execute([self.job.0, item.0])? > 0 {
                    run(
                        "UPDATE items SET maybe_duplicated = 1 WHERE job = ? AND seq = ?",
                        params![self.job.0, item.0],
                    )?;
                    run(
                        "UPDATE jobs SET counts = NULL WHERE id = (SELECT origin_job FROM items WHERE job = ? AND seq = ?)",
                        params![self.job.0, item.0],
                    )?;
                }
                let (state, place) = (
                    if self.sweeps {
                        ItemState::Removing
                    } else {
                        ItemState::Done
                    },
                    if self.kind == Kind::Take {
                        Place::Custody
                    } else {
                        Place::Archive
                    },
                );
                settle(item, state, None, keep(copy)?, Some(place))
            }
            Entry::Sent {
                seq,
                new_id,
                unsure,
            } => {
                leave_origin(seq)?;
                let update = "UPDATE items SET state = ?, place = ?, new_id = ?, fate = ?, maybe_duplicated = max(maybe_duplicated, ?), at = ? WHERE job = ? AND seq = ?";
                let (state, place) = (
                    if self.sweeps { "sent" } else { "done" },
                    (self.kind == Kind::Redrive).then_some("archive"),
                );
                run(
                    update,
                    params![
                        state,
                        place,
                        new_id,
                        new_id.is_none().then_some("processed"),
                        unsure,
                        now,
                        self.job.0,
                        seq
                    ],
                )
            }
            Entry::Inherited { item, detail } => {
                settle(item, ItemState::Removing, Some(detail), None, None)
            }
            Entry::Done { job, seq } if job == self.job => {
                // Time in the archive counts from the delete. A send keeps its own time, for finding it in the logs.
                run(
                    "UPDATE items SET state = 'done', at = iif(state = 'removing', ?, at) WHERE job = ? AND seq = ?",
                    params![now, job.0, seq],
                )
            }
            Entry::Done { job, seq } => {
                run(
                    "UPDATE items SET state = 'done', detail = ? WHERE job = ? AND seq = ? AND state != 'done'",
                    params![format!("Job {} finished its delete.", self.job), job.0, seq],
                )?;
                run("UPDATE jobs SET counts = NULL WHERE id = ?", params![job.0])
            }
            Entry::Reappeared { seq } => run(
                "UPDATE items SET state = iif(target IS NULL, 'removing', 'sent') WHERE job = ? AND seq = ?",
                params![self.job.0, seq],
            ),
            // Another reader may have had it in hand, which counters that lag do not show.
            Entry::PresumedDone { seq } => {
                let detail = "Its delete went unrecorded, and it was not seen in the queue again.";
                self.write(db, Entry::Done { job: self.job, seq }, now)?;
                run(
                    "UPDATE items SET maybe_duplicated = 1, detail = ? WHERE job = ? AND seq = ?",
                    params![detail, self.job.0, seq],
                )
            }
            Entry::Failed {
                item,
                reason,
                unsure,
            } => {
                // What may have taken effect keeps its state, and with it the deduplication id for the next try.
                let explain =
                    "UPDATE items SET detail = ? WHERE job = ? AND seq = ? AND state != 'waiting'";
                if unsure
                    && db
                        .prepare_cached(explain)?
                        .execute(params![reason, self.job.0, item.0])?
                        > 0
                {
                    return Ok(());
                }
                settle(item, ItemState::Failed, Some(reason), None, None)
            }
            Entry::NotFound { item, reason } => {
                run(
                    "UPDATE items SET maybe_duplicated = 1 WHERE job = ? AND seq = ? AND state = 'sending'",
                    params![self.job.0, item.0],
                )?;
                settle(item, ItemState::NotFound, Some(reason), None, None)
            }
            Entry::Superseded { seq } => run(
                update_origin!("place = 'archive', at = ?3", "place = 'custody'"),
                params![self.job.0, seq, now],
            ),
            Entry::CameBack { seq } => run(
                "UPDATE items SET fate = 'came_back' WHERE job = ? AND seq = ?",
                params![self.job.0, seq],
            ),
            Entry::Progress(counts, status) => run(
                "UPDATE jobs SET counts = ?, status = ? WHERE id = ?",
                params![json(&counts), status, self.job.0],
            ),
        }
    }
}

impl Journal {
    pub fn open(db: Db, job: JobId, kind: Kind, sweeps: bool) -> Self {
        let (entries, mut queued) = mpsc::unbounded_channel::<(Vec<Entry>, Waiter)>();
        let writer = tokio::spawn(async move {
            let (page, mut batch, mut result) = (Page { job, kind, sweeps }, Vec::new(), Ok(()));
            while queued.recv_many(&mut batch, usize::MAX).await > 0 {
                let (entries, waiters): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                // Later entries build on earlier ones, so after one failure nothing more is written.
                if result.is_ok() && entries.iter().any(|entries| !entries.is_empty()) {
                    let now = clock::millis();
                    result = db
                        .write(move |db| {
                            entries
                                .into_iter()
                                .flatten()
                                .try_for_each(|entry| page.write(db, entry, now))?;
                            db.prepare_cached(
                                "UPDATE jobs SET revision = revision + 1 WHERE id = ?",
                            )?
                            .execute([job.0])
                            .map(drop)
                        })
                        .await;
                }
                waiters
                    .into_iter()
                    .for_each(|waiter| drop(waiter.send(result.clone())));
            }
        });
        Self {
            entries,
            _writer: Arc::new(AbortOnDropHandle::new(writer)),
        }
    }

    /// Queues the entries now. The future says when they are on disk.
    pub fn commit(&self, entries: Vec<Entry>) -> impl Future<Output = Result<()>> + use<> {
        let (waiter, written) = oneshot::channel();
        let _ = self.entries.send((entries, waiter));
        async {
            written.await.unwrap_or_else(|_| {
                Err(ErrorKind::Store.error("The job's journal closed.", "Resume the job."))
            })
        }
    }

    /// For an entry that no later step waits on. A failure shows at the next commit.
    pub fn note(&self, entry: Entry) {
        drop(self.commit(vec![entry]));
    }
}
