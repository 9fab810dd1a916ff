//! Runs a job. To move a message: hold it, commit a full copy and the intent, send, commit the new id, delete,
//! commit. A crash between any two steps can duplicate it, and says so. It cannot lose it.

mod admit;
mod backlog;
mod brakes;
mod counters;
mod deliver;
mod journal;
mod lanes;
mod refill;
mod shelf;
mod steps;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use journal::{Entry, Journal, Key};
use lanes::{Lanes, Target};
use model::{
    Counts, ItemState, Job, JobState, Kind, Place, Rate, ReadLimit, Result, Selection, words,
};
use shelf::{Shelf, Shelved};
use tokio::{task::JoinSet, time::Instant};

use super::{control::Ending, history::Prior, records::count, route::Router};
use crate::{
    Engine,
    access::Cleared,
    aws::Aws,
    payload::Editor,
    search::Query,
    store::word,
    sweep::{Sweep, Swept},
    triage::hash,
};

/// How far reading runs ahead of sending. Reading ahead is also how messages that come back are noticed.
const MOST_AHEAD: usize = 6000;
const MOST_BYTES_AHEAD: usize = 48 << 20;

/// Where a swept message stands in this run.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// Chosen, and not yet received.
    Wanted,
    Busy,
    /// Sent or archived. It must be received again to be deleted.
    Undeleted,
    /// As `Undeleted`, but an earlier run may have deleted it without recording so.
    MaybeDeleted,
    Done,
    Failed,
}

impl Mark {
    fn is_awaited(self) -> bool {
        matches!(self, Self::Wanted | Self::Undeleted | Self::MaybeDeleted)
    }
}

enum Found {
    Swept(Swept),
    Shelved(Vec<Shelved>),
}

struct Runner<'a> {
    engine: &'a Engine,
    job: &'a Job,
    cleared: Cleared,
    aws: Arc<Aws>,
    journal: Journal,
    sweep: Option<Sweep>,
    /// The job's messages, or for a sweep, the sends that an earlier run left unanswered.
    shelf: Option<Shelf>,
    router: Router,
    editor: Editor,
    /// Set when the job chooses messages as it meets them.
    drain: Option<Query>,
    targets: HashMap<String, Result<Arc<Target>>>,
    priors: HashMap<u128, Prior>,
    marks: HashMap<u128, (i64, Mark)>,
    /// How many messages the sweep has yet to bring.
    awaited: usize,
    /// A message whose hold lapsed may stay out of sight until then.
    lapsed_until: Instant,
    /// Messages that a drain would take, had they come before its preview.
    latecomers: u64,
    /// Messages that a drain left because it could not read their payloads.
    unreadable: u64,
    next_seq: i64,
    is_resumed: bool,
    /// The `seq` of each message that this job sent, by its new id.
    new_ids: HashMap<u128, i64>,
    lanes: Lanes,
    /// Messages admitted and not yet sent, and their bytes.
    ahead: (usize, usize),
    to_delete: VecDeque<Key>,
    steps: JoinSet<steps::Step>,
    sending: usize,
    deleting: usize,
    rate: Rate,
    next_send: Instant,
    brakes: brakes::Brakes,
    backlog: backlog::Backlog,
    counters: counters::Counters,
    /// At most one read of the counters is under way.
    readings: JoinSet<counters::Reading>,
    counts: Counts,
    stop: Option<Ending>,
}

