//! Custody and the archive outlive their queue, and can be read while AWS cannot. With no queue to look at, the store
//! must show whose they are.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use model::{
    Actor, Address, Error, ErrorKind, Kind, Place, Queue, Request, Result, Role, short_name,
};

use crate::{Engine, access::Cleared, account::Account, aws::region_and_owner, store::read_json};

/// A queue's key, with an account's name and tag filter under which a job acted on it.
type Record = (String, String, Option<BTreeMap<String, String>>);

fn known_only_by(arn: &str, problem: Error) -> Arc<Queue> {
    Arc::new(Queue {
        name: short_name(arn).into(),
        arn: arn.into(),
        problem: Some(problem),
        ..Queue::default()
    })
}

impl Engine {
    /// The ARNs of an account's queues that jobs have acted on. Only those have anything in the store.
    pub(crate) async fn stored_arns(&self, account: &Account) -> Result<Vec<String>> {
        let select =
            "SELECT DISTINCT queue_key, account, tag_filter FROM jobs WHERE state != 'preview'";
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?, read_json(row, 2)?));
        let records: Vec<Record> = self
            .store
            .durable
            .run(move |db| db.prepare_cached(select)?.query_map([], read)?.collect())
            .await?;
        let (prefix, snapshot, knows_id) = (
            account.key_of(""),
            account.snapshot(),
            account.id().is_some(),
        );
        let own = |(key, name, had): Record| {
            let (arn, had) = (key.strip_prefix(&prefix)?, had.unwrap_or_default());
            let tags = snapshot
                .queues
                .get(short_name(arn))
                .map_or(&had, |queue| &queue.tags);
            let passes_filters = account.lets_in(short_name(arn), tags);
            (passes_filters && (knows_id || name == account.name()) && !account.is_elsewhere(arn))
                .then(|| arn.into())
        };
        Ok(records.into_iter().filter_map(own).unique().collect())
    }

    /// Those that AWS does not list. Each has no more than a name, an ARN and the reason.
    pub(crate) async fn unlisted_queues(&self, account: &Account) -> Result<Vec<Arc<Queue>>> {
        let snapshot = account.snapshot();
        let deleted = || {
            let remedy = "Its messages in custody can still be redriven, exported or erased.";
            snapshot
                .listed_at
                .map(|_| ErrorKind::NotFound.error("AWS no longer has this queue.", remedy))
        };
        let Some(problem) = account.outage().or_else(deleted) else {
            return Ok(Vec::new());
        };
        let arns = self.stored_arns(account).await?.into_iter();
        let unlisted = arns.filter(|arn| !snapshot.queues.contains_key(short_name(arn)));
        Ok(unlisted
            .map(|arn| known_only_by(&arn, problem.clone()))
            .collect())
    }

    /// The stored queue that an address means. `is_up` says that AWS answers, and so can tell whose the credentials are.
    pub(crate) async fn stored_arn(
        &self,
        account: &Account,
        address: &str,
        is_up: bool,
    ) -> Result<Option<String>> {
        if region_and_owner(address).is_err() {
            return Ok(None);
        }
        if is_up && !account.is_elsewhere(address) {
            account.learn_id().await;
        }
        let is_meant = |arn: &String| {
            short_name(arn) == short_name(address)
                && (arn == address || !address.starts_with("arn:"))
        };
        let arn = self
            .stored_arns(account)
            .await?
            .into_iter()
            .filter(is_meant)
            .exactly_one()
            .ok();
        Ok(arn.filter(|_| !account.is_elsewhere(address)))
    }

    /// Clears the live queue, and failing that the stored one if `will_do` says so of the failure.
    async fn clear_live_or_stored(
        &self,
        actor: &Actor,
        role: Role,
        (address, place): (&Address, Place),
        fresh: bool,
        will_do: impl Fn(&Error) -> bool,
    ) -> Result<Cleared> {
        let (account, name) = (
            self.account_at(actor, address, place).await?,
            &*address.name,
        );
        let problem = match self
            .clear_in(actor, role, account.clone(), name, fresh)
            .await
        {
            Err(problem) if place != Place::Queue && will_do(&problem) => problem,
            cleared => return cleared,
        };
        self.authorize(actor, role, account.name(), short_name(name))?;
        let Some(arn) = self
            .stored_arn(&account, name, problem.kind == ErrorKind::NotFound)
            .await?
        else {
            return Err(problem);
        };
        // The same settings may have led to another AWS account when these were stored.
        if role == Role::Operator && account.id().is_none() && name != arn {
            let remedy = format!(
                "{} To change what Nixie has stored of it meanwhile, name it as {arn}.",
                problem.remedy
            );
            return Err(Error { remedy, ..problem });
        }
        Ok(Cleared {
            key: account.key_of(&arn),
            account,
            queue: known_only_by(&arn, problem),
        })
    }

    /// As [`Self::clear`], for the messages in this place.
    pub(crate) async fn clear_at(
        &self,
        actor: &Actor,
        role: Role,
        address: &Address,
        place: Place,
    ) -> Result<Cleared> {
        self.clear_live_or_stored(actor, role, (address, place), false, |_| true)
            .await
    }

    /// As [`Self::clear_at`], for a job. One that sends needs AWS, but may not need its own queue.
    pub(crate) async fn clear_for(
        &self,
        actor: &Actor,
        role: Role,
        (request, address): (&Request, &Address),
        fresh: bool,
    ) -> Result<Cleared> {
        let needs_queue = matches!(request.kind, Kind::Restore | Kind::PutBack);
        let will_do = |problem: &Error| {
            !needs_queue && (problem.kind == ErrorKind::NotFound || !request.kind.sends())
        };
        let cleared = self
            .clear_live_or_stored(actor, role, (address, request.from), fresh, will_do)
            .await?;
        if request.sweeps() {
            cleared.learn_whether_dlq().await;
        }
        Ok(cleared)
    }
}
