//! The sweep. SQS has no peek and no lookup by id, so scans and jobs alike receive everything, hold it, act on
//! what they want and release the rest.

mod holds;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(crate) use holds::{COUNTERS_SETTLE, Deletion, Holds, LEASE, retry_pauses};
use model::{Coverage, Depth, Error, ErrorKind, Message, Queue, ReadLimit, Result, words};
use tokio::{task::JoinSet, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Engine,
    access::Cleared,
    aws::{Aws, Pace},
    clock,
    store::Lock,
};

/// Concurrent polls: to begin with, before the messages' size is known; at the least; at the most.
const FIRST_POLLS: usize = 8;
const FEWEST_POLLS: usize = 3;
const MOST_POLLS: usize = 160;
/// What all polls under way may bring back between them.
const POLL_BYTES: usize = 24 << 20;
/// Just under SQS's limit on messages in flight.
pub(crate) const MOST_HELD: usize = 118_000;
/// Once the counters are met, a trickle of new arrivals does not keep a sweep going for longer than this.
const TRICKLE: Duration = Duration::from_secs(5);

pub(crate) enum Swept {
    Messages(Vec<Message>),
    /// Nothing more is to be had for now. Asking again polls again.
    Quiet,
}

/// The ids that a sweep has met.
#[derive(Default)]
pub(crate) struct Seen(HashSet<u64>);

impl Seen {
    fn is_new(&mut self, id: &str) -> bool {
        self.0.insert(xxh3_64(id.as_bytes()))
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains(&xxh3_64(id.as_bytes()))
    }
}

struct Poll {
    fresh: Vec<Message>,
    received: usize,
}

pub(crate) struct Sweep {
    pub holds: Arc<Holds>,
    polls: JoinSet<Result<Poll>>,
    pace: Arc<Pace>,
    renewer: AbortOnDropHandle<()>,
    stop_renewing: CancellationToken,
    width: usize,
    widest: usize,
    /// A caller that deletes every message reaches all of a FIFO group without help.
    pub takes_all: bool,
    message_bytes: usize,
    /// A poll came back empty, and nothing has come since.
    draining: bool,
    empty_rounds: u32,
    only_trickling: bool,
    news_at: Instant,
    failing_since: Option<Instant>,
    closed: bool,
    holds_all: bool,
    pub at_start: Depth,
    pub met: Seen,
    group_sizes: HashMap<u64, u32>,
    deleted: u64,
}

impl Engine {
    /// Waits for the lock of this name. `on_wait` is called once, if there is a wait, and `give_up` ends it.
    pub(crate) async fn wait_for_lock(
        &self,
        name: &str,
        on_wait: impl Future<Output = ()>,
        give_up: impl Future<Output = ()>,
    ) -> Result<Option<Lock>> {
        if let Some(lock) = self.store.try_lock(name)? {
            return Ok(Some(lock));
        }
        on_wait.await;
        let acquire = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                if let Some(lock) = self.store.try_lock(name).transpose() {
                    return lock.map(Some);
                }
            }
        };
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => Ok(None),
            () = give_up => Ok(None),
            lock = acquire => lock,
        }
    }
}

async fn poll(holds: Arc<Holds>, pace: Arc<Pace>, takes_all: bool) -> Result<Poll> {
    pace.turn().await;
    let asked_at = Instant::now();
    let mut received = match holds
        .aws
        .receive(&holds.queue, LEASE.as_secs() as i32)
        .await
    {
        Ok(received) => received,
        Err(error) => {
            match error.kind {
                ErrorKind::Throttled => pace.throttled(),
                ErrorKind::Unanswered => holds.become_unsure(),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(if error.kind.passes() {
                250
            } else {
                0
            }))
            .await;
            return Err(error);
        }
    };
    let count = received.len();
    // A full FIFO answer may end part-way through a group, and holding that part would hide the rest. Released,
    // the group comes back at the head of an answer. A queue with a redrive policy cannot afford the extra receive.
    if count == 10 && !takes_all && holds.queue.is_fifo() && holds.queue.redrive_policy.is_none() {
        let last = received[9].0.group.clone();
        let start = received
            .iter()
            .position(|(message, _)| message.group == last)
            .unwrap_or(0);
        if start > 0
            && received[start..]
                .iter()
                .all(|(message, _)| message.group == last)
        {
            let cut = received
                .split_off(start)
                .into_iter()
                .map(|(_, handle)| vec![handle.into()])
                .collect();
            let fresh = holds.take(received, asked_at);
            if holds.release(cut).await != Ok(0) {
                holds.become_unsure();
            }
            return Ok(Poll {
                fresh,
                received: count,
            });
        }
    }
    Ok(Poll {
        fresh: holds.take(received, asked_at),
        received: count,
    })
}