pub(super) async fn run(engine: &Engine, job: &Job, cleared: Cleared) -> Result<Ending> {
    let (request, id, db) = (&job.request, job.id, &engine.store.durable);
    let (_turn, sweep_lock) = if request.sweeps() {
        let Some([turn, sweep]) = engine.sole_use(id, &cleared).await? else {
            return Ok(engine.given_up());
        };
        (Some(turn), Some(sweep))
    } else if request.from != Place::Queue {
        let Some(turn) = engine.wait_for_turn(id, &cleared.jobs_lock()).await? else {
            return Ok(engine.given_up());
        };
        if matches!(job.kind, Kind::Restore | Kind::PutBack)
            && !engine.wait_out(id, &turn, "a purge to end").await?
        {
            return Ok(engine.given_up());
        }
        (Some(turn), None)
    } else {
        // It sends only copies of its own.
        (None, None)
    };
    let end = if request.try_first.is_some() {
        job.preview.sample as i64
    } else {
        i64::MAX
    };
    let drain = match &request.selection {
        _ if !job.preview.drains || request.try_first.is_some() => None,
        Some(Selection::Where(query)) => Some(Query::parse(query, job.created_at)?),
        _ => Some(Query::default()),
    };
    let mut runner = Runner {
        aws: cleared.account.aws().await?,
        journal: Journal::open(db.clone(), id, job.kind, request.sweeps()),
        sweep: None,
        shelf: Some(Shelf::new(db.clone(), id, request.sweeps(), end)),
        router: Router::new(engine, &cleared, request, &job.preview).await?,
        editor: Editor::new(&request.edits)?,
        targets: HashMap::new(),
        priors: engine.priors(job).await?,
        marks: HashMap::new(),
        awaited: 0,
        lapsed_until: Instant::now(),
        latecomers: 0,
        unreadable: 0,
        next_seq: 0,
        is_resumed: false,
        new_ids: HashMap::new(),
        lanes: Lanes::default(),
        ahead: (0, 0),
        to_delete: VecDeque::new(),
        steps: JoinSet::new(),
        sending: 0,
        deleting: 0,
        rate: job.rate,
        next_send: Instant::now(),
        brakes: brakes::Brakes::new(),
        backlog: backlog::Backlog::new(job.max_backlog),
        counters: counters::Counters::new(cleared.queue.depth),
        readings: JoinSet::new(),
        counts: db.run(move |db| count(db, id)).await?,
        stop: None,
        drain,
        engine,
        job,
        cleared,
    };
    if let Some(lock) = sweep_lock {
        runner.recall(end).await?;
        let mut sweep = Sweep::begin(&runner.cleared, lock).await?;
        sweep.takes_all = runner.drain.as_ref().is_some_and(Query::is_empty);
        runner.counters = counters::Counters::new(sweep.at_start);
        runner.sweep = Some(sweep);
    }
    runner.work().await;
    runner.conclude().await
}

