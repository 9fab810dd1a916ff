//! A request that has been checked and authorized, on its way to becoming a job.

use std::collections::HashSet;

use model::{Actor, JobId, Kind, Preview, Rate, Request, Result, Role, Route};
use rusqlite::{Connection, params};

use super::{
    request::invalid,
    route::{Router, is_function, same_account},
    warnings,
};
use crate::{
    Engine, access::Cleared, clock, store::json, sweep::refuse_during_move_task, triage::hash,
};

/// A job that is not yet on record.
pub(crate) struct Draft {
    pub cleared: Cleared,
    pub request: Request,
    pub preview: Preview,
    author: String,
}

#[derive(Default)]
pub(crate) struct NewItem<'a> {
    pub id: &'a str,
    pub copy: Option<i64>,
    /// The job and item that keep it in custody or the archive.
    pub origin: Option<(i64, i64)>,
    pub cause: Option<&'a str>,
}

impl Draft {
    /// Blocks.
    pub fn insert(&self, db: &Connection) -> rusqlite::Result<JobId> {
        let (request, cleared) = (&self.request, &self.cleared);
        let same_effect = json(&(
            request.kind,
            request.from,
            &request.selection,
            &request.to,
            &request.group,
            &request.edits,
            &request.trigger,
            &request.function,
        ));
        let insert = "INSERT INTO jobs (kind, account, queue, queue_key, fingerprint, request, preview, state, author, complete, created_at, tag_filter) VALUES (?, ?, ?, ?, ?, ?, ?, 'preview', ?, ?, ?, ?)";
        let fingerprint = format!("{:x}", hash(&same_effect));
        let complete = !self.preview.partial && !self.preview.drains;
        let values = params![
            request.kind.to_string(),
            cleared.account.name(),
            cleared.queue.name,
            cleared.key,
            fingerprint,
            json(request),
            json(&self.preview),
            self.author,
            complete,
            clock::millis(),
            json(&cleared.account.config.tags)
        ];
        db.prepare(insert)?.insert(values).map(JobId)
    }

    /// Blocks.
    pub fn add_item(
        db: &Connection,
        job: JobId,
        seq: usize,
        item: NewItem,
    ) -> rusqlite::Result<()> {
        let insert = "INSERT INTO items (job, seq, message_id, state, copy, origin_job, origin_seq, cause) VALUES (?, ?, ?, 'waiting', ?, ?, ?, ?)";
        let (origin_job, origin_seq) = item.origin.unzip();
        db.prepare_cached(insert)?
            .execute(params![
                job.0, seq as i64, item.id, item.copy, origin_job, origin_seq, item.cause
            ])
            .map(drop)
    }

    /// Routes and warnings, for a job whose messages are not read beforehand.
    pub async fn survey_unread(&mut self, engine: &Engine) -> Result<()> {
        let (cleared, request) = (&self.cleared, &self.request);
        let targets = Router::new(engine, cleared, request, &self.preview)
            .await?
            .expected_targets();
        let (queues, snapshot) = (
            warnings::destinations(cleared, targets.clone()).await,
            cleared.account.snapshot(),
        );
        for to in queues.values().flatten() {
            self.preview.warnings.extend(warnings::about_destination(
                request,
                &cleared.queue,
                to,
                &snapshot,
            ));
            self.preview
                .warnings
                .extend(warnings::about_unread(&cleared.queue, to, &snapshot));
        }
        let (count, how) = match request.goes_home() {
            true => (0, "each message goes to its own source"),
            false => (self.preview.count, "the chosen destination"),
        };
        self.preview.routes = targets
            .into_iter()
            .map(|target| Route {
                target,
                count,
                how: how.into(),
            })
            .collect();
        let about_functions = warnings::about_functions(cleared, &self.preview.routes).await;
        self.preview.warnings.extend(about_functions);
        Ok(())
    }
}

