//! Brings parts of the snapshot up to date. A failing service marks its own panel and leaves the rest alone.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, StreamExt, future::join_all, stream};
use itertools::Itertools;
use model::{Error, ErrorKind, Function, Panel, Queue, Result, Snapshot, short_name};

use super::Account;
use crate::{
    aws::{Aws, region_and_owner},
    clock,
};

const CONCURRENT_READS: usize = 100;
/// Seconds for which one command or preview need not ask the same thing again.
const RECENT: i64 = 3;

fn record<T>(snapshot: &mut Snapshot, panel: Panel, result: Result<T>) -> Option<T> {
    snapshot.problems.remove(&panel);
    result
        .map_err(|error| snapshot.problems.insert(panel, error))
        .ok()
}

fn note_id(snapshot: &mut Snapshot, arn: &str) {
    snapshot.account.id = snapshot
        .account
        .id
        .take()
        .or_else(|| arn.split(':').nth(4).map(Into::into));
}

/// Takes a fresh reading of a queue, keeping what other calls learnt about it.
fn merge(snapshot: &mut Snapshot, mut queue: Queue) {
    let (now, total) = (clock::now(), queue.depth.total());
    if let Some(old) = snapshot.queues.get(&queue.name) {
        // A slow answer must not replace a later one.
        if queue.read_at < old.read_at {
            return;
        }
        let grew = old.read_at.is_some() && total > old.depth.total();
        queue.grew_at = if grew { Some(now) } else { old.grew_at };
        queue.tags = old.tags.clone();
        queue.oldest_since = old.oldest_since.filter(|_| total > 0);
        queue.recent = old
            .recent
            .iter()
            .copied()
            .filter(|(at, _)| (now - *at).num_seconds() < 3600)
            .collect();
    }
    // About a point a minute, with the newest always current.
    if let [.., (before, _), (last, _)] = queue.recent[..]
        && (last - before).num_seconds() < 60
    {
        queue.recent.pop();
    }
    queue.recent.push((now, total));
    note_id(snapshot, &queue.arn);
    snapshot.queues.insert(queue.name.clone(), Arc::new(queue));
}

/// Enters a DLQ's source without reading it, which a scan or a delete never needs. SQS keeps the two in one account.
fn note_source(snapshot: &mut Snapshot, url: String, dlq_arn: &str) {
    let name = short_name(&url).to_owned();
    let arn = format!("{}:{name}", dlq_arn.rsplit_once(':').unwrap_or_default().0);
    let redrive_policy = Some(model::RedrivePolicy {
        dlq_arn: dlq_arn.into(),
        max_receives: 0,
    });
    snapshot.queues.entry(name.clone()).or_insert_with(|| {
        Arc::new(Queue {
            name,
            url,
            arn,
            redrive_policy,
            ..Queue::default()
        })
    });
}

impl Account {
    pub async fn list(&self) -> Result<()> {
        let urls = async { self.aws().await?.list_queues().await }.await;
        let outcome = urls.as_ref().map(drop).map_err(Clone::clone);
        self.rewire(|snapshot| {
            let Some(urls) = record(snapshot, Panel::Queues, urls) else {
                return;
            };
            let mut old = std::mem::take(&mut snapshot.queues);
            for url in urls {
                let name = short_name(&url).to_owned();
                // One that the name filter leaves out is known only as the source of a DLQ that it lets in.
                let new = || {
                    self.includes_name(&name).then(|| {
                        Arc::new(Queue {
                            name: name.clone(),
                            url,
                            ..Queue::default()
                        })
                    })
                };
                snapshot
                    .queues
                    .extend(old.remove(&name).or_else(new).map(|queue| (name, queue)));
            }
            snapshot.listed_at = Some(clock::now());
        });
        outcome
    }

    /// Reads counters and settings, showing them in the snapshot as they arrive.
    pub async fn read(&self, urls: Vec<String>) {
        self.read_tags_for_filter(&urls).await;
        let aws = &self.aws().await;
        let reads = stream::iter(urls).map(|url| async move {
            match aws {
                Ok(aws) => (aws.describe(&url).await, url),
                Err(error) => (Err(error.clone()), url),
            }
        });
        let mut reads = reads.buffer_unordered(CONCURRENT_READS).chunks(500);
        while let Some(batch) = reads.next().await {
            self.rewire(|snapshot| {
                for (result, url) in batch {
                    match result {
                        Ok(queue) => merge(snapshot, queue),
                        Err(error) if error.kind == ErrorKind::NotFound => {
                            drop(snapshot.queues.remove(short_name(&url)))
                        }
                        Err(error) => snapshot
                            .queues
                            .get_mut(short_name(&url))
                            .into_iter()
                            .for_each(|q| Arc::make_mut(q).problem = Some(error.clone())),
                    }
                }
            });
        }
    }

