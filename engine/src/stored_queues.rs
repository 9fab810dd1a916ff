//! Custody and the archive outlive their queue, and can be read while AWS cannot.

use std::sync::Arc;

use itertools::Itertools;
use model::{Actor, Address, Error, ErrorKind, Kind, Place, Queue, Request, Result, Role, short_name};

use crate::{Engine, access::Cleared, account::Account};

impl Engine {
    /// The queues of an account that jobs have acted on, with no more than a name and an ARN. `problem` says why.
    pub(crate) async fn stored_queues(&self, account: &Account, problem: &Error) -> Result<Vec<Queue>> {
        // Tags cannot be checked while AWS is silent.
        if problem.kind != ErrorKind::NotFound && !account.config.tags.is_empty() {
            return Ok(Vec::new());
        }
        let (prefix, snapshot) = (account.key_of(""), account.snapshot());
        // A renamed account is recognised by its id.
        let is_own = |name: &str| {
            name == account.name() || (self.account_named(name).is_none() && snapshot.account.id.is_some())
        };
        let queue = |arn: &str| Queue {
            name: short_name(arn).into(),
            arn: arn.into(),
            problem: Some(problem.clone()),
            ..Queue::default()
        };
        let keys = self.keys_with_jobs().await?;
        let arns = keys.iter().filter(|(name, _)| is_own(name)).filter_map(|(_, key)| key.strip_prefix(&prefix));
        let is_let_in = |arn: &&str| {
            let known = snapshot.queues.get(short_name(arn));
            account.includes_name(short_name(arn)) && known.is_none_or(|queue| account.includes(queue))
        };
        Ok(arns.unique().filter(|arn| !account.is_elsewhere(arn)).filter(is_let_in).map(queue).collect())
    }

    async fn clear_stored(&self, actor: &Actor, role: Role, address: &Address, problem: Error) -> Result<Cleared> {
        let accounts = match problem.kind {
            ErrorKind::Forbidden | ErrorKind::Question | ErrorKind::Invalid => return Err(problem),
            ErrorKind::NotFound => self.candidates(actor, address).cloned().collect(),
            _ => vec![self.account_for(actor, address).await?],
        };
        let (name, mut found) = (short_name(&address.name), Vec::new());
        for account in accounts.into_iter().filter(|account| !account.is_elsewhere(&address.name)) {
            let queues = self.stored_queues(&account, &problem).await?.into_iter().filter(|queue| queue.name == name);
            found.extend(queues.map(|queue| Cleared {
                key: account.key(&queue),
                account: account.clone(),
                queue: Arc::new(queue),
            }));
        }
        let cleared = found.into_iter().exactly_one().map_err(|_| problem)?;
        self.authorize(actor, role, cleared.account.name(), name).map(|()| cleared)
    }

    /// As [`Self::clear`], for the messages in this place.
    pub(crate) async fn clear_at(&self, actor: &Actor, role: Role, address: &Address, place: Place) -> Result<Cleared> {
        match self.clear(actor, role, address).await {
            Err(problem) if place != Place::Queue => self.clear_stored(actor, role, address, problem).await,
            cleared => cleared,
        }
    }

    /// For a request whose queue could not be had. One that sends needs AWS, but need not need that queue.
    pub(crate) async fn clear_despite(
        &self,
        actor: &Actor,
        role: Role,
        (request, address): (&Request, &Address),
        problem: Error,
    ) -> Result<Cleared> {
        let needs_queue = request.from == Place::Queue || matches!(request.kind, Kind::Restore | Kind::PutBack);
        match needs_queue || (request.kind.sends() && problem.kind != ErrorKind::NotFound) {
            true => Err(problem),
            false => self.clear_stored(actor, role, address, problem).await,
        }
    }
}
