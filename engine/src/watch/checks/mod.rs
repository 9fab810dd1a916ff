//! Configuration checks. Each finding gives the values found, what will go wrong, and a command that fixes it.

mod policy;
mod probes;
mod settings;

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use model::{Actor, Finding, Panel, Queue, Result, Role, Severity, Snapshot, Time};
use settings::of_queue;

use crate::{Engine, account::Account, clock};

/// Probes cost money, so they are repeated this seldom while no setting changes.
const PROBE_EVERY: Duration = Duration::from_secs(300);

/// The rules that cannot be checked without each part of the snapshot.
const NEEDS: [(Panel, &[&str]); 5] = [
    (Panel::Queues, &["queues"]),
    (Panel::Tags, &["queues"]),
    (
        Panel::Triggers,
        &[
            "visibility-timeout",
            "partial-batch",
            "trigger-disabled",
            "reserved-concurrency",
            "duplicate-processing",
            "backlog-unread",
        ],
    ),
    (Panel::Functions, &["async-failures"]),
    (
        Panel::Subscriptions,
        &[
            "topic-cannot-send",
            "subscription-failures",
            "async-failures",
        ],
    ),
];

pub struct Checks {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Some checks have yet to end, so having no findings is no pass.
    pub running: bool,
    /// When the oldest fact behind them was read.
    pub read_at: Option<Time>,
}

/// What the checks that ask AWS something more have found.
pub(super) struct Probed {
    findings: Vec<Finding>,
    at: Time,
}

/// Collects one account's findings.
struct Report<'a> {
    snapshot: &'a Snapshot,
    findings: Vec<Finding>,
}

impl<'a> Report<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            findings: Vec::new(),
        }
    }

    fn add(
        &mut self,
        rule: &'static str,
        severity: Severity,
        resource: &str,
        message: String,
        fix: Option<String>,
    ) {
        self.findings.push(Finding {
            account: self.snapshot.account.name.clone(),
            is_queue: self.snapshot.queues.contains_key(resource),
            resource: resource.into(),
            fix: fix.map(|command| in_region(&command, self.snapshot)),
            muted: None,
            rule,
            severity,
            message,
        });
    }

    fn not_run(&mut self, rules: &[&'static str], why: impl std::fmt::Display) {
        rules.iter().for_each(|rule| {
            self.add(
                rule,
                Severity::NotRun,
                "*",
                format!("Not checked. {why}"),
                None,
            )
        });
    }
}

/// Only where a command starts, since a policy that it quotes may say "aws" too.
fn in_region(commands: &str, snapshot: &Snapshot) -> String {
    let region = snapshot.account.region.as_deref().unwrap_or_default();
    let aws = format!("aws --region {region} ");
    commands
        .replacen("aws ", &aws, 1)
        .replace(" && aws ", &format!(" && {aws}"))
}

/// One word for a shell, whatever it holds.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn set_attribute(queue: &Queue, name: &str, value: impl ToString) -> Option<String> {
    let attributes = serde_json::json!({name: value.to_string()}).to_string();
    Some(format!(
        "aws sqs set-queue-attributes --queue-url {} --attributes {}",
        quoted(&queue.url),
        quoted(&attributes)
    ))
}

/// The checks that need no call, on a queue, on those that dead-letter to it, and on their consumers.
pub(super) fn around_queue(snapshot: &Snapshot, queue: &Queue) -> Vec<Finding> {
    let (mut report, links) = (Report::new(snapshot), snapshot.links(&queue.name));
    let sources = links
        .sources
        .iter()
        .filter_map(|name| snapshot.queues.get(name))
        .map(|source| &**source);
    let mut functions = BTreeSet::new();
    for queue in [queue].into_iter().chain(sources) {
        report.findings.extend(of_queue(snapshot, queue));
        functions.extend(
            snapshot
                .links(&queue.name)
                .triggers
                .iter()
                .map(|trigger| trigger.function().to_owned()),
        );
    }
    settings::of_functions(&mut report, functions.iter().map(String::as_str));
    report.findings
}

/// The checks that need no call, on a whole account.
fn of_settings(account: &Account, snapshot: &Snapshot) -> Vec<Finding> {
    let mut report = Report::new(snapshot);
    for (panel, rules) in NEEDS {
        if let Some(error) = snapshot.problems.get(&panel) {
            report.not_run(rules, error);
        }
    }
    for queue in snapshot
        .queues
        .values()
        .filter(|queue| account.includes(queue))
    {
        report.findings.extend(of_queue(snapshot, queue));
    }
    settings::of_functions(&mut report, snapshot.functions.keys().map(String::as_str));
    settings::of_subscriptions(&mut report);
    report.findings
}

