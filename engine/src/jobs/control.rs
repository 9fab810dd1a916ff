//! Confirming, resuming and cancelling. All of it goes through the store, so it works across processes.

use std::time::Duration;

use model::{
    Actor, Confirmation, Error, ErrorKind, Job, JobId, JobState, Kind, Request, Result, Role,
};
use rusqlite::{OptionalExtension, params};

use super::{
    follow::Verdict,
    records::{count, lock_name},
    run,
};
use crate::{
    Engine,
    access::Cleared,
    clock,
    store::{Lock, json},
};

/// How a run of a job ended.
pub(super) struct Ending {
    pub state: JobState,
    pub error: Option<Error>,
    pub status: Option<String>,
    pub complete: Option<bool>,
    /// Seconds within which a message that fails again would be back.
    pub follow_for: Option<i64>,
    /// It paused because it saw messages come back, and its status should say how many.
    pub is_for_returns: bool,
}

impl From<JobState> for Ending {
    fn from(state: JobState) -> Self {
        Self {
            state,
            error: None,
            status: None,
            complete: None,
            follow_for: None,
            is_for_returns: false,
        }
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        let mends =
            error.kind.passes() || matches!(error.kind, ErrorKind::Credentials | ErrorKind::Store);
        Self {
            error: Some(error),
            ..Self::from(if mends {
                JobState::Interrupted
            } else {
                JobState::Failed
            })
        }
    }
}

impl Engine {
    /// None when the job is running. Its lock is also held by someone who only looks, and by a run that has just ended.
    async fn claim(&self, id: JobId) -> Result<Option<Lock>> {
        let is_running = async {
            for _ in 0..60 {
                tokio::time::sleep(Duration::from_millis(450)).await;
                if !self
                    .load_job(id)
                    .await
                    .is_ok_and(|job| job.state != JobState::Running)
                {
                    break;
                }
            }
        };
        self.wait_for_lock(&lock_name(id), async {}, is_running)
            .await
    }

    /// Waits for a lock that other jobs or scans take too. None if the job is stopped meanwhile.
    pub(super) async fn wait_for_turn(&self, id: JobId, lock: &str) -> Result<Option<Lock>> {
        let status = "Waiting for another scan or job on this queue.";
        self.wait_for_lock(
            lock,
            async { drop(self.set_status(id, Some(status.into())).await) },
            self.cancelled(id),
        )
        .await
    }

    /// Keeps out every other job and sweep. The second lock is the sweep's.
    pub(super) async fn sole_use(&self, id: JobId, cleared: &Cleared) -> Result<Option<[Lock; 2]>> {
        let Some(turn) = self.wait_for_turn(id, &cleared.jobs_lock()).await? else {
            return Ok(None);
        };
        Ok(self
            .wait_for_turn(id, &cleared.key)
            .await?
            .map(|sweep| [turn, sweep]))
    }

    /// Waits for the time that a lock's last holder left. False if the job is stopped meanwhile.
    pub(super) async fn wait_out(&self, id: JobId, lock: &Lock, what: &str) -> Result<bool> {
        let Ok(left @ 1..) = u64::try_from(lock.left_time().unwrap_or(0) - clock::millis()) else {
            return Ok(true);
        };
        self.set_status(id, Some(format!("Waiting up to a minute for {what}.")))
            .await?;
        let stopped = self.stopping.run_until_cancelled(self.cancelled(id));
        Ok(tokio::time::timeout(Duration::from_millis(left), stopped)
            .await
            .is_err())
    }

    /// For a job that was stopped while it waited.
    pub(super) fn given_up(&self) -> Ending {
        if self.stopping.is_cancelled() {
            JobState::Interrupted
        } else {
            JobState::Cancelled
        }
        .into()
    }

    /// Sending a message home as it was takes no role there. Choosing its destination or its content does.
    pub(super) async fn job_to_run(&self, actor: &Actor, id: JobId) -> Result<Job> {
        let job = self.job_for(actor, Role::Operator, id).await?;
        let is_authored =
            !job.request.edits.is_empty() || matches!(job.kind, Kind::Send | Kind::Import);
        let routes = if is_authored {
            &job.preview.routes[..]
        } else {
            &[]
        };
        for to in Vec::from_iter(
            job.request
                .to
                .iter()
                .chain(routes.iter().map(|route| &route.target)),
        ) {
            self.authorize_destination(actor, &job.account, &job.queue_key, to)
                .await?;
        }
        Ok(job)
    }

