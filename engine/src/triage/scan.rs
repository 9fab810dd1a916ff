//! A scan: a sweep that copies messages into the cache and releases them all.

use std::sync::Arc;

use model::{
    Actor, Address, Coverage, Error, ErrorKind, Message, Place, Result, Role, ScanProgress, words,
};
use rusqlite::{OptionalExtension, params};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};

use crate::{
    Engine,
    access::Cleared,
    clock,
    store::{copies, json, read_json},
    sweep::{Sweep, Swept},
};

/// Bytes received and not yet in the cache.
const MOST_UNWRITTEN: usize = 24 << 20;

#[derive(Clone, Copy, Default)]
pub struct ScanOptions {
    /// Confirms receiving from a queue that may have a consumer.
    pub live: bool,
    /// Stop after about this many.
    pub sample: Option<u64>,
}

/// When a command scans by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Only if the queue has never been scanned.
    AsScanned,
    /// Also if the scan is partial or over five minutes old, or the queue has changed since.
    Current,
}

pub(crate) struct Scan {
    pub id: i64,
    pub started_at: i64,
    pub coverage: Coverage,
}

impl Engine {
    /// A scan of more messages than this has a cost that is stated first.
    pub const LARGE_SCAN: u64 = 10_000;

    pub(crate) async fn latest_scan(&self, key: &str) -> Result<Option<Scan>> {
        let select = "SELECT id, started_at, coverage FROM scans WHERE queue_key = ? AND coverage IS NOT NULL AND started_at > ? ORDER BY id DESC LIMIT 1";
        let (key, oldest) = (key.to_owned(), clock::millis() - 86_400_000);
        let read = |row: &rusqlite::Row| {
            Ok(Scan {
                id: row.get(0)?,
                started_at: row.get(1)?,
                coverage: read_json(row, 2)?,
            })
        };
        self.store
            .cache
            .run(move |db| db.query_row(select, params![key, oldest], read).optional())
            .await
    }

    /// For when the queue has been emptied by something that gives no result per message.
    pub(crate) async fn discard_scans(&self, key: &str) -> Result<()> {
        let key = key.to_owned();
        self.store
            .cache
            .run(move |db| {
                db.execute("UPDATE scans SET started_at = 0 WHERE queue_key = ?", [key])
                    .map(drop)
            })
            .await
    }

    /// Starts a scan that outlives the caller, or joins the one under way.
    pub async fn scan(
        &self,
        actor: &Actor,
        queue: &Address,
        options: ScanOptions,
    ) -> Result<watch::Receiver<ScanProgress>> {
        let cleared = self.clear_fresh(actor, Role::Reader, queue).await?;
        cleared.learn_whether_dlq().await;
        self.allow_scan(actor, &cleared, options.live)?;
        Ok(self.begin_scan(&actor.name, cleared, options.sample, false))
    }

    /// Scans unless the latest scan will do, and returns the progress if it does scan.
    pub async fn scan_if_needed(
        &self,
        actor: &Actor,
        queue: &Address,
        freshness: Freshness,
        live: bool,
    ) -> Result<Option<watch::Receiver<ScanProgress>>> {
        let cleared = self.clear_fresh(actor, Role::Reader, queue).await?;
        cleared.learn_whether_dlq().await;
        let will_do = |view: super::View| {
            freshness == Freshness::AsScanned || view.doubt_about_scan().is_none()
        };
        if self
            .view(&cleared, Place::Queue)
            .await?
            .is_some_and(will_do)
        {
            return Ok(None);
        }
        self.allow_scan(actor, &cleared, live)?;
        Ok(Some(self.begin_scan(&actor.name, cleared, None, false)))
    }

    /// Waits for a scan to end.
    pub async fn scanned(mut progress: watch::Receiver<ScanProgress>) -> Result<Coverage> {
        let ended = progress
            .wait_for(|progress| progress.result.is_some())
            .await
            .ok()
            .and_then(|progress| progress.result.clone());
        ended.unwrap_or_else(|| {
            Err(ErrorKind::Conflict.error("The scan was stopped.", "Scan again."))
        })
    }

    pub(crate) fn scan_progress(&self, key: &str) -> Option<ScanProgress> {
        self.triage
            .scans
            .lock()
            .get(key)
            .map(|progress| progress.borrow().clone())
    }

    pub(crate) fn begin_scan(
        &self,
        who: &str,
        cleared: Cleared,
        sample: Option<u64>,
        in_background: bool,
    ) -> watch::Receiver<ScanProgress> {
        let mut scans = self.triage.scans.lock();
        if let Some(running) = scans
            .get(&cleared.key)
            .filter(|progress| progress.borrow().result.is_none() && progress.has_changed().is_ok())
        {
            return running.clone();
        }
        let (progress, receiver) = watch::channel(ScanProgress {
            expected: cleared.queue.depth.total(),
            in_background,
            ..ScanProgress::default()
        });
        scans.insert(cleared.key.clone(), receiver.clone());
        let (engine, who) = (self.clone(), who.to_owned());
        self.holders.spawn(async move {
            let audit = async |result: &str| {
                engine
                    .audit(
                        &who,
                        "scan",
                        (cleared.account.name(), &cleared.queue.name),
                        None,
                        result,
                    )
                    .await
            };
            // On record before the first receive, so that a scan that is killed is too.
            let result = async {
                audit("started").await?;
                engine.run_scan(&cleared, sample, &progress).await
            }
            .await;
            if result
                .as_ref()
                .is_err_and(|error| error.kind == ErrorKind::Conflict)
            {
                engine.watch.move_tasks.clear();
            }
            let outcome = result
                .as_ref()
                .map_or_else(|error| error.message.clone(), ToString::to_string);
            let audited = audit(&outcome).await;
            progress.send_modify(|progress| {
                progress.result = Some(result.and_then(|coverage| audited.map(|()| coverage)))
            });
        });
        receiver
    }