/// Changes when a setting that the probes go by does, so that their findings never outlive it.
fn digest(snapshot: &Snapshot) -> u64 {
    let mut hasher = DefaultHasher::new();
    for queue in snapshot.queues.values() {
        let links = snapshot.links(&queue.name);
        (&queue.arn, queue.dlq_name(), queue.receive_wait).hash(&mut hasher);
        (links.dlq_basis.is_some(), links.triggers.len()).hash(&mut hasher);
    }
    hasher.finish()
}

impl Engine {
    pub(super) fn may_see(&self, actor: &Actor, finding: &Finding) -> bool {
        let queues = if finding.is_queue {
            &finding.resource
        } else {
            "*"
        };
        finding.resource == "*" || self.may(actor, Role::Viewer, &finding.account, queues)
    }

    async fn run_probes(self, account: Arc<Account>, snapshot: Arc<Snapshot>) -> Arc<Probed> {
        let at = clock::now();
        let mut report = Report::new(&snapshot);
        self.probe(&account, &mut report).await;
        Arc::new(Probed {
            findings: report.findings,
            at,
        })
    }

    /// Reads what the snapshot lacks, as it does just after a start.
    async fn survey(&self, account: &Arc<Account>, patience: Duration) {
        let surveyed = account.clone();
        // A failure is kept in the snapshot.
        let read = async move { drop(surveyed.ensure_links().await) };
        self.watch
            .surveys
            .get(account.name().into(), Duration::ZERO, patience, read)
            .await;
    }

    async fn check_account(&self, account: &Arc<Account>, patience: Duration) -> Checks {
        let is_dark = |snapshot: &Snapshot| snapshot.problems.contains_key(&Panel::Queues);
        if !account.snapshot().is_surveyed() && !is_dark(&account.snapshot()) {
            self.survey(account, patience).await;
        }
        let snapshot = account.snapshot();
        let counted_at = snapshot.queues.values().filter_map(|queue| queue.read_at);
        let mut checks = Checks {
            findings: of_settings(account, &snapshot),
            running: !is_dark(&snapshot),
            read_at: counted_at.chain(snapshot.wired_at).min(),
        };
        if is_dark(&snapshot) || !snapshot.is_surveyed() {
            return checks;
        }
        let key = (account.name().to_owned(), digest(&snapshot));
        let probe = self.clone().run_probes(account.clone(), snapshot);
        if let Some(probed) = self
            .watch
            .probes
            .get(key, PROBE_EVERY, patience, probe)
            .await
        {
            checks.findings.extend(probed.findings.iter().cloned());
            checks.running = false;
            checks.read_at = checks.read_at.min(Some(probed.at));
        }
        checks
    }

    /// What has been found by the end of `patience`.
    pub async fn checks(&self, actor: &Actor, patience: Duration) -> Result<Checks> {
        let runs: Vec<_> = self
            .accounts_of(actor)
            .map(|account| self.check_account(account, patience))
            .collect();
        let accounts = futures::future::join_all(runs).await;
        let hushes = self.hushes().await?;
        let mut all = Checks {
            findings: Vec::new(),
            running: accounts.iter().any(|checks| checks.running),
            read_at: accounts.iter().filter_map(|checks| checks.read_at).min(),
        };
        for finding in accounts.into_iter().flat_map(|checks| checks.findings) {
            if self.may_see(actor, &finding) {
                all.findings.push(Finding {
                    muted: hushes.muting(&finding),
                    ..finding
                });
            }
        }
        all.findings.sort_by_cached_key(|finding| {
            (
                finding.muted.is_some(),
                finding.severity,
                finding.resource.clone(),
            )
        });
        Ok(all)
    }

    /// Worst first. None while some check is still going after `patience`.
    pub async fn findings(
        &self,
        actor: &Actor,
        patience: Duration,
    ) -> Result<Option<Vec<Finding>>> {
        let checks = self.checks(actor, patience).await?;
        Ok((!checks.running).then_some(checks.findings))
    }

    /// Makes the next look at the findings run the checks again.
    pub async fn check_again(&self, actor: &Actor) {
        self.read_accounts(actor, true).await;
        self.watch.probes.clear();
    }
}