    /// The job's queue, which must be the very one that it was made for.
    pub(super) async fn queue_of(&self, job: &Job) -> Result<Cleared> {
        let actor = Actor::with_role(&job.author, Role::Reader);
        let cleared = self
            .clear_for(&actor, Role::Reader, (&job.request, &job.address()), false)
            .await?;
        let message = format!(
            "Job {} belongs to {}, and these settings lead to {}.",
            job.id, job.queue_key, cleared.key
        );
        Some(cleared)
            .filter(|cleared| cleared.key == job.queue_key)
            .ok_or_else(|| {
                ErrorKind::Conflict.error(
                    message,
                    "Use the profile, region and endpoint that it was made with.",
                )
            })
    }

    /// Makes a job once for each of an actor's keys. Asking again with the same key and request gives that job.
    pub async fn once(
        &self,
        actor: &Actor,
        key: &str,
        request: &str,
        make: impl Future<Output = Result<Job>>,
    ) -> Result<Job> {
        let (name, key, request) = (
            actor.name.clone(),
            key.to_owned(),
            crate::sessions::digest(request),
        );
        let _alone = self
            .wait_for_lock(&format!("keys of {name}"), async {}, std::future::pending())
            .await?;
        let (select, owned) = (
            "SELECT job, request_hash FROM idempotency_keys WHERE actor = ? AND key = ?",
            [name.clone(), key.clone()],
        );
        match self
            .store
            .durable
            .run(move |db| {
                db.query_row(select, owned, |row| {
                    Ok((JobId(row.get(0)?), row.get::<_, String>(1)?))
                })
                .optional()
            })
            .await?
        {
            Some((id, same)) if same == request => self.job(actor, id).await,
            Some((id, _)) => Err(ErrorKind::Conflict.error(
                format!("That idempotency key made job {id}, from a different request."),
                "Use a new key.",
            )),
            None => {
                let job = make.await?;
                let id = job.id.0;
                self.store
                    .durable
                    .run(move |db| {
                        db.execute(
                            "INSERT INTO idempotency_keys VALUES (?, ?, ?, ?)",
                            params![name, key, request, id],
                        )
                    })
                    .await
                    .map(|_| job)
            }
        }
    }

    /// Starts a previewed job. Confirming twice, or confirming what someone else just did, gives that one job.
    pub async fn confirm(
        &self,
        actor: &Actor,
        id: JobId,
        confirmation: Confirmation,
    ) -> Result<Job> {
        let job = self.job_to_run(actor, id).await?;
        if job.state != JobState::Preview {
            return Ok(job);
        }
        if job.needs_typed_name()
            && confirmation.typed_name.as_deref().map(str::trim) != Some(&job.queue)
        {
            return Err(ErrorKind::Question.error(
                "This cannot be undone, so it needs the queue's name typed out.",
                format!("Type {} to confirm.", job.queue),
            ));
        }
        if clock::seconds_since(job.created_at) > 3600 {
            return Err(ErrorKind::Conflict.error(
                "A preview lasts an hour.",
                "Nothing was changed. Preview it again.",
            ));
        }
        let mut request = job.request.clone();
        request.rate = confirmation.rate.or(request.rate);
        request.reason = self.checked_reason(confirmation.reason)?.or(request.reason);
        request.max_backlog = confirmation.max_backlog.or(request.max_backlog);
        request.auto_continue |= confirmation.auto_continue;
        request.try_first = Some(job.preview.sample as u32).filter(|size| {
            *size > 0
                && confirmation
                    .try_first
                    .unwrap_or(request.try_first.is_some())
        });

        let Some(lock) = self.claim(id).await? else {
            return self.load_job(id).await;
        };
        let (engine, author, now) = (self.clone(), actor.name.clone(), clock::millis());
        let started = self.store.durable.write(move |db| {
            // A change to a trigger may have been undone since, and does no harm twice.
            let twins = "SELECT other.id, other.state FROM jobs AS other, jobs AS own WHERE own.id = ?1 AND other.queue_key = own.queue_key AND other.fingerprint = own.fingerprint
                AND (other.preview ->> 'drains' OR own.preview ->> 'drains' OR NOT EXISTS (
                    SELECT message_id FROM items WHERE job = own.id EXCEPT SELECT message_id FROM items WHERE job = other.id))
                AND (other.state = 'running' OR (other.state IN ('finished', 'trying') AND other.ended_at > own.created_at AND own.kind != 'trigger')) ORDER BY other.id DESC";
            let twin = db.query_row(twins, [id.0], |row| Ok((JobId(row.get(0)?), row.get::<_, String>(1)?))).optional()?;
            if let Some((twin, _)) = twin.filter(|(twin, state)| state != "running" || (*twin != id && engine.store.is_locked(&lock_name(*twin)))) {
                return Ok(Err(twin));
            }
            let start = "UPDATE jobs SET state = 'running', request = ?, counts = ?, author = ?, started_at = ? WHERE id = ? AND state = 'preview'";
            Ok(if db.execute(start, params![json(&request), json(&count(db, id)?), author, now, id.0])? == 1 { Ok(()) } else { Err(id) })
        });
        match started.await? {
            Ok(()) => self.launch(&actor.name, "", id, lock).await,
            Err(other) => self.load_job(other).await,
        }
    }