    /// A tag filter hides a queue until its tags are known, so they come before its first counts.
    async fn read_tags_for_filter(&self, urls: &[String]) {
        if self.config.tags.is_empty() {
            return;
        }
        let is_new = |url: &&String| self.known(url).is_some_and(|queue| queue.is_awaited());
        let new = urls.iter().filter(is_new).cloned().collect_vec();
        if !new.is_empty() {
            self.read_tags(new).await;
        }
    }

    pub async fn read_tags(&self, urls: Vec<String>) {
        let Ok(aws) = &self.aws().await else { return };
        let reads = stream::iter(urls).map(|url| async move { (aws.tags(&url).await, url) });
        let all: Vec<_> = reads.buffer_unordered(CONCURRENT_READS / 4).collect().await;
        self.rewire(|snapshot| {
            if all.len() >= snapshot.queues.len() {
                snapshot.problems.remove(&Panel::Tags);
            }
            for (tags, url) in all {
                let Some(queue) = snapshot.queues.get_mut(short_name(&url)) else {
                    continue;
                };
                match tags {
                    Ok(tags) => Arc::make_mut(queue).tags = tags,
                    Err(error)
                        if self.config.tags.is_empty() || error.kind == ErrorKind::NotFound => {}
                    Err(error) => drop(snapshot.problems.insert(Panel::Tags, error)),
                }
            }
        });
    }

    pub fn urls(&self) -> Vec<String> {
        self.snapshot()
            .queues
            .values()
            .map(|queue| queue.url.clone())
            .collect()
    }

    /// Every queue's counters and triggers.
    pub async fn read_all(&self) -> Result<()> {
        self.list().await?;
        tokio::join!(self.read(self.urls()), self.read_triggers(RECENT));
        Ok(())
    }

    /// Reads every trigger, unless that was done in the last `seconds`.
    pub async fn read_triggers(&self, seconds: i64) {
        let mut read_at = self.triggers_read_at.lock().await;
        if read_at.is_some_and(|at| clock::seconds_since(at) < seconds) {
            return;
        }
        let triggers = async { self.aws().await?.triggers().await }.await;
        self.rewire(|snapshot| {
            snapshot.triggers = record(snapshot, Panel::Triggers, triggers)
                .map_or(snapshot.triggers.clone(), Arc::new)
        });
        *read_at = Some(clock::now());
    }

    /// Triggers, functions and subscriptions.
    pub async fn read_wiring(&self) {
        let Ok(aws) = &self.aws().await else { return };
        let (_, subscriptions, listed) = tokio::join!(
            self.read_triggers(RECENT),
            aws.subscriptions(),
            aws.functions()
        );
        let functions = self
            .complete_functions(aws, listed.clone().unwrap_or_default())
            .await;
        self.rewire(|snapshot| {
            snapshot.subscriptions = record(snapshot, Panel::Subscriptions, subscriptions)
                .map_or(snapshot.subscriptions.clone(), Arc::new);
            if record(snapshot, Panel::Functions, listed).is_some() || !functions.is_empty() {
                snapshot.functions = Arc::new(functions);
            }
            snapshot.wired_at = Some(clock::now());
        });
    }

    /// Adds what a list of functions leaves out: aliases' own settings, reserved concurrency and destinations.
    async fn complete_functions(
        &self,
        aws: &Aws,
        listed: Vec<Function>,
    ) -> BTreeMap<String, Function> {
        let snapshot = self.snapshot();
        let mut known: BTreeMap<String, Option<Function>> = listed
            .into_iter()
            .map(|f| (f.name.clone(), Some(f)))
            .collect();
        for trigger in snapshot.triggers.iter() {
            known.entry(trigger.function().into()).or_default();
            known
                .entry(
                    trigger
                        .function_arn
                        .rsplit(":function:")
                        .next()
                        .unwrap_or_default()
                        .into(),
                )
                .or_default();
        }
        let snapshot = &snapshot;
        let complete = |(key, function): (String, Option<Function>)| async move {
            let mut function = match function {
                Some(function) => function,
                None => aws.function(&key).await.ok()?,
            };
            if snapshot
                .triggers
                .iter()
                .any(|trigger| trigger.function() == function.name)
            {
                function.reserved_concurrency = aws.reserved_concurrency(&function.name).await.ok();
            }
            let destinations = aws.failure_destinations(&function.name).await;
            function.destinations_known = destinations.is_ok();
            function
                .failure_targets
                .extend(destinations.unwrap_or_default());
            Some((key, function))
        };
        // Lambda's control plane allows about 15 calls a second.
        let completed: Vec<_> = stream::iter(known)
            .map(complete)
            .buffer_unordered(3)
            .collect()
            .await;
        completed.into_iter().flatten().collect()
    }