impl Engine {
    /// Checks a request, and settles its queue, destination and defaults.
    pub(crate) async fn draft(&self, actor: &Actor, mut request: Request) -> Result<Draft> {
        self.check_request(&request)?;
        request.from = request.kind.only_place().unwrap_or(request.from);
        request.reason = self.checked_reason(request.reason)?;
        let cleared = self
            .clear_for(actor, Role::Operator, (&request, &request.address()), true)
            .await?;
        let mut warnings = Vec::from_iter(cleared.hazard().filter(|_| request.sweeps()));
        if let Some(to) = &mut request.to {
            if !is_function(to) {
                self.authorize(
                    actor,
                    Role::Operator,
                    cleared.account.name(),
                    model::short_name(to),
                )?;
                *to = cleared.account.describe(to).await?.arn;
                if cleared.account.has_filters() && same_account(to, &cleared.queue.arn) {
                    cleared.account.queue(to, false).await?;
                }
            }
            self.authorize_destination(actor, cleared.account.name(), &cleared.key, to)
                .await?;
            if !same_account(to, &cleared.queue.arn) {
                warnings.push(format!(
                    "The destination is in another account or region: {to}. Nixie cannot tell whether a trigger there is off, or has a filter that would discard these."
                ));
            }
            if *to == cleared.queue.arn {
                return Err(invalid(
                    "The destination is the queue that the messages are in.",
                    "Choose another, or restore or put back instead.",
                ));
            }
        }
        if matches!(request.kind, Kind::Send | Kind::Import) {
            self.authorize_destination(
                actor,
                cleared.account.name(),
                &cleared.key,
                &cleared.queue.arn,
            )
            .await?;
        }
        if request.sweeps() {
            cleared.confirm_live(request.live)?;
        }
        request.rate = request.rate.or(Some(if request.kind.feeds_consumer() {
            Rate::GENTLE
        } else {
            Rate::MAX
        }));
        (request.account, request.queue) = (
            Some(cleared.account.name().into()),
            cleared.queue.name.clone(),
        );
        let mut preview = Preview {
            warnings,
            trusts_named_targets: self.may(actor, Role::Operator, cleared.account.name(), "*"),
            ..Preview::default()
        };
        self.caution(&cleared, &request, &mut preview).await?;
        // Whoever reads the preview should not have to confirm it to learn this.
        if !request.one_pass && (request.sweeps() || request.kind == Kind::MoveTask) {
            refuse_during_move_task(&*cleared.account.aws().await?, &cleared.queue).await?;
        }
        Ok(Draft {
            cleared,
            request,
            preview,
            author: actor.name.clone(),
        })
    }

    /// What enters a DLQ can be redriven, so a DLQ also takes the role wherever that leads. Nixie cannot see where a
    /// function or another account's queue leads, so those take the role everywhere that it might.
    pub(super) async fn authorize_destination(
        &self,
        actor: &Actor,
        account: &str,
        queue_key: &str,
        to: &str,
    ) -> Result<()> {
        let name = if is_function(to) {
            "*"
        } else {
            model::short_name(to)
        };
        let is_own = same_account(to, queue_key.rsplit(' ').next().unwrap_or_default());
        let Some(own) = self.account_named(account).filter(|_| is_own) else {
            return ["*", name]
                .into_iter()
                .try_for_each(|queue| self.authorize(actor, Role::Operator, "*", queue));
        };
        self.authorize(actor, Role::Operator, account, name)?;
        if self.may(actor, Role::Operator, account, "*") {
            return Ok(());
        }
        own.ensure_links().await?;
        // A source may itself be a DLQ.
        let (mut met, mut dlqs) = (HashSet::new(), vec![name.to_owned()]);
        while let Some(dlq) = dlqs.pop() {
            own.ensure_sources(&dlq).await?;
            let links = own.snapshot().links(&dlq);
            let replays =
                !links.failing_functions.is_empty() || !links.failing_subscriptions.is_empty();
            let mut reached = links
                .sources
                .iter()
                .map(String::as_str)
                .chain(replays.then_some("*"));
            reached.try_for_each(|queue| self.authorize(actor, Role::Operator, account, queue))?;
            dlqs.extend(
                links
                    .sources
                    .iter()
                    .filter(|source| met.insert(source.to_string()))
                    .cloned(),
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_takes_the_role_wherever_it_may_lead_even_before_the_account_is_read() {
        sandbox::in_virtual_time(async {
            let (sandbox, dir) = (sandbox::Sandbox::new(1), tempfile::tempdir().unwrap());
            sandbox
                .world()
                .create_pair("orders-dlq", "orders-last-dlq", 5);
            sandbox.world().create_pair("payments", "orders-dlq", 5);
            sandbox.world().create_queue("orders", &[]);
            let engine =
                Engine::open(Default::default(), dir.path(), Some(sandbox.sdk_config())).unwrap();
            let (own, mut actor) = (
                sandbox::queue_arn("orders"),
                Actor::with_role("narrow", Role::Operator),
            );
            actor.grants[0].queues = "orders*".into();
            for (to, lacking) in [
                (sandbox::queue_arn("orders-dlq"), Some("payments")),
                (sandbox::queue_arn("orders-last-dlq"), Some("payments")),
                (
                    "arn:aws:sqs:eu-west-1:111111111111:orders".into(),
                    Some("every queue in every account"),
                ),
                (sandbox::function_arn("charge"), Some("every queue")),
                (own.clone(), None),
            ] {
                assert_eq!(
                    engine
                        .authorize_destination(&actor, "default", &own, &to)
                        .await
                        .err()
                        .map(|error| error.message),
                    lacking
                        .map(|queue| format!("narrow does not have the operator role on {queue}."))
                );
            }
        });
    }
}
