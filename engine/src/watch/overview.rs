//! What the overview and a queue's page show. All of it comes from the snapshot and the store.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::{
    Actor, Address, ErrorKind, Evidence, Finding, Function, Hush, Job, JobState, Links, MoveTask,
    Place, Queue, QueueSummary, Result, Role, ScanProgress, Severity, Snapshot, Time, Trigger,
    TriggerChange, Verdict,
};

use super::{Health, hushes::Hushes, verdict::verdict};
use crate::{Engine, access::Cleared, account::Account, logs::Source, triage::View};

/// A count on a screen is read at least once a minute, so one that is this many seconds old is overdue.
const OVERDUE: i64 = 90;

#[derive(Clone)]
pub struct QueueView {
    pub queue: Arc<Queue>,
    pub links: Arc<Links>,
    pub verdict: Option<Verdict>,
    /// When its oldest message expires, and whether that is exact. From CloudWatch it is only the latest possible.
    pub expiry: Option<(Time, bool)>,
    /// The commonest error type in the latest scan, and how many have it.
    pub mostly: Option<MainCause>,
    pub in_custody: u64,
    pub scanning: bool,
    /// Set while it has not grown since it was acknowledged.
    pub acknowledged: Option<Hush>,
}

impl QueueView {
    pub fn is_dlq(&self) -> bool {
        self.links.dlq_basis.is_some()
    }

    /// Whether its counts are missing, or too old to pass for the present.
    pub fn is_overdue(&self) -> bool {
        let read_at = self.queue.read_at;
        read_at.is_none_or(|at| crate::clock::seconds_since(at) > OVERDUE)
    }

    /// Greater is more urgent. DLQs that grew in the same five minutes go by size, so they do not keep swapping places.
    pub fn urgency(&self) -> impl Ord + use<> {
        let (total, grew) = (
            self.queue.depth.total(),
            self.queue
                .last_grew_at()
                .map(|at| -crate::clock::seconds_since(at) / 300),
        );
        (
            (self.is_dlq() && total > 0).then_some((grew, total)),
            self.needs_attention(),
            self.is_dlq(),
        )
    }

    pub fn needs_attention(&self) -> bool {
        let troubled = self
            .verdict
            .as_ref()
            .is_some_and(|verdict| verdict.severity < Severity::Info);
        (self.acknowledged.is_none()
            && (troubled || (self.is_dlq() && self.queue.depth.total() > 0)))
            || self.in_custody > 0
    }
}

pub struct AccountView {
    pub snapshot: Arc<Snapshot>,
    /// Those that the actor may see: DLQs with messages first, the most recently growing on top.
    pub queues: Vec<QueueView>,
}

pub struct QueuePage {
    pub snapshot: Arc<Snapshot>,
    pub view: QueueView,
    /// What reading it could do to healthy messages.
    pub hazard: Option<String>,
    /// Why its account cannot be read just now.
    pub outage: Option<model::Error>,
    pub scan: Option<ScanProgress>,
    pub scanned: bool,
    /// Newest first.
    pub jobs: Vec<Job>,
    pub move_tasks: Vec<MoveTask>,
    /// On it, on the queues that dead-letter to it, and on their consumers.
    pub findings: Vec<Finding>,
    pub runbook: Option<String>,
}

impl QueuePage {
    /// The job that paused this trigger or, if it is running, capped it. None when Nixie's records do not show one.
    pub fn job_behind(&self, trigger: &Trigger) -> Option<&Job> {
        let present = if trigger.is_enabled() {
            TriggerChange::Cap(trigger.max_concurrency)
        } else {
            TriggerChange::Pause
        };
        let is_cap = |change: &TriggerChange| matches!(change, TriggerChange::Cap(_));
        let mut on_same_setting = self.jobs.iter().filter(|job| {
            let change = job.request.trigger.as_ref();
            job.state == JobState::Finished
                && change.is_some_and(|change| is_cap(change) == is_cap(&present))
                && self.is_about(job, trigger)
        });
        let asks_for_present = |job: &&Job| job.request.trigger.as_ref() == Some(&present);
        let latest = on_same_setting.next().filter(asks_for_present)?;
        // When two people asked in a row, the second may have changed nothing.
        let earlier = on_same_setting.take_while(asks_for_present);
        earlier
            .map(|job| &job.author)
            .all(|author| *author == latest.author)
            .then_some(latest)
    }