    pub async fn ensure_wiring(&self) {
        if self.snapshot().wired_at.is_none() {
            self.read_wiring().await;
        }
    }

    /// Reads whatever the snapshot still lacks to say what feeds each DLQ.
    pub async fn ensure_links(&self) -> Result<()> {
        if self.snapshot().listed_at.is_none() {
            self.list().await?;
        }
        let snapshot = self.snapshot();
        let unread = snapshot
            .queues
            .values()
            .filter(|queue| queue.read_at.is_none())
            .map(|queue| queue.url.clone());
        tokio::join!(self.read(unread.collect()), self.ensure_wiring());
        Ok(())
    }

    /// Reads this DLQ's sources, if a name filter may be keeping some out of the snapshot.
    pub async fn ensure_sources(&self, dlq: &str) -> Result<()> {
        if !self.config.queues.is_empty() && self.includes_name(dlq) {
            self.read_neighbourhood(dlq).await?;
        }
        Ok(())
    }

    /// Why the latest try at listing the queues failed. A policy may deny only that.
    pub fn outage(&self) -> Option<Error> {
        self.snapshot()
            .problems
            .get(&Panel::Queues)
            .filter(|error| error.kind != ErrorKind::Denied)
            .cloned()
    }

    pub fn id(&self) -> Option<String> {
        let of_role = || Some(self.config.role_arn.as_ref()?.split(':').nth(4)?.into());
        self.snapshot().account.id.clone().or_else(of_role)
    }

    /// Any of the account's queues tells its id. It may have none.
    pub async fn learn_id(&self) {
        if self.id().is_none() {
            let arn = async {
                let aws = self.aws().await.ok()?;
                Some(
                    aws.describe(aws.list_queues().await.ok()?.first()?)
                        .await
                        .ok()?
                        .arn,
                )
            };
            arn.await
                .inspect(|arn| self.update(|snapshot| note_id(snapshot, arn)));
        }
    }

    /// Whether a queue's URL or ARN names another region or account, which takes no call to see.
    pub fn is_elsewhere(&self, address: &str) -> bool {
        let ((region, owner), snapshot) = (
            region_and_owner(address).unwrap_or_default(),
            self.snapshot(),
        );
        let own_region = snapshot
            .account
            .region
            .as_deref()
            .or(self.config.region.as_deref());
        let own_id = self.id();
        [region.zip(own_region), owner.zip(own_id.as_deref())]
            .into_iter()
            .flatten()
            .any(|(named, own)| named != own)
    }

