//! Works out each queue's neighbours, and which queues are DLQs.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use model::{DlqBasis, Links, Snapshot, short_name};
use regex::Regex;

use crate::config::QueueRule;

/// Names a queue's container workers' log groups, separated by spaces (a tag value cannot hold a comma).
const LOG_GROUPS_TAG: &str = "nixie:log-groups";

static DLQ_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)dlq|dead[-_]?letter|(^|[-_])error(\.fifo)?$").expect("a valid pattern")
});

pub(super) fn derive(snapshot: &Snapshot, rules: &[QueueRule]) -> HashMap<String, Arc<Links>> {
    let mut all: HashMap<&str, Links> = HashMap::new();
    let mut link = |arn: &str, basis: Option<DlqBasis>, add: &dyn Fn(&mut Links)| {
        // A queue of the same name in another account is another queue.
        if let Some(queue) = snapshot
            .queues
            .get(short_name(arn))
            .filter(|queue| queue.arn == arn)
        {
            let links = all.entry(&queue.name).or_default();
            links.dlq_basis = links.dlq_basis.or(basis);
            add(links);
        }
    };
    for queue in snapshot.queues.values() {
        if let Some(policy) = &queue.redrive_policy {
            link(&policy.dlq_arn, Some(DlqBasis::RedrivePolicy), &|links| {
                links.sources.push(queue.name.clone())
            });
        }
    }
    for (_, function) in snapshot
        .functions
        .iter()
        .filter(|(key, _)| !key.contains(':'))
    {
        for target in &function.failure_targets {
            link(target, Some(DlqBasis::Function), &|links| {
                links.failing_functions.push(function.name.clone())
            });
        }
    }
    for subscription in snapshot.subscriptions.iter() {
        link(&subscription.endpoint, None, &|links| {
            links.feeds.push(subscription.clone())
        });
        if let Some(dlq) = &subscription.dlq_arn {
            link(dlq, Some(DlqBasis::Subscription), &|links| {
                links.failing_subscriptions.push(subscription.clone())
            });
        }
    }
    for trigger in snapshot.triggers.iter() {
        link(&trigger.queue_arn, None, &|links| {
            links.triggers.push(trigger.clone())
        });
    }
    let finish = |queue: &Arc<model::Queue>| {
        let mut links = all.remove(queue.name.as_str()).unwrap_or_default();
        links.dlq_basis = links
            .dlq_basis
            .or_else(|| DLQ_NAME.is_match(&queue.name).then_some(DlqBasis::Name));
        links.worker_logs.extend(
            queue
                .tags
                .get(LOG_GROUPS_TAG)
                .into_iter()
                .flat_map(|tag| tag.split_whitespace())
                .map(Into::into),
        );
        for rule in rules
            .iter()
            .filter(|rule| rule.applies(&snapshot.account.name, &queue.name))
        {
            links.worker_logs.extend(rule.log_groups.iter().cloned());
            if let Some(source) = rule.source.as_ref().filter(|source| **source != queue.name) {
                links.dlq_basis = links.dlq_basis.or(Some(DlqBasis::Configuration));
                links.configured_source = Some(source.clone());
                let is_new =
                    snapshot.queues.contains_key(source) && !links.sources.contains(source);
                links.sources.extend(is_new.then(|| source.clone()));
            }
            links.dlq_basis = rule
                .dead_letter
                .map_or(links.dlq_basis, |is| is.then_some(DlqBasis::Configuration));
        }
        (queue.name.clone(), Arc::new(links))
    };
    snapshot.queues.values().map(finish).collect()
}