impl Runner<'_> {
    /// Loads where this job's items stood when it last stopped.
    async fn recall(&mut self, end: i64) -> Result<()> {
        let id = self.job.id.0;
        let read = |row: &rusqlite::Row| {
            Ok((
                row.get(0)?,
                hash(row.get_ref(1)?.as_str()?),
                word(row, 2)?,
                row.get_ref(3)?.as_str_or_null()?.map(hash),
            ))
        };
        let select = "SELECT seq, message_id, state, new_id FROM items WHERE job = ? AND seq < ?";
        let items: Vec<(i64, u128, ItemState, Option<u128>)> = self
            .engine
            .store
            .durable
            .run(move |db| db.prepare(select)?.query_map([id, end], read)?.collect())
            .await?;
        for (seq, message, state, new_id) in items {
            let mark = match state {
                ItemState::Waiting => Mark::Wanted,
                ItemState::Sending => Mark::Busy,
                ItemState::Sent | ItemState::Removing => Mark::MaybeDeleted,
                ItemState::Done => Mark::Done,
                ItemState::Failed | ItemState::NotFound => Mark::Failed,
            };
            self.is_resumed |= mark != Mark::Wanted;
            self.set_mark(message, seq, mark);
            self.new_ids.extend(new_id.map(|new_id| (new_id, seq)));
            self.next_seq = self.next_seq.max(seq + 1);
        }
        self.brakes.sent_earlier = self
            .marks
            .values()
            .filter(|(_, mark)| *mark == Mark::Done)
            .map(|(seq, _)| *seq)
            .collect();
        Ok(())
    }

    /// Returns the mark that it had.
    fn set_mark(&mut self, message: u128, seq: i64, mark: Mark) -> Option<Mark> {
        let awaited = |mark: Option<Mark>| usize::from(mark.is_some_and(Mark::is_awaited));
        let old = self
            .job
            .request
            .sweeps()
            .then(|| self.marks.insert(message, (seq, mark)))?
            .map(|(_, old)| old);
        self.awaited = self.awaited + awaited(Some(mark)) - awaited(old);
        old
    }

    fn halt(&mut self, ending: impl Into<Ending>) {
        self.stop.get_or_insert_with(|| ending.into());
    }

    fn is_idle(&self) -> bool {
        self.steps.is_empty()
            && self.to_delete.is_empty()
            && (self.stop.is_some() || (self.ahead.0 == 0 && self.shelf.is_none()))
    }

    async fn work(&mut self) {
        let mut tick = tokio::time::interval(Duration::from_millis(250));
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            self.dispatch();
            let (idle, has_all) = (self.is_idle(), self.drain.is_none() && self.awaited == 0);
            match &mut self.sweep {
                _ if idle && self.stop.is_some() => return,
                None if idle => return,
                // Polls under way may yet bring a duplicate of something deleted, which needs deleting too.
                // A resumed job sweeps to the end, since a killed run's last deletes may have used stale handles.
                Some(sweep)
                    if has_all && idle && !self.is_resumed && !sweep.holds.is_worth_waiting() =>
                {
                    sweep.close()
                }
                Some(sweep) => sweep.set_watching(has_all),
                None => {}
            }
            let has_room = self.stop.is_none()
                && self.ahead.0 + self.to_delete.len() < MOST_AHEAD
                && self.ahead.1 < MOST_BYTES_AHEAD;
            let (shelf, sweep) = (&mut self.shelf, &mut self.sweep);
            let find = async {
                match (shelf, sweep) {
                    (Some(shelf), _) => shelf.next().await.map(Found::Shelved),
                    (None, Some(sweep)) => sweep.next().await.map(Found::Swept),
                    (None, None) => std::future::pending().await,
                }
            };
            let paced =
                self.stop.is_none() && self.next_send > Instant::now() && self.lanes.has_ready();
            tokio::select! {
                biased;
                () = self.engine.stopping.cancelled(), if self.stop.is_none() => self.halt(JobState::Interrupted),
                _ = tick.tick() => self.check_in().await,
                Some(step) = self.steps.join_next() => self.settle(crate::joined(step).await),
                Some(reading) = self.readings.join_next() => self.take_reading(crate::joined(reading).await),
                () = tokio::time::sleep_until(self.next_send), if paced => {}
                found = find, if has_room => match found {
                    Ok(Found::Swept(Swept::Quiet)) if idle && (self.awaited == 0 || Instant::now() > self.lapsed_until) => return,
                    Ok(Found::Swept(Swept::Quiet)) => {}
                    Ok(Found::Swept(Swept::Messages(messages))) => self.admit_swept(messages).await,
                    Ok(Found::Shelved(batch)) if batch.is_empty() => self.shelf = None,
                    Ok(Found::Shelved(batch)) => self.admit_shelved(batch).await.unwrap_or_else(|error| self.halt(error)),
                    Err(error) => self.halt(error),
                },
            }
        }
    }

    /// Accounts for the messages that the sweep never met.
    async fn settle_unseen(&mut self, ending: &mut Ending) -> Result<()> {
        let Some(sweep) = self
            .sweep
            .as_ref()
            .filter(|_| self.awaited > 0 || self.drain.is_some())
        else {
            return Ok(());
        };
        self.journal.commit(Vec::new()).await?;
        let coverage = sweep
            .coverage(
                self.engine
                    .just_removed(&self.cleared.key)
                    .await?
                    .saturating_sub(sweep.deleted()),
            )
            .await;
        if self.drain.is_some() {
            ending.complete = Some(coverage.complete && self.unreadable == 0);
            ending.status = match self.latecomers {
                _ if coverage.limit == Some(ReadLimit::DeepGroup) && !sweep.takes_all => {
                    Some(format!(
                        "The sweep saw {coverage}. More messages may match. Custody can reach them all."
                    ))
                }
                _ if !coverage.complete => Some(format!(
                    "The sweep saw {coverage}. Some messages may be left."
                )),
                _ if self.unreadable > 0 => Some(format!(
                    "It left {} that it could not read, and that may match.",
                    words::plural(self.unreadable, "payload")
                )),
                0 => None,
                late => Some(format!(
                    "It left about {} that came after its preview.",
                    words::messages(late)
                )),
            };
        }
        // A message that an earlier run was deleting is at the head of its group, if it is there at all.
        let would_have_seen = coverage.complete || coverage.limit == Some(ReadLimit::DeepGroup);
        let wanted = self.marks.iter().filter(|(_, (_, mark))| mark.is_awaited());
        let entry = |(&message, &(seq, mark)): (&u128, &(i64, Mark))| {
            let item = (seq, "".into());
            match (mark, self.priors.get(&message)) {
                (Mark::MaybeDeleted, _) if would_have_seen => Entry::PresumedDone { seq },
                (Mark::Undeleted | Mark::MaybeDeleted, _) => Entry::Failed {
                    item,
                    reason:
                        "It may still be in the queue too. Resume the job to finish its delete."
                            .into(),
                    unsure: true,
                },
                (_, Some(prior)) => Entry::NotFound {
                    item,
                    reason: format!("Job {} moved it first.", prior.job),
                },
                _ if coverage.complete => Entry::NotFound {
                    item,
                    reason: "It is not in the queue.".into(),
                },
                _ => Entry::NotFound {
                    item,
                    reason: format!("It was not seen. The sweep saw {coverage}."),
                },
            }
        };
        self.journal.commit(wanted.map(entry).collect()).await
    }

    async fn conclude(mut self) -> Result<Ending> {
        let ran_out = self.stop.is_none();
        let mut ending = self.stop.take().unwrap_or_else(|| {
            if self.job.request.try_first.is_some() {
                JobState::Trying
            } else {
                JobState::Finished
            }
            .into()
        });
        let settled = if ran_out {
            self.settle_unseen(&mut ending).await
        } else {
            Ok(())
        };
        let flushed = self.journal.commit(Vec::new()).await;
        let released = match self.sweep.take() {
            Some(sweep) => sweep.finish().await,
            None => Ok(false),
        };
        let caveat = match released {
            Ok(true) => Some(
                "AWS lost an answer, or an earlier read was cut short. A message may stay hidden for up to a minute, or outlive its delete.",
            ),
            Err(_) if ending.error.is_some() => Some(
                "What it held could not be released, and becomes visible by itself within a minute.",
            ),
            _ => None,
        };
        if let Some(caveat) = caveat {
            ending.status = Some(
                ending
                    .status
                    .map_or(caveat.into(), |status| format!("{status} {caveat}")),
            );
        }
        if ending.error.is_none() {
            settled.and(flushed)?;
            ending.error = released
                .err()
                .or_else(|| self.brakes.sole_cause(self.counts));
        }
        let queues = self
            .targets
            .values()
            .flatten()
            .filter_map(|target| target.queue.as_ref());
        let time_to_fail = |queue: &model::Queue| {
            queue.redrive_policy.as_ref().map_or(240, |policy| {
                (i64::from(policy.max_receives) + 1) * queue.visibility_timeout
            }) + queue.delay
                + 60
        };
        ending.follow_for = queues
            .map(time_to_fail)
            .max()
            .filter(|_| self.job.kind == Kind::Redrive && self.counts.done > 0)
            .map(|seconds| seconds.min(86_400));
        if ending.state == JobState::Trying
            && ending.follow_for.is_none()
            && self.job.follow_until.is_none()
        {
            // Nothing to wait for: invokes are judged at once, and so is a sample that could not be sent.
            ending.follow_for = Some(0);
        }
        Ok(ending)
    }
}