    fn is_about(&self, job: &Job, trigger: &Trigger) -> bool {
        match &job.request.function {
            Some(named) => *named == trigger.id || named == trigger.function(),
            None => self.view.links.triggers.len() == 1,
        }
    }
}

pub struct ConsumerView {
    pub account: String,
    /// A function's name, or a worker's log group.
    pub name: String,
    pub function: Option<Function>,
    pub queues: Vec<String>,
    pub health: Option<Health>,
}

/// The commonest cause in a DLQ.
#[derive(Clone)]
pub struct MainCause {
    pub error_type: String,
    pub count: usize,
    pub guessed: usize,
}

impl MainCause {
    fn of(view: &View) -> Option<Self> {
        let findings = || view.present().map(|at| view.explanation.findings[at]);
        let mut counts = vec![0; view.explanation.causes.len()];
        findings()
            .filter(|finding| finding.evidence != Evidence::None)
            .for_each(|finding| counts[finding.cause as usize] += 1);
        let top = counts
            .iter()
            .position_max()
            .filter(|top| counts[*top] > 0)?;
        Some(Self {
            error_type: view.explanation.causes[top].error_type.clone(),
            count: counts[top],
            guessed: findings()
                .filter(|finding| {
                    finding.cause as usize == top && finding.evidence == Evidence::Likely
                })
                .count(),
        })
    }
}

impl std::fmt::Display for MainCause {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "mostly {} ({}",
            self.error_type,
            model::words::count(self.count)
        )?;
        match self.guessed {
            0 => write!(f, ")"),
            guessed if guessed == self.count => write!(f, ", a guess)"),
            guessed => write!(f, ", {} of them guessed)", model::words::count(guessed)),
        }
    }
}

fn still_holds(acknowledgement: &Hush, queue: &Queue) -> bool {
    let total = queue.depth.total();
    let grew_since = acknowledgement
        .since
        .is_some_and(|since| queue.grew_at > Some(since));
    total > 0 && Some(total) <= acknowledgement.depth && !grew_since
}

impl Engine {
    fn queue_view(
        &self,
        account: &Arc<Account>,
        snapshot: &Snapshot,
        queue: &Arc<Queue>,
        hushes: &Hushes,
        custody: &HashMap<String, u64>,
    ) -> QueueView {
        let (links, total) = (snapshot.links(&queue.name), queue.depth.total());
        let cleared = (total > 0 || !custody.is_empty()).then(|| Cleared {
            account: account.clone(),
            queue: queue.clone(),
            key: account.key(queue),
        });
        let scanned = cleared
            .as_ref()
            .filter(|_| total > 0)
            .and_then(|cleared| self.peek(cleared));
        let oldest = scanned.as_ref().and_then(|view| {
            Some((
                model::time(view.rows()[view.present().next()?].sent_at),
                true,
            ))
        });
        let expiry = oldest
            .or(queue
                .oldest_since
                .map(|since| (since, links.dlq_basis.is_none())))
            .map(|(sent, exact)| (sent + chrono::Duration::seconds(queue.retention), exact));
        let mostly = scanned.as_ref().and_then(MainCause::of);
        let throttled = |trigger: &model::Trigger| {
            self.watch
                .health(account.name())
                .get(trigger.function())
                .is_some_and(|health| health.throttles > 0.0)
                || snapshot
                    .function(&trigger.function_arn)
                    .is_some_and(|function| function.reserved_concurrency == Some(Some(0)))
        };
        QueueView {
            verdict: verdict(
                queue,
                &links,
                total > 0 && links.triggers.iter().any(throttled),
                expiry.map(|(at, _)| at),
            ),
            scanning: cleared
                .as_ref()
                .and_then(|cleared| self.scan_progress(&cleared.key))
                .is_some_and(|scan| scan.result.is_none()),
            in_custody: cleared
                .and_then(|cleared| custody.get(&cleared.key).copied())
                .unwrap_or(0),
            acknowledged: hushes
                .get(account.name(), &queue.name, "dlq")
                .filter(|hush| still_holds(hush, queue)),
            queue: queue.clone(),
            links,
            expiry,
            mostly,
        }
    }