    /// False only when the address or AWS says that there is no such queue or function here.
    pub async fn may_have(&self, address: &str) -> bool {
        if self.is_elsewhere(address) {
            return false;
        }
        let snapshot = self.snapshot();
        if snapshot.wired_at.is_some() && snapshot.listed_at.is_some() {
            let queue = snapshot
                .queues
                .get(short_name(address))
                .filter(|queue| !address.starts_with("arn:") || queue.arn == address);
            return queue.is_some() || snapshot.function(address).is_some();
        }
        // Asking an account that is not answering would only make a request about another one wait.
        if self.outage().is_some() {
            return true;
        }
        let Ok(aws) = self.aws().await else {
            return true;
        };
        let (queue, function) = tokio::join!(aws.queue_url(address), aws.function(address));
        function.is_ok()
            || !queue
                .is_err_and(|error| matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid))
    }

    /// Any queue that these credentials reach, as it is now, without adding it to the snapshot.
    pub async fn describe(&self, address: &str) -> Result<Queue> {
        let (aws, known) = (self.aws().await?, self.known(address));
        match known {
            Some(queue) if queue.read_at.is_some_and(|at| clock::seconds_since(at) < 1) => {
                Ok((*queue).clone())
            }
            Some(queue) => aws.describe(&queue.url).await,
            None => aws.describe(&aws.queue_url(address).await?).await,
        }
    }

    pub fn known(&self, address: &str) -> Option<Arc<Queue>> {
        let snapshot = self.snapshot();
        snapshot
            .queues
            .get(short_name(address))
            .filter(|queue| {
                [&queue.name, &queue.url, &queue.arn]
                    .iter()
                    .any(|a| *a == address)
            })
            .cloned()
    }

    /// A queue, with its sources and its triggers in the snapshot beside it.
    pub async fn queue(&self, address: &str, fresh: bool) -> Result<Arc<Queue>> {
        let queue = match self
            .known(address)
            .filter(|queue| !fresh && queue.read_at.is_some())
        {
            Some(queue) => queue,
            None => {
                tokio::try_join!(
                    self.read_neighbourhood(address),
                    self.read_triggers(RECENT).map(Ok)
                )?
                .0
            }
        };
        let message = format!(
            "{} is outside the name and tag filters of the account {}.",
            queue.name,
            self.name()
        );
        Some(queue)
            .filter(|queue| self.includes(queue))
            .ok_or_else(|| ErrorKind::NotFound.error(message, "Widen them in the configuration."))
    }

    /// Marks a known queue's figures as older ones.
    fn note_failure(&self, url: &str, error: &Error) {
        self.update(|snapshot| {
            let known = snapshot.queues.get_mut(short_name(url));
            if let Some(queue) = known.filter(|queue| queue.url == url) {
                Arc::make_mut(queue).problem = Some(error.clone());
            }
        });
    }

    async fn read_neighbourhood(&self, address: &str) -> Result<Arc<Queue>> {
        let (aws, knows_all) = (
            self.aws().await?,
            self.snapshot().listed_at.is_some() && self.config.queues.is_empty(),
        );
        let url = match self.known(address) {
            Some(queue) => queue.url.clone(),
            None => aws.queue_url(address).await?,
        };
        let sources = async {
            if knows_all {
                Ok(Vec::new())
            } else {
                aws.dead_letter_sources(&url).await
            }
        };
        let (queue, sources) = tokio::join!(aws.describe(&url), sources);
        let queue = queue.inspect_err(|error| self.note_failure(&url, error))?;
        let (name, arn) = (queue.name.clone(), queue.arn.clone());
        if self
            .snapshot()
            .account
            .id
            .as_ref()
            .is_some_and(|id| arn.split(':').nth(4) != Some(id))
        {
            return Err(ErrorKind::NotFound.error(
                format!("{arn} is in another account."),
                "Configure that account, and name it.",
            ));
        }
        self.update(|snapshot| merge(snapshot, queue));
        let sources = async {
            match sources {
                Ok(urls) => self.rewire(|snapshot| {
                    urls.into_iter()
                        .for_each(|url| note_source(snapshot, url, &arn))
                }),
                // Not every policy or emulator has that call. Every queue's redrive policy gives the same answer.
                Err(_) => {
                    let _ = self.list().await;
                    self.read(self.urls()).await;
                }
            }
        };
        let tags = self.read_tags(Vec::from_iter(
            (!self.config.tags.is_empty()).then_some(url),
        ));
        tokio::join!(sources, tags, self.read_configured_source(&name));
        let gone = || {
            ErrorKind::NotFound.error(
                format!("The queue {name} is not listed."),
                "It may have just been deleted.",
            )
        };
        self.snapshot().queues.get(&name).cloned().ok_or_else(gone)
    }

    async fn read_configured_source(&self, dlq: &str) {
        let mut rules = self
            .rules
            .iter()
            .filter(|rule| rule.applies(self.name(), dlq));
        let Some(source) = rules
            .rfind(|rule| rule.source.is_some())
            .and_then(|rule| rule.source.as_ref())
        else {
            return;
        };
        // A redrive to a source that cannot be read says so.
        if let Ok(queue) = self.describe(source).await {
            self.rewire(|snapshot| merge(snapshot, queue));
        }
    }

    /// Makes sure that the snapshot knows who consumes these queues. A running server's already does.
    pub async fn read_consumers(&self, queues: &[String]) {
        let snapshot = self.snapshot();
        let (Ok(aws), None) = (self.aws().await, snapshot.wired_at) else {
            return;
        };
        let queues: Vec<_> = queues
            .iter()
            .filter_map(|name| snapshot.queues.get(name))
            .collect();
        let urls: Vec<String> = queues.iter().map(|queue| queue.url.clone()).collect();
        self.read(urls.clone()).await;
        self.read_tags(urls).await;
        let triggers = snapshot
            .triggers
            .iter()
            .filter(|trigger| queues.iter().any(|queue| queue.arn == trigger.queue_arn));
        let arns: Vec<String> = triggers
            .map(|trigger| trigger.function_arn.clone())
            .unique()
            .collect();
        let functions = join_all(arns.iter().map(|arn| aws.function(arn))).await;
        self.update(|snapshot| {
            let keys = arns.iter().map(|arn| {
                arn.rsplit(":function:")
                    .next()
                    .unwrap_or_default()
                    .to_owned()
            });
            Arc::make_mut(&mut snapshot.functions).extend(
                keys.zip(functions)
                    .filter_map(|(key, f)| Some((key, f.ok()?))),
            );
        });
    }
}
