//! A worker that reads several queues writes all their errors into one log, and not everyone may read them all.

use model::{Grant, Result};

use super::View;
use crate::{config::matches, logs::Source};

impl View {
    /// The grants that cover this queue, but not every queue.
    fn narrow_grants(&self) -> impl Iterator<Item = &Grant> {
        self.engine.config.grant.iter().filter(|grant| {
            grant.queues != "*"
                && matches(&grant.accounts, self.cleared.account.name())
                && matches(&grant.queues, &self.cleared.queue.name)
        })
    }

    /// Any queue's tag may name the same log group. The poller reads them all, but may not have yet.
    pub(super) async fn learn_who_shares(&self, source: &Source) -> Result<()> {
        if source.trigger.is_some() || self.narrow_grants().next().is_none() {
            return Ok(());
        }
        let account = &self.cleared.account;
        let mut tagged = self.engine.triage.tagged_accounts.lock().await;
        if !tagged.contains(account.name()) {
            account.ensure_links().await?;
            account.read_tags(account.urls()).await;
            tagged.insert(account.name().into());
        }
        Ok(())
    }

    /// Whether this worker logs errors that someone who sees this queue's causes may not see. Causes are the same for
    /// everyone, so the order of its lines must then tie no error to a message.
    pub(super) fn logs_what_some_may_not_see(&self, source: &Source) -> bool {
        let snapshot = self.cleared.account.snapshot();
        let queues = Source::queues_of(&snapshot, source.name());
        let misses_one = |grant: &Grant| queues.iter().any(|queue| !matches(&grant.queues, queue));
        // A function's invocation has one queue's messages.
        source.trigger.is_none() && queues.len() > 1 && self.narrow_grants().any(misses_one)
    }
}