    /// Never asks AWS.
    pub async fn overview(&self, actor: &Actor) -> Result<Vec<AccountView>> {
        let (hushes, custody) = (self.hushes().await?, self.custody_counts().await?);
        let mut views = Vec::new();
        for account in self.accounts_of(actor).collect_vec() {
            let mut unlisted = if custody.is_empty() {
                Vec::new()
            } else {
                self.unlisted_queues(account).await?
            };
            let snapshot = account.snapshot();
            unlisted.retain(|queue| custody.contains_key(&account.key(queue)));
            let all = snapshot
                .queues
                .values()
                .filter(|queue| account.includes(queue))
                .chain(&unlisted);
            let visible =
                all.filter(|queue| self.may(actor, Role::Viewer, account.name(), &queue.name));
            let mut queues = visible
                .map(|queue| self.queue_view(account, &snapshot, queue, &hushes, &custody))
                .collect_vec();
            queues.sort_by_cached_key(|view| std::cmp::Reverse(view.urgency()));
            views.push(AccountView { snapshot, queues });
        }
        Ok(views)
    }

    /// Each account's snapshot, for saying where a page's facts come from and how old they are.
    pub fn snapshots(&self, actor: &Actor) -> Vec<Arc<Snapshot>> {
        self.accounts_of(actor)
            .map(|account| account.snapshot())
            .collect()
    }

    pub fn account_label(&self, name: &str) -> model::AccountLabel {
        self.account_named(name)
            .map(|account| account.snapshot().account.clone())
            .unwrap_or_default()
    }