/// A move task skips what is hidden, and may end early over it. Not every policy or emulator can say if one runs.
pub(crate) async fn refuse_during_move_task(aws: &Aws, queue: &Queue) -> Result<()> {
    match tokio::time::timeout(Duration::from_secs(2), aws.move_tasks(queue)).await {
        Ok(Ok(tasks)) if tasks.iter().any(model::MoveTask::is_running) => Err(ErrorKind::Conflict.error(
            format!("An SQS move task is emptying {}, and a read or another task would get in its way.", queue.name),
            "Wait for it to end, or cancel it on the queue's page or with `nixie move-task QUEUE --cancel`.",
        )),
        _ => Ok(()),
    }
}

impl Sweep {
    /// `lock` is the queue's, from [`Engine::wait_for_lock`].
    pub async fn begin(cleared: &Cleared, lock: Lock) -> Result<Self> {
        let (aws, mut queue) = (cleared.account.aws().await?, cleared.queue.clone());
        if queue
            .read_at
            .is_none_or(|at| (clock::now() - at).num_milliseconds() > 250)
        {
            queue = Arc::new(aws.describe(&queue.url).await?);
        }
        let at_start = queue.depth;
        let (holds, stop_renewing) = (
            Arc::new(Holds::new(aws, queue, lock)),
            CancellationToken::new(),
        );
        let (renewing, stop) = (holds.clone(), stop_renewing.clone());
        let renewer = tokio::spawn(async move {
            while stop
                .run_until_cancelled(tokio::time::sleep(Duration::from_secs(2)))
                .await
                .is_some()
            {
                renewing.renew().await;
            }
        });
        let mut sweep = Self {
            holds,
            polls: JoinSet::new(),
            pace: Arc::default(),
            renewer: AbortOnDropHandle::new(renewer),
            stop_renewing,
            width: FIRST_POLLS,
            widest: MOST_POLLS,
            takes_all: false,
            message_bytes: 0,
            draining: false,
            empty_rounds: 0,
            only_trickling: false,
            news_at: Instant::now(),
            failing_since: None,
            closed: false,
            holds_all: false,
            at_start,
            met: Seen::default(),
            group_sizes: HashMap::new(),
            deleted: 0,
        };
        // The first polls leave a move task plenty of a large queue to go on with, so they need not wait for its check.
        if at_start.visible > 100 * FIRST_POLLS as u64 && !sweep.holds.queue.is_fifo() {
            sweep.start_polls();
        }
        match refuse_during_move_task(&sweep.holds.aws, &sweep.holds.queue).await {
            Ok(()) => Ok(sweep),
            Err(error) => sweep.finish().await.and(Err(error)),
        }
    }

    pub fn seen(&self) -> u64 {
        self.met.0.len() as u64
    }

    pub fn expected(&self) -> u64 {
        self.at_start.total()
    }

    fn is_short(&self) -> bool {
        self.seen() < self.expected()
    }

