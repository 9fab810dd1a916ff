//! Configuration checks. Each finding gives the values found, what will go wrong, and a command that fixes it.

mod policy;
mod probes;
mod settings;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use model::{Actor, Finding, Panel, Queue, Result, Role, Severity, Snapshot};
use settings::of_queue;

use crate::{Engine, account::Account};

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
        let region = self.snapshot.account.region.as_deref().unwrap_or_default();
        self.findings.push(Finding {
            account: self.snapshot.account.name.clone(),
            is_queue: self.snapshot.queues.contains_key(resource),
            resource: resource.into(),
            fix: fix.map(|command| command.replace("aws ", &format!("aws --region {region} "))),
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

impl Engine {
    pub(super) fn may_see(&self, actor: &Actor, finding: &Finding) -> bool {
        let queues = if finding.is_queue {
            &finding.resource
        } else {
            "*"
        };
        finding.resource == "*" || self.may(actor, Role::Viewer, &finding.account, queues)
    }

    async fn check_account(self, account: Arc<Account>) -> Arc<Vec<Finding>> {
        account.ensure_wiring().await;
        let snapshot = account.snapshot();
        let mut report = Report::new(&snapshot);
        let needs: [(Panel, &[&str]); 4] = [
            (Panel::Queues, &["queues"]),
            (
                Panel::Triggers,
                &[
                    "visibility-timeout",
                    "partial-batch",
                    "trigger-disabled",
                    "reserved-concurrency",
                    "duplicate-processing",
                ],
            ),
            (Panel::Functions, &["async-failures"]),
            (
                Panel::Subscriptions,
                &["topic-cannot-send", "subscription-failures"],
            ),
        ];
        needs
            .iter()
            .filter_map(|(panel, rules)| Some((snapshot.problems.get(panel)?, rules)))
            .for_each(|(error, rules)| report.not_run(rules, error));
        report.findings.extend(
            snapshot
                .queues
                .values()
                .filter(|queue| account.includes(queue))
                .flat_map(|queue| of_queue(&snapshot, queue)),
        );
        settings::of_functions(&mut report, snapshot.functions.keys().map(String::as_str));
        settings::of_subscriptions(&mut report);
        self.probe(&account, &mut report).await;
        Arc::new(report.findings)
    }

    /// Worst first. None while the first run is still going after `patience`.
    pub async fn findings(
        &self,
        actor: &Actor,
        patience: Duration,
    ) -> Result<Option<Vec<Finding>>> {
        let read = self.accounts_of(actor).filter(|account| {
            account.snapshot().listed_at.is_some() || !account.snapshot().problems.is_empty()
        });
        let runs = read.map(|account| {
            self.watch.findings.get(
                account.name().into(),
                Duration::from_secs(300),
                patience,
                self.clone().check_account(account.clone()),
            )
        });
        let Some(all) = futures::future::join_all(runs.collect::<Vec<_>>())
            .await
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
        else {
            return Ok(None);
        };
        let hushes = self.hushes().await?;
        let mut findings: Vec<Finding> = all
            .iter()
            .flat_map(|findings| findings.iter())
            .filter(|finding| self.may_see(actor, finding))
            .map(|f| Finding {
                muted: hushes.muting(f),
                ..f.clone()
            })
            .collect();
        findings.sort_by(|a, b| {
            (a.muted.is_some(), a.severity, &a.resource).cmp(&(
                b.muted.is_some(),
                b.severity,
                &b.resource,
            ))
        });
        Ok(Some(findings))
    }

    /// Makes the next look at the findings run the checks again.
    pub async fn check_again(&self, actor: &Actor) {
        self.read_accounts(actor, true).await;
        self.watch.findings.clear();
    }
}