    async fn run_scan(
        &self,
        cleared: &Cleared,
        sample: Option<u64>,
        progress: &watch::Sender<ScanProgress>,
    ) -> Result<Coverage> {
        let stopped = || ErrorKind::Conflict.error("The scan was stopped.", "Scan again.");
        let (asked_at, key) = (clock::now(), &cleared.key);
        let waiting = async {
            progress.send_modify(|progress| {
                progress.waiting_for = Some("another scan or job on this queue")
            })
        };
        let lock = self
            .wait_for_lock(key, waiting, std::future::pending())
            .await?
            .ok_or_else(stopped)?;
        if progress.borrow().waiting_for.is_some()
            && let Some(scan) = self
                .latest_scan(key)
                .await?
                .filter(|scan| scan.coverage.read_at > asked_at && scan.coverage.complete)
        {
            return Ok(scan.coverage);
        }
        let turn = self.unless_stopped(self.triage.scan_turns.acquire()).await;
        let _turn = turn.ok_or_else(stopped)?;
        let mut sweep = Sweep::begin(cleared, lock).await?;
        let (batches, queued) = mpsc::channel(1024);
        let room = Arc::new(Semaphore::new(MOST_UNWRITTEN));
        let writer = tokio::spawn(self.clone().write_copies(key.clone(), queued));
        let mut pointers = Vec::new();
        let swept = async {
            let mut tick = tokio::time::interval(std::time::Duration::from_millis(500));
            while sample.is_none_or(|enough| sweep.seen() < enough) {
                let swept = tokio::select! {
                    biased;
                    () = self.stopping.cancelled() => return Err(stopped()),
                    _ = tick.tick() => None,
                    swept = sweep.next() => Some(swept?),
                };
                match swept {
                    // If the writer has failed, its error is the one to report.
                    Some(Swept::Messages(messages)) => {
                        pointers.extend(messages.iter().filter_map(super::offloaded::pointer_in));
                        let bytes = messages
                            .iter()
                            .map(Message::size)
                            .sum::<usize>()
                            .min(MOST_UNWRITTEN) as u32;
                        if batches
                            .send((messages, room.clone().acquire_many_owned(bytes).await.ok()))
                            .await
                            .is_err()
                        {
                            break;
                        }
                    }
                    Some(Swept::Quiet) => {
                        return Ok(sweep.coverage(self.just_removed(key).await?).await);
                    }
                    None => {
                        sweep.stop_waiting_if_all_held().await;
                        tick.reset();
                    }
                }
                progress.send_modify(|p| {
                    (p.seen, p.expected, p.waiting_for) =
                        (sweep.seen(), sweep.expected(), sweep.waiting_for())
                });
            }
            let reason = Some(format!(
                "a sample of {} was asked for",
                words::count(sample.unwrap_or(0))
            ));
            Ok(Coverage {
                seen: sweep.seen(),
                expected: sweep.expected().max(sweep.seen()),
                complete: false,
                reason,
                limit: None,
                read_at: clock::now(),
            })
        };
        let swept = swept.await;
        drop(batches);
        // The lock lasts until the scan is on record, so that a process waiting to join it finds it there.
        let (_lock, met) = (sweep.holds.clone(), std::mem::take(&mut sweep.met));
        let (released, written, reported) =
            tokio::join!(sweep.finish(), writer, self.report_survivors(key, met));
        let swept = swept.map_err(|error| match &released {
            Ok(_) => error,
            Err(stuck) => Error {
                remedy: format!(
                    "{} What it held could not be released: {stuck}",
                    error.remedy
                ),
                ..error
            },
        });
        let (coverage, scan) = (swept?, crate::joined(written).await?);
        if !pointers.is_empty() {
            progress.send_modify(|progress| progress.waiting_for = Some("payloads from S3"));
            // What cannot be fetched is tried again, and reported, by whoever reads the scan.
            self.unless_stopped(self.fetch_offloaded(&cleared.account, pointers))
                .await;
        }
        let record = json(&coverage);
        self.store
            .cache
            .run(move |db| {
                db.execute(
                    "UPDATE scans SET coverage = ? WHERE id = ?",
                    params![record, scan],
                )
            })
            .await?;
        released.and(reported).map(|()| coverage)
    }

    /// Returns the scan's id.
    async fn write_copies(
        self,
        key: String,
        mut queued: mpsc::Receiver<(Vec<Message>, Option<OwnedSemaphorePermit>)>,
    ) -> Result<i64> {
        let (cache, now) = (&self.store.cache, clock::millis());
        let scan = cache
            .run(move |db| {
                db.prepare("INSERT INTO scans (queue_key, started_at) VALUES (?, ?)")?
                    .insert(params![key, now])
            })
            .await?;
        let (mut next, mut batches) = (scan << 32, Vec::new());
        while queued.recv_many(&mut batches, 1024).await > 0 {
            let (messages, _room): (Vec<_>, Vec<_>) = batches.drain(..).unzip();
            let (first, messages): (i64, Vec<Message>) =
                (next, messages.into_iter().flatten().collect());
            next += messages.len() as i64;
            cache
                .write(move |db| {
                    (first..).zip(&messages).try_for_each(|(id, message)| {
                        copies::insert(db, Some(id), message).map(drop)
                    })
                })
                .await?;
        }
        Ok(scan)
    }
}