    /// Whether the sweep is only waiting for messages that it cannot see to come out of hiding.
    pub fn waiting_for(&self) -> Option<&'static str> {
        match self.empty_rounds {
            0 | 1 => None,
            _ if self.holds.is_worth_waiting() && !self.holds_all => {
                Some("messages hidden by an answer that AWS lost")
            }
            // Counters can lag, so meeting them does not show that none of those are left.
            _ if self.holds.has_inherited() => {
                Some("messages that an interrupted sweep still hides")
            }
            _ => None,
        }
    }

    /// For a sweep that deletes nothing. Counters that show all the queue's messages in its hands have caught up, so
    /// a lost answer hid none that it lacks. Soon after another sweep, they may be showing that one's holds instead.
    pub async fn stop_waiting_if_all_held(&mut self) {
        let only_waits = self.empty_rounds >= 2
            && self.seen() == self.expected()
            && self.holds.is_worth_waiting();
        if self.holds_all || !only_waits || self.holds.follows_another {
            return;
        }
        let all = Depth {
            in_flight: self.seen(),
            ..Depth::default()
        };
        self.holds_all = self
            .holds
            .aws
            .describe(&self.holds.queue.url)
            .await
            .is_ok_and(|queue| queue.depth == all);
    }

    /// Deleting or releasing can make more messages available, so the quiet so far proves nothing.
    pub fn stir(&mut self, deleted: usize) {
        (
            self.empty_rounds,
            self.draining,
            self.only_trickling,
            self.news_at,
        ) = (0, false, false, Instant::now());
        self.deleted += deleted as u64;
    }

    pub fn deleted(&self) -> u64 {
        self.deleted
    }

    /// A caller that has what it came for, and only watches for returns, needs few polls.
    pub fn set_watching(&mut self, watching: bool) {
        (self.widest, self.closed) = (if watching { FEWEST_POLLS } else { MOST_POLLS }, false);
    }

    /// Starts no more polls. Those under way still come through [`Self::next`].
    pub fn close(&mut self) {
        self.closed = true;
    }

    fn start_polls(&mut self) {
        let unseen = self.expected().saturating_sub(self.seen()) as usize;
        let by_count = if self.is_short() {
            unseen.div_ceil(10)
        } else {
            (self.seen() - self.expected()) as usize / 40
        };
        let by_size = POLL_BYTES / (self.message_bytes * 10).max(1);
        let by_room = MOST_HELD.saturating_sub(self.holds.count()) / 10;
        let wanted = self
            .width
            .min(by_count)
            .min(by_size)
            .max(FEWEST_POLLS)
            .min(self.widest)
            .min(by_room);
        while self.polls.len() < wanted {
            self.polls
                .spawn(poll(self.holds.clone(), self.pace.clone(), self.takes_all));
        }
    }

    fn note(&mut self, poll: &Poll) {
        if poll.received == 10 || self.is_short() {
            self.news_at = Instant::now();
        }
        self.holds_all = false;
        let bytes = poll.fresh.iter().map(Message::size).sum::<usize>() / poll.fresh.len();
        self.message_bytes = bytes.max(self.message_bytes - self.message_bytes / 64);
        // Idle polls on a FIFO queue use up its quota, and it has work only for as many as it has groups.
        let most = if self.holds.queue.is_fifo() {
            FIRST_POLLS + self.group_sizes.len()
        } else {
            MOST_POLLS
        };
        (self.draining, self.empty_rounds, self.width) = (false, 0, (self.width + 16).min(most));
        for message in &poll.fresh {
            if self.met.is_new(&message.id) && self.holds.queue.is_fifo() {
                *self
                    .group_sizes
                    .entry(xxh3_64(
                        message.group.as_deref().unwrap_or_default().as_bytes(),
                    ))
                    .or_default() += 1;
            }
        }
    }

    /// The next messages that are not held already. Safe to cancel. Polls start only here, so a caller that has
    /// enough to do slows the sweep by not asking.
    pub async fn next(&mut self) -> Result<Swept> {
        if std::mem::take(&mut self.only_trickling) {
            return Ok(Swept::Quiet);
        }
        loop {
            self.holds.cannot_renew.lock().take().map_or(Ok(()), Err)?;
            let trickling = !self.is_short()
                && self.news_at.elapsed() > TRICKLE
                && !self.holds.is_worth_waiting()
                && !self.holds.has_inherited();
            if !self.closed && ((!self.draining && !trickling) || self.polls.is_empty()) {
                self.start_polls();
            }
            let Some(result) = self.polls.join_next().await else {
                // Closed, or at the limit on holds.
                tokio::time::sleep(Duration::from_millis(if self.closed { 0 } else { 200 })).await;
                return Ok(Swept::Quiet);
            };
            match crate::joined(result).await {
                Ok(poll) if !poll.fresh.is_empty() => {
                    self.failing_since = None;
                    self.note(&poll);
                    self.only_trickling = trickling && poll.received < 10 && self.polls.is_empty();
                    return Ok(Swept::Messages(poll.fresh));
                }
                // Only what is held already: a lapsed lease or a duplicate delivery. That is not an empty queue.
                Ok(poll) if poll.received == 10 && !self.holds.is_stalled() => {
                    self.failing_since = None
                }
                Ok(_) => {
                    (self.failing_since, self.draining, self.width) =
                        (None, true, self.width.saturating_sub(1));
                    if self.polls.is_empty() {
                        self.empty_rounds += 1;
                        let enough = self.empty_rounds >= if self.is_short() { 3 } else { 2 };
                        if (enough || trickling) && self.waiting_for().is_none() {
                            return Ok(Swept::Quiet);
                        }
                    }
                }
                Err(error) => self.tolerate(error)?,
            }
        }
    }

    fn tolerate(&mut self, error: Error) -> Result<()> {
        let patience = Duration::from_secs(if error.kind == ErrorKind::Unreachable {
            5
        } else {
            20
        });
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        if error.kind.passes() && since.elapsed() < patience {
            Ok(())
        } else {
            Err(error)
        }
    }

    /// How much was seen. Call it when the sweep is quiet, before releasing. The counters lag, so `just_removed`,
    /// what Nixie took out in the last minutes, may still be in them.
    pub async fn coverage(&self, just_removed: u64) -> Coverage {
        let (seen, mut expected) = (self.seen(), self.expected());
        let held = self.holds.count() as u64;
        let mut now = self.at_start;
        // Where nothing is held, nothing can be hidden behind it.
        let deep_group = held > 0 && self.group_sizes.values().any(|size| *size >= 10);
        if seen < expected || (deep_group && seen > expected) {
            now = self
                .holds
                .aws
                .describe(&self.holds.queue.url)
                .await
                .map_or(now, |queue| queue.depth);
            expected = expected.min(now.total() + self.deleted);
        }
        if !deep_group && seen + just_removed == expected {
            expected = seen;
        }
        let saw_all = seen == expected || (seen > expected && (!deep_group || now.total() == held));
        let limit = if held as usize + 10 > MOST_HELD {
            Some(ReadLimit::InFlight)
        } else if !saw_all && deep_group && now.in_flight <= held {
            Some(ReadLimit::DeepGroup)
        } else {
            None
        };
        let reason = match limit {
            Some(limit) => Some(limit.meaning().into()),
            None if saw_all => None,
            _ if now.delayed > 0 => Some(format!("{} delayed", words::count(now.delayed))),
            _ if now.in_flight > held => Some(format!(
                "about {} in flight with another consumer",
                words::count(now.in_flight - held)
            )),
            _ => Some(
                "SQS counts more than it handed out, and its counts can trail by a minute".into(),
            ),
        };
        Coverage {
            seen,
            expected: expected.max(seen),
            complete: reason.is_none(),
            reason,
            limit,
            read_at: clock::now(),
        }
    }

    /// Waits for polls under way, since an abandoned poll can still take messages, and releases everything.
    /// Says whether a lost answer may have left something hidden.
    pub async fn finish(mut self) -> Result<bool> {
        self.stop_renewing.cancel();
        while self.polls.join_next().await.is_some() {}
        crate::joined((&mut self.renewer).await).await;
        self.holds.release_all().await
    }
}
