//! Who may receive from a queue whose messages may be healthy. SQS has no peek, so a look is a receive.

use model::{Actor, Address, Error, ErrorKind, Result, Role, Trigger, short_name, words};

use crate::{Engine, access::Cleared};

/// With fewer, a look and one failed try use up a healthy message's receives.
const FEWEST_RECEIVES: u32 = 3;

impl Cleared {
    /// What receiving from this queue could do to healthy messages. None only for a DLQ that nothing reads.
    pub fn hazard(&self) -> Option<String> {
        let name = &self.queue.name;
        let links = self.account.snapshot().links(name);
        let has_consumer =
            links.triggers.iter().any(Trigger::is_enabled) || !links.worker_logs.is_empty();
        if let Some(policy) = &self.queue.redrive_policy {
            Some(format!(
                "Reading {name} uses up one of each message's {} receives, so it can push healthy messages into {}. It also hides them from their consumer meanwhile.",
                policy.max_receives,
                short_name(&policy.dlq_arn)
            ))
        } else if has_consumer {
            Some(format!(
                "Reading {name} hides its messages from their consumer until the read ends."
            ))
        } else if links.dlq_basis.is_none() {
            Some(format!(
                "{name} is not known to be a DLQ. It may have a consumer, and reading would hide messages from it."
            ))
        } else {
            None
        }
    }

    /// Only a function or a subscription may say that this queue is a DLQ, and a command has not read those.
    pub async fn learn_whether_dlq(&self) {
        let links = self.account.snapshot().links(&self.queue.name);
        let is_live = self.queue.redrive_policy.is_some() || !links.triggers.is_empty();
        if links.dlq_basis.is_none() && !is_live {
            self.account.ensure_wiring().await;
        }
    }

    fn refuse_last_receives(&self) -> Result<()> {
        match &self.queue.redrive_policy {
            Some(policy) if policy.max_receives < FEWEST_RECEIVES => {
                let message = format!(
                    "{} allows each message only {}, so reading it can push healthy messages into {}.",
                    self.queue.name,
                    words::plural(policy.max_receives, "receive"),
                    short_name(&policy.dlq_arn)
                );
                let remedy =
                    format!("Raise its maxReceiveCount to {FEWEST_RECEIVES} or more first.");
                Err(ErrorKind::Conflict.error(message, remedy))
            }
            _ => Ok(()),
        }
    }

    /// For an operator who is about to receive from this queue.
    pub fn confirm_live(&self, confirmed: bool) -> Result<()> {
        self.refuse_last_receives()?;
        match self.hazard() {
            Some(hazard) if !confirmed => {
                Err(ErrorKind::Question.error(hazard, "Confirm it to go on."))
            }
            _ => Ok(()),
        }
    }
}

impl Engine {
    /// For a reader who is about to scan this queue.
    pub(super) fn allow_scan(
        &self,
        actor: &Actor,
        cleared: &Cleared,
        confirmed: bool,
    ) -> Result<()> {
        if let Some(hazard) = cleared.hazard() {
            self.authorize(
                actor,
                Role::Operator,
                cleared.account.name(),
                &cleared.queue.name,
            )
            .map_err(|error| Error {
                message: format!("{hazard} {}", error.message),
                ..error
            })?;
        }
        cleared.confirm_live(confirmed)
    }

    /// What a scan could do to healthy messages, which is what `live` confirms. An error if confirming would not do.
    pub async fn hazard(&self, actor: &Actor, queue: &Address) -> Result<Option<String>> {
        let cleared = self.clear(actor, Role::Reader, queue).await?;
        self.allow_scan(actor, &cleared, true)?;
        Ok(cleared.hazard())
    }
}