    /// Tells the poller that these queues, and so the list too, are on someone's screen.
    pub fn mark_viewed<'a>(&self, account: &str, queues: impl IntoIterator<Item = &'a str>) {
        if let Some(account) = self.account_named(account) {
            account.attention.lock().view(queues);
        }
    }

    /// As [`Self::mark_viewed`], for all the rows of a long list. The more there are, the less often each is read.
    pub fn mark_listed<'a>(&self, account: &str, queues: impl IntoIterator<Item = &'a str>) {
        if let Some(account) = self.account_named(account) {
            account.attention.lock().list(queues);
        }
    }

    /// For a command, which has no poller. Gives the accounts that could not be read, and why.
    pub async fn read_accounts(
        &self,
        actor: &Actor,
        with_wiring: bool,
    ) -> Vec<(String, model::Error)> {
        let read = |account: &Arc<Account>| {
            let account = account.clone();
            async move {
                account
                    .read_all()
                    .await
                    .map_err(|error| (account.name().into(), error))?;
                if with_wiring {
                    tokio::join!(account.read_wiring(), account.read_tags(account.urls()));
                }
                Ok(())
            }
        };
        let reads = self.accounts_of(actor).map(read).collect_vec();
        futures::future::join_all(reads)
            .await
            .into_iter()
            .filter_map(Result::err)
            .collect()
    }

    pub async fn queues(&self, actor: &Actor) -> Result<Vec<QueueSummary>> {
        let summary = |snapshot: &Snapshot, view: QueueView| {
            let (queue, read) = (&view.queue, view.queue.read_at.map(|_| view.queue.depth));
            QueueSummary {
                name: queue.name.clone(),
                account: snapshot.account.name.clone(),
                arn: read.map(|_| queue.arn.clone()),
                visible: read.map(|depth| depth.visible),
                in_flight: read.map(|depth| depth.in_flight),
                delayed: read.map(|depth| depth.delayed),
                dead_letter_queue: queue.dlq_name().map(Into::into),
                is_dlq: view.is_dlq(),
                sources: view.links.sources.clone(),
                consumers: view
                    .links
                    .triggers
                    .iter()
                    .map(|trigger| trigger.function().into())
                    .chain(view.links.worker_logs.clone())
                    .collect(),
                in_custody: view.in_custody,
                verdict: view.verdict.as_ref().map(|verdict| verdict.text.clone()),
                read_at: queue.read_at,
                error: queue.problem.as_ref().map(ToString::to_string),
            }
        };
        Ok(self
            .overview(actor)
            .await?
            .into_iter()
            .flat_map(|account| {
                account
                    .queues
                    .into_iter()
                    .map(move |view| summary(&account.snapshot, view))
            })
            .collect())
    }

    pub async fn queue_page(&self, actor: &Actor, address: &Address) -> Result<QueuePage> {
        let cleared = self
            .clear_at(actor, Role::Viewer, address, Place::Custody)
            .await?;
        let account = cleared.account.clone();
        let (snapshot, queue, hushes) = (account.snapshot(), &cleared.queue, self.hushes().await?);
        account.attention.lock().view([queue.name.as_str()]);
        let scanned = self.may(actor, Role::Reader, account.name(), &queue.name)
            && self.view(&cleared, Place::Queue).await?.is_some();
        let view = self.queue_view(
            &account,
            &snapshot,
            queue,
            &hushes,
            &self.custody_counts().await?,
        );
        let move_tasks = if view.links.sources.is_empty() {
            Vec::new()
        } else {
            self.known_move_tasks(&cleared).await
        };
        // A scan that was refused for a move task is no news once the task is over.
        let is_outdated = |scan: &ScanProgress| {
            matches!(&scan.result, Some(Err(error)) if error.kind == ErrorKind::Conflict)
                && move_tasks.first().is_some_and(|task| !task.is_running())
        };
        Ok(QueuePage {
            hazard: cleared.hazard(),
            outage: account.outage(),
            scan: self
                .scan_progress(&cleared.key)
                .filter(|scan| !is_outdated(scan)),
            jobs: self.jobs_where(actor, Some(&cleared.key), 0, 20).await?,
            move_tasks,
            findings: super::checks::around_queue(&snapshot, queue)
                .into_iter()
                .filter(|finding| self.may_see(actor, finding) && hushes.muting(finding).is_none())
                .collect(),
            runbook: self
                .config
                .rules(account.name(), &queue.name)
                .find_map(|rule| Some(rule.runbook.as_ref()?.to_string())),
            scanned,
            snapshot,
            view,
        })
    }

    /// Functions and workers that read a queue, or that a topic or a DLQ is wired to.
    pub fn consumers(&self, actor: &Actor) -> Vec<ConsumerView> {
        let of_account = |account: &Arc<Account>| {
            let (snapshot, health) = (account.snapshot(), self.watch.health(account.name()));
            let mut found =
                std::collections::BTreeMap::<String, (Option<Function>, Vec<String>)>::new();
            for name in snapshot
                .queues
                .keys()
                .filter(|name| self.may(actor, Role::Viewer, account.name(), name))
            {
                for source in Source::of_queue(&snapshot, name) {
                    found
                        .entry(source.name().into())
                        .or_insert((source.function, Vec::new()))
                        .1
                        .push(name.clone());
                }
            }
            let is_wired = |function: &&Function| {
                !function.failure_targets.is_empty()
                    || snapshot
                        .subscriptions
                        .iter()
                        .any(|s| model::function_name(&s.endpoint) == function.name)
            };
            for function in snapshot
                .functions
                .values()
                .filter(is_wired)
                .filter(|_| self.may(actor, Role::Viewer, account.name(), "*"))
            {
                found
                    .entry(function.name.clone())
                    .or_insert((Some(function.clone()), Vec::new()));
            }
            let view = |(name, (function, queues)): (String, _)| ConsumerView {
                account: account.name().into(),
                health: health.get(&name).copied(),
                name,
                function,
                queues,
            };
            found.into_iter().map(view).collect_vec()
        };
        self.accounts_of(actor).flat_map(of_account).collect()
    }

    pub async fn consumer(&self, actor: &Actor, address: &Address) -> Result<ConsumerView> {
        let (account, source) = self.clear_consumer(actor, Role::Viewer, address).await?;
        let known = self
            .consumers(actor)
            .into_iter()
            .find(|view| view.account == account.name() && view.name == source.name());
        Ok(known.unwrap_or(ConsumerView {
            account: account.name().into(),
            name: source.name().into(),
            function: source.function,
            queues: Vec::new(),
            health: None,
        }))
    }
}
