//! The messages that a sweep keeps hidden, each under a short lease.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use model::{Error, ErrorKind, Message, Queue, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    aws::{Aws, EntryResult, Pace, Refusal},
    clock,
    store::Lock,
};

/// After a kill, nothing stays hidden for longer than this.
pub(crate) const LEASE: Duration = Duration::from_secs(45);
/// For this many milliseconds after a change, SQS's counters may not show it.
pub(crate) const COUNTERS_SETTLE: i64 = 120_000;
const RENEW_WITH_LEFT: Duration = Duration::from_secs(20);
/// A hold with less left could lapse while a call is on its way.
const MARGIN: Duration = Duration::from_secs(3);

/// Pauses between tries at a call that failed for a passing reason: about 12 seconds in all.
pub(crate) fn retry_pauses() -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(4))
        .with_max_times(8)
        .build()
}

struct Hold {
    /// Answers overtake each other, so of duplicate deliveries whose polls overlapped, any may be the one that works.
    handles: Vec<Arc<str>>,
    answered_at: Instant,
    until: Instant,
    group: Option<Box<str>>,
}

impl Hold {
    fn is_live(&self) -> bool {
        self.until > Instant::now() + MARGIN
    }
}

pub(crate) enum Deletion {
    Done,
    /// There is no live hold. The message must be received again.
    Lapsed,
    Refused(String),
    /// No delete on this queue can work.
    Impossible(Error),
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Delete,
    Hide(Duration),
}

pub(crate) struct Holds {
    pub aws: Arc<Aws>,
    pub queue: Arc<Queue>,
    /// By message id. With fixed hash keys the order of calls is repeatable, which a simulation needs.
    held: Mutex<HashMap<Arc<str>, Hold, BuildHasherDefault<DefaultHasher>>>,
    /// Messages that are not in `held` may be hidden by Nixie until then, since an answer was lost.
    unsure_until: Mutex<Option<Instant>>,
    /// When a message that was not held already last came.
    took_at: Mutex<Instant>,
    pub cannot_renew: Mutex<Option<Error>>,
    delete_pace: Pace,
    hide_pace: Pace,
    /// One sweep per queue. The file also tells the next sweep how long this one's holds could outlast a kill.
    lock: Lock,
    /// Until when the holds of a sweep that was killed, or could not release, may last.
    inherited_until: i64,
    /// An earlier sweep ended so lately that the counters may still show its holds.
    pub follows_another: bool,
}

impl Holds {
    pub fn new(aws: Arc<Aws>, queue: Arc<Queue>, lock: Lock) -> Self {
        let left_time = lock.left_time();
        let holds = Self {
            aws,
            queue,
            held: Mutex::default(),
            unsure_until: Mutex::default(),
            took_at: Mutex::new(Instant::now()),
            cannot_renew: Mutex::default(),
            delete_pace: Pace::default(),
            hide_pace: Pace::default(),
            inherited_until: left_time.unwrap_or(0),
            follows_another: left_time
                .is_some_and(|until| clock::millis() - until < COUNTERS_SETTLE),
            lock,
        };
        holds.leave_word(LEASE + RENEW_WITH_LEFT / 4);
        holds
    }

    fn leave_word(&self, hidden_for: Duration) {
        self.lock.leave_time(
            self.inherited_until
                .max(clock::millis() + hidden_for.as_millis() as i64),
        );
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited_until > clock::millis()
    }

    pub fn count(&self) -> usize {
        self.held.lock().len()
    }

    pub fn is_live(&self, id: &str) -> bool {
        self.held.lock().get(id).is_some_and(Hold::is_live)
    }

    pub fn become_unsure(&self) {
        *self.unsure_until.lock() = Some(Instant::now() + LEASE + MARGIN);
    }

    pub fn is_unsure(&self) -> bool {
        self.unsure_until
            .lock()
            .is_some_and(|until| until > Instant::now())
    }

    /// Whether to keep polling for what a lost answer may have hidden. Any poll's answer can be lost, so the wait is
    /// bounded: two leases with nothing new.
    pub fn is_worth_waiting(&self) -> bool {
        self.is_unsure() && !self.is_stalled()
    }

    pub fn is_stalled(&self) -> bool {
        self.took_at.lock().elapsed() > 2 * (LEASE + MARGIN)
    }

