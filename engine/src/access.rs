//! The one place that decides who may do what.

use std::sync::Arc;

use model::{Actor, Address, ErrorKind, Grant, Place, Queue, Result, Role, short_name};

use crate::{Engine, account::Account, config::matches};

/// A queue that an actor has been cleared to use.
#[derive(Clone)]
pub(crate) struct Cleared {
    pub account: Arc<Account>,
    pub queue: Arc<Queue>,
    /// Endpoint and ARN: what the store knows the queue by.
    pub key: String,
}

impl Cleared {
    /// Jobs on a queue's messages take turns under this lock, wherever those are: a message can be in custody or the
    /// archive and in the queue at once. The lock named `key` is the sweep's, and is taken after this one.
    pub fn jobs_lock(&self) -> String {
        format!("{} jobs", self.key)
    }
}

impl Engine {
    pub fn may(&self, actor: &Actor, role: Role, account: &str, queue: &str) -> bool {
        self.authorize(actor, role, account, queue).is_ok()
    }

    pub fn authorize(&self, actor: &Actor, role: Role, account: &str, queue: &str) -> Result<()> {
        let forbid = |message: String, remedy| Err(ErrorKind::Forbidden.error(message, remedy));
        if !actor
            .grants
            .iter()
            .any(|g| g.role >= role && matches(&g.accounts, account) && matches(&g.queues, queue))
        {
            let queue = if queue == "*" { "every queue" } else { queue };
            let accounts = if account == "*" {
                " in every account"
            } else {
                ""
            };
            forbid(
                format!(
                    "{} does not have the {role} role on {queue}{accounts}.",
                    actor.name
                ),
                "Ask whoever runs Nixie for a grant.",
            )
        } else if role == Role::Operator && self.config.read_only {
            forbid(
                "Nixie is running read-only, so it changes nothing.".into(),
                "Run it without --read-only to make changes.",
            )
        } else if role > Role::Viewer
            && self
                .config
                .rules(account, queue)
                .any(|rule| rule.counts_only)
        {
            forbid(
                format!("{queue} is marked counts-only, so Nixie neither reads nor changes it."),
                "Change its rule in the configuration.",
            )
        } else {
            Ok(())
        }
    }

    /// A token can be given any role, so managing tokens and sessions takes them all. It changes nothing in AWS, and
    /// a read-only server needs tokens too.
    pub(crate) fn authorize_sign_ins(&self, actor: &Actor) -> Result<()> {
        let is_everything = |grant: &Grant| {
            grant.role == Role::Operator && grant.accounts == "*" && grant.queues == "*"
        };
        if actor.grants.iter().any(is_everything) {
            return Ok(());
        }
        Err(ErrorKind::Forbidden.error(
            format!(
                "{} does not have the operator role on every queue in every account.",
                actor.name
            ),
            "Ask whoever runs Nixie to do it.",
        ))
    }

    /// For what belongs to a whole account and not to one queue, such as its status.
    pub(crate) fn accounts_of<'a>(
        &'a self,
        actor: &'a Actor,
    ) -> impl Iterator<Item = &'a Arc<Account>> {
        self.accounts.iter().filter(|account| {
            actor
                .grants
                .iter()
                .any(|grant| matches(&grant.accounts, account.name()))
        })
    }

    /// Checks no role.
    pub(crate) fn account_named(&self, name: &str) -> Option<&Arc<Account>> {
        self.accounts.iter().find(|account| account.name() == name)
    }

    /// The account that an address means. An unnamed one must be the only one to have such a queue.
    pub(crate) async fn account_for(
        &self,
        actor: &Actor,
        address: &Address,
    ) -> Result<Arc<Account>> {
        self.account_at(actor, address, Place::Queue).await
    }

    /// As [`Self::account_for`]. For custody and the archive, a deleted queue counts too.
    pub(crate) async fn account_at(
        &self,
        actor: &Actor,
        address: &Address,
        place: Place,
    ) -> Result<Arc<Account>> {
        let named = |account: &&Arc<Account>| {
            address
                .account
                .as_ref()
                .is_none_or(|name| name == account.name())
        };
        let mut candidates: Vec<_> = self.accounts_of(actor).filter(named).collect();
        if candidates.len() > 1 {
            let has = async |account: &Account| {
                let is_live = account.may_have(&address.name).await;
                Result::<_>::Ok(
                    is_live
                        || (place != Place::Queue
                            && self
                                .stored_arn(account, &address.name, true)
                                .await?
                                .is_some()),
                )
            };
            let has = futures::future::try_join_all(candidates.iter().map(|account| has(account)))
                .await?;
            let having: Vec<_> = candidates
                .iter()
                .zip(has)
                .filter_map(|(account, has)| has.then_some(*account))
                .collect();
            candidates = if having.is_empty() {
                vec![candidates[0]]
            } else {
                having
            };
        }
        match candidates[..] {
            [account] => Ok(account.clone()),
            [] if actor.grants.is_empty() => Err(ErrorKind::Forbidden.error(
                format!("{} has no role.", actor.name),
                "Ask whoever runs Nixie for a grant.",
            )),
            [] => {
                let message = format!(
                    "There is no account named {}.",
                    address.account.as_deref().unwrap_or_default()
                );
                Err(ErrorKind::NotFound.error(message, "Use a name from the configuration."))
            }
            _ => {
                let names = candidates
                    .iter()
                    .map(|account| account.name())
                    .collect::<Vec<_>>()
                    .join(", ");
                Err(ErrorKind::Question.error(
                    format!("{} may be in any of these accounts: {names}.", address.name),
                    "Name one: --account on the command line, or account in the API.",
                ))
            }
        }
    }

    /// The account and plain name of the queue that an address means, for someone with this role on it.
    pub async fn locate(
        &self,
        actor: &Actor,
        role: Role,
        address: &Address,
        place: Place,
    ) -> Result<Address> {
        let cleared = self.clear_at(actor, role, address, place).await?;
        Ok(Address {
            account: Some(cleared.account.name().into()),
            name: cleared.queue.name.clone(),
        })
    }

    /// The queue as last seen. AWS is asked only if it has not been seen at all.
    pub(crate) async fn clear(
        &self,
        actor: &Actor,
        role: Role,
        address: &Address,
    ) -> Result<Cleared> {
        self.clear_in(
            actor,
            role,
            self.account_for(actor, address).await?,
            &address.name,
            false,
        )
        .await
    }

    /// The queue and its neighbours as they are now.
    pub(crate) async fn clear_fresh(
        &self,
        actor: &Actor,
        role: Role,
        address: &Address,
    ) -> Result<Cleared> {
        self.clear_in(
            actor,
            role,
            self.account_for(actor, address).await?,
            &address.name,
            true,
        )
        .await
    }

    pub(crate) async fn clear_in(
        &self,
        actor: &Actor,
        role: Role,
        account: Arc<Account>,
        name: &str,
        fresh: bool,
    ) -> Result<Cleared> {
        self.authorize(actor, role, account.name(), short_name(name))?;
        if let Some(problem) = account
            .outage()
            .filter(|_| !fresh && account.known(name).is_none())
        {
            return Err(problem);
        }
        let queue = account.queue(name, fresh).await?;
        Ok(Cleared {
            key: account.key(&queue),
            account,
            queue,
        })
    }
}
