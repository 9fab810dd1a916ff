//! SQS's own move tasks: those that a job starts, and those started elsewhere.

use std::time::Duration;

use model::{Actor, Address, ErrorKind, Job, JobState, MoveTask, Result, Role, words};
use rusqlite::params;

use super::control::Ending;
use crate::{Engine, access::Cleared};

const WHERE_SHOWN: &str = "The queue's page shows it, as does `nixie move-task QUEUE --list`.";

impl Engine {
    pub(super) async fn refuse_if_unsettled(&self, cleared: &Cleared) -> Result<()> {
        self.unsettled_jobs(&cleared.key).await?.first().map_or(Ok(()), |job| {
            let message = format!(
                "Job {job} has not yet deleted messages that it sent or took, and a move task could send them twice."
            );
            Err(ErrorKind::Conflict.error(message, format!("Resume job {job} first.")))
        })
    }

    pub(super) async fn run_move_task(&self, job: &Job, cleared: &Cleared) -> Result<Ending> {
        let (aws, queue, id) = (cleared.account.aws().await?, &cleared.queue, job.id);
        // A task skips what is in flight, so no sweep may be holding messages, not even one that was killed.
        let Some(locks) = self.sole_use(id, cleared).await? else {
            return Ok(self.given_up());
        };
        if !self
            .wait_out(
                id,
                &locks[1],
                "messages that an interrupted sweep still hides",
            )
            .await?
        {
            return Ok(self.given_up());
        }
        self.refuse_if_unsettled(cleared).await?;
        let rate = job.rate.0.map(|rate| rate.get().min(500) as i32);
        let handle = aws
            .start_move_task(queue, job.request.to.clone(), rate)
            .await
            .map_err(|error| match error.kind {
                ErrorKind::Unanswered => error.kind.error(
                    format!("{} The task may have started.", error.message),
                    WHERE_SHOWN,
                ),
                _ => error,
            })?;
        let remember = "UPDATE jobs SET task_handle = ? WHERE id = ?";
        self.store
            .durable
            .run(move |db| db.execute(remember, params![handle, id.0]))
            .await?;
        self.discard_scans(&cleared.key).await?;
        self.watch.move_tasks.clear();
        // A task that has ended has no handle, and a newer one may have followed it.
        let mut started_at = None;
        loop {
            let mut tasks = aws.move_tasks(queue).await?.into_iter();
            let task = tasks
                .find(|task| *started_at.get_or_insert(task.started_at) == task.started_at)
                .unwrap_or_default();
            let status = format!(
                "SQS has moved about {} of {}.",
                words::count(task.moved),
                words::count(task.total.unwrap_or(job.preview.count))
            );
            let ending = match task.status.as_str() {
                "COMPLETED" => Ending {
                    complete: task.total.map(|total| task.moved >= total),
                    ..JobState::Finished.into()
                },
                "CANCELLED" => JobState::Cancelled.into(),
                "FAILED" => ErrorKind::Refused
                    .error(
                        format!(
                            "The move task failed: {}.",
                            task.failure.unwrap_or_default()
                        ),
                        "Name a destination, or use Nixie's own redrive.",
                    )
                    .into(),
                _ if self.stopping.is_cancelled() => ErrorKind::Unanswered
                    .error(
                        "Nixie stopped watching. SQS goes on with the task.",
                        WHERE_SHOWN,
                    )
                    .into(),
                _ => {
                    if let (Some(handle), true) =
                        (&task.handle, self.load_job(id).await?.cancelling)
                    {
                        aws.cancel_move_task(queue, handle).await?;
                    }
                    self.set_status(id, Some(status)).await?;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            self.watch.move_tasks.clear();
            return Ok(Ending {
                status: Some(status),
                ..ending
            });
        }
    }

    /// The queue's running task may by now be someone else's, so this goes by the job's own handle. Returns what to
    /// say if a task runs on.
    pub(super) async fn cancel_own_move_task(&self, job: &Job) -> Result<Option<String>> {
        let (id, select) = (job.id.0, "SELECT task_handle FROM jobs WHERE id = ?");
        let own: Option<String> = self
            .store
            .durable
            .run(move |db| db.query_row(select, [id], |row| row.get(0)))
            .await?;
        let cleared = self.queue_of(job).await?;
        let aws = cleared.account.aws().await?;
        match aws
            .move_tasks(&cleared.queue)
            .await?
            .into_iter()
            .find_map(|task| task.handle)
        {
            Some(running) if own.as_ref() == Some(&running) => aws
                .cancel_move_task(&cleared.queue, &running)
                .await
                .map(|()| None),
            running => Ok(running.map(|_| {
                format!(
                    "A move task runs on, which Nixie cannot tell to be this job's. {WHERE_SHOWN}"
                )
            })),
        }
    }

    /// The queue's ten latest move tasks, whoever started them, newest first.
    pub async fn move_tasks(&self, actor: &Actor, queue: &Address) -> Result<Vec<MoveTask>> {
        let cleared = self.clear(actor, Role::Viewer, queue).await?;
        cleared
            .account
            .aws()
            .await?
            .move_tasks(&cleared.queue)
            .await
    }

    /// For a page, which must not wait: empty while they are being read, or if they cannot be.
    pub(crate) async fn known_move_tasks(&self, cleared: &Cleared) -> Vec<MoveTask> {
        let known = async |seconds| {
            let (account, queue) = (cleared.account.clone(), cleared.queue.clone());
            let read = async move { account.aws().await.ok()?.move_tasks(&queue).await.ok() };
            let tasks = self.watch.move_tasks.get(
                cleared.key.clone(),
                Duration::from_secs(seconds),
                Duration::ZERO,
                read,
            );
            tasks.await.flatten().unwrap_or_default()
        };
        match known(10).await {
            tasks if tasks.iter().any(MoveTask::is_running) => known(1).await,
            tasks => tasks,
        }
    }

    /// Cancels the queue's running move task, and says whether there was one. Messages already moved stay moved.
    pub async fn cancel_move_task(&self, actor: &Actor, queue: &Address) -> Result<bool> {
        let cleared = self.clear(actor, Role::Operator, queue).await?;
        let aws = cleared.account.aws().await?;
        let running = aws
            .move_tasks(&cleared.queue)
            .await?
            .into_iter()
            .find_map(|task| task.handle);
        if let Some(handle) = &running {
            aws.cancel_move_task(&cleared.queue, handle).await?;
            self.audit(
                &actor.name,
                "cancel",
                (cleared.account.name(), &cleared.queue.name),
                None,
                "a move task",
            )
            .await?;
        }
        self.watch.move_tasks.clear();
        Ok(running.is_some())
    }
}