    /// Goes on with a job that stopped, continues after its sample, or tries again what failed.
    pub async fn resume(&self, actor: &Actor, id: JobId, changes: Confirmation) -> Result<Job> {
        self.job_to_run(actor, id).await?;
        self.run_again(&actor.name, id, changes).await
    }

    pub(super) async fn run_again(
        &self,
        who: &str,
        id: JobId,
        changes: Confirmation,
    ) -> Result<Job> {
        let job = self.load_job(id).await?;
        if job.state == JobState::Preview {
            return Err(ErrorKind::Conflict.error(
                format!("Job {id} was only previewed."),
                "Confirm it, or run the command again.",
            ));
        }
        let Some(lock) = (if job.can_resume() {
            self.queue_of(&job).await.map(|_| self.claim(id))?.await?
        } else {
            None
        }) else {
            return Ok(job);
        };
        self.audit_if_killed(&job).await?;
        let is_still_trying = !job.has_sent_sample() && changes.try_first != Some(false);
        let try_first = job.request.try_first.filter(|_| is_still_trying);
        let mut request = Request {
            try_first,
            ..job.request
        };
        request.rate = changes.rate.or(request.rate);
        request.max_backlog = changes.max_backlog.or(request.max_backlog);
        request.reason = self.checked_reason(changes.reason)?.or(request.reason);
        self.store.durable.write(move |db| {
            db.execute("UPDATE items SET state = 'waiting' WHERE job = ? AND state IN ('failed', 'not_found')", [id.0])?;
            db.execute("UPDATE items SET detail = NULL WHERE job = ? AND state != 'done'", [id.0])?;
            let update = "UPDATE jobs SET state = 'running', request = ?, counts = ?, cancelling = 0, status = NULL, error = NULL, ended_at = NULL, findings = NULL WHERE id = ?";
            db.execute(update, params![json(&request), json(&count(db, id)?), id.0])
        }).await?;
        self.launch(who, "resume ", id, lock).await
    }

    async fn launch(&self, who: &str, again: &str, id: JobId, lock: Lock) -> Result<Job> {
        let job = self.load_job(id).await?;
        let action = format!("{again}{}", job.kind);
        self.audit_start(who, &action, &job).await?;
        self.spawn_run(job.clone(), who.into(), lock);
        Ok(job)
    }

    fn spawn_run(&self, job: Job, who: String, lock: Lock) {
        let engine = self.clone();
        self.holders.spawn(async move {
            let ending = match engine.queue_of(&job).await {
                Ok(cleared) if job.kind.has_items() && job.kind != Kind::Erase => {
                    run::run(&engine, &job, cleared).await
                }
                Ok(cleared) => engine.act(&job, &cleared).await,
                Err(error) => Err(error),
            };
            let ending = ending.unwrap_or_else(Ending::from);
            let cause = ending.error.clone();
            if job.kind.selects()
                && job.kind != Kind::Erase
                && let Err(error) = engine.keep_evidence(&job.queue_key, job.id).await
            {
                tracing::warn!("The evidence for job {} was not kept. {error}", job.id);
            }
            // If even this cannot be written, the job reads as interrupted once its lock is gone.
            if let Err(error) = engine.record_ending(&job, &who, ending).await {
                tracing::error!("Job {} stopped. {}", job.id, cause.unwrap_or(error));
            }
            drop(lock);
        });
    }