    /// Takes hold of what a receive sent at `asked_at` returned. Gives back the messages that were not held already.
    pub fn take(&self, received: Vec<(Message, String)>, asked_at: Instant) -> Vec<Message> {
        let (mut held, until, fifo) = (self.held.lock(), asked_at + LEASE, self.queue.is_fifo());
        let answered_at = Instant::now();
        let fresh = received.into_iter().filter_map(|(message, handle)| {
            let Some(hold) = held.get_mut(message.id.as_str()) else {
                let group = message.group.as_deref().filter(|_| fifo).map(Into::into);
                held.insert(
                    message.id.as_str().into(),
                    Hold {
                        handles: vec![handle.into()],
                        answered_at,
                        until,
                        group,
                    },
                );
                return Some(message);
            };
            if asked_at > hold.answered_at {
                hold.handles.clear();
            }
            hold.handles.insert(0, handle.into());
            (hold.answered_at, hold.until) = (answered_at, until);
            None
        });
        let fresh: Vec<Message> = fresh.collect();
        if !fresh.is_empty() {
            *self.took_at.lock() = Instant::now();
        }
        fresh
    }

    /// One result for each handle, after retries of whatever may pass, and the error that ended the tries, if one did.
    async fn call(&self, call: Call, handles: Vec<Arc<str>>) -> (Vec<EntryResult>, Option<Error>) {
        let mut results: Vec<EntryResult> = vec![
            Err(Refusal {
                reason: String::new(),
                passing: true,
                unsure: false
            });
            handles.len()
        ];
        let is_open = |result: &EntryResult| result.as_ref().is_err_and(|no| no.passing);
        let mut pauses = retry_pauses();
        loop {
            let (open, mut failure): (Vec<usize>, _) = (
                (0..handles.len())
                    .filter(|at| is_open(&results[*at]))
                    .collect(),
                None,
            );
            for chunk in open.chunks(10) {
                let batch: Vec<_> = chunk.iter().map(|at| handles[*at].clone()).collect();
                let answer = match call {
                    Call::Delete => {
                        self.delete_pace
                            .call(self.aws.delete_batch(&self.queue, &batch))
                            .await
                    }
                    Call::Hide(time) => {
                        self.hide_pace
                            .call(
                                self.aws
                                    .hide_batch(&self.queue, &batch, time.as_secs() as i32),
                            )
                            .await
                    }
                };
                match answer {
                    Ok(answers) => chunk
                        .iter()
                        .zip(answers)
                        .for_each(|(at, answer)| results[*at] = answer),
                    Err(error) if error.kind.passes() => failure = Some(error),
                    Err(error) => return (results, Some(error)),
                }
            }
            match pauses.next().filter(|_| results.iter().any(is_open)) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return (results, failure),
            }
        }
    }

    /// Calls with every handle of each message, and gives one result for each message.
    async fn call_each(
        &self,
        call: Call,
        messages: &[Vec<Arc<str>>],
    ) -> (Vec<EntryResult>, Option<Error>) {
        let (results, error) = self.call(call, messages.concat()).await;
        let mut results = results.into_iter();
        let best = |handles: &Vec<_>| {
            let own: Vec<_> = results.by_ref().take(handles.len()).collect();
            // One working handle is enough. But a standard queue's stale one "deletes" with success, so there all must.
            let decisive = own
                .iter()
                .find(|result| result.is_ok() != (call == Call::Delete && !self.queue.is_fifo()));
            decisive.or(own.first()).cloned().unwrap_or(Ok(()))
        };
        (messages.iter().map(best).collect(), error)
    }

    /// Deletes under live holds only: an old handle can succeed and delete nothing.
    pub async fn delete(&self, ids: &[Arc<str>]) -> Vec<Deletion> {
        let mut outcomes: Vec<Deletion> = ids.iter().map(|_| Deletion::Lapsed).collect();
        let mut open: Vec<usize> = (0..ids.len()).collect();
        while !open.is_empty() {
            let (live, handles): (Vec<usize>, Vec<_>) = {
                let held = self.held.lock();
                open.iter()
                    .filter_map(|at| {
                        Some((
                            *at,
                            held.get(&ids[*at])
                                .filter(|hold| hold.is_live())?
                                .handles
                                .clone(),
                        ))
                    })
                    .unzip()
            };
            let (results, error) = self.call_each(Call::Delete, &handles).await;
            let mut held = self.held.lock();
            open.clear();
            for ((at, handles), result) in live.into_iter().zip(handles).zip(results) {
                let Some(hold) = held.get(&ids[at]) else {
                    continue;
                };
                match result {
                    Err(_) if let Some(error) = &error => {
                        outcomes[at] = Deletion::Impossible(error.clone())
                    }
                    // It was delivered again meanwhile, so the handle that was used may have been stale.
                    _ if hold.handles[0] != handles[0] => open.push(at),
                    _ if hold.until <= Instant::now() => {}
                    Ok(()) => {
                        held.remove(&ids[at]);
                        outcomes[at] = Deletion::Done;
                    }
                    Err(refusal) => outcomes[at] = Deletion::Refused(refusal.reason),
                }
            }
        }
        outcomes
    }

    /// Makes messages visible again, and returns how many could not be.
    pub async fn release(&self, messages: Vec<Vec<Arc<str>>>) -> Result<usize> {
        let batches: Vec<Vec<_>> = messages.chunks(10).map(<[_]>::to_vec).collect();
        drop(messages);
        let releases = stream::iter(batches)
            .map(|batch| async move { self.call_each(Call::Hide(Duration::ZERO), &batch).await });
        let (mut releases, mut stuck) = (releases.buffer_unordered(128), 0);
        while let Some((results, error)) = releases.next().await {
            error.map_or(Ok(()), Err)?;
            // A refused handle means that the message is no longer hidden by it.
            stuck += results
                .iter()
                .filter(|result| result.as_ref().is_err_and(|no| no.passing))
                .count();
        }
        Ok(stuck)
    }

    /// Gives up a message now, and releases it to be received afresh. In a FIFO queue its whole group goes with it.
    pub fn let_go(self: Arc<Self>, id: &str) -> impl Future<Output = ()> + use<> {
        let mut held = self.held.lock();
        let hold = held.remove(id);
        let group = hold.as_ref().and_then(|hold| hold.group.clone());
        let mut handles = Vec::from_iter(hold.map(|hold| hold.handles));
        if group.is_some() {
            handles.extend(
                held.extract_if(|_, other| other.group == group)
                    .map(|(_, other)| other.handles),
            );
        }
        drop(held);
        async move {
            if self.release(handles).await != Ok(0) {
                self.become_unsure();
            }
        }
    }

    pub async fn renew(&self) {
        self.leave_word(LEASE + RENEW_WITH_LEFT / 4);
        let now = Instant::now();
        let due = |hold: &Hold| hold.until > now && hold.until < now + RENEW_WITH_LEFT;
        let due: Vec<Arc<str>> = self
            .held
            .lock()
            .iter()
            .filter(|(_, hold)| due(hold))
            .map(|(id, _)| id.clone())
            .collect();
        let renew = |ids: Vec<Arc<str>>| async move {
            let (ids, handles): (Vec<_>, Vec<_>) = {
                let held = self.held.lock();
                ids.into_iter()
                    .filter_map(|id| held.get(&id).map(|hold| (id, hold.handles.clone())))
                    .unzip()
            };
            let until = Instant::now() + LEASE;
            let (results, error) = self.call_each(Call::Hide(LEASE), &handles).await;
            if let Some(error) = error.filter(|error| !error.kind.passes()) {
                *self.cannot_renew.lock() = Some(error);
            }
            let mut held = self.held.lock();
            for (id, _) in ids.iter().zip(results).filter(|(_, result)| result.is_ok()) {
                held.entry(id.clone()).and_modify(|hold| hold.until = until);
            }
        };
        stream::iter(due.chunks(10).map(<[_]>::to_vec).collect::<Vec<_>>())
            .for_each_concurrent(64, renew)
            .await;
    }

    /// Releases everything, and says whether something else may be hidden still. The error says that
    /// some messages do stay hidden until their lease ends.
    pub async fn release_all(self: &Arc<Self>) -> Result<bool> {
        let all: Vec<_> = std::mem::take(&mut *self.held.lock())
            .into_values()
            .map(|hold| hold.handles)
            .collect();
        // Two tasks, so that signing and parsing use more than one core.
        let (mut first, holds) = (all, self.clone());
        let second = first.split_off(first.len() / 20 * 10);
        let other = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            holds.release(second).await
        }));
        let (first, second) = (self.release(first).await, crate::joined(other.await).await);
        let later = format!(
            "Nothing is lost, and the messages become visible by themselves within {} seconds.",
            LEASE.as_secs()
        );
        match first.and_then(|first| Ok(first + second?)) {
            Ok(0) => {
                self.leave_word(
                    self.unsure_until
                        .lock()
                        .map_or(Duration::ZERO, |until| until - Instant::now()),
                );
                Ok(self.is_unsure() || self.has_inherited())
            }
            Ok(stuck) => Err(ErrorKind::Unanswered.error(
                format!("SQS would not release {}.", model::words::messages(stuck)),
                later,
            )),
            Err(error) => Err(Error {
                remedy: format!("{} {later}", error.remedy),
                ..error
            }),
        }
    }
}