    async fn record_ending(&self, job: &Job, who: &str, ending: Ending) -> Result<()> {
        let mut job = job.clone();
        let recorded = self.store.durable.write(move |db| {
            job.state = ending.state;
            job.counts = count(db, job.id)?;
            let mut status = Vec::new();
            if job.state == JobState::Paused && ending.is_for_returns {
                status.extend(Verdict::of(&job, false).map(|verdict| verdict.to_string()));
            }
            status.extend(ending.status.clone());
            let status = Some(status.join(" ")).filter(|status| !status.is_empty());
            let now = clock::millis();
            let follow_until = ending.follow_for.map(|seconds| now + seconds * 1000);
            db.execute(
                "UPDATE jobs SET state = ?, error = ?, status = ?, complete = coalesce(?, complete), counts = ?, ended_at = ?, cancelling = 0,
                    follow_until = coalesce(?, follow_until), followed = 0, revision = revision + 1 WHERE id = ?",
                params![job.state.to_string(), ending.error.as_ref().map(json), status, ending.complete, json(&job.counts), now, follow_until, job.id.0],
            )?;
            Ok((job, ending))
        });
        let (job, ending) = recorded.await?;
        self.audit_end(who, &job, &ending).await
    }

    /// Stops a job cleanly, in whichever process runs it. What is done stays done.
    pub async fn cancel(&self, actor: &Actor, id: JobId) -> Result<Job> {
        let job = self.job_for(actor, Role::Operator, id).await?;
        match job.state {
            JobState::Running => drop(
                self.store
                    .durable
                    .run(move |db| {
                        db.execute("UPDATE jobs SET cancelling = 1 WHERE id = ?", [id.0])
                    })
                    .await?,
            ),
            JobState::Trying | JobState::Paused | JobState::Interrupted => {
                // What a sample showed stays in view, since the job can still be resumed.
                let status = match job.kind {
                    Kind::MoveTask => self.cancel_own_move_task(&job).await?,
                    _ => job
                        .status
                        .clone()
                        .filter(|_| job.state != JobState::Interrupted),
                };
                if let Some(_lock) = self.claim(id).await? {
                    self.audit_if_killed(&job).await?;
                    self.record_ending(
                        &job,
                        &actor.name,
                        Ending {
                            status,
                            ..JobState::Cancelled.into()
                        },
                    )
                    .await?;
                }
            }
            _ => return Ok(job),
        }
        self.audit_job(&actor.name, "cancel", &job, "was asked to stop")
            .await?;
        self.load_job(id).await
    }

    /// Waits until the job is not running, showing `progress` each look at it. Stopping the engine ends the wait
    /// for a job that another process runs.
    pub async fn wait(
        &self,
        actor: &Actor,
        id: JobId,
        mut progress: impl FnMut(&Job),
    ) -> Result<Job> {
        let mut pause = Duration::from_millis(20);
        loop {
            let has_stopped = self.stopping.is_cancelled() && self.holders.is_empty();
            let job = self.job(actor, id).await?;
            if job.state != JobState::Running || has_stopped {
                return Ok(job);
            }
            progress(&job);
            tokio::time::sleep(pause).await;
            pause = (pause + Duration::from_millis(5)).min(Duration::from_millis(200));
        }
    }
}

#[cfg(test)]
mod tests {
    use model::Selection;

    use super::*;

    #[test]
    fn a_resume_waits_for_a_run_that_has_ended_and_still_holds_its_lock() {
        sandbox::in_virtual_time(async {
            let (sandbox, dir) = (sandbox::Sandbox::new(1), tempfile::tempdir().unwrap());
            sandbox.world().create_pair("orders", "orders-dlq", 5);
            let engine =
                Engine::open(Default::default(), dir.path(), Some(sandbox.sdk_config())).unwrap();
            let (actor, absent) = (
                Actor::with_role("operator", Role::Operator),
                Selection::Ids(vec!["absent".into()]),
            );
            let request = Request::new(Kind::Delete, &"orders-dlq".into());
            let id = engine
                .preview(
                    &actor,
                    Request {
                        selection: Some(absent),
                        one_pass: true,
                        ..request
                    },
                )
                .await;
            let id = engine
                .confirm(&actor, id.unwrap().id, Confirmation::default())
                .await
                .unwrap()
                .id;
            engine.wait(&actor, id, |_| {}).await.unwrap();
            let lock = engine.claim(id).await.unwrap().unwrap();
            let stall = async {
                tokio::time::sleep(Duration::from_secs(5)).await;
                drop(lock);
            };
            let (resumed, ()) =
                tokio::join!(engine.resume(&actor, id, Confirmation::default()), stall);
            assert_eq!(resumed.unwrap().state, JobState::Running);
        });
    }
}
